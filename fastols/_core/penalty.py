"""Ridge regression as least squares: on a summary, and on rows with far more columns."""

import math
from dataclasses import replace

import numpy as np

from .._kernels.summary import N_ROWS, NO_EXPONENT, Summary
from .algebra import merged
from .buffers import new_summary
from .rows import Part, Rows


def penalised(summary: Summary, penalty: float) -> Summary:
    """Return the summary with `penalty` added to each feature's sum of squares."""
    if not penalty or not summary.tally[N_ROWS]:
        return summary
    n_terms, power = summary.n_terms, math.frexp(penalty)[1] // 2
    extra = new_summary(n_terms, summary.size)  # of no weight, so that the means stay
    extra.tally[N_ROWS], extra.exponent[:] = math.ulp(0.0), NO_EXPONENT
    extra.exponent[0], extra.exponent[1:n_terms] = summary.exponent[0], power
    extra.squares.hi[1:n_terms] = math.ldexp(penalty, -2 * power)
    total = merged(summary, extra)
    total.eps[:] = 0.0  # a penalty keeps even dependent columns apart
    return total


def with_slack(rows: Rows, penalty: float) -> Rows:
    """Give each row a feature of its own. The fit of least norm is then the ridge fit."""
    rows, n_rows, n_terms = rows.in_memory(), rows.n_rows, rows.n_terms
    weights = rows.weights()
    slack = math.sqrt(penalty) / np.sqrt(np.where(weights > 0, weights, np.inf))
    features = [part for part in rows.parts if 0 < part.column < n_terms]
    others = [
        replace(part, column=part.column and part.column + n_rows)
        for part in rows.parts
        if part not in features
    ]
    parts = [*map(_doubled, features), Part(np.diag(slack), n_terms, n_rows), *others]
    return Rows(parts, n_rows, n_terms - 1 + n_rows, rows.size - n_terms, rows.drop, rows.labels)


def _doubled(part: Part) -> Part:
    """Return float32 as float64, or the rank rule would take the penalty for rounding."""
    is_single = part.values.dtype.str[1:] == "f4"
    return replace(part, array=part.values.astype(np.float64)) if is_single else part
