"""Many fits that each have their own consecutive rows."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import call, keep_loops_rolled, minimum, splat, store
from ..._jit.target import LINE, RUN_ROWS
from ..._jit.tracing import Integers, record
from ..memory import NO_FLOATS, Array
from ..moments.accumulate import row_cost
from ..moments.algebra import empty
from ..moments.fast_tier import add_fast, sum_run
from ..moments.gram import look_ahead, multiply
from ..moments.precise_tier import add_precise
from ..moments.summary import Summary, new_summary
from ..rows.block import N_ROWS, Block, new_block
from ..rows.codes import Codes
from ..rows.panel import fill
from ..rows.parts import Rows
from ..rows.source import OFFSET, Source
from ..segments import ALONE, LONGEST, SHORTEST
from ..solve.solution import Solution, new_solution
from .across import Across, flattened, new_across, sum_across
from .lanes import TALLY, Lanes, is_unsettled, solve_lanes, write_means, write_sums
from .outcomes import Options, Results, entry, settle, share_apart
from .stack import Stack
from .sweep import new_lanes, solve_cost

_SPAN_COST = 8000  # of starting and ending the sums of one fit
_MOST_LANES = 64


@record
class Spans:
    """Fit f has rows ``edges[f * edge_step]`` up to the next edge, of parts moved f steps on."""

    edges: Integers
    edge_step: int
    steps: Integers  # in bytes


@record
class Precise:
    """Working memory for the precise tier."""

    block: Block
    total: Summary
    spare: Summary
    solution: Solution


@record
class Room:
    """One of two ways to fill the lanes. It uses either `block` or `across`."""

    adder: int  # the address of `_sum_each` or `_sum_lines`
    block: Block
    across: Across


@subroutine
def _move_to(source: Source, spans: Spans, fit: int) -> None:
    keep_loops_rolled()
    for part in range(source.n_parts):
        source[part][OFFSET] = fit * spans.steps[part]


@subroutine
def _sum_short(block: Block, source: Source, start: int, stop: int) -> None:
    """Do as `sum_run` does for one plain panel, whose middle row is near enough to its mean."""
    keep_loops_rolled()
    fill(block, source, (start + stop) >> 1, 1, block.zeros)
    for j in range(1, block.size):
        block.shift[j] = block.panel[j * block.stride]
        for i in range(0, j + 1, LINE):
            store(block.gram + j * block.gram_stride + i, splat(0.0))
    fill(block, source, start, stop - start, block.shift)
    multiply(block, stop - start, 1, block.size, look_ahead(block, source, stop))
    block.gram[0] = block.tally[N_ROWS] = stop - start


@subroutine
def _sum_span(
    lanes: Lanes, lane: int, block: Block, work: Precise, source: Source, start: int, stop: int
) -> None:
    keep_loops_rolled()
    if stop - start > RUN_ROWS:
        empty(work.total)
        add_fast(work.total, work.spare, block, source, start, stop)
        write_means(block.shift, work.total)
        write_sums(lanes, lane, work.total, block.shift)
        return
    if source.weighted or source.drop or stop - start > block.capacity:
        sum_run(block, source, start, stop, 0, block.size)
    else:
        _sum_short(block, source, start, stop)
    stride = lanes.stride
    for slot in range(TALLY):
        lanes.tally[slot * stride + lane] = block.tally[slot]
    for i in range(block.size):
        lanes.shift[i * stride + lane], lanes.slack[i * stride + lane] = block.shift[i], 0.0
        sums, row = lanes.sums + entry(i, 0) * stride + lane, block.gram + i * block.gram_stride
        for j in range(i + 1):
            sums[j * stride] = row[j]


@subroutine
def _settle_spans(
    results: Results, work: Precise, source: Source, spans: Spans, first: int, last: int
) -> None:
    keep_loops_rolled()
    for fit in range(first, last):
        if is_unsettled(results, fit):
            _move_to(source, spans, fit)
            edges = spans.edges + fit * spans.edge_step
            empty(work.total)
            add_precise(work.total, work.spare, work.block, source, edges[0], edges[1])
            settle(results, fit, work.solution, work.total)


@subroutine
def _sum_each(
    lanes: Lanes, room: Room, work: Precise, source: Source, spans: Spans, first: int, count: int
) -> None:
    keep_loops_rolled()
    for lane in range(count):
        _move_to(source, spans, first + lane)
        edges = spans.edges + (first + lane) * spans.edge_step
        _sum_span(lanes, lane, room.block, work, source, edges[0], edges[1])


@subroutine
def _sum_lines(
    lanes: Lanes, room: Room, work: Precise, source: Source, spans: Spans, first: int, count: int
) -> None:
    """Do the same for a stack that can be summed a line of problems at a time."""
    keep_loops_rolled()
    for lane in range(0, count, LINE):
        sum_across(lanes, lane, room.across, first + lane, minimum(LINE, count - lane))


@kernel
def fit_spans(
    results: Results,
    lanes: Lanes,
    room: Room,
    work: Precise,
    source: Source,
    spans: Spans,
    first: int,
    last: int,
) -> None:
    """Fill columns `first` to `last` of the results. The source's table is changed."""
    keep_loops_rolled()
    for head in range(first, last, lanes.capacity):
        count = minimum(lanes.capacity, last - head)
        call(room.adder, lanes, room, work, source, spans, head, count)
        if solve_lanes(results, head, lanes, count):
            _settle_spans(results, work, source, spans, head, head + count)


