"""The board's rows for a service that predicts each event and then learns from it."""

import contextlib
import functools

import numpy as np

from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.events import RIDGE, as_dicts, serve
from asv_benchmarks.board.peers import with_ones
from asv_benchmarks.board.workloads import Workload

river = None
with contextlib.suppress(ImportError):
    import river.linear_model


def _as_rows(X, y):
    return list(zip(X, y.tolist(), strict=True))


def _ours(form, **options):
    def prepare(X, y):
        call = functools.partial(serve, form(X, y), **options)
        return call, lambda moments: [moments.predict(x) for x in X]

    return prepare


def _bayesian(**options):
    """It has no intercept, so each event is given a feature of 1."""

    def prepare(X, y):
        events = as_dicts(with_ones(X), y)

        def run():
            model = river.linear_model.BayesianLinearRegression(alpha=RIDGE, **options)
            for x, target in events:
                model.predict_one(x)
                model.learn_one(x, target)
            return model

        return run, lambda model: [model.predict_one(x) for x, _ in events]

    return {"River": prepare} if river else {}


def _recursive_least_squares(X, y):
    terms = with_ones(X)
    events = _as_rows(terms, y)

    def run():
        inverse, params = np.eye(terms.shape[1]) / RIDGE, np.zeros(terms.shape[1])
        for x, target in events:
            error, direction = target - x @ params, inverse @ x
            gain = direction / (1 + x @ direction)
            params += gain * error
            inverse -= np.outer(gain, direction)
        return params

    return run, lambda params: terms @ params


def _workload(kind, n_events, n_cols, ours, peers):
    problem = functools.partial(problems.regression, n_events, n_cols, "noise-free")
    name = f"Moments, predict and update, {kind} of {n_cols}"
    return Workload(name, problem, ours, peers, steps=n_events, predicts=True)


def board():
    yield _workload("dicts", 5000, 10, _ours(as_dicts), _bayesian())
    fading = _bayesian(smoothing=0.5 ** (1 / 500))
    yield _workload("fading dicts", 5000, 10, _ours(as_dicts, halflife=500), fading)
    yield _workload("rows", 3000, 500, _ours(_as_rows), {"NumPy RLS": _recursive_least_squares})
