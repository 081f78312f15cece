"""The blocked float64 Cholesky factorisation, for summaries that are well conditioned.

The work matrix stacks the features' scatter, the targets' rows and an identity matrix.
Eliminating the features turns these into L, the targets' forward solutions and the
transposed inverse of L, all by the same register tile that sums the Gram matrix.
"""

import functools
import math
from typing import Any

from ..._jit.decorator import kernel, subroutine
from ..._jit.places import copy_floats, inner_product, up_to
from ..._jit.simd import (
    absolute,
    clear,
    keep_loops_rolled,
    lane_numbers,
    load,
    load_register,
    maximum,
    minimum,
    multiply_add,
    on_stack,
    padded,
    shuffle,
    sqrt,
    store,
    where,
)
from ..._jit.target import CACHED_ROWS, LANES, LINE, TILE_HEIGHT, TILE_WIDTH
from ..._jit.tracing import Floats, record, traced
from ..memory import aligned_zeros
from ..moments.gram import add_products, add_tile, empty_tile
from ..moments.summary import MAX_GAIN, Summary, reach, rounding, row_start
from ..segments import in_bands
from .solution import Solution

# Float64 cannot tell a pivot from zero below this share of its column's sum of squares.
PIVOT_FLOOR = 1e-11

_MAX_GAIN_ON_MEANS = 3e5

_PIECE = 384  # columns
_GROUP = 4 * CACHED_ROWS  # rows that are taken through a strip together

_BLOCK = 4 * CACHED_ROWS  # columns that threads finish between meetings
THREADED = 400  # columns


@record
class Work:
    """The work matrix, which must start as zeros. Its rows and columns leave out the ones."""

    data: Floats
    n_cols: int
    n_targets: int

    @property
    def floats_needed(self) -> Any:
        return (1 + self.identity + self.n_cols + TILE_HEIGHT + TILE_WIDTH) * self.stride

    @property
    def stride(self) -> Any:
        return padded(self.n_cols) | LINE

    @property
    def identity(self) -> Any:
        """The first row of the identity matrix."""
        return self.n_cols + self.n_targets

    @property
    def reciprocal(self) -> Any:
        """One over the diagonal of L, or zero for a constant column."""
        return self.data

    @property
    def matrix(self) -> Any:
        return self.data[self.stride :]


@kernel
def allowed_gain(summary: Summary, intercept: bool) -> float:
    """Return by how much solving may magnify the fast tier's rounding, and keep ten digits.

    Without an intercept, the rounding of the features' means is multiplied by a target's mean.
    """
    keep_loops_rolled()
    gain = MAX_GAIN
    for j in range(summary.size if intercept else summary.n_terms, summary.size):
        sd = sqrt(maximum(summary.squares.hi[j], 0.0) / summary.squares.hi[0])
        gain = minimum(_MAX_GAIN_ON_MEANS * sd / absolute(summary.mean.hi[j]), gain)
    return maximum(gain, 1e-300)  # so that it has a reciprocal


@traced
def _reduced(summary: Summary, j: Any, of_slack: Any, of_squares: Any) -> Any:
    square = summary.squares.hi[j]
    return square - maximum(of_slack * summary.slack[j], of_squares * square)


@subroutine
def load_work(work: Work, summary: Summary, of_slack: float, of_squares: float) -> None:
    """Fill the work matrix, less the larger of these two shares of each column on the diagonal."""
    keep_loops_rolled()
    for i in range(work.identity):
        row, scatter = work.matrix + i * work.stride, summary.scatter[i + 1].hi + 1
        copy_floats(row, scatter, minimum(i, work.n_cols))
        if i < work.n_cols:
            # A column that nears the rank rule's limit may prove to be whole numbers, and exact.
            floor = 100.0 * rounding(summary, i + 1) if of_slack > 0.0 else 0.0
            row[i] = _reduced(summary, i + 1, of_slack, of_squares) - floor
            work.reciprocal[i] = reach(summary, i + 1)
            work.matrix[(work.identity + i) * work.stride + i] = 1.0


