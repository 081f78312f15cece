import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from exact import digits
from numpy.testing import assert_allclose, assert_array_equal
from samples import conditioned, ordinary
from sandwich import exact_errors

import fastols
from fastols import DroppedColumnsWarning, fit

KINDS = ["HC0", "HC1", "HC2", "HC3", "HAC", "one-way", "two-way"]


def options_for(kind, n_rows):
    firms, years = np.arange(n_rows) * 13 // n_rows, np.arange(n_rows) * 7 % 11
    return {
        "HAC": {"cov": "HAC", "lags": 3},
        "one-way": {"cluster": (firms,)},
        "two-way": {"cluster": (firms, years)},
    }.get(kind, {"cov": kind})


def by_statsmodels(X, y, weights, intercept, cov=None, cluster=None, lags=None):
    model = sm.WLS(y, sm.add_constant(X) if intercept else X, 1.0 if weights is None else weights)
    if cluster:
        return model.fit(
            cov_type="cluster", cov_kwds={"groups": np.column_stack(cluster).squeeze()}, use_t=True
        )
    more = {"maxlags": lags, "use_correction": True} if cov == "HAC" else {}
    return model.fit(cov_type=cov, cov_kwds=more, use_t=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_rows", "n_cols"), [(50, 1), (701, 3), (70_001, 9)])
@pytest.mark.parametrize(("weighted", "intercept"), [(False, True), (True, True), (True, False)])
def test_agrees_with_statsmodels(rng, kind, n_rows, n_cols, weighted, intercept):
    (X, y), options = ordinary(rng, n_rows, n_cols), options_for(kind, n_rows)
    y += (X * rng.standard_normal((13, n_cols))[np.arange(n_rows) * 13 // n_rows]).sum(axis=1)
    weights = rng.uniform(0.1, 3, n_rows) if weighted else None
    ours = fit(X, y, weights=weights, intercept=intercept, **options)
    theirs = by_statsmodels(X, y, weights, intercept, **options)
    scale = np.outer(ours.bse, ours.bse)
    assert_allclose(ours.cov_params() / scale, theirs.cov_params() / scale, atol=1e-9)
    assert_allclose(ours.conf_int(0.1), theirs.conf_int(0.1), atol=1e-9)
    assert_allclose(ours.pvalues, theirs.pvalues, rtol=1e-6)
    if kind != "two-way" or n_cols == 1:  # whose covariance need not be positive definite
        assert_allclose([ours.fvalue, ours.f_pvalue], [theirs.fvalue, theirs.f_pvalue], rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("hardness", "least"), [("offset", 12), ("units", 12), ("collinear", 8), ("uneven noise", 7)]
)
def test_hard_data_against_exact_arithmetic(rng, kind, hardness, least):
    (X, y), options = ordinary(rng, 90, 2), options_for(kind, 90)
    if hardness == "offset":
        X, y = X + 1.7e12, y + 1e9
    elif hardness == "units":
        X, y = X * [1e-170, 1e-150], y * 1e-200
    elif hardness == "collinear":  # float64 residuals lose the condition number, but not its square
        X = conditioned(rng, 90, 2, 1e6)
    else:  # the intercept's variance is 1e-14 of the slope's
        X = np.arange(90) % 2
        y = rng.standard_normal(90) * np.where(X, 1, 1e-7)
    assert digits(fit(X, y, **options).bse, exact_errors(X, y, **options)) >= least


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "HAC"])
def test_frequency_weights_equal_repeated_rows(rng, kind):
    (X, y), counts, options = ordinary(rng, 80, 2), rng.integers(0, 5, 80), options_for(kind, 80)
    once = fit(X, y, weights=counts, weight_kind="frequency", **options)
    if "cluster" in options:
        options = {"cluster": [keys.repeat(counts) for keys in options["cluster"]]}
    repeated = fit(X.repeat(counts, axis=0), y.repeat(counts), **options)
    for name in ("bse", "pvalues", "llf", "bic", "n_clusters"):
        assert_allclose(getattr(once, name), getattr(repeated, name), rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_each_of_several_targets_has_its_own_errors_on_any_threads(rng, kind):
    (X, y), options = ordinary(rng, 150_000, 3, 3), options_for(kind, 150_000)
    together = pickle.loads(pickle.dumps(fit(X, y, **options)))
    for target in range(3):
        alone = fit(X, y[:, target], **options)
        assert_allclose(together.cov_params()[target], alone.cov_params(), rtol=1e-8)
        assert_allclose(together.fvalue[target], alone.fvalue, rtol=1e-8)
    for n_threads in (1, 5):
        fastols.set_num_threads(n_threads)
        assert_array_equal(fit(X, y, **options).bse, together.bse)


@pytest.mark.parametrize("kind", ["HC1", "HC3", "two-way"])
def test_dropped_rows_and_columns_play_no_part(rng, kind):
    (X, y), options = ordinary(rng, 300, 2), options_for(kind, 300)
    weights, used = np.ones(300), np.arange(300) >= 60
    y[:30], weights[30:60] = np.nan, 0
    with pytest.warns(DroppedColumnsWarning):
        ours = fit(X[:, [0, 0, 1]], y, weights=weights, missing="drop", **options)
    if "cluster" in options:
        options = {"cluster": [keys[used] for keys in options["cluster"]]}
    clean = fit(X[used], y[used], **options)
    assert_allclose(ours.bse, np.insert(clean.bse, 2, np.nan))
    assert (ours.n_clusters, ours.fvalue) == (clean.n_clusters, pytest.approx(clean.fvalue))


def test_a_very_wide_fit_of_low_rank(rng):
    X, y = ordinary(rng, 30, 2)
    with pytest.warns(DroppedColumnsWarning):
        wide = fit(np.tile(X, 100), y, cov="HC2")
    narrow = fit(X, y, cov="HC2")
    assert_allclose([*wide.bse[:3], wide.fvalue], [*narrow.bse, narrow.fvalue])
    assert_allclose(wide.predict_interval(np.tile(X, 100)), narrow.predict_interval(X))


@pytest.mark.parametrize("lags", [0, 1, 255, 700, 2999])
def test_any_number_of_lags(rng, lags):
    X, y = ordinary(rng, 3000, 2)
    assert_allclose(
        fit(X, y, lags=lags).bse, by_statsmodels(X, y, None, True, "HAC", lags=lags).bse
    )


def test_a_dropped_row_keeps_its_place_in_time(rng):
    X, y = ordinary(rng, 200, 2)
    y[1::2] = np.nan
    gappy = fit(X, y, missing="drop", lags=1)
    assert_allclose(gappy.bse, fit(X[::2], y[::2], cov="HC1").bse)
    assert fit(X[::2], y[::2], cov="HAC").lags == 4


@pytest.mark.parametrize(
    "as_keys",
    [
        lambda codes: [None if code < 0 else f"firm {code}" for code in codes],
        lambda codes: np.where(codes < 0, np.nan, codes * 1e300),
        lambda codes: np.ma.masked_less(codes * 10**17, 0),
        lambda codes: np.ma.masked_where(codes < 0, codes.astype("U3")),
        lambda codes: np.where(codes < 0, np.datetime64("NaT", "D"), codes.astype("M8[D]")),
        lambda codes: pd.Series(codes).astype("Int64").mask(codes < 0),
        lambda codes: pd.Series(codes).astype(str).mask(codes < 0),
        lambda codes: pd.Categorical.from_codes(codes, list("zyxwvutsrqponm")),
        lambda codes: pl.Series([None if code < 0 else str(code) for code in codes]),
        lambda codes: pl.DataFrame({"k": [None if code < 0 else str(code) for code in codes]}).cast(
            pl.Categorical
        ),
        lambda codes: pa.chunked_array(
            [pa.array(part.astype(str), mask=part < 0) for part in np.split(codes, 2)]
        ),
    ],
)
def test_any_kind_of_key_and_a_missing_one_is_a_missing_value(rng, as_keys):
    (X, y), codes = ordinary(rng, 200, 2), rng.integers(-1, 12, 200)
    ours, used = fit(X, y, cluster=as_keys(codes), missing="drop"), codes >= 0
    assert_allclose(ours.bse, fit(X[used], y[used], cluster=codes[used]).bse)
    assert (ours.n_missing, ours.n_clusters) == ((~used).sum(), (12,))
    with pytest.raises(ValueError, match=f"`cluster` has a missing value at row {used.argmin()}"):
        fit(X, y, cluster=as_keys(codes))


def test_too_few_clusters_give_no_f_and_say_why(rng):
    X, y = ordinary(rng, 90, 3)
    result = fit(X, y, cluster=np.arange(90) % 3)
    assert np.isnan([result.fvalue, result.f_pvalue]).all()
    assert "F is NaN, because 3 clusters can test at most 2" in result.summary()
    with pytest.warns(RuntimeWarning, match="3 clusters can test at most 2"):
        assert np.isnan(result.wald_test("x1, x2, x3").fvalue)
    assert result.wald_test("x1").fvalue == pytest.approx(result.tvalues[1] ** 2)


def test_dummies_for_the_clusters_give_no_huge_f(rng):
    groups, y = np.arange(120) % 4, rng.standard_normal(120)
    result = fit(groups[:, None] == [1, 2, 3], y, cluster=groups)
    assert np.isnan([result.fvalue, *result.bse]).all()
    assert "robust variance is zero or negative: const, x1, x2, x3" in result.summary()


@pytest.mark.parametrize("cov", ["HC2", "HC3"])
def test_a_row_of_leverage_one_spoils_only_its_own_dummy(rng, cov):
    X, y = ordinary(rng, 100, 2)
    result = fit(np.column_stack([X, np.arange(100) == 0]), y, cov=cov)
    assert_allclose(result.bse, [*fit(X[1:], y[1:], cov=cov).bse, np.nan])
    assert "1 row(s) of leverage 1: x3" in result.summary()
    limits = result.predict_interval([[1, 2, 0], [1, 2, 1]], kind="confidence")
    assert np.isnan(limits[:, 0]).tolist() == [False, True]


@pytest.mark.parametrize("kind", ["HC3", "HAC"])
def test_the_second_pass_copies_no_rows(rng, kind):
    (X, y), options = ordinary(rng, 400_000, 8), options_for(kind, 400_000)
    fit(X, y, **options)
    tracemalloc.start()
    fit(X, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC4"}, "`cov` must be None or one of"),
        ({"cov": "cluster"}, "needs `cluster`"),
        ({"cov": "HC1", "cluster": [1, 2] * 3}, "cannot go with cov='HC1'"),
        ({"cov": "HC1", "lags": 2}, "`lags` belongs to"),
        ({"lags": 1.5}, "`lags` must be a whole number"),
        ({"lags": 6}, "less than the 6 rows"),
        ({"lags": 1, "weight_kind": "frequency"}, "cannot be frequencies"),
        ({"cluster": [1] * 6}, "at least 2 clusters"),
        ({"cluster": [1, 2]}, "`cluster` has 2 rows but `X` has 6"),
        ({"cluster": np.ones((6, 3))}, "one or two columns"),
        ({"cluster": "firm"}, "must hold a key for each row"),
        ({"cluster": np.ones(6, complex)}, "numbers, text or times"),
        ({"cluster": pd.Series([1, 2] * 3)[::-1]}, "indexes of `X` and `cluster` differ"),
    ],
)
def test_bad_options(rng, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(pd.Series(rng.random(6)), rng.random(6), **options)


def test_an_interval_is_nan_where_the_robust_variance_is_not_positive(rng):
    groups, y = np.arange(120) % 2, rng.standard_normal(120)
    assert np.isnan(fit(groups, y, cluster=groups).predict_interval([0], kind="confidence")).all()
    result = fit(groups, y * groups, cov="HC1")  # the first group has no noise
    assert np.isnan(result.predict_interval([0, 1], kind="confidence")[:, 0]).tolist() == [
        True,
        False,
    ]


def test_a_model_with_no_terms_left(rng):
    with pytest.warns(DroppedColumnsWarning):
        assert np.isnan(
            fit(np.zeros((60, 2)), rng.random(60), intercept=False, cov="HC1").bse
        ).all()
