"""`fit`: one regression on rows that are all at hand."""

from typing import Literal

from .._core.regression import Regression, regress
from .._core.wide import is_wide, regress_wide
from .._inputs.lazy import is_dask
from .._inputs.problem import counts_repeats, drops_rows, join, require_rows
from .._inputs.schema import Schema
from .._inputs.shortcut import regress_small
from .._inputs.table import Data, Table
from .._results.fit import Fit
from .warning import warn_of_dropped


def fit(
    X: Data,
    y: Data,
    *,
    weights: Data = None,
    weight_kind: Literal["precision", "frequency"] = "precision",
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
) -> Fit:
    """Fit `y` on `X` by least squares.

    Parameters
    ----------
    X : array-like or frame of shape (n, p) or (n,)
        The features, of any real dtype and memory layout. They are read in place. A Dask
        array or frame is summed partition by partition.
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

    columns = None
    if is_dask(X, y, weights):
        from .dask import summarise

        summary, schema = summarise(X, y, weights, drop, with_targets=True)
        regression = Regression.without_rows(summary, intercept, with_sse=True)
    else:
        features = Table(X, "X", 1)
        targets = Table(y, "y", 1 + features.width)
        require_rows(features)
        rows, schema = join(features, targets, weights, drop), Schema.of(features, targets)
        if is_wide(rows):
            regression, columns = regress_wide(rows, intercept)
        else:
            regression = small[0] if small else regress(rows, intercept)
            regression.refine_sse(rows)
    regression.check_range()
    result = Fit(regression, schema, frequency, columns)
    if regression.has_dropped or columns is not None:
        warn_of_dropped(result)
    return result
