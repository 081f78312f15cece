"""Coordinate descent and conjugate gradients on stored columns, with no Gram matrix.

A *residual* has an entry for each row, and then a level. It stands for those entries plus the
weights times the level, so that centring a sparse column does not fill it in.
"""

import math
from typing import Any

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    absolute,
    clear,
    keep_loops_rolled,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
    total,
)
from ..._jit.target import LINE
from ..._jit.tracing import Floats, Integers, record

_PAST_ZERO = 15  # steps after which conjugate gradients stop, if a coefficient would change sign
_BACKTRACKS = 10


@record
class Columns:
    """X by columns, under weights that sum to 1. One that has every row needs no row numbers."""

    starts: Integers
    rows: Integers
    values: Floats
    n_rows: int
    shift: Floats  # taken from each column as it is read, so that an offset cannot cancel
    weights: Floats
    mean: Floats  # or zeros, without an intercept
    squares: Floats  # about that mean


@record
class Subproblem:
    """The elastic net on some columns. Each vector has an entry for each of those."""

    picked: Integers
    count: int
    coef: Floats
    allowed: Floats  # by which an optimality condition may fail
    l1: float
    l2: float
    positive: bool
    room: Floats  # for five more

    @property
    def spare(self) -> Any:
        return tuple(self.room + i * self.count for i in range(5))


@kernel
def write_shifts(X: Columns, n_cols: int, a: int, b: int, c: int) -> None:
    """Shift each column that has every row by its median in three of them."""
    keep_loops_rolled()
    for j in range(n_cols):
        if X.starts[j + 1] - X.starts[j] == X.n_rows:
            x = X.values + X.starts[j]
            X.shift[j] = maximum(minimum(x[a], x[b]), minimum(maximum(x[a], x[b]), x[c]))


@kernel
def write_moments(X: Columns, start: int, stop: int) -> None:
    """Write the weighted means of some columns and of their squares."""
    keep_loops_rolled()
    for j in range(start, stop):
        first, count = X.starts[j], X.starts[j + 1] - X.starts[j]
        x, is_full, sums, squares = X.values + first, count == X.n_rows, splat(0.0), splat(0.0)
        whole, shift = count & -LINE if is_full else 0, X.shift[j]
        for i in range(0, whole, LINE):
            values = load(x + i) - shift
            weighted = values * load(X.weights + i)
            sums, squares = sums + weighted, multiply_add(weighted, values, squares)
        mean, square = total(sums), total(squares)
        for i in range(whole, count):
            part = (x[i] - shift) * X.weights[i if is_full else X.rows[first + i]]
            mean, square = mean + part, multiply_add(part, x[i] - shift, square)
        X.mean[j], X.squares[j] = mean, square


@subroutine
def _slope(X: Columns, j: int, residual: Floats) -> float:
    """Return the product of a centred column with a residual."""
    keep_loops_rolled()
    first, count = X.starts[j], X.starts[j + 1] - X.starts[j]
    x, product = X.values + first, X.mean[j] * residual[X.n_rows]
    if count < X.n_rows:
        for i in range(count):
            product += x[i] * residual[X.rows[first + i]]
        return product
    sums, shift = splat(0.0), X.shift[j]
    for i in range(0, count & -LINE, LINE):
        sums = multiply_add(load(x + i) - shift, load(residual + i), sums)
    for i in range(count & -LINE, count):
        product += (x[i] - shift) * residual[i]
    return product + total(sums)


@subroutine
def _subtract(residual: Floats, X: Columns, j: int, step: float) -> None:
    """Take a multiple of a centred column from a residual."""
    keep_loops_rolled()
    first, count = X.starts[j], X.starts[j + 1] - X.starts[j]
    x, residual[X.n_rows] = X.values + first, residual[X.n_rows] + step * X.mean[j]
    if count < X.n_rows:
        for i in range(count):
            row = X.rows[first + i]
            residual[row] -= step * (x[i] * X.weights[row])
        return
    shift = X.shift[j]
    for i in range(0, count & -LINE, LINE):
        weighted = (load(x + i) - shift) * load(X.weights + i)
        store(residual + i, multiply_add(weighted, -step, load(residual + i)))
    for i in range(count & -LINE, count):
        residual[i] -= step * ((x[i] - shift) * X.weights[i])


@kernel
def write_slopes(out: Floats, X: Columns, residual: Floats, start: int, stop: int) -> None:
    keep_loops_rolled()
    for j in range(start, stop):
        out[j] = _slope(X, j, residual)


@kernel
def write_residual(residual: Floats, X: Columns, y: Floats, coef: Floats, n_cols: int) -> None:
    """Write what all the columns leave of a centred y."""
    keep_loops_rolled()
    for i in range(X.n_rows):
        residual[i] = X.weights[i] * y[i]
    residual[X.n_rows] = 0.0
    for j in range(n_cols):
        if coef[j] != 0.0:
            _subtract(residual, X, j, coef[j])


@kernel
def mean_square(residual: Floats, weights: Floats, n_rows: int) -> float:
    """Return that of a residual which was made with weights of 1."""
    keep_loops_rolled()
    squares = 0.0
    for i in range(n_rows):
        error = residual[i] + residual[n_rows]
        squares += weights[i] * error * error
    return squares


