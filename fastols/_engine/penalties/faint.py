"""Ridge with dependent columns or rows, and a penalty too faint to keep them apart.

Along such a dependence the solve divides the rounding of two words by the penalty alone. But the
exact coefficients have no part along a dependence of the columns, and do not feel the part of y
that lies along one of the rows. So those parts are taken out.
"""

from collections.abc import Callable

import numpy as np

from ..driver import regress
from ..memory import Array
from ..moments.algebra import penalised
from ..moments.linear_maps import combined
from ..moments.summary import Summary
from ..rows.evaluate import apply
from ..rows.parts import Part, Rows
from ..solve.least_norm import largest_inflation, minimum_norm
from ..solve.regression import Regression
from ..wide import checked_copy, independent_columns
from .dual import in_double

FAINT = 1e-17  # of the sums of squares: with a greater penalty, two words keep ten digits
_ROUNDING = 1e-29  # of two words, with room for a long elimination
_UNFELT = 1e-30  # of the least sum of squares among independent columns


def off_null_space(
    params: Array, regression: Regression, summary: Summary, penalty: float
) -> Array:
    """Mend the params of a `regression` that bears a `penalty`, given its plain `summary`."""
    if regression.factored:
        return params
    inflation = largest_inflation(regression.solution, regression.summary)
    if inflation * FAINT < 1:
        return params
    inflation = np.inf if regression.has_dropped else inflation
    # A column that the penalty outweighs keeps it, or it would move freely with the others.
    n_terms, units = summary.n_terms, summary.exponent.astype(np.intc)
    with np.errstate(over="ignore"):
        is_held = np.ldexp(summary.squares.hi, 2 * units)[1:n_terms] < penalty
    summary = penalised(summary, penalty * is_held)
    units = summary.exponent.astype(np.intc)
    powers = units[:n_terms] - units[n_terms:, None]
    mix = np.zeros((2, summary.size, summary.size))
    np.fill_diagonal(mix[0, :n_terms], 1.0)
    mix[0, n_terms:, :n_terms] = np.ldexp(regression.params, powers)
    fitted = combined(summary, mix, n_terms, summary.exponent)  # with predictions for targets
    fitted.eps[:] = 0.0
    exact = Regression.in_two_words(fitted, regression.intercept)
    if not exact.has_dropped or exact.is_out_of_range:
        return params

    sizes = np.sqrt(np.abs(summary.squares.hi))
    shares = np.ldexp(sizes[1:n_terms], powers[:, 1:]), sizes[n_terms:]
    return _better(params, minimum_norm(exact)[0], *shares, inflation)


def of_dependent_rows(
    solve: Callable[[Rows, float], Array], rows: Rows, intercept: bool, penalty: float
) -> Array:
    """Return the params that `solve` gives for wide rows, mended if those depend on each other."""
    rows, n_terms, params = in_double(rows), rows.n_terms, solve(rows, penalty)
    table = checked_copy(rows)
    weights, used = table[:, 0].copy(), table[table[:, 0] > 0]
    sizes = np.abs(used - used[0] * intercept).max(axis=0)
    order = np.argsort(-sizes[1:n_terms], kind="stable") + 1
    kept = independent_columns(rows, order, weights, intercept)
    if not kept or len(kept) + intercept == len(used):
        return params
    picked = rows.pick(kept, range(n_terms, rows.size), weights)
    model = regress(picked, intercept, precise=True, literally=True).model()
    unweighted = Rows(picked.parts[:-1], rows.n_rows, len(kept), len(params))
    fitted = Part(table[:, n_terms:] - apply(model, unweighted), n_terms, len(params))
    parts = [*(part for part in rows.parts if 0 < part.column < n_terms), fitted, Part(weights, 0)]
    least = float(sizes[kept].min()) * float(used[:, 0].min()) ** 0.5
    consistent = Rows(parts, rows.n_rows, n_terms - 1, len(params), rows.drop)
    mended = solve(consistent, max(penalty, _UNFELT * least * least))
    inflation = least * least / penalty * rows.n_rows * n_terms
    return _better(params, mended, sizes[1:n_terms], sizes[n_terms:], inflation)


def _better(
    params: Array, mended: Array, x_sizes: Array, y_sizes: Array, inflation: float
) -> Array:
    """Take the `mended` params where the change could be the rounding of the others.

    Values that differ by their own rounding look dependent too, but then the change is larger.
    """
    if inflation * _ROUNDING > 1e-3:  # so `params` have no digit to lose
        return mended
    change, largest = ((np.abs(p[:, 1:]) * x_sizes).max(axis=1) for p in (mended - params, params))
    is_rounding = change <= _ROUNDING * inflation * np.maximum(largest, y_sizes)
    return np.where(is_rounding[:, None], mended, params)
