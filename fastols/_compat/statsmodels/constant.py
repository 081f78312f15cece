"""`add_constant`, and the search for constant columns."""

import sys
from typing import Any, Literal

import numpy as np

from ..._inputs.table import Data, pandas_index


def add_constant(
    data: Data, prepend: bool = True, has_constant: Literal["skip", "add", "raise"] = "skip"
) -> Any:
    """Return `data` with a column of ones, in place of ``statsmodels.api.add_constant``.

    Parameters
    ----------
    data : array-like or frame of shape (n,) or (n, p)
        A pandas frame or series gives a frame, in which the new column is named "const".
    prepend : bool
        Whether the column comes first rather than last.
    has_constant : {"skip", "add", "raise"}
        What to do if a column is already constant and not zero.

    Returns
    -------
    ndarray or DataFrame

    Examples
    --------
    >>> add_constant([5, 6])
    array([[1., 5.],
           [1., 6.]])
    """
    if has_constant not in ("skip", "add", "raise"):
        raise ValueError(f'`has_constant` must be "skip", "add" or "raise"; got {has_constant!r}.')
    is_pandas = pandas_index(data) is not None
    table = sys.modules["pandas"].DataFrame(data) if is_pandas else np.asanyarray(data)
    if not 1 <= table.ndim <= 2:
        raise ValueError(f"`data` must have 1 or 2 dimensions, but its shape is {table.shape}.")
    table = table if table.ndim == 2 else table[:, None]
    constant = [] if has_constant == "add" else constant_columns(getattr(table, "iloc", table))
    if constant and has_constant == "raise":
        raise ValueError(f"`data` already has a constant in column(s) {constant}.")
    if constant:
        return table
    place = 0 if prepend else table.shape[1]
    if is_pandas:
        table = table.copy(deep=False)
        table.insert(place, "const", 1.0, allow_duplicates=True)
        return table
    columns = [np.ones((len(table), 1)), table]
    library = np.ma if np.ma.isMaskedArray(table) else np
    return library.hstack(columns if prepend else columns[::-1])


def constant_columns(table: Any) -> list[int]:
    """Return the columns that hold one number other than 0. Few are read past the first rows."""
    head = np.asarray(table[:16])
    if len(head) == 0:
        return []
    if head.dtype == object:  # pandas' NA cannot be compared
        head = np.vectorize(lambda cell: cell if np.isscalar(cell) else np.nan, "O")(head)
    first = head[:1]
    likely = np.flatnonzero(((head == first) & (first != 0)).all(axis=0)).tolist()
    return [j for j in likely if (table[:, j] == first[0, j]).all()]
