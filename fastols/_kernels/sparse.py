"""Sum sparse rows in two words, at a cost that follows the stored values."""

import math

from .block import Block, gram_row, square_slot
from .jit import kernel, subroutine
from .simd import exponent, keep_loops_rolled, maximum, minimum, power_of_two
from .tracing import Floats, Integers, record
from .twofold import Twofold, Twofolds, exact_sum


@record
class SparseRows:
    """Finite rows in compressed form, with no column twice in a row."""

    starts: Integers  # of each row's values, and then the end of the last
    columns: Integers  # of X, from 0
    values: Floats
    side: Floats  # for each row: a weight of at most 1, and the targets
    count: int


@record
class Scratch:
    """Room for an entry for each column."""

    crowded: Integers  # the columns that are shifted, and so stored in every row
    places: Integers  # one more than each column's place among those, or 0
    columns: Integers  # of the current row
    values: Twofolds


@subroutine
def _survey(block: Block, rows: SparseRows, scratch: Scratch) -> int:
    """Choose each column's unit and shift, and return how many columns are crowded.

    A column that is zero in half of the weight would gain one bit at most from a shift.
    """
    keep_loops_rolled()
    size, n_terms, width = block.size, block.n_terms, 1 + block.size - block.n_terms
    share, mean, low, high = block.scratch, block.shift, scratch.values.lo, scratch.values.hi
    for j in range(size):
        share[j], mean[j], low[j], high[j] = 0.0, 0.0, math.inf, -math.inf
    for i in range(rows.count):
        weight, start, stop = rows.side[i * width], rows.starts[i], rows.starts[i + 1]
        share[0] += weight
        for at in range(start, stop + width - 1 if weight > 0.0 else start):
            j = rows.columns[at] + 1 if at < stop else n_terms + at - stop
            value = rows.values[at] if at < stop else rows.side[i * width + 1 + at - stop]
            share[j] += weight
            mean[j] += weight * (value * 2.0**-40)  # which cannot overflow
            low[j], high[j] = minimum(low[j], value), maximum(high[j], value)

    n_crowded = 1
    for j in range(1, size):
        peak = maximum(maximum(-low[j], high[j]), 0.0)
        block.exponent[j] = minimum(maximum(exponent(peak), -1000), 1000)
        scratch.places[j] = 0
        if 2.0 * share[j] > share[0]:  # the shift of a constant column must be its value
            mean[j] = minimum(maximum(mean[j] / share[0] * 2.0**40, low[j]), high[j])
            scratch.crowded[n_crowded] = j
            scratch.places[j] = n_crowded = n_crowded + 1
        else:
            mean[j] = 0.0
    return n_crowded


@kernel
def sum_sparse(block: Block, rows: SparseRows, scratch: Scratch) -> None:
    """Add the rows to a two-word Gram matrix of zeros, and set its shifts and units."""
    keep_loops_rolled()
    n_terms, width = block.n_terms, 1 + block.size - block.n_terms
    n_crowded, columns, values = _survey(block, rows, scratch), scratch.columns, scratch.values
    n_features, units = n_crowded - (width - 1), block.peak  # the targets come last
    block.exponent[0] = 0.0
    for j in range(block.size):
        units[j] = power_of_two(-block.exponent[j])

    for i in range(rows.count):
        weight, length = rows.side[i * width], n_features
        if weight == 0.0:
            continue
        columns[0], values[0] = 0, 1.0
        for a in range(1, n_features):
            columns[a] = j = scratch.crowded[a]
            values[a] = -block.shift[j] * units[j]
        for at in range(rows.starts[i], rows.starts[i + 1]):
            j = rows.columns[at] + 1
            value, place = rows.values[at] * units[j], scratch.places[j]
            if place:
                values[place - 1] = exact_sum(value, values.hi[place - 1])
            else:
                columns[length], values[length], length = j, value, length + 1

        for a in range(length):
            left = values[a] * weight
            for b in range(a + 1):
                row = gram_row(block, maximum(columns[a], columns[b]))
                row[minimum(columns[a], columns[b])] += left * values[b]
        for j in range(n_terms, block.size):
            value = rows.side[i * width + 1 + j - n_terms] * units[j]
            target: Twofold = exact_sum(value, -block.shift[j] * units[j])
            row, left = gram_row(block, j), target * weight
            row[square_slot(block, j)] += left * target
            for b in range(length):
                row[columns[b]] += left * values[b]


@kernel
def add_gram_product(out: Floats, rows: SparseRows, vector: Floats, level: float) -> float:
    """Add ``X.T @ r`` to `out` and return the sum of r, which is ``w * (X @ vector - level)``.

    The rows have weights but no targets.
    """
    keep_loops_rolled()
    columns, values, total = rows.columns, rows.values, 0.0
    for i in range(rows.count):
        start, stop, product = rows.starts[i], rows.starts[i + 1], -level
        for at in range(start, stop):
            product += values[at] * vector[columns[at]]
        product *= rows.side[i]
        total += product
        for at in range(start, stop):
            out[columns[at]] += values[at] * product
    return total
