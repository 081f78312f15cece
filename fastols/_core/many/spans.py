"""Fits that each have their own consecutive rows: stacks of problems, and sorted groups."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..._kernels.source import ADDRESS, PART_SIZE
from ..._kernels.spans import Spans, fit_spans
from ..accumulate import row_cost
from ..buffers import Array, new_block
from ..codes import Codes
from ..rows import Rows
from ..segments import ALONE, LONGEST, SHORTEST
from ..threads import get_num_threads, share
from .stack import Stack
from .table import Options, new_lanes, new_precise, solve_cost

_SPAN_COST = 8000  # of starting and ending the sums of one fit
_MOST_LANES = 64


def fit_ragged(table: Array, options: Options, rows: Rows, edges: Codes) -> None:
    """Fit the rows between each edge and the next."""
    _fit(table, options, rows, edges, 1, [0] * len(rows.parts), np.diff(edges))


def fit_stack(table: Array, options: Options, stack: Stack) -> None:
    """Fit each problem on its own."""
    rows, steps = stack.problem(0), stack.steps
    lengths = np.full(table.shape[1], rows.n_rows)
    _fit(table, options, rows, np.array([0, rows.n_rows], np.int64), 0, steps, lengths)


def _fit(
    table: Array,
    options: Options,
    rows: Rows,
    edges: Codes,
    edge_step: int,
    steps: Sequence[int],
    lengths: Codes,
) -> None:
    ((source, _, _),), results = rows.sources(0, rows.n_rows), options.results(table)
    parts = source.parts
    spans = Spans(edges, edge_step, parts[ADDRESS::PART_SIZE].copy(), np.array(steps, np.int64))
    costs = np.cumsum(
        lengths * row_cost(rows.n_terms, rows.size) + _SPAN_COST + solve_cost(rows.size)
    )
    if len(costs) == 0:
        return
    cuts = {0, len(costs)}
    if (whole := int(costs[-1])) > ALONE:
        step = min(max(whole // 64, SHORTEST), LONGEST)
        cuts.update((costs.searchsorted(range(step, whole, step)) + 1).tolist())
    longest = max(int(lengths.max()), 1)

    def run(mine: Iterator[tuple[int, int]]) -> None:
        lanes, work = new_lanes(rows, min(len(costs), _MOST_LANES)), new_precise(rows, longest)
        block = new_block(rows.n_terms, rows.size, longest)
        own = replace(source, parts=parts.copy())
        for first, last in mine:
            fit_spans(results, lanes, block, work, own, spans, first, last)

    share(run, itertools.pairwise(sorted(cuts)), get_num_threads())
