"""Ridge with more columns than rows, from the Gram matrix of the rows.

With A for X less any one shift, the coefficients are ``z @ A`` and the level is b, where
``(A @ A.T + penalty / weights) @ z + b = y`` and z sums to zero. X is read in slabs of columns.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.simd import (
    keep_loops_rolled,
    load,
    load_register,
    minimum,
    multiply_add,
    on_stack,
    store,
)
from ..._jit.target import CACHED_COLUMNS, LANES, LINE, PANEL_ROWS, TILE_HEIGHT, TILE_WIDTH
from ..._jit.tracing import Floats, record, traced
from ..memory import NO_FLOATS, Array, aligned_zeros
from ..moments.gram import Tile, add_products, add_tile, empty_tile, prefetch_tile
from ..moments.summary import require_gram
from ..rows.csr import sparse_matrix
from ..rows.formats import Role
from ..rows.parts import EXACT, Rows
from ..segments import READ_COST, fold_segments, in_bands
from .factor import Factor

_WIDEST_SLAB, _FEW_ROWS = 512, 400
_SAMPLED = 8  # rows, or up to twice as many, that give the shift
_MARGIN = 1e-11  # of the diagonal, within which the factor's rounding could hide an eigenvalue
_MOST_ERROR, _MOST_STEPS = 1e-11, 5

_quietly = np.errstate(all="ignore")  # on any thread: bad values and extreme units fail the tests


@record
class Padded:
    """A matrix with zeros after its rows and its columns, for tiles to run over into."""

    data: Floats
    height: int
    width: int
    stride: int

    def cells(self) -> Array:
        return self.data[: self.height * self.stride].reshape(self.height, -1)[:, : self.width]


def new_padded(height: int, width: int) -> Padded:
    stride = -(-width // LINE) * LINE | LINE
    return Padded(aligned_zeros((height + LINE) * stride), height, width, stride)


@traced
def _spare_row() -> Any:
    return on_stack(TILE_WIDTH)


@kernel
def add_dots(out: Padded, left: Padded, right: Padded, lower: bool, top: int, bottom: int) -> None:
    """Add rows `top` to `bottom` of ``left @ right.T``, or of its `lower` triangle, to `out`."""
    keep_loops_rolled()
    spare, stride = _spare_row(), left.stride
    for edge in range(0, bottom if lower else right.height, CACHED_COLUMNS):
        for row in range(top, bottom, TILE_HEIGHT):
            last = minimum(row + TILE_HEIGHT, bottom) if lower else right.height
            for column in range(edge, minimum(edge + CACHED_COLUMNS, last), TILE_WIDTH):
                to, tile = out.data + row * out.stride + column, empty_tile()
                ours, theirs = left.data + row * stride, right.data + column * stride
                prefetch_tile(to, out.stride)
                for i in range(0, left.width, LINE):
                    tile = add_products(tile, ours + i, theirs + i, stride)
                add_tile(to, out.stride, tile, bottom - row, spare)


@traced
def _add_multiples(tile: Tile, factors: Any, stride: Any, row: Any) -> Tile:
    values = [load_register(row + j * LANES) for j in range(TILE_WIDTH)]
    return tuple(
        tuple(map(multiply_add, values, [factors[i * stride]] * TILE_WIDTH, sums))
        for i, sums in enumerate(tile)
    )


@traced
def _store_tile(out: Any, stride: Any, tile: Tile) -> None:
    for i, row in enumerate(tile):
        for j, sums in enumerate(row):
            store(out + i * stride + j * LANES, sums)


@kernel
def multiply(out: Padded, left: Padded, right: Padded, is_lower: bool) -> None:
    """Write ``left @ right``, which must be whole tiles wide.

    If `left` `is_lower`, each of its rows but the last must end before the next one does.
    """
    keep_loops_rolled()
    for row in range(0, left.height, TILE_HEIGHT):
        factors, depth = left.data + row * left.stride, right.height
        if is_lower:
            depth = minimum(depth, depth - left.height + row + TILE_HEIGHT)
        for column in range(0, right.width, TILE_WIDTH * LANES):
            tile, values = empty_tile(), right.data + column
            for i in range(depth):
                tile = _add_multiples(tile, factors + i, left.stride, values + i * right.stride)
            _store_tile(out.data + row * out.stride + column, out.stride, tile)


@kernel
def add_moments(sums: Floats, squares: Floats, slab: Padded, shares: Floats) -> None:
    """Add each column's weighted sum and sum of squares. The slab must be whole lines wide."""
    keep_loops_rolled()
    for i in range(slab.height):
        for j in range(0, slab.width, LINE):
            values = load(slab.data + i * slab.stride + j)
            store(sums + j, multiply_add(values, shares[i], load(sums + j)))
            store(squares + j, multiply_add(values * shares[i], values, load(squares + j)))


