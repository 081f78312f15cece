"""The times of a stream, which go on from one batch to the next, and its window or half-life."""

import datetime
import functools
import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.memory import NO_INTEGERS
from .._engine.rows.parts import Rows
from .calendars import month_cutoffs, months_in, wall_clock
from .events import has_rows
from .options import plain_number
from .times import DAY, Times, is_duration, read_times

Length = int | float | str  # rows, a difference of numbers, or a length of time

_UNITS = {"d": DAY, "h": DAY // 24, "m": DAY // 1440, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def read_length(value: Any, name: str) -> Length:
    """Return a window or a half-life as a plain value, which is the same however it was spelt."""
    if name == "window" and (months := months_in(value)):
        return f"{months}mo"
    if not is_duration(value):
        number = plain_number(value)
        exact = Times(NO_INTEGERS, None).length(number, name)
        return number if type(number) is int else float(exact)
    count, unit = _in_largest_unit(math.ceil(Times(NO_INTEGERS, 1).length(value, name)))
    return f"{count}{unit}"


def _is_in_months(length: Length) -> bool:
    return type(length) is str and length.endswith("mo")


def _in_largest_unit(nanoseconds: int) -> tuple[int, str]:
    unit = next(unit for unit, size in _UNITS.items() if nanoseconds % size == 0)
    return nanoseconds // _UNITS[unit], unit


@functools.lru_cache(maxsize=256)
def length_in(tick: int | None, length: Length, name: str) -> Fraction:
    """Return a length in the unit of some times."""
    return Times(NO_INTEGERS, tick).length(length, name)


def is_one_time(value: Any) -> bool:
    return isinstance(value, float | datetime.datetime | np.datetime64) or type(value) is int


class Stamps(NamedTuple):
    """The times of some rows."""

    times: Times
    local: NDArray[Any] | None = (
        None  # for a window of months, as their own zone's clocks show them
    )

    def picked(self, rows: Any) -> "Stamps":
        local = None if self.local is None else self.local[rows]
        return Stamps(self.times._replace(values=self.times.values[rows]), local)


def read_stamps(times: Any, rows: Rows, length: Length) -> Stamps | None:
    """Return a batch's times. One time serves for all its rows, and the default is its index."""
    if times is None:
        is_dated = getattr(getattr(rows.index, "dtype", None), "kind", "") in ("m", "M")
        return read_stamps(rows.index, rows, length) if is_dated and is_duration(length) else None
    given = times
    if is_one := not has_rows(times):
        given, times = [times], [times.to_numpy() if hasattr(times, "to_numpy") else times]
    stamps = Stamps(read_times(times, _ONE_ROW if is_one else rows))
    if _is_in_months(length) and rows.n_rows:
        local = np.asarray(wall_clock(given))
        if not stamps.times.tick or isinstance(local[0], datetime.timedelta | np.timedelta64):
            raise ValueError("Months need dates for `times`, not numbers or durations.")
        both = joined(stamps.times, read_times(local, _ONE_ROW if is_one else rows))
        stamps = Stamps(both._replace(values=both.values[: len(local)]), both.values[len(local) :])
    return stamps.picked(np.zeros(rows.n_rows, int)) if is_one and rows.n_rows != 1 else stamps


_ONE_ROW = Rows([], 1, 0, 0)


class Clock(NamedTuple):
    """Where a stream's times have got to."""

    now: int | float
    tick: int | None  # as in `Times`
    eps: float
    step: float  # the shortest that there has been between floats, or 0

    @property
    def times(self) -> Times:
        return Times(np.array([self.now]), self.tick, self.eps)

    def as_given(self) -> Any:
        """Return the time as a number or a date. A duration is the date so long after 1970."""
        if self.tick is None:
            return self.now
        count, unit = _in_largest_unit(self.tick)
        return np.array(self.now * count, f"M8[{unit.replace('d', 'D')}]")[()]

    def edge(self, window: Length) -> int | float:
        """Return the latest time that is not in the window which ends now."""
        if _is_in_months(window):
            return int(month_cutoffs(self.times, months_in(window))[0])
        recent = np.array([self.now - self.step, self.now] if self.step else [self.now])
        length = length_in(self.tick, window, "window")
        edge = Times(recent, self.tick, self.eps).ordinals(length)[1][-1]
        if recent.dtype.kind == "f":  # whose ordinals are their bits
            return math.copysign(np.abs(edge).view(float), edge)
        return min(int(edge), self.now - 1)


def advanced(clock: Clock | None, times: Times) -> tuple[Clock, NDArray[Any]]:
    """Return the clock after some times, and the time before them followed by them, in its unit."""
    before = clock.times if clock else times._replace(values=times.values[:1])
    values, tick, eps = joined(before, times)
    if (falls := values[1:] < values[:-1]).any():
        row = int(falls.argmax())
        other = "the one before it. Sort the rows by time first" if row else _TOO_LATE
        raise ValueError(f"`times` must be in order, but row {row} is earlier than {other}.")
    step = clock.step if clock else 0.0
    if values.dtype.kind == "f":
        steps = np.diff(values)
        step = float(steps.min(initial=step or math.inf, where=steps > 0))
    return Clock(values[-1].item(), tick, eps, step if step < math.inf else 0.0), values


_TOO_LATE = "the last that was added. Leave out late rows, or give them the latest time"


def joined(first: Times, second: Times) -> Times:
    """Return the times of both, in a unit that suits both."""
    if (first.tick is None) != (second.tick is None):
        raise ValueError("`times` must hold dates every time or numbers every time, not a mix.")
    tick = first.tick and second.tick and math.gcd(first.tick, second.tick)
    values = np.concatenate([in_unit(first, tick), in_unit(second, tick)])
    return Times(values, tick, max(first.eps, second.eps))


def in_unit(times: Times, tick: int | None) -> NDArray[Any]:
    if not (tick and times.tick) or times.tick == tick:
        return times.values
    ratio = times.tick // tick
    if np.abs(times.values).max(initial=0) >= 2**63 // ratio:
        raise ValueError(
            "`times` has dates too far off for the finest unit among them. Use one unit."
        )
    return times.values * ratio
