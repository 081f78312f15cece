"""Two-stage least squares, as two-word algebra on one summary of ``[1, X, d, z, y]``.

X is exogenous, d endogenous, and z the excluded instruments. Within this file the columns are in
the order ``[1, X, z, d, y]``, so that whitening them in turn gives three blocks of *directions*:
those of X, what z adds to X, and the first stage's residuals v. The tests, and each regression's
robust covariance, are then small rotations of coordinates in those directions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..driver import regress_summary
from ..memory import Array
from ..moments.algebra import selected
from ..moments.linear_maps import combined, transformed, unpacked
from ..moments.summary import NO_EXPONENT, Summary
from ..solve.digits import FAST_ERROR, LEAST_ERROR, PRECISE_ERROR
from ..solve.elimination import TINY
from ..solve.regression import Regression
from ..threads import cached_property


@dataclass(eq=False)
class TwoStages:
    """Both stages, in the summary's units. Rows that weigh ``[1, X, d, z] - shift`` are *terms*."""

    summary: Summary  # of the rows as they come, less any columns of noise
    first: Regression  # of d on [1, X, z]
    second: Regression  # of y on [1, X] and the fitted d, with the SSE of the structural residuals
    unidentified: NDArray[np.bool_]  # each d that is independent, but whose fitted values are not
    basis: Array  # the terms of each direction
    structural: Array  # the terms of each target's residual u, to which that target is added
    reduced: Array  # the terms of each v
    d_on_z: Array  # the coordinates of each d in the directions of z
    d_on_v: Array
    u_on_z: Array
    u_on_v: Array
    unexplained: Array  # the squares of u that lie in no direction

    @property
    def n_instruments(self) -> int:
        """The number of independent ones."""
        return self.d_on_z.shape[1]

    @property
    def identified(self) -> NDArray[np.bool_]:
        return self.second.kept[self.second.summary.n_terms - len(self.reduced) :]

    @cached_property
    def rotations(self) -> tuple[Array, Array, Array]:
        """Return the coordinates of three sets of orthonormal directions.

        They are the second stage's whitened terms, the instruments' directions that those leave
        over, and what v adds to ``[1, X, d]``.
        """
        d_on_z, d_on_v = self.d_on_z[self.identified], self.d_on_v[self.identified]
        (n_fitted, n_z), n_v = d_on_z.shape, d_on_v.shape[1]
        n_x = len(self.basis) - n_z - n_v
        x, z, v = np.split(np.eye(len(self.basis)), [n_x, n_x + n_z])
        turn, triangle = np.linalg.qr(d_on_z.T, "complete")
        fitted = (turn[:, :n_fitted] * np.sign(triangle.diagonal())).T @ z
        both = np.concatenate([fitted, v])
        added = np.linalg.qr(both @ (d_on_z @ z + d_on_v @ v).T, "complete")[0][:, n_fitted:]
        return np.concatenate([x, fitted]), turn[:, n_fitted:].T @ z, added.T @ both

    def coordinates(self, directions: Array) -> Array:
        """Return those of each u in some of the `rotations`. It has none in the directions of X."""
        known = np.concatenate([self.u_on_z, self.u_on_v], axis=1)
        return known @ directions[:, len(self.basis) - known.shape[1] :].T

    def controlled(self) -> Array:
        """Return the terms of the residuals of y on ``[1, X, d, v]``, as `structural` has u's."""
        return self.structural - self.u_on_v @ self.basis[len(self.basis) - self.u_on_v.shape[1] :]


def two_stages(
    summary: Summary,
    n_endogenous: int,
    n_instruments: int,
    intercept: bool,
    precisely: Callable[[], Summary] | None,
) -> TwoStages:
    """Solve a summary that ``driver.extended`` made, with SSE.

    Weak instruments magnify the rounding of float64 sums. Where that could cost any of ten digits,
    `precisely` sums the rows again in two words, unless they are gone.
    """
    stages = _solved(summary, n_endogenous, n_instruments, intercept)
    digits, variance_digits = _digits(stages)
    if precisely and summary.slack.any() and min(digits.min(), variance_digits) < 10:
        again, features = precisely(), slice(1, summary.n_terms)
        again.tally[:], again.eps[:] = summary.tally, np.maximum(again.eps, summary.eps)
        # The caller may have cleared columns, such as those that absorbed effects explain.
        is_used = (summary.squares.hi[features] != 0) | (summary.mean.hi[features] != 0)
        return two_stages(_only(again, is_used), n_endogenous, n_instruments, intercept, None)
    stages.second.known_digits = np.minimum(digits, stages.second.digits())
    return stages


def _only(summary: Summary, features: NDArray[np.bool_]) -> Summary:
    """Return the summary with zeros for the other features."""
    return transformed(summary, np.eye(summary.n_terms)[1:] * features[:, None])


def _residuals(regression: Regression) -> Array:
    """Return two words of the combination of columns that is each column's residual."""
    rows = unpacked(regression.solution.rows, regression.summary)
    np.fill_diagonal(rows[0], 1.0)
    return rows


def _identity(size: int) -> Array:
    return np.array([np.eye(size), np.zeros((size, size))])


