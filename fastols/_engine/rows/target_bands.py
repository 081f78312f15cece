"""Rows with many targets, seen a band of those at a time."""

import itertools
from collections.abc import Callable

import numpy as np

from ..._jit.target import PANEL_ROWS, RUN_ROWS
from ..threads import each, one_thread
from .parts import Part, Rows

_PANEL_CELLS = 1 << 16  # of a band, which stay in the second-level cache
_MOST_TERMS = 32  # with more, it costs too much to repeat the work on X


def target_picker(rows: Rows) -> Callable[[int, int], Rows]:
    """Return a function that gives a view of rows in memory, with a range of their targets."""
    n_terms = rows.n_terms
    features = [part for part in rows.parts if 0 < part.column < n_terms]
    weights = [part for part in rows.parts if part.column == 0]
    targets = [part for part in rows.parts if part.column >= n_terms]
    starts = np.array([part.column - n_terms for part in targets])
    stops = starts + [part.width for part in targets]

    by_width: dict[int, Rows] = {}

    def pick(first: int, last: int) -> Rows:
        if len(targets) > 1 or not rows.source:
            return describe(first, last)
        # Bands of one array and one width differ only in where they start.
        like = by_width.get(last - first) or by_width.setdefault(
            last - first, describe(first, last)
        )
        y = targets[0].values.reshape(rows.n_rows, -1)[:, first:last]
        return like.moved_to(tuple(y if p.column >= n_terms else p.values for p in like.parts))

    def describe(first: int, last: int) -> Rows:
        parts = []
        for index in np.flatnonzero((starts < last) & (stops > first)).tolist():
            part, start = targets[index], targets[index].column - n_terms
            values = part.values.reshape(rows.n_rows, -1)[:, max(first - start, 0) : last - start]
            parts.append(Part(values, n_terms + max(start - first, 0), values.shape[1], part.role))
        return Rows(
            [*features, *parts, *weights], rows.n_rows, n_terms - 1, last - first, rows.drop
        )

    return pick


def cut_targets(n_targets: int, most: int) -> list[tuple[int, int]]:
    """Return the first and the last of bands of about equal width."""
    count = -(-n_targets // most)
    return list(itertools.pairwise(n_targets * i // count for i in range(count + 1)))


def _widest(rows: Rows) -> int:
    return _PANEL_CELLS // min(max(rows.n_rows, 32), PANEL_ROWS)


def splits_by_targets(rows: Rows) -> bool:
    """Return whether the rows are too few to share among threads, and the targets are many.

    A gap in one target drops its row for all, so then they must stay together.
    """
    if rows.size - rows.n_terms <= _PANEL_CELLS // PANEL_ROWS or rows.drop or not rows.source:
        return False
    is_short = rows.n_terms <= _MOST_TERMS and 0 < rows.n_rows <= RUN_ROWS
    return is_short and rows.size - rows.n_terms > _widest(rows)


def each_band(work: Callable[[Rows, int, int], None], rows: Rows, widen: int = 1) -> None:
    """Call `work` with the rows, the first target and the last of each band, on threads.

    Work that keeps less than a panel in cache may `widen` the bands so many times.
    """
    pick = target_picker(rows)

    def work_alone(band: tuple[int, int]) -> None:
        with one_thread():
            work(pick(*band), *band)

    n_targets = rows.size - rows.n_terms
    n_pairs = -(-n_targets // (2 * widen * _widest(rows)))  # so that two threads finish together
    each(work_alone, cut_targets(n_targets, -(-n_targets // (2 * n_pairs))))
