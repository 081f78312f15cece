"""`ols` and `wls`, as in ``statsmodels.formula.api``."""

from ..._api.formula import caller_namespace
from ..._inputs.table import Data
from .from_formula import Missing, from_formula
from .model import OLS, WLS


def ols(
    formula: str,
    data: Data,
    subset: Data = None,
    *,
    missing: Missing = "drop",
    hasconst: bool | None = None,
) -> OLS:
    """Return an `OLS` model, in place of ``statsmodels.formula.api.ols``.

    Parameters
    ----------
    formula : str
        As in `fit_formula`, with one target.
    data : frame or dict of columns
    subset : array-like, optional
        The rows of a pandas frame to use, as labels or as a mask.
    missing : {"drop", "raise", "none"}
        Whether rows with a gap are left out, or else raise.
    hasconst : bool, optional
        As in `OLS`.

    Returns
    -------
    OLS

    Examples
    --------
    >>> data = {"y": [3, 5, 17, 19], "x": [1, 2, 3, 4], "shop": ["a", "a", "b", "b"]}
    >>> ols("y ~ x + shop", data).fit().params.to_dict()
    {'Intercept': 1.0, 'shop[T.b]': 10.0, 'x': 2.0}
    """
    return from_formula(OLS, caller_namespace(), formula, data, subset, None, missing, hasconst)


def wls(
    formula: str,
    data: Data,
    subset: Data = None,
    *,
    weights: Data = None,
    missing: Missing = "drop",
    hasconst: bool | None = None,
) -> WLS:
    """Return a `WLS` model, in place of ``statsmodels.formula.api.wls``.

    Parameters
    ----------
    formula, data, subset, missing, hasconst
        As in `ols`.
    weights : array-like of shape (n,) or str, optional
        The inverse of each row's variance, or the name of a column that holds it.

    Returns
    -------
    WLS
    """
    return from_formula(WLS, caller_namespace(), formula, data, subset, weights, missing, hasconst)
