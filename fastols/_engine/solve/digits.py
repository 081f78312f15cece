"""The bound on a solution's error, which is meant never to claim too many digits.

An error E in the scatter moves a target's coefficients by ``inverse @ E @ c``, where c is its row
of the solution. With every column at unit norm, three factors bound the square of that product:
the *gain* of the inverse on E, the largest variance *inflation*, and the *source* ``|c' E c|``. The
error is relative to a *scale*, the square of S in docs/accuracy.md.
"""

import math
from typing import Any

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled, log, maximum, minimum, sqrt, where
from ..._jit.tracing import traced
from ..moments.summary import Summary, reach
from .solution import Solution

# The error of an entry of the scatter, relative to the norms of its two columns.
FAST_ERROR, PRECISE_ERROR = 2e-15, 1e-29

_MEAN_ERROR = 2e-32  # relative to the mean
LEAST_ERROR = 1e-15  # a coefficient and its scale are each rounded to float64


def _squared_error(gain: Any, inflation: Any, source: Any) -> Any:
    return gain * inflation * source


@traced
def keeps_ten_digits(gain: Any, inflation: Any, source: Any, scale: Any) -> Any:
    """Test a fit in float64, whose gain and source are of the columns' reach rather than of E."""
    return _squared_error(gain, inflation, source) <= (1e-10 / FAST_ERROR) ** 2 * scale


@traced
def _digits(gain: Any, inflation: Any, source: Any, scale: Any) -> Any:
    error = where(scale > 0.0, sqrt(_squared_error(gain, inflation, source) / scale), 0.0)
    return maximum(-log(error + LEAST_ERROR) / math.log(10), 0.0)


@kernel
def correct_digits(
    solution: Solution, summary: Summary, target: int, factored: bool, most_gain: float
) -> float:
    """Return the digits in the worst coefficient of the column `target`.

    If it was `factored` in float64, that is known to magnify the rounding by `most_gain` at most.
    """
    keep_loops_rolled()
    gain = inflation = source = scale = roughest = offset = 0.0
    for k in range(1, summary.n_terms + 1):
        j, part, variance = target, 1.0, 0.0
        if k < summary.n_terms:
            j, part, variance = k, solution.rows[target].hi[k], solution.variance[k]
        square, rough = summary.squares.hi[j], reach(summary, j) if factored else summary.slack[j]
        error, roughest = FAST_ERROR * rough + PRECISE_ERROR * square, maximum(rough, roughest)
        gain, inflation = gain + error * variance, maximum(variance * square, inflation)
        source, scale = source + part * part * error, maximum(part * part * square, scale)
        if square > 0.0 and variance > 0.0:
            offset = maximum(summary.squares.hi[0] * summary.mean.hi[j] ** 2 / square, offset)
    # Without an intercept, the rounding of the means meets the mean of the residuals.
    level = solution.mean_residual[target]
    source += (
        summary.squares.hi[0]
        * level
        * level
        * (FAST_ERROR / 10 if roughest > 0.0 else PRECISE_ERROR)
    )
    gain = minimum(gain, FAST_ERROR * most_gain) if factored else gain
    # Merging rounds the means, which is as if the rows themselves had moved a little.
    moved = _MEAN_ERROR**2 * offset * (scale + inflation * solution.pivot.hi[target])
    return _digits(1.0, inflation, gain * source + moved, scale)
