"""Robust errors, and what a fit says of rows."""

import io

import numpy as np

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import Feature, public


class RobustErrors(Feature):
    calls = {"small": 20, "large": 1}

    def options(self, n_rows):
        return {"cov": "HC1"}

    def prepare(self, *shape):
        public("WaldTest")
        X, y, *_ = self.problem = problems.regression(*shape)
        options = self.options(len(y))
        return lambda: (fit := fastols.fit(X, y, **options), fit.bse, fit.fvalue)[0]


class LeveragedErrors(RobustErrors):
    def options(self, n_rows):
        return {"cov": "HC3"}


class NeweyWestErrors(RobustErrors):
    def options(self, n_rows):
        return {"lags": 10}


class ClusteredErrors(RobustErrors):
    def options(self, n_rows):
        return {"cluster": (problems.shuffled_keys(n_rows, 200), np.arange(n_rows) % 30)}


class Intervals(Feature):
    calls = {"small": 20, "large": 1}

    def prepare(self, *shape):
        public("WaldTest")
        X, y, *_ = self.problem = problems.regression(*shape)
        fit = fastols.fit(X, y)
        return lambda: (fit.predict_interval(X), fit.leverage(X))[0]

    def error(self, limits):
        return self.problem.prediction_error(limits.mean(axis=1))


class Plot(Feature):
    shapes = {"small": (100, 3), "large": (1_000_000, 3)}
    calls, repeat = {"small": 1, "large": 1}, 3

    def prepare(self, *shape):
        public("WaldTest")
        from matplotlib import pyplot

        pyplot.switch_backend("agg")
        X, y, *_ = self.problem = problems.regression(*shape)
        fit = fastols.fit(X, y)

        def draw():
            fit.plot(X, y).savefig(io.BytesIO())
            pyplot.close()
            return fit

        return draw
