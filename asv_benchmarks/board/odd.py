"""The board's rows for shapes and kinds of input that suit neither fastols nor its peers."""

import functools

import numpy as np
import pandas
import sklearn.linear_model
import statsmodels.api

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.board import peers
from asv_benchmarks.board.drop_ins import estimators, lstsq, ols
from asv_benchmarks.board.workloads import Workload, dense, regression

QUICKEST = peers.NORMAL_EQUATIONS | peers.ONEDAL | peers.POLARS_DS


def _several_targets(prepare, count):
    """Give a contender the target and its multiples, and judge the first."""

    def with_more(X, y):
        return prepare(X, y[:, None] * 2.0 ** np.arange(count))

    return with_more


def _fit_all(X, y):
    return lambda: fastols.fit(X, y), lambda fit: fit.params[0]


def _solve_all(X, y):
    def call():
        A = peers.with_ones(X)
        return np.linalg.solve(A.T @ A, A.T @ y)

    return call, lambda params: params[:, 0]


def _on_pandas(prepare):
    return lambda X, y: prepare(pandas.DataFrame(X).add_prefix("x"), pandas.Series(y))


def _ols_on_pandas(kind):
    def prepare(X, y):
        A = statsmodels.api.add_constant(X)
        return lambda: (results := kind(y, A).fit(), results.bse)[0], lambda r: r.params

    return _on_pandas(prepare)


def _without_intercept(solve):
    return lambda X, y: (lambda: solve(X, y - 1), lambda result: np.r_[1.0, result[0]])


def board():
    shapes = [(30, 3), (300, 61), (3000, 27), (3000, 131), (30_000, 1), (30_000, 13), (100_000, 7)]
    for shape in shapes:
        yield dense(*shape, rivals=QUICKEST)
    for kind in ("correlated", "noise-free", "integer", "strided"):
        yield dense(100_000, 13, kind, QUICKEST)
    for shape, count in [((100_000, 13), 50), ((300, 7), 50)]:
        ours, theirs = (_several_targets(prepare, count) for prepare in (_fit_all, _solve_all))
        yield regression(f"fit of {count} targets", shape, ours, {"NumPy, ones column": theirs})

    kinds = fastols.LinearRegression, sklearn.linear_model.LinearRegression
    ours, theirs = (_on_pandas(peers.estimator(kind)) for kind in kinds)
    yield regression("LinearRegression.fit from pandas", (300, 7), ours, {"scikit-learn": theirs})
    ours, theirs = map(_ols_on_pandas, (fastols.OLS, statsmodels.api.OLS))
    yield regression("OLS.fit().bse from pandas", (300, 7), ours, {"statsmodels": theirs})
    for shape in [(30, 5), (3000, 13)]:
        ours, theirs = (ols(kind, cov_type="HC1") for kind in (fastols.OLS, statsmodels.api.OLS))
        yield regression("OLS with HC1 errors", shape, ours, {"statsmodels": theirs})
    for shape in [(30, 5), (3000, 13)]:
        rivals = {"NumPy lstsq": lstsq(np.linalg.lstsq)}
        yield regression("lstsq", shape, lstsq(fastols.lstsq), rivals, "collinear")
    for shape in [(20, 200), (500, 500), (200, 2000)]:
        ours, theirs = map(_without_intercept, (fastols.lstsq, np.linalg.lstsq))
        problem = functools.partial(problems.wide, *shape)
        yield Workload("lstsq, {:,} x {:,}".format(*shape), problem, ours, {"NumPy lstsq": theirs})
    one_hot = functools.partial(problems.one_hot, 200_000, 300)
    yield estimators("200,000 x 300, one-hot", one_hot, "LinearRegression")
