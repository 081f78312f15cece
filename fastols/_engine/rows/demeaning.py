"""The reader that takes absorbed effects from rows, after the other parts have supplied them.

A *table* has a row for each level and a lane for each column of ``[1, X, y]``. A row of the data
has a code for each factor, which is a row of the table.
"""

from typing import Any

from ..._jit.decorator import subroutine
from ..._jit.simd import (
    address_of,
    floats_at,
    integers_at,
    is_nan,
    keep_loops_rolled,
    lane_numbers,
    load,
    maximum,
    minimum,
    on_stack,
    padded,
    prefetch,
    splat,
    store,
    transposed,
    where,
)
from ..._jit.target import LINE
from ..._jit.tracing import Integers, traced
from ..._jit.twofold import Twofolds, exact_sum
from .formats import Cells, moved
from .source import N_COLUMNS, ROW_STEP, TABLE

VOID, FIRST_LEVEL = range(2)  # VOID is for rows that are left out, and its effects are NaN


@traced
def table_width(size: Any) -> Any:
    """Return the lanes of a table. The one after the columns counts a level's rows."""
    return padded(size + 1)


@traced
def _new_tiles() -> Twofolds:
    return Twofolds(on_stack(LINE * LINE), on_stack(LINE * LINE))


@traced
def _transpose(tile: Any) -> None:
    for j, line in enumerate(transposed([load(tile + i * LINE) for i in range(LINE)])):
        store(tile + j * LINE, line)


@subroutine
def subtract_effects(part: Integers, first: int, count: int, to: Cells) -> None:
    """Take each row's effects from it, in two words, and only then shift it."""
    keep_loops_rolled()
    codes, n_factors, size = integers_at(first), part[ROW_STEP] >> 3, 1 + part[N_COLUMNS]
    width, tiles = table_width(size), _new_tiles()
    for line in range(0, size, LINE):
        table = floats_at(part[TABLE]) + line
        for k in range(0, count * n_factors, n_factors):  # so that the largest's misses overlap
            prefetch(address_of(table + codes[k] * width))
        for i in range(0, count, LINE):
            for r in range(LINE):
                own = codes + minimum(i + r, count - 1) * n_factors
                hi, lo = load(table + own[0] * width), splat(0.0)
                for f in range(1, n_factors):
                    step = exact_sum(hi, load(table + own[f] * width))
                    hi, lo = step.hi, lo + step.lo
                store(tiles.hi + r * LINE, hi)
                store(tiles.lo + r * LINE, lo)
            _transpose(tiles.hi)
            _transpose(tiles.lo)
            is_row = lane_numbers() < count - i
            for j in range(maximum(line, 1), minimum(line + LINE, size)):
                cells, effect = moved(to, i, j - 1), tiles + (j - line) * LINE
                if to.low_stride:
                    value = exact_sum(load(cells.hi), -load(effect.hi))
                    value = exact_sum(value.hi, value.lo + (load(cells.lo) - load(effect.lo)))
                    value -= cells.shift[0]
                    store(cells.lo, where(is_nan(value.lo), 0.0, where(is_row, value.lo, 0.0)))
                    rest = value.hi
                else:
                    rest = load(cells.hi) - load(effect.hi) - load(effect.lo) - cells.shift[0]
                store(cells.hi, where(is_row, rest, 0.0))
