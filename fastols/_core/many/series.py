"""One X against many series. Short ones take a lane each, and the rest share a factorisation."""

import contextlib
import functools
from dataclasses import replace

import numpy as np

from ..._kernels.groups import WIDEST
from ..._kernels.lanes import TALLY
from ..._kernels.results import UNSETTLED, write_results
from ..._kernels.series import Shared, fit_in_lanes
from ..._kernels.summary import LOG_WEIGHTS, N_MISSING, N_ROWS
from ..._kernels.target import FITS
from ..buffers import NO_GRAM, Array, new_block
from ..faults import BadValueError, NoRowsError
from ..rows import Role, Rows
from ..segments import READ_COST, spread
from ..threads import each, get_num_threads, one_thread
from ..tiers import regress
from .spans import fit_stack
from .stack import Stack
from .table import Options, new_lanes

_LONGEST_IN_LANES = 2048  # rows
_PANEL_CELLS = 1 << 15
_TOGETHER = 1024  # series
_lower_triangle = functools.cache(np.tril_indices)


def fit_series(table: Array, options: Options, stack: Stack) -> None:
    """Fit a stack in which only the target differs."""
    rows = stack.problem(0)
    if rows.size > WIDEST or rows.n_rows > _LONGEST_IN_LANES or not (shared := _shared(rows)):
        _fit_together(table, options, stack)
        return
    across = Rows(
        [replace(part, column=1, width=rows.n_rows) for part in stack.targets()],
        stack.n_problems,
        rows.n_rows,
        0,
        rows.drop,
    )

    def fit_span(first: int, last: int) -> None:
        lanes = new_lanes(rows, min(last - first, _PANEL_CELLS // rows.n_rows))
        block = new_block(across.n_terms, across.size, lanes.capacity, 1, NO_GRAM)
        scratch = np.empty(3 * FITS * rows.n_rows)
        for source, *span in across.sources(first, last):
            fit_in_lanes(options.results(table), lanes, block, source, shared, scratch, *span)

    spread(fit_span, stack.n_problems, rows.n_rows * (READ_COST + 2 * rows.size) // 4 + 500)
    if len(unsettled := np.flatnonzero(options.status(table) == UNSETTLED)):
        again = options.new_table(len(unsettled))
        _fit_together(again, options, stack.some(unsettled))
        table[:, unsettled] = again


def _shared(rows: Rows) -> Shared | None:
    """Return what each observation adds to the sums of X, unless there is a bad value."""
    n_terms, terms = rows.n_terms, rows.copy().T[: rows.n_terms]
    complete = ~np.isnan(terms).any(axis=0) if rows.drop else True
    terms = np.where(complete, terms, 0.0)
    weights = terms[0].copy()
    if not (np.isfinite(terms).all() and weights.min() >= 0 < weights.max()):
        return None
    i, j = _lower_triangle(n_terms)
    parts, used = np.zeros((len(i) + TALLY, rows.n_rows + 1)), weights > 0
    products, tally = parts[: len(i), :-1], parts[len(i) :, :-1]
    with np.errstate(all="ignore"):  # the solver declines extreme sums
        shift = np.einsum("ji,i->j", terms, weights / weights.sum())
        terms -= shift[:, None]
        terms[0] = 1.0
        np.multiply(terms[i] * terms[j], weights, out=products)
        tally[N_ROWS], tally[N_MISSING] = used, complete
        np.log(weights, out=tally[LOG_WEIGHTS], where=used)
        parts[:, -1] = parts.sum(axis=1)
    return Shared(parts, shift, rows.n_rows, int(weights.argmax()))


def _fit_together(table: Array, options: Options, stack: Stack) -> None:
    def fit_some(first: int) -> None:
        some, out = stack.some(slice(first, first + _TOGETHER)), table[:, first : first + _TOGETHER]
        if not (stack.drop and _has_gap(some)):
            # The fits that are to blame for an error will show it one by one.
            with contextlib.suppress(BadValueError, NoRowsError):
                rows = _as_targets(some)
                regression = regress(rows, options.intercept, with_sse=True)
                if not regression.is_out_of_range:
                    write_results(
                        options.results(out),
                        0,
                        regression.solution,
                        regression.summary,
                        regression.status,
                    )
                    return
        fit_stack(out, options, some)

    def fit_alone(first: int) -> None:
        with one_thread():
            fit_some(first)

    firsts = range(0, stack.n_problems, _TOGETHER)
    if len(firsts) >= 2 * get_num_threads():
        each(fit_alone, firsts)
    else:
        for first in firsts:
            fit_some(first)


def _as_targets(stack: Stack) -> Rows:
    rows, count = stack.problem(0), stack.n_problems
    parts = [
        replace(whole, array=whole.values.T, width=count) if whole.column > stack.n_cols else one
        for whole, one in zip(stack.parts, rows.parts, strict=True)
    ]
    return Rows(parts, rows.n_rows, stack.n_cols, count, stack.drop)


def _has_gap(stack: Stack) -> bool:
    return any(
        (part.values if part.role is Role.MASK else np.isnan(part.values)).any()
        for part in stack.targets()
    )
