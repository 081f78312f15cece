"""The fast tier for long inputs that lie row by row, which it sums without transposing them.

A few rows of ``[X, y]`` at a time are shifted into *strips*, each one register wide. On the way, a
strip's products with itself come from rotating the register. Its products with earlier strips come
from tiles of one value times a register. Every loop prefetches its share of the next rows, so that
memory and arithmetic are both busy all the time.

The sums for two strips are a *square* of `LANES` registers. Strips and the triangle of their
squares take the panel's place, after its column of root weights.
"""

import functools
from typing import Any

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    absolute,
    call,
    clear,
    decode,
    either_bits,
    keep_loops_rolled,
    lane_numbers,
    load_raw,
    load_raw_where,
    load_register,
    minimum,
    multiply_add,
    prefetch,
    repeat,
    shuffle,
    specialise,
    splat,
    store,
    where,
    zero_register,
)
from ..._jit.target import LANES, LINE, PANEL_ROWS, RUN_ROWS, STRIP_ROWS, TILE_STRIPS
from ..._jit.tracing import traced
from ..rows.block import N_ROWS, Block, square_slot
from ..rows.formats import Cells
from ..rows.panel import screen
from ..rows.parts import Rows
from ..rows.source import READER, ROW_STEP, Source, row_address
from .centring import add_sums
from .fast_tier import begin_run, check_range
from .summary import Summary

FLOATS = np.dtype(np.float64), np.dtype(np.float32)

_X, _Y, _WEIGHTS = range(3)  # the parts
_STRIP = STRIP_ROWS * LANES + LINE  # the odd line spreads strips over the cache
_SQUARE = LANES * LANES
_SQUARE_ROWS = 32 * STRIP_ROWS  # after which the squares move to the Gram matrix
_AHEAD = 8192  # bytes beyond the next rows, which covers the latency of memory

# A strip's square with itself holds the plain sums, and then the products for each rotation.
_ROTATIONS = LANES // 2 + 1

_HEIGHTS = 1, *range(2, LANES + 1, 2)  # of a tile, for a last strip that is not full
_IN_FLIGHT = 8  # sums, with which none has to wait for its last product

# Fewer features leave most of a register idle, and more columns would not fit in the panel.
_FEWEST_FEATURES, _LARGEST_SIZE = 3, 256

# Less is not worth a kernel that takes longer to compile than the panel's.
_FEWEST_VALUES = 2**15


@traced
def _count_strips(n_columns: Any) -> Any:
    return (n_columns + (LANES - 1)) >> (LANES.bit_length() - 1)


@traced
def _columns_from(first: Any) -> Any:
    return lane_numbers(LANES) + first


@traced
def _strip(block: Block, index: Any) -> Any:
    return block.panel + block.stride + index * _STRIP


@traced
def _count_squares(n_strips: Any) -> Any:
    return n_strips * (n_strips + 1) >> 1


@traced
def _square(block: Block, later: Any, earlier: Any) -> Any:
    squares = _strip(block, _count_strips(block.size - 1))
    return squares + (_count_squares(later) + earlier) * _SQUARE


def _add_registers(out: Any, registers: list[Any]) -> None:
    for i, register in enumerate(registers):
        store(out + i * LANES, load_register(out + i * LANES) + register)


def _in_pairs(count: Any, add_row: Any, n_sums: int) -> tuple[list[Any], list[Any]]:
    """Run ``sums = add_row(i, sums)`` for even and odd rows apart, so that fewer have to wait."""

    def add_pair(i: Any, sums: list[Any]) -> list[Any]:
        return [*add_row(2 * i, sums[:n_sums]), *add_row(2 * i + 1, sums[n_sums:])]

    both = repeat(count >> 1, add_pair, [zero_register()] * (2 * n_sums))
    return repeat(count & 1, lambda _, sums: add_row(count - 1, sums), both[:n_sums]), both[n_sums:]


