"""The covariance of a regression's coefficients, and of linear combinations of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.memory import Array
from .._engine.solve.regression import Regression
from .robust import NOTHING, Robust

# A robust covariance cannot tell an eigenvalue from zero below this share of its entries.
_SINGULAR = 1e-11


class _Form(NamedTuple):
    """The covariance ``root.T @ core @ root``, where the entries of `core` are at most 1."""

    root: Array
    core: Array

    def margin(self) -> float:
        """Return the least share of a variance that cancellation leaves."""
        variance = np.einsum("ij,ij->j", self.root, self.core @ self.root)
        return float(np.nan_to_num(variance / np.square(self.root).sum(axis=0), nan=1.0).min())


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
            variance = self.robust.direct.diagonal(axis1=1, axis2=2)
        else:
            variance = self.scale[:, None] * np.where(regression.kept, regression.variance, np.nan)
        return np.ldexp(np.sqrt(variance), regression.param_exponent)

    def matrix(self) -> Array:
        exponent = self.regression.param_exponent
        if not self.robust:
            return self.regression.covariance(self.scale, exponent)
        return np.ldexp(self.robust.direct, exponent[:, :, None] + exponent[:, None, :])

    def of(self, contrasts: Array) -> Array:
        """Return the covariance of the contrasts. Terms that are not in the model count as 0."""
        scaled, exponent = self._scaled(contrasts)
        choices = (self._forms(target, scaled) for target in range(len(exponent)))
        forms = (max(both, key=_Form.margin) if self.robust else both[0] for both in choices)
        matrices = np.array([root.T @ core @ root for root, core in forms])
        if np.count_nonzero(undefined := self._undefined(contrasts)):
            matrices[undefined[:, :, None] | undefined[:, None, :]] = np.nan
        return np.ldexp(matrices, exponent[:, :, None] + exponent[:, None, :])

    def wald(self, contrasts: Array, gaps: Array) -> tuple[Array, str]:
        """Return F for independent contrasts that are `gaps` from zero, and why any is NaN."""
        scaled, exponent = self._scaled(contrasts)
        count = len(contrasts)
        fvalues = np.full(len(exponent), np.nan)
        if self.robust and self.robust.n_clusters:
            fewest = min(self.robust.n_clusters)
            if count >= fewest:
                limit = f"{fewest} clusters can test at most {fewest - 1} restriction(s) at once"
                return fvalues, f"{limit}, not {count}"
        if not np.isfinite(self.scale).all():
            return fvalues, "there are no residual degrees of freedom"
        for t in np.flatnonzero(~self._undefined(contrasts).any(axis=1)).tolist():
            gap = np.ldexp(gaps[t], -exponent[t])
            margin, statistic = max(_quadratic(form, gap) for form in self._forms(t, scaled))
            fvalues[t] = statistic / count if margin > _SINGULAR else np.nan
        is_singular = np.isnan(fvalues).any()
        return fvalues, "the covariance of the restrictions is singular" if is_singular else ""

    def spreads(self) -> list[Array]:
        """Return matrices whose products with ``[1, X - shift]`` give the variance of a mean.

        That is the squared norm of the first less that of any second, and it is in the summary's
        unit for the target less the unit of the root weights.
        """
        centred, exponent = self.regression.whiteners()[1], self.regression.exponent
        centred = np.ldexp(centred, exponent[0] - exponent[: centred.shape[1]])
        if not self.robust:
            return [np.sqrt(self.scale)[:, None, None] * centred]
        values, vectors = np.linalg.eigh(self.robust.whitened)
        # A variance that is zero must not pass for a small one.
        noise = 1e-14 * np.abs(values).max(axis=1, initial=0.0) + NOTHING * self.scale
        values = np.where(values > noise[:, None], values, np.minimum(values, 0.0) - noise[:, None])
        turned = vectors.transpose(0, 2, 1) @ centred
        roots = np.sqrt(np.abs(values))[:, :, None]
        sides = [values > 0] if (values > 0).all() else [values > 0, values <= 0]
        return [roots * side[:, :, None] * turned for side in sides]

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

    def _forms(self, target: int, scaled: Array) -> list[_Form]:
        root = self.regression.whiteners()[0] @ scaled.T
        if not self.robust:
            return [_Form(root * np.sqrt(self.scale[target]), np.eye(len(root)))]
        whitened = self.robust.whitened[target]
        largest = np.abs(whitened).max() or 1.0
        direct = np.nan_to_num(self.robust.direct[target])
        errors = np.sqrt(direct.diagonal())
        divisors = np.where(errors > 0, errors, 1.0)
        return [
            _Form(root * np.sqrt(largest), whitened / largest),
            _Form(errors[:, None] * scaled.T, direct / np.outer(divisors, divisors)),
        ]


def _quadratic(form: _Form, gap: Array) -> tuple[float, float]:
    """Return the core's least eigenvalue on the contrasts, and ``gap @ inverse @ gap``."""
    basis, triangle = np.linalg.qr(form.root)
    values, vectors = np.linalg.eigh(basis.T @ form.core @ basis)
    if not triangle.diagonal().all():  # a perfect fit
        return float(values[0]), np.inf if gap.any() else np.nan
    turned = np.linalg.solve(triangle.T, gap) @ vectors
    return float(values[0]), float((turned * turned / values).sum())
