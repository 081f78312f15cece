"""What a `Moments` retains of its rows. This is the kind that forgets none of them by itself."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._engine.driver import ALWAYS_PRECISE
from .._engine.moments.algebra import decayed
from .._engine.rows.parts import Rows
from .._engine.tracker import Tracker
from .._inputs.clock import Clock, Length, Stamps, length_in
from .._inputs.events import Event
from .._inputs.problem import read
from .._inputs.schema import Schema
from .._results.state import State
from .totals import Totals, add_rows

# What merges two totals, either of which may be None.
Combine = Callable[[Totals | None, Totals | None], Totals | None]


class Retention:
    """Never changed, only replaced, so a failure or an interrupt cannot leave it half done."""

    __slots__ = ("_totals", "schema")

    option = ""  # of `Moments`, that chooses this kind
    length: Length | None = None  # its value
    clock: Clock | None = None  # if rows have come with times

    def __init__(self, totals: Totals | None = None) -> None:
        self._totals, self.schema = totals, totals and totals.schema

    @property
    def totals(self) -> Totals | None:
        return self._totals

    def added(
        self, rows: Rows, schema: Schema, stamps: Stamps | None, tracker: Tracker | None
    ) -> "Retention":
        """Return this with one row or more, which are in its columns. `tracker` follows."""
        if tracker and tracker.follow(rows) and type(rows) is Event:
            return self._with_event(rows.cells.tobytes())
        return Retention(add_rows(self.totals, rows, schema))

    def _with_event(self, cells: bytes) -> "Retention":
        assert self.totals
        return Deferred(self.totals, (cells,))

    def decayed(self, factor: float) -> "Retention":
        return Retention(faded(self.totals, factor))

    def merged(self, other: Any, combine: Combine) -> "Retention":
        """Return this with the rows of another, whose option is the same."""
        return Retention(combine(self.totals, other.totals))

    def to_state(self, state: State) -> None:
        """Add to the state of the totals."""

    def loaded(self, totals: Totals, state: State) -> "Retention":
        """Return this empty one, filled from a state."""
        return Retention(totals)

    def __str__(self) -> str:
        return f"{self.option}={self.length!r}" if self.option else "no window or half-life"


class Deferred(Retention):
    """Totals, and some sound events that wait to be summed together while a tracker predicts."""

    __slots__ = ("_before", "_events")

    def __init__(self, before: Totals, events: tuple[bytes, ...]) -> None:
        self._totals, self.schema, self._before, self._events = None, before.schema, before, events

    @property
    def totals(self) -> Totals:
        if self._totals is None:
            schema = self._before.schema
            table = np.frombuffer(b"".join(self._events)).reshape(len(self._events), -1)
            rows = read(table[:, : schema.n_cols], table[:, schema.n_cols :])[0]
            self._totals = add_rows(self._before, rows, schema)
        return self._totals

    def _with_event(self, cells: bytes) -> Retention:
        if self._totals or len(self._events) == ALWAYS_PRECISE:
            return Deferred(self.totals, (cells,))
        return Deferred(self._before, (*self._events, cells))


def faded(totals: Totals | None, factor: float) -> Totals | None:
    if totals is None or factor == 1:
        return totals
    return tuple.__new__(Totals, (decayed(totals.summary, factor), totals.schema))


class Ordered(Retention):
    """A kind that goes by the order of the rows, or by their times if it has a `clock`."""

    __slots__ = ("clock", "length")

    length: Length

    def check_times(self, stamps: Stamps | None) -> None:
        """Raise unless rows come with times, or without, as the length and earlier rows need."""
        if stamps is None:
            if self.clock or type(self.length) is str:
                raise ValueError(f"`{self}` goes by time here, so `update` needs `times`.")
        elif self.schema and not self.clock:
            raise ValueError(
                f"`{self}` counts rows here, since the first came without `times`. Give times in "
                "every update, or in none."
            )
        elif stamps.local is None:
            length_in(stamps.times.tick, self.length, self.option)

    def to_state(self, state: State) -> None:
        state["clock"] = self.clock and self.clock._asdict()

    def check_merges(self, other: Self) -> None:
        if any(side.schema and not side.clock for side in (self, other)):
            raise ValueError(
                f"Cannot merge: `{self}` counts rows, and two summaries' rows have no one order. "
                "Give them `times`, or add the rows with `update`."
            )


def clock_in(state: State) -> Clock | None:
    if (saved := state["clock"]) is None:
        return None
    clock = Clock(**saved)
    is_whole = type(clock.now) is int and abs(clock.now) < 2**63
    if not (
        (is_whole or (type(clock.now) is float and clock.tick is None and abs(clock.now) < 2e308))
        and (clock.tick is None or (type(clock.tick) is int and 0 < clock.tick < 2**63))
        and 0 <= clock.eps < 1
        and 0 <= clock.step < (1e-320 if is_whole else 2e308)
    ):
        raise ValueError("its clock is damaged")
    return clock
