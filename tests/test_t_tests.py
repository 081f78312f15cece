"""`Fit.t_test`: linear combinations of the coefficients, each alone."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from fastols import DroppedColumnsWarning, fit
from fastols._results.t_tests import t_test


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
    test = t_test(fit(X, Y, **ours), hypothesis)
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
    test = t_test(model, hypothesis)
    assert np.shape(test.pvalue) == shape
    assert test.conf_int().shape == (*shape, 2)
    assert np.ravel(test.pvalue)[0] == pytest.approx(model.wald_test("a = b").pvalue, rel=1e-12)


def test_only_combinations_with_a_dropped_feature_are_nan(data):
    X, Y = data
    with pytest.warns(DroppedColumnsWarning):
        model = fit(X.assign(d=X.a + X.b), Y[:, 0])
    with pytest.warns(RuntimeWarning, match="dropped feature: a - d"):
        test = t_test(model, "a = d, c")
    assert np.isnan(test.to_frame().iloc[0]).all()
    np.testing.assert_allclose(test.to_frame().loc["c"], model.to_frame().loc["c"], rtol=1e-12)


def test_a_restriction_without_a_param_is_refused(data):
    with pytest.raises(ValueError, match="must involve a param"):
        t_test(fit(*data), "a - a = 1")
