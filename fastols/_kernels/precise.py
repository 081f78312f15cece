"""The precise tier: every panel is scaled, shifted and summed in two words.

It takes any finite input, at several times the cost of the fast tier.
"""

from typing import Any

from .block import Block, absorb, gram_row
from .jit import kernel
from .panel import central_value, fill, screen
from .read import Source
from .simd import (
    absolute,
    exponent,
    fma,
    largest,
    load,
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
from .summary import Summary
from .target import CACHED_COLUMNS, FLUSH_PRODUCTS, LANES, LINE, PRECISE_HEIGHT, PRECISE_WIDTH
from .tiles import add_exact_products, add_precise_tile, add_twofold_products, empty_precise_tile
from .tracing import traced
from .twofold import Twofold, Twofolds, exact_sum, scaled

_FLUSH_ROWS = FLUSH_PRODUCTS * LANES


@traced
def _load(column: Twofolds) -> Twofold:
    return Twofold(load(column.hi), load(column.lo))


@traced
def _store(column: Twofolds, value: Twofold) -> None:
    store(column.hi, value.hi)
    store(column.lo, value.lo)


@traced
def _column(block: Block, j: Any) -> Twofolds:
    return Twofolds(block.panel, block.low_panel) + j * block.stride


@kernel
def _take_roots(block: Block, count: int, rooted: bool) -> None:
    """Scale the weights to at most 4, and put their two-word roots in column 0."""
    weights, roots, peak = block.weights, _column(block, 0), splat(0.0)
    for i in range(0, count, LINE):
        peak = maximum(peak, load(roots.hi + i))
    block.exponent[0] = power = exponent(largest(peak))
    unit = power_of_two(-power)
    for i in range(0, count, LINE):
        root, rest = load(roots.hi + i) * unit, splat(0.0)
        if not rooted:
            weight = load(weights + i) * unit * unit
            rest = where(weight > 1e-280, fma(-root, root, weight) / (root + root), 0.0)
        store(weights + i, root * root)
        _store(roots + i, Twofold(root, rest))


@kernel
def _shift_and_weigh(block: Block, j: int, count: int, weighted: bool) -> None:
    """Scale column j to about 1, subtract its shift exactly, and multiply by the roots."""
    column, roots, peak = _column(block, j), _column(block, 0), splat(0.0)
    for i in range(0, count, LINE):
        peak = maximum(peak, absolute(load(column.hi + i) * load(roots.hi + i)))
    power = minimum(maximum(exponent(largest(peak)), -1000), 1000)
    unit = power_of_two(-power)
    for i in range(0, count, LINE):
        # A row of no weight may hold anything finite, and must not overflow here.
        _store(column + i, scaled(_load(column + i), where(load(roots.hi + i) > 0.0, unit, 0.0)))
    shift = central_value(column.hi, block.weights, count)
    block.shift[j], block.exponent[j] = shift * power_of_two(power), power + block.exponent[0]
    for i in range(0, count, LINE):
        value = exact_sum(load(column.hi + i), -shift) + load(column.lo + i)
        root = _load(roots + i)
        _store(column + i, value * root if weighted else scaled(value, root.hi))


@kernel
def _normalise(block: Block, j: int, count: int) -> None:
    """Scale column j to a 2-norm just under 1, and note in `peak` whether it has low words."""
    column, squares, low = _column(block, j), splat(0.0), splat(0.0)
    for i in range(0, count, LINE):
        squares = multiply_add(load(column.hi + i), load(column.hi + i), squares)
        low = maximum(low, absolute(load(column.lo + i)))
    power = exponent(sqrt(total(squares) * 1.001)) + 1
    block.exponent[j] += power
    block.peak[j], unit = largest(low), power_of_two(-power)
    for i in range(0, count, LINE):
        _store(column + i, scaled(_load(column + i), unit))


@kernel
def _add_tile(block: Block, out: Twofolds, row: int, column: int, count: int) -> None:
    """Add the tile whose corner pairs the columns `row` and `column` to the matrix at `out`."""
    left, right, stride, low = _column(block, row), _column(block, column), block.stride, 0.0
    for j in range(PRECISE_WIDTH):
        low += block.peak[column + j] + block.peak[row + j]
    for start in range(0, count, _FLUSH_ROWS):
        tile, stop = empty_precise_tile(), minimum(start + _FLUSH_ROWS, count)
        if low == 0.0:
            for i in range(start, stop, LANES):
                tile = add_exact_products(tile, left + i, right + i, stride)
        else:
            for i in range(start, stop, LANES):
                tile = add_twofold_products(tile, left + i, right + i, stride)
        add_precise_tile(out, block.gram_stride, tile)


@kernel
def _multiply(block: Block, count: int) -> None:
    """Overwrite the two-word Gram matrix with the panel's."""
    width = block.n_terms + 1
    for i in range(0, block.gram_size * 2, LINE):
        store(block.gram + i, splat(0.0))
    for left_edge in range(0, width, CACHED_COLUMNS // 2):
        right_edge = minimum(width, left_edge + CACHED_COLUMNS // 2)
        for row in range(left_edge, block.size, PRECISE_HEIGHT):
            for column in range(
                left_edge, minimum(row + PRECISE_HEIGHT, right_edge), PRECISE_WIDTH
            ):
                _add_tile(block, gram_row(block, row) + column, row, column, count)
    for row in range(width, block.size):
        corner = gram_row(block, block.size)
        corner[0] = 0.0
        _add_tile(block, corner, row, row, count)
        gram_row(block, row)[block.gram_stride - 1] = corner[0]


@kernel
def add_precise(
    summary: Summary, spare: Summary, block: Block, source: Source, start: int, stop: int
) -> None:
    """Add rows `start` to `stop` to `summary`."""
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        store(block.tally, splat(0.0))
        for i in range(0, block.size * block.stride, LINE):
            store(block.low_panel + i, splat(0.0))
        fill(block, source, row, count, block.zeros)
        screen(block, source, count)
        _take_roots(block, count, source.rooted)
        for j in range(1, block.size):
            _shift_and_weigh(block, j, count, source.weighted)
        for j in range(block.size):
            _normalise(block, j, count)
        _multiply(block, count)
        absorb(summary, spare, block, source)
