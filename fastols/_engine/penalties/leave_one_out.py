"""Each row's error under the ridge fit of all the others, for many penalties in one pass.

That is its residual over one less its leverage. Where the leverage is so near 1 that both would
cancel, the row is *pinned*, and its error comes from the Gram matrix of such rows instead.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.simd import (
    any_lane,
    keep_loops_rolled,
    load,
    minimum,
    multiply_add,
    splat,
    store,
    total,
    where,
)
from ..._jit.target import LANES, LINE, PANEL_ROWS, TILE_WIDTH
from ..._jit.tracing import Floats, Integers, record
from ..memory import NO_FLOATS, Array, require
from ..moments.summary import MAX_GAIN, Summary, means
from ..rows.block import N_ROWS, Block, new_block
from ..rows.csr import sparse_matrix
from ..rows.panel import fill
from ..rows.parts import Part, Rows
from ..rows.source import Source
from ..segments import READ_COST, fold_segments
from ..solve.least_norm import largest_inflation
from ..solve.regression import Regression
from .folds import join_atoms, rows_at, sum_atoms
from .row_gram import Errors, RowGram
from .shrinkage import Basis, bases, whitener
from .wide_ridge import Padded, multiply, new_padded

# Calls a task on the rows of each partition, with its part of any columns, and joins the results.
Passes = Callable[..., Any]

_LEAST_REST = 1e-4  # of one less the leverage, which then keeps ten digits
_TILE_ROWS = max(TILE_WIDTH * LANES, LINE)
_PANEL_CELLS = 1 << 14  # so that a panel and its rotation both stay in the second-level cache
_SPARSE_COST = 12  # of a stored value's product, in the dense tile's multiply-adds
_MOST_OFFSET = 1e3  # standard deviations, which a sparse X's mean may be without a shift


@record
class Plan:
    """How to turn rows into errors. z is the `basis` times ``[1, X - shift]``."""

    basis: Padded  # of height 0 if the features are z already
    factors: Padded  # for each penalty, what multiplies z² for the leverage
    coefs: Padded  # for each penalty and target, what multiplies z for the prediction
    shift: Floats
    unit: float  # what errors are multiplied by before they are squared


@record
class Room:
    """Each has a column for each row of a panel."""

    z: Padded
    leverage: Padded
    fitted: Padded
    pinned: Integers  # for the numbers of those rows, in all the panels of a call


@kernel
def add_errors(
    sums: Floats,
    errors: Padded,
    room: Room,
    block: Block,
    source: Source,
    plan: Plan,
    start: int,
    stop: int,
) -> int:
    """Add the weighted squared errors of the rows that are not pinned, and list and count the rest.

    `sums` has an entry, and `errors` a row unless its height is 0, for each row of the coefs.
    """
    keep_loops_rolled()
    panel, weights, n_targets, n_pinned = block.panel, block.weights, block.size - block.n_terms, 0
    z = room.z
    if plan.basis.height == 0:
        z = Padded(panel + block.stride, z.height, z.width, block.stride)
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        fill(block, source, row, count, plan.shift)
        for i in range(0, count, LINE):
            store(weights + i, load(panel + i))
            store(panel + i, splat(1.0))
        terms = Padded(panel, block.n_terms, z.width, block.stride)
        multiply(z, plan.basis, terms, plan.factors.height == 1)
        multiply(room.fitted, plan.coefs, z, False)
        for j in range(z.height):
            for i in range(0, count, LINE):
                at = z.data + j * z.stride + i
                store(at, load(at) * load(at))
        multiply(room.leverage, plan.factors, z, False)

        for i in range(0, count, LINE):  # the first penalty is the least
            is_pinned = load(weights + i) * load(room.leverage.data + i) > 1.0 - _LEAST_REST
            for k in range(i, i + LINE if any_lane(is_pinned) else i):
                if weights[k] * room.leverage.data[k] > 1.0 - _LEAST_REST:
                    room.pinned[n_pinned], weights[k] = row + k, 0.0
                    n_pinned += 1
        for m in range(plan.coefs.height):
            y, squares = panel + (block.n_terms + m % n_targets) * block.stride, splat(0.0)
            leverage = room.leverage.data + m // n_targets * room.leverage.stride
            line = room.fitted.data + m * room.fitted.stride
            for i in range(0, count, LINE):
                weight = load(weights + i)
                error = (load(y + i) - load(line + i)) / (1.0 - weight * load(leverage + i))
                store(line + i, error)
                error = where(weight > 0.0, error * plan.unit, 0.0)
                squares = multiply_add(weight * error, error, squares)
            sums[m] += total(squares)
            for i in range(count if errors.height else 0):
                errors.data[m * errors.stride + row + i] = line[i]
    return n_pinned


class _Found(NamedTuple):
    """What a pass finds in some rows."""

    n_rows: int
    sums: Array
    errors: list[Array]  # of each partition
    pinned: NDArray[np.int64]


def _joined(first: _Found, second: _Found) -> _Found:
    pinned = np.concatenate([first.pinned, first.n_rows + second.pinned])
    n_rows, errors = first.n_rows + second.n_rows, first.errors + second.errors
    return _Found(n_rows, first.sums + second.sums, errors, pinned)


def _as_padded(matrix: Array) -> Padded:
    (padded := new_padded(*matrix.shape)).cells()[:] = matrix
    return padded


def _whitened_fit(regression: Regression, matrix: Array) -> tuple[Array, Array]:
    """Return the shift of each column, and the shifted targets' products with z."""
    summary, intercept = regression.summary, regression.intercept
    n_terms, exponent, mean = summary.n_terms, summary.exponent.astype(np.intc), summary.mean
    shift = means(summary)
    shift[n_terms:] *= intercept
    B = np.ldexp(matrix, exponent[:n_terms])  # in the summary's units
    z_mean = B[:, 0] + np.einsum("ij,j", B[:, 1:], mean.lo[1:n_terms])
    y_total = summary.squares.hi[0] * (mean.lo if intercept else mean.hi)[n_terms:]
    scatter = summary.scatter[n_terms].hi.reshape(-1, n_terms)
    products = np.einsum("kj,ij->ki", scatter[:, 1:], B[:, 1:]) + y_total[:, None] * z_mean
    products = np.ldexp(products, exponent[n_terms:, None])
    if regression.factored or largest_inflation(regression.solution, summary) < MAX_GAIN:
        return shift, products

    # Those sums cancel along a direction that only light rows take. Make them give the exact fit.
    (own_shift, terms), used = regression.model(), regression.kept.copy()
    terms[:, 0] += (own_shift - shift)[n_terms:]
    if not intercept:  # the level stands in for the feature with the largest offset, if any has one
        squares = np.where(used, summary.squares.hi[:n_terms], np.inf)
        offsets = np.abs(mean.hi[:n_terms]) * np.sqrt(summary.squares.hi[0] / (squares + 1e-200))
        used[0], offsets[0] = True, 1.0
        used[offsets.argmax()] = False
    missed = np.ldexp(terms - np.einsum("ki,ij->kj", products, matrix), exponent[:n_terms])
    return shift, products + np.linalg.solve(B.T[used], missed.T[used]).T


