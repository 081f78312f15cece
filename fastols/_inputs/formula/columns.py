"""One column of a batch, as numbers or as coded labels."""

from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas
from numpy.typing import NDArray

from ..frames import read_column
from .levels import in_natural_order, level_of

_LABELLED = (nw.String, nw.Categorical, nw.Enum)


class Coded(NamedTuple):
    """A category. A level may be listed twice, or be in no row."""

    codes: NDArray[Any]  # each row's place among `levels`, or -1 for a gap
    levels: list[str]
    order: tuple[str, ...] = ()  # as in `Levels`


def as_series(values: Any) -> Any:
    return nw.from_native(pandas.Series(values, copy=False), series_only=True)


def kind_of(series: Any, name: str) -> Literal["labels", "truths", "numbers"]:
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
        return "truths"
    return "labels" if dtype in _LABELLED or held == "string" else "numbers"


def read_numbers(series: Any, name: str) -> NDArray[Any]:
    """Return a column with NaN for its gaps, as a view where its memory allows that."""
    if series.dtype in _LABELLED and series.null_count() == len(series):
        return np.full(len(series), np.nan)
    values, mask = read_column(series, name)
    rows = slice(0, len(series))
    if mask is not None and (gaps := mask[rows]).any():
        return np.where(gaps, np.nan, values[rows])
    return values[rows]


def read_labels(series: Any) -> Coded:
    """Encode a column of any type with its own library's hash table."""
    encode = _by_pandas if series.implementation.is_pandas_like() else _by_arrow
    codes, values, declared = encode(series)
    levels = [level_of(value) for value in values]
    if gaps := [code for code, value in enumerate(values) if value is None or value != value]:
        codes = np.where(np.isin(codes, gaps), -1, codes)
    has_own_order = declared and levels != in_natural_order(levels)
    return Coded(codes, levels, tuple(levels) if has_own_order else ())


def _by_pandas(series: Any) -> tuple[NDArray[Any], list[Any], bool]:
    array = series.to_native().array
    if isinstance(array, pandas.Categorical):
        return array.codes, array.categories.tolist(), True
    codes, values = array.factorize()
    return codes, values.tolist(), False


def _by_arrow(series: Any) -> tuple[NDArray[Any], list[Any], bool]:
    array = series.to_arrow().dictionary_encode()
    codes = array.indices
    if codes.null_count:
        codes = codes.cast("int32").fill_null(-1)
    return codes.to_numpy(), array.dictionary.to_pylist(), array.type.ordered


def gaps_in(values: NDArray[Any] | Coded) -> NDArray[np.bool_]:
    """Return which rows lack a value."""
    if isinstance(values, Coded):
        return values.codes < 0
    return np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)


def nulls_in(series: Any) -> NDArray[np.bool_]:
    """Return which rows of a column of any type lack a value."""
    nulls = series.is_null()
    if series.dtype.is_float():
        nulls = nulls | series.is_nan().fill_null(False)
    return nulls.to_numpy()