@subroutine
def _add_dots(out: Floats, left: Floats, right: Floats, stride: int, start: int, stop: int) -> None:
    """Add a tile of dot products between rows, over columns `start` to `stop`, to a buffer."""
    keep_loops_rolled()
    tile = empty_tile()
    for i in range(start, stop, LINE):
        tile = add_products(tile, left + i, right + i, stride)
    add_tile(out, CACHED_ROWS, tile, TILE_HEIGHT, out)


@traced
def _strip_buffer() -> Any:
    return on_stack((_GROUP + TILE_HEIGHT) * CACHED_ROWS)


@traced
def _line_buffer() -> Any:
    return on_stack(LINE * LINE)


@traced
def _substitute(rest: Any, multiples: Any) -> Any:
    """Return what is left of a line of a row, once each entry is taken out of the later ones."""
    for j in range(LINE - 1):
        rest = multiply_add(shuffle(rest, rest, [j] * LINE), load(multiples + j * LINE), rest)
    return rest


@subroutine
def _finish_line(work: Work, line: int, width: int, top: int, bottom: int, dots: Floats) -> bool:
    """Finish `width` columns from `line` on, in rows `top` to `bottom`, as `eliminate` does.

    Each row has a row of `dots`, which holds its products with theirs over the earlier columns.
    """
    keep_loops_rolled()
    stride, reciprocal, multiples = work.stride, work.reciprocal + line, _line_buffer()
    corner, below = work.matrix + line * stride + line, maximum(top, line + width)
    for j in range(width if top <= line else 0):
        sums, own = dots + (line - top) * CACHED_ROWS + j, corner + j * stride
        for i in range(j, width):
            rest = corner[i * stride + j] - sums[i * CACHED_ROWS]
            for k in range(j):
                rest -= corner[i * stride + k] * own[k]
            if i > j:
                corner[i * stride + j] = rest * reciprocal[j]
            elif reciprocal[j] != 0.0:
                if not rest > 0.0:
                    return False
                own[j] = sqrt(rest)
                reciprocal[j] = 1.0 / own[j]
    clear(multiples, LINE * LINE)
    for j in range(width):
        for i in range(j + 1, width):
            multiples[j * LINE + i] = -corner[i * stride + j] * reciprocal[j]
    is_used = lane_numbers() < width
    for i in range(below, bottom):
        entries = work.matrix + i * stride + line
        rest_of_line = where(is_used, load(entries) - load(dots + (i - top) * CACHED_ROWS), 0.0)
        store(entries, _substitute(rest_of_line, multiples) * load(reciprocal))
    return True


@kernel
def eliminate(work: Work, left: int, right: int, top: int, bottom: int) -> bool:
    """Finish columns `left` to `right` of rows `top` to `bottom`, unless a pivot is not positive.

    Those rows must be finished as far as `left`, a whole number of lines. Rows `left` to
    `right` must be finished too, or be among them.
    """
    keep_loops_rolled()
    matrix, stride, dots = work.matrix, work.stride, _strip_buffer()
    for strip in range(left, right, CACHED_ROWS):
        last = minimum(strip + CACHED_ROWS, right)
        end = minimum(bottom, work.identity + last)  # zeros below
        for first in range(maximum(top, strip), end, _GROUP):
            stop = minimum(first + _GROUP, end)
            clear(dots, (stop - first + TILE_HEIGHT) * CACHED_ROWS)
            for row in range(first, stop, TILE_HEIGHT):
                ours, sums = matrix + row * stride, dots + (row - first) * CACHED_ROWS - strip
                # Earlier strips go in pieces short enough to stay in the first-level cache.
                for start in range(maximum(row - work.identity, 0) & -LINE, strip, _PIECE):
                    for column in range(strip, minimum(last, row + TILE_HEIGHT), TILE_WIDTH):
                        theirs, edge = matrix + column * stride, minimum(start + _PIECE, strip)
                        _add_dots(sums + column, ours, theirs, stride, start, edge)
            for line in range(strip, last, LINE):
                edge = minimum(line + LINE, last)
                for row in range(first, minimum(stop, work.identity + line), TILE_HEIGHT):
                    ours, sums = matrix + row * stride, dots + (row - first) * CACHED_ROWS - strip
                    reached = minimum(edge, row + TILE_HEIGHT) if line > strip else line
                    for column in range(line, reached, TILE_WIDTH):
                        _add_dots(
                            sums + column, ours, matrix + column * stride, stride, strip, line
                        )
                lowest = minimum(stop, work.identity + edge)
                if not _finish_line(work, line, edge - line, first, lowest, dots + (line - strip)):
                    return False
    return True


