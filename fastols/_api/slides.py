"""The options of rolling fits, as the windows of rows that are sorted by group."""

from typing import Any, NamedTuple

import numpy as np

from .._engine.many.windows import Frames, find_starts
from .._engine.rows.codes import Codes
from .._engine.rows.parts import Rows
from .._inputs.calendars import follows_calendar, month_cutoffs, months_in, periods, wall_clock
from .._inputs.options import plain_number, whole_number
from .._inputs.table import Data
from .._inputs.times import Times, is_duration, positive, read_times


class Rolling(NamedTuple):
    """The arguments of `fit_rolling` that bear its names."""

    window: Any = None
    times: Data = None
    step: Any = None
    halflife: Any = None
    min_rows: int | None = None
    full_cov: bool = False

    @property
    def is_given(self) -> bool:
        """Whether these ask for rolling fits. `min_rows` alone is for windows that only grow."""
        return any(
            value is not None for value in (self.window, self.step, self.halflife, self.min_rows)
        )

    @property
    def needs_calendar(self) -> bool:
        """Whether it may matter what the clocks of the times' own zone show."""
        return self.step is not None or months_in(self.window) > 0


class Slide(NamedTuple):
    """How windows move along some rows."""

    window: Any
    length: int  # of the window, if it counts rows
    step: Any = None
    halflife: Any = None
    counts_rows: bool = True  # whether the window or the half-life does
    times: Data = None  # as the clocks of their zone show them
    clock: Times | None = None
    calendar: Times | None = None  # the same on those clocks, if months or a step may need them

    @classmethod
    def of(cls, rolling: Rolling, rows: Rows) -> "Slide":
        if (
            type(rolling.window) is int
            and rolling.times is rolling.step is rolling.halflife is None
        ):
            return cls(rolling.window, whole_number(rolling.window, "window", 1))
        window, step, halflife = map(plain_number, (rolling.window, rolling.step, rolling.halflife))
        if window is not None and halflife is not None:
            raise ValueError("Give `window` or `halflife`, but not both.")
        times, is_timed = rolling.times, is_duration(window) or is_duration(halflife)
        if times is None and (is_timed or is_duration(step)):
            if getattr(getattr(rows.index, "dtype", None), "kind", "") not in ("m", "M"):
                raise ValueError("A length of time needs `times`, with a date for each row.")
            times = rows.index
        counts_rows = times is None or (is_duration(step) and not is_timed)
        length = whole_number(window, "window", 1) if counts_rows and window is not None else 0
        clock = calendar = None if times is None else read_times(times, rows)
        if clock and rolling.needs_calendar:
            if (local := wall_clock(times)) is not times:
                times, calendar = local, read_times(local, rows)
            if (months_in(window) or months_in(step)) and np.asarray(times).dtype.kind not in "MO":
                raise ValueError("Months need dates for `times`, not numbers or durations.")
        return cls(window, length, step, halflife, counts_rows, times, clock, calendar)

    def on(self, rows: Codes | slice) -> "Slide":
        """Return the slide along some of the rows."""
        if not (self.clock and self.calendar):
            return self
        clock = calendar = self.clock._replace(values=self.clock.values[rows])
        if self.calendar is not self.clock:
            calendar = self.calendar._replace(values=self.calendar.values[rows])
        return self._replace(clock=clock, calendar=calendar)

    def frames(self, firsts: Codes) -> Frames:
        """Return the windows, given the first row of each row's group."""
        clock = None if self.counts_rows else self.clock
        if self.halflife is not None:
            ticks = clock.values if clock else np.arange(len(firsts))
            read = clock.length if clock else positive
            return Frames(0, firsts, ticks, float(read(self.halflife, "halflife")))
        if self.window is None:
            return Frames(0, firsts)
        if not (clock and self.calendar):
            starts = np.arange(len(firsts)) + (1 - min(self.length, len(firsts)))
            return Frames(0, np.maximum(firsts, starts, out=starts))
        if months := months_in(self.window):
            cutoffs = month_cutoffs(self.calendar, months, whole=months_in(self.step) > 0)
            ordinals = self.calendar.values, cutoffs
        else:
            ordinals = clock.ordinals(clock.length(self.window, "window"))
        find_starts(starts := firsts.copy(), *ordinals, len(starts))
        return Frames(0, starts)

    def beginnings(self, edges: Codes, order: Codes | range | None) -> Any:
        """Mark each row that is the first at its time in its group. Times must not fall there.

        Groups begin at `edges`, and `order` has the rows' numbers in the input if they are grouped.
        """
        is_new = np.ones(edges[-1], bool)
        if self.clock:
            before, after = self.clock.values[:-1], self.clock.values[1:]
            falls = after < before
            np.greater(after, before, out=is_new[1:])
            if len(edges) > 2:
                falls[edges[1:-1] - 1], is_new[edges[:-1]] = False, True
            if falls.any():
                place = int(falls.argmax()) + 1
                row, within = (place, "") if order is None else (order[place], " in its group")
                raise ValueError(
                    f"`times` must be in order, but row {row} is earlier than the one before "
                    f"it{within}. Sort the rows by time first."
                )
        return is_new

    def ends(self, edges: Codes, is_new: Any) -> Codes:
        """Return the rows whose windows `step` chooses, given the `beginnings`."""
        clock, step = self.clock, self.step
        if clock and self.calendar and (is_duration(step) or not clock.tick):
            numbers = periods(self.calendar if follows_calendar(clock, step) else clock, step)
            is_last = np.append(numbers[1:] != numbers[:-1], True)
            is_last[edges[1:] - 1] = True
            return np.flatnonzero(is_last)
        lasts = np.flatnonzero(np.append(is_new[1:], True)) if clock else None
        edges = edges if lasts is None else lasts.searchsorted(edges)
        step = min(whole_number(step, "step", 1), len(is_new))
        places = ranges(edges[:-1], -(np.diff(edges) // -step), step)
        return places if lasts is None else lasts[places]


def first_rows(edges: Codes) -> Codes:
    """Return the first row of each row's group."""
    return edges[:-1].repeat(edges[1:] - edges[:-1])


def ranges(starts: Codes, counts: Codes, step: int = 1) -> Codes:
    """Return so many numbers from each start on, end to end."""
    offsets = (starts - (counts.cumsum() - counts) * step).repeat(counts)
    return offsets + np.arange(len(offsets)) * step
