"""Sum sparse rows in two words, at a cost that follows the stored values."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import (
    clear,
    concatenate,
    exponent,
    floor,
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
from ..rows.block import LOG_WEIGHTS, N_ROWS, Block, gram_row, new_block, square_slot, whole_size
from ..rows.csr import SparseRows, read_run, sparse_matrix
from ..rows.parts import Rows
from ..segments import fold_segments, triangle_bands
from ..threads import each, get_num_threads
from .algebra import merged
from .centring import add_sums
from .summary import Summary, new_summary, require_gram, row_length, row_start

_WIDTH = 4  # products that are added at once

_EXACT = 2.0**53
_FULLEST = 63 / 64  # of the weight, in which a plain column may be stored and go without a shift

_PRODUCT_COST = 25  # of a two-word product added to a scattered cell
_BAND_CELLS = 1 << 18  # of the Gram matrix, which stay in cache while every row passes


@record
class Scratch:
    """One band's zeros: room for its sums, and for an entry for each column and a line more."""

    cells: Floats
    columns: Integers
    reached: Integers  # the same, as far as the loop over them has come
    values: Twofolds


@traced
def _units(block: Block) -> Any:
    return block.scratch + 2 * block.size


@kernel
def survey(block: Block, rows: SparseRows, crowded: Integers) -> int:
    """Choose each column's unit and shift, list the crowded ones, and count the plain terms.

    Crowded columns are shifted, and so stored in every row. Their list ends with `size`. A column
    that is zero in half of the weight would gain one bit at most from a shift. The plain terms are
    the leading ones whose products one word sums exactly, such as dummies and counts.
    """
    keep_loops_rolled()
    size, n_terms, width = block.size, block.n_terms, 1 + block.size - block.n_terms
    share, mean, whole = block.scratch, block.shift, block.peak
    low, high = block.scratch + size, block.scratch + 3 * size
    for j in range(size):
        share[j], mean[j], whole[j], low[j], high[j] = 0.0, 0.0, 0.0, math.inf, -math.inf
    grid = 1.0  # which makes every weight whole
    for i in range(rows.count):
        weight, start, stop = rows.side[i * width], rows.starts[i], rows.starts[i + 1]
        share[0] += weight
        while floor(weight * grid) < weight * grid and grid < _EXACT:
            grid *= 2.0
        for at in range(start, stop + width - 1 if weight > 0.0 else start):
            j = rows.columns[at] + 1 if at < stop else n_terms + at - stop
            value = rows.values[at] if at < stop else rows.side[i * width + 1 + at - stop]
            share[j] += weight
            mean[j] += weight * (value * 2.0**-40)  # which cannot overflow
            low[j], high[j] = minimum(low[j], value), maximum(high[j], value)
            whole[j] = maximum(whole[j], whole_size(value))

    n_crowded, block.exponent[0] = 1, 0.0
    n_plain = 1 if maximum(share[0], 1.0) * grid < _EXACT else 0
    for j in range(1, size):
        is_exact = whole[j] * whole[j] * share[0] * grid < _EXACT
        if n_plain == j < n_terms and is_exact and share[j] <= _FULLEST * share[0]:
            n_plain, block.exponent[j], _units(block)[j], mean[j] = j + 1, 0.0, 1.0, 0.0
            continue
        peak = maximum(maximum(-low[j], high[j]), 0.0)
        block.exponent[j] = minimum(maximum(exponent(peak), -1000), 1000)
        _units(block)[j] = power_of_two(-block.exponent[j])
        if 2.0 * share[j] > share[0]:  # the shift of a constant column must be its value
            mean[j] = minimum(maximum(mean[j] / share[0] * 2.0**40, low[j]), high[j])
            crowded[n_crowded], n_crowded = j, n_crowded + 1
        else:
            mean[j] = 0.0
    crowded[n_crowded] = size
    return n_plain


@kernel
def sum_plain(block: Block, rows: SparseRows, first: int, last: int) -> None:
    """Do as `sum_sparse` does for plain terms, whose low words must be zero already."""
    keep_loops_rolled()
    columns, values, width = rows.columns, rows.values, 1 + block.size - block.n_terms
    sums, squares, total = block.scratch, block.scratch + block.size, 0.0  # which stay in cache
    for j in range(first, last):
        sums[j] = squares[j] = 0.0
        clear(gram_row(block, j).hi, j)
    gram, stride = block.gram, block.gram_stride
    for i in range(rows.count):
        weight, start = rows.side[i * width], rows.starts[i]
        total += weight
        for a in range(start, rows.starts[i + 1] if weight > 0.0 else start):
            j, left = columns[a] + 1, weight * values[a]
            if first <= j < last:
                sums[j] += left
                squares[j] += left * values[a]
                for b in range(start, a):
                    gram[j * stride + columns[b] + 1] += left * values[b]
    for j in range(first, last):
        gram[j * stride], gram[j * stride + j] = sums[j], squares[j] if j else total


