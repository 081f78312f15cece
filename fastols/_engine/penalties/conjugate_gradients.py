"""The iterative fit of a sparse X that is too wide for a Gram matrix."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled
from ..._jit.tracing import Floats
from ..memory import Array
from ..moments.tiny import is_tiny, noise_ceiling
from ..rows.block import N_MISSING, N_ROWS
from ..rows.csr import SparseRows, read_run, sparse_matrix
from ..rows.faults import no_usable_rows
from ..rows.parts import Rows
from ..segments import fold_segments
from ..solve.noise import least_explained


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


@kernel
def add_column_sums(out: Floats, rows: SparseRows) -> None:
    """Add three weighted sums to each column's row of `out`: of nonzeros, values and squares."""
    keep_loops_rolled()
    for i in range(rows.count):
        weight = rows.side[i]
        for at in range(rows.starts[i], rows.starts[i + 1]):
            sums, value = out + 3 * rows.columns[at], rows.values[at]
            sums[0] += weight if value != 0.0 else 0.0
            sums[1] += weight * value
            sums[2] += weight * value * value


class _Scatter:
    """The scatter of a sparse X, which is never formed: each product is one pass over the rows."""

    def __init__(self, rows: Rows, intercept: bool) -> None:
        self.X, n_cols = sparse_matrix(rows), rows.n_terms - 1
        run, tally, self.power = read_run(rows, 0, rows.n_rows)
        if tally[N_ROWS] == 0:
            raise no_usable_rows(rows, tally[N_MISSING])
        self.run, self.weights, self.n_products = run, np.ascontiguousarray(run.side[:, 0]), 0
        self.n_rows, total = tally[N_ROWS], self.weights.sum()
        self.shares = self.weights / total * intercept
        add_column_sums(sums := np.zeros((n_cols, 3)), replace(run, side=self.weights))
        stored, self.mean, squares = sums[:, 0], sums[:, 1] / total * intercept, sums[:, 2]
        self.diagonal = np.maximum(squares - total * self.mean**2, 1e-12 * squares)
        # A column's unit is the size of its stored values, so that a rare dummy is not a small one.
        self.stored = stored * (self.n_rows / total)
        self.units = np.sqrt(squares / np.maximum(self.stored, 1e-300))
        self.eps, self.df = float(rows.eps[1]), self.n_rows - np.count_nonzero(squares) - intercept
        self.is_tiny = is_tiny(
            squares / total, noise_ceiling(self.eps, self.diagonal.max() / total)
        )

    def times(self, vector: Array) -> Array:
        self.n_products += 1
        run, n_cols, level = self.run, len(vector), float(np.einsum("j,j", self.mean, vector))

        def multiply(span: tuple[int, int]) -> Array:
            (start, stop), out = span, np.zeros(n_cols + 1)
            some = replace(
                run, starts=run.starts[start:], side=self.weights[start:], count=stop - start
            )
            out[-1] = add_gram_product(out, some, vector, level)
            return out

        cost = 40 * (self.X.nnz // run.count + 2)
        out = fold_segments(
            lambda: multiply, operator.iadd, run.count, cost, 400 * n_cols // cost + 1
        )
        return out[:-1] - out[-1] * self.mean

    def scales(self, penalty: float) -> tuple[Array, Array]:
        """Return factors that bring only the columns in unusual units to one norm, and all.

        Scaling changes which solution has the least norm, and slows a wide problem down.
        """
        norms, is_used = np.sqrt(self.diagonal + penalty), self.diagonal > 0
        if not is_used.any():
            return np.ones(len(norms)), np.ones(len(norms))
        usual, units = np.median(norms[is_used]), self.units / np.median(self.units[is_used])
        every = np.divide(usual, norms, out=np.ones(len(norms)), where=norms > 0)
        is_unusual = ((units > 100) | (units < 0.01)) & (self.stored >= 10)  # and not by chance
        is_scaled = is_unusual | (every < 1e-3) | (every > 1e7) | (penalty > 0 and self.df > 0)
        return np.where(is_scaled, every, 1.0), every


def solve_iteratively(
    rows: Rows, intercept: bool, penalties: Array, tolerance: float, most_steps: int | None
) -> tuple[Array, int, bool]:
    """Return each target's params by conjugate gradients, the steps taken and if they converged."""
    from scipy.sparse.linalg import LinearOperator, cg

    scatter = _Scatter(rows, intercept)
    y, n_cols = scatter.run.side[:, 1:], rows.n_terms - 1
    y_mean = np.einsum("i,ij->j", scatter.shares, y)

    def solve(right: Array, penalty: float, scale: Array, accuracy: Any) -> tuple[Array, int]:
        def multiply(vector: Array) -> Array:
            return scale * (scatter.times(scale * vector) + penalty * scale * vector)

        matrix = LinearOperator((n_cols, n_cols), multiply, dtype=float)
        coef, failure = cg(matrix, scale * right, rtol=0.0, atol=accuracy, maxiter=most_steps)
        return scale * coef, failure

    def fit(target: Array, penalty: float, is_noise: Any = False) -> tuple[Array, int]:
        weighted = scatter.weights * target
        right = scatter.X.T @ weighted - scatter.mean * weighted.sum()
        some, every = (np.where(is_noise, 0.0, scale) for scale in scatter.scales(penalty))
        coef, failure = solve(right, penalty, some, tolerance * np.linalg.norm(some * right))
        if not failure and scatter.df > 0 and (every > 100 * some).any():  # those had little say
            rest = right - scatter.times(coef) - penalty * coef
            step, failure = solve(
                rest, penalty, every, 100 * tolerance * np.linalg.norm(every * right)
            )
            coef += step
        if is_noise is False and not penalty and scatter.is_tiny.any():
            sst = float(np.einsum("i,i", weighted, target))
            needed = least_explained(
                sst - np.einsum("j,j", coef, right), sst, scatter.df, scatter.eps
            )
            if (
                is_weak := scatter.is_tiny & (coef * scatter.diagonal * coef < needed) & (coef != 0)
            ).any():
                return fit(target, penalty, is_weak)
        return coef, failure

    penalties = np.ldexp(penalties, -2 * scatter.power)
    coef, failures = zip(*map(fit, (y - y_mean).T, penalties), strict=True)
    params = np.column_stack([y_mean - np.einsum("kj,j->k", coef, scatter.mean), coef])
    return params, max(scatter.n_products, 1), not any(failures)
