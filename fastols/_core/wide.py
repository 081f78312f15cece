"""Problems with far more columns than rows, solved without a columns x columns matrix."""

import collections

import numpy as np
from numpy.typing import NDArray

from .accumulate import accumulate
from .factor import solve_fast
from .faults import no_usable_rows, raise_first_fault
from .memory import require, require_gram
from .regression import Regression
from .rows import Part, Rows
from .spectrum import Root
from .tiers import regress

_MARGIN = 64

# The squared condition number up to which refinement makes the dual solution accurate.
_DUAL_LIMIT = 1e9


def is_wide(rows: Rows) -> bool:
    return rows.n_terms > 2 * rows.n_rows + _MARGIN


def checked_copy(rows: Rows) -> NDArray[np.float64]:
    """Return the rows as ``[weights, X, y]``, with a weight of NaN for each that has a gap."""
    require_gram(rows.n_rows, rows.n_rows, rows.n_rows)
    require(3 * rows.n_rows * rows.size, f"A fit of {rows.n_terms - 1:,} columns")
    table = rows.copy()
    with np.errstate(all="ignore"):
        if not np.isfinite(table.sum()) or table[:, 0].min() < 0:
            raise_first_fault(rows)
            table[np.isnan(table).any(axis=1), 0] = np.nan
    if not (table[:, 0] > 0).any():
        raise no_usable_rows(rows, np.isnan(table[:, 0]).sum())
    return table


def independent_columns(
    rows: Rows, order: NDArray[np.intp], weights: NDArray[np.float64], intercept: bool
) -> list[int]:
    """Return the columns that the rank rule keeps when it meets them in the given order."""
    kept, most = order[:0], int((weights > 0).sum()) - intercept
    while len(order) and len(kept) < most:
        count = most - len(kept) + _MARGIN
        tried, order = np.concatenate([kept, order[:count]]), order[count:]
        kept = tried[regress(rows.pick(tried, [], weights), intercept, precise=True).kept[1:]]
        if (
            len(order) and len(kept) < most
        ):  # as targets, the rest show at once which could still count
            solution = regress(rows.pick(kept, order, weights), intercept, precise=True).solution
            order = order[(solution.pivot.hi > solution.bound)[solution.n_terms :]]
    return kept.tolist()


def narrowed(rows: Rows, intercept: bool) -> tuple[Rows, list[int]]:
    """Return the rows with only the features that the rank rule keeps, and those columns."""
    weights = checked_copy(rows)[:, 0].copy()
    kept = independent_columns(rows, np.arange(1, rows.n_terms), weights, intercept)
    return rows.pick(kept, range(rows.n_terms, rows.size), weights), kept


def merge_repeats(table: NDArray[np.float64], n_terms: int) -> NDArray[np.float64]:
    """Return one row of ``[weights, X, y]`` for each distinct X, with its targets' weighted mean.

    That leaves the fit as it is, and lets `interpolate` take resampled data.
    """
    with np.errstate(all="ignore"):
        if len(np.unique(table[:, 1:n_terms].sum(axis=1))) == len(table):
            return table
    repeats = collections.defaultdict(list)
    for index, row in enumerate(table):
        repeats[row[1:n_terms].tobytes()].append(index)
    distinct = table[[same[0] for same in repeats.values()]]
    for row, same in zip(distinct, repeats.values(), strict=True):
        weights = table[same, 0]
        row[n_terms:] = np.average(table[same, n_terms:], axis=0, weights=weights / weights.max())
        row[0] = weights.sum()
    return distinct


def dual_of(X: NDArray[np.float64]) -> Regression:
    """Return the solved Gram matrix of the rows of `X`, as roughly as `interpolate` allows."""
    rows = Rows([Part(X.T, 1, len(X))], X.shape[1], len(X), 0)
    summary = accumulate(rows, precise=False)
    solution, status = solve_fast(summary, False, _DUAL_LIMIT)
    if status:
        return regress(rows, intercept=False, precise=True)
    return Regression(summary, solution, status, False, True)


def sketch(
    dual: Regression, weights: NDArray[np.float64], intercept: bool, n_rows: int
) -> NDArray[np.float64]:
    """Return `n_rows` short rows with the singular values of the weighted, centred features.

    With an intercept, `dual` is of the rows after the first, less that first.
    """
    root = Root.of(dual)
    rows, count = np.zeros((n_rows, n_rows + 1)), len(weights)
    rows[intercept:count, : len(root.features)] = np.ldexp(root.features, root.exponent).T
    if intercept:
        rows[:count] -= np.einsum("i,ij->j", weights / weights.sum(), rows[:count])
    rows[:count] *= np.sqrt(weights)[:, None]
    return rows


def interpolate(
    dual: Regression, X: NDArray[np.float64], y: NDArray[np.float64], rounding: float
) -> NDArray[np.float64] | None:
    """Return the least (k, p) coefficients with ``X @ coef.T == y``, from the rows' Gram matrix.

    Returns None unless the rows are far from dependent, even if X has errors whose 2-norm is
    `rounding`.
    """
    n_rows, n_cols = X.shape
    if dual.has_dropped:
        return None
    with np.errstate(all="ignore"):  # extreme units fail the test below
        whitener = np.ldexp(dual.whiteners()[0, :, 1:], -dual.exponent[1:])
        inverse_trace = np.square(whitener).sum()
        if (
            not 0
            < inverse_trace
            * max(np.einsum("ij,ij->", X, X) / n_rows / _DUAL_LIMIT, rounding * rounding)
            < 1
        ):
            return None
    coef = np.zeros((y.shape[1], n_cols))
    for _ in range(3):  # einsum, unlike BLAS, gives the same bits on any number of threads
        whitened = np.einsum("ji,ki->kj", whitener, y.T - np.einsum("ij,kj->ki", X, coef))
        coef += np.einsum("ki,ij->kj", np.einsum("kj,ji->ki", whitened, whitener), X)
    return coef
