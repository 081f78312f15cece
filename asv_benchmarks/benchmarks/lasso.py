"""The lasso and the elastic net, alone and cross-validated, on tall, wide and sparse X."""

import warnings

import numpy as np
import scipy.sparse
import sklearn.linear_model
from sklearn.exceptions import ConvergenceWarning

from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import Feature, estimated, public


class _Penalised(problems.Problem):
    def error(self, answer):
        """Judge an alpha, an L1 ratio and params, by scikit-learn at a tight tolerance."""
        alpha, l1_ratio, *params = answer
        steps = 10**6 if self.X.size < 10**5 else 1500
        judge = sklearn.linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-13, max_iter=steps)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            judge.fit(self.X, self.y)  # if it stops short, the error only reads too high
        return problems.Problem(*self[:3], estimated(judge)).error(params)


def _with_target(rng, X, n_used):
    coef = np.zeros(X.shape[1])
    coef[rng.choice(len(coef), n_used, replace=False)] = rng.standard_normal(n_used)
    return _Penalised(X, X @ coef + 1 + rng.standard_normal(X.shape[0]), None, None)


def dense(n_rows, n_cols):
    """Return features that share a factor, of which up to 20 matter."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_cols))
    X += 0.3 * rng.standard_normal((n_rows, 1))
    return _with_target(rng, X, min(n_cols // 2, 20))


def words(n_rows, n_cols):
    """Return counts of 30 words a row, some far commoner than others."""
    rng = np.random.default_rng(0)
    columns = (n_cols ** rng.random(30 * n_rows)).astype(np.int32) - 1
    places = np.arange(n_rows, dtype=np.int32).repeat(30), columns
    X = scipy.sparse.csr_array((np.ones(len(columns)), places), (n_rows, n_cols))
    return _with_target(rng, X, n_cols // 10)


def answer(model):
    alpha = model.alpha_ if hasattr(model, "alpha_") else model.alpha
    return np.r_[
        alpha, getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1)), estimated(model)
    ]


class Lasso(Feature):
    shapes = {"small": (400, 10), "large": (200_000, 100)}
    calls = {"small": 50, "large": 1}
    make, estimator, options = staticmethod(dense), "Lasso", {"alpha": 0.1}

    def prepare(self, *shape):
        model = public(self.estimator)(**self.options)
        X, y, *_ = self.problem = self.make(*shape)
        return lambda: model.fit(X, y)

    def read(self, model):
        return answer(model)


class WideLasso(Lasso):
    shapes = {"small": (50, 500), "large": (200, 10_000)}
    calls = {"small": 5, "large": 1}


class SparseLasso(WideLasso):
    shapes = {"small": (500, 1000), "large": (20_000, 20_000)}
    make, options = staticmethod(words), {"alpha": 1e-3}


class LassoCV(Lasso):
    calls = {"small": 5, "large": 1}
    estimator, options = "LassoCV", {}


class ElasticNetCV(LassoCV):
    estimator, options = "ElasticNetCV", {"l1_ratio": [0.5, 0.9]}


class WideLassoCV(LassoCV):
    shapes, calls, repeat = WideLasso.shapes, {"small": 1, "large": 1}, 5
