"""From a block's raw sums to a summary's means and centred cross products."""

import math
from typing import Any

from ..._jit.decorator import kernel, subroutine
from ..._jit.places import up_to
from ..._jit.simd import (
    absolute,
    float_exponent,
    floor,
    keep_loops_rolled,
    ldexp,
    maximum,
    power_of_two,
    where,
)
from ..._jit.target import LANES
from ..._jit.tracing import traced
from ..._jit.twofold import Twofold, Twofolds, add_product, exact_sum, scaled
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
    for first in range(0, block.size, LANES):
        summary.eps[up_to(first, block.size)] = EXACT
    for index in range(source.n_parts):
        part = source[index]
        eps, stop = power_of_two(-part[PRECISION]), part[FIRST_COLUMN] + part[N_COLUMNS]
        for first in range(part[FIRST_COLUMN], stop, LANES):
            j = up_to(first, stop)
            peak = block.peak[j]
            if block.words == 1:
                peak = where(peak > 0.0, math.inf, whole_size(block.shift[j]))
            # From there on every float is whole, even if rounded.
            summary.eps[j] = maximum(summary.eps[j], where(peak * eps < 1.0, 0.0, eps))


@traced
def _norm_exponent(square: Twofold, block: Block, i: Any) -> Any:
    """Return the exponent of a column's norm, in the data's own units."""
    power = block.exponent[i] + floor(0.5 * float_exponent(square.hi))
    return where(square.hi > 0.0, power, NO_EXPONENT)


@traced
def _tidied(raw: Twofold) -> Twofold:
    return exact_sum(raw.hi, raw.lo)


@subroutine
def centre(summary: Summary, block: Block, source: Source) -> None:
    """Overwrite `summary` with that of the rows whose raw sums are in `block`."""
    keep_loops_rolled()
    for slot in range(TALLY_SIZE):
        summary.tally[slot] = block.tally[slot]
    if block.tally[N_ROWS] <= 0:
        summary.squares[0] = 0.0
        for i in range(1, block.size):  # a NaN in a row of no weight must still show
            summary.squares.hi[0] += gram_row(block, i).hi[0]
        return
    describe_input(summary, block, source)
    size, unit = block.size, block.scratch
    offset = Twofolds(block.scratch + size, block.scratch + 2 * size)
    weight = _tidied(gram_row(block, 0)[0])
    summary.exponent[0] = root_power = _norm_exponent(weight, block, 0)
    unit[0] = root_unit = power_of_two(block.exponent[0] - root_power)
    summary.squares[0] = weight = scaled(scaled(weight, root_unit), root_unit)
    summary.slack[0] = where(block.words > 1, 0.0, weight.hi)
    for j in range(1, size):  # side by side, so that each column can have a lane
        raw = gram_row(block, j)
        summary.squares[j], offset[j] = raw[square_slot(block, j)], raw[0]

    for first in range(1, size, LANES):
        at = up_to(first, size)
        square, shift = _tidied(summary.squares[at]), block.shift[at]
        power = _norm_exponent(square, block, at)
        shift_power = root_power + maximum(float_exponent(shift), -1000)
        summary.exponent[at] = power = where(
            absolute(shift) > 0.0, maximum(power, shift_power), power
        )
        unit[at] = units = power_of_two(block.exponent[at] - power)
        square = scaled(scaled(square, units), units)
        totals = scaled(scaled(_tidied(offset[at]), units), root_unit)
        offset[at] = offsets = totals / weight
        summary.mean[at] = offsets + ldexp(shift, root_power - power)
        summary.slack[at] = where(block.words > 1, 0.0, square.hi)
        summary.squares[at] = square - totals * offsets

    for j in range(2, size):
        raw, row, length = gram_row(block, j), summary.scatter[j], row_length(j, block.n_terms)
        total = scaled(scaled(_tidied(raw[0]), unit[j]), root_unit)
        for first in range(1, length, LANES):
            k = up_to(first, length)
            row[k] = add_product(scaled(scaled(raw[k], unit[j]), unit[k]), -total, offset[k])


@kernel
def add_sums(total: Summary, spare: Summary, block: Block, source: Source) -> None:
    """Add the raw sums in `block` to `total`. `spare` may be overwritten."""
    if total.tally[N_ROWS] + total.tally[N_MISSING] + total.squares.hi[0] == 0.0:
        centre(total, block, source)
    else:
        centre(spare, block, source)
        merge(total, spare, block.scratch)
