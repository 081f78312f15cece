"""The covariance of a regression's coefficients, and of linear combinations of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.inference.sandwich import write_errors
from .._engine.memory import Array
from .._engine.solve.regression import Regression
from .robust import NOTHING, Meat, Robust

# A robust covariance cannot tell an eigenvalue from zero below this share of its entries.
_SINGULAR = 1e-11
_IS_SINGULAR = "the covariance of the restrictions is singular"
NO_FREEDOM = "there are no residual degrees of freedom"


class _Form(NamedTuple):
    """For each target, ``scale * root.T @ core @ root``. The entries of `core` are at most 1.

    If the targets share a matrix, its leading axis has length 1.
    """

    root: Array
    core: Array
    scale: Array

    def unscaled(self) -> Array:
        return self.root.mT @ (self.core @ self.root)

    def singly(self) -> tuple[Array, Array]:
        """Return the share of each variance that cancellation leaves, and the variances."""
        diagonal = (self.root * (self.core @ self.root)).sum(axis=1)
        return diagonal / np.square(self.root).sum(axis=1), diagonal * self.scale[:, None]

    def margin(self) -> Array:
        """Return the least of those shares."""
        shares = self.singly()[0]
        return np.where(np.isnan(shares), 1.0, shares).min(axis=1)

    def quadratic(self, gaps: Array) -> tuple[Array, Array]:
        """Return the core's least eigenvalue on the contrasts, and ``gap @ inverse @ gap``."""
        if gaps.shape[1] == 1:  # which needs no factorisation
            return self.margin(), np.square(gaps[:, 0]) / (self.unscaled()[:, 0, 0] * self.scale)
        basis, triangle = np.linalg.qr(self.root)
        values, vectors = np.linalg.eigh(basis.mT @ self.core @ basis)
        is_perfect = ~triangle.diagonal(axis1=1, axis2=2).all(axis=1)
        if has_perfect := np.count_nonzero(is_perfect):
            triangle[is_perfect] = np.eye(gaps.shape[1])
        if len(triangle) == 1:
            solved = np.linalg.solve(triangle[0].T, gaps.T).T[:, None]
        else:
            solved = np.linalg.solve(triangle.mT, gaps[:, :, None]).mT
        turned = (solved @ vectors)[:, 0]
        statistic = np.vecdot(turned, turned / values) / self.scale
        if has_perfect:
            statistic = np.where(is_perfect, np.where(gaps.any(axis=1), np.inf, np.nan), statistic)
        return values[:, 0], statistic


