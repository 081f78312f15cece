"""One-shot fits, and what is done with their results."""

import numpy as np

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import Feature, estimated


class Fit(Feature):
    kind, options = "plain", {}

    def prepare(self, *shape):
        X, y, weights, _ = self.problem = problems.regression(*shape, self.kind)
        options = self.options | ({"weights": weights} if self.kind == "weighted" else {})
        return lambda: fastols.fit(X, y, **options)


class FitLine(Fit):
    shapes = {"small": (100, 1), "large": (10_000_000, 1)}


class FitNarrow(Fit):
    shapes = {"small": (10_000, 10), "large": (2_000_000, 5)}
    calls = {"small": 20, "large": 1}


class FitDozensOfColumns(Fit):
    shapes = {"small": (300, 60), "large": (400_000, 50)}
    calls = {"small": 50, "large": 1}


class FitInCache(Fit):
    shapes = {"small": (2000, 32), "large": (3000, 130)}
    calls = {"small": 50, "large": 10}


class FitManyColumns(Fit):
    shapes = {"small": (2000, 100), "large": (4000, 1000)}
    calls = {"small": 3, "large": 1}


class FitFortran(Fit):
    kind = "Fortran"


class FitFloat32(Fit):
    kind = "float32"


class FitIntegers(Fit):
    kind = "integer"


class FitWeighted(Fit):
    kind = "weighted"


class FitOffset(Fit):
    kind = "offset"


class FitNoiseFree(Fit):
    kind = "noise-free"


class FitIllConditioned(Fit):
    kind = "ill-conditioned"


class FitDroppingGaps(Fit):
    kind, options = "gaps", {"missing": "drop"}


class FitSeveralTargets(Feature):
    def prepare(self, *shape):
        X, y, *_ = self.problem = problems.regression(*shape)
        targets = np.outer(y, [1, 2, 4, 8])
        return lambda: fastols.fit(X, targets)

    def read(self, fit):
        return fit.params[-1] / 8


class Summary(Feature):
    """Every statistic, with the fit that they belong to."""

    shapes = {"small": (100, 5), "large": (2000, 300)}
    calls = {"small": 10, "large": 1}

    def prepare(self, *shape):
        X, y, *_ = self.problem = problems.regression(*shape)
        return lambda: (fit := fastols.fit(X, y), fit.summary(), fit.cov_params())[0]


class Predict(Feature):
    def prepare(self, *shape):
        X, y, *_ = self.problem = problems.regression(*shape)
        return self.evaluator(fastols.fit(X, y), X, y)

    def evaluator(self, fit, X, y):
        return lambda: fit.predict(X)

    def error(self, predictions):
        return self.problem.prediction_error(predictions)


class PredictFortran(Predict):
    def evaluator(self, fit, X, y):
        return super().evaluator(fit, np.asfortranarray(X), y)


class Residuals(Predict):
    def evaluator(self, fit, X, y):
        return lambda: fit.residuals(X, y)

    def error(self, residuals):
        return super().error(self.problem.y - residuals)


class EstimatorPredict(Predict):
    def evaluator(self, fit, X, y):
        model = fastols.LinearRegression().fit(X, y)
        return lambda: model.predict(X)


class EstimatorFit(Feature):
    def make(self, *shape):
        return problems.regression(*shape)

    def prepare(self, *shape):
        X, y, *_ = self.problem = self.make(*shape)
        return lambda: fastols.LinearRegression().fit(X, y)

    def read(self, model):
        return estimated(model)


class EstimatorCollinear(EstimatorFit):
    calls = {"small": 10, "large": 1}

    def make(self, *shape):
        return problems.regression(*shape, "collinear")


class EstimatorWide(EstimatorFit):
    shapes = {"small": (20, 200), "large": (200, 10_000)}
    calls = {"small": 10, "large": 1}

    def make(self, *shape):
        return problems.wide(*shape)


class Linregress(Feature):
    shapes = FitLine.shapes

    def prepare(self, *shape):
        X, y, *_ = self.problem = problems.regression(*shape)
        x = X[:, 0]
        return lambda: fastols.linregress(x, y)

    def read(self, line):
        return line.intercept, line.slope


class Polyfit(Feature):
    shapes = {"small": (100,), "large": (1_000_000,)}

    def prepare(self, n_rows):
        X, y, *_ = self.problem = problems.cubic(n_rows)
        x = X[:, 0].copy()
        return lambda: fastols.polyfit(x, y, 3)

    def read(self, coef):
        return coef[::-1]


class FitPandas(Feature):
    calls = {"small": 10, "large": 1}

    def frame(self, columns):
        import pandas

        return pandas.DataFrame(columns)

    def prepare(self, *shape):
        X, y, *_ = self.problem = problems.regression(*shape)
        frame = self.frame({f"x{j}": column.copy() for j, column in enumerate(X.T)})
        return lambda: fastols.fit(frame, y)


class FitPolars(FitPandas):
    def frame(self, columns):
        import polars

        return polars.DataFrame(columns)


class FitArrowChunks(FitPandas):
    def frame(self, columns):
        import pyarrow

        return pyarrow.table(
            {
                name: pyarrow.chunked_array(np.array_split(column, 7))
                for name, column in columns.items()
            }
        )
