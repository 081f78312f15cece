"""Sum rows into a summary, on as many threads as pay. The bits never depend on how many."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.target import PANEL_ROWS, RUN_ROWS
from ..memory import touch
from ..rows.block import N_ROWS, Block, new_block
from ..rows.csr import sparse_matrix
from ..rows.parts import Rows
from ..rows.source import Source
from ..rows.target_tiles import FEWEST_TARGETS, lies_across
from ..segments import (
    ALONE,
    LONGEST,
    PAIRED,
    READ_COST,
    SHORTEST,
    count_segments,
    even_spans,
    segments,
    triangle_bands,
)
from ..threads import OrderedFold, get_num_threads, share
from .algebra import merge_into
from .centring import add_sums
from .fast_tier import add_fast, add_line, sum_run
from .precise_tier import add_precise
from .relay import plan_relay, sum_in_relay
from .sparse_sums import accumulate_sparse, sparse_row_cost
from .strips import strip_adder
from .summary import Summary, new_summary, require_gram, row_start
from .target_sums import add_across

_Adder = Callable[[Summary, Summary, Block, Source, int, int], None]

# From so many rows on, some shapes are worth a kernel of their own.
_LONG = 1024

_PRECISE_COST = 5
_PROBED = 8  # segments; with fewer, a probe would save too little
_PLACES = 64  # from which a probe takes its second sample, at most

# Folding a segment into the total costs as much as a hundred rows. Shorter ones pay only as the
# two halves of a short input.
_FEWEST_ROWS, _SHORTEST_HALF = 4096, 1024

# With more terms than this, threads always share one Gram matrix and split its rows.
_WIDE = 800

# With fewer terms than this they never do, since each would have to read all the input.
_NARROW = 200


def row_cost(n_terms: int, size: int) -> int:
    """Return the cost of one row in the fast tier."""
    return size * (n_terms // 2 + READ_COST)


def fewest_shared(n_terms: int, size: int) -> int:
    """Return the rows from which threads may gain more than a single compiled call saves."""
    alone, paired = (cost // row_cost(n_terms, size) for cost in (ALONE, PAIRED))
    return alone if size == 3 else min(max(paired, 2 * _SHORTEST_HALF), alone)  # 3 may be a line


def shares_precisely(rows: Rows) -> bool:
    """Return whether the precise tier gains from threads, on rows too few for the fast one to."""
    n_rows = rows.n_rows
    return (
        n_rows >= 2 * PANEL_ROWS
        and n_rows * row_cost(rows.n_terms, rows.size) * _PRECISE_COST >= ALONE
    )


def fast_adder(rows: Rows) -> kernel[..., None]:
    if rows.n_rows >= _LONG:
        if rows.is_line:
            return add_line
        # Bands have the bits of `add_fast` alone, and the threads decide whether they are used.
        if rows.n_terms <= _NARROW and (add := strip_adder(rows)):
            return add
    return add_across if rows.size > FEWEST_TARGETS and lies_across(rows) else add_fast


def sums_sparsely(rows: Rows, *, precise: bool) -> bool:
    """Return whether X is so sparse that its stored values cost less than the dense tier."""
    if (X := sparse_matrix(rows)) is None:
        return False
    if (
        X.dtype.kind in "iu"
        and max(int(X.data.max(initial=0)), -int(X.data.min(initial=0))) > 2**53
    ):
        return False  # only a panel keeps every digit of those
    dense_cost = row_cost(rows.n_terms, rows.size) * (_PRECISE_COST if precise else 1)
    return sparse_row_cost(rows) < dense_cost + 2 * READ_COST * rows.size


class HopelessError(Exception):
    """Samples of the rows show that the fast tier's sums will not do."""


def accumulate(
    rows: Rows, *, precise: bool, will_do: Callable[[Summary], bool] | None = None
) -> Summary:
    """Return the summary of `rows`, summed in the fast tier or the precise one.

    If `will_do` rejects the first segment, and then rows from all over, the rest of the pass
    would most likely be wasted, so this raises `HopelessError`.
    """
    if sums_sparsely(rows, precise=precise):
        return accumulate_sparse(rows)
    n_rows, n_terms, size = rows.n_rows, rows.n_terms, rows.size
    add = add_precise if precise else fast_adder(rows)
    cost, fewest_rows, count, most_threads = _cut(n_rows, n_terms, size, add, precise)
    spans = [(0, n_rows)] if count == 1 else None
    if not rows.source:  # Python finds each stretch of these rows, so it takes longer segments
        spans = segments(n_rows, cost, fewest_rows) if n_rows * cost >= ALONE else [(0, n_rows)]
        count = len(spans)
    n_threads = min(get_num_threads(), most_threads)

    probe = None
    if will_do and count >= _PROBED and n_rows * cost >= _PROBED * ALONE:
        probe = functools.partial(_probe, will_do, rows, add, precise, min(count, _PLACES))
    leaves_idle = count < 2 * n_threads and count != n_threads
    if not precise and n_terms > (_NARROW if leaves_idle else _WIDE) and n_rows * cost >= ALONE:
        return _fold(rows, _add_in_bands, precise, spans or even_spans(n_rows, count), 1, probe)
    if spans:
        return _fold(rows, add, precise, spans, n_threads, probe)
    assert rows.source
    plan = plan_relay(n_rows, n_terms, size, add, 1 + precise, cost, count, min(n_threads, count))
    return sum_in_relay(plan, rows.source, probe)


