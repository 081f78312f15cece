"""The times of rows, and lengths of time such as "30d"."""

import datetime
import math
import re
import sys
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.rows.parts import Rows
from .arrays import mask_of
from .table import check_indexes, pandas_index

_LONGEST = sys.float_info.max
_LONGEST_TEXT = 100
_SECOND = 10**9
DAY = 86_400 * _SECOND
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": _SECOND,
    "m": 60 * _SECOND,
    "min": 60 * _SECOND,
    "h": 3600 * _SECOND,
    "d": DAY,
    "w": 7 * DAY,
    "D": DAY,
    "W": 7 * DAY,
}
_PIECE = re.compile(rf"\s*(\d+(?:\.\d+)?)\s*({'|'.join(sorted(_NANOSECONDS, key=len)[::-1])})\s*")


class Times(NamedTuple):
    """Times as 64-bit integers or floats."""

    values: NDArray[Any]
    tick: int | None  # nanoseconds in a unit of `values`, unless they are plain numbers
    eps: float = 0.0  # the relative rounding of floats that are not all whole

    def length(self, value: Any, name: str) -> Fraction:
        """Return a positive length of time in the unit of `values`."""
        if is_duration(value) != (self.tick is not None):
            wanted = 'a length of time, such as "30d"' if self.tick else "a number"
            held = "dates" if self.tick else "numbers"
            raise ValueError(f"`times` holds {held}, so `{name}` must be {wanted}; got {value!r}.")
        return _nanoseconds(value, name) / self.tick if self.tick else positive(value, name)

    def ordinals(self, length: Fraction) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return integers in the order of the times, and of the times less `length`."""
        if self.values.dtype.kind == "f":
            return _ordinal(self.values), _ordinal(self._edges(float(length)))
        step = min(math.ceil(length), 2**63 - 1)
        return self.values, np.maximum(self.values, step - 2**63) - step

    def _edges(self, length: float) -> NDArray[np.float64]:
        """Return the times less `length`, raised past a time that is on the edge as a decimal."""
        edges = self.values - length
        if self.eps:
            steps = np.abs(np.diff(self.values))
            most = steps.min(initial=length, where=steps > 0) / 2
            edges += np.minimum(2 * self.eps * (np.abs(self.values) + length), most)
        return np.minimum(edges, np.nextafter(self.values, -np.inf))


def is_duration(value: Any) -> bool:
    return isinstance(value, str | datetime.timedelta | np.timedelta64)


def positive(value: Any, name: str) -> Fraction:
    """Return a number exactly, or a float as its shortest decimal."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and 0 < value < math.inf and Fraction(str(value)) <= _LONGEST):
        raise ValueError(f"`{name}` must be positive and finite; got {value!r}.")
    return Fraction(str(value))


def read_times(times: Any, X: Rows) -> Times:
    """Return a time for each row of `X`. Those with a zone are taken in UTC."""
    check_indexes({X.labels.indexed: X.index, "times": pandas_index(times)})
    dtype: Any = getattr(times, "dtype", None)
    values = np.asarray(times, f"M8[{dtype.unit}]" if hasattr(dtype, "tz") else None)
    if values.shape != (X.n_rows,):
        raise ValueError(
            f"`times` must have one value for each row, shape ({X.n_rows},), but its shape is "
            f"{values.shape}."
        )
    if values.dtype == object:
        values = as_times(values)
    if values.dtype.kind not in "iufmM":
        raise ValueError(f"`times` must hold dates or numbers, but it holds {values.dtype}.")
    mask = mask_of(times)
    if (gaps := ~np.isfinite(values) | (False if mask is None else mask)).any():
        raise ValueError(f"`times` has no finite time at row {gaps.argmax()}. Leave such rows out.")
    if values.dtype.kind in "mM":
        return Times(*in_ticks(values))
    if values.dtype.kind != "f":
        return Times(np.ascontiguousarray(values, np.int64), None)
    floats = np.ascontiguousarray(values, float)
    eps = np.finfo(values.dtype if values.itemsize < 8 else float).eps
    return Times(floats, None, float(eps) if (floats != np.rint(floats)).any() else 0.0)


def in_ticks(times: NDArray[Any]) -> tuple[NDArray[np.int64], int]:
    """Return dates or durations as whole numbers, and the nanoseconds in their unit."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M"):
        times = times.astype("M8[D]")
    tick = np.array(1, times.dtype.str.replace("M8", "m8")) // np.timedelta64(1, "ns")
    return np.ascontiguousarray(times.view(times.dtype.str[0] + "i8"), np.int64), int(tick)


def as_times(objects: NDArray[Any]) -> NDArray[Any]:
    """Return Python's dates or durations as NumPy's. Those with a zone are taken in UTC."""
    if any(isinstance(value, datetime.timedelta) for value in objects[:1]):
        return objects.astype("m8[us]")
    return np.array([_in_utc(value) for value in objects.tolist()], "M8[us]")


def _in_utc(value: Any) -> Any:
    if not (value is None or isinstance(value, datetime.date)):
        raise ValueError(f"`times` must hold dates or numbers, but it holds {value!r}.")
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.UTC).replace(tzinfo=None)
    return value


def _nanoseconds(value: Any, name: str) -> Fraction:
    if isinstance(value, str):
        if not 0 < len(value) <= _LONGEST_TEXT or _PIECE.sub("", value):
            raise ValueError(
                f'`{name}` must be a length of time such as "30d" or "1h30m", in the units '
                f"{', '.join(_NANOSECONDS)}; got {value[:_LONGEST_TEXT]!r}. Months and years have "
                'no one length, so "mo", "q" and "y" serve only a window or a step, and alone.'
            )
        total = sum(Fraction(count) * _NANOSECONDS[unit] for count, unit in _PIECE.findall(value))
        return positive(total, name)
    exact = value.to_timedelta64() if hasattr(value, "to_timedelta64") else np.timedelta64(value)
    unit, count = np.datetime_data(exact.dtype)
    if unit not in _NANOSECONDS:
        raise ValueError(f"`{name}` must be in a unit of one length, from ns to W; got {value!r}.")
    return positive(int(exact.astype(np.int64)) * count * _NANOSECONDS[unit], name)


def _ordinal(floats: NDArray[np.float64]) -> NDArray[np.int64]:
    bits = np.abs(floats).view(np.int64)
    return np.where(floats < 0, -bits, bits)
