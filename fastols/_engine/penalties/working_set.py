"""The elastic net of a wide or sparse X, on a growing set of its columns.

Each round checks the optimality conditions on every column, and solves for those that are in the
model or closest to it. It does so by descent, or from their summary where that is quicker. A small
model always ends with its summary, and so is the one that a tall X would give.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..driver import extended
from ..memory import NO_FLOATS, NO_INTEGERS, Array, require
from ..moments.summary import LARGEST_SQUARE
from ..rows.csr import SparseColumns, read_run, sparse_matrix
from ..rows.faults import TOO_FAR_APART, no_usable_rows, raise_first_fault
from ..rows.parts import Part, Rows
from ..segments import READ_COST, spread
from .column_descent import (
    Columns,
    Subproblem,
    conjugate,
    shift_full,
    subtract_fit,
    sweep,
    write_moments,
    write_slopes,
)
from .elastic_net import Net, Path, duality_gap, summary_path
from .wide_ridge import as_arrays

_Picked = NDArray[np.int64]

_NARROW = 200  # columns, whose summary is always cheap
_TOLERANCE = 1e-12  # of a column's norm times the solution's size
_LOOSELY = 0.01  # of the worst violation, to which a set that must still grow is solved
_FEWEST_ADDED = 64
_ALWAYS_EXACT, _MOST_EXACT = 300, 4096  # columns in a model
_FEW_STEPS, _MANY_STEPS = 12, 150  # of conjugate gradients, while signs change and after
_SPARSE_COST = 4  # of a stored value, over that of a dense one


def prefers_columns(rows: Rows, values_a_cell: float) -> bool:
    """Return whether X stores fewer than so many values for each cell of its Gram matrix."""
    X, n_cols = sparse_matrix(rows), rows.n_terms - 1
    return _is_flat(rows.n_rows * n_cols if X is None else X.nnz, n_cols, values_a_cell)


def _is_flat(n_stored: int, n_cols: int, values_a_cell: float) -> bool:
    return n_cols > _NARROW and n_stored < values_a_cell * n_cols * n_cols


class ByColumns:
    """A copy of X with each column's values together, which all folds and targets share."""

    def __init__(self, rows: Rows, intercept: bool) -> None:
        n_rows, n_cols = rows.n_rows, rows.n_terms - 1
        if n_rows == 0:
            raise no_usable_rows(rows)
        self.is_sparse, self.shift = sparse_matrix(rows) is not None, np.zeros(n_cols)
        starts, places, values = self._read_sparse(rows) if self.is_sparse else self._read(rows)
        self.weights = rows.weights()
        if not (self.weights.min() >= 0 and np.isfinite(self.weights).all()):
            raise_first_fault(rows)
        if not self.weights.any():
            raise no_usable_rows(rows)
        self.rows, self.lengths = rows, np.diff(starts)
        self.columns = Columns(starts, places, values, n_rows, NO_FLOATS, NO_FLOATS, NO_FLOATS)
        if intercept and self.lengths.max() == n_rows:
            self.columns.values = values.copy() if self.is_sparse else values
            heavy = np.flatnonzero(self.weights >= self.weights.max() / 100)
            shift_full(self.shift, self.columns, n_cols, *heavy[[0, len(heavy) // 2, -1]].tolist())

    def _read(self, rows: Rows) -> tuple[_Picked, _Picked, Array]:
        n_rows, n_cols = rows.n_rows, rows.n_terms - 1
        require(n_rows * n_cols, f"A fit of {n_cols:,} columns")
        self.X, self.y = as_arrays(rows)
        values = np.empty((n_cols, n_rows))

        def copy(start: int, stop: int) -> None:
            for top in range(0, n_rows, 256):  # rows whose lines stay in cache
                values[start:stop, top : top + 256] = self.X[top : top + 256, start:stop].T

        spread(copy, n_cols, 4 * READ_COST * n_rows)
        return np.arange(n_cols + 1, dtype=np.int64) * n_rows, NO_INTEGERS, values.ravel()

    def _read_sparse(self, rows: Rows) -> tuple[_Picked, _Picked, Array]:
        self.y = read_run(rows, 0, rows.n_rows)[0].side[:, 1:]
        X = self.X = sparse_matrix(rows).tocsc()
        return X.indptr.astype(np.int64), X.indices.astype(np.int64), np.asarray(X.data, float)

    def picked(self, features: _Picked, target: int, weights: Array) -> Rows:
        """Return the rows with some of their columns, as those were given."""
        X, count = self.X[:, features], len(features)
        X = SparseColumns(X, X.dtype) if self.is_sparse else X
        parts = Part(X, 1, count), Part(self.y[:, target], 1 + count), Part(weights, 0)
        return Rows(parts, len(weights), count, 1)


class WorkingSet:
    """Solves for one target under some weights, each time from the solution before."""

    def __init__(self, data: ByColumns, intercept: bool, target: int, weights: Array) -> None:
        self.data, self.target, self.weights = data, target, weights
        n_cols, shares = len(data.shift), weights / weights.max()
        shares, (mean, squares) = shares / shares.sum(), np.empty((2, n_cols))
        X = self.X = replace(data.columns, weights=shares, mean=mean, squares=squares)
        self._cost = READ_COST * (len(X.values) // n_cols + 4) * (1 + data.is_sparse)
        spread(lambda *span: write_moments(X, *span), n_cols, self._cost)
        y = data.y[:, target].astype(float)
        with np.errstate(all="ignore"):
            origin = y[shares.argmax()] * intercept  # which makes a constant exactly zero
            level = _dot(shares, y - origin) * intercept
            self.y, self.y_mean = y - origin - level, origin + level
            self.y_norm = _dot(shares, self.y * self.y) ** 0.5
            if not (squares.sum() + 1) * (self.y_norm**2 + 1) < LARGEST_SQUARE:
                raise_first_fault(data.rows)
                raise ValueError(TOO_FAR_APART)
        self.reach = np.sqrt(squares)  # in proportion to which a slope is rounded
        mean *= intercept
        squares[:] = np.maximum(squares - mean * mean, 1e-14 * squares)
        self.coef, self.slope, self._is_slow = np.zeros(n_cols), np.empty(n_cols), False
        self._check()

    def path(self, net: Net, alphas: Array, start: Array | None = None) -> Path:
        """Do as `summary_path` does."""
        if start is not None:
            self.coef[:] = (np.maximum(start, 0.0) if net.positive else start) * (self.reach > 0)
            self._check()
        path, n_cols = Path.empty(len(alphas), 1 + len(self.coef)), len(self.coef)
        for i, (l1, l2) in enumerate(_penalties(net, alphas)):
            path.n_rounds[i] = self._solve(net, l1, l2, is_final=True)
            level = self.y_mean - _dot(self.X.mean + self.data.shift, self.coef)
            path.params[i, 0], path.params[i, 1:] = level, self.coef
            sse = _dot(self.X.weights, self._errors() ** 2) + l2 * _dot(self.coef, self.coef)
            slope = self.slope - l2 * self.coef
            slope -= np.sign(slope) * np.clip(np.abs(slope) - l1, 0.0, self._rounding())
            path.gaps[i] = duality_gap(
                self.coef, slope, np.full(n_cols, l1), n_cols, sse, net.positive
            )
        return path

    def test_errors(self, net: Net, alphas: Array, weights: Array) -> tuple[Array, _Picked]:
        """Return each alpha's mean squared error under other weights, and its rounds."""
        errors, n_rounds = np.empty(len(alphas)), np.empty(len(alphas), np.int64)
        for i, penalties in enumerate(_penalties(net, alphas)):
            n_rounds[i] = self._solve(net, *penalties, is_final=False)
            errors[i] = np.average(self._errors() ** 2, weights=weights)
        return errors, n_rounds

    def _residual(self, weights: Array) -> Array:
        residual, used = np.append(weights * self.y, 0.0), np.flatnonzero(self.coef != 0)
        subtract_fit(residual, replace(self.X, weights=weights), used, self.coef[used], len(used))
        return residual

    def _errors(self) -> Array:
        residual = self._residual(np.ones(len(self.y)))
        return residual[:-1] + residual[-1]

    def _slopes(self, out: Array, residual: Array) -> None:
        spread(lambda *span: write_slopes(out, self.X, residual, *span), len(out), self._cost)

    def _check(self) -> None:
        """Find the residual anew, and every column's slope."""
        self.residual = self._residual(self.X.weights)
        self._slopes(self.slope, self.residual)

    def _rounding(self) -> Array:
        size = max(self.y_norm, np.abs(self.coef * self.reach).max())
        return _TOLERANCE * size * self.reach + 1e-300

    def _solve(self, net: Net, l1: float, l2: float, *, is_final: bool) -> int:
        """Meet the optimality conditions. Return the rounds, or -1 if they ran out."""
        coef, exact, n_rounds = self.coef, NO_INTEGERS, 0  # the last set, if it was solved exactly
        most_exact = _ALWAYS_EXACT if is_final and not net.tolerance else 0
        while True:
            allowed = np.maximum(self._rounding(), net.tolerance * l1)
            excess = (self.slope if net.positive else np.abs(self.slope)) - l1
            used = np.flatnonzero(coef != 0)
            excess[used] = np.abs(self.slope[used] - l2 * coef[used] - l1 * np.sign(coef[used]))
            excess /= allowed
            near = np.flatnonzero((excess > -1) & (self.reach > 0))
            if np.isin(near, exact, assume_unique=True).all():
                return n_rounds
            if excess.max() <= 1:
                if len(near) > (_MOST_EXACT if len(exact) else most_exact):
                    self._merge_copies(near if l1 and not l2 else NO_INTEGERS)
                    return n_rounds
                picked = np.union1d(near, exact)
            elif n_rounds >= net.most_rounds:
                return -1
            else:
                picked, looseness = self._grown(excess, near, len(used))
                n_rounds += (n_sweeps := self._descend(picked, allowed, looseness, net, l1, l2))
                if n_sweeps:
                    exact = NO_INTEGERS
                    self._check()
                    continue
                picked, n_rounds = np.union1d(picked, exact), n_rounds + 1
            if not self._solve_exactly(exact := picked, net, l1 + l2):
                return -1

    def _grown(self, excess: Array, near: _Picked, n_used: int) -> tuple[_Picked, float]:
        """Return the next working set, and by what factor it may miss the tolerance."""
        wanting = near[(excess[near] > 1) & (self.coef[near] == 0)]
        rank = np.where(self.reach > 0, excess, -np.inf)
        rank[np.setdiff1d(near, wanting, assume_unique=True)] = np.inf
        n_added = min(2 * len(wanting) + _FEWEST_ADDED // 4, max(n_used, _FEWEST_ADDED))
        count = min(len(near) - len(wanting) + n_added, np.count_nonzero(self.reach))
        picked = np.sort(np.argpartition(rank, -count)[-count:])
        is_short = len(wanting) > n_added
        return picked, max(_LOOSELY * excess.max(), 1.0) if is_short else 1.0

    def _descend(
        self, picked: _Picked, allowed: Array, looseness: float, net: Net, l1: float, l2: float
    ) -> int:
        """Solve for some columns. Return the sweeps, or 0 if their summary would be quicker."""
        count, spare = len(picked), np.empty(len(self.residual))
        coef, allowed, room = self.coef[picked], allowed[picked] * looseness, np.empty(5 * count)
        sub = Subproblem(picked, count, coef, allowed / 2, l1, l2, net.positive, room)
        budget = self._passes_in_summary(picked) / (8 if self._is_slow else 1)
        n_sweeps, n_passes, before = 0, 0, np.inf
        while n_sweeps < net.most_rounds and n_passes < budget:
            worst, n_sweeps, n_passes = (
                sweep(self.residual, self.X, sub),
                n_sweeps + 1,
                n_passes + 1,
            )
            if abs(worst) <= 1:
                break
            if 2 * abs(worst) > before:
                most = _MANY_STEPS if worst > 0 else _FEW_STEPS
                n_passes += conjugate(self.residual, spare, self.X, sub, most)
            before = abs(worst)
        self.coef[picked] = coef
        if abs(worst) <= 1 or count > _MOST_EXACT:
            return n_sweeps
        self._is_slow = True
        return 0

    def _passes_in_summary(self, picked: _Picked) -> float:
        """Return how many passes over some columns take as long as their exact solution."""
        if (count := len(picked)) > _MOST_EXACT:
            return np.inf
        stored, n_rows = float(self.data.lengths[picked].sum()), len(self.y)
        one_pass = stored * (_SPARSE_COST if self.data.is_sparse else 1) + n_rows + 30 * count
        return (1e6 + 100 * n_rows + count**3 / 2 + stored * stored / n_rows / 4) / one_pass

    def _solve_exactly(self, picked: _Picked, net: Net, alpha: float) -> bool:
        rows = self.data.picked(picked, self.target, self.weights)
        summary = extended(None, rows, with_sse=False)
        path = summary_path(summary, net, np.array([alpha]), 0, self.coef[picked], picked)
        self.coef[picked] = path.params[0, 1:]
        self._check()
        return bool(path.n_rounds[0] >= 0)

    def _merge_copies(self, near: _Picked) -> None:
        """Give each column's coefficient to its first copy, which may have the opposite sign."""
        if len(near) < 2:
            return
        # Only copies have the same products with random vectors.
        noise, marks = np.random.default_rng(0).standard_normal((2, len(self.y))), []
        sign = np.sign(self.slope[near])
        for vector in noise * np.sqrt(self.X.weights):
            products = np.empty(len(self.coef))
            self._slopes(products, np.append(vector, -vector.sum()))
            marks.append(products[near] * sign)
        order = np.argsort(marks[0], kind="stable")
        columns, sign, steps = near[order], sign[order], np.diff(np.array(marks)[:, order])
        is_new = np.append(True, (np.abs(steps) > _TOLERANCE * self.reach[columns[1:]]).any(axis=0))
        groups = np.flatnonzero(is_new)
        sizes = np.add.reduceat(self.coef[columns] * sign, groups)
        first, self.coef[columns] = np.minimum.reduceat(columns, groups), 0.0
        self.coef[first] = sizes * np.sign(self.slope[first]) + 0.0


def _penalties(net: Net, alphas: Array) -> Iterator[tuple[float, float]]:
    return ((alpha * net.l1_ratio, alpha * (1 - net.l1_ratio)) for alpha in alphas.tolist())


def _dot(a: Array, b: Array) -> Any:
    return np.einsum("i,i", a, b)  # whose bits, unlike BLAS's, do not depend on threads
