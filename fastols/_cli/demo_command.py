"""``fastols demo``."""

import timeit

import numpy as np
import sklearn.datasets
import sklearn.linear_model

from .._api.fit import fit
from .._compat.sklearn.models import LinearRegression
from .._engine.threads import get_num_threads

_SHAPE = (1_000_000, 20)


def run() -> None:
    _fit_diabetes()
    _time_beside_sklearn()


def _fit_diabetes() -> None:
    print("Diabetes progression in 442 patients (Efron, Hastie, Johnstone and Tibshirani, 2004).")
    print("The first run compiles the kernels, which takes a few seconds.\n", flush=True)
    diabetes = sklearn.datasets.load_diabetes(scaled=False)
    features = dict(zip(diabetes.feature_names, diabetes.data.T, strict=True))
    print(fit(features, {"progression": diabetes.target}).summary())


def _time_beside_sklearn() -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal(_SHAPE)
    y = (X * rng.standard_normal(_SHAPE[1])).sum(axis=1) + rng.standard_normal(_SHAPE[0])
    print(
        f"\nLinearRegression.fit on {_SHAPE[0]:,} x {_SHAPE[1]}, best of 3, on "
        f"{get_num_threads()} thread(s):",
        flush=True,
    )
    ours, theirs = LinearRegression(), sklearn.linear_model.LinearRegression()
    our_time = min(timeit.repeat(lambda: ours.fit(X, y), number=1, repeat=3))
    print(f"  fastols       {our_time * 1e3:8.1f} ms", flush=True)
    their_time = min(timeit.repeat(lambda: theirs.fit(X, y), number=1, repeat=3))
    print(f"  scikit-learn  {their_time * 1e3:8.1f} ms")
    gap = np.abs(ours.coef_ - theirs.coef_).max()
    print(
        f"fastols is {their_time / our_time:.1f} times as fast. The coefficients differ by at "
        f"most {gap:.0e}."
    )
