"""Fits by group."""

import itertools

import numpy as np

from ..._kernels.groups import (
    WIDEST,
    Bins,
    finish_bins,
    floats_per_group,
    scatter_adder,
    solve_groups,
)
from ..._kernels.results import UNSETTLED
from ..buffers import NO_GRAM, Array, aligned_zeros, new_block
from ..codes import Codes, recode, sorted_rows
from ..memory import require
from ..rows import Rows
from ..segments import spread
from ..threads import each
from .spans import fit_ragged
from .table import Options, new_lanes, solve_cost

_MOST_SEGMENTS = 16
_SHORTEST_SEGMENT = 1 << 15  # rows
_GATHERED_CELLS = 1 << 21  # the most that are copied at once, unless one group has more


def fit_groups(table: Array, options: Options, rows: Rows, codes: Codes) -> None:
    """Fill a column for each code. Rows whose code is -1 are left out."""
    n_groups = table.shape[1]
    if rows.size > WIDEST:
        _fit_sorted(table, options, rows, codes)
        return
    _fit_scattered(table, options, rows, codes)
    if len(unsettled := np.flatnonzero(options.status(table) == UNSETTLED)):
        places, again = np.full(n_groups + 1, -1), options.new_table(len(unsettled))
        places[unsettled + 1] = np.arange(len(unsettled))
        _fit_sorted(again, options, rows, recode(codes, places, -1))
        table[:, unsettled] = again


def _fit_scattered(table: Array, options: Options, rows: Rows, codes: Codes) -> None:
    """Sum each segment of rows into bins of its own, and join those for the lanes."""
    n_rows, n_groups, size = rows.n_rows, table.shape[1], rows.size
    tallied = rows.drop or rows.is_weighted
    # Clearing and joining a segment's bins takes as long as summing a few rows for each group.
    pairs = min(
        n_rows // (2 * _SHORTEST_SEGMENT), n_rows // (4 * n_groups), n_rows // (200 * n_groups) + 1
    )
    n_segments = min(max(2 * pairs, 1), _MOST_SEGMENTS)
    lengths = [n_groups * length for length in floats_per_group(size)]
    require(n_segments * lengths[0], f"The sums of {n_groups:,} groups")
    buffers = [aligned_zeros(n_segments * length) for length in lengths]
    edges = [n_rows * i // n_segments for i in range(n_segments + 1)]

    def sum_segment(task: tuple[int, tuple[int, int]]) -> None:
        index, span = task
        bins = Bins(
            *(buffer[index * length :] for buffer, length in zip(buffers, lengths, strict=True))
        )
        block, add = new_block(rows.n_terms, size, n_rows, 1, NO_GRAM), scatter_adder(size, tallied)
        if sum(add(bins, codes, block, *stretch) for stretch in rows.sources(*span)):
            finish_bins(bins, size, n_groups)

    def solve(first: int, last: int) -> None:
        lanes = new_lanes(rows, min(last - first, 64))
        solve_groups(
            options.results(table),
            lanes,
            Bins(*buffers),
            n_segments,
            n_groups,
            tallied,
            first,
            last,
        )

    each(sum_segment, enumerate(itertools.pairwise(edges)))
    spread(solve, n_groups, solve_cost(size) + 20 * n_segments * size * size)


def _fit_sorted(table: Array, options: Options, rows: Rows, codes: Codes) -> None:
    """Copy the rows of some groups at a time, in order, and fit each group's span of them."""
    (order, edges), rows = sorted_rows(codes, table.shape[1]), rows.in_memory()
    marks = np.arange(0, edges[-1], max(_GATHERED_CELLS // rows.size, 1))
    cuts = np.unique([0, *np.searchsorted(edges, marks), table.shape[1]]).tolist()
    for first, last in itertools.pairwise(cuts):
        some = rows.take(order[edges[first] : edges[last]])
        fit_ragged(table[:, first:last], options, some, edges[first : last + 1] - edges[first])
