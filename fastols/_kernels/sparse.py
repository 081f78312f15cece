"""Sum sparse rows in two words, at a cost that follows the stored values."""

import math
from typing import Any

from .block import Block, gram_row, square_slot
from .jit import kernel
from .simd import (
    concatenate,
    exponent,
    interleave,
    keep_loops_rolled,
    lane_numbers,
    load,
    maximum,
    minimum,
    power_of_two,
    shuffle,
    store,
    where,
)
from .summary import row_length, row_start
from .tracing import Floats, Integers, record, traced
from .twofold import Twofold, Twofolds, add_product, exact_sum

_WIDTH = 4  # products that are added at once


@record
class SparseRows:
    """Finite rows in compressed form, each with its columns in order and none twice."""

    starts: Integers  # of each row's values, and then the end of the last
    columns: Integers  # of X, from 0
    values: Floats
    side: Floats  # for each row: a weight of at most 1, and the targets
    count: int


@record
class Scratch:
    """Zeros that threads share: room for the sums, and for an entry for each column."""

    cells: Floats
    crowded: Integers  # the columns that are shifted, and so stored in every row, and then `size`

    @staticmethod
    def cells_needed(n_terms: int, size: int) -> int:
        return 2 * (row_start(size, n_terms) + size)


@record
class Entries:
    """One thread's room for a row: zeros for each column, and a line more."""

    columns: Integers
    reached: Integers  # the same, as far as the loop over them has come
    values: Twofolds


@traced
def _units(block: Block) -> Any:
    return block.scratch + 2 * block.size


@kernel
def survey(block: Block, rows: SparseRows, scratch: Scratch) -> None:
    """Choose each column's unit and shift, and list the crowded ones.

    A column that is zero in half of the weight would gain one bit at most from a shift.
    """
    keep_loops_rolled()
    size, n_terms, width = block.size, block.n_terms, 1 + block.size - block.n_terms
    share, mean, low, high = block.scratch, block.shift, block.scratch + size, block.peak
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

    n_crowded, block.exponent[0] = 1, 0.0
    for j in range(1, size):
        peak = maximum(maximum(-low[j], high[j]), 0.0)
        block.exponent[j] = minimum(maximum(exponent(peak), -1000), 1000)
        _units(block)[j] = power_of_two(-block.exponent[j])
        if 2.0 * share[j] > share[0]:  # the shift of a constant column must be its value
            mean[j] = minimum(maximum(mean[j] / share[0] * 2.0**40, low[j]), high[j])
            scratch.crowded[n_crowded], n_crowded = j, n_crowded + 1
        else:
            mean[j] = 0.0
    scratch.crowded[n_crowded] = size


@traced
def _cells(scratch: Scratch, block: Block, row: Any) -> Any:
    """Return a row's sums: a pair of words for each earlier term, and then one for its square."""
    return scratch.cells + 2 * (row_start(row, block.n_terms) + row)


@traced
def _add_products(cells: Any, columns: Any, left: Twofold, right: Twofolds, count: Any) -> None:
    """Add `left` times the first `count` values to their cells. The other columns must be 0."""
    places = [cells + 2 * columns[lane] for lane in range(_WIDTH)]
    pairs = [load(place, 2) for place in places]
    sums = Twofold(*interleave(concatenate(pairs[::2]), concatenate(pairs[1::2])))
    is_used = lane_numbers(_WIDTH) < count
    values = Twofold(*(where(is_used, load(word, _WIDTH), 0.0) for word in (right.hi, right.lo)))
    sums = add_product(sums, left, values)
    for lane in reversed(range(_WIDTH)):  # so that a true sum for column 0 is the last one stored
        store(places[lane], shuffle(sums.hi, sums.lo, [lane, _WIDTH + lane]))


@kernel
def sum_sparse(
    block: Block, rows: SparseRows, scratch: Scratch, entries: Entries, first: int, last: int
) -> None:
    """Overwrite rows `first` to `last` of a two-word Gram matrix, for rows that were surveyed."""
    keep_loops_rolled()
    n_terms, width, units = block.n_terms, 1 + block.size - block.n_terms, _units(block)
    columns, reached, values = entries.columns, entries.reached, entries.values
    crowded, values[0] = scratch.crowded, 1.0
    for i in range(rows.count):
        weight = rows.side[i * width]
        if weight == 0.0:
            continue
        # Merge the row's stored columns with the crowded ones, in order.
        at, stop, place, length = rows.starts[i], rows.starts[i + 1], 1, 1
        while at < stop or crowded[place] < n_terms:
            j, value = rows.columns[at] + 1 if at < stop else n_terms, Twofold(0.0, 0.0)
            if minimum(j, crowded[place]) >= last:
                break
            if j <= crowded[place] and at < stop:
                value, at = Twofold(rows.values[at] * units[j], 0.0), at + 1
            if j >= crowded[place]:
                j, place = crowded[place], place + 1
                value = exact_sum(value.hi, -block.shift[j] * units[j])
            columns[length], values[length], length = j, value, length + 1
        for a in range(length):
            reached[a] = columns[a]
            if columns[a] < first:
                continue
            cells, left = _cells(scratch, block, columns[a]), values[a] * weight
            for b in range(0, a + 1, _WIDTH):
                _add_products(cells, reached + b, left, values + b, a + 1 - b)
        for j in range(maximum(n_terms, first), last):
            value = rows.side[i * width + 1 + j - n_terms] * units[j]
            target = exact_sum(value, -block.shift[j] * units[j])
            cells, left = _cells(scratch, block, j), target * weight
            for b in range(0, length, _WIDTH):
                _add_products(cells, reached + b, left, values + b, length - b)
            square = Twofolds(cells + 2 * n_terms, cells + 2 * n_terms + 1)
            square[0] = add_product(square[0], left, target)
        for a in range(length):
            reached[a] = 0
    for j in range(first, last):
        cells, row, length = _cells(scratch, block, j), gram_row(block, j), row_length(j, n_terms)
        for k in range(length + 1):
            row[k if k < length else square_slot(block, j)] = Twofold(
                cells[2 * k], cells[2 * k + 1]
            )
            cells[2 * k] = cells[2 * k + 1] = 0.0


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
