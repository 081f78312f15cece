"""An estimate, meant never to be too high, of how many digits a solution has."""

import numpy as np
from numpy.typing import NDArray

from ..moments.summary import FAST_ERROR, MAX_GAIN, PRECISE_ERROR
from .regression import Regression

_MOST = 15.0  # a coefficient and its scale are each rounded to float64


def correct_digits(regression: Regression) -> NDArray[np.float64]:
    """Return, for each target, the digits in its worst coefficient. See docs/accuracy.md.

    An error E in the scatter moves the coefficients by ``inverse @ E @ c``, where c is the
    target's row of the solution. This bounds that product with every column at unit norm.
    """
    summary, solution, n_terms = regression.summary, regression.solution, regression.summary.n_terms
    squares, slack = summary.squares.hi[1:], summary.slack[1:]
    rough = np.maximum(squares, slack) if regression.factored else slack
    error = FAST_ERROR * rough + PRECISE_ERROR * squares
    variance, weights = solution.variance[1:n_terms], regression.combinations()[n_terms:, 1:] ** 2

    def with_target(per_column: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.column_stack([weights * per_column[: n_terms - 1], per_column[n_terms - 1 :]])

    gain = (error[: n_terms - 1] * variance).sum()
    if regression.factored:
        gain = min(gain, FAST_ERROR * MAX_GAIN)
    # Without an intercept, the rounding of the means meets the mean of the residuals.
    unexplained = summary.squares.hi[0] * solution.mean_residual[n_terms:] ** 2
    source = with_target(error).sum(axis=1) + unexplained * (
        FAST_ERROR / 10 if rough.any() else PRECISE_ERROR
    )
    shift = gain * (variance * squares[: n_terms - 1]).max(initial=0.0) * source
    scale = with_target(squares).max(axis=1)
    relative = np.sqrt(np.divide(shift, scale, out=np.zeros_like(scale), where=scale > 0))
    return np.maximum(-np.log10(relative + 10**-_MOST), 0.0)
