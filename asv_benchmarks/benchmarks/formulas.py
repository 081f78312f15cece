"""Formulas on frames and files, and the command line."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import Feature, public


class Formula(Feature):
    shapes = {"small": (240, 3), "large": (400_000, 5)}
    calls = {"small": 3, "large": 1}

    def source(self, frame):
        return frame

    def fitter(self, data):
        return lambda: fastols.fit_formula("y ~ .", data)

    def prepare(self, *shape):
        import pandas

        public("fit_formula")
        self.problem = problems.with_category(*shape)
        return self.fitter(self.source(pandas.DataFrame(self.problem.X)))


class FormulaOls(Formula):
    def fitter(self, data):
        return lambda: fastols.ols("y ~ .", data).fit()


class FormulaMoments(Formula):
    def fitter(self, data):
        return lambda: fastols.Moments(formula="y ~ .").update(data).fit()


class FormulaParquet(Formula):
    calls, repeat, name = {"small": 1, "large": 1}, 7, "data.parquet"

    def write(self, frame, path):
        frame.to_parquet(path)

    def source(self, frame):
        self.folder = tempfile.TemporaryDirectory()
        self.write(frame, path := str(Path(self.folder.name, self.name)))
        return path


class FormulaParquetOfNumbers(FormulaParquet):
    shapes = {"small": (240, 3), "large": (2_000_000, 5)}

    def prepare(self, *shape):
        import pandas

        public("fit_formula")
        self.problem = problems.regression(*shape)
        frame = pandas.DataFrame(self.problem.X).add_prefix("x").assign(y=self.problem.y)
        return self.fitter(self.source(frame))


class CommandOnCsv(FormulaParquet):
    shapes, name = {"small": (240, 3), "large": (100_000, 5)}, "data.csv"

    def write(self, frame, path):
        frame.to_csv(path, index=False)

    def fitter(self, path):
        from fastols._cli import main

        def run():
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                main(["fit", path, "y ~ .", "--json"])
            return printed.getvalue()

        return run

    def read(self, printed):
        return [term["coef"] for term in json.loads(printed)["terms"].values()]
