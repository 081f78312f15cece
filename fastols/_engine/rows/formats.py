"""Copy rows of any dtype and layout into a panel: float64 columns, less a shift.

This is the only place where the input's format matters. Each format has its own small
reader, compiled when first needed and reached through its address in the table of parts.

A reader takes `count` rows of its part from the address `first`, and no byte besides. On the way it
prefetches half of the next `count` rows. ``gram.multiply`` fetches the other half, so that
memory is never idle.
"""

import enum
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._jit.decorator import subroutine
from ..._jit.simd import (
    absolute,
    concatenate,
    decode,
    floats_at,
    interleave,
    is_nan,
    keep_loops_rolled,
    lane_numbers,
    ldexp,
    load,
    load_raw,
    prefetch,
    splat,
    store,
    where,
)
from ..._jit.target import LINE
from ..._jit.tracing import Floats, Integers, record, traced
from ..._jit.twofold import Twofold, add_loosely, exact_sum
from .source import COLUMN_STEP, EXPONENT, N_COLUMNS, ROW_STEP

DTYPES = [
    np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
]
CODE = np.dtype(np.int16)  # of a part whose role is CODES


class Layout(enum.StrEnum):
    """Which items of a part are adjacent in memory."""

    COLUMNS = "columns"
    ROWS = "rows"  # at least two columns
    STRIDED = "strided"


class Role(enum.StrEnum):
    """What a part's items mean."""

    VALUES = "values"
    POWERS = "powers"  # one column x, which stands for 1, t, t**2, ... with t = x / 2**EXPONENT
    ROOTS = "roots"  # of the weights, read like any values
    MASK = "mask"  # true where an earlier part's value is missing
    CODES = "codes"  # each row's one column that is 1, if it is within the part; negative for NaN
    RESIDUALS = "residuals"  # steps that change the columns of the earlier parts; see `_substitute`
    EFFECTS = "effects"  # each row's levels, whose effects are taken from the earlier parts


@record
class Cells:
    """A place in a panel, with the shifts of the columns from there on."""

    shift: Floats
    hi: Floats
    lo: Floats  # written only for values that need two words
    stride: int
    low_stride: int


@traced
def moved(cells: Cells, rows: Any, columns: Any) -> Cells:
    hi = cells.hi + (columns * cells.stride + rows)
    lo = cells.lo + (columns * cells.low_stride + rows)
    return Cells(cells.shift + columns, hi, lo, cells.stride, cells.low_stride)


@traced
def _put(to: Cells, value: Any) -> None:
    if isinstance(value, Twofold):
        store(to.hi, (value.hi - to.shift[0]) + value.lo)
        store(to.lo, value.lo)
    else:
        store(to.hi, value - to.shift[0])


@dataclass(frozen=True)
class _Format:
    """Traced code that moves a few items of one format."""

    dtype: np.dtype[Any]
    layout: Layout
    role: Role

    def fetch(self, at: Any, row_step: Any, height: int, width: int) -> list[Any]:
        """Return a vector of `height` rows for each of one or two columns."""
        if self.layout is Layout.COLUMNS:
            columns = [load_raw(at, self.dtype, height)]
        else:
            rows = [load_raw(at + i * row_step, self.dtype, width) for i in range(height)]
            if width == 1:
                columns = [concatenate(rows)]
            else:
                columns = [*interleave(concatenate(rows[::2]), concatenate(rows[1::2]))]
        decoded = (decode(bits, self.dtype) for bits in columns)
        return [exact_sum(*terms) if len(terms) == 2 else terms[0] for terms in decoded]

    def mover(self, height: int, width: int = 1) -> Any:
        def move(to: Cells, at: Any, row_step: Any) -> None:
            for j, value in enumerate(self.fetch(at, row_step, height, width)):
                cells = moved(to, 0, j)
                if self.role is Role.MASK:
                    store(cells.hi, where(value > 0.0, np.nan, load(cells.hi, height)))
                else:
                    _put(cells, value)

        return traced(move)

    def indicator(self, height: int) -> Any:
        def indicate(to: Cells, at: Any, row_step: Any, column: Any) -> None:
            (code,) = self.fetch(at, row_step, height, 1)
            _put(to, where(absolute(code - column) < 0.5, 1.0, where(code < 0.0, np.nan, 0.0)))

        return traced(indicate)

    def base_loader(self, height: int) -> Any:
        def load_base(at: Any, row_step: Any, exponent: Any) -> Twofold:
            (value,) = self.fetch(at, row_step, height, 1)
            words = (value.hi, value.lo) if isinstance(value, Twofold) else (value, value * 0.0)
            return Twofold(*(ldexp(word, -exponent) for word in words))

        return traced(load_base)


