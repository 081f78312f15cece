"""The one way from rows to a regression, or to a longer summary: the choice of tier.

Rows are summed and solved in float64 if `_solve_fast` finds that this keeps ten digits. Otherwise
they are summed again: with substitutes for the weak columns if that will do, or else in two words.
A small problem takes one compiled call for each tier that it tries. A large one is summed on
threads first.
"""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._jit.decorator import kernel
from .._jit.simd import absolute, call, clear, keep_loops_rolled, ldexp, padded, where
from .._jit.tracing import Floats, traced
from .memory import NO_FLOATS, scratch, touch
from .moments.accumulate import (
    HopelessError,
    accumulate,
    fast_adder,
    fewest_shared,
    shares_precisely,
    sums_sparsely,
)
from .moments.algebra import copied, merged, penalised
from .moments.one_row import with_row
from .moments.precise_tier import add_precise, add_singly
from .moments.summary import Summary
from .rows.block import N_MISSING, N_ROWS, Block, block_in, block_length
from .rows.evaluate import add_residual_squares, residual_squares
from .rows.faults import TOO_FAR_APART, no_usable_rows, raise_first_fault
from .rows.parts import Rows
from .rows.source import Source
from .solve.cholesky import (
    PIVOT_FLOOR,
    THREADED,
    Work,
    allowed_gain,
    eliminate,
    factorise,
    load_work,
    new_work,
    targets_clear,
    unload_work,
)
from .solve.elimination import (
    CANCELLED,
    FAILED,
    TINY,
    all_at_once,
    load_scatter,
    solve,
    solve_precisely,
)
from .solve.noise import clear_noise
from .solve.regression import Regression, centred_model
from .solve.solution import Solution, new_solution
from .uneven_weights import spare_light_features
from .weak_columns import regress_with_substitutes

ALWAYS_PRECISE = 64  # so few rows, of so few targets, cost next to nothing in the precise tier
_RIDGE_GAIN = 100.0  # times the usual
_SINGLY = 3  # so few rows of a stream are merged one at a time

# Bits of a task. Sums that are left UNSOLVED must serve any fit that may be asked of them later.
_INTERCEPT, _LITERALLY, _WITH_SSE, _UNSOLVED = 1, 2, 4, 8

# The factorisations that `_solve_fast` may need: of the scatter, and of that less a margin.
_START, _FACTOR, _MARGIN = 0, -1, -2

_NO_SOLUTION = Solution(NO_FLOATS, 0, 0)


def regress(
    rows: Rows,
    intercept: bool,
    *,
    with_sse: bool = False,
    precise: bool = False,
    penalty: float = 0.0,
    literally: bool = False,
) -> Regression:
    """Return the regression of `rows`, with any ridge `penalty`.

    Only `with_sse` is SSE accurate for a near-perfect fit, which may take another pass. Columns of
    noise are dropped, unless all are to be taken `literally`.
    """
    n_rows = 0 if precise or (rows.n_rows < rows.n_terms and not penalty) else rows.n_rows
    attempt = _in_one_call if _is_small(rows) and not penalty else _on_threads
    task = _INTERCEPT * intercept + _WITH_SSE * with_sse + _LITERALLY * literally
    return _drive(attempt, n_rows, rows, task, None, penalty)


def extended(total: Summary | None, rows: Rows, *, with_sse: bool) -> Summary:
    """Return a new summary of `total` and `rows`, from which every fit keeps ten digits.

    That stays true when such summaries are merged or decay, and for any subset of the columns.
    """
    if rows.n_rows == 1 and total and rows.source and (summary := with_row(total, rows.source)):
        return summary
    attempt = _in_one_call if _is_small(rows) else _on_threads
    task = _UNSOLVED | _WITH_SSE if with_sse else _UNSOLVED
    summary = _drive(attempt, rows.n_rows, rows, task, total).summary
    if rows.is_weighted:
        spare_light_features(summary, rows)
    return summary


