import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from exact import digits, exact_fit
from numpy.testing import assert_allclose, assert_array_equal
from samples import ordinary

from fastols import OLS, WLS, DroppedColumnsWarning, add_constant, fit, ols

ATTRIBUTES = """params bse tvalues pvalues normalized_cov_params HC0_se HC3_se cov_HC1 cov_HC2
    rsquared rsquared_adj fvalue f_pvalue llf aic bic nobs df_model df_resid scale ssr ess
    centered_tss uncentered_tss mse_model mse_resid mse_total condition_number eigenvals k_constant
    resid wresid resid_pearson fittedvalues use_t"""

FIRMS, YEARS = np.arange(120) // 6, np.arange(120) % 9
ERRORS = [
    {},
    {"use_t": False},
    {"cov_type": "HC1"},
    {"cov_type": "hc3", "use_t": True},
    {"cov_type": "fixed scale", "cov_kwds": {"scale": 2.0}},
    {"cov_type": "HAC", "cov_kwds": {"maxlags": None}},
    {"cov_type": "HAC", "cov_kwds": {"maxlags": 2, "kernel": "uniform", "use_correction": True}},
    {"cov_type": "cluster", "cov_kwds": {"groups": FIRMS}, "use_t": True},
    {
        "cov_type": "cluster",
        "cov_kwds": {"groups": FIRMS, "use_correction": False, "df_correction": False},
        "use_t": True,
    },
    {"cov_type": "cluster", "cov_kwds": {"groups": np.column_stack([FIRMS, YEARS])}},
    {"cov_type": "cluster-crv3", "cov_kwds": {"groups": FIRMS}, "use_t": True},
    {"cov_type": "cluster-jk", "cov_kwds": {"groups": FIRMS, "use_correction": False}},
    *(
        {
            "cov_type": "hac-groupsum",
            "cov_kwds": {"time": YEARS, "maxlags": 2, "df_correction": False, **correction},
        }
        for correction in ({}, {"use_correction": "hac"}, {"use_correction": False})
    ),
]


def assert_same(ours, theirs, name=""):
    assert isinstance(ours, pd.Series | pd.DataFrame) == isinstance(
        theirs, pd.Series | pd.DataFrame
    ), name
    assert np.shape(ours) == np.shape(theirs), name
    assert_allclose(ours, theirs, rtol=1e-7, atol=1e-12, err_msg=name)
    for mine, other in zip(getattr(ours, "axes", ()), getattr(theirs, "axes", ()), strict=True):
        assert mine.tolist() == other.tolist(), name


@pytest.fixture(params=["arrays", "pandas, weighted", "no constant"])
def models(request, rng):
    X, y = ordinary(rng, 120, 3)
    y += rng.standard_normal(20)[FIRMS] * X.sum(axis=1)
    if request.param == "pandas, weighted":
        X, w = pd.DataFrame(X, np.arange(120) * 2, ["x1", "x2", "x3"]), rng.uniform(0.5, 2, 120)
        y = pd.Series(y, X.index, name="sales")
        return WLS(y, add_constant(X), w), sm.WLS(y, sm.add_constant(X), w), sm.add_constant(X)[:7]
    X = X if request.param == "no constant" else add_constant(X)
    return OLS(y, X), sm.OLS(y, X), X[:7]


@pytest.mark.parametrize("errors", ERRORS, ids=lambda options: str(options)[:60])
def test_agrees_with_the_original_on_ordinary_data(models, errors):
    ours, theirs = (model.fit(**pickle.loads(pickle.dumps(errors))) for model in models[:2])
    ours, new = pickle.loads(pickle.dumps(ours)), models[2]
    for name in ATTRIBUTES.split():
        assert_same(getattr(ours, name), getattr(theirs, name), name)
    reads = [
        lambda r: r.conf_int(0.1),
        lambda r: r.cov_params(),
        lambda r: np.asarray(r.cov_params(np.ones((len(r.params),) * 2))),
        lambda r: r.predict(),
        lambda r: r.predict(new),
        lambda r: r.predict(np.asarray(new)[0]),
        lambda r: r.get_prediction(new).se_obs,
        lambda r: r.t_test("x1 = x2, x3 = 1").summary_frame(),
        lambda r: [(t := r.t_test("x1 = 1")).tvalue, t.sd],
        lambda r: [(f := r.f_test("(x1 = x2), (x3 = 1)")).fvalue, f.pvalue, f.df_num, f.df_denom],
        lambda r: [(w := r.wald_test("x1, x2", scalar=True)).statistic, w.pvalue, w.df_denom],
        lambda r: r.model.exog,
        lambda r: r.model.wendog,
    ]
    if "groups" not in errors.get("cov_kwds", {}):  # whose intervals have G - 1 df here
        reads += [
            lambda r: r.get_prediction(new).summary_frame(),
            lambda r: r.get_prediction().conf_int(True),
        ]
    for number, read in enumerate(reads):
        assert_same(read(ours), read(theirs), f"read {number}")
    assert ours.model.exog_names == theirs.model.exog_names