class _Shifted:
    """The matrix A, which is never formed."""

    def __init__(self, X: Any, shift: Array, shares: Array) -> None:
        self.X, self.shift, self.shares = X, shift, shares
        self.rms = self.sd = NO_FLOATS  # of each column, once `combine` has run

    @_quietly
    def _read(self, slab: Array, left: int, top: int, bottom: int) -> None:
        values = self.X[top:bottom, left : left + slab.shape[1]]
        cells, slab[top:bottom, values.shape[1] :] = slab[top:bottom, : values.shape[1]], 0.0
        np.subtract(values, self.shift[left : left + slab.shape[1]], out=cells)

    def _sum_slabs(
        self, width: int, height: int, add: Callable[[Padded, Padded, int], None]
    ) -> Array:
        """Return what `add` sums, given a total of so many rows, each slab and its first column."""
        n_rows, n_cols = self.X.shape

        def worker() -> Callable[[tuple[int, int]], Array]:
            slab = new_padded(n_rows, width)  # which divides a panel, so segments hold whole slabs

            def sum_span(span: tuple[int, int]) -> Array:
                total = new_padded(height, n_rows)
                for left in range(*span, width):
                    self._read(slab.cells(), left, 0, n_rows)
                    add(total, slab, left)
                return total.cells()

            return sum_span

        cost = n_rows * (2 * READ_COST + height)
        fewest = max(min(4 * height, n_cols // 16), PANEL_ROWS)
        return fold_segments(worker, _quietly(operator.iadd), n_cols, cost, fewest)

    def write_gram(self, factor: Factor) -> None:
        """Write ``A @ A.T``. Threads share its rows if they are many, and otherwise the slabs."""
        n_rows, n_cols = self.X.shape
        if n_rows <= _FEW_ROWS:
            factor.matrix[:, :n_rows] = self._sum_slabs(
                PANEL_ROWS, n_rows, lambda out, slab, _: add_dots(out, slab, slab, True, 0, n_rows)
            )
            return
        out = Padded(factor.matrix.ravel(), n_rows, n_rows, factor.work.stride)
        slab = new_padded(n_rows, math.ceil(n_cols / math.ceil(n_cols / _WIDEST_SLAB)))

        def add_band(top: int, bottom: int) -> None:  # the longest rows go first
            add_dots(out, slab, slab, True, n_rows - bottom, n_rows - top)

        for left in range(0, n_cols, slab.width):
            in_bands(functools.partial(self._read, slab.cells(), left), 0, n_rows)
            in_bands(add_band, 0, n_rows)

    def combine(self, z: Array, coef: Array) -> Array:
        """Add ``z @ A`` to `coef`, and return ``coef @ A.T``."""
        (n_rows, n_cols), n_targets = self.X.shape, len(z)
        width = PANEL_ROWS if n_rows <= _FEW_ROWS else PANEL_ROWS // 4
        (multiples := new_padded(n_targets, n_rows)).cells()[:] = z
        moments = np.zeros((2, n_cols + width))

        @_quietly
        def add(fitted: Padded, slab: Padded, left: int) -> None:
            some, ours = new_padded(n_targets, width), coef[:, left : left + width]
            multiply(some, multiples, slab, False)
            cells = some.cells()[:, : n_cols - left]
            ours[:] = np.add(cells, ours, out=cells)
            add_dots(fitted, some, slab, False, 0, n_targets)
            add_moments(moments[0, left:], moments[1, left:], slab, self.shares)

        fitted, (mean, square) = self._sum_slabs(width, n_targets, add), moments[:, :n_cols]
        self.rms, self.sd = np.sqrt(square), np.sqrt(np.abs(square - mean * mean))
        return fitted


def _sd(vectors: Array, shares: Array) -> Array:
    vectors = vectors - vectors[:, [shares.argmax()]]  # which makes a constant exactly zero
    vectors -= np.einsum("ki,i->k", vectors, shares)[:, None]
    return np.sqrt(np.einsum("ki,ki,i->k", vectors, vectors, shares))


def central_row(matrix: NDArray[Any], weights: Array) -> Array:
    """Return a shift for each column: its median in a few heavy rows, so one of its own values."""
    heavy = np.flatnonzero(weights >= weights.max() / 100)
    sample = matrix[heavy[:: len(heavy) // _SAMPLED | 1]]
    return np.sort(sample, axis=0)[len(sample) // 2].astype(float)


def has_light_rows(weights: Array) -> bool:
    """Return whether some rows are so light that a small weighted error says little of theirs."""
    return bool(weights[weights > 0].min() < 1e-4 * weights.mean())


def weights_and_targets(rows: Rows) -> Array:
    """Return a float64 copy of the rows without their features."""
    parts = [
        replace(part, column=max(part.column - rows.n_terms + 1, 0))
        for part in rows.parts
        if not 0 < part.column < rows.n_terms
    ]
    return Rows(parts, rows.n_rows, 0, rows.size - rows.n_terms).copy()


def as_arrays(rows: Rows, *, dense: bool = True) -> list[Any]:
    """Return X and y as matrices. They are copied only if they lie in pieces or must be `dense`."""
    parts = [part for part in rows.parts if part.column]
    if not dense and (X := sparse_matrix(rows)) is not None:
        return [X, weights_and_targets(rows)[:, 1:]]
    in_one_piece = [(1, Role.VALUES), (rows.n_terms, Role.VALUES)]
    if [(part.column, part.role) for part in parts] != in_one_piece:
        return np.hsplit(rows.copy(), [1, rows.n_terms])[1:]
    return [part.array[0 : rows.n_rows].reshape(rows.n_rows, -1) for part in parts]


@_quietly
def wide_ridge(rows: Rows, intercept: bool, penalties: Sequence[float]) -> list[Array | None]:
    """Return the params for each penalty, or None where float64 cannot give ten digits of them."""
    require_gram(rows.n_rows, rows.n_rows, rows.n_rows)
    weights = rows.weights()
    if not (0 < (heaviest := weights.max(initial=0.0)) < np.inf and weights.min() >= 0):
        return [None] * len(penalties)
    X, y = as_arrays(rows)
    shift, y_shift = (central_row(side, weights) * intercept for side in (X, y))
    shares = weights / heaviest
    A, factor = _Shifted(X, shift, shares / shares.sum()), Factor(rows.n_rows, 1 + y.shape[1])
    A.write_gram(factor)
    largest = np.abs(shift).max() + np.abs(y, dtype=float).max() + np.sqrt(factor.diagonal.max())
    if not (largest < 2**53 or (largest < 1e100 and rows.eps[1:].min() > EXACT)):
        return [None] * len(penalties)
    gram, y = factor.matrix.copy() if penalties[1:] else None, (y - y_shift).T * (weights > 0)

    def solve(penalty: float) -> Array | None:
        if gram is not None:
            factor.matrix[:] = gram
        if (params := _solve(A, factor, y, weights, intercept, penalty)) is None:
            return None
        params[:, 0] += y_shift - np.einsum("kj,j->k", params[:, 1:], shift)
        return params if np.isfinite(params).all() else None

    return list(map(solve, penalties))


def _solve(
    A: _Shifted, factor: Factor, y: Array, weights: Array, intercept: bool, penalty: float
) -> Array | None:
    """Return the params for A, given its Gram matrix in `factor`, unless they could be wrong."""
    is_used, squares = weights > 0, factor.diagonal.copy()
    slack = np.where(is_used, penalty / weights, 0.0)
    if not (slack[is_used] > 1e-200).all():
        return None
    factor.diagonal += slack
    if not _factorise(factor, is_used, (slack >= _MARGIN * squares)[is_used].all()):
        return None
    refine = functools.partial(_refine, A, factor, slack, intercept)
    if (found := refine(y)) is None:
        return None
    params, z, allowed = found
    # Refinement cannot see what the rounding of z @ A adds outside the span of the rows. The
    # largest column cannot stray from it alone. Where the bound fails, other roundings tell.
    stray = 2.0**-52 * np.sort(A.rms)[-2] ** 2 * np.sqrt(np.einsum("ki,ki->k", z, z) * len(slack))
    if not (stray <= allowed).all():
        if (again := refine(0.7 * y)) is None:
            return None
        stray = np.abs(again[0] / 0.7 - params)[:, 1:] * A.rms
        if not (stray.max(axis=1) <= allowed).all():
            return None
    return params


def _factorise(factor: Factor, is_used: Any, has_margin: bool) -> bool:
    """Factorise, if the matrix stays positive definite with a margin taken off its diagonal."""
    if not has_margin:
        whole = factor.matrix.copy()
        factor.diagonal *= 1 - _MARGIN
        if not factor.factorise(is_used):
            return False
        factor.matrix[:] = whole
    return factor.factorise(is_used)


def _refine(
    A: _Shifted, factor: Factor, slack: Array, intercept: bool, y: Array
) -> tuple[Array, Array, Array] | None:
    """Return the params for A, z, and the error that each target allows in coefficient x sd."""
    params, z = np.zeros((len(y), 1 + len(A.shift))), np.zeros(y.shape)
    rest, level, coef, ones = y, params[:, 0], params[:, 1:], np.ones((1, len(slack)))
    for count in range(_MOST_STEPS):
        solved = factor.solve(np.concatenate([ones, rest]))
        for_ones, step = solved[:1], solved[1:]
        if intercept:
            rise = (step + z).sum(axis=1, keepdims=True) / for_ones.sum()
            level += rise[:, 0]
            step, rest = step - rise * for_ones, rest - rise
        if count:  # The coefficients' step has a squared norm of at most `step @ rest`.
            error = np.sqrt(np.abs(np.einsum("ki,ki->k", step, rest)))
            y_sd = _sd(y, A.shares)
            allowed = _MOST_ERROR * np.maximum(y_sd, (np.abs(coef) * A.sd).max(axis=1))
            is_in_range = (np.abs(z).max(axis=1) > 1e-100) & (y_sd > 1e-100) | ~y.any(axis=1)
            if ((error * A.rms.max() <= allowed) & is_in_range).all():
                return params, z, allowed
        z += step
        rest = y - level[:, None] - A.combine(step, coef) - slack * z
    return None
