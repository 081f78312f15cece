"""Columns in the orthonormal basis that the terms give when they are taken in order."""

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled, minimum, sqrt
from ..._jit.tracing import Floats
from ..._jit.twofold import Twofolds, dot
from ..memory import Array
from ..moments.summary import Summary
from .regression import Regression
from .solution import Solution


@kernel
def write_projections(
    out: Floats, spare: Twofolds, solution: Solution, summary: Summary, start: int, first: int
) -> None:
    """Write a row for each column from `first` on, with an entry for each term from `start` on.

    `out` starts as zeros, `spare` has room for one number, and `start` is at least 1.
    """
    keep_loops_rolled()
    n_terms = summary.n_terms
    for i in range(first, summary.size):
        row, crossed = out + (i - first) * (n_terms - start), summary.scatter[i]
        for j in range(start, minimum(i, n_terms)):
            if solution.pivot.hi[j] > 0.0:
                dot(spare, solution.rows[j] + 1, crossed + 1, j - 1)
                means = summary.squares.hi[0] * solution.mean_residual[j] * summary.mean.hi[i]
                row[j - start] = ((spare[0] + crossed[j]).hi + means) / sqrt(solution.pivot.hi[j])
        if i < n_terms:
            row[i - start] = sqrt(solution.pivot.hi[i])


def projections(regression: Regression, start: int = 1, *, with_features: bool = False) -> Array:
    """Return each target's component along what each feature adds to the terms before it.

    These are the *effects* Q'y of a QR factorisation, in the summary's units, for the features from
    column `start` on. A dropped one has 0. Rows for those features, which are R', may come first.
    """
    summary = regression.summary
    first = start if with_features else summary.n_terms
    out = np.zeros((summary.size - first, summary.n_terms - start))
    write_projections(out, Twofolds(*np.zeros((2, 1))), regression.solution, summary, start, first)
    return out