def regress_summary(
    summary: Summary, intercept: bool, *, with_sse: bool = False, literally: bool = False
) -> Regression:
    """Return the regression of rows that are gone, so that only the solve can change its tier."""

    def attempt(precise: bool, rows: None, task: int, *_: object) -> Regression | None:
        regression = _solved(precise, summary, task)
        is_poor = regression.status & (FAILED | CANCELLED if with_sse else FAILED)
        return None if is_poor and not precise else regression

    task = _INTERCEPT * intercept + _LITERALLY * literally
    return _drive(attempt, summary.tally[N_ROWS], None, task, summary)


def regress_roughly(rows: Rows, gain: float) -> Regression:
    """Fit through the origin in float64, for a caller that will refine away so large a `gain`."""
    return _factored(False, accumulate(rows, precise=False), 0, gain)


def _drive(
    attempt: Callable[..., Regression | None],
    n_rows: float,
    rows: Rows | None,
    task: int,
    total: Summary | None = None,
    penalty: float = 0.0,
) -> Regression:
    """Try the fast tier, if there are enough rows to gain from it, and then the precise one."""
    shape = rows or total
    is_long = n_rows > ALWAYS_PRECISE or (
        shape and shape.size - shape.n_terms > ALWAYS_PRECISE and n_rows > shape.n_terms
    )
    if is_long and (regression := attempt(False, rows, task, total, penalty)):
        return regression
    if regression := attempt(True, rows, task, total, penalty):
        return regression
    raise ValueError(TOO_FAR_APART)


@traced
def _height(work: Work, task: Any, step: Any) -> Any:
    """Return the rows of the work matrix that a factorisation covers."""
    tested = where(task >= (_UNSOLVED | _WITH_SSE), work.identity, work.n_cols)
    return where(step < _FACTOR, tested, work.identity + work.n_cols)


@kernel
def _solve_fast(
    solution: Solution, summary: Summary, work: Work, task: int, gain: float, step: int, alone: bool
) -> int:
    """Solve in float64 and return a status, which is FAILED unless that keeps ten digits.

    It does if the scatter stays positive definite after each column's reach, over the allowed
    `gain` (0 for the usual one), is taken off the diagonal. The inverse usually proves this without
    a second factorisation. Unless `alone`, each factorisation is left to the caller's threads:
    this returns its step, which is negative, and goes on when it is called again with that.
    """
    intercept, solves = task & _INTERCEPT != 0, task & _UNSOLVED == 0
    gain = gain if gain > 0.0 else allowed_gain(summary, intercept)
    while True:
        if step == _START:
            step = _FACTOR if solves else _MARGIN
            load_work(work, summary, 0.0 if solves else 1 / gain, 0.0 if solves else PIVOT_FLOOR)
        elif step == _FACTOR and not unload_work(solution, work, summary) <= gain:
            step = _MARGIN
            load_work(work, summary, 1 / gain, 1 / gain)
        elif solves:
            return solve(solution, summary, intercept, True, all_at_once(solution))
        else:
            return 0 if targets_clear(work, summary, _height(work, task, step)) else FAILED
        if not alone:
            return step
        if not eliminate(work, 0, work.n_cols, 0, _height(work, task, step)):
            return FAILED


def _solved(precise: bool, summary: Summary, task: int, rows: Rows | None = None) -> Regression:
    return _without_noise(_factored(precise, summary, task), task, rows)


def _without_noise(regression: Regression, task: int, rows: Rows | None) -> Regression:
    original = regression.summary
    while regression.status & (TINY | FAILED) == TINY and not task & _LITERALLY:
        if rows and rows.is_weighted and regression.summary is original:
            spare_light_features(original, rows)
        if not clear_noise(summary := copied(regression.summary), regression.solution):
            break
        regression = _factored(not regression.factored, summary, task)
        regression.original = original
    return regression


