"""One column of a batch, as numbers or as coded labels."""

import datetime
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas
from numpy.typing import NDArray

from ..batches import Batch, unrounded
from ..dates import ISO_DATE, ZONE
from ..frames import read_column
from ..key_rule import Key, keys_of, spelt
from ..keys import are_numerals, encode_column
from ..times import DAY
from .integers import with_gaps
from .levels import in_natural_order, is_numeral

Use = Literal["numbers", "labels", "either"]  # "either" leaves it to the type of the values

_LABELLED = (nw.String, nw.Categorical, nw.Enum)
_ISO = re.compile(ISO_DATE), re.compile(ISO_DATE + ZONE)
_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
_DAY = np.timedelta64(1, "D")
_SAMPLE = 100  # values that show whether text is words


class Coded(NamedTuple):
    """A category. A level may be in no row."""

    codes: NDArray[Any]  # each row's place among `levels`, or -1 for a gap
    levels: list[Key]
    order: tuple[Key, ...] = ()  # as in `Levels`
    is_declared: bool = False  # as a category, by its type
    is_ordered: bool = False
    are_floats: bool = False


def as_series(values: Any) -> Any:
    return nw.from_native(pandas.Series(values, copy=False), series_only=True)


def kind_of(series: Any) -> Literal["text", "labels", "booleans", "times", "numbers"]:
    """Return what a column's type says it holds."""
    if (dtype := series.dtype).is_numeric():
        return "numbers"
    held = pandas.api.types.infer_dtype(series.to_native()) if dtype == nw.Object else ""
    if dtype == nw.String or held == "string":
        return "text"
    if dtype in (nw.Date, nw.Datetime, nw.Duration) or held.startswith(("date", "timedelta")):
        return "times"
    if dtype == nw.Boolean or held == "boolean":
        return "booleans"
    if dtype == nw.Time or held == "time":
        raise ValueError(
            f"`{series.name}` holds times of day. Convert them to numbers, such as hours, or write "
            f"`C({series.name})` for a level each."
        )
    native = series.to_native()
    is_period = isinstance(getattr(native, "dtype", None), pandas.PeriodDtype)
    return "labels" if dtype in _LABELLED or is_period or are_numerals(native) else "numbers"


def kinds_in(
    batch: Batch, names: Iterable[str], known: Mapping[str, str], compared: Mapping[str, str]
) -> dict[str, str]:
    """Return which of some columns hold numbers, which times and, of those `compared`, which words.

    A column of gaps has no kind, and nor has text that may spell numbers.
    """
    kinds = {}
    for name in names:
        series = batch.column(name, compared.get(name, "numbers"))
        if series.dtype.is_numeric():
            if known.get(name, "numbers") == "numbers" or not nulls_in(series, name).all():
                kinds[name] = "numbers"
        elif len(present := series.drop_nulls()):
            (first,) = present[:1].to_list()
            if isinstance(first, _TIMES) or is_iso(str(first)):
                kinds[name] = "dates or durations"
            elif isinstance(first, Real):
                kinds[name] = "numbers"
            elif name in compared and all(map(_is_word, present[:_SAMPLE].to_list())):
                kinds[name] = "words"
    return kinds


def is_iso(value: Any) -> bool:
    return isinstance(value, str) and any(iso.fullmatch(value) for iso in _ISO)


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and isinstance(spelt(value), str) and not is_numeral(value)


def read_as(series: Any, name: str, use: Use) -> NDArray[Any] | Coded:
    """Return a category or numbers. As numbers, dates and ISO text are days since 1970."""
    kind = "labels" if use == "labels" else kind_of(series)
    if kind == "times":
        return _read_days(series, name)
    if kind == "numbers" or (kind == "booleans" and use == "numbers"):
        return read_numbers(series, name)
    coded = read_labels(series, name)
    if (kind == "text" or use == "numbers") and (days := _iso_days(coded.levels)) is not None:
        return np.append(days, np.nan)[coded.codes]
    return read_numbers(series, name) if use == "numbers" else coded


def read_numbers(series: Any, name: str) -> NDArray[Any]:
    """Return a column `with_gaps`, as a view where its memory allows that."""
    if (dtype := series.dtype) in _LABELLED and series.null_count() == len(series):
        return np.full(len(series), np.nan)
    values, mask = read_column(series, name)
    rows = slice(0, len(series))
    numbers = values[rows]
    if dtype == nw.Object and (whole := unrounded(numbers, series.to_native())) is not None:
        return read_numbers(as_series(whole), name)
    return numbers if mask is None else with_gaps(numbers, mask[rows])


def _read_days(series: Any, name: str) -> NDArray[np.float64]:
    if getattr(series.dtype, "time_zone", None):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if (times := series.to_numpy()).dtype.kind in "mM":
        return in_days(times)
    coded: Any = read_labels(series, name)
    return np.array([*(time.nanoseconds / DAY for time in coded.levels), np.nan])[coded.codes]


def _iso_days(levels: list[Any]) -> NDArray[np.float64] | None:
    """Return the days that some levels spell, if all are ISO dates, with zones or else without."""
    for pattern in _ISO:
        if levels and all(map(pattern.fullmatch, map(str, levels))):
            texts = [str(level).replace(" UTC", "Z") for level in levels]
            times = pandas.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
            return None if times.hasnans else in_days(times.tz_localize(None).to_numpy())
    return None


def in_days(times: Any) -> Any:
    return (times if times.dtype.kind == "m" else times - np.datetime64(0, "D")) / _DAY


def read_labels(series: Any, name: str) -> Coded:
    keys = encode_column(series, name)
    order = keys_of(keys.declared) if len(keys.declared) else []
    has_own_order = order != in_natural_order(order)
    (levels,), own_order = keys.levels, tuple(order) if has_own_order else ()
    is_declared, are_floats = series.dtype in (nw.Categorical, nw.Enum), levels.dtype.kind == "f"
    return Coded(keys.codes, keys_of(levels), own_order, is_declared, bool(order), are_floats)


def gaps_in(values: NDArray[Any] | Coded) -> NDArray[np.bool_]:
    """Return which rows lack a value."""
    if isinstance(values, Coded):
        return values.codes < 0
    if values.dtype.kind != "f":
        return np.ma.getmaskarray(values)
    return np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)


def nulls_in(series: Any, name: str) -> NDArray[np.bool_]:
    """Return which rows of a column of any type lack a value."""
    if series.dtype in (nw.Struct, nw.Object):
        return encode_column(series, name).codes < 0
    nulls = series.is_null()
    if series.dtype.is_float():
        nulls = nulls | series.is_nan().fill_null(False)
    return nulls.to_numpy()
