"""Evaluate many targets at once: a matrix product in register tiles, in float64 or float32.

Vectors run down a panel's columns, and each coefficient is spread over one. So the coefficients are
read where they lie, and float64 gives the bits that ``evaluate.combine`` does.
"""

import functools
import math
from typing import Any

from ..._jit.decorator import kernel
from ..._jit.simd import (
    address_of,
    floats_at,
    keep_loops_rolled,
    load,
    load_register,
    minimum,
    multiply_add,
    narrowed,
    on_stack,
    singles_at,
    splat,
    store,
    total,
    where,
    widened,
    zero_register,
)
from ..._jit.target import LANES, LINE, TILE_HEIGHT, TILE_WIDTH
from ..._jit.tracing import Floats, traced
from ..._jit.unboxing import Arrays, start_of
from .block import Block
from .panel import fill
from .source import Source

_VECTORS, _TARGETS = sorted([TILE_HEIGHT, TILE_WIDTH])
TILE_ROWS = math.lcm(2 * LANES * _VECTORS, LINE)  # a panel must have room for a multiple of these


@functools.cache
def tiled_evaluator(in_single: bool) -> kernel[..., bool]:
    """Return a kernel that does as ``evaluate.evaluate`` does, with products in either dtype."""
    lanes, numbers_at = (2 * LANES, singles_at) if in_single else (LANES, floats_at)
    height = lanes * _VECTORS

    @traced
    def new_tile() -> Any:
        zero = narrowed(splat(0.0, lanes)) if in_single else splat(0.0, lanes)
        return ((zero,) * _VECTORS,) * _TARGETS

    @traced
    def rows_of(terms: Any, first: Any, count: Any, n_terms: Any) -> Any:
        """Return the terms of a tile's targets. Past the last, they are its own again."""
        return tuple(terms + (first + minimum(t, count - 1)) * n_terms for t in range(_TARGETS))

    @traced
    def add_term(tile: Any, column: Any, rows: Any, j: Any) -> Any:
        values = [load(column + v * lanes, lanes) for v in range(_VECTORS)]
        return tuple(
            tuple(map(multiply_add, values, [row[j]] * _VECTORS, sums))
            for row, sums in zip(rows, tile, strict=True)
        )

    @traced
    def set_down(room: Any, tile: Any) -> None:
        for place, sums in enumerate(sum(tile, ())):
            store(room + place * lanes, widened(sums) if in_single else sums)

    @traced
    def new_room() -> Any:
        return on_stack(_TARGETS * height)

    def evaluate_tiles(
        arrays: Arrays,  # the result, and the terms in the dtype of the products
        n_targets: int,
        to_single: bool,  # whether the result is float32
        block: Block,
        source: Source,
        shift: Floats,
        start: int,
        stop: int,
    ) -> bool:
        keep_loops_rolled()
        n_terms, room, zero = block.n_terms, new_room(), zero_register()
        out, terms = start_of(arrays, 0), numbers_at(start_of(arrays, 1))
        panel, stride = numbers_at(address_of(block.panel)), block.stride
        if in_single:
            stride = block.capacity
        for row in range(start, stop, block.capacity):
            count = minimum(block.capacity, stop - row)
            fill(block, source, row, count, shift)
            for j in range(n_terms if in_single else 0):  # in place, to half the room
                for i in range(0, block.capacity, LINE):
                    line = load(block.panel + j * block.stride + i) if i < count else splat(0.0)
                    store(panel + j * stride + i, narrowed(line))
            for first in range(0, n_targets, _TARGETS):
                width = minimum(_TARGETS, n_targets - first)
                rows = rows_of(terms, first, width, n_terms)
                for top in range(0, count, height):
                    tile = new_tile()
                    for j in range(n_terms - 1, -1, -1):
                        tile = add_term(tile, panel + j * stride + top, rows, j)
                    set_down(room, tile)
                    for t in range(width):
                        column = n_terms + first + t
                        for i in range(0, minimum(height, count - top), LANES):
                            at = room + t * height + i
                            if column < block.size:
                                y = block.panel + column * block.stride + top + i
                                values = load_register(y) - load_register(at)
                            else:
                                values = load_register(at) + shift[column]
                            zero = multiply_add(values, 0.0, zero)
                            store(at, values)
                    for i in range(minimum(height, count - top)):
                        place = (row + top + i) * n_targets + first
                        for t in range(width if to_single else 0):
                            singles_at(out)[place + t] = narrowed(room[t * height + i])
                        for t in range(where(to_single, 0, width)):
                            floats_at(out)[place + t] = room[t * height + i]
        return total(zero) == 0.0

    return kernel(evaluate_tiles, "single" if in_single else "double")
