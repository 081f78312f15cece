"""A sparse X, in compressed rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._jit.tracing import Floats, Integers, record
from ..memory import Array
from .block import LOG_WEIGHTS, N_MISSING, N_ROWS
from .faults import raise_first_fault
from .parts import SHORTEST_CHUNK, Rows


@record
class SparseRows:
    """Finite rows in compressed form, each with its columns in order and none twice."""

    starts: Integers  # of each row's values, and then the end of the last
    columns: Integers  # of X, from 0
    values: Floats
    side: Floats  # for each row: a weight of at most 1, and the targets
    count: int


class SparseColumns:
    """A SciPy matrix in CSR form. Whatever has no sparse path reads it a dense slice at a time."""

    def __init__(self, matrix: Any, dtype: np.dtype[Any]) -> None:
        from scipy.sparse import csr_array

        _check_indices(matrix)
        matrix = matrix.tocsr()
        # A new matrix has forgotten whether the indices were in order, which edits can change.
        stored = matrix.data.astype(dtype, copy=False), matrix.indices, matrix.indptr
        matrix = csr_array(stored, matrix.shape)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        self.matrix, self.edges = matrix, range(0, matrix.shape[0], SHORTEST_CHUNK)

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        matrix = self.matrix
        if rows != slice(0, 1) or not matrix.shape[0]:
            return matrix[rows].toarray()
        # The first row is read for its format, and SciPy's slicing would slow a small fit.
        row, stored = np.zeros((1, matrix.shape[1]), matrix.dtype), slice(matrix.indptr[1])
        row[0, matrix.indices[stored]] = matrix.data[stored]
        return row


def _check_indices(matrix: Any) -> None:
    """Raise unless every stored value has a place. SciPy leaves that unchecked, and may crash."""
    lists, is_sound = [], True
    if matrix.format == "coo":
        lists = list(zip(matrix.coords, matrix.shape, strict=True))
    elif matrix.format in ("csr", "csc", "bsr"):
        shape = np.floor_divide(matrix.shape, getattr(matrix, "blocksize", 1))
        (n_runs, limit), starts = shape[:: -1 if matrix.format == "csc" else 1], matrix.indptr
        is_sound = len(starts) == n_runs + 1 and starts[0] == 0 and starts[-1] <= len(matrix.data)
        is_sound = is_sound and (starts[:-1] <= starts[1:]).all()
        lists = [(matrix.indices, limit)]
    for indices, limit in lists:
        unsigned = indices[: matrix.nnz].view(f"u{indices.itemsize}")  # negatives become huge
        is_sound = (
            is_sound
            and len(indices) == len(matrix.data)
            and int(unsigned.max(initial=0)) < max(limit, 1)
        )
    if not is_sound:
        raise ValueError(
            f"`X` is a damaged sparse matrix: its indices do not fit its shape, {matrix.shape}. "
            "Build it again, with the right `shape`."
        )


def sparse_matrix(rows: Rows) -> Any:
    """Return X if it is sparse, and otherwise None."""
    X = rows.parts[0].array if rows.parts else None
    if isinstance(X, SparseColumns) and all(part.table is None for part in rows.parts):
        return X.matrix
    return None


def read_run(rows: Rows, start: int, stop: int) -> tuple[SparseRows, Array, int]:
    """Return some rows for the kernels, their tally, and the unit of their root weights."""
    matrix, count = sparse_matrix(rows), stop - start
    stored = slice(matrix.indptr[start], matrix.indptr[stop])
    starts = matrix.indptr[start : stop + 1] - np.int64(stored.start)
    values = np.ascontiguousarray(matrix.data[stored], np.float64)
    others = [
        replace(part, column=max(part.column - rows.n_terms + 1, 0)) for part in rows.parts[1:]
    ]
    side = Rows(others, rows.n_rows, 0, rows.size - rows.n_terms).between(start, stop)
    tally = np.zeros(LOG_WEIGHTS + 1)
    if not (np.isfinite(values).all() and np.isfinite(side).all() and side[:, 0].min() >= 0):
        gaps = np.isnan(side).sum(axis=1) > 0
        gaps[np.searchsorted(starts, np.flatnonzero(np.isnan(values)), "right") - 1] = True
        side[gaps & rows.drop], tally[N_MISSING] = 0.0, gaps.sum()
        sound = np.isfinite(values) | np.repeat(gaps & rows.drop, np.diff(starts))
        if not (sound.all() and np.isfinite(side).all() and side[:, 0].min() >= 0):
            raise_first_fault(rows)
    weights, power = side[:, 0], 0
    tally[N_ROWS] = count - tally[N_MISSING]
    if rows.is_weighted:
        used, power = weights[weights > 0], (math.frexp(weights.max())[1] + 1) // 2
        tally[N_ROWS], tally[LOG_WEIGHTS] = len(used), np.log(used).sum()
        weights[:] = np.ldexp(weights, -2 * power)
    columns = np.ascontiguousarray(matrix.indices[stored], np.int64)
    return SparseRows(starts, columns, values, side, count), tally, power
