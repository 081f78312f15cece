"""What needs a square root of the Gram matrix: singular values, cutoffs and positive fits."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.spectrum import floats_for_spectrum, write_root, write_spectrum
from .buffers import Array
from .regression import Regression

_MOST_ROTATED = 24  # features; with more, LAPACK is worth its call

_floats_for_spectrum = functools.lru_cache(maxsize=256)(floats_for_spectrum)


class Root(NamedTuple):
    """A short problem with the same solutions as some rows, which are centred if need be.

    Each column is in its own unit, a power of two.
    """

    features: Array
    targets: Array
    exponent: NDArray[np.int64]  # for the features, and then the targets

    @classmethod
    def of(cls, regression: Regression) -> "Root":
        summary = regression.summary
        columns = np.zeros((summary.size, summary.n_terms))
        write_root(columns, summary.n_terms, regression.solution, summary, regression.intercept)
        features, targets = columns[1 : summary.n_terms].T, columns[summary.n_terms :].T
        return cls(features, targets, regression.exponent[1:])

    def singular_values(self) -> Array:
        features, unit = self._in_one_unit()
        return np.ldexp(np.linalg.svd(features, compute_uv=False), unit)

    def normalised(self) -> tuple["Root", Array]:
        """Return the problem with features of norm 1 and no unit, and what they were divided by."""
        norms = np.sqrt(np.square(self.features).sum(axis=0))
        norms[norms == 0] = 1.0
        return Root(self.features / norms, self.targets, 0 * self.exponent), norms

    def truncated(self, cutoff: float) -> tuple[Array, int]:
        """Return the coefficients and the rank, without singular values up to this share."""
        features, unit = self._in_one_unit()
        left, singular, right = np.linalg.svd(features, full_matrices=False)
        rank = int((singular > max(cutoff, 1e-100) * singular[0]).sum())
        coef = (self.targets.T @ left[:, :rank] / singular[:rank]) @ right[:rank]
        return np.ldexp(coef, self.exponent[features.shape[1] :, None] - unit), rank

    def nonnegative(self) -> Array:
        """Return the best coefficients of which none is below zero."""
        from scipy.optimize import nnls

        (features, targets, _), norms = self.normalised()
        n_cols, most_steps = len(norms), 30 * len(norms)
        coef = np.array([nnls(features, target, maxiter=most_steps)[0] for target in targets.T])
        return np.ldexp(coef / norms, self.exponent[n_cols:, None] - self.exponent[:n_cols])

    def _in_one_unit(self) -> tuple[Array, int]:
        exponent = self.exponent[: self.features.shape[1]]
        return np.ldexp(self.features, exponent - exponent.max()), int(exponent.max())


def spectrum_and_sse(regression: Regression, normalised: bool = False) -> tuple[Array, Array]:
    """Return the singular values of the weighted features, and SSE, in the data's own units.

    The features are centred if there is an intercept, and scaled to norm 1 if `normalised`.
    """
    summary, n_terms = regression.summary, regression.summary.n_terms
    if n_terms > _MOST_ROTATED + 1:
        root = Root.of(regression).normalised()[0] if normalised else Root.of(regression)
        return root.singular_values(), np.ldexp(regression.sse, 2 * regression.exponent[n_terms:])
    out = np.zeros(_floats_for_spectrum(n_terms, summary.size))
    write_spectrum(out, regression.solution, summary, regression.intercept, normalised)
    return out[: n_terms - 1], out[n_terms - 1 : summary.size - 1]


def feature_spectrum(regression: Regression) -> Array:
    return spectrum_and_sse(regression)[0]