class Covariance(NamedTuple):
    """Results are in the data's own units, with a leading axis for the targets.

    A *contrast* is a row that multiplies the coefficients of ``[1, X]``.
    """

    regression: Regression
    scale: Array  # each target's residual variance, in the summary's units
    robust: Robust | None

    def errors(self) -> Array:
        """Return the standard error of each term, which is NaN if it is not in the model."""
        regression = self.regression
        if self.robust:
            variance = self.robust.variances
        else:
            variance = self.scale[:, None] * np.where(regression.kept, regression.variance, np.nan)
        errors = np.empty(variance.shape)
        write_errors(errors, variance, regression.summary)
        return errors

    def matrix(self) -> Array:
        exponent = self.regression.param_exponent
        if not self.robust:
            return self.regression.covariance(self.scale, exponent)
        return np.ldexp(self.robust.matrices(), exponent[:, :, None] + exponent[:, None, :])

    def of(self, contrasts: Array) -> Array:
        """Return the covariance of the contrasts. Terms that are not in the model count as 0."""
        scaled, exponent = self._scaled(contrasts)
        first, *others = self._forms(scaled)
        matrices = first.unscaled() * first.scale[:, None, None]
        for form in others:
            is_better = form.margin() > first.margin()
            matrices[is_better] = (form.unscaled() * form.scale[:, None, None])[is_better]
        if np.count_nonzero(undefined := self._undefined(contrasts)):
            matrices[undefined[:, :, None] | undefined[:, None, :]] = np.nan
        return np.ldexp(matrices, exponent[:, :, None] + exponent[:, None, :])

    def errors_of(self, contrasts: Array) -> Array:
        """Return the standard error of each contrast alone."""
        scaled, exponent = self._scaled(contrasts)
        (shares, variances), *others = (form.singly() for form in self._forms(scaled))
        for other_shares, other in others:
            variances = np.where(other_shares > shares, other, variances)
        return np.ldexp(np.sqrt(np.where(self._undefined(contrasts), np.nan, variances)), exponent)

    def wald(self, contrasts: Array, gaps: Array) -> tuple[Array, str]:
        """Return F for independent contrasts that are `gaps` from zero, and why any is NaN."""
        scaled, exponent = self._scaled(contrasts)
        count = len(contrasts)
        fvalues = np.full(len(exponent), np.nan)
        if self.robust and (note := _too_few(self.robust.n_clusters, self.robust.kind, count)):
            return fvalues, note
        if not np.isfinite(self.scale).all():
            return fvalues, NO_FREEDOM
        is_defined = ~self._undefined(contrasts).any(axis=1)
        if not np.count_nonzero(is_defined):
            return fvalues, _IS_SINGULAR
        gaps = np.ldexp(gaps, -exponent)
        (margin, statistic), *others = (form.quadratic(gaps) for form in self._forms(scaled))
        for other_margin, other in others:
            statistic = np.where(other_margin > margin, other, statistic)
            margin = np.maximum(margin, other_margin)
        np.divide(statistic, count, out=fvalues, where=(margin > _SINGULAR) & is_defined)
        return fvalues, _IS_SINGULAR if np.isnan(fvalues).any() else ""

    def spreads(self) -> list[Array]:
        """Return matrices whose products with ``[1, X - shift]`` give the variance of a mean.

        That is the squared norm of the first less those of any others, and it is in the summary's
        unit for the target less the unit of the root weights.
        """
        centred, exponent = self.regression.whiteners()[1], self.regression.exponent
        powers = exponent[0] - exponent[: centred.shape[1]]
        centred = np.ldexp(centred, powers)
        if not self.robust:
            return [np.sqrt(self.scale)[:, None, None] * centred]
        values, vectors = np.linalg.eigh(self.robust.whitened.matrices())
        # A variance that is zero must not pass for a small one.
        noise = 1e-14 * np.abs(values).max(axis=1, initial=0.0) + NOTHING * self.scale
        values = np.where(values > noise[:, None], values, np.minimum(values, 0.0) - noise[:, None])
        turned = vectors.transpose(0, 2, 1) @ centred
        roots = np.sqrt(np.abs(values))[:, :, None]
        sides = [values > 0] if (values > 0).all() else [values > 0, values <= 0]
        matrices = [roots * side[:, :, None] * turned for side in sides]
        if self.robust.n_pinned:  # so that a mean which involves a term with no error has none
            terms = np.eye(len(powers))
            terms[1:, 0] = self.regression.summary.mean.hi[1 : len(powers)]
            lacking = np.isnan(self.robust.variances) & self.regression.kept
            used = lacking.any(axis=0)
            matrices.append(np.ldexp(terms[used] * lacking[:, used, None], powers + 100))
        return matrices

    def _scaled(self, contrasts: Array) -> tuple[Array, NDArray[np.int64]]:
        """Return contrasts of the summary's coefficients, near 1, and the units of their values."""
        exponent, n_terms = self.regression.exponent, self.regression.summary.n_terms
        contrasts = contrasts * self.regression.kept
        powers = np.where(contrasts != 0, np.frexp(contrasts)[1] - exponent[:n_terms], -9999)
        unit = powers.max(axis=1)
        scaled = np.ldexp(contrasts, -exponent[:n_terms] - unit[:, None])
        return scaled, exponent[n_terms:, None] + unit

    def _undefined(self, contrasts: Array) -> NDArray[np.bool_]:
        """Return which contrasts involve a term of the model that has no standard error."""
        if not self.robust and np.isfinite(self.scale).all():
            return np.zeros((len(self.scale), len(contrasts)), bool)
        return (np.isnan(self.errors()) & self.regression.kept) @ (contrasts != 0).T

    def _root(self, scaled: Array) -> Array:
        """Whiten the contrasts. One like a row with a large offset cancels unless it is centred."""
        plain, centred = self.regression.whiteners()
        root = plain @ scaled.T
        if np.count_nonzero(scaled[:, 0]):
            shifted = scaled - scaled[:, :1] * self.regression.summary.mean.hi[: scaled.shape[1]]
            sizes = abs(shifted) @ abs(centred).sum(axis=0), abs(scaled) @ abs(plain).sum(axis=0)
            root = np.where(np.less(*sizes), centred @ shifted.T, root)
        return root

    def _forms(self, scaled: Array) -> list[_Form]:
        root = self._root(scaled)[None]
        if not self.robust:
            return [_Form(root, np.eye(root.shape[1])[None], self.scale)]
        whitened, direct = self.robust.whitened.matrices(), self.robust.direct.matrices()
        if np.count_nonzero(np.isnan(self.robust.variances)):
            whitened, direct = np.nan_to_num(whitened), np.nan_to_num(self.robust.matrices())
        largest = _or_one(np.abs(whitened).max(axis=(1, 2), initial=0.0))
        errors = np.sqrt(direct.diagonal(axis1=1, axis2=2))[:, :, None]
        divisors = _or_one(errors)
        return [
            _Form(root, whitened / largest[:, None, None], largest),
            _Form(errors * scaled.T, direct / (divisors * divisors.mT), np.ones(1)),
        ]


def chi_squares(meat: Meat, kind: str, directions: Array, gaps: Array) -> tuple[Array, str]:
    """Return Wald's statistic for the sums of whitened scores along orthonormal `directions`."""
    if note := _too_few(meat.n_clusters, kind, len(directions)):
        return np.full(len(gaps), np.nan), note
    grams = meat.gram.matrices()
    largest = _or_one(np.abs(grams).max(axis=(1, 2)))
    form = _Form(directions.T[None], grams / largest[:, None, None], largest)
    margin, statistic = form.quadratic(gaps)
    is_sound = margin > _SINGULAR
    return np.where(is_sound, statistic, np.nan), "" if is_sound.all() else _IS_SINGULAR


def _too_few(n_clusters: tuple[int, ...], kind: str, count: int) -> str:
    """Return why there are too few clusters to test `count` restrictions, if there are."""
    if count < (fewest := min(n_clusters, default=count + 1)):
        return ""
    what = "periods" if kind == "DK" else "clusters"
    return f"{fewest} {what} can test at most {fewest - 1} restriction(s) at once, not {count}"


def _or_one(divisors: Array) -> Array:
    return np.where(divisors > 0, divisors, 1.0)
