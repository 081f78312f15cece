"""Check X, y and weights against each other, and join them into `Rows`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.rows.formats import Role
from .._engine.rows.parts import Labels, Rows
from .arrays import for_each_row
from .options import NATIVE
from .table import Table, check_indexes


def join(
    X: Table, y: Table | None, weights: Any = None, drop: bool = False, labels: Labels = NATIVE
) -> Rows:
    """Return the rows of tables that start at column 1 and at the column after X."""
    n_rows, parts, indexes = X.n_rows, X.parts, {labels.X: X.index}
    if X.width == 0 and not X.may_be_empty:
        raise ValueError(
            f"`{labels.X}` is empty: it has 0 feature(s) (shape={X.shape}) while a minimum of 1 "
            "is required."
        )
    if y is not None:
        if y.n_rows != n_rows or y.width == 0:
            raise _mismatch(labels.y, y, labels.X, X)
        indexes[labels.y] = y.index
        parts = parts + y.parts
    if weights is not None:
        column = Table(for_each_row(weights, n_rows), labels.weights, 0)
        if column.n_rows != n_rows or column.ndim != 1:
            raise ValueError(
                f"`{labels.weights}` must have one value for each row, shape ({n_rows},), but its "
                f"shape is {column.shape}."
            )
        indexes[labels.weights] = column.index
        parts = parts + column.parts
    if labels.by_index:
        check_indexes(indexes)
    if X.names is not None or (y is not None and y.names is not None):
        labels = labels._replace(features=X.names, targets=y.names if y else None)
    return Rows(parts, n_rows, X.width, 0 if y is None else y.width, drop, labels)


def join_powers(x: Table, y: Table, roots: Table | None, n_powers: int, exponent: int = 0) -> Rows:
    """Return rows whose features are the powers of ``x / 2**exponent``, from the 0th.

    The tables are of one length, and y starts after the powers. `roots` are those of the weights.
    """
    parts = [*x.parts, *y.parts, *(roots.parts if roots else [])]
    parts[0].width, parts[0].role, parts[0].exponent = n_powers, Role.POWERS, exponent
    if roots:
        roots.parts[0].role = Role.ROOTS
    return Rows(parts, x.n_rows, n_powers, y.width, False, Labels(X="x", weights="w", features=()))


def as_matrix(table: Table) -> NDArray[np.float64]:
    """Return a table that starts at column 1 as float64: a view of an array, but not of a frame."""
    array, is_labelled = table.sole_array, table.names is not None or table.index is not None
    if array is None or array.dtype != np.float64 or is_labelled:
        return join(table, None).copy()[:, 1:]
    return array.reshape(table.n_rows, table.width)


def require_rows(shape: tuple[int, ...], name: str = "X") -> None:
    if shape[0] == 0:
        raise ValueError(
            f"`{name}` is empty: it has 0 sample(s) (shape={shape}) while a minimum of 1 is "
            "required."
        )


def _mismatch(name: str, table: Table, other_name: str, other: Table) -> ValueError:
    if table.width == 0:
        return ValueError(
            f"`{name}` is empty: its shape is {table.shape}, but at least one column is needed."
        )
    return ValueError(
        f"`{name}` has {table.n_rows} rows (shape {table.shape}) but `{other_name}` has "
        f"{other.n_rows} (shape {other.shape}). They need one row each for every observation."
    )
