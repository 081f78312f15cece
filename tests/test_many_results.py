import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from exact import exact_gram, invert
from exact_ridge import exact_ridge
from many import hard
from numpy.testing import assert_allclose, assert_array_equal

from fastols import DroppedColumnsWarning, fit, fit_batch, fit_groups, fit_rolling

CONTRASTS = np.array([[0, 1, -1, 0], [0, 0, 2, 0], [1, 0.5, 0, 3], [0, 1, 1, 1.0]])


def exact_errors(X, y, contrasts, weights=None, intercept=True):
    weights = np.ones(len(y)) if weights is None else weights
    gram = np.array(exact_gram([*[np.ones(len(y))] * intercept, *X.T, y], weights), object)
    inverse = np.array(invert(gram[:-1, :-1]))
    scale = (gram[-1, -1] - gram[-1, :-1] @ inverse @ gram[-1, :-1]) / (len(y) - len(inverse))
    rows = np.vectorize(Fraction, otypes=[object])(contrasts)
    return np.sqrt([float(scale * (row @ inverse @ row)) for row in rows])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["ordinary", "prices", "timestamps", "tight", "collinear"])
def test_combinations_have_exact_errors(kind, intercept):
    rng = np.random.default_rng(1)
    (X, y), weights = hard(rng, kind, 37 * 12, 3), rng.uniform(0.5, 2, 37 * 12)
    contrasts, options = CONTRASTS[:, not intercept :], {"intercept": intercept}
    stack = X.reshape(37, 12, 3), y.reshape(37, 12)
    batch = fit_batch(*stack, weights=weights.reshape(37, 12), full_cov=True, **options)
    groups = fit_groups(X, y, np.arange(len(y)) // 12, weights=weights, **options)
    windows = fit_rolling(X, y, 12, weights=weights, full_cov=True, **options)
    for index in (0, 36):
        rows = slice(12 * index, 12 * index + 12)
        wanted = exact_errors(X[rows], y[rows], contrasts, weights[rows], intercept)
        for fits, place in ((batch, index), (groups, index), (windows, rows.stop - 1)):
            # The sum of two near copies cancels as many digits as they share.
            rtol = 1e-7 if kind == "collinear" else 1e-10
            assert_allclose(fits.t_test(contrasts).std_err[place], wanted, rtol=rtol)


def test_a_test_is_that_of_a_single_fit():
    rng = np.random.default_rng(2)
    X, Y = rng.standard_normal((60, 14)), rng.standard_normal((60, 2))
    contrast = np.array([0, 1, -1] + [0] * 12)
    fits = pickle.loads(pickle.dumps(fit_groups(X, Y, np.arange(60) % 2)))
    test, single = fits.t_test("x1 = x2 + 1"), fit(X[1::2], Y[1::2])
    wald = single.wald_test("x1 = x2 + 1")
    assert_allclose(test.estimate[1], single.params @ contrast)
    assert_allclose([test.tvalue[1] ** 2, test.pvalue[1]], [wald.fvalue, wald.pvalue])
    assert test.to_frame().index.names == ["group", "target", "hypothesis"]
    series = fit_batch(X[1::2], Y[1::2], full_cov=True).t_test("x1 = x2 + 1")
    assert_allclose(series.conf_int(), test.conf_int()[1])


def test_combinations_in_extreme_units():
    X, y = hard(np.random.default_rng(3), "ordinary", 20, 3)
    plain = fit_groups(X, y, np.arange(20) % 2).t_test("x1 = x2")
    scaled = fit_groups(X * 1e-170, y * 1e30, np.arange(20) % 2).t_test("x1 = x2")
    assert_allclose(scaled.std_err, plain.std_err * 1e200)


def test_faded_combinations_agree_with_the_errors_of_a_refit():
    X, y = hard(np.random.default_rng(4), "ordinary", 300, 3)
    test = fit_rolling(X, y, halflife=5, full_cov=True).t_test("x1 - x2")
    X[:, 1] += X[:, 0]  # which makes that difference the first coefficient
    assert_allclose(test.std_err, fit_rolling(X, y, halflife=5).bse[:, 1], rtol=1e-8)


def test_one_param_needs_no_full_covariance():
    X, y = hard(np.random.default_rng(5), "ordinary", 30, 3)
    fits = fit_rolling(X, y, 10)
    assert_allclose(fits.t_test("2 * x2 = 2").tvalue, (fits.coef[:, 1] - 1) / fits.bse[:, 2])
    with pytest.raises(ValueError, match="full_cov=True"):
        fits.t_test("x1 = x2")


def test_a_dropped_feature_voids_only_its_own_tests():
    X, y = hard(np.random.default_rng(6), "ordinary", 21, 3)
    X[:10, 0] = 7
    with pytest.warns(DroppedColumnsWarning) as caught:
        test = fit_groups(X, y, np.arange(21) // 10).t_test(["x1 = x2", "x2 = x3"])
    assert caught[0].filename == __file__
    assert np.isnan(test.estimate).tolist() == [[True, False], [False, False], [True, True]]
    assert_allclose(test.pvalue[0, 1], fit(X[:10, 1:], y[:10]).wald_test("x1 = x2").pvalue)


@pytest.mark.parametrize("kind", ["ordinary", "timestamps", "prices"])
def test_residuals_keep_their_digits_beside_a_large_level(kind):
    X, y = hard(np.random.default_rng(7), kind, 40, 3)
    y += 1e12
    wanted = exact_ridge(X[20:], y[20:], 0).residuals(X[20:], y[20:])
    stack, both = (X.reshape(2, 20, 3), y.reshape(2, 20)), np.column_stack([y[20:], y[:20]])
    for found in (
        fit_groups(X, y, np.arange(40) // 20).residuals(X, y)[20:],
        fit_batch(*stack).residuals(*stack)[1],
        fit_batch(X[20:], both).residuals(X[20:], both)[:, 0],
        fit_rolling(X, y, 20).residuals(X, y)[-1:],
    ):
        assert_allclose(found, wanted[-len(found) :], atol=1e-10 * y.std())


def test_residuals_follow_predictions():
    rng = np.random.default_rng(8)
    X, Y, groups = rng.standard_normal((40, 3)), rng.standard_normal((40, 2)), np.arange(40) % 2
    X[3, 0] = Y[9, 1] = np.nan
    windows = fit_rolling(X, Y, 8, min_rows=5, groups=groups, missing="drop")
    assert_allclose(windows.residuals(X, Y, lag=1), Y - windows.predict(X, lag=1))
    fits, keys = fit_groups(X, Y, groups, missing="drop"), [1, 5, 0]
    assert_allclose(fits.residuals(X[:3], Y[:3], keys), Y[:3] - fits.predict(X[:3], keys))
    with pytest.raises(ValueError, match="`y` has 1 column"):
        fits.residuals(X, Y[:, 0])
    with pytest.raises(ValueError, match="`y` is None"):
        fits.residuals(X)


def test_series_are_found_by_name():
    frame = pd.DataFrame(np.random.default_rng(9).standard_normal((9, 2)), columns=["a", "b"])
    fits, before = fit_batch(np.arange(9), frame), frame.copy()
    wanted = frame - fits.predict(np.arange(9))
    assert_allclose(fits.residuals(np.arange(9), frame[["b", "a"]]), wanted)
    assert_array_equal(frame, before)
    with pytest.raises(ValueError, match=r"`y` needs shape \(9, 2\)"):
        fits.residuals(np.arange(9), np.ones((2, 9)))


def test_polars_frames_have_nulls_for_what_is_undefined():
    frame = fit_rolling([1, 2, 4], [1, 3, 7], 2).to_frame(backend="polars")
    assert frame["x1"].to_list() == [None, 2.0, 2.0]
    assert frame["x1_se"].null_count() == 3
