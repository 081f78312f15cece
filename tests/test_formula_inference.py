"""Robust errors from formulas, and `ols` and `wls`."""

import pickle

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from formula_samples import FRAMES, SOURCES, assert_same_fit, pieces, sales
from numpy.testing import assert_allclose

from fastols import OLS, fit_formula, ols, wls

FORMULA = "y ~ x * flag + shop + center(z)"
ERRORS = [{"cov": "HC3"}, {"lags": 200}, {"cluster": "n"}, {"cluster": ["firm", "month"]}]


@pytest.fixture
def frame():
    return sales().assign(firm=[None if row % 50 == 0 else f"f{row % 37}" for row in range(600)])


@pytest.mark.parametrize("errors", ERRORS, ids=str)
@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_robust_errors(frame, tmp_path, source, errors):
    wanted = fit_formula("y ~ x + shop", frame, weights="w", **errors)
    got = fit_formula("y ~ x + shop", SOURCES[source](frame, tmp_path), weights="w", **errors)
    assert_same_fit(got, wanted)
    assert got.n_clusters == wanted.n_clusters


@pytest.mark.parametrize("library", FRAMES)
def test_clustered_errors_are_those_of_statsmodels(frame, library):
    complete = frame.dropna(subset=["x", "y", "shop", "firm"])
    groups = {"groups": pd.factorize(complete.firm)[0]}
    wanted = smf.ols("y ~ x * shop", complete).fit(cov_type="cluster", cov_kwds=groups, use_t=True)
    for cluster in ("firm", frame.firm.tolist()):
        got = fit_formula("y ~ x * shop", FRAMES[library](frame), cluster=cluster)
        assert_allclose([*got.pvalues, got.fvalue], [*wanted.pvalues, wanted.fvalue], rtol=1e-7)
    assert got.wald_test("x:shop").df_num == 3


def test_what_a_second_pass_cannot_have(frame):
    with pytest.raises(ValueError, match="robust errors must read the data twice"):
        fit_formula("y ~ x", iter(pieces(frame)), cov="HC1")
    with pytest.raises(ValueError, match="`cluster` must name a column"):
        fit_formula("y ~ x", pieces(frame), cluster=frame.n)
    with pytest.raises(ValueError, match="one or two columns"):
        fit_formula("y ~ x", frame, cluster=["n", "kind", "month"])


def test_a_model_of_the_mean_alone(frame):
    result = fit_formula("y ~ 1", frame, cov="HC1")
    assert_allclose(
        [*result.predict(frame[:2]), *result.bse], [frame.y.mean()] * 2 + [frame.y.sem()]
    )


@pytest.mark.parametrize("formula", [FORMULA, "I(z ** 2) ~ 0 + shop + x:kind", "y ~ 1"])
@pytest.mark.parametrize("weighted", [False, True])
def test_ols_and_wls_agree_with_the_originals(frame, formula, weighted):
    frame.index = frame.index * 2 + 1
    options = {"weights": frame.w.fillna(1)} if weighted else {}
    ours, theirs = (wls, smf.wls) if weighted else (ols, smf.ols)
    ours, theirs = (kind(formula, frame, **options).fit(cov_type="HC1") for kind in (ours, theirs))
    new = frame.drop(columns="y").iloc[10:15]
    for results in (ours, pickle.loads(pickle.dumps(ours))):
        for read in (
            lambda r: r.params,
            lambda r: r.bse,
            lambda r: r.resid,
            lambda r: r.predict(new),
        ):
            pd.testing.assert_series_equal(read(results), read(theirs), check_index_type=False)
        pd.testing.assert_frame_equal(
            results.get_prediction(new).summary_frame(), theirs.get_prediction(new).summary_frame()
        )
        assert_allclose([results.rsquared, results.aic], [theirs.rsquared, theirs.aic], atol=1e-12)
        assert_allclose(results.model.exog, theirs.model.exog, atol=1e-12)
        assert results.model.endog_names == theirs.model.endog_names
    assert b"fastols._" not in pickle.dumps(ours)


def test_a_subset_the_callers_variables_and_clusters_for_all_rows(frame):
    power, rows = 2, frame.n > 20  # noqa: F841
    ours = OLS.from_formula("y ~ I(x ** power)", frame, subset=rows)
    ours = ours.fit(cov_type="cluster", cov_kwds={"groups": frame.month[rows]})
    assert_allclose(ours.bse, fit_formula("y ~ I(x ** 2)", frame[rows], cluster="month").bse)
    assert ours.predict({"x": 3}).tolist() == pytest.approx([ours.params @ [1, 9]])
    with pytest.raises(ValueError, match="missing value at row 5"):
        ols("y ~ x", frame, missing="raise")


