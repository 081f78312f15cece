"""Many fits with penalties, steps, axes and formulas, and as Polars expressions."""

import functools
import importlib
import inspect

import numpy as np

from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import Feature, public


def taking(name, option):
    """Return one of fastols' functions, or skip the benchmark at a commit that lacks its option."""
    if option not in inspect.signature(function := public(name)).parameters:
        raise NotImplementedError(option)
    return function


def columns(X, y, **others):
    return {f"x{j}": column.copy() for j, column in enumerate(X.T)} | {"y": y, **others}


def small_groups(n_rows, n_cols, n_groups):
    """Return rows that lie by group, with each group's params for a penalty of 1."""
    X, y, *_ = problem = problems.paired(n_rows, n_cols)
    A, b = X.reshape(n_groups, -1, n_cols), y.reshape(n_groups, -1, 1)
    centred = A - A.mean(axis=1, keepdims=True)
    coef = np.linalg.solve(centred.mT @ centred + np.eye(n_cols), centred.mT @ b)
    return problem._replace(params=np.c_[(b - A @ coef).mean(axis=1), coef[..., 0]])


def daily(n_rows, n_stocks):
    """Return each row's stock and date. Twin rows share a day."""
    days = np.datetime64("2000-01-01") + np.arange(n_rows // n_stocks) // 2
    return np.arange(n_stocks).repeat(len(days)), np.tile(days, n_stocks)


def cube(y, n_places):
    """Return series as time x latitude x longitude."""
    return y.reshape(len(y), n_places, -1)


class RidgeGroups(Feature):
    shapes = {"small": (1000, 5, 100), "large": (1_000_000, 10, 100_000)}
    calls = {"small": 20, "large": 1}

    def prepare(self, n_rows, n_cols, n_groups):
        fit_groups, keys = taking("fit_groups", "ridge"), np.arange(n_rows) // (n_rows // n_groups)
        X, y, *_ = self.problem = small_groups(n_rows, n_cols, n_groups)
        return lambda: fit_groups(X, y, keys, ridge=1.0)


class MonthlyWindows(Feature):
    shapes = {"small": (2000, 1, 2), "large": (4_000_000, 1, 1000)}
    calls = {"small": 10, "large": 1}

    def prepare(self, n_rows, n_cols, n_stocks):
        fit_rolling, (stocks, days) = taking("fit_rolling", "step"), daily(n_rows, n_stocks)
        X, y, *_ = self.problem = problems.paired(n_rows, n_cols)
        return lambda: fit_rolling(X, y, "12mo", times=days, groups=stocks, step="1mo")


class Cube(Feature):
    """The rows are on the middle axis, so that no one stride covers the series."""

    shapes = {"small": (100, 50, 2), "large": (100, 200_000, 100)}
    calls = {"small": 10, "large": 1}

    def prepare(self, n_rows, n_series, n_places):
        fit_batch = taking("fit_batch", "axis")
        X, y, *_ = self.problem = problems.series(n_rows, n_series)
        values = cube(y, n_places).swapaxes(0, 1).copy()
        return lambda: fit_batch(X, values, axis=1)


class FormulaByGroup(Feature):
    shapes = {"small": (1000, 2, 10), "large": (2_000_000, 5, 10_000)}
    calls = {"small": 5, "large": 1}

    def source(self, data):
        return data

    def prepare(self, n_rows, n_cols, n_groups):
        fit_formula = taking("fit_formula", "by")
        X, y, *_ = self.problem = problems.regression(n_rows, n_cols)
        data = self.source(columns(X, y, key=problems.shuffled_keys(n_rows, n_groups)))
        return lambda: fit_formula("y ~ .", data, by="key")


class FormulaByGroupInBatches(FormulaByGroup):
    def source(self, data):
        parts = {name: np.array_split(column, 4) for name, column in data.items()}
        return [{name: own[i] for name, own in parts.items()} for i in range(4)]


class TestsByGroup(Feature):
    shapes = {"small": (1000, 2, 10), "large": (2_000_000, 5, 100_000)}
    calls = {"small": 20, "large": 1}

    def prepare(self, n_rows, n_cols, n_groups):
        fit_groups = taking("fit_groups", "ridge")
        X, y, *_ = self.problem = problems.regression(n_rows, n_cols)
        fits = fit_groups(X, y, problems.shuffled_keys(n_rows, n_groups))
        return functools.partial(fits.t_test, "x1 = 9 * x2")

    def error(self, test):
        params = self.problem.params
        return self.problem._replace(params=params[1] - 9 * params[2]).error(test.estimate)


class PolarsResiduals(Feature):
    shapes = {"small": (1000, 2, 10), "large": (2_000_000, 5, 10_000)}
    calls = {"small": 10, "large": 1}

    def prepare(self, n_rows, n_cols, n_groups):
        try:
            polars = importlib.import_module("fastols.polars").pl
        except ModuleNotFoundError as error:
            raise NotImplementedError from error
        X, y, *_ = self.problem = problems.regression(n_rows, n_cols)
        frame = polars.DataFrame(columns(X, y, key=problems.shuffled_keys(n_rows, n_groups)))
        query = polars.col("y").fastols.residuals(frame.columns[:n_cols], by="key")
        return lambda: frame.select(query)

    def error(self, table):
        return self.problem.prediction_error(self.problem.y - table["y"].to_numpy())
