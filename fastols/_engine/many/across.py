"""Sums of a stack of short problems, with a lane for each, so that no sum crosses a vector."""

from typing import Any

from ..._jit.decorator import subroutine
from ..._jit.simd import (
    call,
    keep_loops_rolled,
    load,
    load_register,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    splat,
    store,
    where,
    zero_register,
)
from ..._jit.target import LANES, LINE
from ..._jit.tracing import Floats, record, traced
from ..memory import aligned_zeros
from ..rows.block import N_ROWS
from ..rows.formats import Cells
from ..rows.parts import Part, Rows
from ..rows.source import FIRST_COLUMN, READER, Source, row_address
from .lanes import Lanes
from .outcomes import entry
from .stack import Stack

_FEWEST = 64  # problems, which repay describing the stack a second time
_LONGEST = 128  # rows, which is as many products as a lane may add up
_MOST_CELLS = 2048  # of a problem, so that a line of them stays in cache
_HEIGHT, _WIDTH = 3, 4  # of a tile, which fits in sixteen registers


@record
class Across:
    """One thread's view of a stack, and room for a line of its problems."""

    source: Source  # whose rows are the problems, and whose columns are the cells of X and then y
    data: Floats
    n_rows: int  # of a problem
    size: int
    by_rows: bool  # whether the cells of X come row by row

    @property
    def panel(self) -> Any:
        """For each row of ``[1, X - shift, y - shift]``, a line for each column."""
        return self.data

    @property
    def cells(self) -> Any:
        """A line for each of the source's columns."""
        return self.data + (self.n_rows * self.size + _WIDTH) * LINE

    @property
    def zeros(self) -> Any:
        return self.cells + self.n_rows * self.size * LINE


def flattened(stack: Stack) -> Rows | None:
    """Return a view with a row for each problem, if they are many and short, and all rows count."""
    (n_problems, n_rows), n_cols = stack.parts[0].values.shape[:2], stack.n_cols
    if stack.drop or stack.parts[-1].column == 0 or n_problems < _FEWEST:
        return None
    if n_rows > _LONGEST or n_rows * n_cols > _MOST_CELLS:
        return None
    by_rows, parts = _lies_by_rows(stack), []
    for part in stack.parts:
        values = part.values.reshape(n_problems, n_rows, -1)
        pieces = [values.reshape(n_problems, -1)] if by_rows else values.transpose(2, 0, 1)
        for j, piece in enumerate(pieces, part.column - 1):
            parts.append(Part(piece, 1 + j * n_rows, piece.shape[1], part.role))
    return Rows(parts, n_problems, n_rows * n_cols, n_rows)


def _lies_by_rows(stack: Stack) -> bool:
    """Return whether each problem's X is one run of memory, in C order."""
    features = (part for part in stack.parts if part.column <= stack.n_cols)
    return all(p.width == stack.n_cols and p.values[0].flags.c_contiguous for p in features)


@traced
def _empty_tile() -> Any:
    return ((zero_register(),) * _WIDTH,) * _HEIGHT


@traced
def _add_row(tile: Any, left: Any, right: Any) -> Any:
    lefts = [load_register(left + i * LINE) for i in range(_HEIGHT)]
    columns = []
    for j, sums in enumerate(zip(*tile, strict=True)):
        b = load_register(right + j * LINE)
        columns.append([multiply_add(a, b, total) for a, total in zip(lefts, sums, strict=True)])
    return tuple(zip(*columns, strict=True))


@traced
def _store_tile(lanes: Lanes, lane: Any, top: Any, left: Any, tile: Any) -> None:
    for i, row in enumerate(tile):
        for j, total in enumerate(row):
            to = lanes.sums + (entry(top + i, left + j) * lanes.stride + lane)
            store(where(left + j <= top + i, to, lanes.scratch), total)


@subroutine
def sum_across(lanes: Lanes, lane: int, across: Across, first: int, count: int) -> None:
    """Fill a line of lanes with the sums of `count` problems, shifted by their middle rows."""
    keep_loops_rolled()
    source, n_rows, size, stride = across.source, across.n_rows, across.size, lanes.stride
    panel, step = across.panel, size * LINE
    for index in range(source.n_parts):
        part = source[index]
        to = Cells(
            across.zeros, across.cells + (part[FIRST_COLUMN] - 1) * LINE, lanes.scratch, LINE, 0
        )
        call(part[READER], part, row_address(source, index, first), count, to)
    for j in range(1, size):
        cells, pace = across.cells + (j - 1) * n_rows * LINE, LINE
        if across.by_rows and j < size - 1:
            cells, pace = across.cells + (j - 1) * LINE, (size - 2) * LINE
        shift = load(cells + (n_rows >> 1) * pace)
        store(lanes.shift + j * stride + lane, shift)
        for i in range(n_rows):
            store(panel + i * step + j * LINE, load(cells + i * pace) - shift)
    for line in range(n_rows >> 1):
        prefetch(row_address(source, source.n_parts - 1, first + LINE * 3 // 2) + line * 8 * LINE)
    store(lanes.sums + lane, splat(float(n_rows)))
    store(lanes.tally + N_ROWS * stride + lane, splat(float(n_rows)))

    # The readers fetched half of the next problems, and the tiles fetch the rest.
    ahead, end = (
        row_address(source, 0, first + LINE * 3 // 2),
        row_address(source, 0, first + 2 * LINE),
    )
    for bottom in range(size, 1, -_HEIGHT):
        top = maximum(bottom - _HEIGHT, 0)
        for left in range(0, bottom, _WIDTH):
            for offset in range(0, LINE, LANES):
                tile, row = _empty_tile(), panel + offset
                for _ in range(n_rows):
                    prefetch(ahead)
                    ahead = minimum(ahead + 8 * LINE, end)
                    tile = _add_row(tile, row + top * LINE, row + left * LINE)
                    row += step
                _store_tile(lanes, lane + offset, top, left, tile)


def new_across(stack: Stack, flat: Rows) -> Across:
    n_rows, size = flat.size - flat.n_terms, stack.n_cols + 2
    data = aligned_zeros((2 * n_rows * size + _WIDTH) * LINE + flat.size)
    data[: n_rows * size * LINE].reshape(n_rows, -1)[:, :LINE] = 1.0
    assert flat.source
    return Across(flat.source, data, n_rows, size, _lies_by_rows(stack))
