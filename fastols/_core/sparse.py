"""A sparse X: its summary, and the iterative fit for when that would be too large."""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.block import Block, absorb
from .._kernels.source import Source
from .._kernels.sparse import Entries, Scratch, SparseRows, add_gram_product, sum_sparse, survey
from .._kernels.summary import LOG_WEIGHTS, N_MISSING, N_ROWS, Summary
from .._kernels.target import LINE, RUN_ROWS
from .._kernels.twofold import Twofolds
from .algebra import merged
from .buffers import NO_INTEGERS, Array, new_block, new_summary
from .faults import no_usable_rows, raise_first_fault
from .memory import require_gram
from .rows import SHORTEST_CHUNK, Rows
from .segments import fold_segments, triangle_bands
from .threads import each, get_num_threads

_PRODUCT_COST = 25  # of a two-word product added to a scattered cell
_BAND_CELLS = 1 << 18  # of the Gram matrix, which stay in cache while every row passes
_NO_SOURCE = Source(NO_INTEGERS, 0, False, False, False)


class SparseColumns:
    """A SciPy matrix in CSR form. Whatever has no sparse path reads it a dense slice at a time."""

    def __init__(self, matrix: Any) -> None:
        matrix = matrix.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        self.matrix, self.edges = matrix, range(0, matrix.shape[0], SHORTEST_CHUNK)

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return self.matrix[rows].toarray()


def sparse_matrix(rows: Rows) -> Any:
    """Return X if it is sparse, and otherwise None."""
    X = rows.parts[0].array if rows.parts else None
    return X.matrix if isinstance(X, SparseColumns) else None


def sparse_row_cost(rows: Rows) -> int:
    """Return the cost of one row in `accumulate_sparse`."""
    lengths = np.diff(sparse_matrix(rows).indptr[: 100 * RUN_ROWS]) + 2.0
    products = (lengths * (lengths / 2 + rows.size - rows.n_terms)).mean() if len(lengths) else 1
    return int(_PRODUCT_COST * products)


def accumulate_sparse(rows: Rows) -> Summary:
    """Return the summary of rows with a sparse X, as exact as the precise tier's."""
    n_terms, size, cost = rows.n_terms, rows.size, sparse_row_cost(rows)
    require_gram(n_terms, size, 0)
    # Rounding grows with a run's length, but each run ends with a pass over the whole matrix.
    run_rows = max(RUN_ROWS, 16 * _PRODUCT_COST * n_terms * size // cost)

    def worker() -> Callable[[tuple[int, int]], Summary]:
        block, spare = new_block(n_terms, size, 1, 2), new_summary(n_terms, size)
        cells = np.zeros(Scratch.cells_needed(n_terms, size))
        scratch = Scratch(cells, np.zeros(size + 1, np.int64))

        def sum_span(span: tuple[int, int]) -> Summary:
            total = new_summary(n_terms, size)
            edges = np.linspace(*span, max((span[1] - span[0]) // run_rows, 1) + 1).astype(int)
            for start, stop in itertools.pairwise(edges.tolist()):
                run, block.tally[: LOG_WEIGHTS + 1], power = _read_run(rows, start, stop)
                _sum_run(block, run, scratch)
                block.exponent[:size] += power
                absorb(total, spare, block, _NO_SOURCE)
            return total

        return sum_span

    summary = fold_segments(worker, merged, rows.n_rows, cost, run_rows)
    summary.eps[:] = rows.eps
    return summary


def _sum_run(block: Block, run: SparseRows, scratch: Scratch) -> None:
    def sum_band(band: tuple[int, int]) -> None:
        columns, reached = np.zeros((2, block.size + LINE), np.int64)
        entries = Entries(columns, reached, Twofolds(*np.zeros((2, block.size + LINE))))
        sum_sparse(block, run, scratch, entries, *band)

    survey(block, run, scratch)
    # Each band reads every row again, which short rows do not repay.
    most = max(get_num_threads(), len(run.values) // (3 * run.count))
    n_bands = min(len(scratch.cells) // (2 * _BAND_CELLS) + 1, most)
    each(sum_band, triangle_bands(block.n_terms, block.size, n_bands)[::-1])


def _read_run(rows: Rows, start: int, stop: int) -> tuple[SparseRows, Array, int]:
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


def solve_iteratively(
    rows: Rows, intercept: bool, penalties: Array, tolerance: float, most_steps: int | None
) -> tuple[Array, int, bool]:
    """Return each target's params by conjugate gradients, the steps taken and if they converged.

    The scatter is never formed: each step multiplies by it in one pass over the rows.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    matrix, n_cols = sparse_matrix(rows), rows.n_terms - 1
    run, tally, power = _read_run(rows, 0, rows.n_rows)
    if tally[N_ROWS] == 0:
        raise no_usable_rows(rows, tally[N_MISSING])
    weights, y = np.ascontiguousarray(run.side[:, 0]), run.side[:, 1:]
    shares = weights / weights.sum() * intercept
    x_mean, y_mean = matrix.T @ shares, np.einsum("i,ij->j", shares, y)
    squares = np.bincount(run.columns, run.values**2 * weights.repeat(np.diff(run.starts)), n_cols)
    squares = np.maximum(squares - weights.sum() * x_mean**2, 1e-12 * squares)

    steps = itertools.count()

    def times_scatter(vector: Array) -> Array:
        next(steps)
        vector, level = np.ascontiguousarray(vector), float(np.einsum("j,j", x_mean, vector))

        def multiply(span: tuple[int, int]) -> Array:
            (start, stop), out = span, np.zeros(n_cols + 1)
            some = SparseRows(
                run.starts[start:], run.columns, run.values, weights[start:], stop - start
            )
            out[-1] = add_gram_product(out, some, vector, level)
            return out

        cost = 40 * (matrix.nnz // rows.n_rows + 2)
        out = fold_segments(
            lambda: multiply, operator.iadd, rows.n_rows, cost, 400 * n_cols // cost + 1
        )
        return out[:-1] - out[-1] * x_mean

    def solve(target: Array, penalty: float) -> tuple[Array, int]:
        # Scaling changes which solution has the least norm, and slows a wide problem down. So
        # unless a penalty makes it safe, only columns of unusual size are scaled.
        norms = np.sqrt(squares + penalty)
        usual = np.median(norms[squares > 0]) if squares.any() else 1.0
        is_scaled = (
            (norms > 1e3 * usual) | (norms < 1e-7 * usual) | (penalty > 0 and n_cols < rows.n_rows)
        )
        scale = np.divide(usual, norms, out=np.ones(n_cols), where=is_scaled & (norms > 0))

        def multiply(vector: Array) -> Array:
            return scale * (times_scatter(scale * vector) + penalty * scale * vector)

        right = scale * (matrix.T @ (weights * target) - x_mean * (weights * target).sum())
        scatter = LinearOperator((n_cols, n_cols), multiply, dtype=float)
        coef, failure = cg(scatter, right, rtol=tolerance, maxiter=most_steps)
        return scale * coef, failure

    coef, failures = zip(*map(solve, (y - y_mean).T, np.ldexp(penalties, -2 * power)), strict=True)
    params = np.column_stack([y_mean - np.einsum("kj,j->k", coef, x_mean), coef])
    return params, max(next(steps), 1), not any(failures)
