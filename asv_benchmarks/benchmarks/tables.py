"""Tests by term, published tables, and the drop-in's influence measures."""

import io

import numpy as np

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import Feature, public


class Combinations(Feature):
    """A call on a fit that is already made, whose cost depends on its width alone."""

    shapes = {"small": (100, 5), "large": (2000, 200)}
    calls = {"small": 20, "large": 1}
    options = {}

    def prepare(self, *shape):
        public("compare")
        X, y, *_ = self.problem = problems.regression(*shape)
        fit = fastols.fit(X, y, **self.options)
        return lambda: (self.use(fit), fit)[1]

    def use(self, fit):
        return fit.t_test(np.eye(len(fit.names))).pvalue


class Anova(Combinations):
    def use(self, fit):
        return fit.anova(1), fit.anova(2)


class RobustAnova(Anova):
    options = {"cov": "HC1"}


class Compare(Combinations):
    def use(self, fit):
        return fastols.compare(fit, fit, fit).to_latex()


class CoefficientPlot(Combinations):
    calls, repeat = {"small": 1, "large": 1}, 3

    def use(self, fit):
        from matplotlib import pyplot

        pyplot.switch_backend("agg")
        fit.plot_coef().savefig(io.BytesIO())
        pyplot.close()


class Influence(Feature):
    shapes = {"small": (100, 5), "large": (200_000, 10)}
    calls = {"small": 20, "large": 1}

    def prepare(self, *shape):
        public("compare")
        X, y, *_ = self.problem = problems.regression(*shape)
        results = fastols.OLS(y, fastols.add_constant(X)).fit()
        return lambda: (results.get_influence().summary_frame(), results)[1]
