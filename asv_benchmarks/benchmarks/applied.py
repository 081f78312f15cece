"""What applied work adds to a formula: event studies, Stata's files and selected rows."""

import inspect
import tempfile
from pathlib import Path

import numpy as np

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import Feature, public

STUDY = "y ~ x0 + i(year, treated, ref=0) | firm + year"
N_YEARS = 20


def event_study(n_rows):
    """Return a balanced panel as X. `params` has x0's coefficient, and then each year's."""
    import pandas

    X, y, weights, params = problems.regression(n_rows, 1)
    firm, year = np.divmod(np.arange(n_rows) % (n_rows // 2), N_YEARS)
    treated, effect = (firm % 3 == 0).astype(int), np.arange(N_YEARS) / 8
    y = y + effect[year] * treated + firm % 16 / 4 + year % 4
    columns = {"y": y, "x0": X[:, 0], "firm": firm, "year": year, "treated": treated}
    return problems.Problem(pandas.DataFrame(columns), y, weights, np.r_[params[1], effect[1:]])


def survey(n_rows, n_used=5, n_others=20):
    """Return a frame as X, with columns that no formula uses, and an `age` to select rows by."""
    import pandas

    X, y, weights, params = problems.regression(n_rows, n_used)
    others = np.random.default_rng(2).random((n_rows, n_others), np.float32)
    frame = pandas.DataFrame(X).add_prefix("x").join(pandas.DataFrame(others).add_prefix("other"))
    frame = frame.assign(y=y, age=problems.shuffled_keys(n_rows, 90).astype(np.int8))
    return problems.Problem(frame, y, weights, params)


def terms_of(frame):
    return [name for name in frame.columns if name.startswith("x")]


def formula_of(frame):
    return f"y ~ {' + '.join(terms_of(frame))}"


def _require_them():
    if "where" not in inspect.signature(public("fit_formula")).parameters:
        raise NotImplementedError("where")


class EventStudy(Feature):
    shapes, calls = {"small": (2_000,), "large": (1_000_000,)}, {"small": 3, "large": 1}

    def prepare(self, n_rows):
        _require_them()
        self.problem = event_study(n_rows)
        return lambda: fastols.fit_formula(STUDY, self.problem.X, cluster="firm")


class SelectedRows(EventStudy):
    def prepare(self, n_rows):
        _require_them()
        self.problem = survey(n_rows)
        frame = self.problem.X
        return lambda: fastols.fit_formula(formula_of(frame), frame, where="18 <= age < 65")


class StataFile(EventStudy):
    shapes, repeat = {"small": (2_000,), "large": (400_000,)}, 7

    def prepare(self, n_rows):
        _require_them()
        self.problem, self.folder = survey(n_rows), tempfile.TemporaryDirectory()
        frame, path = self.problem.X, Path(self.folder.name, "data.dta")
        frame.to_stata(path, write_index=False)
        return lambda: fastols.fit_formula(formula_of(frame), path)
