"""Tiles of many targets with a lane for each, which need no transposing if y lies row by row.

A tile has `FITS` adjacent values for each of some rows. The last tile of a set of targets overlaps
the one before it, so that none is partly empty.
"""

import functools
from typing import Any

import numpy as np

from ..._jit.decorator import subroutine
from ..._jit.simd import (
    absolute,
    address_of,
    concatenate,
    decode,
    either_bits,
    floats_at,
    keep_loops_rolled,
    load,
    load_raw,
    load_register,
    multiply_add,
    on_stack,
    prefetch,
    repeat,
    specialise,
    splat,
    store,
    where,
    zero_register,
)
from ..._jit.target import FITS, LANES, LINE
from ..._jit.tracing import Floats, record, traced
from .formats import Layout, Role, reader
from .parts import Rows
from .source import (
    COLUMN_STEP,
    FIRST_COLUMN,
    N_COLUMNS,
    N_TERMS,
    READER,
    ROW_STEP,
    SIZE,
    WEIGHTED,
    Source,
    row_address,
)

FEWEST_TARGETS = 48  # with fewer, the last tile would repeat too many
MOST_TERMS = 32  # whose panel fits on the stack
FACTORS = 3  # that multiply a tile at once, in twelve registers

_FLOATS = {dtype.itemsize: dtype for dtype in map(np.dtype, (np.float32, np.float64))}
_AHEAD = 2 * FITS  # targets


def lies_across(rows: Rows) -> bool:
    """Return whether the targets are many, and one array of floats that lies row by row."""
    return rows.source is not None and _lies_across(rows.source.table.tobytes())


@functools.lru_cache(maxsize=64)
def _lies_across(description: bytes) -> bool:
    table = np.frombuffer(description, np.int64)
    source, n_terms, n_targets = Source(table, ()), table[N_TERMS], table[SIZE] - table[N_TERMS]
    if n_targets < FEWEST_TARGETS or n_terms > MOST_TERMS or source.drop:
        return False
    part = source[_last_part(source)]
    dtype = _FLOATS.get(part[COLUMN_STEP])
    if dtype is None or (part[FIRST_COLUMN], part[N_COLUMNS]) != (n_terms, n_targets):
        return False
    return bool(part[READER] == reader(dtype, Layout.ROWS, Role.VALUES).address)


@traced
def _last_part(source: Source) -> Any:
    """Return the index of the last part but for the weights."""
    return source.n_parts - 1 - source.table[WEIGHTED]


@record
class Lines:
    """Rows of `FITS` floats that lie `step` apart."""

    data: Floats
    step: int

    def __getitem__(self, row: Any) -> Any:
        return load(self.data + row * self.step, FITS)

    def __setitem__(self, row: Any, values: Any) -> None:
        store(self.data + row * self.step, splat(values, FITS))


@traced
def every(value: Any) -> Any:
    return splat(value, FITS)


def aligned_on_stack(count: int) -> Any:
    return floats_at((address_of(on_stack(count + LINE)) + 8 * LINE - 1) & (-8 * LINE))


@traced
def _read(tile: Lines, notes: Lines, y: Any, part: Any, count: Any, roots: Any) -> None:
    shift, step = notes[0], part[ROW_STEP]
    for size in specialise(part[COLUMN_STEP], _FLOATS):

        def read_row(i: Any, state: list[Any], dtype: Any = _FLOATS[size]) -> list[Any]:
            for ahead in range(_AHEAD * dtype.itemsize, (_AHEAD + FITS) * dtype.itemsize, 8 * LINE):
                prefetch(y + i * step + ahead)
            (values,) = decode(load_raw(y + i * step, dtype, FITS), dtype)
            tile[i] = values = (values - shift) * roots[i]
            return [multiply_add(values, values, state[0]), either_bits(values, state[1])]

        notes[1], bits = repeat(count, read_row, [every(0.0)] * 2)
        notes[2] = where(absolute(bits) <= 0.0, 0.0, 1.0)


@subroutine
def read_tile(
    tile: Lines, notes: Lines, source: Source, first: int, row: int, count: int, roots: Floats
) -> None:
    """Read `count` rows of the targets from `first` on, less ``notes[0]`` and times `roots`.

    The next two notes get their sums of squares, and 1 for each target that is not all zeros.
    """
    keep_loops_rolled()
    index = _last_part(source)
    y = row_address(source, index, row) + first * source[index][COLUMN_STEP]
    _read(tile, notes, y, source[index], count, roots)


@traced
def _add_products(
    out: Lines, first: Any, factors: Any, stride: Any, tile: Lines, count: Any
) -> None:
    starts = range(0, FITS, LANES)

    def add_row(i: Any, sums: list[Any]) -> list[Any]:
        # One register of the row at a time, or sixteen would not be enough.
        spread = [splat(factors[k * stride + i], LANES) for k in range(FACTORS)]
        registers = (load_register(tile.data + i * tile.step + start) for start in starts)
        pairs = ((register, factor) for register in registers for factor in spread)
        return [multiply_add(*pair, before) for pair, before in zip(pairs, sums, strict=True)]

    sums = repeat(count, add_row, [zero_register()] * (FACTORS * len(starts)))
    for k in range(FACTORS):
        out[first + k] += concatenate(sums[k::FACTORS])


@subroutine
def multiply_tile(
    out: Lines, factors: Floats, stride: int, height: int, tile: Lines, count: int
) -> None:
    """Add ``factors @ tile`` to `out`. Both it and `factors` have rows for whole `FACTORS`."""
    keep_loops_rolled()
    for k in range(0, height, FACTORS):
        _add_products(out, k, factors + k * stride, stride, tile, count)
