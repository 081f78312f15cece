"""Solve an exact summary in float64, and refine against its two words until the error is proven.

That takes a few passes over the scatter, where a two-word factorisation takes hundreds.
"""

import functools
from collections.abc import Sequence

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled, load, multiply_add, splat, store, total
from ..._jit.target import LINE
from ..._jit.tracing import Floats
from ..._jit.twofold import Twofold, Twofolds, dot, subtract_multiple
from ..memory import NO_INTEGERS, Array
from ..moments.summary import NO_EXPONENT, RESOLUTION, Summary, rounding
from ..moments.tiny import may_be_noise
from ..segments import in_bands, triangle_bands
from ..solve.cholesky import Work
from ..threads import each
from .conjugate_gradients import solve_scaled
from .factor import Factor

_FEWEST_TERMS, _TERMS_A_SIDE = 300, 16  # short of these, the two-word factor is as quick
_TERMS_A_STEP, _FEWEST_STEPS = 20, 40  # a factor costs so many steps; fewer seldom converge
_BANDS = 4  # of the scatter, which threads share in a step
_TOLERANCE, _MOST_ERROR, _MOST_ROUNDS = 1e-13, 1e-11, 12
_MOST_GAIN = 1e14  # on the rounding of the two words themselves

_MARGIN = 1e-9  # of the diagonal, by which columns are far from dependent
# The projection off null vectors is in float64 and in the data's units. It keeps ten digits while
# the columns' norms lie within this ratio, and the vectors are so short and so exact.
_MOST_RATIO, _MOST_NULL_SQUARES, _MOST_NULL_ERROR = 2e3, 1e5, 1e-17


@kernel
def load_gram(work: Work, summary: Summary, weight: float, top: int, bottom: int) -> None:
    """Write rows of the scatter plus ``weight * outer(mean, mean)``, left of the diagonal."""
    mean = summary.mean.hi + 1
    for i in range(top, bottom):
        row, scatter = work.matrix + i * work.stride, summary.scatter[i + 1].hi + 1
        pull = weight * mean[i]
        for j in range(i):
            row[j] = multiply_add(pull, mean[j], scatter[j])


@kernel
def add_scatter_product(out: Floats, summary: Summary, x: Floats, top: int, bottom: int) -> None:
    """Multiply by the part of the features' scatter that lies in some rows, and by its mirror."""
    keep_loops_rolled()
    for i in range(top, bottom):
        row, sums = summary.scatter[i + 1].hi + 1, splat(0.0)
        own = x[i]
        for j in range(0, i & -LINE, LINE):
            entries = load(row + j)
            sums = multiply_add(entries, load(x + j), sums)
            store(out + j, multiply_add(entries, own, load(out + j)))
        rest = total(sums)
        for j in range(i & -LINE, i):
            rest += row[j] * x[j]
            out[j] += row[j] * own
        out[i] += rest


@kernel
def take_step(
    rest: Twofolds,
    x: Twofolds,
    step: Floats,
    summary: Summary,
    penalty: Floats,
    column: int,
    intercept: bool,
) -> None:
    """Add `step` to the coefficients `x` for a column, and write the equations' residual.

    These have an entry for each term, and that for the ones is scratch. Column 0 stands for zeros.
    """
    keep_loops_rolled()
    n_terms, mean, is_zero = summary.n_terms, summary.mean, True
    for j in range(1, n_terms):
        x[j] += step[j]
        side = summary.scatter[column][j] if column else Twofold(0.0, 0.0)
        rest[j] = side - x[j] * (summary.squares[j] + penalty[j - 1])
        is_zero &= x.hi[j] == 0.0
    for j in range(1, 0 if is_zero else n_terms):
        dot(rest, summary.scatter[j] + 1, x + 1, j - 1)
        rest[j] -= rest[0]
        subtract_multiple(rest + 1, x[j], summary.scatter[j] + 1, j - 1)
    if not intercept:
        dot(rest, mean + 1, x + 1, n_terms - 1)
        level = (rest[0] - mean[column] if column else rest[0]) * summary.squares[0]
        subtract_multiple(rest + 1, level, mean + 1, n_terms - 1)


