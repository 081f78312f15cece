"""Ridge keeps ten digits with dependent rows or columns, however small its penalty."""

import numpy as np
import pandas as pd
import pytest
from exact import digits
from exact_ridge import exact_ridge
from numpy.testing import assert_allclose
from sklearn.preprocessing import StandardScaler

import fastols


@pytest.mark.parametrize("shape", [(5, 109), (5, 9), (40, 5)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("widest_unit", [0, 40])
def test_exact_dependence_under_a_faint_penalty(rng, shape, intercept, widest_unit):
    X, y = np.rint(64 * rng.standard_normal(shape)) / 64, rng.standard_normal(shape[0])
    X[1], X[4] = X[0], X[0] + X[2] - X[3]
    X[:, 2] = X[:, 0] + X[:, 1]
    X[:, 3:] *= 2.0 ** rng.integers(0, widest_unit + 1, shape[1] - 3)
    weights = rng.integers(1, 4, len(X))
    for alpha in 2.0 ** -np.array([73, 86, 93, 106, 200]):
        exact = exact_ridge(X, y, alpha, weights, intercept)
        model = fastols.Ridge(alpha, fit_intercept=intercept).fit(X, y, weights)
        assert digits(model.coef_, exact.coef, exact.tolerances) >= 10, alpha


def test_a_faint_penalty_leaves_nearly_dependent_columns_their_difference(rng):
    X, y = rng.standard_normal((40, 3)), rng.standard_normal(40)
    X[:, 2] = X[:, 0] + X[:, 1]  # which is rounded
    exact = exact_ridge(X, y, 1e-17)
    assert digits(fastols.Ridge(1e-17).fit(X, y).coef_, exact.coef, exact.tolerances) >= 10


@pytest.mark.parametrize("n_rows", [40, 4000])
def test_every_interface_finds_the_rank_of_standardised_columns(rng, n_rows):
    a, b, y = rng.normal([[1000], [2000], [0]], 5, (3, n_rows))
    X = StandardScaler().fit_transform(np.column_stack([a, b, a + b]))
    with pytest.warns(fastols.DroppedColumnsWarning):
        fit = fastols.fit(X, y)
    model = fastols.LinearRegression().fit(X, y)
    assert fit.rank == model.rank_ + 1 == 3
    assert_allclose(fit.predict(X), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("unit", "alpha"), [(1, 1e-22), (1, 1e-40), (2.0**40, 1)])
def test_many_fits_agree_with_one_under_a_faint_penalty(rng, unit, alpha, intercept):
    X, Y = rng.integers(-9, 9, (30, 4)) * float(unit), rng.standard_normal((30, 5))
    X[:, 3], y, w = X[:, 0] + 3 * X[:, 1], Y[:, 0], rng.integers(1, 4, 30)
    X[22, 2], keys, days = np.nan, np.arange(30) % 2, np.arange(30) // 3
    penalty = {"ridge": alpha, "intercept": intercept, "missing": "drop"}
    options = {**penalty, "weights": w}

    def check(fits, place, rows, target=0, fading=1.0):
        one = fastols.fit(X[rows], Y[rows, target], weights=w[rows] * fading, **penalty)
        assert fits.status[place] == "ok"
        assert not fits.dropped[place].any()
        assert np.abs(fits.coef[place] - one.coef).max() < 1e-10 * np.abs(one.coef).max()
        assert fits.ssr[place] == pytest.approx(one.ssr, rel=1e-9)
        assert fits.df_effective[place] == pytest.approx(one.df_effective, abs=1e-3)
        return one

    groups = fastols.fit_groups(X, y, keys, **options)
    one = check(groups, 0, np.s_[::2])
    assert groups.predict(X)[:20:2] == pytest.approx(one.predict(X[:20:2]), abs=1e-10)
    check(fastols.fit_batch(X, Y, **options), 2, np.s_[:], 2)
    check(fastols.fit_rolling(X, Y, 12, min_rows=8, **options), (25, 4), np.s_[14:26], 4)
    check(fastols.fit_rolling(X, y, None, groups=keys, **options), 29, np.s_[1::2])
    check(fastols.fit_rolling(X, y, 4, times=days, step=5, **options), 1, np.s_[18:])
    faded = fastols.fit_rolling(X, y, halflife=1, times=days, **options)
    check(faded, 29, np.s_[:], fading=0.5 ** (9 - days))
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y, z=Y[:, 1], w=w, g=keys)
    formula, batches = f"y + z ~ a + b + c + d + {intercept:d}", [frame[:11], frame[11:]]
    by = fastols.fit_formula(formula, batches, by="g", weights="w", ridge=alpha)
    check(by, (1, 1), np.s_[1::2], 1)


def test_a_stream_predicts_as_its_fit_under_a_faint_penalty(rng):
    X, new = rng.integers(-9, 9, (30, 4)) * 1.0, rng.standard_normal((1, 4))
    X[:, 3], moments = X[:, 0] + 3 * X[:, 1], fastols.Moments(ridge=1e-22)
    for row in X:
        moments.update(row, rng.standard_normal())
        assert moments.predict(new[0]) == pytest.approx(moments.fit().predict(new)[0], abs=1e-11)