def _factored(precise: bool, summary: Summary, task: int, gain: float = 0.0) -> Regression:
    shape, intercept = (summary.n_terms, summary.size), bool(task & _INTERCEPT)
    if precise and task & _UNSOLVED:
        status = 0 if np.isfinite(summary.squares.hi).all() else FAILED
        return Regression(summary, _NO_SOLUTION, status, intercept, False)
    if precise:
        return Regression(summary, *solve_precisely(summary, intercept), intercept, False)
    solution, work = _NO_SOLUTION if task & _UNSOLVED else new_solution(*shape), new_work(*shape)
    touch(work.data)
    go_on = functools.partial(_solve_fast, solution, summary, work, task, gain)
    status = go_on(_START, work.n_cols < THREADED)
    while status < 0:
        status = go_on(status, False) if factorise(work, _height(work, task, status)) else FAILED
    return Regression(summary, solution, status, intercept, True)


def _on_threads(
    precise: bool, rows: Rows, task: int, total: Summary | None, penalty: float
) -> Regression | None:
    rough: Summary | None = None
    regression: Regression | None = None

    def joined(batch: Summary) -> Summary:
        return penalised(batch if total is None else merged(total, batch), penalty)

    def will_do(sample: Summary) -> bool:
        nonlocal rough
        rough, test = sample, task if task & _UNSOLVED else task & _INTERCEPT | _UNSOLVED
        return not _solved(False, joined(sample), test).status

    if rows.n_rows == 0:
        raise no_usable_rows(rows)
    with contextlib.suppress(HopelessError):
        batch = accumulate(rows, precise=precise, will_do=None if precise or penalty else will_do)
        rough = joined(batch)
        if penalty and not precise:
            regression = _with_penalty(rough, task)
        else:
            regression = _solved(precise, rough, task, rows)
        if regression.status & FAILED and not precise and sums_sparsely(rows, precise=False):
            regression = _solved(True, rough, task, rows)  # those sums are exact
        if regression.status & FAILED:
            _blame(batch, rows, task)
            regression = None
        elif penalty:
            regression.original = batch
    if not regression and rough and not precise and not task & (_UNSOLVED | _LITERALLY):
        regression = regress_with_substitutes(rows, rough, bool(task & _INTERCEPT), penalty)
    if not regression:
        return None
    if task & _WITH_SSE and regression.status & CANCELLED and not regression.is_out_of_range:
        sse = residual_squares(regression.model(), rows)
        regression.sse[:] = np.ldexp(sse, -2 * regression.exponent[rows.n_terms :])
        regression.status &= ~CANCELLED
    return regression


def _with_penalty(summary: Summary, task: int) -> Regression:
    """Solve in float64 for coefficients alone, which often stand more gain than variances do."""
    gain = _RIDGE_GAIN * allowed_gain(summary, bool(task & _INTERCEPT))
    regression = _factored(False, summary, task, gain)
    if regression.status & FAILED or (regression.digits(gain) >= 10).all():
        return regression
    return _factored(False, summary, task)


def _blame(summary: Summary, rows: Rows, task: int) -> None:
    """Raise if it was the rows that failed, rather than the tier."""
    if not math.isfinite(summary.squares.hi.sum()):
        raise_first_fault(rows)
    if summary.tally[N_ROWS] == 0 and not task & _UNSOLVED:
        raise no_usable_rows(rows, summary.tally[N_MISSING])


# Problems so small that the calls would cost more than the work


def _is_small(rows: Rows) -> bool:
    return rows.source is not None and 0 < rows.n_rows < _limits(rows.n_terms, rows.size)[0]


@functools.lru_cache(maxsize=256)
def _limits(n_terms: int, size: int) -> tuple[int, int, int, int]:
    """Return the rows that are too many, and the floats of a summary, a solution and scratch."""
    most_rows = fewest_shared(n_terms, size)
    room = block_length(n_terms, size, most_rows, 2) + _spare_length(n_terms, size, True)
    lengths = Summary.floats_needed(n_terms, size), Solution.floats_needed(n_terms, size)
    return most_rows, *lengths, room