def new_precise(rows: Rows, n_rows: int) -> Precise:
    shape = rows.n_terms, rows.size
    return Precise(
        new_block(*shape, n_rows, 2), new_summary(*shape), new_summary(*shape), new_solution(*shape)
    )


def cut_groups(edges: Codes, n_rows: int) -> list[tuple[int, int]]:
    """Return the first and the last of runs of groups that have about `n_rows` together."""
    marks = np.arange(0, edges[-1], max(n_rows, 1))
    cuts = {0, *edges.searchsorted(marks).tolist(), len(edges) - 1}
    return list(itertools.pairwise(sorted(cuts)))


def fit_ragged(table: Array, options: Options, rows: Rows, edges: Codes) -> None:
    """Fit the rows between each edge and the next."""
    if len(lengths := np.diff(edges)) == 0:
        return
    costs = np.cumsum(_cost(rows, lengths))
    cuts = costs.searchsorted(_marks(int(costs[-1]))) + 1
    spans = Spans(edges, 1, np.zeros(len(rows.parts), np.int64))
    _fit(table, options, rows, spans, cuts.tolist(), max(int(lengths.max()), 1))


def fit_stack(table: Array, options: Options, stack: Stack) -> None:
    """Fit each problem on its own."""
    rows, flat = stack.problem(0), flattened(stack)
    cost = _cost(rows, rows.n_rows) - (_SPAN_COST if flat else 0)
    grain = _MOST_LANES if flat else 1
    cuts = [mark // cost // grain * grain for mark in _marks(cost * stack.n_problems)]
    spans = Spans(np.array([0, rows.n_rows], np.int64), 0, np.array(stack.steps, np.int64))
    across = partial(new_across, stack, flat) if flat else None
    _fit(table, options, rows, spans, cuts, rows.n_rows, across)


def _cost(rows: Rows, length: Any) -> Any:
    return length * row_cost(rows.n_terms, rows.size) + (_SPAN_COST + solve_cost(rows.size))


def _marks(whole: int) -> range:
    """Return the costs at which to cut up the work."""
    step = min(max(whole // 64, SHORTEST), LONGEST)
    return range(step, whole if whole > ALONE else 0, step)


def _fit(
    table: Array,
    options: Options,
    rows: Rows,
    spans: Spans,
    cuts: list[int],
    longest: int,
    across: Callable[[], Across] | None = None,
) -> None:
    ((source, _, _),), results = rows.sources(0, rows.n_rows), options.results(table)
    n_fits = table.shape[1]

    def run(mine: Iterator[tuple[int, int]]) -> None:
        lanes, work = new_lanes(rows, min(n_fits, _MOST_LANES), options), new_precise(rows, longest)
        own = Source(source.table.copy(), source.arrays)
        if across:
            room = Room(_sum_lines.address, work.block, across())
        else:
            block = new_block(rows.n_terms, rows.size, longest)
            room = Room(_sum_each.address, block, Across(own, NO_FLOATS, 0, 0, False))
        for first, last in mine:
            fit_spans(results, lanes, room, work, own, spans, first, last)

    share_apart(run, list(itertools.pairwise(sorted({0, *cuts, n_fits}))))
