"""The least-squares solution of smallest norm, which the drop-ins return for dependent columns.

The columns are solved again from the largest to the smallest, so that each dependent one is a
modest combination of larger ones. The projection that follows is in two words.
"""

import numpy as np
from numpy.typing import NDArray

from .._kernels import projection as kernels
from .algebra import selected
from .dual import Dual
from .faults import BEYOND_RANGE
from .regression import Regression
from .segments import LONGEST
from .tiers import regress
from .wide import independent_columns


def minimum_norm(regression: Regression) -> tuple[NDArray[np.float64], int]:
    """Return each target's intercept and coefficients, and how many features are independent."""
    summary, intercept = regression.summary, regression.intercept
    n_terms = summary.n_terms
    if not regression.has_dropped:
        return regression.params.copy(), n_terms - 1
    sizes = np.empty(n_terms - 1)
    if not kernels.write_log_norms(sizes, regression.solution, summary, intercept):
        return regression.params.copy(), regression.rank - intercept  # only zeros were dropped
    if kernels.classify(sizes, n_terms - 1) and not regression.factored:
        return shortest(regression, n_terms), regression.rank - intercept
    order = _by_class(sizes)
    ordered = selected(summary, order, range(n_terms, summary.size))
    regression = Regression.of(ordered, intercept, factored=False)
    params = np.empty((summary.size - n_terms, n_terms))
    params[:, [0, *order]] = shortest(regression, n_terms)
    return params, regression.rank - intercept


def projector(regression: Regression) -> NDArray[np.float64]:
    """Return the symmetric matrix that turns any solution into that of least norm.

    Its rows are the least-norm fits of the features themselves.
    """
    summary, features = regression.summary, range(1, regression.summary.n_terms)
    both = selected(summary, features, features)
    return minimum_norm(Regression.of(both, regression.intercept, factored=False))[0][:, 1:]


def _by_class(classes: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the features' column numbers by size. Those of about one size keep their order."""
    return np.argsort(classes, kind="stable") + 1


def minimum_norm_wide(dual: Dual, *, literally: bool = False) -> tuple[NDArray[np.float64], int]:
    """Return what `minimum_norm` does, for more columns than rows that may be dependent.

    `literally` takes even the inputs' rounding for information, as a ridge fit does.
    """
    rows, intercept, weights, n_terms = dual.rows, dual.intercept, dual.weights, dual.rows.n_terms
    sizes = np.frexp(np.abs(dual.X).max(axis=0, initial=1e-320))[1].astype(float)
    kernels.classify(sizes, n_terms - 1)
    order = _by_class(sizes)
    kept = independent_columns(rows, order, weights, intercept)
    dependent = np.setdiff1d(order, kept).tolist()
    picked = rows.pick(kept, [*dependent, *range(n_terms, rows.size)], weights)
    params = np.empty((rows.size - n_terms, n_terms))
    regression = regress(picked, intercept, precise=True)
    if literally:
        regression.solution.bound[:] = 0.0
    params[:, [0, *kept, *dependent]] = shortest(regression, n_terms)
    return params, len(kept)


def shortest(
    regression: Regression, n_terms: int, scale: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """Return params that fit as well as `regression`'s, with the least norm of ``scale * coef``.

    The terms are the first `n_terms` columns. Those that `regression` treats as targets must
    depend on its own terms.
    """
    summary, solution = regression.summary, regression.solution
    n_kept, n_targets = regression.rank - regression.intercept, summary.size - n_terms
    n_vectors = min(n_kept, n_terms - 1 - n_kept)
    data, params = np.zeros(2 * n_terms * (n_vectors + n_targets)), np.empty((n_targets, n_terms))
    scale = np.ones(n_terms) if scale is None else scale
    projection = kernels.Projection(data, scale, n_terms, n_kept, n_vectors)
    kernels.load_projection(projection, solution, summary)
    step = max(LONGEST // (10 * len(data)), 1)
    for first in range(0, n_vectors, step):
        kernels.orthogonalise(projection, n_targets, first, min(first + step, n_vectors))
    if not kernels.write_shortest(params, projection, solution, summary):
        raise ValueError(BEYOND_RANGE)
    return params
