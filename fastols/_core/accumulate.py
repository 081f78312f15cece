"""Sum rows into a summary, on as many threads as pay. The bits never depend on how many."""

import itertools
import threading
from collections.abc import Iterator

import numpy as np

from .._kernels.block import Block, absorb
from .._kernels.fast import add_fast, sum_run
from .._kernels.precise import add_precise
from .._kernels.read import Source
from .._kernels.summary import MERGE_SCRATCH, Summary, merge
from .._kernels.sums import add_line
from .._kernels.target import LINE, PANEL_ROWS, RUN_ROWS
from .buffers import new_block, new_summary
from .memory import require_gram
from .rows import Rows
from .segments import LONGEST, READ_COST, SHORTEST, segments
from .threads import get_num_threads, share

_PRECISE_COST = 5

# Folding a segment into the total costs as much as a hundred rows.
_FEWEST_ROWS = 4096

# With more terms than this, threads always share one Gram matrix and split its rows.
_WIDE = 800

# With fewer terms than this they never do, since each would have to read all the input.
_NARROW = 100


def row_cost(n_terms: int, size: int) -> int:
    """Return the cost of one row in the fast tier."""
    return size * (n_terms // 2 + READ_COST)


def accumulate(rows: Rows, *, precise: bool) -> Summary:
    """Return the summary of `rows`, summed in the fast tier or the precise one."""
    n_rows, n_terms, size = rows.n_rows, rows.n_terms, rows.size
    cost = row_cost(n_terms, size) * (_PRECISE_COST if precise else 1)
    add = (
        add_precise
        if precise
        else _add_line
        if size == 3 and n_rows > PANEL_ROWS and rows.is_line
        else add_fast
    )
    if n_rows * cost < 2 * SHORTEST:
        total, block = new_summary(n_terms, size), new_block(n_terms, size, n_rows, 1 + precise)
        add(
            total,
            new_summary(n_terms, size) if n_rows > PANEL_ROWS else total,
            block,
            rows.source,
            0,
            n_rows,
        )
        return total

    n_threads = min(get_num_threads(), require_gram(n_terms, size, n_rows))
    spans = segments(
        n_rows,
        cost,
        PANEL_ROWS if precise else RUN_ROWS * 3 // 4 if n_terms > _WIDE else _FEWEST_ROWS,
    )
    total = _OrderedTotal(n_terms, size)

    def sum_segments(mine: Iterator[tuple[int, tuple[int, int]]]) -> None:
        block, spare = new_block(n_terms, size, n_rows, 1 + precise), new_summary(n_terms, size)
        for index, (start, stop) in mine:
            part = total.empty_part()
            add(part, spare, block, rows.source, start, stop)
            total.add(index, part)

    if not precise and (n_terms > _WIDE or (n_terms > _NARROW and len(spans) < 2 * n_threads)):
        add, n_threads = _add_in_bands, 1
    share(sum_segments, enumerate(spans), n_threads)
    return total.summary


def merge_into(total: Summary, other: Summary) -> None:
    """Add the rows of `other` to `total`."""
    merge(total, other, np.empty(MERGE_SCRATCH * total.size))


class _OrderedTotal:
    """Merges the summaries of segments in row order, whatever order they arrive in."""

    summary: Summary

    def __init__(self, n_terms: int, size: int) -> None:
        self._shape, self._lock = (n_terms, size), threading.Lock()
        self._next = 0
        self._early: dict[int, Summary] = {}
        self._free: list[Summary] = []  # fresh pages cost more than summing a short segment

    def empty_part(self) -> Summary:
        try:
            part = self._free.pop()
        except IndexError:
            return new_summary(*self._shape)
        part.tally[:] = 0.0
        return part

    def add(self, index: int, part: Summary) -> None:
        self._early[index] = part
        # A thread that finds the lock taken moves on. The holder looks again once it lets go.
        while self._next in self._early and self._lock.acquire(blocking=False):
            try:
                if (ready := self._early.pop(self._next, None)) is None:
                    continue
                if self._next == 0:
                    self.summary = ready
                else:
                    merge_into(self.summary, ready)
                    self._free.append(ready)
                self._next += 1
            finally:
                self._lock.release()


def _add_line(
    total: Summary, spare: Summary, block: Block, source: Source, start: int, stop: int
) -> None:
    whole = stop - (stop - start) % LINE
    add_line(total, spare, block, source, start, whole)
    if whole < stop:
        add_fast(total, spare, block, source, whole, stop)


def _add_in_bands(
    total: Summary, spare: Summary, block: Block, source: Source, start: int, stop: int
) -> None:
    """Do what `add_fast` does, bit for bit, with a band of the Gram matrix for each thread."""
    n_threads, size = get_num_threads(), block.size
    products = np.cumsum(np.minimum(np.arange(1, size + 1), block.n_terms))
    cost = int(products[-1]) * min(stop - start, RUN_ROWS)
    n_bands = min(n_threads * -(-cost // (5 * LONGEST * n_threads)), max(cost // SHORTEST, 1))
    edges = np.unique(
        [0, *np.searchsorted(products, products[-1] * np.arange(1, n_bands) / n_bands), size]
    )

    def sum_bands(mine: Iterator[tuple[int, int]]) -> None:
        own = None
        for first, last in mine:
            if first > 0:  # `block` takes the first band, and so learns the shifts and the tally
                own = own or new_block(block.n_terms, size, block.capacity, 1, block.gram)
            sum_run(own or block, source, row, min(row + RUN_ROWS, stop), first, last)

    for row in range(start, stop, RUN_ROWS):
        share(sum_bands, itertools.pairwise(edges.tolist()), n_threads)
        absorb(total, spare, block, source)
