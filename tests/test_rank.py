"""Dependent columns: native fits drop and name them, and estimators give the least norm."""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from exact import assert_keeps_promise, digits, exact_fit, invert
from numpy.testing import assert_allclose, assert_array_equal
from samples import ordinary

import fastols
from fastols import DroppedColumnsWarning, LinearRegression

DEPENDENT = {
    "zero": lambda X: 0 * X[:, 0],
    "constant": lambda X: 0 * X[:, 0] + 0.1,
    "duplicate": lambda X: X[:, 1],
    "other units": lambda X: 1e-90 * X[:, 0],
    "sum": lambda X: X[:, 0] - 3 * X[:, 1] + 5,
    "only its own rounding": lambda X: 1e16 + 2.0 * (X[:, 0] > X[0, 0]),
}


def by_svd(X, y, weights=None, intercept=True):
    """Return the least-norm predictions' coefficients, for data whose rank is beyond doubt."""
    roots = np.sqrt(np.ones(len(X)) if weights is None else weights)[:, None]
    x_mean, y_mean = (np.average(a, axis=0, weights=weights) * intercept for a in (X, y))
    coef = np.linalg.lstsq(
        roots * (X - x_mean), roots * (y - y_mean).reshape(len(X), -1), rcond=1e-11
    )[0]
    coef = coef.T.reshape(*np.shape(y)[1:], -1)
    return coef, y_mean - coef @ x_mean


@pytest.mark.parametrize("n_rows", [30, 3000, 300_000])
@pytest.mark.parametrize("kind", DEPENDENT)
def test_a_dependent_column_is_dropped_and_named(rng, n_rows, kind):
    X, y = ordinary(rng, n_rows, 3)
    with pytest.warns(DroppedColumnsWarning, match=r": x3\.$") as caught:
        fit = fastols.fit(np.insert(X, 2, DEPENDENT[kind](X), axis=1), y)
    assert [warning.filename for warning in caught] == [__file__]
    assert (fit.dropped, fit.rank, fit.coef[2]) == (("x3",), 4, 0)
    assert np.isnan([fit.bse[3], fit.pvalues[3], *fit.conf_int()[3], *fit.cov_params()[3]]).all()
    assert "earlier terms: x3." in fit.summary()
    assert_keeps_promise(fit, exact_fit(X, y))


@pytest.mark.parametrize("n_rows", [30, 3000])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_without_an_intercept_only_the_first_constant_is_kept(rng, n_rows, place):
    X, y = ordinary(rng, n_rows, 2)
    X = np.insert(X + 1e7, place, 0.3, axis=1)
    with pytest.warns(DroppedColumnsWarning):
        fit = fastols.fit(np.column_stack([X, np.full(n_rows, 7), 0 * y]), y, intercept=False)
    assert fit.dropped == ("x4", "x5")
    assert_keeps_promise(fit, exact_fit(X, y, intercept=False))


def test_float32_shares_without_an_intercept_are_all_kept(rng):
    shares, y = rng.dirichlet([1, 1, 1], 500).astype(np.float32), rng.standard_normal(500)
    assert_keeps_promise(
        fastols.fit(shares, y, intercept=False), exact_fit(shares, y, intercept=False)
    )


def test_a_column_that_varies_only_where_the_weight_is_zero_is_constant(rng):
    X, y = ordinary(rng, 300, 2)
    X[10:, 0] = 4.2
    with pytest.warns(DroppedColumnsWarning, match="x1"):
        fit = fastols.fit(X, y, weights=np.arange(300) >= 10)
    assert_keeps_promise(fit, exact_fit(X[10:, 1], y[10:]))


def test_one_row_gives_only_an_intercept():
    with pytest.warns(DroppedColumnsWarning):
        assert list(fastols.fit([[1, 2]], [5]).params) == [5, 0, 0]
    for n_cols in (2, 200):
        model = LinearRegression().fit(np.ones((1, n_cols)), [5])
        assert (model.intercept_, abs(model.coef_).max(), model.rank_) == (5, 0, 0)


