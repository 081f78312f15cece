"""`fit`: one regression on rows that are all at hand."""

from typing import Literal

from .._engine.driver import regress, regress_summary
from .._engine.many_targets import regress_in_bands
from .._engine.rows.target_bands import splits_by_targets
from .._engine.wide import is_wide, narrowed
from .._inputs.arrays import is_dask
from .._inputs.clusters import read_problem
from .._inputs.options import counts_repeats, drops_rows
from .._inputs.table import Data
from .._results.one_fit import Fit
from .._results.request import read_request
from .._results.robust import Passes, at_hand, estimate
from .warning import warn_of_dropped


def fit(
    X: Data,
    y: Data,
    *,
    weights: Data = None,
    weight_kind: Literal["precision", "frequency"] = "precision",
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
    cov: str | None = None,
    cluster: Data = None,
    lags: int | None = None,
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
    cov : {"HC0", "HC1", "HC2", "HC3", "HAC"}, optional
        Standard errors that are robust to unequal variances or, for "HAC", to correlation
        between nearby rows as well. They take one more pass. The default is classical errors.
    cluster : array-like of shape (n,), or two such columns, optional
        A key for each row, which selects errors that are robust to correlation among the rows
        that share one. A missing key is a missing value.
    lags : int, optional
        How many rows apart HAC errors allow for correlation. A dropped row keeps its place.
        The default is ``floor(4 * (n / 100) ** (2 / 9))``.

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
    request = None
    if cov is not None or cluster is not None or lags is not None:
        request = read_request(cov, cluster is not None, lags, frequency)
    columns = None
    passes: Passes
    if is_dask(X, y, weights) or (request and is_dask(*_leading(cluster))):
        from .dask import Partitioned

        problem = Partitioned(X, y, weights, cluster, drop)
        summary, schema = problem.totals(with_sse=True)
        passes = problem.passes
        regression = regress_summary(summary, intercept, with_sse=True)
    else:
        rows, schema, keys = read_problem(X, y, weights, cluster, drop)
        if rows.n_terms > rows.n_rows and is_wide(rows):
            rows, columns = narrowed(rows, intercept)
            regression = regress(rows, intercept, with_sse=True, precise=True)
        elif schema.target_shape and splits_by_targets(rows):
            regression = regress_in_bands(rows, intercept)
        else:
            regression = regress(rows, intercept, with_sse=True)
        if not (request or regression.status or columns is not None):
            return Fit(regression, schema, frequency)
        passes = at_hand(rows, keys)
    regression.check_range()
    robust = request and estimate(regression, request, passes)
    result = Fit(regression, schema, frequency, columns, robust)
    warn_of_dropped(result)
    return result


def _leading(cluster: Data) -> Data:
    """Return the first two ways of clustering, or the first two keys."""
    return cluster[:2] if type(cluster) in (list, tuple) else [cluster]
