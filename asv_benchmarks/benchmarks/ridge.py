"""Ridge penalties: the search for one, and a native fit with one."""

import functools
import inspect

import numpy as np

import fastols
from asv_benchmarks.benchmarks import drop_ins, problems
from asv_benchmarks.benchmarks.feature import Feature, public

ALPHAS = np.logspace(-3, 3, 25)


class _Path(problems.Problem):
    """It has params for each alpha, and is judged by those that come nearest."""

    def error(self, params):
        return min(problems.Problem(*self[:3], exact).error(params) for exact in self.params)


def path(n_rows, n_cols, per_row=None, alphas=ALPHAS):
    """Return a noisy problem, which is well enough conditioned for float64 to solve it exactly."""
    rng = np.random.default_rng(0)
    if per_row:
        X = problems.sparse(n_rows, n_cols, per_row).X
    else:
        X = rng.standard_normal((n_rows, n_cols))
    y, mean = X @ rng.standard_normal(n_cols) + 3 * rng.standard_normal(n_rows), X.mean(axis=0)
    centred = (X.toarray() if per_row else X) - mean
    if n_cols < n_rows:
        gram, right, back = centred.T @ centred, (y - y.mean()) @ centred, np.eye(n_cols)
    else:  # the constant keeps the Gram matrix of centred rows regular
        gram, right, back = centred @ centred.T + n_cols / n_rows, y - y.mean(), centred
    coef = np.array([np.linalg.solve(gram + a * np.eye(len(gram)), right) for a in alphas]) @ back
    return _Path(X, y, None, np.column_stack([y.mean() - coef @ mean, coef]))


class LeaveOneOut(drop_ins.Ridge):
    shapes = {"small": (400, 10), "large": (200_000, 100)}
    calls = {"small": 20, "large": 1}

    def splitter(self):
        return None

    def setting(self, *shape):
        return path(*shape), public("RidgeCV")(ALPHAS, cv=self.splitter())


class WideLeaveOneOut(LeaveOneOut):
    shapes = {"small": (60, 400), "large": (200, 10_000)}
    calls = {"small": 10, "large": 1}


class SparseLeaveOneOut(LeaveOneOut):
    shapes = {"small": (2000, 100, 3), "large": (50_000, 300, 5)}
    calls = {"small": 2, "large": 1}


class FiveFolds(LeaveOneOut):
    calls = {"small": 5, "large": 1}

    def splitter(self):
        return 5


class ShuffledFolds(FiveFolds):
    def splitter(self):
        from sklearn.model_selection import KFold

        return KFold(5, shuffle=True, random_state=0)


class FitWithRidge(Feature):
    calls = {"small": 50, "large": 1}

    def prepare(self, *shape):
        if "ridge" not in inspect.signature(fastols.fit).parameters:
            raise NotImplementedError("ridge")
        self.problem = path(*shape, alphas=[1.0])
        return functools.partial(fastols.fit, *self.problem[:2], ridge=1.0)


class WideFitWithRidge(FitWithRidge):
    shapes = {"small": (30, 300), "large": (200, 10_000)}
    calls = {"small": 10, "large": 1}
