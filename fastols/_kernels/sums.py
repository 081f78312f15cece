"""The fast tier for one feature: Σx, Σy, Σx², Σxy and Σy², straight from memory."""

from .block import Block, absorb
from .fast import add_fast, begin_run, check_range
from .jit import kernel, subroutine
from .simd import (
    absolute,
    address_of,
    floats_at,
    keep_loops_rolled,
    largest,
    load_register,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    splat,
    store,
    total,
    zero_register,
)
from .source import ADDRESS, PART_SIZE, Source
from .summary import N_ROWS, Summary
from .target import LANES, RUN_PANELS
from .tracing import Floats

_PANEL_ROWS = 128 * LANES
_RUN_ROWS = RUN_PANELS * _PANEL_ROWS
_AHEAD = 256  # rows, which covers the latency of memory


@subroutine
def _sum_line(block: Block, x: Floats, y: Floats, count: int) -> None:
    """Overwrite the Gram matrix with the shifted sums over `count` rows, in whole vectors."""
    keep_loops_rolled()
    x_shift, y_shift = block.shift[1], block.shift[2]
    x_row, y_row = block.gram + block.gram_stride, block.gram + 2 * block.gram_stride
    store(x_row, splat(0.0))
    store(y_row, splat(0.0))
    x_peak = y_peak = zero_register()
    for start in range(0, count, _PANEL_ROWS):
        sx = sy = sxx = sxy = syy = zero_register()
        for i in range(start, minimum(start + _PANEL_ROWS, count), LANES):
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
    x, y = floats_at(source.parts[ADDRESS]), floats_at(source.parts[PART_SIZE + ADDRESS])
    whole = start + (stop - start & -LANES)
    for row in range(start, whole, _RUN_ROWS):
        count = minimum(_RUN_ROWS, whole - row)
        begin_run(block, source, row, minimum(count, 64))
        _sum_line(block, x + row, y + row, count)
        check_range(block, 0, block.size)
        absorb(summary, spare, block, source)
    add_fast(summary, spare, block, source, whole, stop)
