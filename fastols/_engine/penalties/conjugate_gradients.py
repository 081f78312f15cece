"""The iterative fit of a sparse X that is too wide for a Gram matrix."""

import itertools
import operator

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled
from ..._jit.tracing import Floats
from ..memory import Array
from ..rows.block import N_MISSING, N_ROWS
from ..rows.csr import SparseRows, read_run, sparse_matrix
from ..rows.faults import no_usable_rows
from ..rows.parts import Rows
from ..segments import fold_segments


@kernel
def add_gram_product(out: Floats, rows: SparseRows, vector: Floats, level: float) -> float:
    """Add ``X.T @ r`` to `out` and return the sum of r, which is ``w * (X @ vector - level)``.

    The rows have weights but no targets.
    """
    keep_loops_rolled()
    columns, values, total = rows.columns, rows.values, 0.0
    for i in range(rows.count):
        start, stop, product = rows.starts[i], rows.starts[i + 1], -level
        for at in range(start, stop):
            product += values[at] * vector[columns[at]]
        product *= rows.side[i]
        total += product
        for at in range(start, stop):
            out[columns[at]] += values[at] * product
    return total


def solve_iteratively(
    rows: Rows, intercept: bool, penalties: Array, tolerance: float, most_steps: int | None
) -> tuple[Array, int, bool]:
    """Return each target's params by conjugate gradients, the steps taken and if they converged.

    The scatter is never formed: each step multiplies by it in one pass over the rows.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    matrix, n_cols = sparse_matrix(rows), rows.n_terms - 1
    run, tally, power = read_run(rows, 0, rows.n_rows)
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
