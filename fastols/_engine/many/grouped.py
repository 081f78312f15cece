"""Fits by group in one pass, which adds each row to its group's sums wherever it comes."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    address_of,
    keep_loops_rolled,
    log,
    minimum,
    multiply_add,
    on_stack,
    prefetch,
    splat,
    store,
)
from ..._jit.target import LINE
from ..._jit.tracing import Floats, Integers, record, traced
from ..._jit.twofold import Twofolds
from ..memory import NO_FLOATS, Array, aligned_zeros, require
from ..moments.gram import look_ahead
from ..rows.block import LOG_WEIGHTS, N_MISSING, N_ROWS, Block, new_block
from ..rows.codes import Codes, recode, sorted_rows
from ..rows.panel import fill
from ..rows.parts import Rows
from ..rows.source import Source
from ..segments import spread
from ..threads import each
from .lanes import TALLY, Lanes, reshifted, solve_lanes
from .outcomes import UNSETTLED, Options, Results, entry
from .spans import cut_groups, fit_ragged
from .sweep import new_lanes, solve_cost

WIDEST = 12  # columns of [1, X, y]; with more, it is quicker to sort the rows and use tiles

_FLUSH_ROWS = 128  # that float64 adds up before their sum moves to two words
_AHEAD = 24  # rows

_MOST_SEGMENTS = 16
_SHORTEST_SEGMENT = 1 << 15  # rows
_GATHERED_CELLS = 1 << 21  # the most that are copied at once, unless one group has more


@record
class Bins:
    """What one segment of rows adds to each group. It starts as zeros."""

    recent: Floats  # for each group: the sums of its latest rows, and then its shifts
    earlier: Floats  # the sums of the rest: all the high words, and then the low ones
    tally: Floats  # kept only if rows have weights or may be dropped


@traced
def recent_length(size: Any) -> Any:
    return (entry(size, 0) + size - 1 + LINE - 1) & -LINE


@traced
def _earlier(bins: Bins, group: Any, size: Any) -> Twofolds:
    start = bins.earlier + 2 * group * entry(size, 0)
    return Twofolds(start, start + entry(size, 0))


def floats_per_group(size: int) -> tuple[int, int, int]:
    return recent_length(size), 2 * entry(size, 0), TALLY


@functools.cache
def scatter_adder(
    size: int, tallied: bool
) -> kernel[[Bins, Integers, Block, Source, int, int], bool]:
    """Return the kernel for `size` columns. Knowing that, LLVM keeps a row in registers.

    Rows that have weights or may be dropped must be `tallied`.
    """
    n_sums, length = entry(size, 0), recent_length(size)

    @traced
    def new_row() -> Any:
        return on_stack(size)

    @traced
    def add_products(sums: Any, values: Any, weight: Any) -> None:
        row = [values[j] for j in range(size)]
        for i in range(size):
            weighed = weight * row[i]
            for j in range(i + 1):
                sums[entry(i, j)] = multiply_add(weighed, row[j], sums[entry(i, j)])

    def add_to_groups(
        bins: Bins, codes: Integers, block: Block, source: Source, start: int, stop: int
    ) -> bool:
        """Add rows to their groups, unless the code is -1. Return if any sums became `earlier`."""
        panel, stride, values, flushed = block.panel, block.stride, new_row(), False
        for row in range(start, stop, block.capacity):
            count = minimum(block.capacity, stop - row)
            fill(block, source, row, count, block.zeros)
            later_codes = codes + minimum(row + _AHEAD, stop - count)
            for line in range(look_ahead(block, source, row + count)):
                prefetch(block.ahead[line])
            for i in range(count):
                prefetch(address_of(later_codes + i + block.capacity))
                coming = bins.recent + later_codes[i] * length
                for offset in range(0, length, LINE):
                    prefetch(address_of(coming + offset))
                group = codes[row + i]
                if group < 0:
                    continue
                sums = bins.recent + group * length
                shift = sums + (n_sums - 1)
                for j in range(size):
                    values[j] = panel[j * stride + i]
                weight, is_full = values[0] if tallied else 1.0, sums[0] >= _FLUSH_ROWS
                if tallied:
                    tally, has_gap, probe = bins.tally + group * TALLY, False, 0.0
                    for j in range(size):
                        has_gap |= values[j] != values[j]
                        probe += 0.0 * values[j]
                    if has_gap and source.drop:
                        tally[N_MISSING] += 1.0
                        continue
                    if not weight > 0.0:  # a bad value must show even in a row of no weight
                        sums[0] += probe if weight == 0.0 else math.nan
                        continue
                    tally[N_ROWS] += 1.0
                    is_full = int(tally[N_ROWS]) % _FLUSH_ROWS == 0
                    if source.weighted:
                        tally[LOG_WEIGHTS] += log(weight)

                if sums[0] == 0.0:
                    for j in range(1, size):
                        shift[j] = values[j]
                elif is_full:
                    _flush(_earlier(bins, group, size), sums, n_sums)
                    flushed = True
                values[0] = 1.0
                for j in range(1, size):
                    values[j] -= shift[j]
                add_products(sums, values, weight)
        return flushed

    return kernel(add_to_groups, f"size{size}_{tallied}")


@subroutine
def _flush(earlier: Twofolds, sums: Floats, count: int) -> None:
    keep_loops_rolled()
    for k in range(count):
        earlier[k] += sums[k]
        sums[k] = 0.0


@kernel
def finish_bins(bins: Bins, size: int, n_groups: int) -> None:
    """Add each group's earlier sums to its recent ones."""
    keep_loops_rolled()
    for group in range(n_groups):
        sums, earlier = bins.recent + group * recent_length(size), _earlier(bins, group, size)
        for k in range(entry(size, 0)):
            sums[k] = (earlier[k] + sums[k]).hi