@kernel
def write_excess(
    excess: Floats,
    slope: Floats,
    reach: Floats,
    whole: Subproblem,
    y_norm: float,
    share: float,
    least: float,
) -> int:
    """Write by how much each column's condition fails, over what that is allowed.

    That is a `share` of its reach times the solution's size, or else the `least`. In `whole` this
    writes that allowance, and lists the columns in the model, tied with it or wanting in. It
    returns how many they are.
    """
    size, count = y_norm, 0
    for j in range(whole.count):
        size = maximum(size, absolute(whole.coef[j]) * reach[j])
    for j in range(whole.count):
        coef, pull = whole.coef[j], slope[j] if whole.positive else absolute(slope[j])
        miss = slope[j] - whole.l2 * coef - (whole.l1 if coef > 0.0 else -whole.l1)
        whole.allowed[j] = allowed = maximum(share * size * reach[j], least)
        miss = absolute(miss) if coef != 0.0 else pull - whole.l1
        excess[j] = miss / allowed if reach[j] > 0.0 else -math.inf
    for j in range(whole.count):
        if excess[j] > -1.0:
            whole.picked[count], count = j, count + 1
    return count


@kernel
def sweep(residual: Floats, X: Columns, sub: Subproblem) -> float:
    """Minimise along each column in turn. Return the worst violation, over what it is allowed."""
    keep_loops_rolled()
    worst = 0.0
    for i in range(sub.count):
        j, coef = sub.picked[i], sub.coef[i]
        pull, square = _slope(X, j, residual) + X.squares[j] * coef, X.squares[j] + sub.l2
        new = maximum(pull - sub.l1, 0.0) + (0.0 if sub.positive else minimum(pull + sub.l1, 0.0))
        violation, new = absolute(new - coef * square) / sub.allowed[i], new / square
        if violation > 1.0 or coef != 0.0:
            worst, sub.coef[i] = maximum(worst, violation), new
            _subtract(residual, X, j, new - coef)
    return worst


@subroutine
def _curvature(out: Floats, spare: Floats, X: Columns, sub: Subproblem, step: Floats) -> float:
    """Multiply the Hessian of the nonzero coefficients by `step`, and return `step` times that."""
    keep_loops_rolled()
    clear(spare, X.n_rows + 1)
    for i in range(sub.count):
        if step[i] != 0.0:
            _subtract(spare, X, sub.picked[i], step[i])
    curvature = 0.0
    for i in range(sub.count):
        is_free = sub.coef[i] != 0.0
        out[i] = sub.l2 * step[i] - _slope(X, sub.picked[i], spare) if is_free else 0.0
        curvature += out[i] * step[i]
    return curvature


@kernel
def conjugate(residual: Floats, spare: Floats, X: Columns, sub: Subproblem, most: int) -> int:
    """Improve the nonzero coefficients by conjugate gradients. Return how many steps that took.

    Any that would change sign stop at zero. The move is shortened until it lowers the objective.
    """
    keep_loops_rolled()
    excess, rest, direction, bent, move = sub.spare
    for i in range(sub.count):
        coef, excess[i] = sub.coef[i], 0.0
        if coef != 0.0:
            penalty = sub.l2 * coef + (sub.l1 if coef > 0.0 else -sub.l1)
            excess[i] = _slope(X, sub.picked[i], residual) - penalty
        rest[i], direction[i], move[i] = excess[i], 0.0, 0.0
    n_steps, before, has_crossed, is_signed = 0, 1.0, False, sub.positive or sub.l1 > 0.0
    while n_steps < (minimum(most, _PAST_ZERO) if has_crossed else most):
        size, worst = 0.0, 0.0
        for i in range(sub.count):
            bent[i] = rest[i] / (X.squares[sub.picked[i]] + sub.l2)
            size += rest[i] * bent[i]
            worst = maximum(worst, absolute(rest[i]) / sub.allowed[i])
        if worst < 0.5:
            break
        for i in range(sub.count):
            direction[i] = bent[i] + size / before * direction[i]
        curvature, before, n_steps = _curvature(bent, spare, X, sub, direction), size, n_steps + 1
        if not curvature > 0.0:
            break
        has_crossed = False
        for i in range(sub.count):
            move[i] += size / curvature * direction[i]
            rest[i] -= size / curvature * bent[i]
            has_crossed |= is_signed & (sub.coef[i] * (sub.coef[i] + move[i]) < 0.0)

    share = 1.0
    for _ in range(_BACKTRACKS):
        gain = 0.0
        for i in range(sub.count):
            coef, step = sub.coef[i], share * move[i]
            direction[i] = -coef if is_signed and coef * (coef + step) < 0.0 else step
            gain += excess[i] * direction[i]
        n_steps += 1
        if 2.0 * gain > _curvature(bent, spare, X, sub, direction):
            for i in range(sub.count):
                sub.coef[i] += direction[i]
            for i in range(X.n_rows + 1):
                residual[i] += spare[i]
            break
        share /= 3.0
    return n_steps
