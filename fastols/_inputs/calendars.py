"""Calendar months as lengths of time, and the periods that times fall in."""

import datetime
import math
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .times import DAY, Times

_MONTHS = {"mo": 1, "q": 3, "y": 12}
_PIECE = re.compile(rf"\s*(\d{{1,6}})\s*({'|'.join(_MONTHS)})\s*")
_THURSDAY = 3  # days from a Monday to the start of 1970

Ticks = NDArray[np.int64]


def months_in(length: Any) -> int:
    """Return the months in a length such as "1y6mo", or 0 if it is not in months."""
    if isinstance(length, np.timedelta64) and np.datetime_data(length.dtype)[0] in ("Y", "M"):
        return max(int(length.astype("m8[M]").astype(np.int64)), 0)
    if not isinstance(length, str) or _PIECE.sub("", length):
        return 0
    return sum(int(count) * _MONTHS[unit] for count, unit in _PIECE.findall(length))


def wall_clock(times: Any) -> Any:
    """Return times that have a zone as its clocks show them, and any others as they are."""
    kind: Any = getattr(times, "dtype", getattr(times, "type", None))
    if hasattr(times, "to_pandas") and getattr(kind, "tz", None):  # Arrow's
        times = times.to_pandas()
    if getattr(kind, "time_zone", None):  # Polars'
        return times.dt.replace_time_zone(None)
    if getattr(getattr(kind, "pyarrow_dtype", kind), "tz", None):
        return getattr(times, "dt", times).tz_localize(None)
    holds_objects = kind is None or (isinstance(kind, np.dtype) and kind.hasobject)
    if holds_objects and any(getattr(time, "tzinfo", None) for time in times):
        return np.array([_without_zone(time) for time in times])
    return times


def _without_zone(time: Any) -> Any:
    return time.replace(tzinfo=None) if isinstance(time, datetime.datetime) else time


def month_cutoffs(times: Times, months: int, whole: bool = False) -> Ticks:
    """Return for each time t the same moment so many months before: its window is (cutoff, t].

    A day that the earlier month lacks gives the end of that month. So does every day, if the
    months are to be `whole`.
    """
    values, day, scale = _dividing_days(times)
    days, back = values // day, np.timedelta64(months, "M")

    def go_back(dates: NDArray[Any]) -> NDArray[Any]:
        month = dates.astype("M8[M]")
        end = (month - back + np.timedelta64(1, "M")).astype(dates.dtype)
        return end if whole else np.minimum((month - back) + (dates - month), end)

    def is_lacking(dates: NDArray[Any]) -> NDArray[Any]:
        return go_back(dates).astype("M8[M]") > dates.astype("M8[M]") - back

    earliest = -(2**63) // day + 2  # a very long window must not overflow
    cutoffs = np.maximum(_by_day(go_back, days), earliest) * day
    if whole:
        cutoffs -= 1
    else:
        cutoffs += np.where(_by_day(is_lacking, days), -1, values - days * day)
    return cutoffs if scale == 1 else cutoffs // scale


def periods(times: Times, step: Any) -> NDArray[Any]:
    """Return the number of each time's period. They count from 0, or from the start of 1970.

    Weeks start on Monday.
    """
    if months := months_in(step):
        return _by_day(lambda dates: dates.astype("M8[M]").astype(int) // months, _days(times))
    length = times.length(step, "step")
    if times.values.dtype.kind == "f":  # a time on the edge as a decimal begins the next period
        counts = times.values / float(length)
        return np.floor(counts + np.abs(counts) * (2 * times.eps))
    if length <= 1:
        return times.values
    if times.tick and length % Fraction(7 * DAY, times.tick) == 0:
        return (_days(times) + _THURSDAY) // min(int(length * times.tick / DAY), 2**62)
    if length.denominator > 1:
        return np.floor(times.values / float(length))
    return times.values // min(int(length), 2**63 - 1)


def follows_calendar(times: Times, step: Any) -> bool:
    """Return whether periods are of whole days, so that they begin at a zone's own midnight."""
    return bool(
        months_in(step) or (times.tick and times.length(step, "step") * times.tick % DAY == 0)
    )


def _dividing_days(times: Times) -> tuple[Ticks, int, int]:
    """Return the times in a unit that divides a day, and how many make a day and their own unit."""
    assert times.tick
    unit = math.gcd(times.tick, DAY)
    scale = times.tick // unit
    return times.values if scale == 1 else times.values * scale, DAY // unit, scale


def _days(times: Times) -> Ticks:
    values, day, _ = _dividing_days(times)
    return values // day


def _by_day(function: Callable[[NDArray[Any]], NDArray[Any]], days: Ticks) -> Ticks:
    """Apply a function of dates. NumPy's calendar is slow, so each day is done once."""
    first, last = int(days.min()), int(days.max())
    if last - first >= len(days):
        return function(days.astype("M8[D]")).astype(np.int64)
    return function(np.arange(first, last + 1).astype("M8[D]")).astype(np.int64)[days - first]
