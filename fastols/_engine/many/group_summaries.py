"""A summary for each group, for rows that come in batches and cannot be read again at will.

They are the rows of one matrix. The fast tier's sums of a batch are kept only for groups in which
they alone would give ten digits, which then holds for all that they are merged with.
"""

from typing import Any

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import keep_loops_rolled, ldexp, minimum
from ..._jit.tracing import Floats, Integers, traced
from ..memory import Array, require
from ..moments.algebra import copy, merge
from ..moments.centring import centre
from ..moments.precise_tier import add_precise
from ..moments.summary import Summary, new_summary
from ..rows.block import MERGE_SCRATCH, Block, new_block
from ..rows.codes import Codes, sorted_rows
from ..rows.faults import raise_first_fault
from ..rows.parts import Rows
from ..rows.source import Source
from ..segments import spread
from ..solve.solution import Solution, new_solution
from .grouped import WIDEST, Scattered, codes_among, join_bins, scatter
from .lanes import TALLY, Lanes, solve_lanes
from .outcomes import OK, STATUS, Options, Results, each_alone, entry, settle
from .spans import Precise, cut_groups, new_precise
from .sweep import new_lanes, solve_cost

_GATHERED_CELLS = 1 << 17  # that a thread copies at once, unless one group has more


@traced
def _summary(summaries: Any, place: Any, shape: Summary) -> Summary:
    return Summary(summaries + place * shape.length, shape.n_terms, shape.size)


@subroutine
def _unload_lane(summary: Summary, lanes: Lanes, lane: int, block: Block, source: Source) -> None:
    keep_loops_rolled()
    stride = lanes.stride
    for slot in range(TALLY):
        block.tally[slot] = lanes.tally[slot * stride + lane]
    for i in range(block.size):
        block.shift[i], block.peak[i] = lanes.shift[i * stride + lane], 1.0
        for j in range(i + 1):
            block.gram[i * block.gram_stride + j] = lanes.sums[entry(i, j) * stride + lane]
    centre(summary, block, source)
    for i in range(1, block.size):
        summary.slack[i] += ldexp(lanes.slack[i * stride + lane], -2.0 * summary.exponent[i])


@kernel
def keep_sound(
    summaries: Floats,
    results: Results,
    lanes: Lanes,
    sums: Scattered,
    block: Block,
    source: Source,
    first: int,
    last: int,
) -> None:
    """Solve groups `first` to `last`, and write the summary of each whose status is OK."""
    keep_loops_rolled()
    shape = Summary(summaries, block.n_terms, block.size)
    for head in range(first, last, lanes.capacity):
        count = minimum(lanes.capacity, last - head)
        join_bins(lanes, sums, head, count)
        solve_lanes(results, head, lanes, count)
        for lane in range(count):
            if results.statistics[STATUS * results.stride + head + lane] == OK:
                _unload_lane(_summary(summaries, head + lane, shape), lanes, lane, block, source)


@kernel
def add_spans(
    summaries: Floats, edges: Integers, count: int, work: Precise, source: Source
) -> None:
    """Add the rows between each edge and the next to each summary in turn."""
    keep_loops_rolled()
    for i in range(count):
        total = _summary(summaries, i, work.spare)
        add_precise(total, work.spare, work.block, source, edges[i], edges[i + 1])


@kernel
def merge_each(
    summaries: Floats, places: Integers, others: Floats, count: int, shape: Summary, scratch: Floats
) -> None:
    """Add each of the other summaries to the one at its place."""
    keep_loops_rolled()
    for i in range(count):
        merge(_summary(summaries, places[i], shape), _summary(others, i, shape), scratch)


@kernel
def settle_each(
    results: Results, summaries: Floats, spare: Summary, solution: Solution, first: int, last: int
) -> None:
    """Fill columns `first` to `last` from the summaries."""
    keep_loops_rolled()
    for fit in range(first, last):
        copy(spare, _summary(summaries, fit, spare))
        settle(results, fit, solution, spare)


def new_summaries(n_groups: int, n_terms: int, size: int) -> Array:
    length = Summary.floats_needed(n_terms, size)
    require(n_groups * length, f"The sums of {n_groups:,} groups")
    return np.zeros((n_groups, length))


def summarise_groups(rows: Rows, codes: Codes, n_groups: int, intercept: bool) -> Array:
    """Return the summary of the rows that have each code. Those of -1 are left out."""
    is_narrow = rows.size == rows.n_terms + 1 <= WIDEST
    if not (intercept and is_narrow and 0 < 2 * rows.size * n_groups <= rows.n_rows):
        return _summarise_precisely(rows, codes, n_groups)
    options = Options(rows.n_terms, True, min_rows=rows.size)  # so that SSE is tested too
    sums, table = scatter(rows, codes, n_groups), options.new_table(n_groups)
    summaries = new_summaries(n_groups, rows.n_terms, rows.size)
    source = next(rows.sources(0, 1))[0]

    def keep(first: int, last: int) -> None:
        lanes, block = new_lanes(rows, 64, options), new_block(rows.n_terms, rows.size, 1)
        keep_sound(summaries, options.results(table), lanes, sums, block, source, first, last)

    spread(keep, n_groups, 10 * solve_cost(rows.size))
    if len(rest := np.flatnonzero(options.status(table))):
        summaries[rest] = _summarise_precisely(rows, codes_among(rest, codes, n_groups), len(rest))
    return summaries


def _summarise_precisely(rows: Rows, codes: Codes, n_groups: int) -> Array:
    (order, edges), whole = sorted_rows(codes, n_groups), rows.in_memory()
    summaries = new_summaries(n_groups, rows.n_terms, rows.size)

    def add(span: tuple[int, int]) -> None:
        first, last = span
        some = whole.take(order[edges[first] : edges[last]])
        assert some.source
        own, work = edges[first : last + 1] - edges[first], new_precise(rows, some.n_rows)
        add_spans(summaries[first:], own, last - first, work, some.source)

    each_alone(add, cut_groups(edges, _GATHERED_CELLS // rows.size))
    if not np.isfinite(summaries).all():
        raise_first_fault(rows)
    return summaries


def merge_groups(parts: list[Array], codes: Codes, n_groups: int, n_terms: int, size: int) -> Array:
    """Merge the summaries that have each code. Those of no rows may have fewer columns."""
    summaries, first = new_summaries(n_groups, n_terms, size), 0
    shape, scratch = new_summary(n_terms, size), np.empty(MERGE_SCRATCH * size)
    for part in parts:
        if lacking := shape.length - part.shape[1]:
            part = np.pad(part, [(0, 0), (0, lacking)])
        merge_each(summaries, codes[first:], part, len(part), shape, scratch)
        first += len(part)
    return summaries


def fill_from_summaries(table: Array, options: Options, summaries: Array, size: int) -> None:
    """Fill a column for each summary and target."""
    results, shape = options.results(table), (options.n_terms, size)

    def solve(first: int, last: int) -> None:
        settle_each(results, summaries, new_summary(*shape), new_solution(*shape), first, last)

    spread(solve, len(summaries), 100 * solve_cost(size))
