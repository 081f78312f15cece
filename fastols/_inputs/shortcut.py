"""A short way from small, plain arrays to the kernels.

Checking and describing the arrays takes several times as long as fitting 100 rows, but it
depends only on their dtypes, widths and strides, so it is done once for each such format.
Whatever is unusual, bad input included, is left to the full path.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.moments.summary import Summary
from .._engine.one_call import NOTHING, SmallPlan
from .._engine.rows.evaluate import Model
from .._engine.solve.regression import Regression
from .arrays import READABLE
from .problem import join, join_powers
from .schema import Schema
from .table import Table

_Format = tuple[SmallPlan, Schema]
_formats: dict[tuple[Any, ...], _Format] = {}
_MOST_FORMATS = 256


def regress_small(
    X: Any, y: Any, weights: Any, intercept: bool, drop: bool = False, with_sse: bool = True
) -> tuple[Regression, Schema] | None:
    """Return the regression if the arrays are plain, small and sound."""
    if not (found := _format_of(X, y, weights, drop)):
        return None
    arrays = X, y, NOTHING if weights is None else weights
    regression = found[0].regress(len(X), intercept, with_sse, False, arrays)
    return None if regression is None else (regression, found[1])


def regress_small_powers(
    x: Any, y: Any, roots: Any, n_powers: int, with_sse: bool, precise: bool
) -> Regression | None:
    """Do the same for arguments as ``problem.join_powers`` takes them."""
    found = _format_of(x, y, roots, False, n_powers) if getattr(x, "ndim", 0) == 1 else None
    arrays = x, y, NOTHING if roots is None else roots
    return found and found[0].regress(len(x), False, with_sse, precise, arrays)


def extend_small(
    total: Summary, X: Any, y: Any, weights: Any, drop: bool, with_targets: bool
) -> Summary | None:
    """Return `total` with the rows added, if the arrays are plain, small and sound."""
    found, arrays = _format_of(X, y, weights, drop), (X, y, NOTHING if weights is None else weights)
    return found and found[0].extend(total, len(X), with_targets, arrays)


def predict_small(model: Model, X: Any) -> NDArray[np.float64] | None:
    """Return the (n, k) predictions if X is plain, small, finite and of the model's width."""
    if type(X) is not np.ndarray:
        return None
    key = (X.dtype, X.strides, X.shape[1:])
    found = _formats.get(key) or _new_format(key, X, None, None, False, 0)
    return found and found[0].predict(model, X)


def _format_of(X: Any, y: Any, weights: Any, drop: bool, n_powers: int = 0) -> _Format | None:
    """Return the format of these arguments, if they are plain arrays of one length."""
    if type(X) is not np.ndarray or type(y) is not np.ndarray:
        return None
    key: tuple[Any, ...]
    key = (X.dtype, X.strides, X.shape[1:], y.dtype, y.strides, y.shape[1:], drop, n_powers)
    if weights is not None:
        if type(weights) is not np.ndarray or weights.shape != X.shape[:1]:
            return None
        key += (weights.dtype, weights.strides)
    found = _formats.get(key) or _new_format(key, X, y, weights, drop, n_powers)
    return found if found and len(X) == len(y) else None


def _new_format(
    key: tuple[Any, ...], X: Any, y: Any, weights: Any, drop: bool, n_powers: int
) -> _Format | None:
    given = [array for array in (X, y, weights) if array is not None]
    is_readable = all(a.dtype in READABLE and a.ndim in (1, 2) and a.size for a in given)
    if not is_readable or len(set(map(len, given))) > 1:
        return None
    features = Table(X, "X", 1)
    targets = None if y is None else Table(y, "y", 1 + (n_powers or features.width))
    if targets and n_powers:
        roots = None if weights is None else Table(weights, "w", 0)
        rows = join_powers(features, targets, roots, n_powers)
    else:
        rows = join(features, targets, weights, drop)
    if len(_formats) >= _MOST_FORMATS:
        _formats.clear()
    found = SmallPlan(rows, moved=True), Schema.of(features, targets or features)
    return _formats.setdefault(key, found)