def _solved(summary: Summary, n_endogenous: int, n_instruments: int, intercept: bool) -> TwoStages:
    n_terms, n_x = summary.n_terms, summary.n_terms - n_endogenous - n_instruments
    x, z, d, y = np.split(np.arange(summary.size), [n_x, n_x + n_instruments, n_terms])
    order = np.concatenate([x, z + n_endogenous, d - n_instruments])
    exogenous, model = range(1, n_x + n_instruments), np.concatenate([x, d, y])

    whole = selected(summary, order[1:], y)
    first = Regression.in_two_words(selected(whole, exogenous, d), intercept)
    if first.status & TINY:  # a tiny column is real if it explains d or y
        tested = regress_summary(selected(whole, exogenous, [*d, *y]), intercept).summary
        is_real = np.ones(n_terms, bool)
        is_real[order[exogenous]] = tested.exponent[exogenous] != NO_EXPONENT
        summary = _only(summary, is_real[1:])
        whole = selected(summary, order[1:], y)
        first = Regression.in_two_words(selected(whole, exogenous, d), intercept)
    v = _residuals(first)[:, d]

    second = _second_stage(whole, first, v, model)
    unidentified = ~second.kept[n_x:]
    if unidentified.any():
        ordinary = Regression.in_two_words(selected(whole, [*x[1:], *d], y), intercept)
        unidentified &= ordinary.kept[n_x:]

    mix = _identity(whole.size)
    mix[:, y[:, None], model] = _residuals(second)[:, n_x + n_endogenous :]
    of_u = Regression.in_two_words(combined(whole, mix, n_terms, whole.exponent), intercept)
    second.sse[:] = of_u.total_squares(centred=False)

    u, v = mix[0, y], v[0]
    u[:, 0] = of_u.summary.mean.hi[y] - u[:, 1:] @ whole.mean.lo[1:]
    v[:, 0] = first.solution.mean_residual[d] - v[:, 1:] @ whole.mean.lo[1:n_terms]
    coordinates = _coordinates(of_u, -v[:, z], n_x)
    basis, u, v = (terms[:, order.argsort()] for terms in (of_u.whiteners()[1], u, v))
    return TwoStages(summary, first, second, unidentified, basis, u, v, *coordinates, of_u.sse)


def _second_stage(whole: Summary, first: Regression, v: Array, model: NDArray[Any]) -> Regression:
    """Regress y on ``[1, X, d - v]``, which are made from the columns that `model` lists."""
    d, mix = slice(first.summary.n_terms, whole.n_terms), _identity(whole.size)
    mix[:, d, : whole.n_terms] -= v
    n_terms = len(model) - (whole.size - whole.n_terms)
    summary = combined(whole, mix[:, model], n_terms, whole.exponent[model])
    # Fitted values are as uncertain as d and its instruments are, however small they may be.
    fitted = slice(n_terms - v.shape[1], n_terms)
    squares = (summary.squares.hi + summary.squares.hi[0] * summary.mean.hi**2)[fitted]
    summary.eps[fitted] = np.sqrt(first.solution.bound[d] / np.maximum(squares, 1e-300)) / 2
    summary.slack[:] = 0.0  # which `_digits` allows for, so that the solve bounds only itself
    return Regression.in_two_words(summary, first.intercept)


def _coordinates(of_u: Regression, slopes: Array, n_x: int) -> tuple[Array, Array, Array, Array]:
    """Return those of d and then of u, each on z and on v. `slopes` are those of d on z."""
    n_terms, n_given = of_u.summary.n_terms, slopes.shape[1]
    rows, kept = _residuals(of_u)[0, n_x:, n_x:n_terms], of_u.kept[n_x:]
    # A column is its own residual, less the earlier columns in that.
    roots = np.diag(np.sqrt(of_u.solution.rounded_pivot[n_x:n_terms]))[:, kept]
    terms, n_z = np.linalg.solve(rows[: len(kept)], roots), np.count_nonzero(kept[:n_given])
    u = -rows[len(kept) :] @ terms
    return slopes @ terms[:n_given, :n_z], terms[n_given:, n_z:], u[:, :n_z], u[:, n_z:]


def _digits(stages: TwoStages) -> tuple[Array, float]:
    """Return a cautious count of the digits in each target's coefficients, and in the variances.

    An error E in the sums moves the coefficients by ``a' E u + b' E p``. Here a is their weight on
    the fitted terms, b is the same weights on v, and p is u's projection on the instruments.
    """
    summary, second = stages.summary, stages.second
    n_terms, n_model = summary.n_terms, second.summary.n_terms
    errors = FAST_ERROR * summary.slack + PRECISE_ERROR * summary.squares.hi
    errors[0] = summary.squares.hi[0] * (FAST_ERROR if summary.slack.any() else PRECISE_ERROR)
    errors[0] *= not second.intercept  # or else no term has a mean

    def rounding(terms: Array) -> Array:
        return np.square(terms) @ errors[:n_terms]

    kept = np.flatnonzero(second.kept[1:]) + 1
    whitener, (turn, spare, _) = second.whiteners()[0], stages.rotations
    bread = whitener.T[kept]
    a = np.sqrt(rounding(bread @ turn @ stages.basis))
    b = np.sqrt(rounding(bread @ whitener[:, n_model - len(stages.reduced) :] @ stages.reduced))
    u = np.sqrt(rounding(stages.structural) + errors[n_terms:])
    p = np.sqrt(rounding(stages.coordinates(spare) @ spare @ stages.basis))
    spreads = np.sqrt(np.maximum(summary.squares.hi, 0.0))
    moves = ((np.outer(u, a) + np.outer(p, b)) * spreads[kept]).max(axis=1, initial=0.0)
    sizes = (abs(stages.structural) * spreads[:n_terms])[:, 1:].max(axis=1, initial=0.0)
    sizes = np.maximum(sizes, spreads[n_terms:])
    relative = np.divide(moves, sizes, out=np.zeros_like(moves), where=sizes > 0)
    of_variances = (2 * a * b / second.variance[kept]).max(initial=0.0)
    return np.maximum(-np.log10(relative + LEAST_ERROR), 0.0), -np.log10(of_variances + LEAST_ERROR)
