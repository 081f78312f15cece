"""The faces of scikit-learn, SciPy, NumPy and statsmodels, past their plainest use."""

import numpy as np

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import Feature, estimated, public


class Ridge(Feature):
    calls = {"small": 50, "large": 1}

    def setting(self, *shape):
        return problems.penalised(*shape), public("Ridge")()

    def prepare(self, *shape):
        self.problem, model = self.setting(*shape)
        return lambda: model.fit(*self.problem[:2])

    def read(self, model):
        return estimated(model)


class Positive(Ridge):
    def setting(self, *shape):
        public("Ridge")
        return problems.positive(*shape), fastols.LinearRegression(positive=True)


class Sparse(Ridge):
    shapes = {"small": (400, 40, 3), "large": (200_000, 200, 5)}
    calls = {"small": 10, "large": 1}

    def prepare(self, n_rows, n_cols, n_stored_a_row):
        return super().prepare(n_rows, n_cols, n_stored_a_row)

    def setting(self, *shape):
        public("Ridge")
        return problems.sparse(*shape), fastols.LinearRegression()


class SparseIterative(Sparse):
    shapes = {"small": (30_000, 2500, 5), "large": (400_000, 10_000, 5)}
    calls = {"small": 1, "large": 1}


class SparseOneHot(Ridge):
    shapes = {"small": (3000, 60), "large": (100_000, 600)}
    calls = Sparse.calls

    def setting(self, *shape):
        public("Ridge")
        return problems.one_hot(*shape), fastols.LinearRegression()


class Lstsq(Feature):
    def prepare(self, *shape):
        lstsq, (X, y, *_) = public("lstsq"), (problem := problems.regression(*shape))
        self.problem, A = problem, np.column_stack([np.ones(len(X)), X])
        return lambda: lstsq(A, y)

    def read(self, result):
        return result[0]


class Ols(Feature):
    calls = {"small": 50, "large": 1}

    def prepare(self, *shape):
        model, (X, y, *_) = public("OLS"), (problem := problems.regression(*shape))
        self.problem, A = problem, fastols.add_constant(X)
        return lambda: (results := model(y, A).fit(), results.bse)[0]


class LinregressBatch(Feature):
    shapes = {"small": (100, 50), "large": (100, 100_000)}
    calls = {"small": 10, "large": 1}

    def prepare(self, *shape):
        public("Fits")
        X, y, *_ = self.problem = problems.series(*shape)
        return lambda: fastols.linregress(X, y)

    def read(self, lines):
        return np.column_stack([lines.intercept, lines.slope])
