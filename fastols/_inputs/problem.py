"""The one reader: X, y and weights, checked against each other and joined into `Rows`."""

from typing import Any

from numpy import ndarray

from .._engine.rows.formats import Role
from .._engine.rows.parts import Labels, Rows
from .arrays import READABLE, for_each_row
from .options import NATIVE
from .schema import Schema
from .table import Table, check_indexes

# Checking and describing plain arrays takes several times as long as fitting 100 rows, but it
# depends only on their dtypes, widths and strides, so it is done once for each such format.
_Key = tuple[Any, ...]
_formats: dict[_Key, tuple[Rows, Schema]] = {}
_MOST_FORMATS = 256


class ShapeError(ValueError):
    """The arguments' shapes do not go together."""


def read(
    X: Any,
    y: Any = ...,
    weights: Any = None,
    drop: bool = False,
    labels: Labels = NATIVE,
    *,
    model: Schema | None = None,
    spare_ok: bool = True,
    powers: tuple[int, int] | None = None,
) -> tuple[Rows, Schema]:
    """Return the rows, where they lie, and the shapes and names of their columns.

    Parameters
    ----------
    y
        Left out for rows that have no targets.
    drop
        Whether rows with a gap are to be left out. Kernels find those, so no value is read here.
    model
        The columns that these must match: by name where both have names, or through its formula.
        Any others are an error, unless `spare_ok`.
    powers
        For a polynomial, the number of powers of ``X / 2**exponent`` from the 0th, and that
        exponent. `weights` are then the roots of the weights.
    """
    key: _Key = ()  # unless the arrays are plain and of one length
    arrays: tuple[Any, ...] = ()
    if type(X) is ndarray and X.ndim and (n := len(X)):
        if y is ...:
            key, arrays = (id(labels), drop, powers, X.dtype, X.strides, X.size // n), (X,)
        elif type(y) is ndarray and y.ndim and len(y) == n:
            p, k, arrays = X.size // n, y.size // n, (X, y)
            key = id(labels), drop, powers, X.dtype, X.strides, p, y.dtype, y.strides, k
        if key and weights is not None:
            is_plain = type(weights) is ndarray and weights.shape == (n,)
            key = (*key, weights.dtype, weights.strides) if is_plain else ()
            arrays = *arrays, weights
    if known := _formats.get(key):
        rows, schema = known
        if model is None or model is schema or _suits(schema, model, y):
            return rows.moved_to(arrays), schema

    features = _features(X, labels.X, model, spare_ok)
    if powers:
        _raise_to(features, labels.X, *powers)
    targets = None if y is ... else _targets(y, labels.y, 1 + features.width, model, spare_ok)
    rows = _joined(features, targets, weights, drop, labels)
    schema = Schema.of(features, targets, rows.n_rows > 0 and rows.is_single)
    if key and all(array.dtype in READABLE for array in arrays):
        if len(_formats) >= _MOST_FORMATS:
            _formats.clear()
        _formats[key] = rows.emptied(), schema
    return rows, schema


def _suits(given: Schema, model: Schema, y: Any) -> bool:
    return given.n_cols == model.n_cols and (y is ... or given.n_targets == model.n_targets)


def _features(X: Any, name: str, model: Schema | None, spare_ok: bool) -> Table:
    if model is None:
        return Table(X, name, 1)
    if model.design is not None and not isinstance(X, ndarray):
        from .formula.tables import features_of

        return features_of(model.design, X, model.positions)
    return _of_width(Table(X, name, 1, model.features, spare_ok), name, model.n_cols)


def _targets(y: Any, name: str, first: int, model: Schema | None, spare_ok: bool) -> Table:
    if model is None:
        return Table(y, name, first)
    if model.design is not None:
        from .formula.tables import targets_of

        if table := targets_of(model.design, y, first):
            return table
    return _of_width(Table(y, name, first, model.targets, spare_ok), name, model.n_targets)


def _of_width(table: Table, name: str, width: int) -> Table:
    if table.width != width and table.shape != (0,):
        hint = " For a single row, pass `[row]`." if table.shape == (width,) else ""
        raise ShapeError(
            f"`{name}` has {table.width} column(s) (shape {table.shape}) but the model has "
            f"{width}.{hint}"
        )
    table.width = width  # an empty list has any width
    return table


def _raise_to(x: Table, name: str, n_powers: int, exponent: int) -> None:
    if x.ndim != 1 or x.n_rows == 0:
        raise ShapeError(
            f"`{name}` must be a 1-D array that is not empty, but its shape is {x.shape}."
        )
    base, x.width, x.names = x.parts[0], n_powers, None
    base.width, base.role, base.exponent = n_powers, Role.POWERS, exponent


def _joined(X: Table, y: Table | None, weights: Any, drop: bool, labels: Labels) -> Rows:
    n_rows, parts, indexes = X.n_rows, X.parts, {labels.X: X.index}
    if X.width == 0 and not X.may_be_empty:
        raise ShapeError(
            f"`{labels.X}` is empty: it has 0 feature(s) (shape={X.shape}) while a minimum of 1 "
            "is required."
        )
    if y is not None:
        if y.width == 0:
            raise ShapeError(
                f"`{labels.y}` is empty: its shape is {y.shape}, but at least one column is needed."
            )
        if y.n_rows != n_rows:
            raise ShapeError(
                f"`{labels.y}` has {y.n_rows} rows (shape {y.shape}) but `{labels.X}` has "
                f"{n_rows} (shape {X.shape}). They need one row each for every observation."
            )
        indexes[labels.y], parts = y.index, parts + y.parts
    if weights is not None:
        column = Table(for_each_row(weights, n_rows), labels.weights, 0)
        if column.shape != (n_rows,):
            raise ShapeError(
                f"`{labels.weights}` must have one value for each row, shape ({n_rows},), but its "
                f"shape is {column.shape}."
            )
        if parts and parts[0].role is Role.POWERS:
            column.parts[0].role = Role.ROOTS
        indexes[labels.weights], parts = column.index, parts + column.parts
    index = check_indexes(indexes) if labels.by_index else None
    if index is not None and X.index is None:
        labels = labels._replace(indexed=next(k for k, own in indexes.items() if own is index))
    if X.names or (y is not None and y.names):
        labels = labels._replace(
            features=X.names or labels.features, targets=y.names if y else None
        )
    return Rows(parts, n_rows, X.width, 0 if y is None else y.width, drop, labels, index)
