"""The elastic net of a wide or sparse X, on a growing set of its columns.

Each round checks the optimality conditions on every column, and solves for those that are in the
model or closest to it. It does so by descent, or from their summary where that is quicker. A small
model always ends with its summary, and so is the one that a tall X would give.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..memory import NO_FLOATS, NO_INTEGERS, Array, require
from ..moments.accumulate import accumulate
from ..moments.summary import LARGEST_SQUARE, SMALLEST_SQUARE
from ..rows.csr import SparseColumns, read_run, sparse_matrix
from ..rows.faults import TOO_FAR_APART, no_usable_rows, raise_first_fault
from ..rows.parts import Part, Rows
from ..segments import READ_COST, spread
from ..threads import cached_property
from .column_descent import (
    Columns,
    Subproblem,
    conjugate,
    mean_square,
    sweep,
    write_excess,
    write_moments,
    write_residual,
    write_shifts,
    write_slopes,
)
from .elastic_net import Net, Path, SummarySolver, duality_gap
from .wide_ridge import as_arrays, has_light_rows

_Picked = NDArray[np.int64]

_NARROW = 200  # columns, whose summary is always cheap
_TOLERANCE, _FOLD_TOLERANCE = 1e-12, 1e-10  # of a column's norm times the solution's size
_LOOSELY = 0.1  # of the worst violation, to which a set that must still grow is solved
_FAINT_PULL = 1e-4  # of the penalty: a tolerance above that blurs it
_CHEAP_CHECK = 10  # passes over a working set that one over all columns may cost
_FEWEST_ADDED = 64
_ALWAYS_EXACT, _MOST_EXACT = 300, 4096  # columns in a model
_MOST_STEPS = 500  # of conjugate gradients between two sweeps

# Costs are in passes over one dense value: of a sparse value, a column, and the Python of a round.
_SPARSE_COST, _COLUMN_COST, _ROUND_COST = 4, 60, 1_000_000


def prefers_columns(rows: Rows, values_a_cell: float) -> bool:
    """Return whether X stores fewer than so many values for each cell of its Gram matrix."""
    X, n_cols = sparse_matrix(rows), rows.n_terms - 1
    return _is_flat(rows.n_rows * n_cols if X is None else X.nnz, n_cols, values_a_cell)


def _is_flat(n_stored: int, n_cols: int, values_a_cell: float) -> bool:
    return n_cols > _NARROW and n_stored < values_a_cell * n_cols * n_cols


class ByColumns:
    """A copy of X with each column's values together, which all folds and targets share."""

    X: Any  # an array or a sparse matrix

    def __init__(self, rows: Rows, intercept: bool) -> None:
        n_rows, n_cols = rows.n_rows, rows.n_terms - 1
        self.is_sparse, self.shift = sparse_matrix(rows) is not None, np.zeros(n_cols)
        starts, places, values = self._read_sparse(rows) if self.is_sparse else self._read(rows)
        self.weights = rows.weights()
        if not (self.weights.min() >= 0 and np.isfinite(self.weights).all()):
            raise_first_fault(rows)
        if not self.weights.any():
            raise no_usable_rows(rows)
        self.rows, lengths = rows, np.diff(starts)
        self.costs = np.where(lengths < n_rows, _SPARSE_COST * lengths, n_rows) + _COLUMN_COST
        self.columns = Columns(starts, places, values, n_rows, self.shift, *[NO_FLOATS] * 3)
        if intercept:
            heavy = np.flatnonzero(self.weights >= self.weights.max() / 100)
            write_shifts(self.columns, n_cols, *heavy[[0, len(heavy) // 2, -1]].tolist())

    def _read(self, rows: Rows) -> tuple[_Picked, _Picked, Array]:
        n_rows, n_cols = rows.n_rows, rows.n_terms - 1
        require(n_rows * n_cols, f"A fit of {n_cols:,} columns")
        (X, self.y), values = as_arrays(rows), np.empty((n_cols, n_rows))
        self.X, self._is_copy = (values.T, True) if X.dtype == float else (X, False)

        def copy(start: int, stop: int) -> None:
            for top in range(0, n_rows, 256):  # rows whose lines stay in cache
                values[start:stop, top : top + 256] = X[top : top + 256, start:stop].T

        spread(copy, n_cols, 4 * READ_COST * n_rows)
        return np.arange(n_cols + 1, dtype=np.int64) * n_rows, NO_INTEGERS, values.ravel()

    def _read_sparse(self, rows: Rows) -> tuple[_Picked, _Picked, Array]:
        self.y = read_run(rows, 0, rows.n_rows)[0].side[:, 1:]
        X = sparse_matrix(rows).tocsc()
        self.X, self._is_copy = X, True
        return X.indptr.astype(np.int64), X.indices.astype(np.int64), np.asarray(X.data, float)

    def table(self) -> list[Any]:
        """Return the weights, X and y, in memory that the caller's arrays do not share."""
        return [self.weights, self.X if self._is_copy else self.X.copy(), self.y.copy()]

    def picked(self, features: _Picked, target: int, weights: Array) -> Rows:
        """Return the rows with some of their columns, as those were given."""
        X, count = self.X[:, features], len(features)
        column = SparseColumns(X, X.dtype) if self.is_sparse else X
        parts = Part(column, 1, count), Part(self.y[:, target], 1 + count), Part(weights, 0)
        return Rows(parts, len(weights), count, 1)


class WorkingSet:
    """Solves for one target under some weights, each time from the solution before."""

    def __init__(
        self,
        data: ByColumns,
        net: Net,
        target: int = 0,
        start: Array | None = None,
        weights: Array | None = None,
    ) -> None:
        self.data, self.net, self.target = data, net, target
        self.weights = data.weights if weights is None else weights
        n_cols, shares = len(data.shift), self.weights / self.weights.max()
        shares, (mean, squares) = shares / shares.sum(), np.empty((2, n_cols))
        X = self.X = replace(data.columns, weights=shares, mean=mean, squares=squares)
        self._check_cost = int(data.costs.sum()) + _ROUND_COST
        self._cost = READ_COST * int(data.costs.mean()) // 2  # of a column, for threads
        spread(lambda *span: write_moments(X, *span), n_cols, self._cost)
        y = data.y[:, target].astype(float)
        with np.errstate(all="ignore"):
            origin = y[shares.argmax()] * net.intercept  # which makes a constant exactly zero
            level = _dot(shares, y - origin) * net.intercept
            self.y, self.y_mean = y - origin - level, origin + level
            self.y_norm = _dot(shares * self.y, self.y) ** 0.5
            if not (squares.sum() + 1) * (self.y_norm**2 + 1) < LARGEST_SQUARE:
                raise_first_fault(data.rows)
                raise ValueError(TOO_FAR_APART)
        squares[squares < SMALLEST_SQUARE] = 0.0
        self.reach = np.sqrt(squares)  # in proportion to which a slope is rounded
        self._n_varying = int(np.count_nonzero(squares))
        mean *= net.intercept
        squares[:] = np.maximum(squares - mean * mean, 1e-14 * squares)
        self.coef, self.slope, self._allowed, self._excess = np.zeros((4, n_cols))
        self._near, self.residual = np.empty(n_cols, np.int64), np.empty(len(y) + 1)
        self._unweighted, self._spare = replace(X, weights=np.ones(len(y))), np.empty(len(y) + 1)
        if start is not None:
            is_sane = (np.abs(start) * self.reach < 1e6 * self.y_norm) & (self.reach > 0)
            self.coef[is_sane] = (np.maximum(start, 0.0) if net.positive else start)[is_sane]
        self._exact: SummarySolver | None = None  # which made the present solution
        self._is_slow = False  # whether descent has failed to converge
        self._check()
        self._least_l1 = np.abs(self.slope[self.reach == 0]).max(initial=0.0)

    def path(self, alphas: Array) -> Path:
        """Solve for each alpha in turn."""
        coef, n_cols = self.coef, len(self.coef)
        path = Path.empty(len(alphas), 1 + n_cols)
        for i, alpha in enumerate(alphas.tolist()):
            path.n_rounds[i] = self._solve(alpha, is_final=True)
            level, (l1, l2) = _dot(self.X.mean + self.data.shift, coef), self._penalties(alpha)
            path.params[i, 0], path.params[i, 1:] = self.y_mean - level, coef
            sse = self._mean_square(self.X.weights) + l2 * _dot(coef, coef)
            slope, rounding = self.slope - l2 * coef, 0.0 if self.net.tolerance else self._allowed
            slope -= np.sign(slope) * np.clip(np.abs(slope) - l1, 0.0, rounding)
            l1s, l2s = np.full(n_cols, l1), np.full(n_cols, l2)
            path.gaps[i] = duality_gap(coef, slope, l1s, l2s, n_cols, sse, self.net.positive)
        return path

    def test_errors(self, alphas: Array, weights: Array) -> tuple[Array, _Picked]:
        """Return each alpha's mean squared error under other weights, and its rounds."""
        errors, n_rounds = np.empty(len(alphas)), np.empty(len(alphas), np.int64)
        shares = weights / weights.sum()
        for i, alpha in enumerate(alphas.tolist()):
            n_rounds[i] = self._solve(alpha, is_final=False)
            errors[i] = self._mean_square(shares)
        return errors, n_rounds

    def _penalties(self, alpha: float) -> tuple[float, float]:
        return alpha * self.net.l1_ratio, alpha * (1 - self.net.l1_ratio)

    def _mean_square(self, shares: Array) -> float:
        write_residual(self._spare, self._unweighted, self.y, self.coef, len(self.coef))
        return mean_square(self._spare, shares, len(shares))

    def _slopes(self, out: Array, residual: Array) -> Array:
        spread(lambda *span: write_slopes(out, self.X, residual, *span), len(out), self._cost)
        return out

    def _check(self) -> None:
        """Find the residual anew, and every column's slope."""
        write_residual(self.residual, self.X, self.y, self.coef, len(self.coef))
        self._slopes(self.slope, self.residual)

    def _solve(self, alpha: float, *, is_final: bool) -> int:
        """Meet the optimality conditions. Return the rounds, or -1 if they ran out."""
        net, n_rounds, (l1, l2), coef = self.net, 0, self._penalties(alpha), self.coef
        if l1 < self._least_l1:  # so that a column too small to square would count
            raise ValueError(TOO_FAR_APART)
        whole = Subproblem(self._near, len(coef), coef, self._allowed, l1, l2, net.positive, coef)
        share, least = _TOLERANCE if is_final else _FOLD_TOLERANCE, net.tolerance * l1 + 1e-300
        limits = self.reach, whole, self.y_norm, share, least
        n_small = 0 if net.tolerance else _ALWAYS_EXACT
        if self._exact and self._exact.size > 2 * n_small and not self._is_slow:
            self._exact = None
        while not (exact := self._exact) or self._solve_exactly(exact, alpha):
            near = self._near[: write_excess(self._excess, self.slope, *limits)]
            solved = exact.positions if exact else NO_INTEGERS
            if np.count_nonzero(self._excess[solved] > -1) == len(near):
                return n_rounds  # since the exact solve had every column that matters
            if (worst := self._excess[near].max()) <= 1:  # The conditions hold in float64.
                is_blind = not net.tolerance and self._is_blind(near, l1, l2)
                if len(near) <= (_MOST_EXACT if is_blind or (self._is_slow and exact) else n_small):
                    self._exact = self._summed(np.union1d(near, solved))
                    continue
                if l1 and not l2:
                    self._merge_copies()
                return -1 if is_blind else n_rounds
            if n_rounds >= net.most_rounds:
                break
            stays_exact = exact is not None and len(near) <= n_small
            is_ahead = not is_final and (stays_exact or self._is_slow)
            picked, is_loose = self._grown(near, is_ahead=is_ahead)
            allowed = self._allowed[picked] * (max(_LOOSELY * worst, 1) if is_loose else 1)
            if not stays_exact and (n_sweeps := self._descend(picked, allowed, l1, l2)):
                self._exact, n_rounds = None, min(n_rounds + n_sweeps, net.most_rounds)
                self._check()
            else:
                self._exact, n_rounds = self._summed(picked), n_rounds + 1
                self._is_slow |= not stays_exact
        return -1

    def _is_blind(self, near: _Picked, l1: float, l2: float) -> bool:
        """Return whether descent may have stopped on pulls that are too small for it to see.

        Those are the pulls of a faint penalty, where only that or light rows settle the model.
        """
        is_unseen = self._allowed[near] > _FAINT_PULL * (l1 + l2 * np.abs(self.coef[near]))
        fills_rows = len(near) >= np.count_nonzero(self.weights)
        return bool(is_unseen.mean() > 0.5 and (fills_rows or has_light_rows(self.weights)))

    def _grown(self, near: _Picked, *, is_ahead: bool) -> tuple[_Picked, bool]:
        """Return the next working set, and whether to solve it only loosely, as it may change.

        One that looks ahead has spare columns, so that its summary serves the next alphas too.
        """
        rank = self._excess
        kept = near[(rank[near] <= 1) | (self.coef[near] != 0)]
        n_kept, n_wanting, rank[kept] = len(kept), len(near) - len(kept), np.inf
        n_added = min(2 * n_wanting + _FEWEST_ADDED // 4, max(n_kept, _FEWEST_ADDED))
        n_spare = max(n_kept // 2, _FEWEST_ADDED) if is_ahead else 0
        count = min(n_kept + max(n_added, n_spare), self._n_varying)
        picked = np.sort(rank.argpartition(-count)[-count:])
        is_cheap_to_check = self._check_cost < _CHEAP_CHECK * self.data.costs[picked].sum()
        return picked, count < len(near) or (n_wanting > 0 and is_cheap_to_check)

    def _descend(self, picked: _Picked, allowed: Array, l1: float, l2: float) -> int:
        """Solve for some columns. Return the sweeps, or 0 if their summary would be quicker."""
        coef, count = self.coef[picked], len(picked)
        room, positive = np.empty(5 * count), self.net.positive
        sub = Subproblem(picked, count, coef, allowed / 2, l1, l2, positive, room)
        n_left, before = self._passes_in_summary(picked) / (8 if self._is_slow else 1), np.inf
        n_sweeps = 0
        while n_sweeps < self.net.most_rounds:
            n_sweeps += 1
            if (worst := sweep(self.residual, self.X, sub)) <= 1 or n_left < 1:
                break
            if 2 * worst > before:
                most = int(min(_MOST_STEPS, n_left))
                n_left -= conjugate(self.residual, self._spare, self.X, sub, most)
            before, n_left = worst, n_left - 1
        self.coef[picked] = coef
        return n_sweeps if worst <= 1 or count > _MOST_EXACT else 0

    def _passes_in_summary(self, picked: _Picked) -> float:
        """Return how many passes over some columns take as long as their exact solution."""
        if (count := len(picked)) > _MOST_EXACT:
            return np.inf
        one_pass, n_rows = self.data.costs[picked].sum() + len(self.y), len(self.y)
        return (_ROUND_COST + 100 * n_rows + count**3 / 2 + count * one_pass / 4) / one_pass

    def _summed(self, picked: _Picked) -> SummarySolver:
        summary = accumulate(self.data.picked(picked, self.target, self.weights), precise=True)
        return SummarySolver(summary, self.net, 0, self.coef[picked], picked)

    def _solve_exactly(self, solver: SummarySolver, alpha: float) -> bool:
        path = solver.path(np.array([alpha]))
        self.coef[solver.positions] = path.params[0, 1:]
        self._check()
        return bool(path.n_rounds[0] >= 0)

    @cached_property
    def _copies(self) -> tuple[_Picked, _Picked, Array]:
        """The columns that repeat an earlier one, the first of each, and their relative signs."""
        # Only copies have the same products with random vectors.
        noise = np.random.default_rng(0).standard_normal((2, len(self.y))) * self.X.weights**0.5
        residuals = (np.append(vector, -vector.sum()) for vector in noise)
        marks = np.array([self._slopes(np.empty(len(self.coef)), r) for r in residuals])
        sign = np.where((marks[0] < 0) & (not self.net.positive), -1.0, 1.0)
        columns = np.flatnonzero(self.reach > 0)
        columns = columns[np.argsort((marks[0] * sign)[columns])]
        steps, reach = np.abs(np.diff((marks * sign)[:, columns])).max(axis=0), self.reach[columns]
        is_new = np.append(True, steps > _TOLERANCE * np.minimum(reach[1:], reach[:-1]))
        firsts = np.minimum.reduceat(columns, np.flatnonzero(is_new))[is_new.cumsum() - 1]
        copies, firsts = columns[columns != firsts], firsts[columns != firsts]
        return copies, firsts, sign[copies] * sign[firsts]

    def _merge_copies(self) -> None:
        copies, firsts, signs = self._copies
        if len(copies):
            np.add.at(self.coef, firsts, signs * self.coef[copies])
            self.coef[copies], self._exact = 0.0, None


def _dot(a: Array, b: Array) -> Any:
    return np.einsum("i,i", a, b)  # whose bits, unlike BLAS's, do not depend on threads
