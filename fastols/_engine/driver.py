"""The choice of tier that leads from rows to a regression."""

import contextlib

import numpy as np

from .moments.accumulate import HopelessError, accumulate, check_summary, sums_sparsely
from .moments.algebra import merged, penalised
from .moments.summary import Summary
from .one_call import SmallPlan
from .rows.block import N_MISSING, N_ROWS
from .rows.faults import TOO_FAR_APART, no_usable_rows
from .rows.parts import Rows
from .solve.cholesky import is_safe
from .solve.elimination import FAILED
from .solve.regression import ALWAYS_PRECISE, Regression


def regress(
    rows: Rows,
    intercept: bool,
    *,
    with_sse: bool = False,
    precise: bool = False,
    penalty: float = 0.0,
) -> Regression:
    """Solve `rows` in the fast tier if that keeps ten digits, and otherwise in the precise one.

    Only `with_sse` is SSE accurate for a near-perfect fit, which may take another pass.
    """
    plan = None if penalty else SmallPlan.of(rows)
    if regression := plan and plan.regress(rows.n_rows, intercept, with_sse, precise):
        return regression
    regression = _solve(rows, intercept, precise, penalty)
    if with_sse and not regression.is_out_of_range:
        regression.refine_sse(rows)
    return regression


def _solve(rows: Rows, intercept: bool, precise: bool, penalty: float) -> Regression:
    def solved(summary: Summary, *, factored: bool) -> Regression:
        regression = Regression.of(penalised(summary, penalty), intercept, factored=factored)
        if regression.status & FAILED:
            _check(summary, rows)
        regression.unpenalised = summary if penalty else None
        return regression

    def will_do(sample: Summary) -> bool:
        return bool(penalty) or is_safe(sample, with_targets=False, intercept=intercept)

    summary = None
    if not precise and rows.n_rows > ALWAYS_PRECISE and (penalty or rows.n_rows >= rows.n_terms):
        with contextlib.suppress(HopelessError):
            summary = accumulate(rows, precise=False, will_do=will_do)
            if not (regression := solved(summary, factored=True)).status & FAILED:
                return regression
            del regression  # the precise tier needs its memory
            if not sums_sparsely(rows, precise=False):  # those sums are exact
                summary = None
    regression = solved(summary or accumulate(rows, precise=True), factored=False)
    if regression.status & FAILED:
        raise ValueError(TOO_FAR_APART)
    return regression


def _check(summary: Summary, rows: Rows) -> None:
    if check_summary(summary, rows).tally[N_ROWS] == 0:
        raise no_usable_rows(rows, summary.tally[N_MISSING])


def extended(total: Summary | None, rows: Rows, *, with_targets: bool) -> Summary:
    """Return a new summary of `total` and `rows` together, which ``factor.is_safe`` describes."""

    def with_total(batch: Summary) -> Summary:
        return batch if total is None else merged(total, batch)

    def will_do(batch: Summary) -> bool:
        return is_safe(with_total(batch), with_targets=with_targets)

    plan = SmallPlan.of(rows)
    if total and plan and (result := plan.extend(total, rows.n_rows, with_targets)):
        return result
    if rows.n_rows > ALWAYS_PRECISE:
        with contextlib.suppress(HopelessError):
            batch = check_summary(accumulate(rows, precise=False, will_do=will_do), rows)
            if is_safe(result := with_total(batch), with_targets=with_targets):
                return result
    result = with_total(check_summary(accumulate(rows, precise=True), rows))
    if not np.isfinite(result.squares.hi).all():
        raise ValueError(TOO_FAR_APART)
    return result