def test_cluster_keys_are_levels_however_a_file_writes_them(frame, tmp_path):
    frame[:300].to_csv(tmp_path / "a.csv")
    frame[300:].astype({"n": float}).to_csv(tmp_path / "b.csv")
    assert_same_fit(
        fit_formula("y ~ x", tmp_path / "*.csv", cluster="n"),
        fit_formula("y ~ x", frame, cluster="n"),
    )


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | shop^kind | z ~ w"])
@pytest.mark.parametrize("source", ["frame", *SOURCES])
def test_a_crossed_cluster_is_the_column_of_its_pairs(frame, tmp_path, source, formula):
    pairs = frame.assign(pair=frame.firm + "/" + frame.kind, shop=frame.shop.fillna("east"))
    data = pairs if source == "frame" else SOURCES[source](pairs, tmp_path)
    wanted = fit_formula(formula, pairs, cluster=["pair", "n"])
    got = fit_formula(formula, data, cluster=["firm ^ kind", "n"])
    assert_same_fit(got, wanted)
    assert (got.n_clusters, got.cluster_names) == (wanted.n_clusters, ("firm ^ kind", "n"))


@pytest.mark.parametrize("source", ["list", "CSV", "Parquet"])
def test_a_column_named_like_a_crossing_is_itself(frame, tmp_path, source):
    data = SOURCES[source](frame.assign(**{"firm^kind": frame.n}), tmp_path)
    got = fit_formula("y ~ x", data, cluster="firm^kind")
    assert_same_fit(got, fit_formula("y ~ x", frame, cluster="n"))
    with pytest.raises(ValueError, match="no column 'year'"):
        fit_formula("y ~ x", data, cluster="firm^year")
    with pytest.raises(ValueError, match=r"column 'firm\^n'"):
        fit_formula("y ~ x", data, times="firm^n")


@pytest.mark.parametrize(
    "form",
    [
        pd.Series,
        pd.Series.tolist,
        pd.Series.to_numpy,
        pd.Series.to_frame,
        pl.from_pandas,
        pa.array,
        lambda years: pd.PeriodIndex(years.astype(str), freq="Y"),
    ],
)
def test_times_given_apart_keep_their_absent_periods(frame, form):
    frame["year"] = (2000 + frame.n % 20).replace({2005: 2006, 2011: 2012})
    wanted = fit_formula("y ~ x | kind", frame, times="year", where="z > 1.2")
    got = fit_formula("y ~ x | kind", frame, times=form(frame.year), where="z > 1.2")
    assert_same_fit(got, wanted)
    with pytest.raises(ValueError, match="whose order is known"):
        fit_formula("y ~ x", frame, times=frame.shop)


def test_series_in_another_order_are_never_paired_by_position(frame):
    frame = frame.dropna()
    other = frame[::-1]
    results = ols("y ~ x", frame).fit()
    for call in (
        lambda: fit_formula("y ~ x", frame, times=other.n),
        lambda units=other.kind: fit_formula("y ~ lag(x, by=units)", frame),
        lambda: wls("y ~ x", frame, frame.x > 4, weights=frame.w.reset_index(drop=True)),
        lambda: results.get_prediction(frame, weights=other.w),
        lambda: results.get_prediction(weights=other.w),
    ):
        with pytest.raises(ValueError, match=r"pandas indexes of .* differ"):
            call()


def test_values_labelled_by_term_are_matched_by_name(frame):
    frame = frame.dropna()
    results, fit = OLS(frame.y, frame[["x", "z"]]).fit(), fit_formula("y ~ x + z - 1", frame)
    z = pd.Series({"z": 1.0, "x": 0.0})
    assert fit.t_test(z).estimate == fit.params[1]
    assert fit.wald_test((z.to_frame().T, 1)) == fit.wald_test("z = 1")
    assert results.t_test(z).effect == results.params["z"]
    assert_allclose(results.predict(z), results.params["z"])
    assert_allclose(results.cov_params(z), results.bse["z"] ** 2)
    turned = results.cov_params().iloc[::-1, ::-1]
    assert_allclose(results.f_test(z, 4 * turned).fvalue, results.tvalues["z"] ** 2 / 4)


@pytest.mark.parametrize("test", ["compare_f_test", "compare_lr_test"])
def test_nested_fits_of_different_rows_are_not_compared(frame, test):
    with pytest.raises(ValueError, match="598 and 599 rows"):
        getattr(ols("y ~ x + z", frame).fit(), test)(ols("y ~ z", frame).fit())
