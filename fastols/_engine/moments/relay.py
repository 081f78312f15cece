"""Sum segments on threads and merge them in order, all in compiled code.

Workers claim segments from a counter, and sum each into a slot of a ring. Whoever finds the next
summary in order ready merges it into the total, which frees its slot. So memory grows with the
threads but not with the rows, and the bits depend on neither who summed nor who merged.
"""

import functools
from collections.abc import Callable
from typing import Any

from ..._jit.atomics import exchange, give_way, published, read, replace, take_next
from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import address_of, call, clear, integers_at, keep_loops_rolled, padded
from ..._jit.target import LINE, PANEL_ROWS
from ..._jit.tracing import Floats, Integers, record, record_at, traced
from ..memory import scratch
from ..pool import pool, work_together
from ..rows.block import Block, block_in, block_length
from ..rows.source import Source
from ..segments import ALONE, LONGEST, segment_start
from .algebra import copy, empty, merge
from .summary import Summary, new_summary

# Counters, a line apart: of segments claimed and merged. Then, for each slot, one more than the
# segment that is ready in it.
_CLAIMED, _MERGED, _READY = 0, LINE, 2 * LINE

# Floats for slots beyond two a thread. They let the others go on while one thread has no core.
_SLACK = 1 << 16


@record
class Plan:
    """The segments, and the layout of the room: the ring, each worker's memory, the counters."""

    adder: int
    worker: int  # the address of `_work`
    n_terms: int
    size: int
    words: int
    n_rows: int
    n_segments: int
    n_threads: int
    length: float  # of the work, where 1 is worth waking a thread for
    lap: int  # segments between two chances for Ctrl-C
    n_slots: int
    slot_floats: int
    worker_floats: int

    @property
    def counters_start(self) -> Any:
        return self.n_slots * self.slot_floats + self.n_threads * self.worker_floats

    @property
    def floats_needed(self) -> Any:
        return self.counters_start + _READY + self.n_slots


@record
class _Job:
    worker: int
    plan: Plan
    total: Summary
    source: Source
    room: Floats
    last: int  # the segment at which to stop

    @property
    def counters(self) -> Any:
        return integers_at(address_of(self.room + self.plan.counters_start))


@functools.lru_cache(maxsize=256)
def plan_relay(
    n_rows: int,
    n_terms: int,
    size: int,
    add: kernel[..., None],
    words: int,
    row_cost: int,
    n_segments: int,
    n_threads: int,
) -> Plan:
    slot = padded(Summary.floats_needed(n_terms, size)) + LINE
    worker = padded(block_length(n_terms, size, min(n_rows, PANEL_ROWS), words)) + slot
    n_slots = min(2 * n_threads - 1 + (n_threads > 1) * (_SLACK // slot), n_segments)
    lap = n_threads * max(2 * LONGEST * n_segments // max(n_rows * row_cost, 1), 1)
    work = n_rows, n_segments, n_threads, n_rows * row_cost / ALONE, min(lap, n_segments)
    return Plan(add.address, _work.address, n_terms, size, words, *work, n_slots, slot, worker)


def sum_in_relay(plan: Plan, source: Source, probe: Callable[[Summary], None] | None) -> Summary:
    """Return the summary of the rows. Any `probe` is soon shown that of the first segment."""
    total, room = new_summary(plan.n_terms, plan.size), scratch(plan.floats_needed)
    crew, first = (pool.seats, pool.hire(plan.n_threads - 1), pool.is_worth_waking(plan.length)), 0
    if probe:
        first = plan.n_threads  # too few to come round to the first slot again
        _run_lap(plan, total, source, room, 0, first, *crew)
        probe(Summary(room[: total.length].copy(), plan.n_terms, plan.size))
    while first < plan.n_segments:
        last = min(first + plan.lap, plan.n_segments)
        _run_lap(plan, total, source, room, first, last, *crew)
        first = last
    return total


@kernel
def _run_lap(
    plan: Plan,
    total: Summary,
    source: Source,
    room: Floats,
    first: int,
    last: int,
    seats: Integers,
    n_helpers: int,
    wake: bool,
) -> None:
    """Add segments `first` to `last` to `total`. Nothing in `room` need last between calls."""
    work_together(seats, n_helpers, wake, _new_job(plan, total, source, room, first, last))


@traced
def _new_job(plan: Plan, total: Summary, source: Source, room: Any, first: Any, last: Any) -> Any:
    job = _Job(plan.worker, plan, total, source, room, last)
    clear(job.counters, _READY + plan.n_slots)
    job.counters[_CLAIMED] = job.counters[_MERGED] = first
    return published(job)


@traced
def _job_at(address: Any) -> _Job:
    return record_at(_Job, address)


@traced
def _slot(job: _Job, index: Any) -> tuple[Summary, Any]:
    """Return the summary for a segment, and the counter that says when it is ready."""
    plan, slot = job.plan, index % job.plan.n_slots
    summary = Summary(job.room + slot * plan.slot_floats, plan.n_terms, plan.size)
    return summary, job.counters + _READY + slot


@traced
def _lay_out(job: _Job, number: Any) -> tuple[Block, Summary]:
    plan = job.plan
    room = job.room + plan.n_slots * plan.slot_floats + number * plan.worker_floats
    block, rest = block_in(room, job.source, plan.n_rows, plan.words)
    empty(spare := Summary(rest, plan.n_terms, plan.size))
    return block, spare


@traced
def _sum_segment(job: _Job, index: Any, spare: Summary, block: Block) -> None:
    plan, (part, ready) = job.plan, _slot(job, index)
    span = (segment_start(plan.n_rows, plan.n_segments, index + i) for i in (0, 1))
    empty(part)
    call(plan.adder, part, spare, block, job.source, *span)
    exchange(ready, index + 1)


@subroutine
def _work(address: int, number: int) -> None:
    """Sum and merge segments until none is left to claim."""
    keep_loops_rolled()
    job = _job_at(address)
    claimed, merged = job.counters + _CLAIMED, job.counters + _MERGED
    index = take_next(claimed)
    if index >= job.last:
        return
    block, spare = _lay_out(job, number)
    while index < job.last:
        while index >= read(merged) + job.plan.n_slots:
            give_way()
        _sum_segment(job, index, spare, block)
        while True:
            turn = read(merged)
            part, ready = _slot(job, turn)
            if not replace(ready, turn + 1, 0):
                break
            if turn == 0:
                copy(job.total, part)
            else:
                merge(job.total, part, block.scratch)
            exchange(merged, turn + 1)
        index = take_next(claimed)