def _by_rows(form: _Format) -> Any:
    item = form.dtype.itemsize
    move_pair = form.mover(LINE, 2)
    move_line = form.mover(LINE)
    move_one = form.mover(1)

    def read_rows(part: Integers, first: int, count: int, to: Cells) -> None:
        keep_loops_rolled()
        row_step, n_columns, whole = part[ROW_STEP], part[N_COLUMNS], count & -LINE
        last = n_columns - 1
        for i in range(0, whole, LINE):
            at, ahead = first + i * row_step, first + (count + (i >> 1)) * row_step
            for j in range(0, last, 2):
                prefetch(ahead + j * (item * LINE // 2))
                move_pair(moved(to, i, j), at + j * item, row_step)
            if n_columns & 1:
                prefetch(ahead + last * (item * LINE // 2))
                move_line(moved(to, i, last), at + last * item, row_step)
        for i in range(whole, count):
            for j in range(n_columns):
                move_one(moved(to, i, j), first + i * row_step + j * item, 0)

    return read_rows


def _by_columns(form: _Format) -> Any:
    move_line, move_one = form.mover(LINE), form.mover(1)

    def read_columns(part: Integers, first: int, count: int, to: Cells) -> None:
        keep_loops_rolled()
        row_step, whole = part[ROW_STEP], count & -LINE
        for j in range(part[N_COLUMNS]):
            for i in range(0, whole, LINE):
                prefetch(first + (count + (i >> 1)) * row_step)
                move_line(moved(to, i, j), first + i * row_step, row_step)
            for i in range(whole, count):
                move_one(moved(to, i, j), first + i * row_step, 0)
            first += part[COLUMN_STEP]

    return read_columns


def _as_powers(form: _Format) -> Any:
    load_line, load_one = form.base_loader(LINE), form.base_loader(1)

    def read_powers(part: Integers, first: int, count: int, to: Cells) -> None:
        keep_loops_rolled()
        row_step, whole = part[ROW_STEP], count & -LINE
        for i in range(0, whole, LINE):
            line = load_line(first + i * row_step, row_step, part[EXPONENT])
            powers = Twofold(splat(1.0), splat(0.0))
            for j in range(part[N_COLUMNS]):
                _put(moved(to, i, j), powers)
                powers *= line
        for i in range(whole, count):
            base, power = load_one(first + i * row_step, 0, part[EXPONENT]), Twofold(1.0, 0.0)
            for j in range(part[N_COLUMNS]):
                _put(moved(to, i, j), power)
                power *= base

    return read_powers


def _as_indicators(form: _Format) -> Any:
    indicate_line, indicate_one = form.indicator(LINE), form.indicator(1)

    def read_codes(part: Integers, first: int, count: int, to: Cells) -> None:
        keep_loops_rolled()
        row_step, whole = part[ROW_STEP], count & -LINE
        for j in range(part[N_COLUMNS]):
            for i in range(0, whole, LINE):
                indicate_line(moved(to, i, j), first + i * row_step, row_step, float(j))
            for i in range(whole, count):
                indicate_one(moved(to, i, j), first + i * row_step, 0, float(j))

    return read_codes


@subroutine
def _substitute(part: Integers, first: int, count: int, to: Cells) -> None:
    """Take sums of other columns from some, in two words, and only then shift them all.

    Every row has the same steps, which end with a zero. A step is a column, a count, a constant,
    and so many pairs of another column and its weight.
    """
    keep_loops_rolled()
    step, panel, whole = floats_at(first), to.hi + -to.stride, count & -LINE
    while step[0] > 0.0:
        column, end = panel + int(step[0]) * to.stride, 3 + 2 * int(step[1])
        for i in range(0, count, LINE):
            value = load(column + i)
            rest = exact_sum(value, splat(-step[2]))
            for k in range(3, end, 2):
                rest = add_loosely(rest, load(panel + int(step[k]) * to.stride + i), -step[k + 1])
            residual = rest.hi + rest.lo
            # An infinity elsewhere in the row must not pass for a gap.
            store(column + i, where(is_nan(residual), absolute(value) + np.inf, residual))
        step += end
    for j in range(part[N_COLUMNS]):
        column, shift = to.hi + j * to.stride, to.shift[j]
        for i in range(0, whole, LINE):
            store(column + i, load(column + i) - shift)
        if whole < count:
            is_row = lane_numbers() < count - whole
            store(column + whole, where(is_row, load(column + whole) - shift, 0.0))


@functools.cache
def reader(dtype: np.dtype[Any], layout: Layout, role: Role) -> subroutine[..., None]:
    """Return the kernel that reads one kind of part."""
    if role is Role.RESIDUALS:
        return _substitute
    as_values = _by_rows if layout is Layout.ROWS else _by_columns
    build = {Role.POWERS: _as_powers, Role.CODES: _as_indicators}.get(role, as_values)
    order = "" if dtype.isnative else "swapped"
    return subroutine(build(_Format(dtype, layout, role)), f"{order}{dtype.name}_{layout}_{role}")