def _strip_filler(x_type: np.dtype[Any], y_type: np.dtype[Any], weighted: bool) -> Any:
    def fill_strip(
        block: Block,
        source: Source,
        strip: Any,
        row: Any,
        count: Any,
        roots: Any,
        ahead: Any,
        pace: Any,
    ) -> None:
        """Shift and weigh `count` rows into a strip, and add to its own square."""
        first, n_features = strip * LANES, block.n_terms - 1
        columns = _columns_from(first)
        in_x, in_y = columns < n_features, (columns >= n_features) & (columns < block.size - 1)
        x = row_address(source, _X, row) + first * x_type.itemsize
        y = row_address(source, _Y, row) + (first - n_features) * y_type.itemsize
        x_step, y_step = source[_X][ROW_STEP], source[_Y][ROW_STEP]
        shift, peak = load_register(block.shift + 1 + first), block.peak + 1 + first
        out = _strip(block, strip)

        def read_features(i: Any) -> Any:
            return decode(load_raw(x + i * x_step, x_type, LANES), x_type)[0]

        def read_both(i: Any) -> Any:
            prefetch(y + (i + PANEL_ROWS) * y_step)
            (features,) = decode(load_raw_where(in_x, x + i * x_step, x_type), x_type)
            (targets,) = decode(load_raw_where(in_y, y + i * y_step, y_type), y_type)
            return where(in_x, features, targets)

        def read_one_target(i: Any) -> Any:
            prefetch(y + (i + PANEL_ROWS) * y_step)
            (target,) = decode(load_raw(y + i * y_step, y_type, 1), y_type)
            return where(lane_numbers(LANES) < 1, target, 0.0)

        def add_row(read: Any, i: Any, state: list[Any]) -> list[Any]:
            differences, sums, *products = state  # the first is nonzero once any value was
            prefetch(ahead + i * pace)
            values, root = read(i) - shift, roots[i] if weighted else None
            values = values * root if weighted else values
            store(out + i * LANES, values)
            for turn, before in enumerate(products):
                turned = shuffle(values, values, [(lane + turn) % LANES for lane in range(LANES)])
                products[turn] = multiply_add(values, turned, before)
            sums = multiply_add(values, root, sums) if weighted else sums + values
            return [either_bits(differences, values), sums, *products]

        # A last strip of one or two columns needs only as many rotations.
        kinds = [(read_features, _ROTATIONS), (read_one_target, 1), (read_both, 2)]
        kinds.append((read_both, _ROTATIONS))
        kind = where(first + LANES <= n_features, 0, minimum(block.size - 1 - first, 3))
        for case in specialise(kind, range(len(kinds))):
            read, n_rotations = kinds[case]
            even, odd = _in_pairs(count, functools.partial(add_row, read), 2 + n_rotations)
            differences = either_bits(even[0], odd[0])
            sums = [a + b for a, b in zip(even[1:], odd[1:], strict=True)]
            _add_registers(_square(block, strip, strip), sums)
            store(peak, where(absolute(differences) <= 0.0, load_register(peak), 1.0))

    return traced(fill_strip)


@traced
def _add_tile(
    block: Block, later: Any, earlier: Any, width: Any, count: Any, ahead: Any, pace: Any
) -> None:
    """Add the products of one strip with `width` strips, from `earlier` on."""
    left, right, out = _strip(block, later), _strip(block, earlier), _square(block, later, earlier)

    def add_row(height: int, i: Any, tile: list[Any]) -> list[Any]:
        prefetch(ahead + i * pace)
        values, starts = left + i * LANES, range(0, len(tile), height)
        registers = [load_register(right + i * LANES + j * _STRIP) for j in range(len(starts))]
        for k in range(height):
            value = values[k]
            for start, register in zip(starts, registers, strict=True):
                tile[start + k] = multiply_add(value, register, tile[start + k])
        return tile

    n_columns = minimum(block.size - 1 - later * LANES, LANES)
    for height in specialise(where(n_columns > 1, (n_columns + 1) & -2, 1), _HEIGHTS):
        for n_strips in specialise(width, range(1, TILE_STRIPS + 1)):
            add, n_sums = functools.partial(add_row, height), height * n_strips
            if n_sums < _IN_FLIGHT:
                tile = [a + b for a, b in zip(*_in_pairs(count, add, n_sums), strict=True)]
            else:
                tile = repeat(count, add, [zero_register()] * n_sums)
            for j in range(n_strips):
                _add_registers(out + j * _SQUARE, tile[j * height :][:height])


@subroutine
def _multiply_strips(block: Block, count: int, ahead: int, pace: int) -> None:
    """Add the squares below the diagonal. Each prefetches `pace` bytes a row, from `ahead` on."""
    keep_loops_rolled()
    for later in range(1, _count_strips(block.size - 1)):
        earlier, end = 0, minimum(later, _count_strips(block.n_terms - 1))
        while earlier < end:
            n_left = end - earlier  # a last tile of one strip would wait for its loads
            width = TILE_STRIPS - 1 if n_left == TILE_STRIPS + 1 else minimum(n_left, TILE_STRIPS)
            _add_tile(block, later, earlier, width, count, ahead, pace * width)
            ahead += pace * width * count
            earlier += width


@traced
def _clear_squares(block: Block) -> None:
    clear(_square(block, 0, 0), _count_squares(_count_strips(block.size - 1)) * _SQUARE)


