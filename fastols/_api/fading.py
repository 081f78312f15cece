"""`Fading`: what a `Moments` with a half-life retains."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.driver import extended
from .._engine.memory import Array
from .._engine.moments.algebra import merged
from .._engine.moments.summary import Summary
from .._engine.rows.block import LOG_WEIGHTS, MEAN_DECAY, N_MISSING, N_ROWS, SQUARED_DECAY
from .._engine.rows.faults import BadValueError, raise_first_fault
from .._engine.rows.parts import Part, Rows
from .._engine.tracker import Tracker
from .._inputs.clock import Clock, Length, Stamps, advanced, joined, length_in
from .._inputs.schema import Schema
from .._results.state import State
from .retention import Combine, Ordered, clock_in, faded
from .totals import Totals, add_rows

_ERA = 32  # half-lives that are summed at once, so that `decay` sees a column before it is tiny
_GONE = 1100  # half-lives, past which float64 holds nothing of a weight
_CELLS = 1 << 22  # that are summed at once


class Fading(Ordered):
    """Totals in which the latest row has its own weight, and earlier ones have faded."""

    __slots__ = ("_owed",)

    option = "halflife"

    def __init__(
        self,
        length: Length,
        totals: Totals | None = None,
        clock: Clock | None = None,
        owed: float = 0.0,
    ) -> None:
        self._totals, self.schema = totals, totals and totals.schema
        self.length, self.clock = length, clock
        self._owed = owed  # the half-lives that the last factor lost to rounding

    def added(
        self, rows: Rows, schema: Schema, stamps: Stamps | None, tracker: Tracker | None
    ) -> "Fading":
        self.check_times(stamps)
        clock, ticks = (None, None) if stamps is None else advanced(self.clock, stamps.times)
        halflife = self._halflife(clock.tick) if clock else float(self.length)
        if rows.n_rows == 1:
            elapsed = 1 if ticks is None else ticks[1].item() - ticks[0].item()
            totals, owed = _after(self._totals, elapsed / halflife + self._owed, tracker)
            totals = add_rows(totals, rows, schema)
            if tracker:
                tracker.follow(rows)
            return Fading(self.length, totals, clock, owed)

        totals, owed = self._totals, self._owed
        try:
            for start, elapsed, factors in _eras(rows, ticks, halflife):
                totals, owed = _after(totals, elapsed + owed, tracker)
                era = _summed_fading(rows, start, factors, tracker)
                totals = Totals(merged(totals.summary, era) if totals else era, schema)
        except BadValueError:
            raise_first_fault(rows)  # with the batch's own row numbers and weights
            raise
        return Fading(self.length, totals, clock, owed)

    def _halflife(self, tick: int | None) -> float:
        return float(length_in(tick, self.length, self.option))

    def decayed(self, factor: float) -> "Fading":
        return Fading(self.length, faded(self._totals, factor), self.clock, self._owed)

    def merged(self, other: Any, combine: Combine) -> "Fading":
        self.check_merges(other)
        if not (self.clock and other.clock):
            either = self if self.clock else other
            totals = combine(self._totals, other.totals)
            return Fading(self.length, totals, either.clock, either._owed)
        both = joined(self.clock.times, other.clock.times)
        ages = _ages(both.values, both.values.max(), self._halflife(both.tick))
        clock = advanced(None, both._replace(values=np.sort(both.values)))[0]
        ours, theirs = np.exp2(-ages).tolist()
        totals = combine(faded(self._totals, ours), faded(other.totals, theirs))
        return Fading(self.length, totals, clock)

    def moved(self, move: Callable[[Totals], Totals], schema: Schema) -> "Fading":
        """Return this in a formula's grown design, to which `move` takes totals."""
        return Fading(self.length, self._totals and move(self._totals), self.clock, self._owed)

    def to_state(self, state: State) -> None:
        super().to_state(state)
        state["owed"] = self._owed

    def loaded(self, totals: Totals, state: State) -> "Fading":
        if not abs(owed := float(state["owed"])) < 1e-15:
            raise ValueError("its clock is damaged")
        return Fading(self.length, totals, clock_in(state), owed)


def _after(
    totals: Totals | None, halflives: float, tracker: Tracker | None
) -> tuple[Totals | None, float]:
    """Return the totals so much later, and what is still owed.

    Otherwise one factor's rounding would build up, over millions of rows, to another half-life.
    """
    factor = min(0.5**halflives, 1.0)
    if tracker:
        tracker.fade(factor)
    return faded(totals, factor), halflives + math.log2(factor) if factor > 0.5 else 0.0


def _ages(ticks: NDArray[Any], now: Any, halflife: float) -> Array:
    with np.errstate(over="ignore"):
        since = now - ticks
        if since.dtype.kind != "f":  # the difference may have wrapped round
            since = since.view("u8")
        return np.minimum(since / halflife, _GONE)


def _eras(
    rows: Rows, ticks: NDArray[Any] | None, halflife: float
) -> Iterator[tuple[int, float, Array]]:
    """Yield the first row of each era, the half-lives since the last one, and its rows' factors."""
    n_rows, step = rows.n_rows, max(_CELLS // rows.size, 1024)
    for first in range(0, n_rows, step):
        last = min(first + step, n_rows)
        some = np.arange(first, last + 1) if ticks is None else ticks[first : last + 1]
        places = -_ages(some, n_rows if ticks is None else ticks[-1], halflife)
        start = 0
        while start < last - first:  # places[start] is the row before
            stop = int(places.searchsorted(places[start + 1] + _ERA, "right")) - 1
            factors = np.exp2(places[start + 1 : stop + 1] - places[stop])
            yield first + start, float(places[stop] - places[start]), factors
            start = stop


def _summed_fading(rows: Rows, start: int, factors: Array, tracker: Tracker | None) -> Summary:
    """Return the summary of the rows from `start`, as if each had decayed by its factor."""
    n_rows, shape = len(factors), (rows.n_terms - 1, rows.size - rows.n_terms)
    parts = [part.holding(part.array[start : start + n_rows]) for part in rows.parts]
    columns = [part for part in parts if part.column]
    weights = Rows(parts[len(columns) :], n_rows, 0, 0).weights() if rows.is_weighted else None
    lighter = factors if weights is None else weights * factors
    era = Rows([*columns, Part(lighter, 0)], n_rows, *shape, rows.drop)
    summary = extended(None, era, with_sse=True)
    if tracker:
        tracker.follow(era)

    tally = summary.tally
    if tally[N_ROWS] < n_rows:
        counts = lighter > 0
        for at, batch in era.batches() if tally[N_MISSING] else ():
            counts[at : at + len(batch)] &= ~np.isnan(batch).any(axis=1)
        factors, lighter = factors[counts], lighter[counts]
        weights = None if weights is None else weights[counts]
    if len(factors):
        tally[N_ROWS], tally[SQUARED_DECAY] = factors.sum(), np.square(factors).sum()
        tally[LOG_WEIGHTS], tally[MEAN_DECAY] = 0.0, tally[SQUARED_DECAY] / tally[N_ROWS]
        if weights is not None:
            tally[LOG_WEIGHTS] = (factors * np.log(weights)).sum()
            tally[MEAN_DECAY] = np.average(factors, weights=lighter / lighter.max())
    return summary
