"""Two-stage least squares, and the errors for panels: Driscoll and Kraay's, and the jackknife."""

import functools

import numpy as np

import fastols
from asv_benchmarks.benchmarks import inference, problems
from asv_benchmarks.benchmarks.feature import Feature, public


@functools.lru_cache(maxsize=1)
def panel(n_rows, n_cols, n_firms=10_000):
    """Return a problem whose X is a dict with y, keys, and two instruments for the last feature."""
    problem = problems.regression(n_rows, n_cols)
    noise = np.tile(np.random.default_rng(3).standard_normal((2, n_rows // 2)), 2)
    columns = {f"x{j}": column.copy() for j, column in enumerate(problem.X.T, 1)}
    columns["z1"], columns["z2"] = problem.X[:, -1] + 3 * noise
    columns["firm"] = problems.shuffled_keys(n_rows, min(n_firms, n_rows // 10))
    columns["unit"], columns["year"] = np.divmod(np.arange(n_rows), 50)
    return problem._replace(X=columns | {"y": problem.y})


def formulas(n_cols):
    """Return the formulas for that problem, without its instruments and with them."""
    exogenous = " + ".join(f"x{j}" for j in range(1, n_cols))
    return f"y ~ {exogenous} + x{n_cols}", f"y ~ {exogenous} | x{n_cols} ~ z1 + z2"


class TwoStages(Feature):
    shapes = {"small": (100, 5), "large": (1_000_000, 10)}
    calls, options = {"small": 10, "large": 1}, {}

    def prepare(self, n_rows, n_cols):
        public("FirstStage")
        self.problem, formula = panel(n_rows, n_cols), formulas(n_cols)[1]

        def call():
            fit = fastols.fit_formula(formula, self.problem.X, **self.options)
            return (fit, fit.bse, fit.first_stage, fit.sargan)[0]

        return call


class ClusteredTwoStages(TwoStages):
    options = {"cluster": "firm"}


class DriscollKraayErrors(inference.RobustErrors):
    def options(self, n_rows):
        public("FirstStage")
        return {"times": np.arange(n_rows) % 50}


class Jackknife(inference.RobustErrors):
    def options(self, n_rows):
        public("FirstStage")
        return {"cov": "CR3", "cluster": problems.shuffled_keys(n_rows, n_rows // 100 + 9)}
