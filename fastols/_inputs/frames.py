"""pandas, Polars and Arrow columns, read in place where their memory allows it."""

import bisect
import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from .._engine.rows.parts import Column
from .arrays import READABLE, as_numbers
from .views import chunk_views

Values = NDArray[Any] | Column
_HELD: dict[Any, str] = {nw.String: "text", nw.Categorical: "categories", nw.Enum: "categories"}


def columns_of(value: Any, name: str) -> tuple[dict[Any, Any], bool] | None:
    """Return a frame's or a series' columns by label, and whether it is a frame."""
    if (arrow := sys.modules.get("pyarrow")) and isinstance(value, arrow.RecordBatch):
        value = arrow.table(value)
    elif arrow and isinstance(value, arrow.Array):
        value = arrow.chunked_array([value])
    try:
        wrapped = nw.from_native(value, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"`{name}` has columns with the same name. {error}") from None
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(
            f"`{name}` is a lazy frame. Collect it first, or feed its batches to `Moments.update`."
        )
    if isinstance(wrapped, nw.Series):
        return {wrapped.name: wrapped}, False
    if isinstance(wrapped, nw.DataFrame):
        is_pandas = wrapped.implementation.is_pandas()  # whose labels may be NumPy's scalars
        labels = wrapped.to_native().columns.tolist() if is_pandas else wrapped.columns
        return dict(zip(labels, wrapped.iter_columns(), strict=True)), True
    return None


def read_column(series: Any, name: str) -> tuple[Values, Values | None]:
    """Return a column's values and, if NaN cannot stand for its nulls, a mask of them."""
    native = series.to_native()
    if isinstance(stored := getattr(native, "dtype", None), np.dtype) and stored in READABLE:
        return native.to_numpy(), None
    dtype, pandas = series.dtype, series.implementation.is_pandas_like()
    if pandas and dtype in (nw.Object, nw.Unknown):
        return _Converted(series, lambda rows: _from_objects(rows.to_native(), name)), None
    if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Unknown)):
        held = _HELD.get(type(dtype), f"{dtype} values")
        raise ValueError(
            f"`{name}` must hold numbers, but it holds {held}. Convert it to numbers, or leave it "
            "out."
        )

    whole = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
    if not (whole or dtype in (nw.Float32, nw.Float64)):
        floats = _Converted(series, lambda rows: as_numbers(rows.cast(nw.Float64).to_numpy(), name))
        return floats, None
    if hasattr(stored, "pyarrow_dtype"):
        native = native.array.__arrow_array__()
    if (chunks := chunk_views(native)) is not None:
        return chunks[0] if len(chunks) == 1 else _Chunked(chunks), None
    if not whole:
        return _Converted(series, lambda rows: rows.to_numpy()), None
    # Floats cannot hold every 64-bit integer.
    mask = _Converted(series, lambda rows: rows.is_null().to_numpy())
    return _Converted(series, lambda rows: rows.fill_null(0).to_numpy()), mask


def _from_objects(pandas_series: Any, name: str) -> NDArray[Any]:
    objects = pandas_series.to_numpy(dtype=object, na_value=np.nan)
    if (text := next((item for item in objects if isinstance(item, str)), None)) is not None:
        raise ValueError(f"`{name}` must hold numbers, but it holds the text {text!r}.")
    return as_numbers(objects, name)


class _Chunked:
    """Arrays laid end to end. A slice is a view unless it crosses from one to the next."""

    def __init__(self, chunks: list[NDArray[Any]]) -> None:
        self._chunks, self.edges = chunks, [0, *itertools.accumulate(map(len, chunks))]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        first = bisect.bisect(self.edges, rows.start) - 1
        last = bisect.bisect_left(self.edges, rows.stop)
        pieces = [
            self._chunks[i][max(rows.start - self.edges[i], 0) : rows.stop - self.edges[i]]
            for i in range(first, last)
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


@dataclass
class _Converted:
    """A column that is converted a slice at a time, so that no whole copy of it exists."""

    series: Any
    convert: Callable[[Any], NDArray[Any]]
    edges = ()

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return self.convert(self.series[rows])
