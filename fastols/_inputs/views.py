"""Frames and series whose columns are all arrays of numbers already.

Going through narwhals takes 50 µs a column, which is several small fits.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.rows.parts import SHORTEST_CHUNK
from .arrays import READABLE

# How Polars and Arrow both print the types that NumPy can view, in lower case.
_VIEWABLE = {"float", "double", *(dtype.name for dtype in READABLE if dtype.kind != "b")}


class Views(NamedTuple):
    labels: list[Any]  # all different
    arrays: list[NDArray[Any]]  # each of one column, or of several side by side
    is_frame: bool

    def by_label(self) -> dict[Any, NDArray[Any]]:
        columns = (column for array in self.arrays for column in np.atleast_2d(array.T))
        return dict(zip(self.labels, columns, strict=True))


def plain_views(value: Any) -> Views | None:
    """Return the columns of a pandas, Polars or Arrow object, if none needs converting."""
    pandas, polars, arrow = map(sys.modules.get, ("pandas", "polars", "pyarrow"))
    if pandas and isinstance(value, pandas.Series) and isinstance(value.dtype, np.dtype):
        labels, arrays, is_frame = [value.name], [value.values], False
    elif pandas and isinstance(value, pandas.DataFrame):
        labels, arrays, is_frame = value.columns.tolist(), _blocks(value), True
    elif polars and isinstance(value, polars.Series):
        labels, arrays, is_frame = [value.name], [_whole(value, value.dtype)], False
    elif polars and isinstance(value, polars.DataFrame):
        labels, is_frame = value.columns, True
        arrays = [_whole(column, column.dtype) for column in value.get_columns()]
    elif arrow and isinstance(value, arrow.Table):
        labels, is_frame = value.column_names, True
        arrays = [_whole(column, column.type) for column in value.columns]
    else:
        return None
    is_plain = all(type(array) is np.ndarray and array.dtype in READABLE for array in arrays)
    is_usable = is_plain and arrays and len(set(labels)) == len(labels)
    return Views(labels, arrays, is_frame) if is_usable else None


def chunk_views(column: Any) -> list[NDArray[Any]] | None:
    """Return a view of each chunk of Arrow-backed numbers, given no nulls and few chunks."""
    if hasattr(column, "n_chunks"):
        n_chunks, n_nulls, chunks = column.n_chunks(), column.null_count(), column.get_chunks
    elif hasattr(column, "num_chunks"):
        n_chunks, n_nulls, chunks = column.num_chunks, column.null_count, column.iterchunks
    else:
        return None
    if n_nulls or not 1 <= n_chunks <= 1 + len(column) // SHORTEST_CHUNK:
        return None
    return [column.to_numpy()] if n_chunks == 1 else [chunk.to_numpy() for chunk in chunks()]


def _whole(column: Any, dtype: Any) -> NDArray[Any] | None:
    chunks = chunk_views(column) if str(dtype).lower() in _VIEWABLE else None
    return chunks[0] if chunks and len(chunks) == 1 else None


def _blocks(frame: Any) -> list[Any]:
    """Return the runs of a pandas frame's columns that share an array. No public name has them."""
    runs = {}
    for block in getattr(getattr(frame, "_mgr", None), "blocks", ()):
        values, places = block.values, block.mgr_locs.as_array.tolist()
        if type(values) is not np.ndarray:
            return []
        if places and places == list(range(places[0], places[0] + len(places))):
            runs[places[0]] = values.T
        else:
            runs.update(zip(places, values, strict=True))
    return [runs[place] for place in sorted(runs)]
