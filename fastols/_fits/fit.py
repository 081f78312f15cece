"""`fit`: one regression on rows that are all at hand."""

import warnings
from typing import Literal

from numpy.typing import ArrayLike

from .._core.regression import regress
from .._core.wide import is_wide, regress_wide
from .._inputs.problem import counts_repeats, drops_rows, join, require_rows
from .._inputs.schema import Schema
from .._inputs.shortcut import regress_small
from .._inputs.table import Table
from .._results.fit import Fit
from .._results.summary import name_some


class DroppedColumnsWarning(UserWarning):
    """Some features depend on earlier terms, so the fit left them out."""


def fit(
    X: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    weight_kind: Literal["precision", "frequency"] = "precision",
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
) -> Fit:
    """Fit `y` on `X` by least squares.

    Parameters
    ----------
    X : array-like or frame of shape (n, p) or (n,)
        The features, of any real dtype and memory layout. They are read in place.
    y : array-like or frame of shape (n,) or (n, k)
        One target or several.
    weights : array-like of shape (n,), optional
        What each squared residual is multiplied by. A row of weight 0 does not count.
    weight_kind : {"precision", "frequency"}
        Whether a weight is the inverse of a row's variance, or how often the row occurred.
        The coefficients are the same; `nobs` and the standard errors differ.
    intercept : bool
        Whether the model has an intercept.
    missing : {"raise", "drop"}
        What to do about rows that hold a NaN, a null or a masked cell.

    Returns
    -------
    Fit
        The coefficients and their statistics.

    Raises
    ------
    ValueError
        For shapes that disagree, empty input, an infinity, a negative weight or, unless
        they are dropped, missing values.
    MemoryError
        If the Gram matrix could not fit in this machine's memory.

    Warns
    -----
    DroppedColumnsWarning
        If a feature depends on earlier terms. It gets coefficient 0.

    Examples
    --------
    >>> result = fit([[1, 0], [2, 1], [3, 0], [4, 2]], [3, 8, 7, 15])
    >>> result.coef, float(result.intercept)
    (array([2., 3.]), 1.0)
    """
    frequency, drop, intercept = counts_repeats(weight_kind), drops_rows(missing), bool(intercept)
    small = regress_small(X, y, weights, intercept)
    if small and not small[0].needs_residuals:
        return Fit(*small, frequency)

    features = Table(X, "X", 1)
    targets = Table(y, "y", 1 + features.width)
    require_rows(features)
    rows = join(features, targets, weights, drop)
    if is_wide(rows):
        regression, columns = regress_wide(rows, intercept)
    else:
        regression, columns = small[0] if small else regress(rows, intercept), None
        regression.refine_sse(rows)
    regression.check_range()
    result = Fit(regression, Schema.of(features, targets), frequency, columns)
    if regression.has_dropped or columns is not None:
        warn_of_dropped(result)
    return result


def warn_of_dropped(result: Fit) -> None:
    """Warn the caller of the public function that calls this."""
    message = f"Dropped features that depend on earlier terms, and gave them coefficient 0: {name_some(result.dropped)}."
    warnings.warn(message, DroppedColumnsWarning, stacklevel=3)
