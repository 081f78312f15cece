import pickle

import dask.array
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from samples import conditioned, ordinary
from statsmodels.stats.outliers_influence import variance_inflation_factor

from fastols import DroppedColumnsWarning, Moments, fit


@pytest.fixture(params=[(40, None), (900, None), (900, "HC1")], ids=str)
def pair(request, rng):
    n_rows, cov = request.param
    (X, y), weights = ordinary(rng, n_rows, 3), rng.uniform(0.2, 3, n_rows)
    X[:, 1] += X[:, 0]
    theirs = sm.WLS(y, sm.add_constant(X), weights).fit(cov_type=cov or "nonrobust", use_t=True)
    return fit(X, y, weights=weights, cov=cov), theirs, X, weights


def test_likelihood_and_criteria(pair):
    ours, theirs, *_ = pair
    assert_allclose(
        [ours.llf, ours.aic, ours.bic], [theirs.llf, theirs.aic, theirs.bic], rtol=1e-12
    )


def test_intervals(pair):
    ours, theirs, X, weights = pair
    prediction = theirs.get_prediction(sm.add_constant(2 * X), weights=weights)
    assert_allclose(
        ours.predict_interval(2 * X, 0.2, kind="confidence"), prediction.conf_int(alpha=0.2)
    )
    assert_allclose(ours.predict_interval(2 * X, weights=weights), prediction.conf_int(obs=True))


def test_leverage(pair):
    ours, theirs, X, weights = pair
    basis = np.linalg.qr(theirs.model.wexog)[0]
    assert_allclose(ours.leverage(X, weights), (basis**2).sum(axis=1), rtol=1e-11)


@pytest.mark.parametrize(
    "hypothesis",
    [
        "x1",
        "x1 = x2 = 0",
        "2 * x1 - x3 / 4 = -1, const + 1 = x2",
        [0, 1, -1, 0],
        (np.eye(4)[2:], [1, 2]),
    ],
)
def test_wald_tests(pair, hypothesis):
    ours, theirs = pair[0].wald_test(hypothesis), pair[1].f_test(hypothesis)
    assert_allclose(
        ours[:4], [theirs.fvalue, theirs.pvalue, theirs.df_num, theirs.df_denom], rtol=1e-8
    )


def test_variance_inflation(rng):
    X, y = ordinary(rng, 200, 3)
    X[:, 1] += 5 * X[:, 0]
    wanted = [variance_inflation_factor(sm.add_constant(X), j) for j in (1, 2, 3)]
    assert_allclose(Moments().update(X, y).fit().vif, wanted)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("offset", "unit"), [(1.7e12, 1), (0, 1e-200), (0, 1e200)])
def test_offsets_and_units_leave_leverage_and_intervals_whole(rng, intercept, offset, unit):
    X, y = rng.integers(-99, 99, (300, 2)) * 1.0, rng.standard_normal(300)
    ones = np.ones((300, 1 - intercept))
    far = np.hstack([ones, X * unit + offset])
    ours, plain = fit(far, y * unit, intercept=intercept), fit(X, y)
    assert_allclose(ours.leverage(far), plain.leverage(X), rtol=1e-12)
    assert_allclose(ours.predict_interval(far) / unit, plain.predict_interval(X), rtol=1e-12)
    assert_allclose(ours.wald_test(ours.names[1:]).fvalue, plain.fvalue, rtol=1e-12)
    assert_allclose(ours.llf + 300 * np.log(unit), plain.llf, rtol=1e-11)


@pytest.mark.parametrize("cov", [None, "HC0"])
def test_a_joint_test_of_nearly_collinear_features(rng, cov):
    X, y = conditioned(rng, 200, 3, 1e8), rng.standard_normal(200)
    wanted = fit(np.linalg.qr(X)[0], y, cov=cov).fvalue  # which no change of basis alters
    assert fit(X, y, cov=cov).wald_test("x1, x2, x3").fvalue == pytest.approx(wanted, rel=1e-5)


def test_several_targets_gaps_and_dask(rng):
    X, y = ordinary(rng, 100, 2, 3)
    together = fit(X, y, cov="HC3")
    alone, X[5, 0] = fit(X, y[:, 2], cov="HC3"), np.nan
    assert_allclose(together.predict_interval(X)[:, 2], alone.predict_interval(X))
    assert_allclose(together.wald_test("x1 = 1").fvalue[2], alone.wald_test("x1 = 1").fvalue)
    assert np.isnan(together.leverage(X)).tolist() == [row == 5 for row in range(100)]
    lazy = dask.array.from_array(X, 30)
    assert_allclose(together.predict_interval(lazy).compute(), together.predict_interval(X))
    assert together.predict_interval(X[:0]).shape == (0, 3, 2)


def test_names_of_any_spelling_in_a_hypothesis(rng):
    X, y = ordinary(rng, 50, 4)
    result = fit(dict(zip(["a b", "a b-2", "C(g)[T.x, y]", "C(g)[T.z]"], X.T, strict=True)), y)
    assert result.wald_test("a b-2 = 2*a b") == result.wald_test([0, -2, 1, 0, 0])
    assert result.wald_test("C(g)") == result.wald_test("C(g)[T.x, y], C(g)[T.z]")
    assert b"fastols._" not in pickle.dumps(result.wald_test("a b"))


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("x9 = 0", "no param is named 'x9'"),
        ("x1 * x2", "sum of multiples"),
        ("print(1)", "sum of multiples"),
        ("x1 = ", "not an equation"),
        ("x1 = 0, x1 = 1", "Only 1 of the 2"),
        ([1, 0], "a column for each of the 3 params"),
        ([1, 0, np.nan], "finite"),
    ],
)
def test_bad_hypotheses(rng, hypothesis, message):
    with pytest.raises(ValueError, match=message):
        fit(*ordinary(rng, 20, 2)).wald_test(hypothesis)


def test_a_dropped_feature_cannot_be_tested(rng):
    X, y = ordinary(rng, 20, 1)
    with pytest.warns(DroppedColumnsWarning):
        result = fit(np.hstack([X, X]), y)
    with pytest.warns(RuntimeWarning, match="dropped feature"):
        assert np.isnan(result.wald_test("x2").fvalue)
    assert_allclose(result.vif, [1, np.nan])


def test_html_keeps_names_as_text(rng):
    name = "<script>alert('td')</script> & co"
    page = fit({name: rng.random(9)}, {name: rng.random(9)}).summary()._repr_html_()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;alert(&#x27;td&#x27;)&lt;/script&gt; &amp; co") == 2


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_to_frame(rng, backend):
    result = fit(*ordinary(rng, 30, 2, 2))
    frame = result.to_frame(0.1, backend=backend)
    frame = frame.reset_index() if backend == "pandas" else frame.to_pandas()
    assert frame.iloc[4, :2].tolist() == ["y2", "x1"]
    assert_allclose(frame[["lower", "upper"]], result.conf_int(0.1).reshape(-1, 2))
