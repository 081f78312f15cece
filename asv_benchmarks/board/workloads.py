"""The rows of the peer board."""

import contextlib
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import unittest.mock
from collections.abc import Callable
from dataclasses import dataclass

import dask.array
import distributed
import numpy as np
import pandas
import polars
import pyarrow
import sklearn.linear_model

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import estimated
from asv_benchmarks.benchmarks.streaming import batches
from asv_benchmarks.board import peers


@dataclass
class Workload:
    """`ours` and each of `peers` prepare a call, as the functions in peers.py do."""

    name: str
    problem: Callable
    ours: Callable
    peers: dict
    weighted: bool = False
    steps: int = 1  # in one call; times are given for a step
    predicts: bool = False  # whether results are predictions rather than parameters
    at_limit: bool = False  # whether the machine's limit for a dense fit applies
    context: Callable = contextlib.nullcontext


def _fit(convert=lambda X: X, **options):
    def prepare(X, y, weights=None):
        features = convert(X)
        return lambda: fastols.fit(features, y, weights=weights, **options), lambda fit: fit.params

    return prepare


def regression(call, shape, ours, rivals, kind="plain", **options):
    name = f"{call}, {shape[0]:,} x {shape[1]:,}" + ("" if kind == "plain" else f", {kind}")
    return Workload(
        name, functools.partial(problems.regression, *shape, kind), ours, rivals, **options
    )


def dense(n_rows, n_cols, kind="plain", rivals=peers.ALL):
    rivals = rivals | peers.LINREGRESS if n_cols == 1 else rivals
    exceeds_caches = n_rows * n_cols >= 5_000_000
    return regression("fit", (n_rows, n_cols), _fit(), rivals, kind, at_limit=exceeds_caches)


def _frame(build):
    return _fit(lambda X: build({f"x{j}": column.copy() for j, column in enumerate(X.T)}))


def predict(kind):
    def prepare(X, y):
        model = kind().fit(X, y)
        return lambda: model.predict(X), lambda predictions: predictions

    return prepare


def _stream(kind, method, size, read, predicting=False):
    def prepare(X, y):
        parts = batches(problems.Problem(X, y, None, None), size)
        model = kind()
        learn = getattr(model, method)
        learn(X, y)  # the rows again leave the solution as it was

        def call():
            for X, y in parts:
                if predicting:
                    model.predict(X)
                learn(X, y)
            return model

        return call, read

    return prepare


def _streaming(call, size, predicting=False):
    if call == "Moments.update":
        ours = _stream(fastols.Moments, "update", size, lambda moments: moments.fit().params)
    else:
        ours = _stream(fastols.LinearRegression, "partial_fit", size, estimated, predicting)
    rivals = {}
    if peers.onedal:
        rivals["oneDAL"] = _stream(
            peers.onedal.IncrementalLinearRegression, "partial_fit", size, estimated, predicting
        )
    steps = 100
    problem = functools.partial(problems.regression, steps * size, 20)
    return Workload(f"{call}, a batch of {size:,} x 20", problem, ours, rivals, steps=steps)


@contextlib.contextmanager
def _cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        unittest.mock.patch.dict(os.environ),  # the cluster sets thread limits in it
        distributed.LocalCluster(threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster),
    ):
        yield


def _on_dask(solve, ones):
    def prepare(X, y):
        def spread(array):
            blocks = distributed.get_client().scatter(np.array_split(array, 8), hash=False)
            shape = (len(array) // 8, *array.shape[1:])
            return dask.array.concatenate(
                [dask.array.from_delayed(block, shape, float) for block in blocks]
            ).persist()

        lazy = spread(np.column_stack([np.ones(len(X)), X]) if ones else X), spread(y)
        return lambda: solve(*lazy), lambda params: params

    return prepare


def _new_process(statement, empty_cache=False):
    load = "import numpy as np, sys; X, y = np.load(sys.argv[1]).values()"
    script = f"{load}; {statement}; print(*map(float, params))"

    def prepare(X, y):
        def call():
            with tempfile.TemporaryDirectory() as folder:
                np.savez(f"{folder}/data.npz", X=X, y=y)
                environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if empty_cache else {})
                return subprocess.check_output(
                    [sys.executable, "-c", script, f"{folder}/data.npz"], env=environment
                )

        return call, lambda printed: list(map(float, printed.split()))

    return prepare


