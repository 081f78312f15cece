"""The fast tier: shifted sums in float64, a run of panels at a time.

It does not scale the data. Where squares leave float64's comfortable range it writes NaN,
so that the test of the summary fails and the precise tier takes the rows.
"""

import math

from .block import Block, absorb, square_slot
from .gram import look_ahead, multiply
from .jit import kernel, subroutine
from .panel import central_value, fill, pack, screen
from .simd import absolute, keep_loops_rolled, largest, load, maximum, minimum, splat, store, where
from .source import Source
from .summary import LARGEST_SQUARE, N_ROWS, SMALLEST_SQUARE, Summary
from .target import LINE, RUN_ROWS


@subroutine
def begin_run(block: Block, source: Source, start: int, count: int) -> None:
    """Choose the shifts from `count` rows, and leave the tally as it was."""
    keep_loops_rolled()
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
    screened, weight_sum = source.weighted or source.drop, 0.0
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        if block.tally[N_ROWS] == 0.0:
            begin_run(block, source, row, count if screened else minimum(count, 64))
        weight_sum += pack(block, source, row, count, block.shift)
        for j in range(1, block.size):
            if block.peak[j] == 0.0:
                peak = splat(0.0)
                for i in range(0, count, LINE):
                    peak = maximum(peak, absolute(load(block.panel + j * block.stride + i)))
                block.peak[j] = largest(peak)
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
        absorb(total, spare, block, source)