@traced
def _cells_before(row: Any, n_terms: Any) -> Any:
    """Count floats, at a pair for each of a row's earlier terms and then a pair for its square."""
    return 2 * (row_start(row, n_terms) + row)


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
    block: Block, rows: SparseRows, crowded: Integers, scratch: Scratch, first: int, last: int
) -> None:
    """Overwrite rows `first` to `last` of a two-word Gram matrix, for rows that were surveyed."""
    keep_loops_rolled()
    n_terms, width, units = block.n_terms, 1 + block.size - block.n_terms, _units(block)
    columns, reached, values = scratch.columns, scratch.reached, scratch.values
    origin, values[0] = scratch.cells + -_cells_before(first, n_terms), 1.0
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
            cells, left = origin + _cells_before(columns[a], n_terms), values[a] * weight
            for b in range(0, a + 1, _WIDTH):
                _add_products(cells, reached + b, left, values + b, a + 1 - b)
        for j in range(maximum(n_terms, first), last):
            value = rows.side[i * width + 1 + j - n_terms] * units[j]
            target = exact_sum(value, -block.shift[j] * units[j])
            cells, left = origin + _cells_before(j, n_terms), target * weight
            for b in range(0, length, _WIDTH):
                _add_products(cells, reached + b, left, values + b, length - b)
            square = Twofolds(cells + 2 * n_terms, cells + 2 * n_terms + 1)
            square[0] = add_product(square[0], left, target)
        for a in range(length):
            reached[a] = 0
    for j in range(first, last):
        cells = origin + _cells_before(j, n_terms)
        row, length = gram_row(block, j), row_length(j, n_terms)
        for k in range(length + 1):
            row[k if k < length else square_slot(block, j)] = Twofold(
                cells[2 * k], cells[2 * k + 1]
            )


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
        block = new_block(n_terms, size, 1, 2)
        spare = functools.cache(functools.partial(new_summary, n_terms, size))

        def sum_span(span: tuple[int, int]) -> Summary:
            total = new_summary(n_terms, size)
            edges = np.linspace(*span, max((span[1] - span[0]) // run_rows, 1) + 1).astype(int)
            for start, stop in itertools.pairwise(edges.tolist()):
                if block.tally[N_ROWS]:  # fresh pages cost nothing until they are written
                    block.gram[block.gram_size :] = 0.0
                run, block.tally[: LOG_WEIGHTS + 1], power = read_run(rows, start, stop)
                _sum_run(block, run)
                block.exponent[:size] += power
                add_sums(total, spare() if start > span[0] else total, block, source)
            return total

        return sum_span

    return fold_segments(worker, merged, rows.n_rows, cost, run_rows)


def _sum_run(block: Block, run: SparseRows) -> None:
    n_terms, size = block.n_terms, block.size

    def sum_band(band: tuple[int, int]) -> None:
        if band[0] < n_plain:
            sum_plain(block, run, *band)
            return
        before, through = (2 * (row_start(row, n_terms) + row) for row in band)
        columns, reached = np.zeros((2, size + LINE), np.int64)
        values = Twofolds(*np.zeros((2, size + LINE)))
        scratch = Scratch(np.zeros(through - before), columns, reached, values)
        sum_sparse(block, run, crowded, scratch, *band)

    n_plain = survey(block, run, crowded := np.zeros(size + 1, np.int64))
    n_plain *= n_plain > 1 + n_terms // 8  # fewer would not repay a band of their own
    # Each band reads every row again, which short rows do not repay.
    most = max(get_num_threads(), len(run.values) // ((6 if n_plain == n_terms else 3) * run.count))
    n_bands = min(row_start(size, n_terms) // _BAND_CELLS + 1, most)
    tops = {top for top, _ in triangle_bands(n_terms, size, n_bands)}
    bands = list(itertools.pairwise(sorted({*tops, n_plain, size})))
    if n_bands > 1:
        each(sum_band, bands[::-1])
    else:
        for band in bands:
            sum_band(band)
