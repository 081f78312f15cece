"""Many targets that share one X, and stacks of other shapes."""

import functools

import numpy as np

import fastols
from asv_benchmarks.benchmarks import many, problems
from asv_benchmarks.benchmarks.feature import Feature, public


@functools.lru_cache(maxsize=1)
def targets(n_rows, n_cols, n_targets):
    """Return a column of y for each of many targets, with one solution over any whole pairs."""
    X, _, weights, params = problems.paired(n_rows, n_cols)
    noise = np.random.default_rng(2).integers(-(2**36), 2**36, (n_rows // 2, n_targets)) / 2**36
    Y = (X @ params[1:] + params[0])[:, None] + problems.in_pairs(np.concatenate([noise, -noise]))
    return problems.Problem(X, Y, weights, params)


def contrast(n_cols):
    return np.r_[0.0, 1.0, -1.0, np.zeros(n_cols - 2)]


class Contrast(Feature):
    shapes = {"small": (60, 4, 20), "large": (60, 4, 20_000)}
    calls = {"small": 20, "large": 1}

    def prepare(self, n_rows, n_cols, n_targets):
        public("WaldTest")
        X, Y, *_ = self.problem = targets(n_rows, n_cols, n_targets)
        return lambda: (fit := fastols.fit(X, Y), fit.wald_test(contrast(n_cols)))[0]


class RobustTargets(Contrast):
    def prepare(self, *shape):
        public("WaldTest")
        X, Y, *_ = self.problem = targets(*shape)
        return lambda: (fit := fastols.fit(X, Y, cov="HC3"), fit.bse)[0]


class RollingTargets(Feature):
    shapes = {"small": (200, 3, 5, 50), "large": (1000, 3, 3000, 250)}
    calls = {"small": 20, "large": 1}

    def given(self, Y):
        return Y

    def prepare(self, n_rows, n_cols, n_targets, window):
        fit_rolling = public("fit_rolling")
        X, Y, *_ = self.problem = targets(n_rows, n_cols, n_targets)
        Y = self.given(Y)
        return lambda: fit_rolling(X, Y, window, missing="drop")

    def read(self, fits):
        return fits.params[-1]


class RollingLateTargets(RollingTargets):
    def given(self, Y):
        """Let half of the targets begin late."""
        starts = np.random.default_rng(3).integers(-len(Y) // 2, len(Y) // 2, Y.shape[1])
        return np.where(np.arange(len(Y))[:, None] < starts, np.nan, Y)


class StackOfTiny(many.Stack):
    shapes = {"small": (100, 12, 2), "large": (500_000, 12, 2)}


class StackOfLonger(many.Stack):
    shapes = {"small": (10, 200, 10), "large": (20_000, 200, 10)}
