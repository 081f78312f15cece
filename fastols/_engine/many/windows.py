"""Fits over rolling and expanding windows, and with exponential decay."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled, log, maximum, power_of_two
from ..._jit.target import FITS
from ..._jit.tracing import Floats, Integers
from ..memory import NO_FLOATS, NO_INTEGERS, Array
from ..moments.summary import Summary
from ..rows.block import LOG_WEIGHTS, N_MISSING, N_ROWS, new_block
from ..rows.codes import Codes
from ..rows.evaluate import Model, apply
from ..rows.parts import Part, Rows
from ..segments import ALONE, segments, spread
from ..threads import get_num_threads, share
from .lanes import TALLY
from .outcomes import CENTRED, COUNT, DECAY, EXPLAINED, LOGS, SSE, Options, Results
from .spans import new_precise
from .sweep import new_lanes, solve_cost
from .window_sums import SUMMARIES, Windows, Work, fit_windows

_GROWTH_COST = 500  # of finding one row's weight
_ERA = 32  # half-lives, within which weights grow instead of fading


@kernel
def find_starts(starts: Integers, times: Integers, cutoffs: Integers, n_rows: int) -> None:
    """Move each start on to the first row whose time is past the cutoff, or to the row itself."""
    start = 0
    for row in range(n_rows):
        start = maximum(start, starts[row])
        while start < row and times[start] <= cutoffs[row]:
            start += 1
        starts[row] = start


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
    n_terms, stride, count, logs, decay = results.n_terms, results.stride, 0.0, 0.0, 0.0
    for row in range(n_rows):
        weight, shrinkage, factor = weights[row], 1.0 / growth[row], 0.0
        if windows.starts[row] < row:
            factor = growth[row - 1] / growth[row]
            factor *= power_of_two(windows.ages[row - 1] - windows.ages[row])
        count, logs, decay = count * factor, logs * factor, decay * factor
        if weight > 0.0:
            added = weight if results.frequency else 1.0
            count += added
            decay += (1.0 - decay) * (added / count)
            logs += log(weight) if weight != 1.0 else 0.0
        for k in range(n_terms, 2 * n_terms):
            results.table[k * stride + row] *= growth[row]
        statistics = results.statistics + row
        statistics[SSE * stride] *= shrinkage
        statistics[EXPLAINED * stride] *= shrinkage
        statistics[CENTRED * stride] *= shrinkage
        statistics[COUNT * stride], statistics[LOGS * stride] = count, logs
        statistics[DECAY * stride] = decay


class Frames(NamedTuple):
    """Which rows each window holds: the last `length`, or else those from its entry in `starts`."""

    length: int
    starts: Codes | None = None
    times: NDArray[Any] | None = None  # of rows that fade
    halflife: float = math.inf


def fill_rolling(table: Array, options: Options, rows: Rows, frames: Frames) -> None:
    """Fill a column for each row."""
    rows = rows.in_memory()
    if frames.times is not None:
        _fit_fading(table[:, : rows.n_rows], options, rows, frames, frames.times)
        return
    is_tallied = rows.drop or rows.is_weighted
    tallies = _running_tallies(_usable_weights(rows)) if is_tallied else NO_FLOATS
    starts = NO_INTEGERS if frames.starts is None else frames.starts
    _fit(table, options, rows, Windows(frames.length, starts, tallies, False, NO_INTEGERS, 0))


def _fit(table: Array, options: Options, rows: Rows, windows: Windows) -> None:
    n_rows, size = rows.n_rows, rows.size
    ((source, _, _),), results = rows.sources(0, n_rows), options.results(table)
    longest = min(windows.length, n_rows) or int((np.arange(n_rows) - windows.starts).max()) + 1

    # A segment's first window is summed afresh, so it should be short beside the segment.
    cost, spans = solve_cost(size) + 10 * size * size, [(0, n_rows)]
    if n_rows * cost > ALONE:
        spans = segments(n_rows, cost, min(2 * longest, n_rows // 4 + 1))
    if windows.fading:
        edges = {n_rows, *(int(windows.starts[start]) for start, _ in spans)}
        spans = list(itertools.pairwise(sorted(edges)))

    def run(mine: Iterator[tuple[int, int]]) -> None:
        lanes = new_lanes(rows, longest)
        old, new = (new_block(rows.n_terms, size, lanes.capacity, 1, NO_FLOATS) for _ in range(2))
        n_runs = 0 if windows.fading else longest // lanes.capacity
        n_summaries = SUMMARIES + lanes.capacity + 2 + n_runs
        summaries = np.zeros(n_summaries * Summary.floats_needed(rows.n_terms, size))
        places, backwards = np.empty(lanes.capacity, np.int64), np.zeros(lanes.capacity + 2 * FITS)
        work = Work(
            old,
            new,
            places,
            backwards,
            new_lanes(rows, 1),
            new_precise(rows, lanes.capacity),
            summaries,
        )
        for span in mine:
            fit_windows(results, lanes, work, source, windows, *span)

    # Threads work far apart, or each would wait for the other to clear the same new pages.
    n_threads = get_num_threads()
    reach = -(-len(spans) // n_threads)
    share(run, [span for first in range(reach) for span in spans[first::reach]], n_threads)


def _fit_fading(
    table: Array, options: Options, rows: Rows, frames: Frames, times: NDArray[Any]
) -> None:
    """Let later rows weigh more, which gives the same fits, and then rescale the statistics."""
    n_rows, starts, halflife = rows.n_rows, frames.starts, frames.halflife
    assert starts is not None
    # Whole numbers stay whole if they can, since float64 would round years in nanoseconds.
    era = _ERA * halflife
    era = int(era) if era % 1 == 0 and era < 2**62 else era
    growth, ages, weights = np.empty(n_rows), np.empty(n_rows, np.int64), _usable_weights(rows)

    def grow(start: int, stop: int) -> None:
        eras, since = np.divmod(times[start:stop] - times[starts[start:stop]], era)
        np.exp2(since / halflife, out=growth[start:stop])
        ages[start:stop] = np.minimum(eras * _ERA, 2.0**62)

    spread(grow, n_rows, _GROWTH_COST)
    columns = [part for part in rows.parts if part.column]
    grown = Part(rows.weights() * growth if rows.is_weighted else growth, 0)
    windows = Windows(0, starts, _running_tallies(weights), True, ages, 0)
    _fit(table, options, Rows([*columns, grown], n_rows, rows.n_terms - 1, 1, rows.drop), windows)
    finish_fading(options.results(table), windows, weights, growth, n_rows)


def _usable_weights(rows: Rows) -> Array:
    """Return the weights, with NaN for each row that holds a value that is not finite."""
    columns = Rows([part for part in rows.parts if part.column], rows.n_rows, rows.n_terms - 1, 1)
    nothing = Model(np.zeros(rows.size), np.zeros((1, rows.n_terms)))
    return np.where(np.isfinite(apply(nothing, columns)[:, 0]), rows.weights(), np.nan)


def _running_tallies(weights: Array) -> Array:
    tallies = np.empty((len(weights) + 1, TALLY))
    write_tallies(tallies, weights, len(weights))
    return tallies
