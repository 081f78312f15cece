"""Fits that see their rows in batches."""

import copy
import functools
import itertools
import tempfile
from pathlib import Path

import fastols
from asv_benchmarks.benchmarks import problems, versions
from asv_benchmarks.benchmarks.feature import Feature, Size, estimated, peak_memory, public


def batches(problem, size):
    return [
        (problem.X[i : i + size], problem.y[i : i + size]) for i in range(0, len(problem.y), size)
    ]


class Update(Feature):
    """A whole stream of (rows, columns, rows a batch), and one fit at its end."""

    shapes = {"small": (500, 20, 1), "large": (1_000_000, 20, 10_000)}
    calls = {"small": 1, "large": 1}

    def prepare(self, n_rows, n_cols, batch):
        public("Moments")
        self.problem = problems.regression(n_rows, n_cols)
        return functools.partial(self.stream, batches(self.problem, batch))

    def stream(self, parts):
        moments = fastols.Moments()
        for X, y in parts:
            moments.update(X, y)
        return moments.fit()


class UpdateByHundreds(Update):
    shapes = {"small": (10_000, 20, 100), "large": (20_000, 200, 100)}


class Merge(Update):
    shapes = {"small": (5000, 5, 100), "large": (20_000, 200, 1000)}

    def prepare(self, *shape):
        (parts,) = super().prepare(*shape).args
        summaries = [fastols.Moments().update(*part) for part in parts]
        return lambda: functools.reduce(fastols.Moments.merge, summaries).fit()


class Decay(Feature):
    """Decay that reaches every row alike leaves the solution as it was."""

    shapes = {"small": (100, 5), "large": (2000, 200)}
    calls = {"small": 10, "large": 1}

    def prepare(self, *shape):
        X, y, *_ = self.problem = problems.regression(*shape)
        moments = public("Moments")().update(X, y)
        return lambda: functools.reduce(
            fastols.Moments.decay, [0.99] * 50, copy.copy(moments)
        ).fit()


class SaveAndLoad(Feature):
    shapes = {"small": (100, 5), "large": (4000, 1000)}
    calls = {"small": 3, "large": 1}

    def prepare(self, *shape):
        X, y, *_ = self.problem = problems.regression(*shape)
        moments, self.folder = public("Moments")().update(X, y), tempfile.TemporaryDirectory()
        path = Path(self.folder.name, "model")
        return lambda: moments.save(path) or fastols.Moments.load(path)

    def read(self, moments):
        return moments.fit().params


class PartialFit(Update):
    def stream(self, parts):
        model = fastols.LinearRegression()
        for X, y in parts:
            model.partial_fit(X, y)
        return model

    def read(self, model):
        return estimated(model)


class UpdateThenPredict(PartialFit):
    """Past the first 100 rows, each batch is predicted and then learned."""

    shapes = {"small": (300, 20, 1), "large": (200_100, 20, 10_000)}

    def prepare(self, n_rows, n_cols, batch):
        public("Moments")
        X, y, *_ = self.problem = problems.regression(n_rows, n_cols)
        return functools.partial(
            self.stream, batches(self.problem._replace(X=X[100:], y=y[100:]), batch)
        )

    def stream(self, parts):
        model = fastols.LinearRegression().fit(self.problem.X[:100], self.problem.y[:100])
        for X, y in parts:
            model.predict(X)
            model.partial_fit(X, y)
        return model


class FitDask(Feature):
    """On Dask's threads. The peer board uses a cluster of processes."""

    calls = {"small": 1, "large": 1}

    def prepare(self, n_rows, n_cols):
        import dask.array

        public("Moments")
        X, y, *_ = self.problem = problems.regression(n_rows, n_cols)
        lazy = [dask.array.from_array(a, chunks=n_rows // 10, name=False).persist() for a in (X, y)]
        return lambda: fastols.fit(*lazy)


class LongStream:
    """Up to a billion rows of 20 columns, in batches whose offsets drift."""

    params = [[Size("small", "1,000,000 x 20"), Size("large", "1,000,000,000 x 20")]]
    param_names = ["shape"]
    version = property(versions.version_of)
    gated = False  # it would take longer than all the rest

    def setup(self, size):
        self.moments, self.problem = public("Moments")(), problems.regression(100_000, 20)
        X, y, _, params = self.problem
        parts = [(X + step, y + step * params[1:].sum()) for step in range(0, 80, 10)]
        self.stream = itertools.islice(itertools.cycle(parts), 10_000 if size == "large" else 10)
        fastols.Moments().update(X, y).update(*parts[-1])

    def track_error(self, size):
        for X, y in self.stream:
            self.moments.update(X, y)
        return self.problem.error(self.moments.fit().params)

    def track_memory(self, size):
        return peak_memory(lambda: self.track_error(size))

    track_error.unit = "relative error"
    track_memory.unit = "bytes"
