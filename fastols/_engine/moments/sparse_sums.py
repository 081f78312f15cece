"""Sum sparse rows in two words, at a cost that follows the stored values."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import (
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
from ..._jit.target import LINE, RUN_ROWS
from ..._jit.tracing import Floats, Integers, record, traced
from ..._jit.twofold import Twofold, Twofolds, add_product, exact_sum
from ..rows.block import LOG_WEIGHTS, Block, gram_row, new_block, square_slot, whole_size
from ..rows.csr import SparseRows, read_run, sparse_matrix
from ..rows.parts import Rows
from ..segments import fold_segments, triangle_bands
from ..threads import each, get_num_threads
from .algebra import merged
from .centring import add_sums
from .summary import Summary, new_summary, require_gram, row_length, row_start

_WIDTH = 4  # products that are added at once

_PRODUCT_COST = 25  # of a two-word product added to a scattered cell
_BAND_CELLS = 1 << 18  # of the Gram matrix, which stay in cache while every row passes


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
    share, mean, whole = block.scratch, block.shift, block.peak
    low, high = block.scratch + size, block.scratch + 3 * size
    for j in range(size):
        share[j], mean[j], whole[j], low[j], high[j] = 0.0, 0.0, 0.0, math.inf, -math.inf
    for i in range(rows.count):
        weight, start, stop = rows.side[i * width], rows.starts[i], rows.starts[i + 1]
        share[0] += weight
        for at in range(start, stop + width - 1 if weight > 0.0 else start):
            j = rows.columns[at] + 1 if at < stop else n_terms + at - stop
            value = rows.values[at] if at < stop else rows.side[i * width + 1 + at - stop]
            share[j] += weight
            mean[j] += weight * (value * 2.0**-40)  # which cannot overflow
            low[j], high[j] = minimum(low[j], value), maximum(high[j], value)
            whole[j] = maximum(whole[j], whole_size(value))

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


def sparse_row_cost(rows: Rows) -> int:
    """Return the cost of one row in `accumulate_sparse`."""
    lengths = np.diff(sparse_matrix(rows).indptr[: 100 * RUN_ROWS]) + 2.0
    products = (lengths * (lengths / 2 + rows.size - rows.n_terms)).mean() if len(lengths) else 1
    return int(_PRODUCT_COST * products)


def accumulate_sparse(rows: Rows) -> Summary:
    """Return the summary of rows with a sparse X, as exact as the precise tier's."""
    n_terms, size, cost = rows.n_terms, rows.size, sparse_row_cost(rows)
    require_gram(n_terms, size, 0)
    source = next(rows.sources(0, 1))[0]  # for its dtypes alone
    # Rounding grows with a run's length, but each run ends with a pass over the whole matrix.
    run_rows = max(RUN_ROWS, 16 * _PRODUCT_COST * n_terms * size // cost)

    def worker() -> Callable[[tuple[int, int]], Summary]:
        block, spare = new_block(n_terms, size, 1, 2), new_summary(n_terms, size)
        cells = np.zeros(Scratch.cells_needed(n_terms, size))
        scratch = Scratch(cells, np.zeros(size + 1, np.int64))

        def sum_span(span: tuple[int, int]) -> Summary:
            total = new_summary(n_terms, size)
            edges = np.linspace(*span, max((span[1] - span[0]) // run_rows, 1) + 1).astype(int)
            for start, stop in itertools.pairwise(edges.tolist()):
                run, block.tally[: LOG_WEIGHTS + 1], power = read_run(rows, start, stop)
                _sum_run(block, run, scratch)
                block.exponent[:size] += power
                add_sums(total, spare, block, source)
            return total

        return sum_span

    return fold_segments(worker, merged, rows.n_rows, cost, run_rows)


def _sum_run(block: Block, run: SparseRows, scratch: Scratch) -> None:
    def sum_band(band: tuple[int, int]) -> None:
        columns, reached = np.zeros((2, block.size + LINE), np.int64)
        entries = Entries(columns, reached, Twofolds(*np.zeros((2, block.size + LINE))))
        sum_sparse(block, run, scratch, entries, *band)

    survey(block, run, scratch)
    # Each band reads every row again, which short rows do not repay.
    most = max(get_num_threads(), len(run.values) // (3 * run.count))
    n_bands = min(len(scratch.cells) // (2 * _BAND_CELLS) + 1, most)
    each(sum_band, triangle_bands(block.n_terms, block.size, n_bands)[::-1])
