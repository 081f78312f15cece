"""Problems with far more columns than rows, solved without a columns x columns matrix."""

import numpy as np
from numpy.typing import NDArray

from .driver import regress
from .memory import require
from .moments.summary import require_gram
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
    while len(order) and len(kept) < most:
        count = most - len(kept) + _MARGIN
        tried, order = np.concatenate([kept, order[:count]]), order[count:]
        kept = tried[regress(rows.pick(tried, [], weights), intercept, precise=True).kept[1:]]
        if len(order) and len(kept) < most:
            # As targets, the rest show at once which could still count.
            solution = regress(rows.pick(kept, order, weights), intercept, precise=True).solution
            order = order[(solution.pivot.hi > solution.bound)[solution.n_terms :]]
    return kept.tolist()


def narrowed(rows: Rows, intercept: bool) -> tuple[Rows, list[int]]:
    """Return the rows with only the features that the rank rule keeps, and those columns."""
    weights = checked_copy(rows)[:, 0].copy()
    kept = independent_columns(rows, np.arange(1, rows.n_terms), weights, intercept)
    return rows.pick(kept, range(rows.n_terms, rows.size), weights), kept
