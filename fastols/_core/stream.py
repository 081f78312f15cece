"""Add a batch of rows to a running summary, in a tier that will never need them again."""

import contextlib

import numpy as np

from .._kernels.summary import Summary
from .accumulate import HopelessError, accumulate
from .algebra import merged
from .factor import is_safe
from .faults import TOO_FAR_APART, check_summary
from .regression import ALWAYS_PRECISE
from .rows import Rows
from .small import SmallPlan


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
