"""A short way from small, plain arrays to the kernels.

Checking and describing the arrays takes several times as long as fitting 100 rows, but it
depends only on their dtypes, widths and strides, so it is done once for each such format.
Whatever is unusual, bad input included, is left to the full path.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.evaluate import Model
from .._core.regression import Regression
from .._core.small import SmallPlan
from .arrays import READABLE
from .problem import join, join_powers
from .schema import Schema
from .table import Table

_plans: dict[tuple[Any, ...], tuple[SmallPlan, Schema]] = {}
_MOST_PLANS = 256


def plan_for(X: Any, y: Any, weights: Any, n_powers: int = 0) -> tuple[SmallPlan, Schema] | None:
    """Return the plan for these arguments, if they are plain arrays of one length.

    With `n_powers`, they are as ``problem.join_powers`` takes them.
    """
    if type(X) is not np.ndarray or type(y) is not np.ndarray:
        return None
    key: tuple[Any, ...] = (
        X.dtype,
        X.strides,
        X.shape[1:],
        y.dtype,
        y.strides,
        y.shape[1:],
        n_powers,
    )
    if weights is not None:
        if type(weights) is not np.ndarray or weights.shape != X.shape[:1]:
            return None
        key += (weights.dtype, weights.strides)
    found = _plans.get(key) or _new_plan(key, X, y, weights, n_powers)
    return found if found and len(X) == len(y) else None


def regress_small(
    X: Any, y: Any, weights: Any, intercept: bool
) -> tuple[Regression, Schema] | None:
    """Return the regression if the arrays are plain, small, sound and of full rank."""
    if (found := plan_for(X, y, weights)) and (
        regression := found[0].regress(X, y, weights, intercept)
    ):
        return regression, found[1]
    return None


def predict_small(model: Model, X: Any) -> NDArray[np.float64] | None:
    """Return the (n, k) predictions if X is plain, small, finite and of the model's width."""
    if type(X) is not np.ndarray:
        return None
    key = (X.dtype, X.strides, X.shape[1:])
    found = _plans.get(key) or _new_plan(key, X, None, None)
    return found[0].predict(model, X) if found else None


def _new_plan(
    key: tuple[Any, ...], X: Any, y: Any, weights: Any, n_powers: int = 0
) -> tuple[SmallPlan, Schema] | None:
    given = [array for array in (X, y, weights) if array is not None]
    if not all(
        a.dtype in READABLE and a.ndim in (1, 2) and a.size and len(a) == len(X) for a in given
    ):
        return None
    features = Table(X, "X", 1)
    targets = None if y is None else Table(y, "y", 1 + (n_powers or features.width))
    if targets and n_powers:
        rows = join_powers(
            features, targets, None if weights is None else Table(weights, "w", 0), n_powers
        )
    else:
        rows = join(features, targets, weights)
    if len(_plans) >= _MOST_PLANS:
        _plans.clear()
    found = _plans[key] = (
        SmallPlan(rows),
        Schema.of(features, targets or features),
    )
    return found
