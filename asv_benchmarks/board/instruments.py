"""The board's rows for two-stage least squares, Driscoll-Kraay errors and the cluster jackknife."""

import contextlib
import functools

import numpy as np
import pandas
import pyfixest
import statsmodels.api

import fastols
from asv_benchmarks.benchmarks.instruments import formulas, panel
from asv_benchmarks.board.workloads import Workload

IV2SLS = None
with contextlib.suppress(ImportError):
    from linearmodels.iv import IV2SLS

N_COLS = 5
FEATURES = [f"x{j}" for j in range(1, N_COLS + 1)]
PLAIN, INSTRUMENTED = formulas(N_COLS)


def _on_frame(fit, read):
    def prepare(columns, y):
        frame = pandas.DataFrame(columns)
        return lambda: fit(frame), read

    return prepare


def _fastols(formula, **options):
    def fit(frame):
        result = fastols.fit_formula(formula, frame, **options)
        return (result, result.bse, result.first_stage)[0]

    return _on_frame(fit, lambda result: result.params)


def _pyfixest(formula, vcov, **options):
    fit = functools.partial(pyfixest.feols, formula, vcov=vcov, vcov_kwargs=options or None)
    return {"pyfixest": _on_frame(fit, lambda result: result.coef()[["Intercept", *FEATURES]])}


def _linearmodels(clustered):
    def fit(frame):
        exogenous = frame[FEATURES[:-1]].assign(Intercept=1.0)
        model = IV2SLS(frame.y, exogenous, frame[FEATURES[-1]], frame[["z1", "z2"]])
        options = {"cov_type": "clustered", "clusters": frame.firm}
        return model.fit(**options if clustered else {"cov_type": "unadjusted"})

    prepare = _on_frame(fit, lambda result: result.params[["Intercept", *FEATURES]])
    return {"linearmodels": prepare} if IV2SLS else {}


def _statsmodels(cov_type, options):
    def fit(frame):
        X = np.column_stack([np.ones(len(frame)), frame[FEATURES]])
        model = statsmodels.api.OLS(frame.y.to_numpy(), X)
        return model.fit(cov_type=cov_type, cov_kwds=options(frame))

    return {"statsmodels": _on_frame(fit, lambda result: result.params)}


def _row(name, n_rows, n_firms, ours, peers):
    problem = functools.partial(panel, n_rows, N_COLS, n_firms)
    return Workload(f"{name}, {n_rows:,} x {N_COLS}", problem, ours, peers)


def board():
    for n_rows in 1000, 300_000:
        peers = _pyfixest(INSTRUMENTED, "iid") | _linearmodels(False)
        yield _row("2SLS", n_rows, 100, _fastols(INSTRUMENTED), peers)
    peers = _pyfixest(INSTRUMENTED, {"CRV1": "firm"}) | _linearmodels(True)
    ours = _fastols(INSTRUMENTED, cluster="firm")
    yield _row("2SLS, 10,000 clusters", 300_000, 10_000, ours, peers)
    peers = _pyfixest(PLAIN, "DK", time_id="year", panel_id="unit", lag=2) | _statsmodels(
        "hac-groupsum", lambda frame: {"time": frame.year.to_numpy(), "maxlags": 2}
    )
    yield _row("Driscoll-Kraay, 50 periods", 1_000_000, 100, _fastols(PLAIN, times="year"), peers)
    for n_rows, n_firms in (1_000_000, 20), (50_000, 5000):
        peers = _pyfixest(PLAIN, {"CRV3": "firm"}) | _statsmodels(
            "cluster-crv3", lambda frame: {"groups": frame.firm.to_numpy()}
        )
        ours = _fastols(PLAIN, cov="CR3", cluster="firm")
        yield _row(f"Jackknife, {n_firms:,} clusters", n_rows, n_firms, ours, peers)
