"""The shapes of machine learning: embeddings, many targets and one-hot categories."""

import numpy as np

from asv_benchmarks.benchmarks import drop_ins, problems
from asv_benchmarks.benchmarks.feature import Feature, public


def wide_ridge(n_rows, n_cols):
    """Return float32 rows and a target whose solution, under a penalty of 1, is known."""
    rng = np.random.default_rng(0)
    X = np.rint(256 * rng.standard_normal((n_rows, n_cols))) / 256
    z = np.r_[[0.25, -0.25] * 2, np.zeros(n_rows - 4)]  # the residuals, which sum to zero
    coef = z @ X
    return problems.Problem(X.astype(np.float32), X @ coef + 1 + z, None, np.r_[1.0, coef])


def one_hot_ridge(n_rows, n_cols):
    """Return skewed categories, under a penalty of 1. It is exact but for one small solve."""
    X, _, _, params = problem = problems.one_hot(n_rows, n_cols)
    mean = X.mean(axis=0)
    scatter = (X.T @ X).toarray() - n_rows * np.outer(mean, mean)
    shrinkage = np.linalg.solve(scatter + np.eye(n_cols), params[1:])
    return problem._replace(params=params - np.r_[-mean @ shrinkage, shrinkage])


def many_targets(n_rows, n_cols, n_targets):
    """Return float32 rows with targets that have no noise."""
    rng = np.random.default_rng(0)
    X = rng.integers(-512, 512, (n_rows, n_cols)) / 256
    params = rng.integers(-8, 9, (1 + n_cols, n_targets)) / 8
    y = X @ params[1:] + params[0]
    return _Predictions(X.astype(np.float32), y.astype(np.float32), None, params)


class _Predictions(problems.Problem):
    def prediction_error(self, predictions):
        return self._replace(params=self.y).error(predictions)


class WideRidge(drop_ins.Ridge):
    shapes = {"small": (30, 300), "large": (2000, 4096)}
    calls = {"small": 20, "large": 1}

    def setting(self, *shape):
        return wide_ridge(*shape), public("Ridge")()


class OneHotRidge(drop_ins.Ridge):
    shapes = {"small": (3000, 120), "large": (300_000, 1998)}
    calls = {"small": 10, "large": 1}

    def setting(self, *shape):
        return one_hot_ridge(*shape), public("Ridge")()


class PredictManyTargets(Feature):
    shapes = {"small": (200, 64, 50), "large": (10_000, 768, 1000)}
    calls = {"small": 50, "large": 1}

    def prepare(self, n_rows, n_cols, n_targets):
        X, y, *_ = self.problem = many_targets(n_rows, n_cols, n_targets)
        model = public("LinearRegression")().fit(X, y)
        return lambda: model.predict(X)

    def error(self, predictions):
        return self.problem.prediction_error(predictions)
