"""A summary for each group, for rows that come in batches and cannot be read again at will.

They are the rows of one matrix. All are in two words, so that every fit from them keeps ten digits.
"""

from typing import Any

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled
from ..._jit.tracing import Floats, Integers, traced
from ..memory import Array, require
from ..moments.algebra import copy, merge
from ..moments.precise_tier import add_precise
from ..moments.summary import Summary, new_summary
from ..rows.block import MERGE_SCRATCH
from ..rows.codes import Codes, sorted_rows
from ..rows.faults import raise_first_fault
from ..rows.parts import Rows
from ..rows.source import Source
from ..segments import spread
from ..solve.solution import Solution, new_solution
from .outcomes import Options, Results, each_alone, settle
from .spans import Precise, cut_groups, new_precise
from .sweep import solve_cost

_GATHERED_CELLS = 1 << 17  # that a thread copies at once, unless one group has more


@traced
def _summary(summaries: Any, place: Any, shape: Summary) -> Summary:
    return Summary(summaries + place * shape.length, shape.n_terms, shape.size)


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


def summarise_groups(rows: Rows, codes: Codes, n_groups: int) -> Array:
    """Return the summary of the rows that have each code. Those of -1 are left out."""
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
