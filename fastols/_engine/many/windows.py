"""Fits over rolling and expanding windows, and with exponential decay."""

import functools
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
from ..rows.block import new_block
from ..rows.codes import Codes
from ..rows.evaluate import Model, apply
from ..rows.parts import Part, Rows
from ..rows.source import DROP, Source
from ..rows.target_bands import cut_targets, target_picker
from ..segments import ALONE, segments, spread
from .lanes import TALLY, Lanes
from .outcomes import (
    CENTRED,
    COUNT,
    DECAY,
    EXPLAINED,
    LOGS,
    SSE,
    Options,
    Results,
    entry,
    share_apart,
)
from .spans import new_precise
from .sweep import new_lanes, solve_cost
from .window_sums import SUMMARIES, Windows, Work, fit_windows
from .window_targets import Alone, settle_targets, write_tallies

_GROWTH_COST = 500  # of finding one row's weight
_TOGETHER = 16  # targets that are read at once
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
def finish_fading(
    results: Results, windows: Windows, weights: Floats, growth: Floats, n_rows: int
) -> None:
    """Turn the statistics of fits whose `weights` were multiplied by `growth` into faded ones."""
    keep_loops_rolled()
    n_terms, stride, count, logs, decay = results.n_terms, results.stride, 0.0, 0.0, 0.0
    fit = 0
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
        if windows.n_ends and (fit == windows.n_ends or windows.ends[fit] != row):
            continue
        for k in range(n_terms):
            results.table[(n_terms + k) * stride + fit] *= growth[row]
            if results.keeps_factor:
                results.factor[entry(k, k) * stride + fit] *= growth[row]
        statistics, fit = results.statistics + fit, fit + 1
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
    ends: Codes = NO_INTEGERS  # the rows whose windows are fitted, if not all are


def fill_rolling(table: Array, options: Options, rows: Rows, frames: Frames) -> None:
    """Fill a column for each window that is fitted, of a single target."""
    rows = rows.in_memory()
    if frames.times is not None:
        _fit_fading(table, options, rows, frames, frames.times)
    else:
        _fit(options.results(table), options, rows, _windows(frames, rows))


