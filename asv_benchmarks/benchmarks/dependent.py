"""Fits in which a few columns nearly depend on the others."""

import functools
import warnings

import numpy as np

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import Feature


def _with_columns(n_rows, n_cols, first, columns, coef):
    """Return the plain problem with other columns from `first` on, which twin rows share."""
    X, y, weights, params = problems.regression(n_rows, n_cols)
    columns = np.tile(columns, (2, 1))
    y = y - X[:, first:] @ params[1 + first :] + columns @ coef
    return problems.Problem(
        np.hstack([X[:, :first], columns]), y, weights, np.r_[params[: 1 + first], coef]
    )


@functools.lru_cache(maxsize=1)
def near_copy(n_rows, n_cols):
    """Return two columns a millionth apart, with the large coefficients that noise gives such."""
    x, gap = problems.regression(n_rows, n_cols).X[: n_rows // 2, -2:].T
    pair = np.column_stack([x, x + np.ldexp(np.rint(np.ldexp(gap, 16)), -36)])
    return _with_columns(n_rows, n_cols, n_cols - 2, pair, np.array([-1024.0, 1024.0]))


@functools.lru_cache(maxsize=1)
def dummies(n_rows, n_cols):
    """Return a column for every level in half the columns. The last, which is dropped, has 0."""
    levels = np.arange(n_cols // 2)
    columns = np.random.default_rng(3).integers(0, len(levels), (n_rows // 2, 1)) == levels
    return _with_columns(n_rows, n_cols, n_cols - len(levels), columns, levels[::-1] / 8)


@functools.lru_cache(maxsize=1)
def embeddings(n_rows, n_cols, dtype="f8"):
    """Return layer-normed rows and ten targets, with the last one's fit under a penalty of 1.

    That fit is from an SVD in float64.
    """
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_cols))
    X = ((X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)).astype(dtype)
    Y = (X @ rng.standard_normal((n_cols, 10)) + rng.standard_normal((n_rows, 10))).astype(dtype)
    x_mean, y_mean = X.mean(axis=0, dtype=float), Y[:, -1].mean(dtype=float)
    left, singular, right = np.linalg.svd(X - x_mean, full_matrices=False)
    coef = (Y[:, -1] - y_mean) @ left * (singular / (singular**2 + 1)) @ right
    return problems.Problem(X, Y, None, np.r_[y_mean - x_mean @ coef, coef])


def last_target(model):
    return np.r_[model.intercept_[-1], model.coef_[-1]]


class FitNearCopy(Feature):
    shapes = {"small": (20_000, 10), "large": (1_000_000, 20)}
    calls = {"small": 5, "large": 1}
    make = staticmethod(near_copy)

    def prepare(self, *shape):
        X, y, *_ = self.problem = self.make(*shape)
        return lambda: fit_quietly(X, y)


class FitDummies(FitNearCopy):
    make = staticmethod(dummies)


class RidgeEmbeddings(Feature):
    shapes = {"small": (1000, 64), "large": (10_000, 768)}
    calls = {"small": 5, "large": 1}

    def prepare(self, *shape):
        X, Y, *_ = self.problem = embeddings(*shape)
        return lambda: fastols.Ridge().fit(X, Y)

    def read(self, model):
        return last_target(model)


def fit_quietly(X, y):
    with warnings.catch_warnings(action="ignore", category=fastols.DroppedColumnsWarning):
        return fastols.fit(X, y)
