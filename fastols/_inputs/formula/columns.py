"""One column of a batch, as numbers or as coded labels."""

from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas
from numpy.typing import NDArray

from ..frames import read_column
from ..key_rule import Key, keys_of
from ..keys import are_numerals, encode_column
from .levels import in_natural_order

_LABELLED = (nw.String, nw.Categorical, nw.Enum)


class Coded(NamedTuple):
    """A category. A level may be in no row."""

    codes: NDArray[Any]  # each row's place among `levels`, or -1 for a gap
    levels: list[Key]
    order: tuple[Key, ...] = ()  # as in `Levels`


def as_series(values: Any) -> Any:
    return nw.from_native(pandas.Series(values, copy=False), series_only=True)


def kind_of(series: Any, name: str) -> Literal["labels", "booleans", "numbers"]:
    """Return what a column's type says it holds, or raise for dates."""
    dtype = series.dtype
    held = pandas.api.types.infer_dtype(series.to_native()) if dtype == nw.Object else ""
    if dtype.is_temporal() or held.startswith(("date", "time")):
        raise ValueError(
            f"`{name}` holds dates or times, which have no one meaning as a term. Write "
            f"`C({name})` for a level each, or convert them to numbers in the unit you want, such "
            "as days."
        )
    if dtype == nw.Boolean or held == "boolean":
        return "booleans"
    is_text = dtype in _LABELLED or held == "string" or are_numerals(series.to_native())
    return "labels" if is_text else "numbers"


def read_numbers(series: Any, name: str) -> NDArray[Any]:
    """Return a column with NaN for its gaps, as a view where its memory allows that."""
    if series.dtype in _LABELLED and series.null_count() == len(series):
        return np.full(len(series), np.nan)
    values, mask = read_column(series, name)
    rows = slice(0, len(series))
    if mask is not None and (gaps := mask[rows]).any():
        return np.where(gaps, np.nan, values[rows])
    return values[rows]


def read_labels(series: Any, name: str) -> Coded:
    keys = encode_column(series.to_native(), name)
    order = keys_of(keys.declared) if len(keys.declared) else []
    has_own_order = order != in_natural_order(order)
    return Coded(keys.codes, keys_of(keys.levels[0]), tuple(order) if has_own_order else ())


def gaps_in(values: NDArray[Any] | Coded) -> NDArray[np.bool_]:
    """Return which rows lack a value."""
    if isinstance(values, Coded):
        return values.codes < 0
    return np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)


def nulls_in(series: Any, name: str) -> NDArray[np.bool_]:
    """Return which rows of a column of any type lack a value."""
    if series.dtype in (nw.Struct, nw.Object):
        return encode_column(series.to_native(), name).codes < 0
    nulls = series.is_null()
    if series.dtype.is_float():
        nulls = nulls | series.is_nan().fill_null(False)
    return nulls.to_numpy()
