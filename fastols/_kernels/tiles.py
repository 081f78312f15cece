"""Register tiles: the dot products of a few columns with a few others.

Vectors run down the columns, so a tile wastes nothing on narrow panels. Each entry is summed
in the same order whichever tile it falls in.
"""

from typing import Any

from .simd import (
    address_of,
    fma,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
    totals,
    where,
)
from .target import LANES, LINE, PRECISE_HEIGHT, PRECISE_WIDTH, TILE_HEIGHT, TILE_WIDTH
from .tracing import traced
from .twofold import Twofolds

Tile = tuple[tuple[Any, ...], ...]

# While a sum stays between 2 and 4, what each product adds to it can be recovered exactly.
_ANCHOR = 3.0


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
