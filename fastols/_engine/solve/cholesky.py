"""The blocked float64 Cholesky factorisation, for summaries that are well conditioned.

The work matrix stacks the features' scatter, the targets' rows and an identity matrix.
Eliminating the features turns these into L, the targets' forward solutions and the
transposed inverse of L, all by the same register tile that sums the Gram matrix.
"""

import functools
import math
from typing import Any

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    absolute,
    keep_loops_rolled,
    maximum,
    minimum,
    multiply_add,
    on_stack,
    padded,
    splat,
    sqrt,
    store,
)
from ..._jit.target import CACHED_ROWS, LINE, TILE_HEIGHT, TILE_WIDTH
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
    for i in range(work.identity):
        row, scatter = work.matrix + i * work.stride, summary.scatter[i + 1].hi + 1
        for j in range(minimum(i, work.n_cols)):
            row[j] = scatter[j]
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
    return on_stack(TILE_HEIGHT * CACHED_ROWS)


@traced
def _clear(dots: Any) -> None:
    for i in range(0, TILE_HEIGHT * CACHED_ROWS, LINE):
        store(dots + i, splat(0.0))


@traced
def _substitute(
    entries: Any, sums: Any, rows: Any, stride: Any, reciprocal: Any, line: Any
) -> None:
    """Finish a line of a row that lies below the line's own `rows`, with no branch."""
    entries, sums, triangle, reciprocal = (
        entries + line,
        sums + line,
        rows + line,
        reciprocal + line,
    )
    finished: list[Any] = []
    for j in range(LINE):
        rest = entries[j] - sums[j]
        for k, entry in enumerate(finished):
            rest = multiply_add(-entry, triangle[j * stride + k], rest)
        finished.append(rest * reciprocal[j])
    for j, entry in enumerate(finished):
        entries[j] = entry


@kernel
def eliminate(work: Work, left: int, right: int, top: int, bottom: int) -> bool:
    """Finish columns `left` to `right` of rows `top` to `bottom`, unless a pivot is not positive.

    Those rows must be finished as far as `left`, a whole number of lines. Rows `left` to
    `right` must be finished too, or be among them.
    """
    keep_loops_rolled()
    matrix, stride, reciprocal, dots = work.matrix, work.stride, work.reciprocal, _strip_buffer()
    for strip in range(left, right, CACHED_ROWS):
        end = minimum(bottom, work.identity + minimum(strip + CACHED_ROWS, right))  # zeros below
        for row in range(maximum(top, strip), end, TILE_HEIGHT):
            ours = matrix + row * stride
            last = minimum(minimum(strip + CACHED_ROWS, right), row + TILE_HEIGHT)
            _clear(dots)
            # Earlier strips go in pieces short enough to stay in the first-level cache.
            for start in range(maximum(row - work.identity, 0) & -LINE, strip, _PIECE):
                for column in range(strip, last, TILE_WIDTH):
                    stop = minimum(start + _PIECE, strip)
                    _add_dots(
                        dots + (column - strip), ours, matrix + column * stride, stride, start, stop
                    )
            for line in range(strip, last, LINE):
                theirs, stop = matrix + line * stride, minimum(line + LINE, last)
                for column in range(line, stop if line > strip else line, TILE_WIDTH):
                    _add_dots(
                        dots + (column - strip), ours, matrix + column * stride, stride, strip, line
                    )
                for i in range(row, minimum(row + TILE_HEIGHT, end)):
                    entries, sums = matrix + i * stride, dots + (i - row) * CACHED_ROWS - strip
                    if i >= line + LINE == stop:
                        _substitute(entries, sums, theirs, stride, reciprocal, line)
                        continue
                    for j in range(line, minimum(stop, i + 1)):
                        rest = entries[j] - sums[j]
                        for k in range(line, j):
                            rest -= entries[k] * matrix[j * stride + k]
                        if j < i:
                            entries[j] = rest * reciprocal[j]
                        elif reciprocal[j] != 0.0:
                            if not rest > 0.0:
                                return False
                            entries[j] = sqrt(rest)
                            reciprocal[j] = 1.0 / entries[j]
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
        if not rest < math.inf:
            return False
        if i < height and summary.slack[i + 1] > 0.0:
            for j in range(work.n_cols):
                rest -= forward[j] * forward[j]
            if not rest > 0.0:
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
        for j in range(minimum(i, n_cols)):
            factor[j] = work.matrix[i * stride + j]
    for j in range(n_cols):
        row, root = solution.rows[j + 1].hi + 1, work.matrix[j * stride + j]
        for i in range(j + 1):
            entry = inverse[i * stride + j]
            gain += entry * entry * reach(summary, i + 1)
            if i < j:
                row[i] = entry * root
        solution.pivot[j + 1], solution.root[j + 1] = root * root, root

    for first in range(n_cols, work.identity, TILE_HEIGHT):
        forward, height = work.matrix + first * stride, minimum(TILE_HEIGHT, work.identity - first)
        for column in range(0, n_cols, TILE_WIDTH):
            _clear(dots)
            _add_dots(dots, forward, inverse + column * stride, stride, column & -LINE, n_cols)
            for i in range(height):
                row = solution.rows[first + i + 1].hi + 1
                for j in range(column, minimum(column + TILE_WIDTH, n_cols)):
                    row[j] = -dots[i * CACHED_ROWS + j - column]
        for i in range(height):
            explained = 0.0
            for j in range(n_cols):
                explained += forward[i * stride + j] * forward[i * stride + j]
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
