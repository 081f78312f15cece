"""The iterative fit of a sparse X that is too wide for a Gram matrix."""

import operator
from collections.abc import Callable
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
from .wide_ridge import has_light_rows

_MOST_MISS = 1e4  # tolerances, by which the predictions of a known model may be missed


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
        ceiling = noise_ceiling(self.eps, self.diagonal.max() / total)
        self.is_tiny = is_tiny(squares / total, ceiling)

    def times(self, vector: Array) -> Array:
        self.n_products += 1
        run, weights, n_cols = self.run, self.weights, len(vector)
        level = float(np.einsum("j,j", self.mean, vector))

        def multiply(span: tuple[int, int]) -> Array:
            (start, stop), out = span, np.zeros(n_cols + 1)
            some = replace(run, starts=run.starts[start:], side=weights[start:], count=stop - start)
            out[-1] = add_gram_product(out, some, vector, level)
            return out

        cost = 40 * (self.X.nnz // run.count + 2)
        fewest = 400 * n_cols // cost + 1  # rows, that are worth a vector of their own
        out = fold_segments(lambda: multiply, operator.iadd, run.count, cost, fewest)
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


def solve_scaled(
    times: Callable[[Array], Array], right: Array, scale: Array, accuracy: Any, most: int | None
) -> tuple[Array, bool]:
    """Solve ``times(x) = right`` with both sides scaled. Also return whether the steps ran out."""
    from scipy.sparse.linalg import LinearOperator, cg

    matrix = LinearOperator((len(scale),) * 2, lambda x: scale * times(scale * x), dtype=float)
    x, failure = cg(matrix, scale * right, rtol=0.0, atol=accuracy, maxiter=most)
    return scale * x, failure != 0


class _Steps:
    """Conjugate gradients for one penalty, which remember whether they have ever fallen short."""

    def __init__(
        self, scatter: _Scatter, penalty: float, tolerance: float, most: int | None
    ) -> None:
        self.scatter, self.penalty, self.tolerance, self.most = scatter, penalty, tolerance, most
        self.some, self.every = scatter.scales(penalty)
        # The penalty holds a row's prediction as firmly as so much more weight would.
        row_squares = np.einsum("i,i", scatter.run.values, scatter.run.values) / scatter.n_rows
        self.firmness = scatter.weights + penalty / max(row_squares, 1e-100)
        self.has_light_rows = has_light_rows(self.firmness[scatter.weights > 0])
        self.aim = max(tolerance / 100, 1e-13) if self.has_light_rows else tolerance
        self.has_failed = False

    def fit(self, target: Array) -> Array:
        """Return the coefficients of a centred target."""
        scatter, weighted = self.scatter, self.scatter.weights * target
        right = scatter.X.T @ weighted - scatter.mean * weighted.sum()
        coef = self._solve(right)
        if self.penalty or not scatter.is_tiny.any():
            return coef
        sst = float(np.einsum("i,i", weighted, target))
        needed = least_explained(sst - np.einsum("j,j", coef, right), sst, scatter.df, scatter.eps)
        is_noise = scatter.is_tiny & (coef * scatter.diagonal * coef < needed) & (coef != 0)
        return self._solve(right, ~is_noise) if is_noise.any() else coef

    def has_converged(self) -> bool:
        """Return whether the fits can be trusted.

        The steps stop on a weighted norm. So with light rows, they must also recover a known model.
        """
        if self.has_failed or not self.has_light_rows:
            return not self.has_failed
        X, weights, units = self.scatter.X, self.scatter.weights, self.scatter.units
        known = np.random.default_rng(0).standard_normal(len(units))
        known /= np.where(units > 0, units, np.inf)
        missed = self._solve(self._times(known)) - known
        errors = np.abs(X @ missed - np.einsum("j,j", self.scatter.mean, missed))
        errors *= weights / (self.firmness + 1e-300)  # the share by which a row moves a real fit
        return bool(errors.max() <= _MOST_MISS * self.tolerance * (X @ known).std())

    def _solve(self, right: Array, is_used: Any = True) -> Array:
        """Solve for the columns that are used, and again for those that had little say in that."""
        some, every = self.some * is_used, self.every * is_used
        coef = self._by_steps(right, some, np.linalg.norm(some * right))
        if not self.has_failed and self.scatter.df > 0 and (every > 100 * some).any():
            rest = right - self._times(coef)
            coef += self._by_steps(rest, every, 100 * np.linalg.norm(every * right))
        if self.has_light_rows and (self.scatter.df > 0 or self.penalty):
            least = 100 * self.every.min()  # ever lighter columns, with the others held fixed
            while not self.has_failed and (light := every * (every > least)).any():
                rest, least = right - self._times(coef), 100 * least
                coef += self._by_steps(rest, light, np.linalg.norm(light * [right, rest]))
        return coef

    def _by_steps(self, right: Array, scale: Array, size: Any) -> Array:
        """Solve until the scaled residual is small beside a `size`."""
        coef, failure = solve_scaled(self._times, right, scale, self.aim * size, self.most)
        self.has_failed |= failure
        return coef

    def _times(self, coef: Array) -> Array:
        return self.scatter.times(coef) + self.penalty * coef


def solve_iteratively(
    rows: Rows, intercept: bool, penalties: Array, tolerance: float, most_steps: int | None
) -> tuple[Array, int, bool]:
    """Return each target's params by conjugate gradients, the steps taken and if they converged."""
    scatter = _Scatter(rows, intercept)
    y, listed = scatter.run.side[:, 1:], np.ldexp(penalties, -2 * scatter.power).tolist()
    y_mean = np.einsum("i,ij->j", scatter.shares, y)
    solvers = {penalty: _Steps(scatter, penalty, tolerance, most_steps) for penalty in set(listed)}
    coef = [solvers[a].fit(target) for a, target in zip(listed, (y - y_mean).T, strict=True)]
    params = np.column_stack([y_mean - np.einsum("kj,j->k", coef, scatter.mean), coef])
    n_steps = max(scatter.n_products, 1)  # without those of any test
    return params, n_steps, all(solver.has_converged() for solver in solvers.values())
