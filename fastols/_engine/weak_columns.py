"""Fit rows that have a few nearly dependent columns, at about the fast tier's cost."""

import numpy as np

from .memory import Array
from .moments.accumulate import accumulate, row_cost, sums_sparsely
from .moments.algebra import copied, penalised
from .moments.refinement import refined
from .moments.substitution import Substitution
from .moments.summary import Summary
from .rows.block import N_ROWS
from .rows.parts import EXACT, Rows
from .segments import ALONE
from .solve.elimination import FAILED, OUT_OF_RANGE, TINY
from .solve.regression import Regression
from .solve.verification import verified_digits

_LEAST_COST = 4 * ALONE  # from which substitutes repay their setting up
_ROWS_A_TERM = 32  # the same, for the search and the check, which are O(p³) on one thread
_MOST_TERMS = 2000  # the search for more would keep Ctrl-C waiting
_FIRST_ROWS = 32  # in which a column is searched for a fraction


def regress_with_substitutes(
    rows: Rows, rough: Summary, intercept: bool, penalty: float
) -> Regression | None:
    """Sum the rows with residuals for the columns that the `rough` sums find weak.

    Returns None if that would not pay, or might not give the precise tier's answer to ten digits.
    """
    n_terms, size = rows.n_terms, rows.size
    is_tall = _ROWS_A_TERM * n_terms <= rows.n_rows and n_terms <= _MOST_TERMS
    if not is_tall or rows.n_rows * row_cost(n_terms, size) < _LEAST_COST:
        return None
    if sums_sparsely(rows, precise=True) or not np.isfinite(rough.data).all():
        return None
    substitution = Substitution.found_in(rough)
    is_feature = np.less(substitution.columns, n_terms)
    if not substitution.weights[is_feature, 1:].any():
        return None  # the trouble is not dependence
    if np.count_nonzero(substitution.weights) > size * (n_terms // 4 + 2):
        return None
    substituted = accumulate(substitution.applied_to(rows), precise=False)
    summary, slack = substitution.undone(substituted), substitution.slack(substituted)
    summary.eps[:] = np.maximum(summary.eps, rough.eps)

    def solve() -> tuple[Regression, Array | None]:
        regression = Regression.in_two_words(penalised(summary, penalty), intercept)
        if regression.status & (FAILED | TINY | OUT_OF_RANGE):
            return regression, None
        return regression, verified_digits(regression, substitution, slack)

    regression, digits = solve()
    if digits is None:
        # A sample can miss a rare level, and so mistake how the columns depend on one another.
        if not rough.tally[N_ROWS] < summary.tally[N_ROWS]:
            return None
        return regress_with_substitutes(rows, regression.summary, intercept, penalty)
    if _may_hold_long_integers(summary, rows) or _rank_may_differ(regression, rows):
        return None
    if (digits < 10).any() and size - 1 in substitution.columns:
        summary = refined(summary, rows, regression.params)
        substitution, slack[n_terms:] = substitution.with_targets(regression.params), 0.0
        regression, digits = solve()
    if digits is None or (digits < 10).any():
        return None
    regression.known_digits = np.minimum(digits, _digits_in_two_words(regression))
    regression.original = summary if penalty else None
    return regression


def _digits_in_two_words(regression: Regression) -> Array:
    """Return the digits that the solve itself leaves, however exact the sums were."""
    summary = copied(regression.summary)
    summary.slack[:] = 0.0
    solved = regression.solution, regression.status, regression.intercept
    return Regression(summary, *solved, False).digits()


def _may_hold_long_integers(summary: Summary, rows: Rows) -> bool:
    """Return whether a column could hold integers that lose digits until they are shifted."""
    mean_square = summary.squares.hi / summary.squares.hi[0] + summary.mean.hi**2
    with np.errstate(divide="ignore", invalid="ignore"):
        largest = summary.exponent - summary.exponent[0] + np.log2(mean_square * rows.n_rows) / 2
    return bool((largest[rows.eps == EXACT] > 52).any())


def _rank_may_differ(regression: Regression, rows: Rows) -> bool:
    """Return whether it matters that columns which begin with whole numbers may be exact."""
    if not regression.has_dropped:
        return False
    first = rows.between(0, _FIRST_ROWS)
    first = first[np.isfinite(first).all(axis=1)]
    eps = np.where((first != np.floor(first)).any(axis=0), regression.summary.eps, EXACT)
    if np.array_equal(eps, regression.summary.eps):
        return False
    return not np.array_equal(regression.with_rounding(eps).kept, regression.kept)
