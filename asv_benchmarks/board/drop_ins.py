"""The board's rows for robust errors, and for each drop-in beside its original."""

import functools

import numpy as np
import polars_ds
import pyfixest
import scipy.stats
import sklearn.linear_model
import statsmodels.api

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.board import peers
from asv_benchmarks.board.workloads import Workload, regression

LARGE = (1_000_000, 20)


def _robust(**options):
    return lambda X, y: (
        lambda: (fit := fastols.fit(X, y, **options), fit.bse)[0],
        lambda fit: fit.params,
    )


def _polars_ds_report(X, y):
    frame, names = peers.polars_frame(X, y)
    query = polars_ds.lin_reg_report(*names, target="y", add_bias=True, std_err="hc1")
    return lambda: frame.select(query), lambda table: np.roll(table.to_series().struct["beta"], 1)


def _pyfixest(keys):
    def prepare(X, y):
        frame, names = peers.polars_frame(X, y, firm=keys)
        frame, formula = frame.to_pandas(), f"y ~ {' + '.join(names)}"
        return lambda: pyfixest.feols(formula, frame, vcov={"CRV1": "firm"}), lambda fit: fit.coef()

    return prepare


def ols(kind, **options):
    def prepare(X, y):
        A = peers.with_ones(X)
        return lambda: (results := kind(y, A).fit(**options), results.bse)[0], lambda r: r.params

    return prepare


def lstsq(solve):
    def prepare(X, y):
        A = peers.with_ones(X)
        return lambda: solve(A, y), lambda result: result[0]

    return prepare


def _lines(linregress):
    return lambda X, y: (
        lambda: linregress(X, y),
        lambda r: np.column_stack([r.intercept, r.slope]),
    )


def estimators(label, problem, name, **options):
    ours, theirs = (
        peers.estimator(functools.partial(getattr(home, name), **options))
        for home in (fastols, sklearn.linear_model)
    )
    return Workload(f"{name}.fit, {label}", problem, ours, {"scikit-learn": theirs})


def board():
    keys, model = problems.shuffled_keys(LARGE[0], 1000), statsmodels.api.OLS
    yield regression("HC1 errors", LARGE, _robust(cov="HC1"), {"polars-ds": _polars_ds_report})
    yield regression("1,000 clusters", LARGE, _robust(cluster=keys), {"pyfixest": _pyfixest(keys)})
    newey_west = ols(model, cov_type="HAC", cov_kwds={"maxlags": 10})
    yield regression("HAC errors", LARGE, _robust(lags=10), {"statsmodels": newey_west})
    for shape in [(100, 5), LARGE]:
        yield regression("OLS.fit().bse", shape, ols(fastols.OLS), {"statsmodels": ols(model)})
    for shape in [(100, 5), LARGE]:
        yield regression(
            "lstsq", shape, lstsq(fastols.lstsq), {"NumPy lstsq": lstsq(np.linalg.lstsq)}
        )
    yield estimators("1,000,000 x 20", functools.partial(problems.penalised, *LARGE), "Ridge")
    positive = functools.partial(problems.positive, *LARGE)
    yield estimators("1,000,000 x 20, positive", positive, "LinearRegression", positive=True)
    for shape in [(1_000_000, 100, 3), (100_000, 2000, 20), (400_000, 10_000, 10)]:
        label = "{:,} x {:,}, {} stored a row".format(*shape)
        yield estimators(label, functools.partial(problems.sparse, *shape), "LinearRegression")
    yield Workload(
        "linregress, 2,000 lines of 100 points",
        functools.partial(problems.series, 100, 2000),
        _lines(fastols.linregress),
        {"SciPy linregress": _lines(scipy.stats.linregress)},
    )
