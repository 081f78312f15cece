"""Counts of rows for windows that have weights or gaps, or that fade.

A weight of NaN stands for a row with a gap.
"""

from .jit import kernel
from .lanes import TALLY
from .results import CENTRED, COUNT, EXPLAINED, LOGS, SSE, Results
from .simd import keep_loops_rolled, log, power_of_two
from .summary import LOG_WEIGHTS, N_MISSING, N_ROWS
from .tracing import Floats
from .windows import Windows


@kernel
def write_tallies(tallies: Floats, weights: Floats, n_rows: int) -> None:
    """Write the tally of the rows before each row, and then that of them all."""
    keep_loops_rolled()
    n_used = n_missing = logs = 0.0
    for row in range(n_rows + 1):
        tally = tallies + row * TALLY
        tally[N_ROWS], tally[N_MISSING], tally[LOG_WEIGHTS] = n_used, n_missing, logs
        weight = weights[row] if row < n_rows else 0.0
        n_used, n_missing = n_used + (weight > 0.0), n_missing + (weight != weight)
        if weight > 0.0 and weight != 1.0:
            logs += log(weight)


@kernel
def finish_fading(
    results: Results, windows: Windows, weights: Floats, growth: Floats, n_rows: int
) -> None:
    """Turn the statistics of fits whose `weights` were multiplied by `growth` into faded ones."""
    keep_loops_rolled()
    n_terms, stride, count, logs = results.n_terms, results.stride, 0.0, 0.0
    for row in range(n_rows):
        weight, shrinkage, factor = weights[row], 1.0 / growth[row], 0.0
        if windows.starts[row] < row:
            factor = growth[row - 1] / growth[row]
            factor *= power_of_two(windows.ages[row - 1] - windows.ages[row])
        count, logs = count * factor, logs * factor
        if weight > 0.0:
            count += weight if results.frequency else 1.0
            logs += log(weight) if weight != 1.0 else 0.0
        for k in range(n_terms, 2 * n_terms):
            results.table[k * stride + row] *= growth[row]
        statistics = results.statistics + row
        statistics[SSE * stride] *= shrinkage
        statistics[EXPLAINED * stride] *= shrinkage
        statistics[CENTRED * stride] *= shrinkage
        statistics[COUNT * stride], statistics[LOGS * stride] = count, logs
