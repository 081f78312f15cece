"""A panel's Gram matrix: register tiles of dot products, and the blocked loops over them.

Vectors run down the columns, so a tile wastes nothing on narrow panels. Each entry is summed
in the same order whichever tile it falls in.
"""

from typing import Any

from ..._jit.decorator import subroutine
from ..._jit.simd import (
    address_of,
    fma,
    keep_loops_rolled,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    splat,
    store,
    total,
    totals,
    where,
)
from ..._jit.target import (
    CACHED_COLUMNS,
    LANES,
    LINE,
    PRECISE_HEIGHT,
    PRECISE_WIDTH,
    RESIDENT_COLUMNS,
    TILE_HEIGHT,
    TILE_WIDTH,
)
from ..._jit.tracing import traced
from ..._jit.twofold import Twofolds
from ..rows.block import Block
from ..rows.source import COLUMN_STEP, N_COLUMNS, ROW_STEP, Source, row_address

Tile = tuple[tuple[Any, ...], ...]

# While a sum stays between 2 and 4, what each product adds to it can be recovered exactly.
_ANCHOR = 3.0

_LINE_BYTES = 8 * LINE
_FRACTION_BITS = 20


def _filled(value: float, height: int, width: int) -> Tile:
    return ((splat(value, LANES),) * width,) * height


@traced
def empty_tile() -> Tile:
    return _filled(0.0, TILE_HEIGHT, TILE_WIDTH)


@traced
def empty_half_tile() -> Tile:
    return _filled(0.0, TILE_HEIGHT, TILE_WIDTH // 2)


@traced
def add_products(tile: Tile, left: Any, right: Any, stride: Any) -> Tile:
    """Add a line of products, of the columns that start at `left` with those at `right`."""
    for offset in range(0, LINE, LANES):
        tile = _add_vectors(tile, left + offset, right + offset, stride)
    return tile


def _add_vectors(tile: Tile, left: Any, right: Any, stride: Any) -> Tile:
    lefts = [load(left + i * stride, LANES) for i in range(len(tile))]
    columns = []
    for j, sums in enumerate(zip(*tile, strict=True)):
        b = load(right + j * stride, LANES)
        columns.append([multiply_add(a, b, entry) for a, entry in zip(lefts, sums, strict=True)])
    return tuple(zip(*columns, strict=True))


@traced
def prefetch_tile(out: Any, stride: Any) -> None:
    for i in range(TILE_HEIGHT):
        prefetch(address_of(out + i * stride))


@traced
def add_tile(out: Any, stride: Any, tile: Tile, height: Any, spare: Any) -> None:
    """Add the first `height` rows of a tile to a matrix. The others go to `spare`."""
    for i, row in enumerate(tile):
        to = where(height > i, out + i * stride, spare)
        store(to, load(to, len(row)) + totals(row))


@traced
def empty_precise_tile() -> tuple[Tile, Tile]:
    """Return the anchored sums, and their rounding errors."""
    shape = PRECISE_HEIGHT, PRECISE_WIDTH
    return _filled(_ANCHOR, *shape), _filled(0.0, *shape)


def add_precise_products(
    tile: tuple[Tile, Tile], left: Twofolds, right: Twofolds, stride: Any, words: int
) -> Any:
    """Add a register of products, keeping each rounding error, and low words if `words` is 2.

    Every column must have a 2-norm of at most 1.
    """

    def step(i: int, j: int) -> tuple[Any, Any]:
        a, b = left + i * stride, right + j * stride
        a_hi, b_hi, before = load(a.hi, LANES), load(b.hi, LANES), tile[0][i][j]
        after = fma(a_hi, b_hi, before)
        error = fma(a_hi, b_hi, before - after)
        if words == 2:
            error = fma(a_hi, load(b.lo, LANES), fma(load(a.lo, LANES), b_hi, error))
        return after, tile[1][i][j] + error

    entries = [[step(i, j) for j in range(PRECISE_WIDTH)] for i in range(PRECISE_HEIGHT)]
    return tuple(tuple(tuple(entry[word] for entry in row) for row in entries) for word in (0, 1))


@traced
def add_precise_tile(out: Twofolds, stride: Any, tile: tuple[Tile, Tile]) -> None:
    """Add a tile to a matrix. High words are multiples of 2**-51 below 1, so they add exactly."""
    for i, (sums, errors) in enumerate(zip(*tile, strict=True)):
        to = out + i * stride
        store(to.hi, load(to.hi, len(sums)) + totals([entry - _ANCHOR for entry in sums]))
        store(to.lo, load(to.lo, len(sums)) + totals(errors))


@subroutine
def look_ahead(block: Block, source: Source, start: int) -> int:
    """List and count the input's cache lines for the second half of the panel at row `start`."""
    ahead, room, n_lines = block.ahead, block.ahead_room, 0
    half = block.capacity >> 1
    for index in range(source.n_parts):
        part = source[index]
        row_step, column_step, n_pieces = part[ROW_STEP], part[COLUMN_STEP], part[N_COLUMNS]
        if abs(row_step) > abs(column_step):
            n_pieces = 1
        if abs(row_step) * n_pieces > 16 * part[N_COLUMNS]:
            continue  # mostly gaps
        length = abs(row_step) * half >> 6
        for piece in range(n_pieces):
            first = row_address(source, index, start + half) + piece * column_step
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