def _plan(regression: Regression, basis: Basis, power: int) -> Plan:
    shift, products = _whitened_fit(regression, basis.matrix)
    coefs = (basis.factors[:, None] * products).reshape(-1, len(basis.matrix))
    matrices = _as_padded(basis.matrix), _as_padded(basis.factors), _as_padded(coefs)
    return Plan(*matrices, shift, 2.0**-power)


def _find(plan: Plan, keeps: bool, X: Any, rows: Rows) -> _Found:
    """Make the pass over rows that are at hand. `X` is their sparse matrix, or None."""
    depth, n_sums = plan.basis.height, plan.coefs.height
    capacity = min(max(_PANEL_CELLS // rows.size, 2 * _TILE_ROWS), PANEL_ROWS, rows.n_rows)
    capacity = -(-capacity // _TILE_ROWS) * _TILE_ROWS
    errors = np.empty((n_sums * keeps, rows.n_rows))
    stretches = _stretches(plan, rows, X)
    n_terms = rows.n_terms if X is None else 1 + depth

    def worker() -> Callable[[tuple[int, int]], _Found]:
        block = new_block(n_terms, n_terms + rows.size - rows.n_terms, capacity, 1, NO_FLOATS)
        heights = depth, plan.factors.height, n_sums
        z, leverage, fitted = (new_padded(height, capacity) for height in heights)

        def find_in(span: tuple[int, int]) -> _Found:
            sums, pinned, n_pinned = np.zeros(n_sums), np.empty(span[1] - span[0], np.int64), 0
            for origin, own_plan, source, start, stop in stretches(*span):
                out = Padded(errors.ravel()[origin:], len(errors), 0, rows.n_rows)
                room = Room(z, leverage, fitted, listed := pinned[n_pinned:])
                count = add_errors(sums, out, room, block, source, own_plan, start, stop)
                listed[:count] += origin - span[0]
                n_pinned += count
            return _Found(len(pinned), sums, [], pinned[:n_pinned].copy())

        return find_in

    cost = READ_COST * rows.size + depth * (
        (n_terms if X is None else _sparse_cost(X)) + 2 * n_sums
    )
    return fold_segments(worker, _joined, rows.n_rows, int(cost))._replace(errors=[errors])


def _stretches(plan: Plan, rows: Rows, X: Any) -> Callable[[int, int], Any]:
    """Return what cuts up a span for `add_errors`. SciPy rotates a sparse X, a few rows at once."""
    if X is None:
        return lambda start, stop: ((0, plan, *stretch) for stretch in rows.sources(start, stop))
    B, n_terms, depth = plan.basis.cells(), rows.n_terms, plan.basis.height
    turned, step = np.ascontiguousarray(B[:, 1:].T), max(16 * _PANEL_CELLS // depth, _TILE_ROWS)
    z_shift = np.einsum("ij,j", B[:, 1:], plan.shift[1:n_terms]) - B[:, 0]
    shift = np.concatenate([[0.0], z_shift, plan.shift[n_terms:]])
    own_plan = replace(plan, basis=replace(plan.basis, height=0), shift=shift)

    def stretches(start: int, stop: int) -> Any:
        for top in range(start, stop, step):
            some = slice(top, min(top + step, stop))
            parts = [Part(X[some] @ turned, 1, depth)]
            for part in rows.parts[1:]:
                column = part.column and part.column - n_terms + 1 + depth
                parts.append(replace(part, array=part.array[some], column=column))
            count = some.stop - top
            yield top, own_plan, Rows(parts, count, depth, rows.size - n_terms).source, 0, count

    return stretches


def _sparse_cost(X: Any) -> float:
    """Return that of a row's product with a vector, which for a dense row is its length."""
    return _SPARSE_COST * X.nnz / X.shape[0]


def _if_sparse(rows: Rows | None, summary: Summary) -> Any:
    """Return X if it is so sparse as to gain from it, and needs no shift to keep its digits."""
    X, n_terms = sparse_matrix(rows) if rows else None, summary.n_terms
    if X is None or _sparse_cost(X) > n_terms:
        return None
    squares, mean = summary.squares.hi, summary.mean.hi
    return X if (squares[0] * mean**2 <= _MOST_OFFSET**2 * squares)[1:n_terms].all() else None


def leave_one_out(
    passes: Passes, rows: Rows | None, summary: Summary, intercept: bool, alphas: Array, keeps: bool
) -> Errors:
    """Return the errors for ascending `alphas`, given the summary of the rows.

    `rows` are those of `passes`, if they are at hand. Each row's error is returned if this `keeps`.
    """
    n_terms, n_rows, X = summary.n_terms, summary.tally[N_ROWS], _if_sparse(rows, summary)
    shape = len(alphas), summary.size - n_terms
    require(int(keeps * n_rows * np.prod(shape)), "Each row's error for each alpha")
    power = min(max(int(summary.exponent[n_terms:].max()), -1000), 1000)
    pass_cost = n_rows * n_terms * (n_terms / 2 if X is None else _sparse_cost(X))
    sums, errors = np.empty(shape), []
    for basis, regression in bases(summary, intercept, alphas, pass_cost):
        task = functools.partial(_find, _plan(regression, basis, power), keeps, X)
        found: _Found = passes(task, _joined)
        sums[basis.places] = found.sums.reshape(-1, shape[1])
        each = np.hstack(found.errors) if found.errors[1:] else found.errors[0]
        errors.append(each := each.reshape(-1, shape[1], found.n_rows))
        if len(found.pinned):
            weights, pinned = _pinned_errors(passes, found, intercept, alphas[basis.places])
            sums[basis.places] += Errors.of(pinned, weights, power).sums
            each[:, :, found.pinned] = pinned[: len(each)]
    return Errors(sums, power, np.concatenate(errors) if errors[1:] else errors[0])


def _pinned_errors(
    passes: Passes, found: _Found, intercept: bool, alphas: Array
) -> tuple[Array, Array]:
    """Return the weights of the pinned rows, and their errors.

    Whitened by the other rows, and less the fit of those, they are a wide problem with penalty 1.
    """
    codes = np.zeros(found.n_rows, np.uint8)
    codes[found.pinned] = 1
    (rest, _), table = passes(_set_apart, _join_apart, codes)
    n_terms, weights = rest.n_terms, table[:, 0].copy()
    if not rest.tally[N_ROWS]:
        X, y = table[:, 1:n_terms], table[:, n_terms:]
        return weights, RowGram(X, weights, intercept, alphas[0]).errors(y, alphas)
    errors, table[:, 0] = [], 1.0
    for alpha in alphas.tolist():
        matrix, regression = whitener(rest, intercept, alpha)
        shift, products = _whitened_fit(regression, matrix)
        terms, y = np.hsplit(table - shift, [n_terms])
        z = np.einsum("ij,kj->ik", terms, matrix)
        residuals = y - np.einsum("ij,kj->ik", z, products)
        errors.append(RowGram(z, weights, False, 1.0).errors(residuals, np.ones(1))[0])
    return weights, np.array(errors)


def _set_apart(rows: Rows, codes: NDArray[np.uint8]) -> tuple[list[Summary], Array]:
    index = np.flatnonzero(codes)
    table = rows_at(rows, index).copy() if len(index) else np.empty((0, rows.size))
    return sum_atoms(rows, codes, 2, True), table


def _join_apart(first: Any, second: Any) -> tuple[list[Summary], Array]:
    return join_atoms(first[0], second[0]), np.vstack([first[1], second[1]])
