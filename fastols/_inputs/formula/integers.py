"""Integers that float64 would round, such as times in nanoseconds. They stay 64-bit integers.

NaN cannot mark their gaps, so a column of them that has any is a masked array.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_EXACT = 2**53  # float64 holds every integer up to this
_ROOM = 2.0**63 * (1 - 2.0**-40)  # of int64, less the error of an estimate in float64


def is_large(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.size:
        value = np.ma.getdata(value)
        return max(-int(value.min()), int(value.max())) > _EXACT
    return isinstance(value, int) and abs(value) > _EXACT


def with_gaps(values: NDArray[Any], gaps: NDArray[np.bool_]) -> NDArray[Any]:
    if not gaps.any():
        return values
    return (
        np.ma.array(values, mask=gaps) if is_large(values) else np.where(gaps, np.nan, values.T).T
    )


def as_floats(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.ma.filled(values.astype(np.float64, copy=False), np.nan)


def exactly(function: Callable[..., Any], operands: Sequence[Any]) -> NDArray[Any] | None:
    """Apply a function in int64, if the operands and the result are all such integers."""
    floats = [np.asarray(np.ma.getdata(operand), np.float64) for operand in operands]
    if any(np.isnan(operand) for operand in floats if not operand.ndim):
        return None
    gaps = np.any(np.broadcast_arrays(*map(np.isnan, floats)), axis=0)
    floats = [np.where(np.isnan(operand), 1.0, operand) for operand in floats]
    if not all(np.all((abs(x) < _ROOM) & (x % 1 == 0)) for x in (*floats, function(*floats))):
        return None
    whole = (given if is_large(given) else x for given, x in zip(operands, floats, strict=True))
    values = np.asarray(function(*(np.asarray(operand).astype(np.int64) for operand in whole)))
    if values.dtype == bool:
        return values
    for operand in operands:
        gaps = gaps | np.ma.getmask(operand)
    return with_gaps(values, gaps)


def difference(x: NDArray[Any], origin: float) -> NDArray[np.float64]:
    """Return ``x - origin``, rounded only after the subtraction."""
    exact = exactly(np.subtract, (x, origin)) if is_large(x) else None
    return as_floats(x) - origin if exact is None else as_floats(exact)
