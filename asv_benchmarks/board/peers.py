"""Other ways to fit. Each takes X and y, and returns a call to time and a reader of its result."""

import contextlib
import logging

import numpy as np
import polars
import scipy.linalg
import scipy.stats
import sklearn.linear_model

from asv_benchmarks.benchmarks.feature import estimated

onedal = polars_ds = statsmodels = None
with contextlib.suppress(ImportError):  # it exists only for x86
    import sklearnex.linear_model as onedal
with contextlib.suppress(ImportError):
    import polars_ds
with contextlib.suppress(ImportError):
    import statsmodels.api

# Importing pyfixest turns on INFO logging, and oneDAL would then log inside its timed calls.
logging.disable(logging.INFO)


def _as_is(params):
    return params


def with_ones(X):
    return np.column_stack([np.ones(len(X), X.dtype), X])


def estimator(kind):
    return lambda X, y, *weights: (lambda: kind().fit(X, y, *weights), estimated)


def line(linregress):
    def prepare(X, y):
        x = X[:, 0]
        return lambda: linregress(x, y), lambda result: (result.intercept, result.slope)

    return prepare


def cubic(polyfit):
    def prepare(X, y):
        x = X[:, 0].copy()
        return lambda: polyfit(x, y, 3), lambda coef: coef[::-1]

    return prepare


def numpy_with_ones(X, y):
    def call():
        A = with_ones(X)
        return np.linalg.solve(A.T @ A, A.T @ y)

    return call, _as_is


def numpy_centred(X, y):
    def call():
        x_mean, y_mean = X.mean(axis=0), y.mean()
        A = X - x_mean
        coef = np.linalg.solve(A.T @ A, A.T @ (y - y_mean))
        return y_mean - x_mean @ coef, coef

    return call, np.hstack


def numpy_raw_sums(X, y):
    """The quickest and least accurate: it copies nothing, and centres the Gram matrix instead."""

    def call():
        sums, y_mean = np.ones(len(X), X.dtype) @ X, y.mean()
        x_mean = sums / len(X)
        coef = np.linalg.solve(X.T @ X - np.outer(sums, x_mean), X.T @ y - sums * y_mean)
        return y_mean - x_mean @ coef, coef

    return call, np.hstack


def numpy_weighted(X, y, weights):
    def call():
        A = with_ones(X)
        weighted = A.T * weights
        return np.linalg.solve(weighted @ A, weighted @ y)

    return call, _as_is


def scipy_lstsq(X, y):
    return lambda: scipy.linalg.lstsq(with_ones(X), y, lapack_driver="gelsy")[0], _as_is


def statsmodels_ols(X, y):
    return lambda: statsmodels.api.OLS(y, with_ones(X)).fit().params, _as_is


def polars_frame(X, y, **more):
    """Return a frame, whose making is not timed, and its features' names. Gaps become nulls."""
    features = {f"x{j}": column for j, column in enumerate(np.asfortranarray(X).T)}
    return polars.DataFrame(features | {"y": y} | more, nan_to_null=True), list(features)


def polars_ds_lin_reg(X, y):
    frame, names = polars_frame(X, y)
    query = polars_ds.lin_reg(*names, target="y", add_bias=True)
    return lambda: frame.select(query), lambda result: np.roll(result.item().to_numpy(), 1)


SKLEARN = {"scikit-learn": estimator(sklearn.linear_model.LinearRegression)}
ONEDAL = {"oneDAL": estimator(onedal.LinearRegression)} if onedal else {}
POLARS_DS = {"polars-ds": polars_ds_lin_reg} if polars_ds else {}
STATSMODELS = {"statsmodels": statsmodels_ols} if statsmodels else {}
LINREGRESS = {"SciPy linregress": line(scipy.stats.linregress)}
NORMAL_EQUATIONS = {
    "NumPy, ones column": numpy_with_ones,
    "NumPy, centred": numpy_centred,
    "NumPy, raw sums": numpy_raw_sums,
}
ALL = NORMAL_EQUATIONS | SKLEARN | ONEDAL | POLARS_DS | STATSMODELS | {"SciPy lstsq": scipy_lstsq}
