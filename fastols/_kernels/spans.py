"""Many fits that each have their own consecutive rows."""

from .block import Block
from .fast import add_fast, sum_run
from .gram import look_ahead, multiply
from .jit import kernel, subroutine
from .lanes import TALLY, Lanes, entry, is_unsettled, solve_lanes, write_sums
from .panel import fill
from .precise import add_precise
from .results import Results, empty, settle
from .simd import keep_loops_rolled, minimum, splat, store
from .solution import Solution
from .source import ADDRESS, PART_SIZE, Source
from .summary import N_ROWS, Summary
from .target import LINE, RUN_ROWS
from .tracing import Integers, record


@record
class Spans:
    """Fit f has rows ``edges[f * edge_step]`` up to the next edge, of parts moved f steps on."""

    edges: Integers
    edge_step: int
    origins: Integers  # each part's address for fit 0
    steps: Integers  # in bytes


@record
class Precise:
    """Working memory for the precise tier."""

    block: Block
    total: Summary
    spare: Summary
    solution: Solution


@subroutine
def _move_to(source: Source, spans: Spans, fit: int) -> None:
    keep_loops_rolled()
    for part in range(source.n_parts):
        source.parts[part * PART_SIZE + ADDRESS] = spans.origins[part] + fit * spans.steps[part]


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
        write_sums(lanes, lane, work.total)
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


@kernel
def fit_spans(
    results: Results,
    lanes: Lanes,
    block: Block,
    work: Precise,
    source: Source,
    spans: Spans,
    first: int,
    last: int,
) -> None:
    """Fill columns `first` to `last` of the results. The source's table of parts is changed."""
    keep_loops_rolled()
    for head in range(first, last, lanes.capacity):
        count = minimum(lanes.capacity, last - head)
        for fit in range(head, head + count):
            _move_to(source, spans, fit)
            edges = spans.edges + fit * spans.edge_step
            _sum_span(lanes, fit - head, block, work, source, edges[0], edges[1])
        if solve_lanes(results, head, lanes, count):
            for fit in range(head, head + count):
                if is_unsettled(results, fit):
                    _move_to(source, spans, fit)
                    edges = spans.edges + fit * spans.edge_step
                    empty(work.total)
                    add_precise(work.total, work.spare, work.block, source, edges[0], edges[1])
                    settle(results, fit, work.solution, work.total)
