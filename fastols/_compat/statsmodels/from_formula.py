"""`ols` and `wls`: models from a formula and a frame."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas

from ..._api.formula import caller_namespace
from ..._inputs.formula.dataset import Dataset
from ..._inputs.formula.tables import complete_rows
from ..._inputs.table import Data, pandas_index
from .model import OLS, WLS, check_missing, snapshot

Missing = Literal["drop", "raise", "none"]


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

    `weights` has a value for each row, or names a column. The other arguments are those of `ols`.
    """
    return from_formula(WLS, caller_namespace(), formula, data, subset, weights, missing, hasconst)


def from_formula(
    kind: Any,
    namespace: Mapping[str, Any],
    formula: str,
    data: Data,
    subset: Data = None,
    weights: Data = None,
    missing: Missing = "drop",
    hasconst: bool | None = None,
) -> Any:
    check_missing(missing)
    if kind is OLS and weights is not None:
        raise TypeError("`OLS` takes no weights. Use `wls`.")
    if subset is not None:
        if pandas_index(data) is None:
            raise TypeError("`subset` needs a pandas frame. Filter other data first.")
        if np.shape(weights) == (len(data),):
            weights = pandas.Series(weights, data.index).loc[subset]
        data = data.loc[subset]
    data, weights = snapshot(data), snapshot(weights)
    dataset = Dataset(
        formula, data, namespace=namespace, weights=weights, drop=missing == "drop", options={}
    )
    design, X, y, weights, used = complete_rows(dataset.values(), pandas_index(data))
    model = kind(y, X, *([] if weights is None else [weights]), hasconst=hasconst)
    model.formula, model._design = formula, design
    model._used = None if used.all() else used
    model._data = data, weights  # pandas copies on write only while these live
    return model
