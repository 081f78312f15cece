"""Fits over windows that slide along the rows. A window is only ever a sum of its own rows.

Rows are taken in *epochs*. The windows of one epoch all hold its first row, so each is a stretch
that ends there plus one that starts there. Running sums give the first kind backwards and the
second forwards, at a cost that does not depend on the window's length.

An epoch is fitted a *run* of windows at a time. What all the windows of a run have in common is
kept as a precise summary, and only the *old* and *new* rows at their ends are in float64.
"""

import dataclasses
from typing import Any

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    call,
    clear,
    keep_loops_rolled,
    load,
    maximum,
    minimum,
    power_of_two,
    running_sums,
    running_sums_backwards,
    splat,
    spread_first,
    spread_last,
    store,
)
from ..._jit.target import LINE
from ..._jit.tracing import Floats, Integers, record, traced
from ..moments.algebra import copy, decay, empty, merge
from ..moments.precise_tier import add_precise, describe_row, read_rows
from ..moments.summary import Summary
from ..moments.tiny import mean_square
from ..rows.block import N_ROWS, Block
from ..rows.panel import fill, pack
from ..rows.source import Source
from .lanes import (
    TALLY,
    Lanes,
    first_sum,
    is_unsettled,
    move_lane,
    solve_lanes,
    write_means,
    write_sums,
)
from .outcomes import DIGITS, Results, settle
from .spans import Precise
from .sweep import copy_columns

_LEAST_POWER = -600  # of two, to which old rows fade in one step
# Each value of a nearly constant feature is far nearer to its mean than its sd, or far further.
_USUAL = 32.0  # the ratio of their squares, either way


@record
class Windows:
    """The window of each row ends with that row."""

    length: int  # in rows, or 0 if `starts` lists them
    starts: Integers  # which never fall
    tallies: Floats  # if rows have weights or gaps: the tally of the rows before each
    fading: bool  # whether windows grow, and their rows fade
    ages: Integers  # then, each row's weight stands for itself times 2**age, which never falls
    floor: int  # the rows before this one are in a summary that the windows share
    ends: Integers  # the rows whose windows are fitted, in order
    n_ends: int  # or 0 if all are


@record
class Work:
    """One thread's working memory."""

    old: Block
    new: Block
    places: Integers  # for each lane, where its window starts among the old rows
    backwards: Floats  # the running sums of those
    common: Lanes  # of one fit
    precise: Precise
    summaries: Floats  # SUMMARIES of them, then one for each old row and each run of an epoch


SUMMARIES = 4
_LATER, _COMMON, _ROW, _GROWING = range(SUMMARIES)


@traced
def _summary(work: Work, index: Any) -> Summary:
    shape = work.precise.total
    return Summary(work.summaries + index * shape.length, shape.n_terms, shape.size)


@record
class Run:
    """Windows that end at rows `first` to `last`, and whose old rows end at `edge`."""

    edge: int
    first: int
    last: int
    column: int  # of the first that is fitted
    n_fitted: int


@subroutine
def first_row(windows: Windows, row: int) -> int:
    return maximum(row + 1 - windows.length, 0) if windows.length else windows.starts[row]


@subroutine
def _column_of(windows: Windows, row: int) -> int:
    """Return how many windows are fitted before that of a row."""
    low, high = 0 if windows.n_ends else row, windows.n_ends
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if windows.ends[middle] < row else (low, middle)
    return low


@subroutine
def _awaits(results: Results, windows: Windows, row: int) -> bool:
    column = _column_of(windows, row)
    return column < _column_of(windows, row + 1) and is_unsettled(results, column)


@subroutine
def _start(windows: Windows, row: int) -> int:
    """Return the first row of a window that is not yet summed."""
    return maximum(first_row(windows, row), windows.floor)


@subroutine
def _first_after(windows: Windows, edge: int, row: int, stop: int) -> int:
    """Return the first row, from `row` to `stop`, whose window starts after `edge`."""
    if windows.length:
        return minimum(edge + windows.length, stop)
    while row < stop and windows.starts[row] <= edge:
        row += 1
    return row


@subroutine
def _usable_row(source: Source, windows: Windows, run: Run) -> int:
    """Return the run's first row if it is usable, or else an old or a later one, or its end."""
    keep_loops_rolled()
    row, step = run.first, 1
    if source.weighted or source.drop:
        counts, oldest = windows.tallies + N_ROWS, _start(windows, row)
        is_unusable = counts[(row + 1) * TALLY] == counts[row * TALLY]
        if is_unusable and counts[run.edge * TALLY] > counts[oldest * TALLY]:
            row, step = run.edge - 1, -1
        while row < run.last and counts[(row + 1) * TALLY] == counts[row * TALLY]:
            row += step
    return row


