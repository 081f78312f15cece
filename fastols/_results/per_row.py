"""What a fitted model says of each of some rows. These run on a Dask partition as on all rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.evaluate import Model, apply
from .._core.rows import Rows
from .._core.scores import square_norms
from .._inputs.lazy import is_dask
from .._inputs.problem import join
from .._inputs.schema import Schema

Array = NDArray[np.float64]


def run(task: Callable[..., Array], arguments: dict[str, Any], shape: tuple[int, ...]) -> Any:
    """Return the task's values of `shape` for each row, as a Dask array if an argument is lazy."""
    if not is_dask(*arguments.values()):
        return task(*arguments.values())
    from .._inputs.partitions import map_rows

    return map_rows(task, arguments, shape)


def evaluate(model: Model, schema: Schema, X: Any, *y: Any) -> Array:
    """Return the predictions, or the residuals if `y` is given."""
    targets = schema.read_targets(*y, spare_ok=True) if y else None
    rows = join(schema.read_features(X, spare_ok=True), targets)
    return apply(model, rows).reshape(rows.n_rows, *schema.target_shape)


def leverage(whitener: Array, model: Model, schema: Schema, X: Any, weights: Any) -> Array:
    rows = join(schema.read_features(X, spare_ok=True), None, weights)
    return square_norms(rows, model.shift, whitener)


class Band(NamedTuple):
    """For each target, what sets the width of intervals about the predictions."""

    spreads: Array  # see ``Covariance.spreads``
    exponent: NDArray[np.int64]  # of their unit
    sigma: Array | None  # of a new observation of weight 1, if the interval is to cover one
    critical: float


def _weights(rows: Rows) -> Array:
    return np.concatenate([batch[:, :1].copy() for _, batch in rows.batches()])


def interval(band: Band, model: Model, schema: Schema, X: Any, weights: Any) -> Array:
    features = schema.read_features(X, spare_ok=True)
    rows = join(features, None)
    norms = np.column_stack([square_norms(rows, model.shift, spread) for spread in band.spreads])
    errors = np.ldexp(np.sqrt(norms), band.exponent)
    if band.sigma is not None:
        precision = 1.0 if weights is None else _weights(join(features, None, weights))
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.hypot(errors, band.sigma / np.sqrt(precision))
    means, margin = apply(model, rows), band.critical * errors
    return np.stack([means - margin, means + margin], -1).reshape(-1, *schema.target_shape, 2)
