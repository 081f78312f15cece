"""Cut rows into segments for threads. The cuts depend on the shape alone, never on the threads."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from .._jit.simd import minimum
from .._jit.target import PANEL_ROWS, TILE_HEIGHT
from .._jit.tracing import traced
from .threads import OrderedFold, each, get_num_threads, share

_T = TypeVar("_T")

# Costs are in multiply-adds, of which a core does about 20,000 in a microsecond.
SHORTEST = 2_000_000  # less is not worth handing to another thread
ALONE = 3 * SHORTEST  # less is done before a second thread could pay for itself
PAIRED = 1_000_000  # the same where compiled code hands the work over
LONGEST = 2_000_000_000  # more would keep Ctrl-C waiting
READ_COST = 12  # of moving one value from memory into a panel
_BAND = 16 * TILE_HEIGHT  # the fewest rows of a matrix for one thread

# Segments enough for many threads to finish together: where Python runs between them, and not.
_BALANCED, _FINELY_BALANCED = 64, 256


def segments(n_rows: int, row_cost: int, fewest_rows: int = PANEL_ROWS) -> list[tuple[int, int]]:
    """Return the (start, stop) of segments of whole panels and about equal length."""
    whole = n_rows * row_cost
    # Once two threads have a segment each, more must repay the Python that runs between them.
    cost = min(max(whole // _BALANCED, min(whole // 2, 3 * SHORTEST), SHORTEST), LONGEST)
    count = max(n_rows // max(cost // row_cost, fewest_rows), 1)
    if count > 2:
        count += count % 2
    return even_spans(n_rows, count)


def count_segments(n_rows: int, row_cost: int, fewest_rows: int) -> int:
    """Return how many segments to cut for workers that claim them in compiled code."""
    whole, most = n_rows * row_cost, max(n_rows // fewest_rows, 1)
    count = max(min(2 * whole // PAIRED, _FINELY_BALANCED, most), 1)
    # The commonest numbers of threads divide a power of two, and so finish together.
    return max(1 << count.bit_length() - 1, min(8 * whole // LONGEST, most))


def shortest_segment(n_clusters: int, n_rows: int) -> int:
    """Return the rows that repay a segment's clearing and adding the totals of every cluster."""
    return min(64 * n_clusters, max(4 * n_clusters, n_rows // 8))


def even_spans(n_rows: int, count: int) -> list[tuple[int, int]]:
    edges = sorted({segment_start(n_rows, count, i) for i in range(count + 1)})
    return list(itertools.pairwise(edges))


@traced
def segment_start(n_rows: Any, count: Any, index: Any) -> Any:
    """Return the first row of one of `count` segments of whole panels."""
    n_panels = (n_rows + (PANEL_ROWS - 1)) // PANEL_ROWS
    return minimum(n_panels * index // count * PANEL_ROWS, n_rows)


def triangle_bands(n_terms: int, size: int, count: int) -> list[tuple[int, int]]:
    """Cut the rows of a Gram matrix into at most `count` bands with about as many cells."""
    if count == 1:
        return [(0, size)]
    cells = np.cumsum(np.minimum(np.arange(1, size + 1), n_terms))
    edges = np.searchsorted(cells, cells[-1] * np.arange(1, count) / count)
    return list(itertools.pairwise(sorted({0, *edges.tolist(), size})))


def spread(work: Callable[[int, int], _T], n_rows: int, row_cost: int) -> list[_T]:
    """Return what `work` gives for the start and the stop of each segment, in any order."""
    if n_rows * row_cost < ALONE:
        return [work(0, n_rows)]
    results: list[_T] = []
    each(lambda span: results.append(work(*span)), segments(n_rows, row_cost))
    return results


def fold_segments(
    worker: Callable[[], Callable[[tuple[int, int]], _T]],
    join: Callable[[_T, _T], _T],
    n_rows: int,
    row_cost: int,
    fewest_rows: int = PANEL_ROWS,
) -> _T:
    """Join the results for all segments in order. Each thread gets its function from `worker`."""
    if n_rows * row_cost < ALONE:
        return worker()((0, n_rows))
    fold = OrderedFold(join)

    def run(mine: Iterator[tuple[int, tuple[int, int]]]) -> None:
        work = worker()
        for index, span in mine:
            fold.add(index, work(span))

    share(run, enumerate(segments(n_rows, row_cost, fewest_rows)), get_num_threads())
    return fold.total


def piled(parts: list[_T], size: Callable[[_T], int], unite: Callable[[list[_T]], _T]) -> list[_T]:
    """Unite the parts of a growing total once they have doubled, which keeps the cost linear."""
    return [unite(parts)] if sum(map(size, parts)) >= 2 * size(parts[0]) else parts


def in_bands(finish: Callable[[int, int], object], top: int, bottom: int) -> None:
    """Share out rows `top` to `bottom` among the threads, in whole tiles."""
    if bottom - top > _BAND:
        step = max(TILE_HEIGHT * ((bottom - top) // (8 * TILE_HEIGHT * get_num_threads())), _BAND)
        each(lambda start: finish(start, min(start + step, bottom)), range(top, bottom, step))
    elif bottom > top:
        finish(top, bottom)
