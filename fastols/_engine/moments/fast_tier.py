"""The fast tier: shifted sums in float64, a run of panels at a time.

It does not scale the data. Where squares leave float64's comfortable range it writes NaN,
so that the test of the summary fails and the precise tier takes the rows.
"""

import math

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    absolute,
    address_of,
    any_lane,
    floats_at,
    keep_loops_rolled,
    largest,
    load,
    load_register,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    splat,
    store,
    total,
    where,
    zero_register,
)
from ..._jit.target import LANES, LINE, RUN_PANELS, RUN_ROWS
from ..._jit.tracing import Floats
from ..rows.block import N_ROWS, Block, square_slot
from ..rows.panel import central_value, fill, pack, screen
from ..rows.source import Source, row_address
from .centring import add_sums
from .gram import look_ahead, multiply
from .summary import LARGEST_SQUARE, SMALLEST_SQUARE, Summary

_LINE_PANEL_ROWS = 128 * LANES
_LINE_RUN_ROWS = RUN_PANELS * _LINE_PANEL_ROWS
SAMPLED = 24  # rows, for the shifts
_AHEAD = 256  # rows, which covers the latency of memory


@subroutine
def begin_run(block: Block, source: Source, start: int, count: int) -> None:
    """Choose the shifts from up to `count` rows, and leave the tally as it was."""
    keep_loops_rolled()
    if not (source.weighted or source.drop):
        count = minimum(count, SAMPLED)  # enough, where every row counts alike
    fill(block, source, start, count, block.zeros)
    tally, weights = load(block.tally), where(source.weighted, block.weights, block.panel)
    screen(block, source, count)
    store(block.tally, tally)
    for j in range(1, block.size):
        block.shift[j] = central_value(block.panel + j * block.stride, weights, count)
        block.peak[j] = 0.0


@subroutine
def check_range(block: Block, first: int, last: int) -> None:
    """Spoil those squares in Gram rows `first` to `last` that overflowed or underflowed."""
    keep_loops_rolled()
    block.peak[0] = block.tally[N_ROWS]
    for j in range(first, last):
        square = block.gram + j * block.gram_stride + square_slot(block, j)
        if square[0] > LARGEST_SQUARE or (square[0] < SMALLEST_SQUARE and block.peak[j] > 0.0):
            square[0] = math.nan


@kernel
def sum_run(block: Block, source: Source, start: int, stop: int, first: int, last: int) -> None:
    """Overwrite rows `first` to `last` of the Gram matrix with the sums over a run of rows."""
    keep_loops_rolled()
    store(block.tally, splat(0.0))
    for i in range(first * block.gram_stride, last * block.gram_stride, LINE):
        store(block.gram + i, splat(0.0))
    weight_sum = 0.0
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        if block.tally[N_ROWS] == 0.0:
            begin_run(block, source, row, count)
        weight_sum += pack(block, source, row, count, block.shift)
        for j in range(1, block.size):
            column, i = block.panel + j * block.stride, 0
            while block.peak[j] == 0.0 and i < count:
                block.peak[j] = 1.0 if any_lane(absolute(load(column + i)) > 0.0) else 0.0
                i += LINE
        multiply(block, count, maximum(first, 1), last, look_ahead(block, source, row + count))
    if first == 0:
        block.gram[0] = weight_sum
    check_range(block, first, last)


@kernel
def add_fast(
    total: Summary, spare: Summary, block: Block, source: Source, start: int, stop: int
) -> None:
    """Add rows `start` to `stop` to `total`."""
    keep_loops_rolled()
    for row in range(start, stop, RUN_ROWS):
        sum_run(block, source, row, minimum(row + RUN_ROWS, stop), 0, block.size)
        add_sums(total, spare, block, source)


@subroutine
def _sum_line(block: Block, x: Floats, y: Floats, count: int) -> None:
    """Overwrite the Gram matrix with the shifted sums over `count` rows, in whole vectors."""
    keep_loops_rolled()
    x_shift, y_shift = block.shift[1], block.shift[2]
    x_row, y_row = block.gram + block.gram_stride, block.gram + 2 * block.gram_stride
    store(x_row, splat(0.0))
    store(y_row, splat(0.0))
    x_peak = y_peak = zero_register()
    for start in range(0, count, _LINE_PANEL_ROWS):
        sx = sy = sxx = sxy = syy = zero_register()
        for i in range(start, minimum(start + _LINE_PANEL_ROWS, count), LANES):
            prefetch(address_of(x + i + _AHEAD))
            prefetch(address_of(y + i + _AHEAD))
            dx, dy = load_register(x + i) - x_shift, load_register(y + i) - y_shift
            sx, sy = sx + dx, sy + dy
            sxx = multiply_add(dx, dx, sxx)
            sxy = multiply_add(dx, dy, sxy)
            syy = multiply_add(dy, dy, syy)
            x_peak, y_peak = maximum(x_peak, absolute(dx)), maximum(y_peak, absolute(dy))
        x_row[0] += total(sx)
        x_row[1] += total(sxx)
        y_row[0] += total(sy)
        y_row[1] += total(sxy)
        y_row[2] += total(syy)
    block.gram[0] = block.tally[N_ROWS] = count
    block.peak[1], block.peak[2] = largest(x_peak), largest(y_peak)


@kernel
def add_line(
    summary: Summary, spare: Summary, block: Block, source: Source, start: int, stop: int
) -> None:
    """Do as `add_fast` does, for two parts of adjacent float64 values."""
    x, y = floats_at(row_address(source, 0, 0)), floats_at(row_address(source, 1, 0))
    whole = start + (stop - start & -LANES)
    for row in range(start, whole, _LINE_RUN_ROWS):
        count = minimum(_LINE_RUN_ROWS, whole - row)
        begin_run(block, source, row, count)
        _sum_line(block, x + row, y + row, count)
        check_range(block, 0, block.size)
        add_sums(summary, spare, block, source)
    add_fast(summary, spare, block, source, whole, stop)
