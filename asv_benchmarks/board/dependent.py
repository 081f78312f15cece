"""The board's rows for nearly dependent columns."""

from functools import partial

import sklearn.linear_model

import fastols
from asv_benchmarks.benchmarks import dependent
from asv_benchmarks.board import peers
from asv_benchmarks.board.workloads import Workload


def _fit(X, y):
    return lambda: dependent.fit_quietly(X, y), lambda fit: fit.params


def _ridge(kind):
    return lambda X, Y: (lambda: kind().fit(X, Y), dependent.last_target)


def board():
    for name, make in ("a near copy", dependent.near_copy), ("every dummy", dependent.dummies):
        problem = partial(make, 1_000_000, 20)
        yield Workload(f"fit, 1,000,000 x 20, {name}", problem, _fit, peers.NORMAL_EQUATIONS)
    for dtype in "float64", "float32":
        yield Workload(
            f"Ridge.fit, 10,000 x 768, layer-normed {dtype}, 10 targets",
            partial(dependent.embeddings, 10_000, 768, dtype),
            _ridge(fastols.Ridge),
            {"scikit-learn": _ridge(sklearn.linear_model.Ridge)},
        )
