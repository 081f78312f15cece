"""Those among many ridge fits whose penalty is too faint to keep dependent columns apart.

The kernels drop such a column, or keep under ten digits. Each is solved again, as one fit is, and
written back into its table. How such a fit is solved is all in ``penalties/faint.py``.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from .._engine.driver import extended
from .._engine.many.outcomes import CORRECTION, DEPENDENT, DIGITS, EXPONENTS, OK, STATUS, Options
from .._engine.many.windows import Frames, fill_rolling
from .._engine.memory import Array
from .._engine.moments.algebra import decayed
from .._engine.moments.summary import Summary
from .._engine.penalties.ridge import PROMISED_DIGITS, ridge_of_summary
from .._engine.rows.parts import Rows


def are_faint(table: Array, options: Options) -> Any:
    status, digits = options.status(table), table[2 * options.n_terms + DIGITS]
    return (status == DEPENDENT) | ((status == OK) & (digits > 0) & (digits < PROMISED_DIGITS))


def mend_faint(table: Array, options: Options, summary_of: Callable[[int], Summary]) -> None:
    """Mend the table of one target. `summary_of` is given rising numbers of fits."""
    n_terms = options.n_terms
    for fit in np.flatnonzero(are_faint(table, options)).tolist() if options.ridge else ():
        found = ridge_of_summary(summary_of(fit), options.intercept, options.ridge)
        params, (shift, (terms,)) = found.params[0], found.model()
        variance, statistics = table[n_terms + 1 : 2 * n_terms, fit], table[2 * n_terms :, fit]
        table[:n_terms, fit], statistics[STATUS], statistics[DIGITS] = params, OK, found.digits()[0]
        # The correction is what rounding took from the intercept: the exact prediction at the
        # shift, less that of the params.
        at_shift = [(1.0, shift[-1]), (1.0, terms[0]), (-1.0, params[0])]
        at_shift += zip(-params[1:], shift[1:n_terms], strict=True)
        statistics[CORRECTION] = sum(Fraction(a) * Fraction(b) for a, b in at_shift)
        # A column that only the penalty holds adds nothing to the degrees of freedom.
        powers = 2 * statistics[EXPONENTS + 1 : EXPONENTS + n_terms].astype(int)
        with np.errstate(over="ignore", divide="ignore"):
            np.copyto(variance, 1 / np.ldexp(options.ridge, -powers), where=variance == 0)


def summed(rows: Rows, before: Summary | None = None) -> Summary:
    return extended(before, rows, with_sse=True)


def fill_windows(table: Array, options: Options, rows: Rows, frames: Frames) -> None:
    """Do as `fill_rolling` does, and mend. A window that has only grown keeps its sums."""
    fill_rolling(table, options, rows, frames)
    if not options.ridge:
        return
    rows, times = rows.in_memory(), frames.times
    total: Any = None
    start = stop = 0

    def summary_of(fit: int) -> Summary:
        nonlocal total, start, stop
        end = 1 + (int(frames.ends[fit]) if len(frames.ends) else fit)
        first = max(end - frames.length, 0) if frames.starts is None else frames.starts[end - 1]
        if first != start:
            total, start, stop = None, first, first
        if times is None:
            total = summed(rows.take(np.arange(stop, end)), total)
        else:
            for row in range(stop, end):
                if total:
                    elapsed = times[row].item() - times[row - 1].item()
                    total = decayed(total, 0.5 ** (elapsed / frames.halflife))
                total = summed(rows.take(np.array([row])), total)
        stop = end
        return total

    mend_faint(table, options, summary_of)