@functools.lru_cache(maxsize=256)
def _cut(
    n_rows: int, n_terms: int, size: int, add: _Adder, precise: bool
) -> tuple[int, int, int, int]:
    """Return a row's cost, a segment's fewest rows, the segments, and the threads with room."""
    cost = row_cost(n_terms, size)
    fewest_rows = min(_FEWEST_ROWS, max(n_rows // 2, _SHORTEST_HALF, 4 * n_terms))
    if precise:
        cost, fewest_rows = cost * _PRECISE_COST, PANEL_ROWS
    elif n_terms > _WIDE:
        fewest_rows = RUN_ROWS * 3 // 4
    elif add is add_line:
        cost = READ_COST  # it fills no panel
    count = count_segments(n_rows, cost, fewest_rows)
    return cost, fewest_rows, count, require_gram(n_terms, size, n_rows)


def _summer(rows: Rows, add: _Adder, precise: bool) -> Callable[..., Summary]:
    """Return a function, with working memory of its own, that adds spans to a summary."""
    shape = rows.n_terms, rows.size
    block, spare = new_block(*shape, rows.n_rows, 1 + precise), new_summary(*shape)

    def add_spans(summary: Summary, *spans: tuple[int, int]) -> Summary:
        for span in spans:
            for stretch in rows.sources(*span):
                add(summary, spare, block, *stretch)
        return summary

    return add_spans


def _fold(
    rows: Rows,
    add: _Adder,
    precise: bool,
    spans: list[tuple[int, int]],
    n_threads: int,
    probe: Callable[[Summary], None] | None,
) -> Summary:
    """Do as `sum_in_relay` does, for rows or an adder that need Python."""
    if len(spans) == 1:
        return _summer(rows, add, precise)(new_summary(rows.n_terms, rows.size), *spans)
    parts = _Parts(rows.n_terms, rows.size)
    fold = OrderedFold(parts.merge)

    def sum_segments(mine: Iterator[tuple[int, tuple[int, int]]]) -> None:
        add_spans = _summer(rows, add, precise)
        for index, span in mine:
            part = add_spans(parts.empty(), span)
            if probe and index == 0:
                probe(part)
            fold.add(index, part)

    share(sum_segments, enumerate(spans), n_threads)
    return fold.total


def _probe(
    will_do: Callable[[Summary], bool],
    rows: Rows,
    add: _Adder,
    precise: bool,
    n_places: int,
    first: Summary,
) -> None:
    """Raise if neither the first segment will do, nor a sample from so many places."""
    if _rejects(will_do, first):
        spans = even_spans(rows.n_rows, n_places)
        sample = ((start, start + (stop - start) // n_places) for start, stop in spans)
        summary = _summer(rows, add, precise)(new_summary(rows.n_terms, rows.size), *sample)
        if _rejects(will_do, summary):
            raise HopelessError


def _rejects(will_do: Callable[[Summary], bool], sample: Summary) -> bool:
    """Return whether a sample is both large and sound enough to judge by, and will not do."""
    return (
        sample.tally[N_ROWS] >= 8 * sample.n_terms
        and np.isfinite(sample.squares.hi).all()
        and not will_do(sample)
    )


class _Parts:
    """Summaries for segments, reused because fresh pages cost more than summing a short one."""

    def __init__(self, n_terms: int, size: int) -> None:
        self._shape = n_terms, size
        self._free: list[Summary] = []

    def empty(self) -> Summary:
        try:
            part = self._free.pop()
        except IndexError:
            part = new_summary(*self._shape)
            touch(part.data)
        else:
            part.tally[:] = part.eps[:] = part.squares.hi[0] = 0.0  # `centre` overwrites the rest
        return part

    def merge(self, total: Summary, part: Summary) -> Summary:
        merge_into(total, part)
        self._free.append(part)
        return total


def _add_in_bands(
    total: Summary, spare: Summary, block: Block, source: Source, start: int, stop: int
) -> None:
    """Do what `add_fast` does, bit for bit, with a band of the Gram matrix for each thread."""
    n_threads, size = get_num_threads(), block.size
    cost = row_start(size, block.n_terms) * min(stop - start, RUN_ROWS)
    n_bands = min(n_threads * -(-cost // (5 * LONGEST * n_threads)), max(cost // SHORTEST, 1))
    bands = triangle_bands(block.n_terms, size, n_bands)

    def sum_bands(row: int, mine: Iterator[tuple[int, int]]) -> None:
        own = None
        for first, last in mine:
            if first > 0:  # `block` takes the first band, and so learns the shifts and the tally
                own = own or new_block(block.n_terms, size, block.capacity, 1, block.gram)
            sum_run(own or block, source, row, min(row + RUN_ROWS, stop), first, last)

    for row in range(start, stop, RUN_ROWS):
        share(functools.partial(sum_bands, row), bands, n_threads)
        add_sums(total, spare, block, source)