@kernel
def is_clear(summary: Summary, share: float) -> bool:
    """Return whether no feature may be noise, or has rounding above a share of its squares."""
    keep_loops_rolled()
    for j in range(1, summary.n_terms):
        squares = summary.squares.hi[j]
        if may_be_noise(summary, j) or (squares != 0.0 and rounding(summary, j) > share * squares):
            return False
    return True


class _Equations:
    """The normal equations of a summary, in its units. Vectors have an entry for each feature."""

    def __init__(self, summary: Summary, intercept: bool, penalty: float) -> None:
        n_terms, self.summary, self.intercept = summary.n_terms, summary, intercept
        self.exponent = np.where(summary.exponent == NO_EXPONENT, 0, summary.exponent).astype(int)
        self.penalties = np.ldexp(penalty, -2 * self.exponent[1:n_terms])
        self.mean, self.centred = summary.mean.hi[1:n_terms], np.abs(summary.squares.hi[1:n_terms])
        self.weight = 0.0 if intercept else summary.squares.hi[0]
        self.squares = self.centred + self.weight * self.mean**2
        self.n_targets, self.is_used = summary.size - n_terms, self.squares + penalty > 0
        self.most_steps = n_terms // (_TERMS_A_STEP * self.n_targets) if penalty else 0
        self.factor: Factor | None = None

    def factorise(self, margin: float = 0.0) -> bool:
        """Factorise the columns that are used, with a share taken off the diagonal."""
        size = len(self.mean)
        self.factor = factor = self.factor or Factor(size, size // _TERMS_A_SIDE + self.n_targets)
        in_bands(functools.partial(load_gram, factor.work, self.summary, self.weight), 0, size)
        factor.diagonal[:] = self.squares * (1 - margin) + self.penalties
        return factor.factorise(self.is_used)

    def refine(self, floor: Array, dependent: Sequence[int] = ()) -> Array | None:
        """Return each target's coefficients, and then a null vector for each `dependent` feature.

        The matrix of the used columns must stay positive semidefinite with `floor` taken off its
        diagonal. The residual then bounds the error.
        """
        summary, n_targets, used = self.summary, self.n_targets, self.is_used
        columns = [*range(summary.n_terms, summary.size), *[0] * len(dependent)]
        rest, x = np.zeros((2, len(columns), 2, summary.n_terms))
        step, coef, residual = np.zeros(x[:, 0].shape), x[:, 0, 1:], rest[:, 0, 1:]
        coef[np.arange(n_targets, len(x)), np.array(dependent, int)] = 1.0
        wanted = np.where(columns, _MOST_ERROR, _MOST_NULL_ERROR) ** 2
        gain, tolerance = (self.squares[used] / floor[used]).max(), _TOLERANCE

        def update(t: int) -> None:
            words = Twofolds(*rest[t]), Twofolds(*x[t])
            take_step(*words, step[t], summary, self.penalties, columns[t], self.intercept)

        each(update, range(len(x)))
        for _ in range(_MOST_ROUNDS if gain < _MOST_GAIN else 0):
            if (found := self._solve(residual, tolerance)) is None:
                break
            step[:, 1:] = found
            each(update, range(len(x)))
            error = gain * (residual[:, used] ** 2 / floor[used]).sum(axis=1)  # squared, as is this
            parts = coef**2 * self.centred
            scale = np.maximum(np.where(columns, summary.squares.hi[columns], 0), parts.max(axis=1))
            if (is_poor := ~(error <= wanted * scale)).any():
                needed = (wanted * scale)[is_poor] / error[is_poor]
                tolerance = max(_TOLERANCE, np.sqrt(needed.min()) / 30)
                continue
            left = np.abs(np.einsum("kj,kj->k", coef, residual))  # the squares of X @ null vector
            return coef if (left <= RESOLUTION * parts.sum(axis=1))[n_targets:].all() else None
        return None

    def in_own_units(self, coef: Array) -> Array:
        """Return the targets' coefficients in the data's units."""
        features, targets = np.split(self.exponent[1:], [len(self.mean)])
        return np.ldexp(coef[: self.n_targets], targets[:, None] - features)

    def _solve(self, sides: Array, tolerance: float) -> Array | None:
        """Solve in float64: by steps while that is quicker than a factor."""
        if self.factor is None:
            found = self._by_steps(sides, tolerance) if self.most_steps >= _FEWEST_STEPS else None
            if found is not None:
                return found
            if not self.factorise():
                return None
        return self.factor.solve(sides) if self.factor else None

    def _by_steps(self, sides: Array, tolerance: float) -> Array | None:
        size, scale, found = len(self.mean), (self.squares + self.penalties) ** -0.5, []
        summary, bands = self.summary, triangle_bands(size, size, _BANDS)

        def multiply(x: Array) -> Array:
            parts = np.zeros((len(bands), size))
            each(lambda k: add_scatter_product(parts[k], summary, x, *bands[k]), range(len(bands)))
            pull = self.weight * np.einsum("j,j", self.mean, x) * self.mean
            return parts.sum(axis=0) + (self.centred + self.penalties) * x + pull

        for side in sides:
            accuracy = tolerance * np.linalg.norm(scale * side)
            x, failure = solve_scaled(multiply, side, scale, accuracy, self.most_steps)
            if failure:
                return None
            found.append(x)
        return np.array(found)


def suits(n_terms: int, size: int) -> bool:
    return n_terms >= max(_FEWEST_TERMS, _TERMS_A_SIDE * (size - n_terms))


def refined(summary: Summary, intercept: bool, penalty: float) -> tuple[Array, int] | None:
    """Return each target's coefficients and the rank, if the summary suits and the proof holds."""
    n_terms, exponent = summary.n_terms, summary.exponent
    if not suits(n_terms, summary.size) or summary.slack.any():
        return None
    if abs(exponent[exponent > NO_EXPONENT]).max() > 100 or 0 < penalty < 1e-60 or penalty > 1e60:
        return None
    equations = _Equations(summary, intercept, penalty)
    if not penalty:
        return _least_norm(equations)
    coef = equations.refine(equations.penalties)
    return None if coef is None else (equations.in_own_units(coef), n_terms - 1)


def _least_norm(equations: _Equations) -> tuple[Array, int] | None:
    """Solve if the columns are far from dependent, but for a few that are so exactly."""
    summary, squares, used = equations.summary, equations.squares, equations.is_used
    if not used.any() or not is_clear(summary, _MARGIN / 10):
        return None
    dependent = NO_INTEGERS
    if not equations.factorise(_MARGIN):
        # With a little added to the diagonal, a dependent column's pivot is little more than that.
        if not equations.factorise(-1e-13) or not equations.factor:
            return None
        dependent = np.flatnonzero(used & (equations.factor.diagonal**2 < 1e-5 * squares))
        sizes = np.ldexp(np.sqrt(squares), equations.exponent[1 : summary.n_terms])[used]
        if len(dependent) > len(used) // _TERMS_A_SIDE or sizes.max() > _MOST_RATIO * sizes.min():
            return None
        used[dependent] = False
        if not equations.factorise(_MARGIN):
            return None
    if (found := equations.refine(_MARGIN / 2 * squares, dependent.tolist())) is None:
        return None
    coef, units = equations.in_own_units(found), equations.exponent[1 : summary.n_terms]
    null = np.ldexp(found[len(coef) :], units[dependent, None] - units)
    if len(null):
        factor = Factor(len(null), len(coef))
        factor.matrix[:, : len(null)] = np.einsum("ij,kj->ik", null, null)
        if not (factor.diagonal.sum() < _MOST_NULL_SQUARES and factor.factorise()):
            return None
        for _ in range(2):  # the second time, for what rounding left
            coef -= np.einsum("ki,ij->kj", factor.solve(np.einsum("kj,ij->ki", coef, null)), null)
    return coef, int(used.sum())
