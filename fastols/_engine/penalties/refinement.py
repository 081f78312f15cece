"""Solve an exact summary in float64, and refine against its two words until the error is proven.

That takes a few passes over the scatter, where a two-word factorisation takes hundreds.
"""

import functools

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled, load, multiply_add, splat, store, total
from ..._jit.target import LINE
from ..._jit.tracing import Floats
from ..._jit.twofold import Twofolds, dot, subtract_multiple
from ..memory import Array
from ..moments.summary import NO_EXPONENT, Summary
from ..segments import in_bands, triangle_bands
from ..solve.cholesky import Work
from ..threads import each
from .factor import Factor

_FEWEST_TERMS, _TERMS_A_SIDE = 100, 16  # short of these, the two-word factor is as quick
_TERMS_A_STEP, _FEWEST_STEPS = 20, 40  # a factor costs so many steps; fewer seldom converge
_MOST_ERROR, _MOST_ROUNDS = 1e-11, 6
_MOST_GAIN = 1e14  # on the rounding of the two words themselves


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

    All have an entry for each term. That for the ones is scratch.
    """
    keep_loops_rolled()
    n_terms, mean = summary.n_terms, summary.mean
    for j in range(1, n_terms):
        x[j] += step[j]
        rest[j] = summary.scatter[column][j] - x[j] * (summary.squares[j] + penalty[j])
    for j in range(1, n_terms):
        dot(rest, summary.scatter[j] + 1, x + 1, j - 1)
        rest[j] -= rest[0]
        subtract_multiple(rest + 1, x[j], summary.scatter[j] + 1, j - 1)
    if not intercept:
        dot(rest, mean + 1, x + 1, n_terms - 1)
        level = (rest[0] - mean[column]) * summary.squares[0]
        subtract_multiple(rest + 1, level, mean + 1, n_terms - 1)


class _Equations:
    """The normal equations in float64, solved by steps while that is quicker than a factor."""

    def __init__(self, summary: Summary, weight: float, penalties: Array) -> None:
        self.summary, self.weight, n_terms = summary, weight, summary.n_terms
        self.mean, self.own = summary.mean.hi[1:n_terms], summary.squares.hi[1:n_terms] + penalties
        self.diagonal = self.own + weight * self.mean**2
        self.factor: Factor | None = None
        self.most_steps = n_terms // (_TERMS_A_STEP * (summary.size - n_terms))
        self.bands = triangle_bands(n_terms - 1, n_terms - 1, min(n_terms // 400 + 1, 4))

    def solve(self, sides: Array, tolerance: float) -> Array | None:
        if self.most_steps >= _FEWEST_STEPS:
            if (found := self._by_steps(sides, tolerance)) is not None:
                return found
            self.most_steps = 0
        if self.factor is None:
            self.factor = factor = Factor(len(self.mean), len(sides))
            fill = functools.partial(load_gram, factor.work, self.summary, self.weight)
            in_bands(fill, 0, len(self.mean))
            factor.diagonal[:] = self.diagonal
            if not factor.factorise():
                return None
        return self.factor.solve(sides)

    def _times(self, x: Array) -> Array:
        parts = np.zeros((len(self.bands), len(x)))

        def multiply(k: int) -> None:
            add_scatter_product(parts[k], self.summary, x, *self.bands[k])

        each(multiply, reversed(range(len(parts))))
        pull = self.weight * np.einsum("j,j", self.mean, x)
        return parts.sum(axis=0) + self.own * x + pull * self.mean

    def _by_steps(self, sides: Array, tolerance: float) -> Array | None:
        from scipy.sparse.linalg import LinearOperator, cg

        scale, found = self.diagonal**-0.5, []
        matrix = LinearOperator(
            2 * scale.shape, lambda x: scale * self._times(scale * x), dtype=float
        )
        for side in sides:
            x, failure = cg(matrix, scale * side, rtol=tolerance, maxiter=self.most_steps)
            if failure:
                return None
            found.append(x)
        return scale * found


def refined_ridge(summary: Summary, intercept: bool, penalty: float) -> Array | None:
    """Return each target's coefficients, unless the summary does not suit or the proof fails."""
    n_terms, n_targets = summary.n_terms, summary.size - summary.n_terms
    exponent = np.where(summary.exponent == NO_EXPONENT, 0, summary.exponent).astype(int)
    is_small = n_terms < max(_FEWEST_TERMS, _TERMS_A_SIDE * n_targets)
    if is_small or summary.slack.any() or abs(exponent).max() > 100 or not 1e-60 < penalty < 1e60:
        return None
    weight, centred = 0.0 if intercept else summary.squares.hi[0], np.abs(summary.squares.hi)
    squares = (centred + weight * summary.mean.hi**2)[1:n_terms]
    penalties = np.ldexp(penalty, -2 * exponent[:n_terms])
    gain = (squares / penalties[1:]).max()
    if not gain < _MOST_GAIN:
        return None
    equations, tolerance = _Equations(summary, weight, penalties[1:]), 1e-13
    rest, x = np.zeros((2, n_targets, 2, n_terms))
    step = np.zeros((n_targets, n_terms))

    def update(t: int) -> None:
        words = Twofolds(*rest[t]), Twofolds(*x[t])
        take_step(*words, step[t], summary, penalties, n_terms + t, intercept)

    rest[:, 0] = summary.scatter.entries.hi[-n_targets * n_terms :].reshape(n_targets, -1)
    rest[:, 0] += weight * np.outer(summary.mean.hi[n_terms:], summary.mean.hi[:n_terms])
    for _ in range(_MOST_ROUNDS):
        if (found := equations.solve(rest[:, 0, 1:], tolerance)) is None:
            break
        step[:, 1:] = found
        each(update, range(n_targets))
        # No eigenvalue is below the penalty, so the residual bounds the error. Both are squared.
        error, coef = gain * (rest[:, 0] ** 2 / penalties)[:, 1:].sum(axis=1), x[:, 0, 1:]
        scale = np.maximum(centred[n_terms:], (coef**2 * centred[1:n_terms]).max(axis=1))
        if (error <= _MOST_ERROR**2 * scale).all():
            return np.ldexp(coef, exponent[n_terms:, None] - exponent[1:n_terms])
        tolerance = max(
            _MOST_ERROR / 30 * np.sqrt((scale / (error + 1e-300))[error > 0].min(initial=1.0)), 1e-13
        )
    return None
