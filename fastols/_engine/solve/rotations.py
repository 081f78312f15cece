"""Keep a two-word solution up to date as rows come, fade and go, at O(p²) a row.

A row moves each column's regression on the earlier ones by a square-root-free Givens rotation. The
factor also notes what has cancelled, from which rotated_model.py tells how long it may be used.
"""

import math
from typing import Any

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    clear,
    exponent,
    fma,
    keep_loops_rolled,
    ldexp,
    load_register,
    maximum,
    minimum,
    multiply_add,
    padded,
    total,
    zero_register,
)
from ..._jit.target import LANES, LINE
from ..._jit.tracing import Floats, record, traced
from ..._jit.twofold import (
    Twofold,
    Twofolds,
    add_loosely,
    add_product,
    exact_sum,
    lane_total,
    load_both,
    store_both,
)
from ..moments.one_row import head_at, rows_in
from ..moments.precise_tier import describe_row, read_rows
from ..moments.summary import NO_EXPONENT, RESOLUTION, Summary, row_length, row_start
from ..rows.block import N_ROWS, Block
from ..rows.source import Source

# Slots of a factor's state.
AGE = 0  # rotations since it was solved
FADED = 1  # by how much its first rows have decayed
INFLATION = 2  # the largest ratio that there has been of a peak to its pivot
PENALTY = 3
IS_WRITTEN = 4  # whether the model is that of the rows so far

_WEIGHT_RANGE = 1e8  # within which the sum of the weights may move, before the means cancel
_BAND = 16  # rows of the factor that take each step together, so that their latencies overlap
_VECTORS = 20


@record
class Factor:
    """As a `Solution`, but its rows are whole lines. The units stay those it was solved in."""

    data: Floats
    n_terms: int
    size: int

    @property
    def floats_needed(self) -> Any:
        return self._start_of(self.size)

    @property
    def _length(self) -> Any:
        return padded(self.size)

    def _start_of(self, row: Any) -> Any:
        n_targets, head = self.size - self.n_terms, Summary.floats_needed(0, self.size)
        first = LINE + _VECTORS * self._length + padded(n_targets * self.n_terms + head)
        return first + 2 * (padded(row_start(row, self.n_terms)) + LINE * row)

    def _vector(self, slot: int) -> Any:
        return self.data[LINE + slot * self._length :]

    @property
    def state(self) -> Any:
        return self.data

    @property
    def pivot(self) -> Twofolds:
        """Zero for a dropped feature, and for a target."""
        return Twofolds(self._vector(0), self._vector(1))

    @property
    def rest(self) -> Any:
        """For those, a bound on their residuals' sum of squares."""
        return self._vector(2)

    @property
    def peak(self) -> Any:
        """The largest squares that have cancelled in each residual, which bound its rounding."""
        return self._vector(3)

    @property
    def least_eps(self) -> Any:
        """What the summary's `eps` is at least. The head has what it is at most."""
        return self._vector(4)

    @property
    def newest_eps(self) -> Any:
        return self._vector(5)

    @property
    def gap(self) -> Twofolds:
        """Scratch: a row less the means."""
        return Twofolds(self._vector(6), self._vector(7))

    @property
    def toward(self) -> Twofolds:
        """Scratch: how the coefficients move for each unit of a row's residual."""
        return Twofolds(self._vector(8), self._vector(9))

    @property
    def spare(self) -> tuple[Any, Any, Any, Any]:
        return self._vector(10), self._vector(11), self._vector(12), self._vector(13)

    @property
    def level(self) -> Twofolds:
        """Scratch: a row's residual in each column, before it is taken in."""
        return Twofolds(self._vector(14), self._vector(15))

    @property
    def gain(self) -> Twofolds:
        """Scratch: each column's part in `toward`."""
        return Twofolds(self._vector(16), self._vector(17))

    @property
    def spread(self) -> Any:
        """At least the squares that cancel in each residual now."""
        return self._vector(18)

    @property
    def shift(self) -> Any:
        """With `terms`, the `Model`."""
        return self._vector(19)

    @property
    def terms(self) -> Any:
        return self._vector(_VECTORS)

    @property
    def head(self) -> Summary:
        """The means and the squares. The features' squares bear the penalty, which fades too."""
        return head_at(self.terms[(self.size - self.n_terms) * self.n_terms :], self.size)

    def __getitem__(self, column: Any) -> Twofolds:
        """Return a column's row, which is zero for the ones and from the column itself on."""
        start = self.data[self._start_of(column) :]
        return Twofolds(start, start[padded(row_length(column, self.n_terms)) :])