def _in_one_call(
    precise: bool, rows: Rows, task: int, total: Summary | None, penalty: float
) -> Regression | None:
    n_rows, n_terms, size, source = rows.n_rows, rows.n_terms, rows.size, rows.source
    assert source
    if precise and n_rows > ALWAYS_PRECISE and shares_precisely(rows):
        return _on_threads(precise, rows, task, total, penalty)
    _, summary_floats, solution_floats, room_floats = _limits(n_terms, size)
    summary = Summary(
        np.zeros(summary_floats) if total is None else total.data.copy(), n_terms, size
    )
    solution = (
        _NO_SOLUTION if task & _UNSOLVED else Solution(np.zeros(solution_floats), n_terms, size)
    )
    room = scratch(room_floats)
    if precise:
        add = add_singly if n_rows <= _SINGLY and task & _UNSOLVED else add_precise
        status = _run_precisely(solution, summary, room, source, n_rows, task, add.address)
    else:
        adder = fast_adder(rows).address
        status = _run_fast(solution, summary, room, source, n_rows, task, adder)
    regression = Regression(summary, solution, status, task & _INTERCEPT > 0, not precise)
    if not status:
        return regression
    if status & FAILED and not precise:
        return None
    regression = _without_noise(regression, task, rows)
    if regression.status & FAILED:
        if precise:
            _blame(summary, rows, task)
        return None
    if regression.status & CANCELLED and task & _WITH_SSE:
        _refine_sse(regression.solution, regression.summary, room, source, n_rows)
        regression.status &= ~CANCELLED
    return regression


def _spare_length(n_terms: Any, size: Any, with_work: bool) -> Any:
    work = Work(None, n_terms - 1, size - n_terms).floats_needed if with_work else 0
    return padded(Summary.floats_needed(n_terms, size)) + work


def _lay_out(room: Any, source: Source, n_rows: Any, words: int) -> tuple[Block, Summary, Work]:
    block, rest = block_in(room, source, n_rows, words)
    n_terms, size = block.n_terms, block.size
    clear(rest, _spare_length(n_terms, size, words == 1))
    work = Work(rest + _spare_length(n_terms, size, False), n_terms - 1, size - n_terms)
    return block, Summary(rest, n_terms, size), work


_lay_out_fast = traced(functools.partial(_lay_out, words=1))
_lay_out_precise = traced(functools.partial(_lay_out, words=2))


@kernel
def _run_fast(
    solution: Solution,
    summary: Summary,
    room: Floats,
    source: Source,
    n_rows: int,
    task: int,
    adder: int,
) -> int:
    """Add the rows to `summary` with the kernel at `adder`, and do as `_solve_fast` does."""
    block, spare, work = _lay_out_fast(room, source, n_rows)
    call(adder, summary, spare, block, source, 0, n_rows)
    return _solve_fast(solution, summary, work, task, 0.0, _START, True)


@kernel
def _run_precisely(
    solution: Solution,
    summary: Summary,
    room: Floats,
    source: Source,
    n_rows: int,
    task: int,
    adder: int,
) -> int:
    """Do the same in the precise tier."""
    keep_loops_rolled()
    block, spare, _ = _lay_out_precise(room, source, n_rows)
    call(adder, summary, spare, block, source, 0, n_rows)
    if task & _UNSOLVED == 0:
        load_scatter(solution, summary)
        return solve(solution, summary, task & _INTERCEPT != 0, False, all_at_once(solution))
    check = 0.0
    for j in range(block.size):
        check += absolute(summary.squares.hi[j])
    return 0 if check < math.inf else FAILED


@kernel
def _refine_sse(
    solution: Solution, summary: Summary, room: Floats, source: Source, n_rows: int
) -> None:
    """Take the SSE of what `_run_fast` solved from the residuals."""
    keep_loops_rolled()
    block, spare, _ = _lay_out_fast(room, source, n_rows)
    shift, terms, sse = spare.data, spare.data + block.size, solution.pivot.hi
    centred_model(shift, terms, solution, summary)
    for j in range(block.n_terms, block.size):
        sse[j] = 0.0
    add_residual_squares(sse + block.n_terms, block, source, shift, terms, 0, n_rows)
    for j in range(block.n_terms, block.size):
        sse[j] = ldexp(sse[j], -2.0 * summary.exponent[j])
