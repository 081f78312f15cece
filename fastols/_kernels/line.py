"""The statistics of a fitted line, in closed form."""

import math

from .jit import kernel
from .simd import ldexp, maximum, sqrt
from .solution import Solution
from .summary import N_ROWS, Summary
from .tracing import Floats


@kernel
def describe_line(out: Floats, solution: Solution, summary: Summary) -> None:
    """Write slope, intercept, r, t, the errors of the slope and the intercept, and df.

    The summary is of one x and one y. If y is constant, all that divides by SST is NaN.
    """
    intercept, slope = solution.params[0], solution.params[1]
    sse, explained = solution.pivot.hi[2], maximum(solution.explained[2], 0.0)
    sign, df = -1.0 if slope < 0.0 else 1.0, summary.tally[N_ROWS] - 2.0
    scale = sse / df if sse + explained > 0.0 else math.nan
    out[0], out[1], out[6] = slope, intercept, df
    out[2], out[3] = sign * sqrt(explained / (explained + sse)), sign * sqrt(explained / scale)
    for term in range(2):
        error = sqrt(scale * solution.variance[term])
        out[5 - term] = ldexp(error, summary.exponent[2] - summary.exponent[term])
