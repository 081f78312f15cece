"""One X against many short series, with a lane for each series."""

import contextlib
import functools
from dataclasses import replace
from typing import Any

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    any_lane,
    is_nan,
    keep_loops_rolled,
    load,
    minimum,
    multiply_add,
    splat,
    store,
    where,
)
from ..._jit.target import FITS
from ..._jit.tracing import Floats, record, traced
from ..driver import regress
from ..memory import NO_FLOATS, Array
from ..rows.block import LOG_WEIGHTS, N_MISSING, N_ROWS, Block, new_block
from ..rows.faults import BadValueError, NoRowsError
from ..rows.formats import Role
from ..rows.panel import fill
from ..rows.parts import Rows
from ..rows.source import Source
from ..segments import READ_COST, spread
from ..solve.elimination import OUT_OF_RANGE, TINY
from .grouped import WIDEST
from .lanes import TALLY, Lanes, solve_lanes
from .outcomes import UNSETTLED, Options, Results, each_alone, entry, write_results
from .spans import fit_stack
from .stack import Stack
from .sweep import new_lanes

_PIECE = 64  # rows that are added up in one go

_LONGEST_IN_LANES = 2048  # rows
_PANEL_CELLS = 1 << 15
_TOGETHER = 1024  # series
_lower_triangle = functools.cache(np.tril_indices)


@record
class Shared:
    """What the series have in common."""

    # A row for each product of two of [1, X - shift] and then each slot of the tally. It holds
    # what each observation adds to that, and last their sum.
    parts: Floats
    shift: Floats
    n_rows: int
    first: int  # observation of positive weight


@traced
def _every(value: Any) -> Any:
    return splat(value, FITS)


@traced
def _vector(at: Any) -> Any:
    return load(at, FITS)


@subroutine
def _dot(out: Floats, vectors: Floats, factors: Floats, count: int) -> None:
    keep_loops_rolled()
    total = _every(0.0)
    for start in range(0, count, _PIECE):
        piece = _every(0.0)
        for i in range(start, minimum(start + _PIECE, count)):
            piece = multiply_add(_vector(vectors + i * FITS), factors[i], piece)
        total += piece
    store(out, total)


@subroutine
def _sum_series(
    lanes: Lanes, at: int, block: Block, shared: Shared, drop: bool, scratch: Floats
) -> None:
    """Fill a vector of lanes from the panel, whose columns are the observations."""
    keep_loops_rolled()
    n_rows, n_terms, stride = shared.n_rows, lanes.size - 1, lanes.stride
    values, squares, present = scratch, scratch + n_rows * FITS, scratch + 2 * n_rows * FITS
    observed, n_products = block.panel + block.stride + at, entry(n_terms, 0)
    shift, row = _vector(observed + shared.first * block.stride), shared.first
    while drop and row < n_rows and any_lane(is_nan(shift)):
        shift, row = where(is_nan(shift), _vector(observed + row * block.stride), shift), row + 1
    shift, probe = where(is_nan(shift), 0.0, shift), _every(0.0)
    store(lanes.shift + n_terms * stride + at, shift)
    for i in range(n_rows):
        value = _vector(observed + i * block.stride) - shift
        probe += value
        store(values + i * FITS, value)
        store(squares + i * FITS, value * value)
    has_gaps = drop and any_lane(is_nan(probe))
    for i in range(n_rows if has_gaps else 0):
        gap = is_nan(_vector(observed + i * block.stride))
        store(present + i * FITS, where(gap, 0.0, 1.0))
        store(values + i * FITS, where(gap, 0.0, _vector(values + i * FITS)))
        store(squares + i * FITS, where(gap, 0.0, _vector(squares + i * FITS)))

    for k in range(n_products + TALLY):
        part = shared.parts + k * (n_rows + 1)
        out = lanes.sums + k * stride if k < n_products else lanes.tally + (k - n_products) * stride
        if has_gaps:
            _dot(out + at, present, part, n_rows)
        else:
            store(out + at, _every(part[n_rows]))
    missing = lanes.tally + N_MISSING * stride + at  # which has counted the complete rows
    store(missing, n_rows - _vector(missing))
    for j in range(n_terms):
        store(lanes.shift + j * stride + at, _every(shared.shift[j]))
        part = shared.parts + entry(j, 0) * (n_rows + 1)
        _dot(lanes.sums + entry(n_terms, j) * stride + at, values, part, n_rows)
    _dot(lanes.sums + entry(n_terms, n_terms) * stride + at, squares, shared.parts, n_rows)


@kernel
def fit_in_lanes(
    results: Results,
    lanes: Lanes,
    block: Block,
    source: Source,
    shared: Shared,
    scratch: Floats,
    first: int,
    last: int,
) -> None:
    """Fill columns `first` to `last`, from a source that has a row for each series."""
    keep_loops_rolled()
    for head in range(first, last, lanes.capacity):
        count = minimum(lanes.capacity, last - head)
        fill(block, source, head, count, block.zeros)
        for at in range(0, count, FITS):
            _sum_series(lanes, at, block, shared, source.drop, scratch)
        solve_lanes(results, head, lanes, count)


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
        lanes = new_lanes(rows, min(last - first, _PANEL_CELLS // rows.n_rows), options)
        block = new_block(across.n_terms, across.size, lanes.capacity, 1, NO_FLOATS)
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
        if rows.is_weighted:  # so that a constant stays zero in a series that lacks a heavy row
            distances = np.where(used, np.abs(terms - shift[:, None]), np.inf)
            shift = terms[np.arange(n_terms), distances.argmin(axis=1)]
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
                regression = regress(
                    _as_targets(some),
                    options.intercept,
                    with_sse=True,
                    precise=options.ridge > 0,  # or taking the penalty off SSE might cancel
                    penalty=options.ridge,
                    literally=True,
                )
                if not regression.status & (OUT_OF_RANGE | TINY):  # each series judges noise alone
                    solved = regression.solution, regression.summary, regression.status
                    write_results(options.results(out), 0, *solved, regression.factored)
                    return
        fit_stack(out, options, some)

    each_alone(fit_some, range(0, stack.n_problems, _TOGETHER))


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
