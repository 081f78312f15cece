"""Stata's files."""

import pathlib

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from file_samples import refusal
from formula_samples import assert_same_fit, fit_formula, sales
from numpy.testing import assert_allclose

import fastols
from fastols._inputs import batches
from fastols._inputs.files import pipeline, stata

SALES = sales().assign(day=pd.date_range("1959-12-01", periods=600))
MONTHS = {1: "Jan", 2: "Feb", 3: "Mar", 10: "Oct", 12: "Dec"}


@pytest.fixture(autouse=True)
def _short_batches(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stata, "_CHUNK_BYTES", 10_000)
    monkeypatch.setattr(pipeline, "_BATCH_ROWS", 250)


def saved(frame=SALES, name="data.dta", labels=None, **options):
    frame = frame.fillna({"shop": ""})
    frame.to_stata(name, write_index=False, value_labels=labels and {"month": labels}, **options)
    return name


@pytest.mark.parametrize(
    "options",
    [
        {"version": 114},
        {"version": 114, "byteorder": ">"},
        {"version": 117, "convert_strl": ["shop"]},
        {"version": 118, "convert_strl": ["shop"], "convert_dates": {"day": "td"}},
        {"version": 119, "convert_strl": ["shop"]},
    ],
)
def test_a_file_gives_the_fit_of_its_frame(options):
    frame = SALES.assign(z=SALES.z.astype("f4"), n=SALES.n.astype("Int8").mask(SALES.index == 500))
    formula = "y ~ x + z + n + shop + kind + day"
    got = fit_formula(formula, saved(frame, **options), cluster="month", weights="w")
    assert_same_fit(got, fit_formula(formula, frame, cluster="month", weights="w"))


@pytest.mark.parametrize("version", [8, 10, 12, 13, 14, 15])
def test_every_missing_value_is_a_gap_even_if_it_has_a_label(version):
    pyreadstat.write_dta(
        pd.DataFrame({"y": [1.0, 2, 4, 8, 9, 3], "x": [1, 2, "a", 3, "z", None]}),
        "data.dta",
        version=version,
        missing_user_values={"x": ["a", "z"]},
        variable_value_labels={"x": {"a": "refused"}},
    )
    fit = fit_formula("y ~ x", "data.dta")
    assert (fit.names, fit.n_missing) == (("Intercept", "x"), 3)
    assert_allclose(fit.coef, [3.5])


def test_value_labels_are_levels_in_the_order_of_their_codes():
    fit = fit_formula("y ~ month", saved(labels=MONTHS))
    assert fit.names[1:] == ("month[T.Feb]", "month[T.Mar]", "month[T.Oct]")
    assert_same_fit(fit, fit_formula("y ~ month", pd.read_stata("data.dta")))


def test_a_labelled_variable_is_its_codes_among_numbers_and_its_labels_beside_text():
    got = fit_formula("month ~ I(month == 3) + I(month == 'Feb') + x", saved(labels=MONTHS))
    assert_allclose(
        got.params, fit_formula("month ~ I(month == 3) + I(month == 2) + x", SALES).params
    )
    where = "month > 1 and month != 'Mar'"
    assert fit_formula("y ~ month", "data.dta", where=where).names == ("Intercept", "month[T.Oct]")


def test_a_variable_with_an_unlabelled_value_is_numbers_however_late_that_comes():
    saved(labels={2: "spring", 3: "spring", 10: "fall"})
    assert_same_fit(fit_formula("y ~ month", "data.dta"), fit_formula("y ~ month", SALES))
    assert fit_formula("y ~ 0 + C(month)", "data.dta").names == tuple(
        f"C(month)[{level}]" for level in ("1", "spring (2)", "spring (3)", "fall")
    )


@pytest.mark.parametrize("na", ["10", "Oct"])
def test_a_code_or_its_label_can_be_called_missing(na):
    fit = fit_formula("z ~ month", saved(labels=MONTHS), na=[na])
    assert fit.n_missing == (SALES.month == 10).sum()


def test_years_and_quarters_stay_counts():
    frame = SALES.assign(year=pd.to_datetime((2000 + SALES.month).astype(str), format="%Y"))
    wanted = fit_formula("y ~ month", SALES).coef
    assert_allclose(
        fit_formula("y ~ year", saved(frame, convert_dates={"year": "ty"})).coef, wanted
    )
    quarterly = fit_formula("y ~ year", saved(frame, convert_dates={"year": "tq"}))
    assert_allclose(quarterly.coef, wanted / 4)


def test_files_with_their_own_labels_make_one_model():
    saved(SALES[:300], "a.dta", {2: "Feb", 3: "Mar", 10: "Oct"})
    saved(SALES[:0], "b.dta")
    saved(SALES[300:], "c.dta", MONTHS)
    wanted = fit_formula("y ~ x + month", saved(name="all.DTA", labels=MONTHS))
    assert_same_fit(fit_formula("y ~ x + month", "?.dta"), wanted)
    assert_same_fit(fastols.Moments(formula="y ~ x + month").update("?.dta").fit(), wanted)


@pytest.mark.parametrize("version", [114, 118])
@pytest.mark.parametrize("share", [0, 0.001, 0.03, 0.5])
def test_a_file_that_is_cut_short_is_refused(version, share):
    content = (path := pathlib.Path(saved(version=version))).read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    assert "as a Stata file" in refusal(fit_formula, "y ~ x", path)


@pytest.mark.parametrize(("room", "n_reads"), [(2**27, 1), (10_000, 2)])
def test_a_second_pass_reads_the_file_again_only_if_it_is_large(room, n_reads, monkeypatch):
    monkeypatch.setattr(batches, "_KEPT_BYTES", room)
    seen = []
    got = fit_formula("y ~ x + z", batches.WatchedPath(saved(), seen.append), cov="HC1")
    assert_same_fit(got, fit_formula("y ~ x + z", SALES, cov="HC1"))
    assert 1 + np.count_nonzero(np.diff(seen) < 0) == n_reads


def test_what_cannot_be_read_is_explained():
    assert "has no column 'q'" in refusal(fit_formula, "y ~ q", saved())
    assert "Unpack it" in refusal(fit_formula, "y ~ x", saved(name="data.dta.gz"))
    saved(SALES.assign(x=np.where(SALES.flag, "a", "b")), "other.dta")
    assert "one type in all" in refusal(fit_formula, "y ~ x", "*.dta")


def test_a_model_that_compares_codes_predicts_from_codes_and_refuses_labels():
    fit = fit_formula("y ~ I(month == 2)", name := saved(labels=MONTHS))
    assert_allclose(fit.predict(SALES), fit_formula("y ~ I(month == 2)", SALES).predict(SALES))
    assert "holds words" in refusal(fit.predict, pd.read_stata(name))