@traced
def _load(numbers: Twofolds) -> Twofold:
    return load_both(numbers, LANES)


@traced
def _add_loosely(total: Twofold, a: Twofold, b: Twofold) -> Twofold:
    return add_loosely(Twofold(total.hi, total.lo + fma(a.hi, b.lo, a.lo * b.hi)), a.hi, b.hi)


@subroutine
def _mix_row(factor: Factor, block: Block, single: Summary, mix: Floats, is_mixed: bool) -> None:
    """Write the row that was read to `gap`, and its rounding to the second spare vector."""
    keep_loops_rolled()
    cells, eps = Twofolds(block.panel, block.low_panel), factor.spare[1]
    for j in range(1, factor.size):
        if is_mixed and j < factor.n_terms:
            weights = mix + (j - 1) * block.n_terms
            value, eps[j] = Twofold(weights[0], 0.0), 0.0
            for k in range(1, block.n_terms):
                if weights[k] != 0.0:
                    value += cells[k * block.stride] * weights[k]
                    eps[j] = maximum(eps[j], single.eps[k])
            factor.gap[j] = value
        else:
            k = j + block.size - factor.size
            factor.gap[j], eps[j] = cells[k * block.stride], single.eps[k]


@subroutine
def _take_row(factor: Factor, row_weight: float) -> None:
    """Move the head, and leave the row's `gap`, with its weight in place of the ones'.

    The first spare vector gets each column's squares, before or after, whichever is larger.
    """
    keep_loops_rolled()
    head, gap, largest = factor.head, factor.gap, factor.spare[0]
    ones, before = head.exponent[0], head.squares[0]
    own = Twofold(ldexp(row_weight, -2.0 * ones), 0.0)
    head.squares[0] = after = before + own
    factor.peak[0] = peak = maximum(factor.peak[0], after.hi)
    if not (peak < _WEIGHT_RANGE * after.hi and peak < _WEIGHT_RANGE * before.hi):
        factor.state[AGE] = math.inf
    share = own / after
    gap[0] = weight = before * share
    for j in range(1, factor.size):
        value = gap[j]
        if head.exponent[j] <= NO_EXPONENT and value.hi != 0.0:  # zeros have had no unit
            head.exponent[j] = ones + exponent(value.hi)
        power = ones - head.exponent[j]
        gap[j] = away = Twofold(ldexp(value.hi, power), ldexp(value.lo, power)) - head.mean[j]
        head.mean[j] += away * share
        square = head.squares[j]
        head.squares[j] = add_product(square, away * weight, away)
        largest[j] = maximum(square.hi, head.squares.hi[j])
        if row_weight < 0.0:
            factor.least_eps[j] = factor.newest_eps[j]
        elif factor.state[PENALTY] == 0.0:
            factor.newest_eps[j] = eps = factor.spare[1][j]
            factor.least_eps[j] = maximum(factor.least_eps[j], eps)
            head.eps[j] = maximum(head.eps[j], eps)


@subroutine
def _find_levels(factor: Factor, first: int, last: int) -> None:
    """Write the new row's residual in some columns, and note what may cancel in their rows."""
    keep_loops_rolled()
    gap, largest = factor.gap, factor.spare[0]
    for j in range(first, last):
        row, sums, spread = factor[j], Twofold(zero_register(), zero_register()), zero_register()
        for k in range(0, row_length(j, factor.n_terms), LANES):
            a = _load(row + k)
            sums = _add_loosely(sums, a, _load(gap + k))
            spread = multiply_add(a.hi * a.hi, load_register(largest + k), spread)
        factor.level[j] = gap[j] + lane_total(exact_sum(sums.hi, sums.lo))
        factor.spread[j] = largest[j] + total(spread)