def test_the_summary_has_the_original_figures(models):
    def labelled(summary):
        rows = [row for table in (0, 2) for row in summary.tables[table].data]
        return {row[j].strip(): row[j + 1].strip() for row in rows for j in (0, 2)}

    ours, theirs = (labelled(model.fit(cov_type="HC1").summary()) for model in models[:2])
    for label, text in ours.items():
        if text[-1].isdigit() and label != "Covariance Type:":
            assert float(text) == pytest.approx(float(theirs[label]), rel=1e-3), label
        else:
            assert text == theirs[label]
    assert "|z|" in models[0].fit(cov_type="HC1").summary(slim=True).as_html()


def test_a_change_of_errors_and_a_comparison(models):
    ours, theirs = (model.fit() for model in models[:2])
    assert_allclose(ours.get_robustcov_results().pvalues, theirs.get_robustcov_results().pvalues)
    smaller = sm.WLS(theirs.model.endog, theirs.model.exog[:, :2], theirs.model.weights).fit()
    assert_allclose(ours.compare_f_test(smaller), theirs.compare_f_test(smaller))
    assert_allclose(ours.compare_lr_test(smaller), tuple(theirs.compare_lr_test(smaller)))
    assert (ours.model.df_model, ours.model.df_resid) == (
        theirs.model.df_model,
        theirs.model.df_resid,
    )


@pytest.mark.parametrize("model", [lambda d: OLS(d.y, d[["a"]]), lambda d: ols("y ~ a", d)])
def test_later_edits_of_a_frame_do_not_reach_the_results(rng, model):
    frame = pd.DataFrame(rng.standard_normal((30, 2)), columns=["a", "y"])
    results = model(frame).fit()
    frame.loc[:9, ["a", "y"]] = 0.0
    assert (results.resid**2).sum() == pytest.approx(results.ssr)
    assert len(results.predict(frame.a)) == 30


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize("n_rows", [30, 300])
def test_dependent_columns_get_the_pseudo_inverse(rng, cov_type, n_rows):
    X, y = ordinary(rng, n_rows, 2)
    X = np.column_stack(
        [np.ones(n_rows), np.arange(n_rows)[:, None] % 3 == [0, 1, 2], X, 3 * X[:, 0]]
    )
    with pytest.warns(DroppedColumnsWarning, match="rank 5 but 7 columns"):
        ours = OLS(y, X).fit(cov_type=cov_type)
    with warnings.catch_warnings(action="ignore"):
        theirs = sm.OLS(y, X).fit(cov_type=cov_type)
    for name in (
        "params",
        "bse",
        "pvalues",
        "df_model",
        "rsquared_adj",
        "aic",
        "normalized_cov_params",
    ):
        assert_same(getattr(ours, name), getattr(theirs, name), name)
    new = rng.standard_normal((3, 7))
    assert_same(
        ours.get_prediction(new).summary_frame(), theirs.get_prediction(new).summary_frame()
    )
    assert_allclose(ours.fvalue, fit(X[:, 2:6], y, cov=cov_type).fvalue)
    assert "solution of least norm" in ours.summary()


def test_full_one_hot():
    groups = np.arange(9) % 3
    with pytest.warns(DroppedColumnsWarning):
        results = OLS(
            np.array([10, 20, 60])[groups], add_constant(groups[:, None] == [0, 1, 2])
        ).fit()
    assert_allclose(results.params, [22.5, -12.5, -2.5, 37.5], rtol=1e-15)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_an_implicit_constant_centres_the_statistics(rng, cov_type):
    dummy, y = np.arange(100) % 2, rng.standard_normal(100) + 5
    ours, plain = (
        OLS(y, np.column_stack([dummy, 1 - dummy])).fit(cov_type=cov_type),
        fit(dummy, y, cov=cov_type),
    )
    assert_allclose([ours.df_model, ours.rsquared, ours.fvalue], [1, plain.rsquared, plain.fvalue])
    assert OLS(y, np.column_stack([dummy, 1 - dummy]), hasconst=False).fit().df_model == 2


def test_hard_data_keeps_its_digits(rng):
    X, y = rng.standard_normal((200, 2)) * [1e7, 1e-9] + [1e14, 0], rng.standard_normal(200)
    results, exact = OLS(y, add_constant(X)).fit(), exact_fit(X, y)
    assert digits(results.params, exact.params) >= 10
    assert digits(results.bse, exact.bse) >= 10


