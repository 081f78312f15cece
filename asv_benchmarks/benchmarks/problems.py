"""Regressions of any size whose exact solution is known by construction.

Every row appears twice, with opposite noise, so the noise is orthogonal to X under any weights
that the two share. Values lie on a binary grid just coarse enough for y to be exact, while
their products still round as those of real data do.
"""

import functools
from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    params: np.ndarray  # the intercept first

    def error(self, params):
        """Return the worst error in `params`, relative to the largest of them."""
        return _relative_error(params, self.params)

    def prediction_error(self, predictions):
        return _relative_error(
            predictions, np.einsum("ij,j->i", self.X, self.params[1:]) + self.params[0]
        )


def _relative_error(got, exact):
    worst = np.abs(np.asarray(got, float) - exact).max() / np.abs(exact).max()
    return float(np.clip(np.nan_to_num(worst, nan=1.0), 1e-16, 1))


def _twice(half):
    return np.concatenate([half, half])


def _on_grid(values, bits):
    return np.ldexp(np.rint(np.ldexp(values, bits)), -bits)


def _finish(rng, X, params, bits, noise=1.0):
    errors = _on_grid(noise * rng.standard_normal(len(X)), bits)
    y = _twice(np.einsum("ij,j->i", X, params[1:]) + params[0]) + np.concatenate([errors, -errors])
    return Problem(_twice(X), y, _twice(rng.uniform(0.5, 2, len(X))), params)


@functools.lru_cache(maxsize=1)  # asv repeats `setup` before every sample
def regression(n_rows, n_cols, kind="plain"):
    """Return Gaussian features and a noisy target, but for what `kind` changes."""
    rng, bits = np.random.default_rng(0), 12 if kind in ("float32", "integer") else 36
    X = _on_grid(rng.standard_normal((n_rows // 2, n_cols)), bits)
    params = rng.integers(1, 9, n_cols + 1) * rng.choice([-1, 1], n_cols + 1) / 8
    if kind == "ill-conditioned":  # a condition number of about 1e7
        X[:, -1] = X[:, 0] + _on_grid(2e-7 * X[:, -1], bits)
    elif kind == "collinear":  # so that `params` is the solution of least norm
        X[:, -1], params[-1] = X[:, 0], params[1]
    elif kind == "offset":
        X += 1000
    elif kind == "integer":
        X, params[1:] = np.ldexp(X, bits).astype(np.int64), np.ldexp(params[1:], -bits)
    problem = _finish(rng, X, params, bits, noise=0.0 if kind == "noise-free" else 1.0)
    if kind == "float32":
        return problem._replace(X=problem.X.astype(np.float32), y=problem.y.astype(np.float32))
    if kind == "gaps":
        problem.X.reshape(2, -1, n_cols)[:, ::50, 0] = np.nan
    return problem._replace(X=np.asfortranarray(problem.X)) if kind == "Fortran" else problem


@functools.lru_cache(maxsize=1)
def cubic(n_rows):
    """Return a problem whose features are x, x² and x³."""
    rng = np.random.default_rng(0)
    x = _on_grid(rng.uniform(0, 4, n_rows // 2), 13)
    return _finish(rng, x[:, None] ** [1, 2, 3], np.array([1, -0.5, 0.75, 0.25]), 39)


@functools.lru_cache(maxsize=1)
def wide(n_rows, n_cols):
    """Return a problem whose coefficients combine its centred rows, and so have the least norm."""
    rng = np.random.default_rng(0)
    X = _on_grid(rng.standard_normal((n_rows, n_cols)), 16)
    params = np.r_[1.0, (X[0] - X[1] + X[2] - X[3]) / 4]
    return Problem(X, np.einsum("ij,j->i", X, params[1:]) + 1, np.ones(n_rows), params)
