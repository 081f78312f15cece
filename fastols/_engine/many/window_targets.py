"""The windows in which one of several targets cannot share the factor of X, as at its own gaps."""

import dataclasses
from typing import Any

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import clear, keep_loops_rolled, load, log, minimum, multiply_add, splat, store
from ..._jit.target import LINE
from ..._jit.tracing import Floats, record, traced
from ..rows.block import LOG_WEIGHTS, N_MISSING, N_ROWS, Block
from ..rows.panel import fill
from ..rows.source import COLUMN_STEP, FIRST_COLUMN, N_COLUMNS, OFFSET, SIZE, Source
from .lanes import TALLY, Lanes, is_unsettled
from .outcomes import CORRECTION, STATUS, Results
from .window_sums import Windows, Work, first_row, fit_windows


@kernel
def write_tallies(tallies: Floats, block: Block, source: Source, start: int, stop: int) -> None:
    """Write the tally of the rows from `start` to each row, and last that of them all."""
    keep_loops_rolled()
    n_used = n_missing = logs = 0.0
    tallies[N_ROWS] = tallies[N_MISSING] = tallies[LOG_WEIGHTS] = 0.0
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        fill(block, source, row, count, block.zeros)
        for i in range(0, count, LINE):
            probe = splat(0.0)
            for j in range(1, block.size):
                probe = multiply_add(load(block.panel + j * block.stride + i), 0.0, probe)
            store(block.weights + i, load(block.panel + i) + probe)
        for i in range(count):
            weight, tally = block.weights[i], tallies + (row + i + 1 - start) * TALLY
            n_used, n_missing = n_used + (weight > 0.0), n_missing + (weight != weight)
            if weight > 0.0 and weight != 1.0:
                logs += log(weight)
            tally[N_ROWS], tally[N_MISSING], tally[LOG_WEIGHTS] = n_used, n_missing, logs


@record
class Alone:
    """One thread's working memory for a single target."""

    lanes: Lanes
    work: Work
    source: Source  # with a table of its own
    tallies: Floats


@subroutine
def _narrow(alone: Source, source: Source, n_terms: int, target: int) -> None:
    """Make `alone` describe X, the weights and just one of the source's targets."""
    keep_loops_rolled()
    alone.table[SIZE] = n_terms + 1
    for index in range(source.n_parts):
        part, own = source[index], alone[index]
        if part[FIRST_COLUMN] >= n_terms:
            skipped = n_terms + target - part[FIRST_COLUMN]
            own[FIRST_COLUMN], own[N_COLUMNS] = n_terms, int(0 <= skipped < part[N_COLUMNS])
            own[OFFSET] = part[OFFSET] + skipped * part[COLUMN_STEP]


@traced
def _of_target(results: Results, target: Any) -> Results:
    cells = dataclasses.replace(results.cells, data=results.table + target * results.target_step)
    return dataclasses.replace(results, cells=cells)


@traced
def _tallied(windows: Windows, tallies: Any) -> Windows:
    return dataclasses.replace(windows, tallies=tallies)


@subroutine
def _refit(results: Results, alone: Alone, windows: Windows, start: int, stop: int) -> None:
    keep_loops_rolled()
    corrections = results.statistics + CORRECTION * results.stride
    clear(results.statistics + STATUS * results.stride + start, stop - start)
    for row in range(start, stop):
        if corrections[row] != 0.0:  # a page that is only read takes no memory
            corrections[row] = 0.0
    oldest = first_row(windows, start)
    write_tallies(alone.tallies, alone.work.new, alone.source, oldest, stop)
    windows = _tallied(windows, alone.tallies + -oldest * TALLY)
    fit_windows(results, alone.lanes, alone.work, alone.source, windows, start, stop)


@kernel
def settle_targets(
    results: Results,
    lanes: Lanes,
    alone: Alone,
    source: Source,
    windows: Windows,
    start: int,
    stop: int,
) -> None:
    """Fit again, a target at a time, what `fit_windows` left UNSETTLED in `lanes`."""
    keep_loops_rolled()
    for target in range(lanes.n_targets):
        own, row = _of_target(results, target), start if lanes.doubts[target] > 0.0 else stop
        _narrow(alone.source, source, results.n_terms, target)
        alone.lanes.eps[results.n_terms] = lanes.eps[results.n_terms + target]
        lanes.doubts[target] = 0.0
        while row < stop:
            first = end = row
            # To begin anew costs as much as a window's length of fits, so those in between go too.
            latest = row + 1
            while row < minimum(latest, stop):
                row += 1
                if is_unsettled(own, row - 1):
                    end, latest = row, 2 * row - first_row(windows, row - 1)
            if end > first:
                _refit(own, alone, windows, first, end)
