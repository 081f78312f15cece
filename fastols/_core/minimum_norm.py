"""The least-squares solution of smallest norm, which the drop-ins return for dependent columns.

The columns are solved again from the largest to the smallest, so that each dependent one is a
modest combination of larger ones. The projection that follows is in two words.
"""

import numpy as np
from numpy.typing import NDArray

from .._kernels.twofold import Twofolds, subtract_product
from .algebra import selected
from .buffers import new_summary
from .regression import Regression, below_diagonal, regress, unpack
from .rows import Rows
from .threads import each
from .wide import checked_copy, dual_of, independent_columns, interpolate, merge_repeats, sketch

# A two-word matrix is an array whose first axis holds the high and the low words.
Words = NDArray[np.float64]

_BAND = 16  # rows of a product for a thread to take at once


def minimum_norm(regression: Regression) -> tuple[NDArray[np.float64], int]:
    """Return each target's intercept and coefficients, and how many features are independent."""
    summary, intercept = regression.summary, regression.intercept
    n_terms, size = summary.n_terms, summary.size
    if not regression.has_dropped:
        return regression.params.copy(), n_terms - 1
    squares = regression.squares(centred=intercept)
    if not squares[1:n_terms][~regression.kept[1:]].any():  # the dropped columns are just zero
        return regression.params.copy(), int(regression.kept[1:].sum())
    with np.errstate(divide="ignore"):
        order = _largest_first((np.log2(squares) / 2 + summary.exponent)[1:n_terms])
    if regression.factored or (np.diff(order) < 0).any():
        ordered = selected(summary, order, range(n_terms, size))
        regression = Regression.of(ordered, intercept, factored=False)
    params = np.empty((size - n_terms, n_terms))
    params[:, [0, *order]] = shortest(regression, n_terms)
    return params, int(regression.kept[1:].sum())


def projector(regression: Regression) -> NDArray[np.float64]:
    """Return the symmetric matrix that turns any solution into that of least norm.

    Its rows are the least-norm fits of the features themselves.
    """
    summary, features = regression.summary, range(1, regression.summary.n_terms)
    both = selected(summary, features, features)
    for j in features:  # `selected` knows no product of a column with itself
        both.scatter[summary.n_terms + j - 1][j] = summary.squares[j]
    return minimum_norm(Regression.of(both, regression.intercept, factored=False))[0][:, 1:]