@subroutine
def _sum_common(work: Work, source: Source, windows: Windows, run: Run) -> None:
    """Choose the run's shifts, and write the sums of the rows that all its windows have.

    Their means serve, but for a feature that is nearly always constant. In rows that may far
    outweigh them it must be exactly zero, or their rounding would swamp what the rest show.
    """
    keep_loops_rolled()
    lanes, block, common = work.common, work.new, _summary(work, _COMMON)
    is_empty = common.squares.hi[0] == 0.0
    row = _usable_row(source, windows, run) if is_empty or source.weighted else run.last
    write_means(block.shift, common)
    if row < run.last:
        fill(block, source, row, 1, block.zeros)
        for j in range(1, block.size):
            value = block.panel[j * block.stride]
            gap, variance = value - block.shift[j], mean_square(common, j, 0.0)
            if is_empty or not variance / _USUAL < gap * gap < variance * _USUAL:
                block.shift[j] = value
    if is_empty:
        for k in range(first_sum(lanes, block.size - 1) + lanes.size):
            lanes.sums[k * lanes.stride] = 0.0
    else:
        write_sums(lanes, 0, common, block.shift)


@subroutine
def _sum_windows(lanes: Lanes, work: Work, source: Source, windows: Windows, run: Run) -> None:
    """Give each lane the sums over its window, from the packed old and new rows."""
    keep_loops_rolled()
    oldest, count, stride = _start(windows, run.first), run.last - run.first, work.new.stride
    n_old, backwards, places = run.edge - oldest, work.backwards, work.places
    in_step = windows.length > 0 and run.first >= windows.length - 1
    if n_old and not in_step:
        for lane in range(count):
            places[lane] = _start(windows, run.first + lane) - oldest
    is_counted = in_step and not (source.weighted or source.drop)  # the weights' sum is known
    for at in range(0, count if is_counted else 0, LINE):
        store(lanes.sums + at, splat(float(windows.length)))
    for i in range(int(is_counted), work.new.size):
        for k in range(minimum(i + 1, lanes.size)):
            place, j = first_sum(lanes, i) + k, k if k < work.new.n_terms else i
            sums = lanes.sums + place * lanes.stride
            carry = splat(work.common.sums[place * work.common.stride])
            if n_old:
                left, right = work.old.panel + i * stride, work.old.panel + j * stride
                store(backwards + n_old, carry)
                for at in range(n_old - 1 & -LINE, -1, -LINE):
                    line = running_sums_backwards(load(left + at) * load(right + at))
                    store(backwards + at, line + carry)
                    carry += spread_first(line)
                carry = splat(0.0)
            left, right = work.new.panel + i * stride, work.new.panel + j * stride
            for at in range(0, count, LINE):
                line = running_sums(load(left + at) * load(right + at))
                total = line + carry
                store(sums + at, total + load(backwards + at) if n_old and in_step else total)
                carry += spread_last(line)
            if n_old and not in_step:
                for lane in range(count):
                    sums[lane] += backwards[places[lane]]


@subroutine
def _describe_windows(
    lanes: Lanes, block: Block, source: Source, windows: Windows, run: Run
) -> None:
    """Give each lane its shifts and its tally."""
    keep_loops_rolled()
    count, stride = run.last - run.first, lanes.stride
    for j in range(1, block.size):
        for at in range(0, count, LINE):
            store(lanes.shift + j * stride + at, splat(block.shift[j]))
    if source.weighted or source.drop:
        for lane in range(count):
            before = windows.tallies + first_row(windows, run.first + lane) * TALLY
            after = windows.tallies + (run.first + lane + 1) * TALLY
            for slot in range(TALLY):
                lanes.tally[slot * stride + lane] = after[slot] - before[slot]
    else:
        for at in range(0, count, LINE):
            store(lanes.tally + N_ROWS * stride + at, load(lanes.sums + at))


@subroutine
def _add_rows(summary: Summary, work: Work, source: Source, start: int, stop: int) -> None:
    add_precise(summary, work.precise.spare, work.precise.block, source, start, stop)