def board():
    estimator, large = peers.estimator(fastols.LinearRegression), (1_000_000, 20)
    yield dense(100, 5)
    yield regression("LinearRegression.fit", (100, 5), estimator, peers.SKLEARN)
    yield regression("linregress", (100, 1), peers.line(fastols.linregress), peers.LINREGRESS)
    yield from itertools.starmap(dense, [(300, 60), (3000, 130)])
    yield from itertools.starmap(dense, [(10_000, 10), (10_000_000, 1), (2_000_000, 5), large])
    yield from (dense(*large, kind) for kind in ("Fortran", "float32", "noise-free"))
    yield from itertools.starmap(
        dense, [(400_000, 50), (200_000, 100), (50_000, 500), (20_000, 2000)]
    )
    weighing = peers.SKLEARN | peers.ONEDAL | {"NumPy, ones column": peers.numpy_weighted}
    yield regression("fit", large, _fit(), weighing, "weighted", weighted=True)
    yield regression("fit", large, _fit(missing="drop"), peers.POLARS_DS, "gaps")
    yield regression(
        "LinearRegression.fit", large, estimator, peers.SKLEARN | peers.ONEDAL, "noise-free"
    )
    for shape, kind in itertools.product([large, (200_000, 100)], ["ill-conditioned", "collinear"]):
        yield regression("LinearRegression.fit", shape, estimator, peers.SKLEARN, kind)
    yield dense(*large, "ill-conditioned")
    yield Workload(
        "LinearRegression.fit, 200 x 10,000",
        lambda: problems.wide(200, 10_000),
        estimator,
        peers.SKLEARN,
    )
    predictors = {"scikit-learn": predict(sklearn.linear_model.LinearRegression)}
    yield regression(
        "LinearRegression.predict",
        large,
        predict(fastols.LinearRegression),
        predictors,
        predicts=True,
    )
    for n_rows in (100, 1_000_000):
        problem = functools.partial(problems.cubic, n_rows)
        yield Workload(
            f"polyfit, {n_rows:,} points, degree 3",
            problem,
            peers.cubic(fastols.polyfit),
            {"NumPy polyfit": peers.cubic(np.polyfit)},
        )
    frames = {"pandas": pandas.DataFrame, "Polars": polars.DataFrame, "Arrow": pyarrow.table}
    for name, build in frames.items():
        yield regression(f"fit from {name}", large, _frame(build), peers.POLARS_DS, at_limit=True)
    for call, size in itertools.product(["Moments.update", "partial_fit"], [10_000, 100, 1]):
        yield _streaming(call, size)
    yield _streaming("predict and partial_fit", 1, predicting=True)
    lstsq = {
        "Dask lstsq": _on_dask(lambda A, y: dask.array.linalg.lstsq(A, y)[0].compute(), ones=True)
    }
    ours = _on_dask(lambda X, y: fastols.fit(X, y).params, ones=False)
    yield regression("fit on a Dask cluster", (4_000_000, 20), ours, lstsq, context=_cluster)
    theirs = (
        "from sklearn.linear_model import LinearRegression; m = LinearRegression().fit(X, y); "
        "params = m.intercept_, *m.coef_"
    )
    for cache in ("warm", "empty"):
        ours = _new_process("import fastols; params = fastols.fit(X, y).params", cache == "empty")
        yield regression(
            f"new process, {cache} cache", (1000, 5), ours, {"scikit-learn": _new_process(theirs)}
        )
