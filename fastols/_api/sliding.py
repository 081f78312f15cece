"""`Sliding`: what a `Moments` with a window retains. It is the one summary that holds rows.

No row is ever subtracted. The window is cut at its roundest row number, and each side is summed
outwards from there, in spans of falling powers of two. The partial sums make two stacks, of which
a step changes only the tops. The result depends on the rows and their numbers, not on the batches.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._engine.driver import extended
from .._engine.memory import Array
from .._engine.moments.algebra import merged
from .._engine.moments.summary import Summary
from .._engine.rows.parts import Rows
from .._engine.tracker import Tracker
from .._inputs.clock import Clock, Length, Stamps, advanced, in_unit, joined
from .._inputs.options import whole_number
from .._inputs.schema import Schema
from .._inputs.times import Times
from .._results.state import State
from .held_rows import Columns, Queue
from .retention import Combine, Ordered, clock_in
from .totals import Totals, columns_among

_Stacks = dict[tuple[int, int], Summary]  # by the cut, and the other end of the rows

_NO_ROWS, _NO_COLUMNS = Queue.of(np.empty((0, 0))), Columns(0, 0)


class Sliding(Ordered):
    """The rows of a window. Their totals are summed when they are first wanted."""

    __slots__ = ("_columns", "_first", "_rows", "_stacks", "_times")

    option = "window"

    def __init__(
        self,
        length: Length,
        schema: Schema | None = None,
        columns: Columns = _NO_COLUMNS,
        rows: Queue = _NO_ROWS,
        first: int = 0,  # the number of the first row, among all that there have been
        clock: Clock | None = None,
        times: Queue = _NO_ROWS,
        stacks: _Stacks | None = None,
    ) -> None:
        self.length, self.schema, self.clock, self._totals = length, schema, clock, None
        self._columns, self._rows, self._first, self._times = columns, rows, first, times
        self._stacks = stacks or {}

    @property
    def totals(self) -> Totals | None:
        if self._totals is None and self.schema:
            start, stop = self._first, self._first + len(self._rows.items)
            shift = ((start - 1) ^ stop).bit_length() - 1  # the trailing zeros of the roundest
            cut = stop >> shift << shift if start else 0
            stacks: _Stacks = {}
            left, right = self._side(cut, start, stacks), self._side(cut, stop, stacks)
            summary = merged(left, right) if left and right else left or right
            assert summary
            self._totals, self._stacks = Totals(summary, self.schema), stacks
        return self._totals

    def _side(self, cut: int, end: int, stacks: _Stacks) -> Summary | None:
        """Return the summary of the rows between the cut and one end, and stack its parts."""
        total, edge, table = None, cut, self._rows.items
        while rest := end - edge:
            span = 1 << abs(rest).bit_length() - 1
            start, edge = (edge, edge + span) if rest > 0 else (edge - span, edge - span)
            if (known := self._stacks.get((cut, edge))) is None:
                rows = self._columns.rows(table[start - self._first :][:span])
                known = extended(total, rows, with_sse=True)
            stacks[cut, edge] = total = known
        return total

    def added(
        self, rows: Rows, schema: Schema, stamps: Stamps | None, tracker: Tracker | None
    ) -> "Sliding":
        self.check_times(stamps)
        n_held = self._rows.stop - self._rows.start
        if stamps is None:
            clock, ticks = None, _NO_ROWS
            n_out = max(n_held + rows.n_rows - whole_number(self.length, "window", 1), 0)
        else:
            clock, ticks, n_out = self._after(stamps)
        old = self._columns if self.schema else Columns(rows.n_terms, rows.size)
        columns, table = old.copied(rows, max(n_out - n_held, 0))
        staying, stacks = self._rows.without(min(n_out, n_held)), self._stacks
        if columns != old:
            stacks = {}
            if self.schema:
                staying = Queue.of(old.widened(staying.items, columns.longs))
        if tracker:
            tracker.follow(rows)
            if n_out >= n_held:
                tracker.fade(0.0)
            elif n_out:
                tracker.follow(old.rows(self._rows.items[:n_out]), -1.0)
        staying = staying.extended(table) if staying.stop > staying.start else Queue.of(table)
        first = self._first + n_out
        return Sliding(self.length, schema, columns, staying, first, clock, ticks, stacks)

    def _after(self, stamps: Stamps) -> tuple[Clock, Queue, int]:
        """Return the clock, the times in the window, and how many rows, old or new, are out."""
        clock, values = advanced(self.clock, stamps.times)
        held, new = self._times, values[1:]
        if self.clock is None:
            held = Queue.of(new[:0])
        elif (self.clock.tick, held.buffer.dtype) != (clock.tick, new.dtype):
            held = Queue.of(in_unit(self._held_times(), clock.tick).astype(new.dtype))
        if stamps.local is not None:  # which stand still while the clocks go back
            local = in_unit(stamps.times._replace(values=stamps.local), clock.tick)
            new = np.maximum.accumulate(np.concatenate([held.items[-1:], local]))[-len(local) :]
        edge = clock._replace(now=new[-1].item()).edge(self.length)
        n_old, n_new = (int(some.searchsorted(edge, "right")) for some in (held.items, new))
        return clock, held.without(n_old).extended(new[n_new:]), n_old + n_new

    def _held_times(self) -> Times:
        assert self.clock
        return Times(self._times.items, self.clock.tick, self.clock.eps)

    def moved(self, move: Callable[[Totals], Totals] | None, schema: Schema) -> "Sliding":
        if not self.schema:
            return self
        mix = _conversion(self.schema, schema)
        columns, table = self._columns.mixed(self._rows.items, mix, 1 + schema.n_cols)
        rows, times = Queue.of(table), Queue.of(self._times.items)
        return Sliding(self.length, schema, columns, rows, self._first, self.clock, times)

    def decayed(self, factor: float) -> "Sliding":
        raise ValueError("The rows of a window do not decay. Use `halflife` in place of `window`.")

    def merged(self, other: Any, combine: Combine) -> "Sliding":
        self.check_merges(other)
        if (totals := combine(self.totals, other.totals)) is None:
            return self
        sides: list[Any] = [
            side.moved(None, totals.schema) for side in (self, other) if side.schema
        ]
        if len(sides) == 1:
            return sides[0]
        columns = sides[0]._columns.joined(sides[1]._columns.singles, sides[1]._columns.longs)
        tables = [side._columns.widened(side._rows.items, columns.longs) for side in sides]
        times = joined(*(side._held_times() for side in sides))
        order = times.values.argsort(kind="stable")
        clock, ticks, n_out = Sliding(self.length)._after(Stamps(times).picked(order))
        lasts = joined(*(side.clock.times for side in sides))  # as held times may be local
        clock = clock._replace(now=lasts.values.max().item())
        rows = Queue.of(np.concatenate(tables)[order[n_out:]])
        return Sliding(self.length, totals.schema, columns, rows, 0, clock, ticks)

    def to_state(self, state: State) -> None:
        super().to_state(state)
        singles, longs = self._columns.singles, self._columns.longs
        state["held"] = {"first": self._first, "singles": singles, "longs": longs}
        if self.schema:
            state["arrays"]["rows"] = self._rows.items.copy()
        if self.clock:
            state["arrays"]["times"] = self._times.items.copy()

    def loaded(self, totals: Totals, state: State) -> "Sliding":
        held, clock, (summary, schema) = state["held"], clock_in(state), totals
        columns = Columns(summary.n_terms, summary.size, (*held["singles"],), (*held["longs"],))
        table = np.array(state["arrays"]["rows"], float, order="C")
        times = Queue.of(np.array(state["arrays"]["times"], type(clock.now))) if clock else _NO_ROWS
        first, ticks = held["first"], times.items
        if not (
            type(first) is int
            and first >= 0
            and _is_sound(table, columns)
            and (not clock or ticks.shape == table.shape[:1])
            and (ticks[1:] >= ticks[:-1]).all()
        ):
            raise ValueError("the rows of its window are damaged")
        return Sliding(self.length, schema, columns, Queue.of(table), first, clock, times)


def _conversion(old: Schema, new: Schema) -> Array:
    """Return each of the new ``[1, X, y]`` as weights on the old."""
    identity = np.eye(1 + old.n_cols + old.n_targets)
    if not (old.design and new.design):
        features, targets = columns_among(old, new)
        return identity[[0, *features, *targets]]
    mix = np.pad(old.design.conversion(new.design), ((0, 0), (0, old.n_targets)))
    return np.vstack([identity[0], mix, identity[1 + old.n_cols :]])


def _is_sound(table: Array, columns: Columns) -> bool:
    return bool(
        all(type(j) is int and 0 < j < columns.size for j in columns.singles + columns.longs)
        and table.shape[1:] == (columns.size + len(columns.longs),)
        and len(table)
        and np.isfinite(table[:, 1:]).all()
        and not ((table[:, 0] < 0) | (table[:, 0] == np.inf)).any()
    )