@subroutine
def _settle_run(results: Results, work: Work, source: Source, windows: Windows, run: Run) -> None:
    """Fit the unsettled windows in two words. Those between the first and last go row by row."""
    keep_loops_rolled()
    first, last = run.first, run.last - 1
    while first <= last and not _awaits(results, windows, first):
        first += 1
    while first < last and not _awaits(results, windows, last):
        last -= 1
    if first > last:
        return
    block, total, single = work.precise.block, work.precise.total, _summary(work, _ROW)
    oldest, latest = _start(windows, first), _start(windows, last)
    growing = _summary(work, _GROWING)
    copy(growing, _summary(work, _COMMON))
    _add_rows(growing, work, source, latest, run.edge)
    _add_rows(growing, work, source, run.first, first)

    read_rows(block, source, oldest, latest - oldest)
    empty(_summary(work, SUMMARIES))
    for n_old in range(1, latest - oldest + 1):
        copy(_summary(work, SUMMARIES + n_old), _summary(work, SUMMARIES + n_old - 1))
        describe_row(single, block, source, latest - oldest - n_old)
        merge(_summary(work, SUMMARIES + n_old), single, block.scratch)
    read_rows(block, source, first, last + 1 - first)
    for row in range(first, last + 1):
        describe_row(single, block, source, row - first)
        merge(growing, single, block.scratch)
        if _awaits(results, windows, row):
            copy(total, growing)
            merge(total, _summary(work, SUMMARIES + latest - _start(windows, row)), block.scratch)
            settle(results, _column_of(windows, row), work.precise.solution, total)


@subroutine
def _fade(summary: Summary, power: int, scratch: Floats) -> None:
    """Multiply the weights by ``2**power``, and leave the tally as it was."""
    tally = load(summary.tally)
    if summary.tally[N_ROWS] > 0.0:
        decay(summary, power_of_two(maximum(power, _LEAST_POWER)), scratch)
    store(summary.tally, tally)


@subroutine
def _solve_run(
    results: Results, lanes: Lanes, work: Work, source: Source, windows: Windows, run: Run
) -> None:
    first, count, n_dense = run.column, run.n_fitted, 2 * results.n_terms
    for lane in range(count if windows.n_ends else 0):
        move_lane(lanes, lane, windows.ends[first + lane] - run.first)
    if lanes.n_targets == 0:
        clear(lanes.shared + n_dense * lanes.stride, DIGITS * lanes.stride)
        call(lanes.solver, results, first, lanes, count)
        copy_columns(results, first, lanes.shared, lanes.stride, count, n_dense, -1)
    elif lanes.n_targets > 1:
        call(lanes.solver, results, first, lanes, count)
    elif solve_lanes(results, first, lanes, count):
        _settle_run(results, work, source, windows, run)


@traced
def _above(windows: Windows, floor: Any) -> Windows:
    return dataclasses.replace(windows, floor=floor)


@kernel
def fit_windows(
    results: Results,
    lanes: Lanes,
    work: Work,
    source: Source,
    windows: Windows,
    start: int,
    stop: int,
) -> None:
    """Fill the columns of rows `start` to `stop`. If rows fade, a window must start at `start`.

    Several targets leave their doubtful fits UNSETTLED, and do not write what they have in common.
    X with no target writes only that.
    """
    keep_loops_rolled()
    capacity, later, common = lanes.capacity, _summary(work, _LATER), _summary(work, _COMMON)
    earlier, row, column = SUMMARIES + capacity + 1, start, _column_of(windows, start)
    while row < stop:
        origin, end = row, _first_after(windows, row, row, stop)
        empty(later)
        empty(_summary(work, earlier))
        if first_row(windows, origin) == first_row(windows, end - 1):  # the windows only grow
            _add_rows(later, work, source, first_row(windows, origin), origin)
            windows = _above(windows, origin)
        else:
            windows = _above(windows, 0)
        for depth in range(1, (origin - _start(windows, row) - 1) // capacity + 1):
            copy(_summary(work, earlier + depth), _summary(work, earlier + depth - 1))
            edge = origin - depth * capacity
            _add_rows(_summary(work, earlier + depth), work, source, edge, edge + capacity)

        while row < end:
            oldest = _start(windows, row)
            depth = maximum(origin - oldest - 1, 0) // capacity
            edge = origin - depth * capacity
            last = _first_after(windows, edge, row, minimum(row + capacity, end))
            while windows.fading and windows.ages[last - 1] != windows.ages[row]:
                last -= 1
            following = _column_of(windows, last) if windows.n_ends else last
            run = Run(edge, row, last, column, following - column)
            if run.n_fitted:
                copy(common, later)
                if depth:
                    merge(common, _summary(work, earlier + depth), work.new.scratch)
                _sum_common(work, source, windows, run)
                pack(work.old, source, oldest, edge - oldest, work.new.shift)
                pack(work.new, source, row, last - row, work.new.shift)
                _sum_windows(lanes, work, source, windows, run)
                _describe_windows(lanes, work.new, source, windows, run)
                _solve_run(results, lanes, work, source, windows, run)

            if last < end:
                _add_rows(later, work, source, row, last)
                if windows.fading and windows.ages[last] != windows.ages[row]:
                    _fade(later, windows.ages[row] - windows.ages[last], work.new.scratch)
            row, column = last, following
