"""The precise tier: every panel is scaled, shifted and summed in two words.

It takes any finite input, at several times the cost of the fast tier.
"""

import functools
import math
from typing import Any

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    absolute,
    exponent,
    fma,
    keep_loops_rolled,
    largest,
    ldexp,
    load,
    log,
    maximum,
    minimum,
    multiply_add,
    power_of_two,
    splat,
    sqrt,
    store,
    total,
    where,
)
from ..._jit.target import (
    CACHED_COLUMNS,
    FLUSH_PRODUCTS,
    LANES,
    LINE,
    PRECISE_HEIGHT,
    PRECISE_WIDTH,
)
from ..._jit.tracing import Floats, traced
from ..._jit.twofold import Twofold, Twofolds, exact_sum, load_both, scaled, store_both
from ..rows.block import LOG_WEIGHTS, N_MISSING, N_ROWS, Block, gram_row, whole_size
from ..rows.panel import central_value, fill, screen
from ..rows.source import Source
from .algebra import merge
from .centring import add_sums, describe_input
from .gram import add_precise_products, add_precise_tile, empty_precise_tile
from .summary import NO_EXPONENT, Summary

_FLUSH_ROWS = FLUSH_PRODUCTS * LANES


@traced
def _column(block: Block, j: Any) -> Twofolds:
    return Twofolds(block.panel, block.low_panel) + j * block.stride


@traced
def _norm_exponent(squares: Any) -> Any:
    """Return the exponent of a unit in which a column's 2-norm is safely under 1."""
    return exponent(sqrt(squares * 1.001)) + 1


@subroutine
def _largest_whole(column: Floats, count: int) -> float:
    """Return the largest `whole_size` in a column."""
    keep_loops_rolled()
    peak = splat(0.0)
    for i in range(0, count, LINE):
        peak = maximum(whole_size(load(column + i)), peak)
        if i == 0 and largest(peak) == math.inf:
            break
    return largest(peak)


@subroutine
def _normalise(block: Block, j: int, count: int, squares: float) -> bool:
    """Scale column j to a 2-norm just under 1, and return whether it has low words."""
    keep_loops_rolled()
    column, low = _column(block, j), splat(0.0)
    power = _norm_exponent(squares)
    for i in range(0, count, LINE):
        low = maximum(low, absolute(load(column.lo + i)))
        store_both(column + i, scaled(load_both(column + i), power_of_two(-power)))
    block.exponent[j] += power
    return largest(low) > 0.0


@subroutine
def _take_roots(block: Block, source: Source, count: int) -> float:
    """Scale the roots in column 0 to below 2, give them low words, and sum their squares."""
    keep_loops_rolled()
    weights, roots, peak, squares = block.weights, _column(block, 0), splat(0.0), splat(0.0)
    for i in range(0, count, LINE):
        peak = maximum(peak, load(roots.hi + i))
    block.exponent[0] = power = exponent(largest(peak))
    unit = power_of_two(-power)
    for i in range(0, count, LINE):
        root, rest = load(roots.hi + i) * unit, splat(0.0)
        if source.weighted and not source.rooted:
            weight = load(weights + i) * unit * unit
            rest = where(weight > 1e-280, fma(-root, root, weight) / (root + root), 0.0)
        squares = multiply_add(root, root, squares)
        store(weights + i, root * root * 2.0**-12)  # so that no weighted sum can overflow
        store_both(roots + i, Twofold(root, rest))
    return total(squares)


@subroutine
def _scale_unshifted(block: Block, j: int, count: int) -> bool:
    """Normalise an unweighted column as it is, and return True, if that is good enough.

    It is if a shift would gain two bits at most. The column is then spared its low words.
    """
    keep_loops_rolled()
    column = _column(block, j)
    sums = squares = low = splat(0.0)
    for i in range(0, count, LINE):
        value = load_both(column + i)
        sums, squares = sums + value.hi, multiply_add(value.hi, value.hi, squares)
        low = maximum(low, absolute(value.lo))
    square = total(squares)
    near_zero = total(sums) * total(sums) < 0.75 * square * block.tally[N_ROWS]
    if not (near_zero and 1e-200 < square < 1e200 and largest(low) == 0.0):
        return False
    power = _norm_exponent(square)
    block.shift[j], block.exponent[j] = 0.0, power
    for i in range(0, count, LINE):
        store(column.hi + i, load(column.hi + i) * power_of_two(-power))
    return True


@subroutine
def _shift_and_weigh(block: Block, j: int, count: int, weighted: bool) -> float:
    """Scale column j to about 1, shift it exactly and weigh it. Return its sum of squares."""
    keep_loops_rolled()
    column, roots, peak, squares = _column(block, j), _column(block, 0), splat(0.0), splat(0.0)
    for i in range(0, count, LINE):
        peak = maximum(peak, absolute(load(column.hi + i) * (load(roots.hi + i) * 0.5)))
    power = minimum(maximum(exponent(largest(peak)), -1000), 1000)
    shift, unit = central_value(column.hi, block.weights, count), power_of_two(-power)
    block.shift[j], block.exponent[j] = shift, power + block.exponent[0]
    for i in range(0, count, LINE):
        root = load_both(roots + i)
        # A row of no weight may hold anything finite, and must not overflow here.
        value = scaled(load_both(column + i), where(root.hi > 0.0, unit, 0.0))
        value = exact_sum(value.hi, -shift * unit) + value.lo
        value = value * root if weighted else scaled(value, root.hi)
        squares = multiply_add(value.hi, value.hi, squares)
        store_both(column + i, value)
    return total(squares)


