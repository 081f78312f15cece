"""Streams that predict each event and then learn from it, and streams that forget."""

import functools

import numpy as np

import fastols
from asv_benchmarks.benchmarks import problems, versions
from asv_benchmarks.benchmarks.feature import Feature, Size, public
from asv_benchmarks.benchmarks.streaming import batches

RIDGE = 1e-9  # which predicts from the first event on, and changes no digit that is measured


def require_events():
    if not hasattr(public("Moments"), "predict"):
        raise NotImplementedError("Moments.predict")


def as_dicts(X, y):
    names = [f"x{j}" for j in range(X.shape[1])]
    rows = (dict(zip(names, row, strict=True)) for row in X.tolist())
    return list(zip(rows, y.tolist(), strict=True))


def serve(events, **options):
    moments = fastols.Moments(ridge=RIDGE, **options)
    for x, y in events:
        moments.predict(x)
        moments.update(x, y)
    return moments


class Events(Feature):
    """Dicts of (events, features). With no noise, any of the rows have the same solution."""

    shapes = {"small": (2000, 10), "large": (1500, 500)}
    calls = {"small": 1, "large": 1}
    options = {}

    def prepare(self, *shape):
        require_events()
        X, y, *_ = self.problem = problems.regression(*shape, "noise-free")
        return functools.partial(serve, as_dicts(X, y), **self.options)

    def error(self, moments):
        return self.problem.prediction_error([moments.predict(x) for x in self.problem.X])


class EventsInWindow(Events):
    options = {"window": 700}


class FadingEvents(Events):
    options = {"halflife": 5000}


class FormulaEvents(Events):
    shapes = {"small": (2000, 10), "large": (2000, 100)}

    def prepare(self, *shape):
        events = [x | {"y": y} for x, y in super().prepare(*shape).args[0]]

        def run():
            moments = fastols.Moments(formula="y ~ .", ridge=RIDGE)
            for event in events:
                moments.predict(event)
                moments.update(event)
            return moments

        return run


class BatchesInWindow(Feature):
    """(rows, columns, rows a batch), with times, and a fit after each batch."""

    shapes = {"small": (10_000, 5, 100), "large": (1_000_000, 20, 10_000)}
    calls = {"small": 1, "large": 1}
    option = "window"

    def prepare(self, n_rows, n_cols, batch):
        require_events()
        self.problem = problems.regression(n_rows, n_cols, "noise-free")
        parts = batches(self.problem, batch)

        def run():
            moments = fastols.Moments(**{self.option: n_rows // 10})
            for step, (X, y) in enumerate(parts):
                fit = moments.update(X, y, times=np.arange(batch) + step * batch).fit()
            return fit

        return run


class FadingBatches(BatchesInWindow):
    option = "halflife"


class Score(Feature):
    shapes = {"small": (100, 5), "large": (4000, 1000)}
    calls = {"small": 20, "large": 1}

    def prepare(self, *shape):
        require_events()
        X, y, *_ = self.problem = problems.regression(*shape)
        moments = fastols.Moments().update(X, y)
        return functools.partial(moments.score, moments.fit())

    def error(self, score):
        X, y, _, params = self.problem
        return max(abs(1 - np.var(y - X @ params[1:]) / np.var(y) - score), 1e-16)


class LongService:
    """Up to ten million events of 10 features, whose offsets are large and drift."""

    params = [[Size("small", "20,000 x 10"), Size("large", "10,000,000 x 10")]]
    param_names = ["shape"]
    version = property(versions.version_of)
    gated = False  # it would take longer than all the rest

    def setup(self, size):
        require_events()
        self.problem = problems.regression(10_000, 10, "offset")

    def track_error(self, size):
        """Each round ends with the exact solution, so its last prediction is known."""
        (X, y, _, params), moments, worst = self.problem, fastols.Moments(), 1e-16
        moments.update(X, y)
        for step in range(1000 if size == "large" else 2):
            for x, target in zip(X + step, (y + step * params[1:].sum()).tolist(), strict=True):
                moments.predict(x)
                moments.update(x, target)
            worst = max(worst, abs(moments.predict(X[0]) - X[0] @ params[1:] - params[0]))
        return float(worst / y.std())

    track_error.unit = "relative error"
