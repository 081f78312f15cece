"""The board's rows for `RidgeCV`, and for `fit` with a ridge penalty."""

from functools import partial

import sklearn.linear_model
from sklearn.model_selection import KFold

import fastols
from asv_benchmarks.benchmarks import ridge
from asv_benchmarks.board import peers
from asv_benchmarks.board.drop_ins import estimators
from asv_benchmarks.board.workloads import Workload

SHUFFLED = KFold(5, shuffle=True, random_state=0)
FOLDS = {"leave-one-out": None, "5 folds": 5, "5 shuffled folds": SHUFFLED}


def _search(folds, *shape):
    label = "25 alphas, {}, {:,} x {:,}".format(folds, *shape) + ", sparse" * (len(shape) > 2)
    problem = partial(ridge.path, *shape)
    return estimators(label, problem, "RidgeCV", alphas=ridge.ALPHAS, cv=FOLDS[folds])


def _fit(X, y):
    return lambda: fastols.fit(X, y, ridge=1.0), lambda fit: fit.params


def board():
    for shape in (400, 10), (200_000, 100), (200, 10_000), (30_000, 300, 5):
        yield _search("leave-one-out", *shape)
    for shape in (400, 10), (200_000, 100), (100, 2000), (30_000, 300, 5):
        yield _search("5 folds", *shape)
    yield _search("5 shuffled folds", 50_000, 30)
    rivals = {"scikit-learn": peers.estimator(sklearn.linear_model.Ridge)}
    for shape in (100, 5), (1_000_000, 20), (200, 10_000):
        problem = partial(ridge.path, *shape, alphas=[1.0])
        yield Workload("fit with ridge, {:,} x {:,}".format(*shape), problem, _fit, rivals)
