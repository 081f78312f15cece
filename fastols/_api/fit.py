"""`fit`: one regression on rows that are all at hand."""

from typing import Literal

from .._engine.driver import regress
from .._engine.many_targets import regress_in_bands
from .._engine.rows.target_bands import splits_by_targets
from .._engine.solve.regression import Regression
from .._engine.wide import is_wide, narrowed
from .._inputs.amounts import read_ridge
from .._inputs.arrays import is_dask
from .._inputs.clusters import read_problem
from .._inputs.keys import are_lazy, names_of
from .._inputs.options import NATIVE, counts_repeats, drops_rows
from .._inputs.table import Data
from .._results.estimates import Extras
from .._results.one_fit import Fit
from .._results.request import read_request
from .._results.robust import at_hand, estimate
from .warning import warn_of_dropped

_NO_RIDGE = 0.0  # which needs no check
_TIMED = NATIVE._replace(keys="times")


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
    times: Data = None,
    lags: int | None = None,
    absorb: Data = None,
    ridge: float = _NO_RIDGE,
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
    cov : {"HC0", "HC1", "HC2", "HC3", "HAC", "DK", "CR3"}, optional
        Standard errors that are robust to unequal variances, and for "HAC" to correlation between
        nearby rows as well. "DK" is Driscoll and Kraay's, for panels, and "CR3" the jackknife over
        one way of `cluster`. They take one more pass. The default is classical errors.
    cluster : array-like of shape (n,), or two such columns, optional
        A key for each row, which selects errors that are robust to correlation among the rows
        that share one. A missing key is a missing value.
    times : array-like of shape (n,), optional
        Each row's period, which selects "DK": errors that are robust to any correlation within a
        period, and between nearby ones.
    lags : int, optional
        How many rows apart HAC errors allow for correlation, where a dropped row keeps its place,
        or how many periods apart for "DK". The defaults are ``floor(4 * (n / 100) ** (2 / 9))``
        and, for T periods, ``floor(T ** 0.25)``.
    absorb : array-like of shape (n,), or several such columns, optional
        Keys, in any form that `fit_groups` takes. Each column is a factor whose levels get fixed
        effects, in place of the intercept. Rows that are alone in a level are left out.
    ridge : float
        A penalty on the squared coefficients, as `Ridge`'s alpha. The fit then has no errors.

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
    request, labels = None, NATIVE
    if cov is not None or cluster is not None or lags is not None or times is not None:
        request = read_request(cov, cluster is not None, lags, frequency, times is not None)
        if times is not None:
            cluster, labels = times, _TIMED
    if ridge is not _NO_RIDGE:
        ridge = read_ridge(ridge, is_robust=request is not None)
    if absorb is not None or is_dask(X, y, weights) or (request and are_lazy(cluster)):
        from .finishing import Settings
        from .in_passes import fit_in_passes

        settings = Settings(frequency, request, ridge)
        result = fit_in_passes(X, y, weights, cluster, absorb, drop, labels, intercept, settings)
    else:
        rows, schema, keys = read_problem(X, y, weights, cluster, drop, labels)
        columns = None
        if ridge:
            from .._engine.penalties.ridge import ridge_of_rows

            regression: Regression = ridge_of_rows(rows, intercept, ridge)
        elif rows.n_terms > rows.n_rows and is_wide(rows):
            rows, columns = narrowed(rows, intercept)
            regression = regress(rows, intercept, with_sse=True, precise=True)
        elif schema.target_shape and splits_by_targets(rows):
            regression = regress_in_bands(rows, intercept)
        else:
            regression = regress(rows, intercept, with_sse=True)
        if not (request or regression.status or columns is not None):
            return Fit(regression, schema, frequency)
        regression.check_range()
        robust = request and estimate(regression, request, at_hand(rows, keys))
        extras = Extras(tuple(names_of([own.names[0] for own in keys], "cluster")))
        result = Fit(regression, schema, frequency, columns, robust, extras)
    warn_of_dropped(result)
    return result
