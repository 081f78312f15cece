"""Copy rows of any dtype and layout into a panel: float64 columns, less a shift.

This is the only place where the input's format matters. Each format has its own small
reader, compiled when first needed and reached through its address in a table of parts.
"""

import enum
import functools
from typing import Any

import numpy as np

from .jit import kernel
from .simd import (
    address_of,
    concatenate,
    decode,
    interleave,
    keep_loops_rolled,
    ldexp,
    load,
    load_raw,
    minimum,
    prefetch,
    splat,
    store,
    where,
)
from .target import LINE
from .tracing import Floats, Integers, record, traced
from .twofold import Twofold, exact_sum

# Slots of a part: a strided block of memory that supplies some adjacent columns.
READER, ADDRESS, ROW_STEP, COLUMN_STEP, FIRST_COLUMN, N_COLUMNS, PRECISION, EXPONENT = range(8)
PART_SIZE = 8

DTYPES = [
    np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
]


@record
class Source:
    """Where the rows of ``[weights, X, y]`` lie in memory."""

    parts: Integers
    n_parts: int
    weighted: bool  # whether a part supplies column 0
    rooted: bool  # whether that part holds the roots of the weights, of either sign
    drop: bool  # whether a row that holds NaN is left out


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


@kernel
def address(array: Floats) -> int:
    """Return where a buffer starts, ten times sooner than NumPy's ``ctypes.data``."""
    return address_of(array)


@functools.cache
def reader(dtype: np.dtype[Any], layout: Layout, role: Role) -> kernel[..., None]:
    """Return the kernel that reads one kind of part.

    It reads `count` rows from row `start`, and no byte besides. Column j of the part, less
    ``shift[j]``, goes to ``out + j * stride``. Values that need two words also leave the low
    one at ``low + j * low_stride``. On the way it prefetches half of the next `count` rows,
    and ``gram.multiply`` fetches the other half, so that memory is never idle.
    """
    span = 2 if layout is Layout.ROWS else 1
    item = dtype.itemsize

    def fetch(at: Any, row_step: Any, count: int) -> list[Any]:
        """Load one item, or a line of rows of `span` columns as a vector for each column."""
        if layout is Layout.COLUMNS or count == 1:
            return [load_raw(at, dtype, count)]
        rows = [load_raw(at + i * row_step, dtype, span) for i in range(count)]
        return (
            list(interleave(concatenate(rows[::2]), concatenate(rows[1::2])))
            if span == 2
            else [concatenate(rows)]
        )

    def number(bits: Any) -> Any:
        terms = decode(bits, dtype)
        return exact_sum(*terms) if len(terms) == 2 else terms[0]

    def mover(count: int) -> Any:
        def move(
            at: Any, row_step: Any, shift: Any, out: Any, stride: Any, low: Any, low_stride: Any
        ) -> None:
            for j, bits in enumerate(fetch(at, row_step, count)):
                value, to = number(bits), out + j * stride
                if role is Role.MASK:
                    store(to, where(value > 0.0, np.nan, load(to, count)))
                else:
                    _put(value, shift[j], to, low + j * low_stride)

        return traced(move)

    def base_loader(count: int) -> Any:
        def load_base(at: Any, row_step: Any, exponent: Any) -> Twofold:
            value = number(*fetch(at, row_step, count))
            words = (value.hi, value.lo) if isinstance(value, Twofold) else (value, value * 0.0)
            return Twofold(*(ldexp(word, -exponent) for word in words))

        return traced(load_base)

    move_line, move_one, base_line, base_one = (
        mover(LINE),
        mover(1),
        base_loader(LINE),
        base_loader(1),
    )

    def read_rows(
        part: Integers,
        start: int,
        count: int,
        shift: Floats,
        out: Floats,
        stride: int,
        low: Floats,
        low_stride: int,
    ) -> None:
        keep_loops_rolled()
        row_step, n_columns, whole = part[ROW_STEP], part[N_COLUMNS], count & -LINE
        first = part[ADDRESS] + start * row_step
        for i in range(0, whole, LINE):
            at, ahead = first + i * row_step, first + (count + (i >> 1)) * row_step
            for pair in range(0, n_columns, 2):
                j = minimum(pair, n_columns - 2)  # an odd column overlaps the pair before it
                prefetch(ahead + pair * (item * LINE // 2))
                move_line(
                    at + j * item,
                    row_step,
                    shift + j,
                    out + j * stride + i,
                    stride,
                    low + j * low_stride + i,
                    low_stride,
                )
        for i in range(whole, count):
            at, j = first + i * row_step, 0
            while j < n_columns:
                move_one(
                    at + j * item,
                    row_step,
                    shift + j,
                    out + j * stride + i,
                    stride,
                    low + j * low_stride + i,
                    low_stride,
                )
                j += 1

    def read_columns(
        part: Integers,
        start: int,
        count: int,
        shift: Floats,
        out: Floats,
        stride: int,
        low: Floats,
        low_stride: int,
    ) -> None:
        row_step, whole = part[ROW_STEP], count & -LINE
        for j in range(part[N_COLUMNS]):
            first = part[ADDRESS] + start * row_step + j * part[COLUMN_STEP]
            to, to_low = out + j * stride, low + j * low_stride
            for i in range(0, whole, LINE):
                prefetch(first + (count + (i >> 1)) * row_step)
                move_line(first + i * row_step, row_step, shift + j, to + i, 0, to_low + i, 0)
            for rest in range(count & (LINE - 1)):
                i = whole + rest
                move_one(first + i * row_step, row_step, shift + j, to + i, 0, to_low + i, 0)

    def read_powers(
        part: Integers,
        start: int,
        count: int,
        shift: Floats,
        out: Floats,
        stride: int,
        low: Floats,
        low_stride: int,
    ) -> None:
        keep_loops_rolled()
        row_step, whole = part[ROW_STEP], count & -LINE
        first = part[ADDRESS] + start * row_step
        for i in range(0, whole, LINE):
            line, powers = (
                base_line(first + i * row_step, row_step, part[EXPONENT]),
                Twofold(splat(1.0), splat(0.0)),
            )
            for j in range(part[N_COLUMNS]):
                _put(powers, shift[j], out + j * stride + i, low + j * low_stride + i)
                powers *= line
        for i in range(whole, count):
            base, power = (
                base_one(first + i * row_step, row_step, part[EXPONENT]),
                Twofold(1.0, 0.0),
            )
            for j in range(part[N_COLUMNS]):
                _put(power, shift[j], out + j * stride + i, low + j * low_stride + i)
                power *= base

    body = (
        read_powers if role is Role.POWERS else read_rows if layout is Layout.ROWS else read_columns
    )
    order = "" if dtype.isnative else "swapped"
    return kernel(body, f"{order}{dtype.name}_{layout}_{role}")


@traced
def _put(value: Any, shift: Any, out: Any, low: Any) -> None:
    if isinstance(value, Twofold):
        store(out, (value.hi - shift) + value.lo)
        store(low, value.lo)
    else:
        store(out, value - shift)
