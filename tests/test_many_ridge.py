import pickle

import numpy as np
import pytest
from exact_ridge import exact_ridge
from many import KINDS, hard
from numpy.testing import assert_allclose, assert_array_equal

from fastols import Ridge, fit_batch, fit_groups, fit_rolling


def assert_ridge(fits, index, X, y, weights=None):
    exact = exact_ridge(X, y, fits.ridge, weights, fits.has_intercept)
    errors = abs(fits.coef[index] - exact.coef.astype(float))
    assert (errors <= 1e-10 * np.array(exact.tolerances, float)).all()
    assert_allclose(fits.df_effective[index], float(exact.df), rtol=1e-10, atol=1e-10)
    assert_allclose(fits.ssr[index], float(exact.sse), rtol=1e-10, atol=1e-22 * float(exact.total))
    if exact.total:
        assert_allclose(fits.rsquared[index], float(1 - exact.sse / exact.total), atol=1e-10)
    assert fits.status[index] == "ok"
    return exact


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("units", "nanoseconds")])
def test_groups_of_any_size_are_exact(kind, intercept):
    rng, sizes = np.random.default_rng(1), [1, 2, 3, 4, 9, 40]
    X, y = hard(rng, kind, sum(sizes), 3)
    groups, weights = rng.permutation(np.repeat(range(6), sizes)), rng.uniform(0.5, 2, len(y))
    for alpha in (1e-6, 0.7, 1e9):
        fits = fit_groups(X, y, groups, weights=weights, ridge=alpha, intercept=intercept)
        residuals = fits.residuals(X, y)
        for group in range(6):
            rows = groups == group
            exact = assert_ridge(fits, group, X[rows], y[rows], weights[rows])
            if intercept:
                wanted = exact.residuals(X[rows], y[rows])
                assert_allclose(residuals[rows], wanted, atol=1e-9 * y[rows].std())


@pytest.mark.parametrize("seed", range(40))
def test_random_offsets_units_copies_and_penalties(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_cols = int(rng.integers(1, 14)), int(rng.choice([2, 3, 6]))
    X = rng.standard_normal((3 * n_rows, n_cols))
    y = X.sum(axis=1) + 10.0 ** rng.integers(-6, 2) * rng.standard_normal(len(X))
    X[:, 1] = X[:, rng.integers(2)]
    X = (X + 10.0 ** rng.integers(-6, 5, n_cols)) * 10.0 ** rng.integers(-2, 3, n_cols)
    options = {"ridge": 10 ** rng.uniform(-4, 4), "intercept": seed % 4 > 0}
    stack, rows = (X.reshape(3, n_rows, -1), y.reshape(3, -1)), slice(2 * n_rows, None)
    for fits in (
        fit_groups(X, y, np.arange(len(y)) // n_rows, **options),
        fit_rolling(X, y, n_rows, **options),
        fit_batch(*stack, **options),
        fit_batch(X[rows], stack[1].T, **options),
    ):
        assert_ridge(fits, -1, X[rows], y[rows])


@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_a_penalty_in_extreme_units(scale):
    X, y = hard(np.random.default_rng(2), "ordinary", 12, 3)
    fits = fit_groups(X * scale, y, [0] * 2 + [1] * 10, ridge=scale**2)
    assert_ridge(fits, 0, X[:2] * scale, y[:2])
    assert_ridge(fits, 1, X[2:] * scale, y[2:])


@pytest.mark.parametrize("alpha", [1e-5, 2.0])
def test_windows_with_fewer_rows_than_features_equal_ridge(alpha):
    X, y = hard(np.random.default_rng(3), "prices", 60, 7)
    X[:, 1] = np.arange(60) > 30  # constant in most windows
    fits = fit_rolling(X, y, 4, ridge=alpha)
    assert list(fits.status[2:4]) == ["too few rows", "ok"]
    for end in (4, 20, 33, 60):
        rows = slice(end - 4, end)
        assert_ridge(fits, end - 1, X[rows], y[rows])
        single = Ridge(alpha).fit(X[rows], y[rows])
        assert_allclose(fits.params[end - 1], [single.intercept_, *single.coef_], 1e-9, 1e-10)


def test_the_penalty_does_not_fade():
    X, y = hard(np.random.default_rng(4), "ordinary", 150, 3)
    fits = fit_rolling(X, y, halflife=2, ridge=0.3)
    for end in (1, 2, 64, 65, 66, 150):
        assert_ridge(fits, end - 1, X[:end], y[:end], 0.5 ** (np.arange(end)[::-1] / 2))
    assert_allclose(fit_rolling(X, y, halflife=2, ridge=0.3, step=7).params, fits.params[::7], 1e-9)


def test_targets_that_share_their_windows():
    rng = np.random.default_rng(5)
    X, Y = rng.standard_normal((50, 3)), rng.standard_normal((50, 6))
    Y[20, 2] = np.nan
    fits = fit_rolling(X, Y, 3, min_rows=1, missing="drop", ridge=0.5)
    assert_ridge(fits, (30, 4), X[28:31], Y[28:31, 4])
    assert_ridge(fits, (21, 2), X[[19, 21]], Y[[19, 21], 2])


@pytest.mark.parametrize(("n_rows", "n_cols"), [(3, 3), (30, 3), (5, 14)])
@pytest.mark.parametrize("alpha", [1e-7, 3.0])
def test_stacks_and_series(n_rows, n_cols, alpha):
    rng = np.random.default_rng(6)
    X, y = rng.standard_normal((70, n_rows, n_cols)), rng.standard_normal((70, n_rows))
    stack, series = fit_batch(X, y, ridge=alpha), fit_batch(X[0], y.T, ridge=alpha)
    for index in (0, 69):
        assert_ridge(stack, index, X[index], y[index])
        assert_ridge(series, index, X[0], y[index])


def test_penalised_fits_claim_no_errors():
    X, y = hard(np.random.default_rng(7), "ordinary", 30, 3)
    y[:10] = np.nan
    fits = fit_groups(X, y, np.arange(30) // 10, ridge=4, missing="drop")
    fits = pickle.loads(pickle.dumps(fits))
    assert fits.ridge == 4.0
    assert list(fits.status) == ["too few rows", "ok", "ok"]
    assert_array_equal(fits.df_resid, fits.nobs - fits.df_effective)
    for values in (fits.bse, fits.pvalues, fits.conf_int(), fits.fvalue, fits.f_pvalue):
        assert np.isnan(values).all()
    with pytest.raises(ValueError, match="no standard errors"):
        fits.t_test("x1 = 1")


def test_no_penalty_is_the_plain_fit():
    X, y = hard(np.random.default_rng(8), "ordinary", 30, 3)
    fits = fit_rolling(X, y, 9, ridge=0)
    assert_array_equal(fits.bse, fit_rolling(X, y, 9).bse)
    assert_array_equal(fits.df_effective, fits.rank)
    with pytest.raises(ValueError, match="With `ridge`, fewer will do"):
        fit_rolling(X, y, 2)


@pytest.mark.parametrize("ridge", [-1, np.nan, "1", [1, 2]])
def test_a_bad_penalty(ridge):
    with pytest.raises(ValueError, match="`ridge` must be a finite number"):
        fit_batch([0, 1], [[1], [2]], ridge=ridge)
