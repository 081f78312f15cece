"""Targets that are summed and solved with a lane for each, at the edges of registers and tiles."""

import numpy as np
import pytest
from exact import correct_digits, exact_fit
from numpy.testing import assert_allclose, assert_array_equal

from fastols import LinearRegression, Moments, fit


def problem(rng, n_rows, n_cols, n_targets):
    X = rng.standard_normal((n_rows, n_cols))
    Y = X @ rng.standard_normal((n_cols, n_targets)) + rng.standard_normal((n_rows, n_targets))
    return X, Y * rng.uniform(1, 99, n_targets)


@pytest.mark.parametrize("n_targets", [2, 9, 48, 64, 65])
@pytest.mark.parametrize(("n_rows", "n_cols"), [(65, 1), (129, 8), (300, 31), (4200, 2)])
@pytest.mark.parametrize("plain", [True, False])
def test_every_target_matches_a_qr_solution(rng, n_rows, n_cols, n_targets, plain):
    X, Y = problem(rng, n_rows, n_cols, n_targets)
    weights = None if plain else rng.integers(0, 4, n_rows) * (np.arange(n_rows) >= n_rows // 2)
    roots = np.ones((n_rows, 1)) if plain else np.sqrt(weights)[:, None]
    A = np.c_[np.ones(n_rows), X] if plain else X
    params, sse, *_ = np.linalg.lstsq(A * roots, Y * roots)
    for targets in (Y, np.asfortranarray(Y), np.c_[Y, Y][:, :n_targets], Y.astype(">f8")):
        result = fit(X, targets, weights=weights, intercept=plain)
        assert_allclose(result.params, params.T, atol=1e-9)
        assert_allclose(result.ssr, sse, rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("weighted", [True, False])
def test_odd_targets_among_many_keep_ten_digits(rng, dtype, weighted):
    X, Y = problem(rng, 200, 3, 55)
    Y[:, 0], Y[:, 20], Y[0, 31], Y[:, 54] = 7.0, 0.0, 1e9, Y[:, 54] + 1e7
    X, Y = X + 1e6, (Y + 2**60 if dtype is np.int64 else Y).astype(dtype)
    weights = rng.lognormal(0, 3, 200) if weighted else None
    result = fit(X, Y, weights=weights)
    assert not result.coef[[0, 20]].any()
    assert not result.ssr[[0, 20]].any()
    for target in (31, 32, 54):
        assert correct_digits(result.params[target], exact_fit(X, Y[:, target], weights)) >= 10


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_a_target_in_extreme_units_leaves_the_others_alone(rng, scale):
    X, Y = problem(rng, 150, 2, 50)
    units = np.where(np.arange(50) == 37, scale, 1.0)
    assert_allclose(fit(X, Y * units).params / units[:, None], fit(X, Y).params, rtol=1e-9)


@pytest.mark.parametrize("target", [0, 31, 32, 49])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_in_any_lane_is_named(rng, target, value):
    X, Y = problem(rng, 150, 2, 50)
    Y[140, target] = value
    with pytest.raises(ValueError, match=r"row 140\b"):
        fit(X, Y)


@pytest.mark.parametrize("cov", ["HC0", "HC3"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_robust_errors_do_not_depend_on_how_the_targets_lie(rng, cov, dtype):
    X, Y = problem(rng, 270, 5, 601)
    Y, weights = Y.astype(dtype), rng.integers(0, 3, 270)
    by_rows, by_columns, alone = (
        fit(X, targets, weights=weights, cov=cov).bse
        for targets in (Y, np.asfortranarray(Y), Y[:, -40:])
    )
    assert_allclose(by_rows, by_columns, rtol=1e-10)
    assert_allclose(by_rows[-40:], alone, rtol=1e-10)


def test_a_target_has_the_same_bits_in_any_lane(rng):
    X, Y = problem(rng, 100, 6, 75)
    assert_array_equal(fit(X, Y[:, ::-1].copy()).params[::-1], fit(X, Y).params)


@pytest.mark.parametrize("n_targets", [1, 50])
def test_far_values_of_y_in_first_rows_of_little_weight_cost_no_digits(rng, n_targets):
    X, Y = problem(rng, 1000, 2, n_targets)
    weights = np.where(np.arange(1000) < 300, 1e-40, 1.0)
    Y[:300, -1] = 1e12
    exact = exact_fit(X, Y[:, -1], weights)
    for result in (fit(X, Y, weights=weights), Moments().update(X, Y, weights=weights).fit()):
        assert correct_digits(result.params[-1], exact) >= 10
    for learn in (LinearRegression().fit, LinearRegression().partial_fit):
        model = learn(X, Y, weights)
        assert correct_digits([model.intercept_[-1], *model.coef_[-1]], exact) >= 10
