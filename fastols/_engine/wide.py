"""Problems with far more columns than rows, solved without a columns x columns matrix."""

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from .driver import regress
from .memory import require
from .moments.summary import require_gram
from .moments.tiny import is_tiny, noise_ceiling
from .rows.faults import no_usable_rows, raise_first_fault
from .rows.parts import Rows

_MARGIN = 64


def is_wide(rows: Rows) -> bool:
    return rows.n_terms > 2 * rows.n_rows + _MARGIN


def checked_copy(rows: Rows) -> NDArray[np.float64]:
    """Return the rows as ``[weights, X, y]``, with a weight of NaN for each that has a gap."""
    if rows.n_rows == 0:
        raise no_usable_rows(rows)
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
    solve = functools.partial(regress, intercept=intercept, precise=True, literally=True)
    while len(order) and len(kept) < most:
        count = most - len(kept) + _MARGIN
        tried, order = np.concatenate([kept, order[:count]]), order[count:]
        kept = tried[solve(rows.pick(tried, [], weights)).kept[1:]]
        if len(order) and len(kept) < most:
            # As targets, the rest show at once which could still count.
            solution = solve(rows.pick(kept, order, weights)).solution
            order = order[(solution.pivot.hi > solution.bound)[solution.n_terms :]]
    return kept.tolist()


def tiny_columns(table: NDArray[np.float64], rows: Rows) -> NDArray[np.bool_]:
    """Return which features of a `checked_copy` are so small that they may be noise."""
    X, shares = table[:, 1 : rows.n_terms], np.nan_to_num(table[:, 0] / np.nanmax(table[:, 0]))
    X, shares = (X if shares.all() else X[shares > 0]), shares[shares > 0] / shares.sum()
    with np.errstate(all="ignore"):
        squares, means = np.einsum("i,ij,ij->j", shares, X, X), np.einsum("i,ij->j", shares, X)
        eps, largest = rows.eps[1 : rows.n_terms].max(), np.nanmax(squares - means**2, initial=0.0)
        return is_tiny(squares, noise_ceiling(eps, largest))


def without_noise(
    rows: Rows, kept: list[int], weights: NDArray[np.float64], intercept: bool
) -> list[int]:
    """Return those of some independent columns that are not noise."""
    picked = rows.pick(kept, range(rows.n_terms, rows.size), weights)
    return list(itertools.compress(kept, regress(picked, intercept, precise=True).kept[1:]))


def narrowed(rows: Rows, intercept: bool) -> tuple[Rows, list[int]]:
    """Return the rows with only the features that the rank rule keeps, and those columns."""
    table = checked_copy(rows)
    weights, order = table[:, 0].copy(), np.argsort(tiny_columns(table, rows), kind="stable") + 1
    kept = sorted(independent_columns(rows, order, weights, intercept))  # with noise left till last
    return rows.pick(kept, range(rows.n_terms, rows.size), weights), kept
