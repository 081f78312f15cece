"""Many fits in one call."""

import numpy as np

from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import Feature, public


class Groups(Feature):
    shapes = {"small": (1000, 2, 10), "large": (2_000_000, 5, 10_000)}
    calls = {"small": 20, "large": 1}

    def prepare(self, n_rows, n_cols, n_groups):
        fit_groups, keys = public("fit_groups"), problems.shuffled_keys(n_rows, n_groups)
        X, y, *_ = self.problem = problems.regression(n_rows, n_cols)
        return lambda: fit_groups(X, y, keys)


class GroupsOfLines(Groups):
    shapes = {"small": (1000, 1, 10), "large": (2_000_000, 1, 10_000)}


class GroupsManyColumns(Groups):
    shapes = {"small": (1000, 20, 5), "large": (400_000, 20, 400)}


class Rolling(Feature):
    shapes = {"small": (1000, 2, 50), "large": (1_000_000, 5, 250)}
    calls = {"small": 20, "large": 1}

    def options(self, n_rows, window):
        return {"window": window}

    def prepare(self, n_rows, n_cols, window):
        fit_rolling, options = public("fit_rolling"), self.options(n_rows, window)
        X, y, *_ = self.problem = problems.paired(n_rows, n_cols)
        self.exact = slice(window - 1, None, 2)  # the windows of whole pairs
        return lambda: fit_rolling(X, y, **options)

    def read(self, fits):
        return fits.params[self.exact]


class RollingLines(Rolling):
    shapes = {"small": (1000, 1, 50), "large": (1_000_000, 1, 250)}


class RollingLongWindows(Rolling):
    shapes = {"small": (4000, 2, 1000), "large": (500_000, 5, 100_000)}


class RollingFading(Rolling):
    shapes = {"small": (1000, 2, 50), "large": (200_000, 5, 250)}
    calls = {"small": 5, "large": 1}

    def options(self, n_rows, window):
        return {"halflife": window, "min_rows": window, "times": np.arange(n_rows) // 2}


class Stack(Feature):
    shapes = {"small": (20, 50, 5), "large": (100_000, 50, 5)}
    calls = {"small": 20, "large": 1}

    def prepare(self, n_problems, n_rows, n_cols):
        fit_batch = public("fit_batch")
        X, y, *_ = self.problem = problems.paired(n_problems * n_rows, n_cols)
        return lambda: fit_batch(X.reshape(-1, n_rows, n_cols), y.reshape(-1, n_rows))


class Series(Feature):
    shapes = {"small": (100, 50), "large": (100, 200_000)}
    calls = {"small": 20, "large": 1}

    def prepare(self, *shape):
        fit_batch = public("fit_batch")
        X, y, *_ = self.problem = problems.series(*shape)
        return lambda: fit_batch(X, y)