def fill_together(table: Array, options: Options, rows: Rows, frames: Frames) -> Array:
    """Fill a column for each row and target, and return the table of what the targets share.

    First they are all fitted with one factor of X for each window, as if nothing were missing. A
    gap then spoils just the windows that hold it, and those are fitted again.
    """
    rows, n_targets = rows.in_memory(), table.shape[1]
    weights = Rows([part for part in rows.parts if part.column == 0], rows.n_rows, 0, 0)
    windows, shared = _windows(frames, weights), options.new_table(table.shape[2])
    longest, bands = _longest(windows, rows.n_rows), cut_targets(n_targets, _TOGETHER)
    cost = 10 * rows.n_terms * (rows.n_terms + n_targets)
    spans = _spans(windows, rows.n_rows, cost // len(bands), longest)
    most_tallies = min(max(stop - start for start, stop in spans) + longest, rows.n_rows) + 1
    pick = target_picker(rows)

    def run(mine: Iterator[tuple[tuple[int, int], tuple[int, int]]]) -> None:
        memory = functools.cache(
            lambda width: _new_memory(pick(0, width), options, windows, longest)
        )
        tallies = np.empty(most_tallies * TALLY)
        for (first, last), span in mine:
            out = table[:, first:last] if last else shared
            some, (lanes, work) = pick(first, last), memory(last - first)
            ((source, _, _),), results = some.sources(*span), options.results(out)
            whole, lanes.eps = Source(source.table.copy(), source.arrays), some.eps
            whole.table[DROP] = 0
            fit_windows(results, lanes, work, whole, windows, *span)
            alone = Alone(*memory(1), Source(source.table.copy(), source.arrays), tallies)
            settle_targets(results, lanes, alone, source, windows, *span)

    tasks = list(itertools.product([(0, 0), *bands], spans))
    share_apart(run, tasks) if rows.n_rows * cost > ALONE else run(iter(tasks))
    return shared


def _windows(frames: Frames, rows: Rows) -> Windows:
    starts = NO_INTEGERS if frames.starts is None else frames.starts
    tallies = _running_tallies(rows) if rows.drop or rows.is_weighted else NO_FLOATS
    return Windows(
        frames.length, starts, tallies, False, NO_INTEGERS, 0, frames.ends, len(frames.ends)
    )


def _longest(windows: Windows, n_rows: int) -> int:
    return min(windows.length, n_rows) or int((np.arange(n_rows) - windows.starts).max()) + 1


def _spans(windows: Windows, n_rows: int, cost: int, longest: int) -> list[tuple[int, int]]:
    """Cut up the rows. A span's first window is summed afresh, so it should be short beside it."""
    if n_rows * cost <= ALONE:
        return [(0, n_rows)]
    spans = segments(n_rows, cost, min(2 * longest, n_rows // 4 + 1))
    if not windows.fading:
        return spans
    edges = {n_rows, *(int(windows.starts[start]) for start, _ in spans)}
    return list(itertools.pairwise(sorted(edges)))


def _new_memory(rows: Rows, options: Options, windows: Windows, longest: int) -> tuple[Lanes, Work]:
    lanes, shape = new_lanes(rows, longest, options), (rows.n_terms, rows.size)
    old, new = (new_block(*shape, lanes.capacity, 1, NO_FLOATS) for _ in range(2))
    n_runs = 0 if windows.fading else longest // lanes.capacity
    summaries = np.zeros((SUMMARIES + lanes.capacity + 2 + n_runs) * Summary.floats_needed(*shape))
    places, backwards = np.empty(lanes.capacity, np.int64), np.zeros(lanes.capacity + 2 * FITS)
    common, precise = lanes.resized(FITS), new_precise(rows, lanes.capacity)
    return lanes, Work(old, new, places, backwards, common, precise, summaries)


def _fit(results: Results, options: Options, rows: Rows, windows: Windows) -> None:
    n_rows, size = rows.n_rows, rows.size
    ((source, _, _),) = rows.sources(0, n_rows)
    longest, cost = _longest(windows, n_rows), solve_cost(size) + 10 * size * size

    def run(mine: Iterator[tuple[int, int]]) -> None:
        lanes, work = _new_memory(rows, options, windows, longest)
        for span in mine:
            fit_windows(results, lanes, work, source, windows, *span)

    share_apart(run, _spans(windows, n_rows, cost, longest))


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
    tallies = _running_tallies(Rows([Part(weights, 0)], n_rows, 0, 0))
    windows = Windows(0, starts, tallies, True, ages, 0, frames.ends, len(frames.ends))
    results = options.results(table, growth[frames.ends] if len(frames.ends) else growth)
    _fit(results, options, Rows([*columns, grown], n_rows, rows.n_terms - 1, 1, rows.drop), windows)
    finish_fading(results, windows, weights, growth, n_rows)


def _usable_weights(rows: Rows) -> Array:
    """Return the weights, with NaN for each row that holds a value that is not finite."""
    columns = Rows([part for part in rows.parts if part.column], rows.n_rows, rows.n_terms - 1, 1)
    nothing = Model(np.zeros(rows.size), np.zeros((1, rows.n_terms)))
    return np.where(np.isfinite(apply(nothing, columns)[:, 0]), rows.weights(), np.nan)


def _running_tallies(rows: Rows) -> Array:
    tallies, ((source, _, _),) = np.empty((rows.n_rows + 1, TALLY)), rows.sources(0, rows.n_rows)
    block = new_block(rows.n_terms, rows.size, rows.n_rows, 1, NO_FLOATS)
    write_tallies(tallies, block, source, 0, rows.n_rows)
    return tallies