@subroutine
def _find_gains(factor: Factor, first: int, last: int, fitted: int) -> None:
    """Move some columns' pivots, and with them the weight that the row has left."""
    keep_loops_rolled()
    weight = factor.gap[0]
    for j in range(first, last):
        was_constant, pivot, level = factor.peak[j] == 0.0, factor.pivot[j], factor.level[j]
        factor.peak[j] = peak = maximum(factor.peak[j], factor.spread[j])
        added = weight * (level * level)
        # A dropped feature can come in only if its past residuals are nothing to later columns.
        comes_in = (was_constant or j >= fitted) and added.hi > RESOLUTION * peak
        if j < factor.n_terms and (pivot.hi != 0.0 or comes_in):
            factor.pivot[j] = grown = pivot + added
            factor.gain[j], weight = weight * level / grown, weight * pivot / grown
            inflation = peak / grown.hi if grown.hi > 0.0 else math.inf
            factor.state[INFLATION] = maximum(factor.state[INFLATION], inflation)
            if j >= fitted:  # so the row is fitted too
                clear(factor.rest + j, factor.size - j)
        else:
            factor.gain[j] = 0.0
            factor.rest[j] += maximum(0.0, added.hi)
    factor.gap[0] = weight


@subroutine
def _move_rows(factor: Factor, first: int, last: int) -> None:
    keep_loops_rolled()
    toward, largest = factor.toward, factor.spare[0]
    for j in range(first, last):
        row, level, gain, spread = factor[j], -factor.level[j], factor.gain[j], zero_register()
        for k in range(0, row_length(j, factor.n_terms), LANES):
            step = _load(toward + k)
            moved = add_product(_load(row + k), level, step)
            store_both(row + k, moved)
            store_both(toward + k, _add_loosely(step, gain, moved))
            spread = multiply_add(moved.hi * moved.hi, load_register(largest + k), spread)
        toward[j], factor.spread[j] = gain, largest[j] + total(spread)


@subroutine
def _rotate(factor: Factor) -> None:
    """Rotate what `_take_row` left into the rows. A negative weight takes it out."""
    keep_loops_rolled()
    clear(factor.toward.hi, padded(factor.n_terms))
    clear(factor.toward.lo, padded(factor.n_terms))
    # From this column on, the earlier ones fit every row, as when the rows are few.
    fitted = factor.size
    while fitted > 1 and factor.pivot.hi[fitted - 1] == 0.0:
        if factor.rest[fitted - 1] > RESOLUTION * factor.peak[fitted - 1]:
            break
        fitted -= 1
    for first in range(1, factor.size, _BAND):
        last = minimum(first + _BAND, factor.size)
        _find_levels(factor, first, last)
        _find_gains(factor, first, last, fitted)
        _move_rows(factor, first, last)


@kernel
def rotate_rows(
    factor: Factor,
    room: Floats,
    source: Source,
    n_rows: int,
    sign: float,
    mix: Floats,
    is_mixed: bool,
) -> int:
    """Add some rows or, with a `sign` of -1, take them out after others were added.

    Return how many were sound and had weight. The others are passed over. If `is_mixed`, each
    of the factor's features is a row of `mix` times their terms.
    """
    keep_loops_rolled()
    block, single = rows_in(room, source)
    factor.state[IS_WRITTEN], n_used = 0.0, 0
    for row in range(n_rows):
        read_rows(block, source, row, 1)
        describe_row(single, block, source, 0)
        if single.tally[N_ROWS] > 0.0:
            n_used += 1
            _mix_row(factor, block, single, mix, is_mixed)
            _take_row(factor, sign * block.panel[0])
            _rotate(factor)
    factor.state[AGE] += n_used
    return n_used


@kernel
def fade(factor: Factor, by: float) -> None:
    """Multiply the weight of every row so far."""
    keep_loops_rolled()
    head = factor.head
    factor.state[IS_WRITTEN] = 0.0
    factor.state[FADED] *= by
    for j in range(factor.size):
        head.squares[j], factor.pivot[j] = head.squares[j] * by, factor.pivot[j] * by
        head.slack[j] *= by
        factor.rest[j] *= by
        factor.peak[j] *= by
        factor.spread[j] *= by
