"""The board's rows for the shapes of machine learning."""

from functools import partial

import sklearn.linear_model

import fastols
from asv_benchmarks.benchmarks import learning
from asv_benchmarks.board.drop_ins import estimators
from asv_benchmarks.board.workloads import Workload, predict


def board():
    yield estimators("2,000 x 4,096, float32", partial(learning.wide_ridge, 2000, 4096), "Ridge")
    one_hot = partial(learning.one_hot_ridge, 300_000, 1998)
    yield estimators("300,000 x 1,998, sparse one-hot", one_hot, "Ridge")
    yield Workload(
        "LinearRegression.predict, 10,000 x 768, float32, 1,000 targets",
        partial(learning.many_targets, 10_000, 768, 1000),
        predict(fastols.LinearRegression),
        {"scikit-learn": predict(sklearn.linear_model.LinearRegression)},
        predicts=True,
    )