@subroutine
def _move_squares(block: Block) -> None:
    """Add the squares to the Gram matrix, and clear them."""
    keep_loops_rolled()
    n_features = block.n_terms - 1
    for column in range(block.size - 1):
        strip, lane = _count_strips(column + 1) - 1, column & (LANES - 1)
        out, own = block.gram + (1 + column) * block.gram_stride, _square(block, strip, strip)
        sums = _square(block, strip, 0) + lane * LANES
        for j in range(0, minimum(strip * LANES, n_features), LANES):
            of_features = where(_columns_from(j) < n_features, load_register(sums + j * LANES), 0.0)
            store(out + 1 + j, load_register(out + 1 + j) + of_features)
        for other in range(minimum(lane, n_features - strip * LANES)):
            turn = lane - other
            at = where(turn < _ROTATIONS, turn * LANES + other, (LANES - turn) * LANES + lane)
            out[1 + strip * LANES + other] += own[LANES + at]
        out[0] += own[lane]
        out[square_slot(block, 1 + column)] += own[LANES + lane]
    _clear_squares(block)


@traced
def _read_weights(block: Block, source: Source, start: Any, count: Any) -> None:
    """Do as `fill` does, for column 0 alone."""
    store(block.panel + ((count - 1) & -LINE), splat(0.0))
    cells, part = Cells(block.zeros, block.panel, block.spare, 0, 0), source[_WEIGHTS]
    call(part[READER], part, row_address(source, _WEIGHTS, start), count, cells)


@functools.cache
def adder(x_type: np.dtype[Any], y_type: np.dtype[Any], weighted: bool) -> kernel[..., None]:
    """Return a kernel that does as `add_fast` does, for the rows that `strip_adder` accepts."""
    fill_strip = _strip_filler(x_type, y_type, weighted)

    def add_strips(
        total: Summary, spare: Summary, block: Block, source: Source, start: int, stop: int
    ) -> None:
        keep_loops_rolled()
        n_strips = _count_strips(block.size - 1)
        pace = 1 + (source[_X][ROW_STEP] - 1) // _count_squares(n_strips)
        for run in range(start, stop, RUN_ROWS):
            end, weight_sum = minimum(run + RUN_ROWS, stop), 0.0
            store(block.tally, splat(0.0))
            clear(block.gram, block.size * block.gram_stride)
            for top in range(run, end, PANEL_ROWS):
                bottom = minimum(top + PANEL_ROWS, end)
                if block.tally[N_ROWS] == 0.0:
                    begin_run(block, source, top, bottom - top)
                    _clear_squares(block)
                if weighted:
                    _read_weights(block, source, top, bottom - top)
                weight_sum += screen(block, source, bottom - top)
                for row in range(top, bottom, STRIP_ROWS):
                    count, roots = minimum(STRIP_ROWS, bottom - row), block.panel + (row - top)
                    ahead = row_address(source, _X, row + STRIP_ROWS) + _AHEAD
                    for strip in range(n_strips):
                        fill_strip(block, source, strip, row, count, roots, ahead, pace)
                        ahead += pace * count
                    _multiply_strips(block, count, ahead, pace)
                # Until a row has weight, `begin_run` will take the panel again.
                if bottom == end or (bottom - run) % _SQUARE_ROWS == 0 or block.tally[N_ROWS] == 0:
                    _move_squares(block)
            block.gram[0] = weight_sum
            check_range(block, 0, block.size)
            add_sums(total, spare, block, source)

    return kernel(add_strips, f"{x_type.name}_{y_type.name}" + "_weighted" * weighted)


def strip_adder(rows: Rows) -> kernel[..., None] | None:
    """Return the kernel for many rows of a float X and y with adjacent values, and any weights."""
    n_rows, n_features, size, source = rows.n_rows, rows.n_terms - 1, rows.size, rows.source
    if n_rows * size < _FEWEST_VALUES or rows.drop or not source:
        return None
    if n_features < _FEWEST_FEATURES or size > _LARGEST_SIZE or LANES < 4:
        return None
    weighted = bool(source.weighted)
    if len(source.arrays) != 2 + weighted:
        return None
    X, y = source.arrays[:2]
    if X.shape[1:] != (n_features,) or X.dtype not in FLOATS or y.dtype not in FLOATS:
        return None
    if X.strides[1] != X.itemsize or not 0 < X.strides[0] <= 2 * n_features * X.itemsize:
        return None  # the prefetches would mostly fetch gaps
    n_targets = size - rows.n_terms
    if y.size != n_rows * n_targets or (n_targets > 1 and y.strides[1] != y.itemsize):
        return None
    return adder(X.dtype, y.dtype, weighted)