def _largest_first(log_norms: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the features' column numbers by size. Those of about one size keep their order."""
    return np.argsort(-np.floor((log_norms - log_norms.max()) / 4 + 0.999), kind="stable") + 1


def minimum_norm_wide(
    rows: Rows, intercept: bool
) -> tuple[NDArray[np.float64], int, NDArray[np.float64]]:
    """Return what `minimum_norm` does and a ``wide.sketch``, for more columns than rows."""
    n_terms, table = rows.n_terms, checked_copy(rows)
    weights, params = table[:, 0].copy(), np.zeros((rows.size - n_terms, n_terms))
    table = merge_repeats(table if weights.all() else table[weights > 0], n_terms)
    largest = max(table[:, 1:n_terms].max(), -table[:, 1:n_terms].min())
    rounding = 2 * rows.eps[1:n_terms].max() * largest * np.sqrt(n_terms)
    origin, distinct_weights = table[0] * intercept, table[:, 0].copy()
    if intercept:
        table = np.subtract(table[1:], origin, out=table[1:])
    if len(table) == 0:
        params[:, 0] = origin[n_terms:]
        return params, 0, np.zeros((rows.n_rows, rows.n_rows))

    # Where the fit can pass through every row, the weights play no part.
    table[:, 0] = 0.0  # a column of zeros keeps the centred dual of a square X regular
    dual, X = dual_of(table[:, :n_terms]), table[:, 1:n_terms]
    small = sketch(dual, distinct_weights, intercept, rows.n_rows)
    if (coef := interpolate(dual, X, table[:, n_terms:], rounding)) is not None:
        params[:, 0] = origin[n_terms:] - np.einsum("kj,j->k", coef, origin[1:n_terms])
        params[:, 1:] = coef
        return params, len(table), small

    order = _largest_first(np.frexp(np.abs(table[:, 1:n_terms]).max(axis=0, initial=1e-320))[1])
    kept = independent_columns(rows, order, weights, intercept)
    dependent = np.setdiff1d(order, kept).tolist()
    picked = rows.pick(kept, [*dependent, *range(n_terms, rows.size)], weights)
    params[:, [0, *kept, *dependent]] = shortest(regress(picked, intercept, precise=True), n_terms)
    return params, len(kept), small


def shortest(
    regression: Regression, n_terms: int, scale: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """Return params that fit as well as `regression`'s, with the least norm of ``scale * coef``.

    The terms are the first `n_terms` columns. Those that `regression` treats as targets must
    depend on its own terms.
    """
    summary, solution, exponent = regression.summary, regression.solution, regression.exponent
    basis = np.flatnonzero(regression.kept[1:]) + 1
    dependent = np.setdiff1d(np.arange(1, n_terms), basis)
    entries, known = solution.rows.entries, [0, *basis]
    scaled = np.stack([unpack(words, summary, 0.0)[:, known] for words in (entries.hi, entries.lo)])
    in_units = np.ldexp(scaled, exponent[:, None] - exponent[known])
    null, start = in_units[:, dependent], -in_units[:, n_terms:]

    # An entry that rounding could explain would let a column in tiny units take over the norm.
    real = (
        scaled[0][dependent, 1:] ** 2 > solution.bound[dependent, None] * solution.variance[basis]
    )
    weights = None if scale is None else (scale[basis] ** 2, scale[dependent] ** 2)
    steps = _steps(null[:, :, 1:] * real, start[:, :, 1:], weights)

    params = np.empty((summary.size - n_terms, n_terms))
    params[:, known], params[:, dependent] = _product(steps, null, start)[0], steps[0]
    return params + 0.0  # no negative zeros


def _steps(null: Words, start: Words, weights: tuple[NDArray[np.float64], ...] | None) -> Words:
    """Return the t that minimises the weighted squares of ``start + t @ null`` and of t itself."""
    _, n_dependent, n_basis = null.shape
    across = null.transpose(0, 2, 1)
    if weights is None and n_basis < n_dependent:  # the same answer from the smaller system
        return _product(_solve(_product(across, null, _diagonal(np.ones(n_basis))), -start), across)
    basis_weights, own_weights = weights or (np.ones(n_basis), np.ones(n_dependent))
    weighted = _product(_diagonal(basis_weights), across)
    return _solve(_product(null, weighted, _diagonal(own_weights)), -_product(start, weighted))


def _diagonal(entries: NDArray[np.float64]) -> Words:
    return np.stack([np.diag(entries), np.diag(0 * entries)])


def _product(left: Words, right: Words, plus: Words | None = None) -> Words:
    """Return ``left @ right + plus``."""
    (_, height, depth), width = left.shape, right.shape[2]
    out = np.zeros((2, height, width)) if plus is None else plus.copy()
    left, right = np.negative(left, order="C"), np.ascontiguousarray(right)

    def multiply(top: int) -> None:
        band = slice(top, min(top + _BAND, height))
        subtract_product(
            Twofolds(*out[:, band]),
            Twofolds(*left[:, band]),
            Twofolds(*right),
            band.stop - top,
            depth,
            width,
        )

    each(multiply, range(0, height, _BAND))
    return out


def _solve(matrix: Words, right_sides: Words) -> Words:
    """Return x with ``x @ matrix == right_sides``, by posing it as the scatter of a regression."""
    (_, n_sides, order) = right_sides.shape
    power = np.frexp(np.abs(right_sides[0]).max(axis=1, initial=0))[1][:, None]
    system = new_summary(order + 1, order + 1 + n_sides)
    dense = np.pad(
        np.concatenate([matrix, np.ldexp(right_sides, -power)], axis=1), [(0, 0), (1, 0), (1, 0)]
    )
    dense[0, 0, 0] = 1.0
    system.scatter.entries.hi[:], system.scatter.entries.lo[:] = dense[:, below_diagonal(system)]
    system.squares.hi[: order + 1], system.squares.lo[: order + 1] = dense.diagonal(
        axis1=1, axis2=2
    )
    entries = Regression.of(system, True, factored=False).solution.rows.entries
    return -np.ldexp(
        [unpack(words, system, 0.0)[order + 1 :, 1:] for words in (entries.hi, entries.lo)], power
    )
