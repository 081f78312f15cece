"""`Fit.t_test`: linear combinations of the coefficients, each alone."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from exact import digits, exact_fit, root

from fastols import DroppedColumnsWarning, fit


@pytest.fixture
def data(rng):
    X = pd.DataFrame(rng.standard_normal((60, 3)), columns=["a", "b", "c"])
    return X, X.to_numpy() @ rng.standard_normal((3, 2)) + rng.standard_normal((60, 2))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"cov": "HC3"}, {"cov_type": "HC3"}),
        (
            {"cluster": np.arange(60) % 9},
            {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(60) % 9}},
        ),
    ],
)
def test_each_target_agrees_with_statsmodels(data, ours, theirs):
    (X, Y), hypothesis = data, "a - b = 0, const + 2 * c = 1"
    test = fit(X, Y, **ours).t_test(hypothesis)
    assert test.names == ("a - b", "const + 2*c = 1")
    for target, y in enumerate(Y.T):
        wanted = sm.OLS(y, sm.add_constant(X)).fit(use_t=True, **theirs).t_test(hypothesis)
        got = test.to_frame(0.1).loc[f"y{target + 1}"]
        np.testing.assert_allclose(got, wanted.summary_frame(alpha=0.1), rtol=1e-10)


@pytest.mark.parametrize(
    ("hypothesis", "shape"),
    [
        ("a = b", ()),
        ([0, 1, -1, 0], ()),
        (([0, 1, -1, 0], 0), ()),
        (["a = b"], (1,)),
        ([[0, 1, -1, 0]], (1,)),
        ("a = b = c", (2,)),
        ("a = b, b = a", (2,)),
    ],
)
def test_one_restriction_alone_has_no_axis(data, hypothesis, shape):
    model = fit(data[0], data[1][:, 0])
    test = model.t_test(hypothesis)
    assert np.shape(test.pvalue) == shape
    assert test.conf_int().shape == (*shape, 2)
    assert np.ravel(test.pvalue)[0] == pytest.approx(model.wald_test("a = b").pvalue, rel=1e-12)


def test_only_combinations_with_a_dropped_feature_are_nan(data):
    X, Y = data
    with pytest.warns(DroppedColumnsWarning):
        model = fit(X.assign(d=X.a + X.b), Y[:, 0])
    with pytest.warns(RuntimeWarning, match="dropped feature: a - d"):
        test = model.t_test("a = d, c")
    assert np.isnan(test.to_frame().iloc[0]).all()
    np.testing.assert_allclose(test.to_frame().loc["c"], model.to_frame().loc["c"], rtol=1e-12)


def test_a_restriction_without_a_param_is_refused(data):
    with pytest.raises(ValueError, match="must involve a param"):
        fit(*data).t_test("a - a = 1")


@pytest.mark.parametrize("unit", [1.0, 2.0**600])
def test_a_prediction_at_a_large_offset_keeps_ten_digits(rng, unit):
    x, y = 1e9 + rng.standard_normal(30), rng.standard_normal(30) * unit
    exact, row = exact_fit(x, y), np.array([1, 10**9], object)
    test = fit(x, y).t_test("const + 1e9 * x1")
    assert digits(test.estimate, [row @ exact.params]) >= 10
    assert digits(test.std_err, [root(row @ exact.inverse @ row * exact.sse / exact.df)]) >= 10
