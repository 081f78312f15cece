"""From a block's raw sums to a summary's means and centred cross products."""

import math

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import exponent, keep_loops_rolled, ldexp, maximum, power_of_two, where
from ..._jit.twofold import Twofolds, exact_sum, scaled, subtract_multiple
from ..rows.block import (
    MEAN_DECAY,
    N_MISSING,
    N_ROWS,
    SQUARED_DECAY,
    TALLY_SIZE,
    Block,
    gram_row,
    square_slot,
    whole_size,
)
from ..rows.parts import EXACT
from ..rows.source import FIRST_COLUMN, N_COLUMNS, PRECISION, Source
from .algebra import merge
from .summary import NO_EXPONENT, Summary, row_length


@subroutine
def describe_input(summary: Summary, block: Block, source: Source) -> None:
    """Record that new rows have not decayed, and how finely their dtypes round each column.

    Whole numbers that a dtype holds exactly have no rounding. The fast tier knows that only of
    a constant column, and leaves to the precise one any column for which it could matter.
    """
    keep_loops_rolled()
    summary.tally[SQUARED_DECAY], summary.tally[MEAN_DECAY] = summary.tally[N_ROWS], 1.0
    for j in range(block.size):
        summary.eps[j] = EXACT
    for index in range(source.n_parts):
        part = source[index]
        eps = power_of_two(-part[PRECISION])
        for j in range(part[FIRST_COLUMN], part[FIRST_COLUMN] + part[N_COLUMNS]):
            peak = block.peak[j]
            if block.words == 1:
                peak = math.inf if peak > 0.0 else whole_size(block.shift[j])
            if not peak * eps < 1.0:  # from there on every float is whole, even if rounded
                summary.eps[j] = maximum(summary.eps[j], eps)


@subroutine
def centre(summary: Summary, block: Block, source: Source) -> None:
    """Overwrite `summary` with that of the rows whose raw sums are in `block`."""
    for slot in range(TALLY_SIZE):
        summary.tally[slot] = block.tally[slot]
    if block.tally[N_ROWS] <= 0:
        summary.squares[0] = 0.0
        for i in range(1, block.size):  # a NaN in a row of no weight must still show
            summary.squares.hi[0] += gram_row(block, i).hi[0]
        return
    describe_input(summary, block, source)
    unit = block.scratch
    offset = Twofolds(block.scratch + block.size, block.scratch + 2 * block.size)
    for i in range(block.size):
        raw, shift = gram_row(block, i), block.shift[i]
        square = raw[square_slot(block, i)]
        square = exact_sum(square.hi, square.lo)
        power = where(square.hi > 0.0, block.exponent[i] + (exponent(square.hi) >> 1), NO_EXPONENT)
        if shift != 0.0:
            power = maximum(power, summary.exponent[0] + maximum(exponent(shift), -1000))
        summary.exponent[i], unit[i] = power, power_of_two(block.exponent[i] - power)
        square = scaled(scaled(square, unit[i]), unit[i])
        summary.squares[i], summary.slack[i] = square, where(block.words > 1, 0.0, square.hi)
        if i == 0:
            continue
        total = scaled(scaled(exact_sum(raw.hi[0], raw.lo[0]), unit[i]), unit[0])
        offset[i] = total / summary.squares[0]
        summary.mean[i] = offset[i] + ldexp(shift, summary.exponent[0] - power)
        summary.squares[i] = square - total * offset[i]
        row, length, own = summary.scatter[i], row_length(i, block.n_terms), unit[i]
        for j in range(1, length):
            row[j] = scaled(scaled(raw[j], own), unit[j])
        subtract_multiple(row + 1, total, offset + 1, length - 1)


@kernel
def add_sums(total: Summary, spare: Summary, block: Block, source: Source) -> None:
    """Add the raw sums in `block` to `total`. `spare` may be overwritten."""
    if total.tally[N_ROWS] + total.tally[N_MISSING] + total.squares.hi[0] == 0.0:
        centre(total, block, source)
    else:
        centre(spare, block, source)
        merge(total, spare, block.scratch)
