"""Fits that each have their own consecutive rows: stacks of problems, and one X for many y."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..._kernels.results import write_results
from ..._kernels.source import ADDRESS, PART_SIZE
from ..._kernels.spans import Spans, fit_spans
from ..accumulate import row_cost
from ..buffers import new_block
from ..codes import Codes
from ..faults import BadValueError, NoRowsError
from ..regression import regress
from ..rows import Role, Rows
from ..segments import ALONE, LONGEST, SHORTEST
from ..threads import each, get_num_threads, one_thread, share
from .table import Array, Options, new_lanes, new_precise, solve_cost

_SPAN_COST = 8000  # of starting and ending the sums of one fit
_MOST_LANES = 64
_SHARED_TARGETS = 512


def fit_ragged(table: Array, options: Options, rows: Rows, edges: Codes) -> None:
    """Fit the rows between each edge and the next."""
    _fit(table, options, rows, edges, 1, [0] * len(rows.parts), np.diff(edges))


def fit_stack(table: Array, options: Options, rows: Rows, steps: Sequence[int]) -> None:
    """Fit `rows`, and then the problems whose parts each lie so many bytes after the last."""
    lengths = np.broadcast_to(rows.n_rows, table.shape[1])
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
    parts = np.frombuffer(source.parts, np.int64)
    spans = Spans(edges, edge_step, parts[ADDRESS::PART_SIZE].copy(), np.array(steps, np.int64))
    costs = np.cumsum(
        lengths * row_cost(rows.n_terms, rows.size) + _SPAN_COST + solve_cost(rows.size)
    )
    if len(costs) == 0:
        return
    step = min(max(int(costs[-1]) // 64, SHORTEST), LONGEST) if costs[-1] > ALONE else ALONE
    cuts = np.unique([0, *np.searchsorted(costs, np.arange(step, costs[-1], step)) + 1, len(costs)])
    longest = max(int(lengths.max()), 1)

    def run(mine: Iterator[tuple[int, int]]) -> None:
        lanes, work = new_lanes(rows, min(len(costs), _MOST_LANES)), new_precise(rows, longest)
        block, own = (
            new_block(rows.n_terms, rows.size, longest),
            replace(source, parts=parts.copy()),
        )
        for first, last in mine:
            fit_spans(results, lanes, block, work, own, spans, first, last)

    share(run, zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True), get_num_threads())


def fit_series(table: Array, options: Options, rows: Rows, steps: Sequence[int]) -> None:
    """Do as `fit_stack` does where only y moves. Series without gaps share the work on X."""
    results, n_fits = options.results(table), table.shape[1]

    def some(first: int, count: int) -> Rows:
        parts = [
            replace(part, array=_columns(part.values, step, first, count), width=count)
            if step
            else part
            for part, step in zip(rows.parts, steps, strict=True)
        ]
        return Rows(parts, rows.n_rows, rows.n_terms - 1, count, rows.drop)

    def fit_together(first: int) -> None:
        together = some(first, count := min(_SHARED_TARGETS, n_fits - first))
        if not (rows.drop and _has_gap(together)):
            try:
                regression = regress(together, options.intercept)
                regression.refine_sse(together)
                if not regression.is_out_of_range:
                    write_results(
                        results, first, regression.solution, regression.summary, regression.status
                    )
                    return
            except (BadValueError, NoRowsError):
                pass  # the fits that are to blame show it one by one
        fit_stack(table[:, first : first + count], options, some(first, 1), steps)

    def fit_alone(first: int) -> None:
        with one_thread():
            fit_together(first)

    firsts = range(0, n_fits, _SHARED_TARGETS)
    if len(firsts) < 2 * get_num_threads():
        for first in firsts:
            fit_together(first)
    else:
        each(fit_alone, firsts)


def _columns(first_series: Array, step: int, first: int, count: int) -> Array:
    """Return `count` series from `first` on, given the one that starts their array."""
    shape, strides = (len(first_series), first + count), (first_series.strides[0], step)
    return np.lib.stride_tricks.as_strided(first_series, shape, strides, writeable=False)[:, first:]


def _has_gap(rows: Rows) -> bool:
    targets = (part for part in rows.parts if part.column >= rows.n_terms)
    return any(
        np.any(part.values) if part.role is Role.MASK else np.isnan(part.values).any()
        for part in targets
    )