@pytest.mark.parametrize("n_cols", [20, 400])
@pytest.mark.parametrize("intercept", [True, False])
def test_wide_fits_keep_the_first_independent_columns(rng, n_cols, intercept):
    X, y = ordinary(rng, 9, n_cols)
    X[:, 1 : n_cols // 2], X[8, -1] = X[:, :1], np.nan
    kept = [0, *range(n_cols // 2, n_cols // 2 + 7 - intercept)]
    with pytest.warns(DroppedColumnsWarning):
        fit = fastols.fit(X, y, intercept=intercept, missing="drop")
    assert (list(np.flatnonzero(fit.coef)), fit.rank, fit.n_missing) == (kept, 8, 1)
    assert_keeps_promise(fit, exact_fit(X[:8, kept], y[:8], intercept=intercept))
    assert_allclose(fit.predict(X[:8]), y[:8], atol=1e-10)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).params, fit.params)
    assert fit.cov_params().shape == (n_cols + intercept,) * 2


@pytest.mark.parametrize(
    ("n_rows", "n_cols", "rank"),
    [(300, 8, 5), (300, 30, 4), (15, 30, 15), (12, 300, 12), (12, 300, 5)],
)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("target_shape", [(), (2,)])
def test_estimators_give_the_least_norm(rng, n_rows, n_cols, rank, intercept, target_shape):
    X = (
        rng.standard_normal((n_rows, rank))
        @ rng.standard_normal((rank, n_cols))
        * 10 ** rng.uniform(-1, 1, n_cols)
    )
    y, weights = rng.standard_normal((n_rows, *target_shape)), np.arange(n_rows) % 7
    model = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    coef, constant = by_svd(X, y, weights, intercept)
    assert_allclose(model.coef_, coef, atol=1e-12)
    assert_allclose(model.intercept_, constant, atol=1e-12)
    assert model.rank_ == min(rank, (weights > 0).sum() - intercept)


@pytest.mark.parametrize("unit", [1e-100, 1e-12, 1e12, 1e100])
@pytest.mark.parametrize("padding", [0, 300])
def test_a_column_in_other_units_does_not_upset_the_least_norm(rng, unit, padding):
    a, b, c = rng.standard_normal((3, 100))
    X = np.column_stack([unit * b, a, a + 7, 2 * unit * b, c / unit, np.zeros((100, padding))])
    model = LinearRegression().fit(X, 4 * a + 5 * b + c)
    assert_allclose(model.coef_[:5], [1 / unit, 2, 2, 2 / unit, unit], rtol=1e-12)


def test_the_least_norm_where_a_small_column_explains_a_near_duplicate(rng):
    a, b = rng.integers(-999, 999, (2, 50)).astype(float)
    y, step = rng.standard_normal(50), Fraction(1, 2**30)
    slopes = exact_fit(np.column_stack([a, b]), y).params[1:]
    # Columns a, a + step b and b: the least coef with M @ coef == slopes is M' (M M')^-1 slopes.
    M = np.array([[1, 1, 0], [0, step, 1]], object)
    wanted = M.T @ np.array(invert((M @ M.T + Fraction(0)).tolist())) @ slopes
    assert (
        digits(
            LinearRegression().fit(np.column_stack([a, a + float(step) * b, b]), y).coef_, wanted
        )
        >= 10
    )


@pytest.mark.parametrize("fit", [fastols.fit, LinearRegression().fit])
@pytest.mark.filterwarnings("ignore::fastols.DroppedColumnsWarning")
def test_very_wide_fits_never_form_the_gram_matrix(rng, fit):
    X, y = ordinary(rng, 200, 10_000)
    tracemalloc.start()
    model = fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes  # the Gram matrix would be 50 times X
    assert_allclose(model.predict(X), y, atol=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("picks", [[0, 1, 2, 0, 3, 3, 0], [4, 4, 4]])
def test_wide_rows_that_repeat_with_other_targets(rng, intercept, picks):
    X, y = rng.standard_normal((5, 300))[picks], rng.standard_normal((len(picks), 2))
    weights = rng.uniform(1, 9, len(picks))
    model = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    n_distinct = len(set(picks))
    coef, constant = by_svd(X - X[0] * intercept, y, weights, intercept)
    assert_allclose(model.coef_, coef, atol=1e-13)
    assert_allclose(model.intercept_, constant - intercept * coef @ X[0], atol=1e-12)
    assert model.rank_ == n_distinct - intercept


@pytest.mark.parametrize("shape", [(3, 3), (3, 5), (70, 100), (5, 200)])
@pytest.mark.parametrize(
    "units", [(1e-200, 1e200), (1e200, 1e-200), (1e-80, 1e250), (1e80, 1e-250)]
)
def test_a_least_norm_beyond_the_range_of_float64_raises(rng, shape, units):
    X, y = rng.standard_normal(shape) * units[0], rng.standard_normal(shape[0]) * units[1]
    with pytest.raises(ValueError, match="beyond the range of float64"):
        LinearRegression().fit(X, y)