def test_dropping_gaps_keeps_labels_and_clusters_in_step(rng):
    frame = pd.DataFrame(rng.standard_normal((120, 3)), columns=["y", "a", 7])
    frame.iloc[::7, 0] = frame.iloc[3, 1] = np.nan
    used = frame.notna().all(axis=1)
    ours, theirs = (kind(frame.y, frame[["a", 7]], missing="drop") for kind in (OLS, sm.OLS))
    wanted = theirs.fit(cov_type="cluster", cov_kwds={"groups": FIRMS[used]})
    for groups in (FIRMS, FIRMS[used]):
        results = ours.fit(cov_type="cluster", cov_kwds={"groups": groups})
        assert_same(results.bse, wanted.bse)
        assert_same(results.resid, wanted.resid)
    assert_same(results.predict(frame[[7, "a"]]), wanted.predict(frame[["a", 7]]))
    with pytest.raises(ValueError, match=r"`endog` has NaN .* at row 0"):
        OLS(frame.y, frame[["a"]]).fit()
    with pytest.raises(ValueError, match="`endog` has NaN"):
        OLS(frame.y, frame[["a"]], missing="raise")


def test_a_row_of_no_weight_is_no_observation(rng):
    X, y = ordinary(rng, 30, 2)
    ours, without = WLS(y, X, np.arange(30) > 4).fit(), OLS(y[5:], X[5:]).fit()
    assert_allclose([ours.nobs, ours.llf, *ours.bse], [25, without.llf, *without.bse])


@pytest.mark.parametrize("prepend", [True, False])
@pytest.mark.parametrize(
    "data",
    [
        [1.0, 2.0],
        [[1, 2], [1, 3]],
        [[0, 2], [0, 3]],
        np.r_[np.ones(40), 2],
        pd.Series([1, 2], name="a"),
        pd.DataFrame({"a": [1, 2], "b": [3.0, 3.0]}),
    ],
)
def test_add_constant(data, prepend):
    assert_same(add_constant(data, prepend), sm.add_constant(data, prepend))


def test_add_constant_options():
    frame = pd.DataFrame({"a": [3, 3]})
    assert_array_equal(add_constant(frame, has_constant="add"), [[1, 3], [1, 3]])
    assert list(frame) == ["a"]
    with pytest.raises(ValueError, match="already has a constant"):
        add_constant(frame, has_constant="raise")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(cov_type="hac-panel"), "'hac-panel' is not supported"),
        (lambda m: m.fit(cov_type="HC1", cov_kwds={"maxlags": 1}), "does not support the option"),
        (lambda m: m.fit(cov_type="HAC"), "needs the option 'maxlags'"),
        (
            lambda m: m.fit(cov_type="HAC", cov_kwds={"maxlags": 1, "kernel": len}),
            "`kernel` must be",
        ),
        (lambda m: m.fit(cov_type="cluster", cov_kwds={"groups": [1, None] * 5}), "missing value"),
        (lambda m: m.fit(method="lu"), "`method` must be"),
        (lambda m: m.fit().summary2(), "does not support 'summary2'"),
        (lambda m: m.fit().predict(np.ones((2, 5))), "5 column"),
        (lambda m: OLS(m.exog, m.exog), "`endog` must be one column"),
    ],
)
def test_what_is_not_supported_says_so(rng, call, message):
    X, y = ordinary(rng, 10, 2)
    with pytest.raises((ValueError, AttributeError), match=message):
        call(OLS(y, X))


@pytest.mark.parametrize("make", [list, pl.Series, lambda values: {"x": pd.Series(values)}])
def test_later_edits_of_other_columns_do_not_reach_the_results(rng, make):
    x, y = make(rng.random(30).tolist()), rng.random(30)
    results = OLS(y, x).fit()
    (x["x"] if isinstance(x, dict) else x)[0] = 99.0
    assert (results.resid**2).sum() == pytest.approx(results.ssr)


@pytest.mark.parametrize("n_missing", [0, 3])
def test_groups_in_another_order_are_refused(rng, n_missing):
    frame = pd.DataFrame(rng.standard_normal((40, 2)), columns=["x", "y"])
    frame["firm"], frame["year"] = np.divmod(np.arange(40), 5)
    frame.loc[frame.index[:n_missing], "x"] = np.nan
    shuffled = frame.sample(frac=1, random_state=0)
    wanted = fit(frame[["x"]], frame.y, cluster=frame.firm, missing="drop").bse
    exog = frame[["x"]].assign(const=1.0)[["const", "x"]]
    for model in (OLS(frame.y, exog, missing="drop"), ols("y ~ x", frame)):
        for groups in (frame.firm, frame.dropna().firm):
            assert_allclose(model.fit("pinv", "cluster", {"groups": groups}).bse, wanted)
        for groups in (shuffled.firm, shuffled.dropna().firm, shuffled[["firm", "year"]]):
            with pytest.raises(ValueError, match="indexes of `exog` and `groups` differ"):
                model.fit(cov_type="cluster", cov_kwds={"groups": groups})
