"""What a fitted model says of each of some rows. These run on a Dask partition as on all rows."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.inference.scores import square_norms
from .._engine.memory import Array
from .._engine.rows.evaluate import Model, apply
from .._inputs.arrays import is_dask
from .._inputs.keys import crossed, read_keys
from .._inputs.problem import read
from .._inputs.schema import Schema

if TYPE_CHECKING:
    from .fixed_effects import Effects


def run(task: Callable[..., Array], arguments: dict[str, Any], shape: tuple[int, ...]) -> Any:
    """Return the task's values of `shape` for each row, as a Dask array if an argument is lazy."""
    if not is_dask(*arguments.values()):
        return task(*arguments.values())
    from .._inputs.partitions import map_rows

    return map_rows(task, arguments, shape)


def evaluate(model: Model, schema: Schema, X: Any, y: Any = ...) -> Array:
    """Return the predictions, or the residuals if `y` is given."""
    values = apply(model, read(X, y, model=schema)[0])
    return values if schema.target_shape else values.ravel()


def with_effects(
    effects: "Effects", unseen_ok: bool, count: int, model: Model, schema: Schema, *arguments: Any
) -> Array:
    """Do the same for a `count` of arguments, X and any y, which any columns of keys follow."""
    X, y = (*arguments[:count], ...)[:2]
    rows = read(X, y, model=schema)[0]
    if columns := arguments[count:]:
        factors = [
            keys for own in columns for keys in read_keys(own, "absorb", rows.n_rows, rows.index)
        ]
    else:
        from .._inputs.formula.tables import effects_of

        assert schema.design
        factors = list(map(crossed, effects_of(schema.design, X)))
    values = apply(model, rows)
    (np.add if y is ... else np.subtract)(values, effects.of_rows(factors, unseen_ok), out=values)
    return values if schema.target_shape else values.ravel()


def leverage(whitener: Array, model: Model, schema: Schema, X: Any, weights: Any) -> Array:
    rows = read(X, weights=weights, model=schema)[0]
    return square_norms(rows, model.shift, whitener)


class Spreads(NamedTuple):
    """``Covariance.spreads``, and the exponent of their unit for each target."""

    matrices: list[Array]
    exponent: NDArray[np.int64]


def mean_errors(spreads: Spreads, model: Model, schema: Schema, X: Any) -> Array:
    """Return the standard errors of the predictions."""
    rows = read(X, model=schema)[0]
    sides = ([square_norms(rows, model.shift, each) for each in side] for side in spreads.matrices)
    with np.errstate(invalid="ignore"):
        errors = np.sqrt(np.transpose(functools.reduce(np.subtract, map(np.array, sides))))
    return np.ldexp(errors, spreads.exponent).reshape(-1, *schema.target_shape)


def interval(
    spreads: Spreads,
    sigma: Array | None,
    critical: float,
    model: Model,
    schema: Schema,
    X: Any,
    weights: Any,
) -> Array:
    """Return limits for each mean or, given the `sigma` of a row of weight 1, for a new row."""
    errors = mean_errors(spreads, model, schema, X)
    if sigma is not None:
        precision = read(X, weights=weights, model=schema)[0].weights()
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.hypot(errors, (sigma / np.sqrt(precision)[:, None]).reshape(errors.shape))
    means, margin = evaluate(model, schema, X), critical * errors
    return np.stack([means - margin, means + margin], axis=-1)
