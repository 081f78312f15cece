"""Check a solution whose rows were summed with substitutes for the weak columns.

The sums' rounding is in proportion to the substitutes, so each row of the solution is first written
in terms of them. The bound is then that of `digits`, with the inverse itself for its first factors.
"""

import numpy as np

from ..memory import Array
from ..moments.substitution import Substitution
from ..moments.summary import MAX_GAIN, Summary
from .digits import FAST_ERROR, LEAST_ERROR
from .elimination import CANCELLED
from .regression import Regression

_ROUNDING = 2.0**-52
_LEAST_SSE = 1e-24  # of the total: the promise does not tell a smaller one from zero


def verify(regression: Regression, substitution: Substitution, substituted: Summary) -> bool:
    """Return whether the rank, the variances and the coefficients are right to ten digits.

    If so, the regression learns its digits, and whether its SSE has cancelled.
    """
    solution, n_terms = regression.solution, regression.summary.n_terms
    rows = np.eye(regression.summary.size, n_terms)
    rows[np.tri(*rows.shape, k=-1, dtype=bool)] = solution.rows.entries.hi
    rows[:, 0] = solution.mean_residual
    with np.errstate(all="ignore"):
        parts, sizes = _in_substitutes(rows, regression, substitution, substituted)
        source = np.einsum("jk,jk->j", parts, parts)
        source[n_terms:] += sizes[n_terms:] ** 2
        pivot, kept = solution.rounded_pivot, np.flatnonzero(regression.kept[1:]) + 1
        dropped = np.flatnonzero(~regression.kept[1:]) + 1
        if not (source[kept] / pivot[kept]).sum() <= MAX_GAIN:
            return False
        if not (FAST_ERROR * source[dropped] <= 0.01 * solution.bound[dropped]).all():
            return False

        squares = regression.squares(centred=True)
        scaled = rows[:, 1:] * np.sqrt(squares[1:n_terms])
        inverse = scaled[kept].T @ (parts[kept] / pivot[kept, None])
        gain = np.einsum("jk,jk->j", inverse, inverse).max(initial=0.0)
        scale = np.maximum((scaled[n_terms:] ** 2).max(axis=1), squares[n_terms:])
        error = FAST_ERROR * np.sqrt(np.where(scale == 0, 0.0, gain * source[n_terms:] / scale))
    if not (error <= 1e-10).all():
        return False
    regression.known_digits = -np.log10(error + LEAST_ERROR)
    enough = np.maximum(MAX_GAIN * regression.sse, _LEAST_SSE / FAST_ERROR * squares[n_terms:])
    regression.status |= CANCELLED * bool((source[n_terms:] > enough).any())
    return True


def _in_substitutes(
    rows: Array, regression: Regression, substitution: Substitution, substituted: Summary
) -> tuple[Array, Array]:
    """Return the size of each substitute's part in each row, and that of each column's own."""
    n_terms, power, columns = substituted.n_terms, regression.exponent, substitution.columns
    weights = np.ldexp(substitution.weights, power[:n_terms] - power[columns, None])
    weights[:, 0] = 0.0
    rows, norms = rows.copy(), np.sqrt(regression.squares(centred=False))
    for column, row in zip(columns[::-1], weights[::-1], strict=True):
        if column < n_terms:
            rows += np.outer(rows[:, column], row)
        else:
            rows[column] += row

    # A substitute was rounded before its shift, and is itself a sum that was only in two words.
    squares, weight = substituted.slack.copy(), substituted.squares.hi[0]
    squares[0] = weight
    squares[columns] += weight * substituted.mean.hi[columns] ** 2
    sizes = np.ldexp(np.sqrt(squares), substituted.exponent.astype(np.int64) - power)
    sizes[columns] += _ROUNDING * (norms[columns] + abs(weights) @ norms[:n_terms])
    return rows * sizes[:n_terms], sizes
