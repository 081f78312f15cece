"""Check a solution whose rows were summed with substitutes for the weak columns.

The sums' rounding is in proportion to the substitutes, so each row of the solution is first written
in terms of them. The bound is then that of `digits`, with the inverse itself for its first factors.
"""

import numpy as np

from ..memory import Array
from ..moments.substitution import Substitution
from ..moments.summary import MAX_GAIN
from .digits import FAST_ERROR, LEAST_ERROR
from .elimination import CANCELLED
from .regression import Regression

_ROUNDING = 2.0**-52
_LEAST_SSE = 1e-24  # of the total: the promise does not tell a smaller one from zero


def verified_digits(
    regression: Regression, substitution: Substitution, slack: Array
) -> Array | None:
    """Return the digits in each target's worst coefficient, if the rank and variances are right.

    The regression's status also learns whether its SSE has cancelled.
    """
    solution, n_terms = regression.solution, regression.summary.n_terms
    rows = np.eye(regression.summary.size, n_terms)
    rows[np.tri(*rows.shape, k=-1, dtype=bool)] = solution.rows.entries.hi
    rows[:, 0] = solution.mean_residual
    with np.errstate(all="ignore"):
        parts, sizes = _in_substitutes(rows, regression, substitution, slack)
        source = np.einsum("jk,jk->j", parts, parts)
        source[n_terms:] += sizes[n_terms:] ** 2
        pivot, kept = solution.rounded_pivot, np.flatnonzero(regression.kept[1:]) + 1
        dropped = np.flatnonzero(~regression.kept[1:]) + 1
        if not (source[kept] / pivot[kept]).sum() <= MAX_GAIN:
            return None
        if not (FAST_ERROR * source[dropped] <= 0.01 * solution.bound[dropped]).all():
            return None

        squares = regression.squares(centred=True)
        scaled = rows[:, 1:] * np.sqrt(squares[1:n_terms])
        inverse = scaled[kept].T @ (parts[kept] / pivot[kept, None])
        gain = np.einsum("jk,jk->j", inverse, inverse).max(initial=0.0)
        scale = np.maximum((scaled[n_terms:] ** 2).max(axis=1), squares[n_terms:])
        error = FAST_ERROR * np.sqrt(np.where(scale == 0, 0.0, gain * source[n_terms:] / scale))
    enough = np.maximum(MAX_GAIN * regression.sse, _LEAST_SSE / FAST_ERROR * squares[n_terms:])
    regression.status |= CANCELLED * bool((source[n_terms:] > enough).any())
    return np.nan_to_num(-np.log10(error + LEAST_ERROR))


def _in_substitutes(
    rows: Array, regression: Regression, substitution: Substitution, slack: Array
) -> tuple[Array, Array]:
    """Return the size of each substitute's part in each row, and that of each column's own."""
    n_terms, power, columns = regression.summary.n_terms, regression.exponent, substitution.columns
    weights = np.ldexp(substitution.weights, power[:n_terms] - power[columns, None])
    weights[:, 0] = 0.0
    rows, norms = rows.copy(), np.sqrt(regression.squares(centred=False))
    for column, row in zip(columns[::-1], weights[::-1], strict=True):
        if column < n_terms:
            rows += np.outer(rows[:, column], row)
        else:
            rows[column] += row

    sizes = np.ldexp(np.sqrt(slack), -power)
    # A residual is itself a sum, in two words.
    terms = abs(weights) @ norms[:n_terms]
    sizes[columns] += _ROUNDING * (terms + (terms > 0) * norms[columns])
    return rows * sizes[:n_terms], sizes
