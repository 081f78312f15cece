"""The blocked loops that add a panel's products to its Gram matrix."""

from typing import Any

from .block import Block
from .jit import subroutine
from .simd import (
    keep_loops_rolled,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    splat,
    total,
    where,
)
from .source import ADDRESS, COLUMN_STEP, N_COLUMNS, PART_SIZE, ROW_STEP, Source
from .target import CACHED_COLUMNS, LINE, RESIDENT_COLUMNS, TILE_HEIGHT, TILE_WIDTH
from .tiles import add_products, add_tile, empty_half_tile, empty_tile, prefetch_tile
from .tracing import traced

_LINE_BYTES = 8 * LINE
_FRACTION_BITS = 20


@subroutine
def look_ahead(block: Block, source: Source, start: int) -> int:
    """List and count the input's cache lines for the second half of the panel at row `start`."""
    ahead, room, n_lines = block.ahead, block.ahead_room, 0
    half = block.capacity >> 1
    for index in range(source.n_parts):
        part = source.parts + index * PART_SIZE
        row_step, column_step, n_pieces = part[ROW_STEP], part[COLUMN_STEP], part[N_COLUMNS]
        if abs(row_step) > abs(column_step):
            n_pieces = 1
        if abs(row_step) * n_pieces > 16 * part[N_COLUMNS]:
            continue  # mostly gaps
        length = abs(row_step) * half >> 6
        for piece in range(n_pieces):
            first = part[ADDRESS] + (start + half) * row_step + piece * column_step
            count = minimum(length, room - n_lines)
            for i in range(count):
                ahead[n_lines + i] = first + i * where(row_step < 0, -_LINE_BYTES, _LINE_BYTES)
            n_lines += count
    return n_lines


@traced
def _fetch(ahead: Any, position: Any, pace: Any) -> Any:
    """Prefetch the listed line at a fixed-point `position`, and return the next position."""
    prefetch(ahead[position >> _FRACTION_BITS])
    return position + pace


@subroutine
def multiply(block: Block, count: int, first: int, last: int, n_lines: int) -> None:
    """Add rows `first` to `last` of the lower triangle of the panel's Gram matrix.

    Meanwhile the tiles prefetch the lines that `look_ahead` listed, at an even pace, so that
    reading the next panel overlaps the arithmetic on this one.
    """
    keep_loops_rolled()
    panel = block.panel
    stride = block.stride
    gram = block.gram
    gram_stride = block.gram_stride
    ahead = block.ahead
    width = minimum(last, block.n_terms + 1)
    products = (last - first) * (minimum(first, width) + width + TILE_WIDTH) * block.capacity
    products = maximum(products, 2 * TILE_HEIGHT * TILE_WIDTH * block.capacity)
    pace = (n_lines * 2 * TILE_HEIGHT * TILE_WIDTH * LINE << _FRACTION_BITS) // products
    position, final = 0, maximum((n_lines << _FRACTION_BITS) - pace * (block.capacity >> 3), 0)
    for left_edge in range(0, width, CACHED_COLUMNS):
        # Rows go from the bottom, so that a short tile falls where the triangle is narrowest.
        for bottom in range(last, maximum(first, left_edge), -RESIDENT_COLUMNS):
            right_edge = minimum(minimum(bottom, width), left_edge + CACHED_COLUMNS)
            for column in range(left_edge, right_edge, TILE_WIDTH):
                top = maximum(maximum(bottom - RESIDENT_COLUMNS, first), column)
                for end in range(bottom, top, -TILE_HEIGHT):
                    row = maximum(end - TILE_HEIGHT, first)
                    out = gram + row * gram_stride + column
                    prefetch_tile(out, gram_stride)
                    left, right = panel + row * stride, panel + column * stride
                    position = minimum(position, final)
                    if minimum(end, width) - column > TILE_WIDTH // 2:
                        tile = empty_tile()
                        for i in range(0, count, LINE):
                            position = _fetch(ahead, position, pace)
                            tile = add_products(tile, left + i, right + i, stride)
                        add_tile(out, gram_stride, tile, end - row, block.scratch)
                    else:  # the rest would lie beyond the diagonal
                        half = empty_half_tile()
                        for i in range(0, count, LINE):
                            position = _fetch(ahead, position, pace)
                            half = add_products(half, left + i, right + i, stride)
                        add_tile(out, gram_stride, half, end - row, block.scratch)

    for row in range(maximum(first, block.n_terms + 1), last):
        target, squares = panel + row * stride, splat(0.0)
        for i in range(0, count, LINE):
            squares = multiply_add(load(target + i), load(target + i), squares)
        gram[(row + 1) * gram_stride - 1] += total(squares)
