"""Columns that hold nothing but another program's rounding, such as PCA's last or sin(pi t).

The rank rule ignores units, so it would fit them. A column is taken for noise if it is tiny, both
in itself and beside the others, and explains little of any target. See docs/accuracy.md.
"""

from ..._jit.decorator import kernel
from ..._jit.simd import exp, keep_loops_rolled, maximum
from ..moments.summary import NO_EXPONENT, Summary, row_length
from ..moments.tiny import by_precision, may_be_noise, mean_square
from ..rows.block import N_ROWS, SQUARED_DECAY
from .solution import Solution

_LEAST_SHARE = 0.1  # the partial R² that shows a real feature
_RARITY = 6.9  # chance reaches the share that is asked of a short sample once in e**6.9 times


@kernel
def least_explained(sse: float, sst: float, df: float, eps: float) -> float:
    """Return the squares that a tiny column must explain, besides the others, to be real."""
    odds = maximum(exp(2 * _RARITY / maximum(df, 0.1)) - 1, _LEAST_SHARE / (1 - _LEAST_SHARE))
    return odds * maximum(sse, by_precision(eps, 1e-10, 1e-14) * sst)  # less is rounding too


@kernel
def clear_column(summary: Summary, j: int) -> None:
    keep_loops_rolled()
    summary.exponent[j], summary.slack[j] = NO_EXPONENT, 0.0
    summary.mean[j] = summary.squares[j] = 0.0
    for k in range(row_length(j, summary.n_terms)):
        summary.scatter[j][k] = 0.0
    for i in range(j + 1, summary.size if j < summary.n_terms else 0):
        summary.scatter[i][j] = 0.0


@kernel
def clear_noise(summary: Summary, solution: Solution) -> bool:
    """Make columns of noise exactly zero, and return whether to solve and to ask again.

    Two real features that are alike each explain little besides the other. So of the columns that
    are weak only for that reason, one goes at a time.
    """
    keep_loops_rolled()
    n_terms, largest = summary.n_terms, 0.0
    df = summary.tally[N_ROWS] / summary.tally[SQUARED_DECAY] * summary.tally[N_ROWS]
    for j in range(n_terms):
        df -= solution.pivot.hi[j] > 0.0
        largest = maximum(mean_square(summary, j, 0.0) if j else 0.0, largest)
    weakest, least, is_cleared = 0, 1.0, False
    for j in range(1, n_terms):
        eps, variance = summary.eps[j], solution.variance[j]
        if variance > 0.0 and may_be_noise(summary, j, largest):
            strength = 0.0
            for t in range(n_terms, summary.size):
                coef, sse = solution.rows[t].hi[j], solution.pivot.hi[t]
                needed = least_explained(sse, sse + solution.explained[t], df, eps)
                strength = maximum(coef * coef / variance / needed, strength)
            if strength * maximum(variance * summary.squares.hi[j], 1.0) < 1.0:
                clear_column(summary, j)
                is_cleared = True
            elif strength < least:
                weakest, least = j, strength
    if weakest and not is_cleared:
        clear_column(summary, weakest)
    return is_cleared or weakest > 0