@subroutine
def _add_bin(lanes: Lanes, lane: int, recent: Floats) -> None:
    """Add one segment's sums to a lane, which takes its shifts from the first that has any."""
    keep_loops_rolled()
    size, stride, sums = lanes.size, lanes.stride, lanes.sums + lane
    theirs, ours, steps = recent + entry(size, 0) - 1, lanes.shift + lane, lanes.scratch
    is_first = sums[0] == 0.0
    sums[0] += recent[0]
    for i in range(1, size):
        if is_first:
            ours[i * stride] = theirs[i]
        else:
            lanes.slack[i * stride + lane] += recent[entry(i, i)]
        steps[i], total = theirs[i] - ours[i * stride], recent[entry(i, 0)]
        sums[entry(i, 0) * stride] += total + steps[i] * recent[0]
        for j in range(1, i + 1):
            sums[entry(i, j) * stride] += reshifted(
                recent[entry(i, j)], total, recent[entry(j, 0)], recent[0], steps[i], steps[j]
            )


@record
class Scattered:
    """The finished bins of all segments, laid end to end."""

    bins: Bins
    n_segments: int
    n_groups: int
    tallied: bool


@subroutine
def join_bins(lanes: Lanes, sums: Scattered, first: int, count: int) -> None:
    """Fill the lanes with the sums of `count` groups."""
    stride = lanes.stride
    for i in range(0, (entry(lanes.size, 0) + 2 * lanes.size + TALLY) * stride, LINE):
        store(lanes.data + i, splat(0.0))
    for segment in range(sums.n_segments):
        for lane in range(count):
            place = segment * sums.n_groups + first + lane
            recent = sums.bins.recent + place * recent_length(lanes.size)
            if recent[0] != 0.0:
                _add_bin(lanes, lane, recent)
            if sums.tallied:
                for slot in range(TALLY):
                    lanes.tally[slot * stride + lane] += sums.bins.tally[place * TALLY + slot]
            else:
                lanes.tally[N_ROWS * stride + lane] += recent[0]


@kernel
def solve_groups(results: Results, lanes: Lanes, sums: Scattered, first: int, last: int) -> None:
    """Fill columns `first` to `last`."""
    keep_loops_rolled()
    for head in range(first, last, lanes.capacity):
        count = minimum(lanes.capacity, last - head)
        join_bins(lanes, sums, head, count)
        solve_lanes(results, head, lanes, count)


def fill_groups(table: Array, options: Options, rows: Rows, codes: Codes) -> None:
    """Fill a column for each code. Rows whose code is -1 are left out."""
    n_groups = table.shape[1]
    if rows.size > WIDEST:
        _fit_sorted(table, options, rows, codes)
        return
    sums, size = scatter(rows, codes, n_groups), rows.size

    def solve(first: int, last: int) -> None:
        lanes = new_lanes(rows, min(last - first, 64), options)
        solve_groups(options.results(table), lanes, sums, first, last)

    spread(solve, n_groups, solve_cost(size) + 20 * sums.n_segments * size * size)
    if len(unsettled := np.flatnonzero(options.status(table) == UNSETTLED)):
        again = options.new_table(len(unsettled))
        _fit_sorted(again, options, rows, codes_among(unsettled, codes, n_groups))
        table[:, unsettled] = again


def codes_among(chosen: Codes, codes: Codes, n_groups: int) -> Codes:
    """Return each row's place among some chosen groups, or -1."""
    places = np.full(n_groups + 1, -1)
    places[chosen + 1] = np.arange(len(chosen))
    return recode(codes, places, -1)


def scatter(rows: Rows, codes: Codes, n_groups: int) -> Scattered:
    """Sum each segment of rows into bins of its own."""
    n_rows, size = rows.n_rows, rows.size
    tallied = rows.drop or rows.is_weighted
    # Clearing and joining a segment's bins takes as long as summing a few rows for each group.
    pairs = min(
        n_rows // (2 * _SHORTEST_SEGMENT), n_rows // (4 * n_groups), n_rows // (200 * n_groups) + 1
    )
    n_segments = min(max(2 * pairs, 1), _MOST_SEGMENTS)
    lengths = [n_groups * length for length in floats_per_group(size)]
    require(n_segments * lengths[0], f"The sums of {n_groups:,} groups")
    buffers = [aligned_zeros(n_segments * length) for length in lengths]
    edges = [n_rows * i // n_segments for i in range(n_segments + 1)]

    def sum_segment(task: tuple[int, tuple[int, int]]) -> None:
        index, span = task
        bins = Bins(
            *(buffer[index * length :] for buffer, length in zip(buffers, lengths, strict=True))
        )
        block = new_block(rows.n_terms, size, n_rows, 1, NO_FLOATS)
        add = scatter_adder(size, tallied)
        if sum(add(bins, codes, block, *stretch) for stretch in rows.sources(*span)):
            finish_bins(bins, size, n_groups)

    each(sum_segment, enumerate(itertools.pairwise(edges)))
    return Scattered(Bins(*buffers), n_segments, n_groups, tallied)


def _fit_sorted(table: Array, options: Options, rows: Rows, codes: Codes) -> None:
    """Copy the rows of some groups at a time, in order, and fit each group's span of them."""
    (order, edges), rows = sorted_rows(codes, table.shape[1]), rows.in_memory()
    for first, last in cut_groups(edges, _GATHERED_CELLS // rows.size):
        some = rows.take(order[edges[first] : edges[last]])
        fit_ragged(table[:, first:last], options, some, edges[first : last + 1] - edges[first])
