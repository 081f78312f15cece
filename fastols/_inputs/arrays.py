"""Array-likes as NumPy arrays that the kernels can read in place."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.rows.formats import DTYPES, Role
from .._engine.rows.parts import Part

READABLE = frozenset(dtype.newbyteorder(order) for dtype in DTYPES for order in ("<", ">"))
_HELD = {"U": "text", "S": "text", "T": "text", "M": "dates", "m": "durations"}


def is_sparse(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def as_numbers(value: Any, name: str) -> NDArray[Any]:
    """Return `value` as an array of a readable dtype, copying it only if it has none."""
    if is_sparse(value):
        raise TypeError(
            f"`{name}` is sparse, but a dense array is needed. Pass `{name}.toarray()`."
        )
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"`{name}` is not a rectangular array of numbers: {error}") from error
    if array.dtype in READABLE:
        return array
    if array.dtype.kind == "f":  # half and extended precision
        return array.astype(np.float32 if array.itemsize < 4 else np.float64)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: `{name}` has dtype {array.dtype}.")
    if array.dtype.kind != "O":
        held = _HELD.get(array.dtype.kind, "records")
        raise ValueError(
            f"`{name}` must hold numbers, but it holds {held} ({array.dtype}). Convert it to "
            "numbers first."
        )
    if pandas := sys.modules.get("pandas"):  # whose NA is no float
        array = np.where(pandas.isna(array), np.nan, array)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"`{name}` must hold numbers: {error}") from error


def for_each_row(value: Any, n_rows: int) -> Any:
    """Return a single value repeated for every row, and anything else as it is."""
    return np.broadcast_to(np.asarray(value), n_rows) if np.isscalar(value) else value


def mask_of(value: Any) -> NDArray[np.bool_] | None:
    """Return which cells a masked array hides, if it is one."""
    if (
        type(value) is not np.ndarray
        and "numpy.ma" in sys.modules
        and isinstance(value, np.ma.MaskedArray)
        and value.mask is not np.ma.nomask
    ):
        return np.asarray(value.mask)
    return None


def stacked_parts(value: Any, name: str, column: int, shape: tuple[int, ...]) -> list[Part]:
    """Return the parts of an array that is broadcast to (problems, rows) or to (..., columns)."""
    layers = [(as_numbers(value, name), Role.VALUES), (mask_of(value), Role.MASK)]
    width = shape[2] if len(shape) == 3 else 1
    return [
        Part(array if array.shape == shape else np.broadcast_to(array, shape), column, width, role)
        for array, role in layers
        if array is not None
    ]


def is_dask(*values: Any) -> bool:
    """Return whether any of the values is a Dask array, frame or series."""
    if "dask" in sys.modules:
        for value in values:
            is_plain = value is None or type(value) is np.ndarray
            if not is_plain and type(value).__module__.startswith(("dask.", "dask_expr.")):
                return True
    return False