@subroutine
def targets_clear(work: Work, summary: Summary, height: int) -> bool:
    """Return whether the targets are finite and, among the first `height` rows, keep a margin.

    The features' columns of the work matrix must be eliminated.
    """
    keep_loops_rolled()
    for i in range(work.n_cols, work.identity):
        rest = _reduced(summary, i + 1, 1 / MAX_GAIN, PIVOT_FLOOR)
        forward = work.matrix + i * work.stride
        if not 0.0 <= rest < math.inf:
            return False
        is_tested = i < height and summary.slack[i + 1] > 0.0
        if is_tested and not rest > inner_product(forward, forward, work.n_cols):
            return False
    return summary.squares.hi[0] < math.inf


@subroutine
def unload_work(solution: Solution, work: Work, summary: Summary) -> float:
    """Give a new `solution` the centred regression of each column on the earlier features.

    Returns an upper bound on the factor by which solving magnifies the summary's rounding.
    """
    keep_loops_rolled()
    n_cols, stride, dots = work.n_cols, work.stride, _strip_buffer()
    inverse, gain = work.matrix + work.identity * stride, 0.0
    for i in range(work.identity):
        factor = solution.factor + row_start(i + 1, n_cols + 1) + 1
        copy_floats(factor, work.matrix + i * stride, minimum(i, n_cols))
    for j in range(n_cols):
        row, root = solution.rows[j + 1].hi + 1, work.matrix[j * stride + j]
        for i in range(j):
            row[i] = inverse[i * stride + j] * root
        solution.pivot[j + 1], solution.root[j + 1] = root * root, root
        own = inverse + j * stride + j
        gain += inner_product(own, own, n_cols - j) * reach(summary, j + 1)

    for first in range(n_cols, work.identity, _GROUP):
        forward, height = work.matrix + first * stride, minimum(_GROUP, work.identity - first)
        for strip in range(0, n_cols, CACHED_ROWS):
            last = minimum(strip + CACHED_ROWS, n_cols)
            clear(dots, (height + TILE_HEIGHT) * CACHED_ROWS)
            for i in range(0, height, TILE_HEIGHT):
                ours, sums = forward + i * stride, dots + i * CACHED_ROWS - strip
                for j in range(strip, last, TILE_WIDTH):
                    _add_dots(sums + j, ours, inverse + j * stride, stride, j & -LINE, n_cols)
            for i in range(height):
                row, sums = solution.rows[first + i + 1].hi + 1, dots + i * CACHED_ROWS - strip
                for j in range(strip, last, LANES):
                    row[up_to(j, last)] = -load_register(sums + j)
        for i in range(height):
            explained = inner_product(forward + i * stride, forward + i * stride, n_cols)
            solution.pivot[first + i + 1] = summary.squares[first + i + 1] - explained
    return gain


def factorise(work: Work, height: int) -> bool:
    """Do as `eliminate` does for every column of the first `height` rows, on threads."""
    n_cols = work.n_cols
    return all(
        _finish_block(work, left, min(left + _BLOCK, n_cols), height)
        for left in range(0, n_cols, _BLOCK)
    )


def _finish_block(work: Work, left: int, right: int, height: int) -> bool:
    if not eliminate(work, left, right, left, right):
        return False
    bottom = min(height, work.identity + right)
    in_bands(functools.partial(eliminate, work, left, right), right, bottom)
    return True


_work_floats = functools.lru_cache(
    lambda n_cols, n_targets: Work(None, n_cols, n_targets).floats_needed
)


def new_work(n_terms: int, size: int) -> Work:
    return Work(
        aligned_zeros(_work_floats(n_terms - 1, size - n_terms)), n_terms - 1, size - n_terms
    )
