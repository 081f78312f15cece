"""Coefficients alone, as the drop-ins want them: of least norm, penalised, positive or cut."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.linalg import svdvals

from ..driver import ALWAYS_PRECISE, regress, regress_summary
from ..memory import Array
from ..moments.accumulate import sums_sparsely
from ..moments.algebra import penalised, selected
from ..moments.sparse_sums import accumulate_sparse
from ..moments.summary import Summary, means
from ..rows.block import N_ROWS
from ..rows.parts import Rows
from ..solve.least_norm import minimum_norm
from ..solve.regression import Regression
from ..solve.spectrum import Root, feature_spectrum
from ..wide import checked_copy, is_wide
from .dual import Dual, minimum_norm_wide, with_slack
from .faint import FAINT, of_dependent_rows, off_null_space
from .refinement import refined, suits
from .wide_ridge import wide_ridge

_NO_SKETCH = np.empty((0, 0))
# The columns' Gram matrix beats two-word work on the rows up to so many columns a row.
_NEARLY_SQUARE = 4
# The rows' own features are the best conditioned basis, until X's squares are so many times theirs.
_MOST_OVER_SLACK = 1e36


class Goal(NamedTuple):
    """Which solution is wanted."""

    intercept: bool
    penalties: tuple[float, ...] = (0.0,)  # on the squared coefficients: one, or one a target
    positive: bool = False
    cutoff: float | None = None  # singular values up to this share of the largest are ignored


class Estimate(NamedTuple):
    params: Array  # for each target, the intercept and the coefficients
    rank: int | None  # of the features


def prefers_rows(rows: Rows, goal: Goal) -> bool:
    """Return whether `from_rows` is the better way, because the fit can pass through every row."""
    if any(goal.penalties):  # which keeps a square problem in the fast tier
        return rows.n_terms > 1.5 * rows.n_rows + 100 and not goal.positive
    return rows.n_terms + goal.intercept > rows.n_rows > ALWAYS_PRECISE or is_wide(rows)


def summarise(rows: Rows, goal: Goal) -> tuple[Summary, Estimate]:
    """Return the summary of `rows`, and their estimate."""
    if suits(rows.n_terms, rows.size) and rows.n_rows and sums_sparsely(rows, precise=False):
        summary = accumulate_sparse(rows)
        if summary.tally[N_ROWS] and np.isfinite(summary.squares.hi).all():
            return summary, from_summary(summary, goal)
    regression = regress(rows, goal.intercept, penalty=min(goal.penalties))
    summary = regression.original or regression.summary
    if len(goal.penalties) > 1 and len(set(goal.penalties)) > 1:
        return summary, from_summary(summary, goal)
    return summary, from_regression(regression, goal, summary, goal.penalties[0])


def from_summary(summary: Summary, goal: Goal) -> Estimate:
    def solve(penalty: float) -> Estimate:
        is_plain = not goal.positive and goal.cutoff is None
        if is_plain and (found := refined(summary, goal.intercept, penalty)):
            centre = means(summary)[1:] * goal.intercept
            return Estimate(_with_intercept(found[0], centre), found[1])
        regression = regress_summary(penalised(summary, penalty), goal.intercept)
        return from_regression(regression, goal, summary, penalty)

    return for_each_penalty(solve, goal)


def from_regression(
    regression: Regression, goal: Goal, plain: Summary | None = None, penalty: float = 0.0
) -> Estimate:
    """Finish a regression. If it bears a `penalty`, `plain` is its summary without that."""
    if goal.positive:
        return Estimate(_positive(regression), None)
    params, rank = minimum_norm(regression)
    if penalty and plain is not None:
        params = off_null_space(params, regression, plain, penalty)
    if goal.cutoff is not None and _cuts(feature_spectrum(regression), goal.cutoff, rank):
        coef, rank = Root.of(regression).truncated(goal.cutoff)
        params = _with_intercept(coef, means(regression.summary)[1:] * goal.intercept)
    return Estimate(params, rank)


def from_rows(rows: Rows, goal: Goal) -> tuple[Estimate, Array]:
    """Solve without a matrix of columns x columns.

    Also return a ``Dual.sketch``, which is empty if there is no rank.
    """
    if any(goal.penalties):
        penalties = list(set(goal.penalties))
        found = dict(zip(penalties, wide_path(rows, goal.intercept, penalties), strict=True))
        return for_each_penalty(lambda penalty: Estimate(found[penalty], None), goal), _NO_SKETCH
    if goal.positive:
        root, centre = _centred(rows, goal.intercept)
        return Estimate(_with_intercept(root.nonnegative(), centre), None), _NO_SKETCH
    dual = Dual(rows, goal.intercept)
    params, rank, sketch = dual.interpolate(), len(dual.X), dual.sketch()
    if params is None:
        params, rank = minimum_norm_wide(dual)
    if goal.cutoff is not None and _cuts(svdvals(sketch), goal.cutoff, rank):
        root, centre = _centred(rows, goal.intercept)
        coef, rank = root.truncated(goal.cutoff)
        params = _with_intercept(coef, centre)
    return Estimate(params, rank), sketch


def for_each_penalty(solve: Callable[[float], Estimate], goal: Goal) -> Estimate:
    found = {penalty: solve(penalty) for penalty in set(goal.penalties)}
    if len(found) == 1:
        return found[goal.penalties[0]]
    return Estimate(np.array([found[a].params[t] for t, a in enumerate(goal.penalties)]), None)


def wide_path(rows: Rows, intercept: bool, penalties: Sequence[float]) -> list[Array]:
    """Return the params for each penalty, from one Gram matrix of the rows."""
    found = zip(penalties, wide_ridge(rows, intercept, penalties), strict=True)
    return [_precisely(rows, intercept, a) if params is None else params for a, params in found]


def _precisely(rows: Rows, intercept: bool, penalty: float) -> Array:
    if not penalty:
        return from_rows(rows, Goal(intercept))[0].params
    dual = Dual(with_slack(rows, penalty), intercept)
    if not penalty > FAINT * _squares(dual):
        return of_dependent_rows(functools.partial(_by_slack, intercept), rows, intercept, penalty)
    if rows.n_terms <= _NEARLY_SQUARE * rows.n_rows:
        return summarise(rows, Goal(intercept, (penalty,)))[1].params
    return _by_slack(intercept, rows, penalty, dual)


def _by_slack(intercept: bool, rows: Rows, penalty: float, dual: Dual | None = None) -> Array:
    dual = dual or Dual(with_slack(rows, penalty), intercept)
    n_leading = rows.n_rows if _squares(dual) < _MOST_OVER_SLACK * penalty else 0
    return minimum_norm_wide(dual, literally=True, n_leading=n_leading)[0][:, : rows.n_terms]


def _squares(dual: Dual) -> float:
    return dual.largest * dual.largest * float(np.nansum(dual.weights))


def _cuts(singular: Array, cutoff: float, rank: int) -> bool:
    return bool((singular > cutoff * singular[0]).sum() < rank)


def _positive(regression: Regression) -> Array:
    """Let a float64 search choose the features, and then solve for those exactly."""
    summary, coef = regression.summary, Root.of(regression).nonnegative()
    params = _with_intercept(coef, means(summary)[1:] * regression.intercept)
    for target, row in enumerate(params, summary.n_terms):
        free = np.flatnonzero(row[1:]) + 1
        part = selected(summary, free, [target])
        exact = regress_summary(part, regression.intercept).params[0]
        if (exact[1:] >= 0).all():
            row[[0, *free]] = exact
    return params


def _centred(rows: Rows, intercept: bool) -> tuple[Root, Array]:
    """Return a copy of the rows as a `Root`, and what was taken from each column."""
    weights, table = np.hsplit(checked_copy(rows), [1])
    weights, n_cols = weights[:, 0] / weights.max(), rows.n_terms - 1
    origin = table[weights.argmax()] * intercept  # which makes a constant column exactly zero
    table -= origin
    centre = np.average(table, axis=0, weights=weights) * intercept
    table, centre = (table - centre) * np.sqrt(weights)[:, None], centre + origin
    exponent = np.frexp(np.abs(table).max(axis=0))[1].astype(np.int64)
    table = np.ldexp(table, -exponent)
    return Root(table[:, :n_cols], table[:, n_cols:], exponent), centre


def _with_intercept(coef: Array, centre: Array) -> Array:
    n_cols = coef.shape[1]
    return np.column_stack([centre[n_cols:] - np.einsum("kj,j->k", coef, centre[:n_cols]), coef])