def _tile_adder(words: int) -> subroutine[[Block, Twofolds, int, int, int, int], None]:
    """Return the kernel for columns of one word, at four operations a product, or two, at six."""
    add_products = traced(functools.partial(add_precise_products, words=words))

    def add_tiles(block: Block, out: Twofolds, row: int, first: int, last: int, count: int) -> None:
        """Add the tiles that pair the columns at `row` with `first` to `last`, from `out` on."""
        keep_loops_rolled()
        left, stride = _column(block, row), block.stride
        for start in range(0, count, _FLUSH_ROWS):
            for column in range(first, last, PRECISE_WIDTH):
                right, tile = _column(block, column), empty_precise_tile()
                for i in range(start, minimum(start + _FLUSH_ROWS, count), LANES):
                    tile = add_products(tile, left + i, right + i, stride)
                add_precise_tile(out + (column - first), block.gram_stride, tile)

    return subroutine(add_tiles, f"words{words}")


_add_short_tiles, _add_long_tiles = _tile_adder(1), _tile_adder(2)


@subroutine
def _multiply(block: Block, count: int, has_low_words: bool) -> None:
    """Overwrite the two-word Gram matrix with the panel's."""
    keep_loops_rolled()
    width = block.n_terms + 1
    for i in range(0, 2 * block.gram_size, LINE):
        store(block.gram + i, splat(0.0))
    for first in range(0, width, CACHED_COLUMNS // 2):
        for row in range(first, block.size, PRECISE_HEIGHT):
            out = gram_row(block, row) + first
            last = minimum(minimum(first + CACHED_COLUMNS // 2, width), row + PRECISE_HEIGHT)
            if has_low_words:
                _add_long_tiles(block, out, row, first, last, count)
            else:
                _add_short_tiles(block, out, row, first, last, count)
    spare = gram_row(block, block.size)
    for row in range(width, block.size):
        spare[0] = 0.0
        _add_long_tiles(block, spare, row, row, row + 1, count)
        gram_row(block, row)[block.gram_stride - 1] = spare[0]


@subroutine
def read_rows(block: Block, source: Source, start: int, count: int) -> None:
    """Fill the panel with rows as they are, in two words."""
    keep_loops_rolled()
    for j in range(block.size):
        for i in range(0, count, LINE):
            store(block.low_panel + j * block.stride + i, splat(0.0))
    fill(block, source, start, count, block.zeros)


@kernel
def add_precise(
    summary: Summary, spare: Summary, block: Block, source: Source, start: int, stop: int
) -> None:
    """Add rows `start` to `stop` to `summary`."""
    keep_loops_rolled()
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        store(block.tally, splat(0.0))
        read_rows(block, source, row, count)
        screen(block, source, count)
        weight_sum = _take_roots(block, source, count)
        has_low_words = False
        for j in range(1, block.size):
            block.peak[j] = _largest_whole(_column(block, j).hi, count)
            if source.weighted or not _scale_unshifted(block, j, count):
                squares = _shift_and_weigh(block, j, count, source.weighted)
                has_low_words |= _normalise(block, j, count, squares)
        has_low_words |= _normalise(block, 0, count, weight_sum)
        _multiply(block, count, has_low_words)
        add_sums(summary, spare, block, source)


@subroutine
def describe_row(single: Summary, block: Block, source: Source, i: int) -> None:
    """Make `single` the summary of one row that was read. It must be new, or be another row's."""
    keep_loops_rolled()
    weight, probe, has_gap = block.panel[i], 0.0, False
    root_power = exponent(sqrt(weight))
    for j in range(block.size):
        value = _column(block, j)[i]
        probe, has_gap = probe + 0.0 * value.hi, has_gap or value.hi != value.hi
        if j > 0:
            power = minimum(maximum(exponent(value.hi), -1000), 1000)
            single.exponent[j] = root_power + power if value.hi != 0.0 else NO_EXPONENT
            single.mean[j] = scaled(value, power_of_two(-power))
            block.peak[j] = whole_size(value.hi)
    is_dropped = has_gap and source.drop
    single.tally[N_MISSING] = 1.0 if is_dropped else 0.0
    weight = 0.0 if is_dropped else weight + probe if weight >= 0.0 else math.nan
    single.tally[N_ROWS] = 1.0 if weight > 0.0 else 0.0
    single.tally[LOG_WEIGHTS] = log(weight) if source.weighted and weight > 0.0 else 0.0
    single.exponent[0], single.squares[0] = root_power, ldexp(weight, -2 * root_power)
    describe_input(single, block, source)


@subroutine
def add_singly(
    summary: Summary, single: Summary, block: Block, source: Source, start: int, stop: int
) -> None:
    """Merge a panel of rows at most, one by one. The summary `single` must be new."""
    keep_loops_rolled()
    read_rows(block, source, start, stop - start)
    for i in range(stop - start):
        describe_row(single, block, source, i)
        merge(summary, single, block.scratch)
