"""The periods of a panel: their order, and how far apart they are."""

import contextlib
import datetime
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .times import as_times

_LEAST_FILLED = 0.5  # of the steps in a span, below which numbers are codes such as 202412


def in_sequence(times: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """Return the order of distinct times, and the place of each in that order, from 0.

    Whole numbers, months and pandas' periods that fill most of their span leave places for those
    that are absent. Dates follow one another, since weekends and long months are no gaps.
    """
    values = _comparable(times)
    if values.dtype in ("M8[Y]", "M8[M]"):
        values = values.astype(np.int64)
    order = values.argsort()
    values = values[order]
    if values.dtype.kind in "iuf" and np.isfinite(values).all() and not (values % 1).any():
        steps = np.diff(values.astype(np.float64 if values.dtype.kind == "f" else np.int64))
        if len(steps) and steps.min() > 0 and steps.sum(dtype=float) < 2**62:
            whole = steps.astype(np.int64)
            places = np.append(0, np.cumsum(whole // np.gcd.reduce(whole)))
            if len(places) > _LEAST_FILLED * (places[-1] + 1):
                return order, places
    return order, np.arange(len(values))


def _comparable(times: NDArray[Any]) -> NDArray[Any]:
    """Return the times as NumPy's numbers, dates or durations."""
    if times.dtype.kind in "iufmM":
        return times
    items = times.tolist()
    if all(hasattr(item, "ordinal") for item in items):
        return np.array([period.ordinal for period in items])
    if all(isinstance(item, Real) for item in items):
        return np.array(items, float)
    if all(isinstance(item, datetime.date | datetime.timedelta) for item in items):
        return as_times(times)
    with contextlib.suppress(ValueError):
        if all(isinstance(item, str) for item in items):
            return np.array(items, "M8")
    raise ValueError(
        f"`times` must hold numbers, dates or text such as 2024-12-31, whose order is known, but "
        f"it holds {items[0]!r}."
    )
