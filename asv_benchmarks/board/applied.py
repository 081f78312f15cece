"""The board's rows for event studies, Stata's files and selected rows."""

import functools
import tempfile
from pathlib import Path

import pandas
import pyfixest
import statsmodels.formula.api

import fastols
from asv_benchmarks.benchmarks.applied import STUDY, event_study, formula_of, survey, terms_of
from asv_benchmarks.board.workloads import Workload

_WHERE = "18 <= age < 65"
_PEERS = {
    "pyfixest": lambda formula, frame: pyfixest.feols(formula, frame, lean=True).coef(),
    "statsmodels": lambda formula, frame: statsmodels.formula.api.ols(formula, frame).fit().params,
}


def _on_frame(fit):
    return lambda frame, _: (functools.partial(fit, frame), lambda params: params)


def _on_file(fit):
    def prepare(frame, _):
        folder = tempfile.TemporaryDirectory()  # which lasts as long as the call
        frame.to_stata(Path(folder.name, "data.dta"), write_index=False)
        return lambda: fit(frame[:0], Path(folder.name, "data.dta")), lambda params: params

    return prepare


def _after_query(fit, frame):
    return fit(formula_of(frame), frame[["y", "age", *terms_of(frame)]].query(_WHERE))


def _after_read(fit, head, path):
    return fit(formula_of(head), pandas.read_stata(path, columns=["y", *terms_of(head)]))


def board():
    ours = _on_frame(lambda frame: fastols.fit_formula(STUDY, frame, cluster="firm").params)
    theirs = _on_frame(lambda f: pyfixest.feols(STUDY, f, {"CRV1": "firm"}, lean=True).coef())
    for n_rows in (2_000, 1_000_000):
        problem = functools.partial(event_study, n_rows)
        yield Workload(f"event study, {n_rows:,} rows", problem, ours, {"pyfixest": theirs})

    problem = functools.partial(survey, 1_000_000)
    ours = _on_frame(lambda f: fastols.fit_formula(formula_of(f), f, where=_WHERE).params)
    peers = {name: _on_frame(functools.partial(_after_query, fit)) for name, fit in _PEERS.items()}
    yield Workload("fit_formula with where, 1,000,000 rows", problem, ours, peers)

    ours = _on_file(lambda head, path: fastols.fit_formula(formula_of(head), path).params)
    peers = {name: _on_file(functools.partial(_after_read, fit)) for name, fit in _PEERS.items()}
    yield Workload("fit_formula on a Stata file, 1,000,000 rows", problem, ours, peers)
