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
    elif kind == "correlated":  # each pair of columns by 0.94
        X = X / 4 + _on_grid(rng.standard_normal((len(X), 1)), bits)
    elif kind == "offset":
        X += 1000
    elif kind == "integer":
        X, params[1:] = np.ldexp(X, bits).astype(np.int64), np.ldexp(params[1:], -bits)
    problem = _finish(rng, X, params, bits, noise=0.0 if kind == "noise-free" else 1.0)
    if kind == "float32":
        return problem._replace(X=problem.X.astype(np.float32), y=problem.y.astype(np.float32))
    if kind == "strided":
        return problem._replace(X=problem.X.repeat(2, axis=1)[:, ::2])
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


def in_pairs(array):
    """Put each row next to its twin, so that any stretch of whole pairs has the exact solution."""
    return array.reshape(2, -1, *array.shape[1:]).swapaxes(0, 1).reshape(array.shape).copy()


@functools.lru_cache(maxsize=1)
def paired(n_rows, n_cols):
    X, y, weights, params = regression(n_rows, n_cols)
    return Problem(in_pairs(X), in_pairs(y), in_pairs(weights), params)


def shuffled_keys(n_rows, n_keys):
    """Return keys of about equal frequency, which twin rows share."""
    return _twice(np.random.default_rng(1).permutation(n_rows // 2) % n_keys)


@functools.lru_cache(maxsize=1)
def series(n_rows, n_series):
    """Return one feature, and a column of y for each of many series with the same line."""
    rng, (X, _, weights, params) = np.random.default_rng(2), regression(n_rows, 1)
    noise = _on_grid(rng.standard_normal((n_rows // 2, n_series)), 36)
    return Problem(X, params[0] + X * params[1] + np.concatenate([noise, -noise]), weights, params)


@functools.lru_cache(maxsize=1)
def sparse(n_rows, n_cols, per_row):
    import scipy.sparse

    rng, count = np.random.default_rng(0), n_rows // 2 * per_row
    cells = np.arange(count) // per_row, rng.integers(0, n_cols, count)
    half = scipy.sparse.csr_array((_on_grid(rng.standard_normal(count), 36), cells))
    params, noise = rng.integers(1, 9, n_cols + 1) / 8, _on_grid(rng.random(n_rows // 2), 36)
    X = scipy.sparse.vstack([half, half], format="csr")
    return Problem(X, X @ params[1:] + params[0] + np.concatenate([noise, -noise]), None, params)


@functools.lru_cache(maxsize=1)
def one_hot(n_rows, n_cols):
    """Return three categories with every level, whose effects sum to zero for the least norm."""
    import scipy.sparse

    rng, count, n_levels = np.random.default_rng(0), n_rows // 2, n_cols // 3
    shares = 1 / np.arange(1, n_levels + 1)
    codes = rng.choice(n_levels, (count, 3), p=shares / shares.sum()) + n_levels * np.arange(3)
    codes[:n_levels] = np.arange(n_cols).reshape(3, -1).T
    half = scipy.sparse.csr_array((np.ones(3 * count), (np.arange(count).repeat(3), codes.ravel())))
    params = np.r_[1.0, np.outer(rng.integers(1, 9, n_cols // 2) / 8, [1, -1]).ravel()]
    X, noise = scipy.sparse.vstack([half, half], format="csr"), _on_grid(rng.random(count), 36)
    return Problem(X, X @ params[1:] + params[0] + np.concatenate([noise, -noise]), None, params)


def penalised(n_rows, n_cols):
    """Return a problem whose solution has a penalty of 1. It is exact but for one small solve."""
    X, _, _, params = problem = regression(n_rows, n_cols)
    centred = X - X.mean(axis=0)
    shrinkage = np.linalg.solve(centred.T @ centred + np.eye(n_cols), params[1:])
    return problem._replace(params=params - np.r_[-X.mean(axis=0) @ shrinkage, shrinkage])


def positive(n_rows, n_cols):
    X, y, weights, params = regression(n_rows, n_cols)
    return Problem(X * np.sign(params[1:]), y, weights, np.r_[params[0], np.abs(params[1:])])


@functools.lru_cache(maxsize=1)
def with_category(n_rows, n_cols):
    """Return a dict of columns for the formula ``y ~ .``, in place of X. One holds 12 labels."""
    X, y, weights, params = regression(n_rows, n_cols)
    codes, effects = np.tile(np.arange(n_rows // 2) * 7 % 12, 2), np.arange(12) / 4
    labels = np.array([f"shop {letter}" for letter in "abcdefghijkl"])[codes]
    columns = {f"x{j}": column.copy() for j, column in enumerate(X.T)}
    y = y + effects[codes]
    return Problem(
        columns | {"shop": labels, "y": y}, y, weights, np.r_[params[0], effects[1:], params[1:]]
    )
