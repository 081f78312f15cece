"""Kinds of input on which other least-squares libraries have been reported to fail."""

import numpy as np
import pytest
from exact import assert_keeps_promise, correct_digits, exact_fit
from numpy.testing import assert_allclose

import fastols
from fastols import DroppedColumnsWarning, LinearRegression, Moments


def in_batches(X, y):
    moments = Moments()
    for rows in np.array_split(np.arange(len(y)), 3):
        moments.update(X[rows], y[rows])
    return moments.fit()


@pytest.fixture(params=[fastols.fit, in_batches])
def fit(request):
    return request.param


def estimate(X, y):
    model = LinearRegression().fit(X, y)
    return [model.intercept_, *model.coef_, model.rank_]


def test_units_do_not_decide_the_rank(rng, fit):
    X = np.column_stack([1e7 * rng.standard_normal(200), rng.integers(0, 2, 200)])
    y = X @ [1e-7, 5]
    assert_allclose(fit(X, y).coef, [1e-7, 5], rtol=1e-13)
    assert_allclose(estimate(X, y)[1:], [1e-7, 5, 2], rtol=1e-13)


def test_float32_is_summed_in_float64(rng, fit):
    X = rng.integers(2000, 8000, (2_000_000, 2)).astype(np.float32)
    y = 4 * X[:, 0] - 2 * X[:, 1] + 1
    assert_allclose(fit(X, y).params, [1, 4, -2], rtol=1e-10)
    assert_allclose(estimate(X, y), [1, 4, -2, 2], rtol=1e-10)


def test_raw_sums_do_not_cancel(fit):
    x, y = 1.7e12 + np.arange(20), 3 * np.arange(20) + 1
    assert (fit(x, y).coef[0], fit(x, y).rsquared) == (3, 1)
    assert fastols.linregress(x, y)[:3] == (3, 1 - 5.1e12, 1)


def test_the_intercept_survives_beside_huge_values():
    x, y = np.linspace(2e14, 3e14, 12), np.linspace(5, 4, 12)
    assert_allclose(
        fastols.fit(np.column_stack([x, np.ones(12)]), y, intercept=False).coef,
        [-1e-14, 7],
        rtol=1e-14,
    )
    assert_allclose(fastols.polyfit(x, y, 1), [-1e-14, 7], rtol=1e-14)


@pytest.mark.parametrize("unit", [1e200, 1e-200, 5e307, 1e-310])
@pytest.mark.parametrize("repeats", [1, 100, 10_000])
def test_no_overflow_or_underflow(fit, unit, repeats):
    x = np.tile([1, 2, 3], repeats) * unit
    line = fastols.linregress(x, x)
    assert (fit(x, x).coef[0], fit(x, x).rsquared, line.slope, line.rvalue) == (1, 1, 1, 1)
    assert estimate(x[:, None], x)[1] == fastols.polyfit(x, x, 1)[0] == 1


@pytest.mark.parametrize("n_rows", [300, 30_000])
@pytest.mark.parametrize("n_cols", [1, 2])
def test_a_tiny_column_of_mean_zero_is_not_taken_for_a_constant(rng, n_rows, n_cols):
    X = rng.standard_normal((n_rows, n_cols))
    X[:, 0] = 0
    X[-20:-18, 0] = 1e-200, -1e-200
    assert fastols.fit(X, X[:, 0] * 1e200).coef[0] == pytest.approx(1e200, rel=1e-13)


@pytest.mark.parametrize("flip", [1, -1])
def test_merging_keeps_the_gap_between_parts(flip):
    x = np.r_[0:10, 1000:1010]
    y = 2 * x + 50 * (x > 10)
    first, second = [Moments().update(x[:10], y[:10]), Moments().update(x[10:], y[10:])][::flip]
    assert_allclose(first.merge(second).fit().params, fastols.fit(x, y).params, rtol=1e-15)


def test_rounding_does_not_count_as_rank(rng, fit):
    a = rng.standard_normal(500)
    X = np.column_stack([a, a + 7])
    assert_allclose(estimate(X, 4 * a), [-14, 2, 2, 1], rtol=1e-13)
    with pytest.warns(DroppedColumnsWarning, match="x2"):
        assert_allclose(fit(X, 4 * a).coef, [4, 0])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kind", ["offset", "duration", "shares"])
def test_rounding_in_earlier_columns_does_not_count_either(rng, fit, dtype, kind):
    a, b, c = rng.random((3, 400))
    columns = {
        "offset": [a + 1e3, a] if dtype is np.float32 else [a + 1e6, a],
        "duration": [1e4 * a, 1e4 * a + b, b],
        "shares": [a, b, c] / (a + b + c),
    }[kind]
    with pytest.warns(DroppedColumnsWarning):
        assert fit(np.array(columns, dtype).T, c).dropped == (f"x{len(columns)}",)


@pytest.mark.parametrize("size", [2, 200])
def test_a_full_one_hot_set(size):
    X, y = np.repeat(np.eye(3), size, axis=0), np.repeat([10, 20, 60], size)
    assert_allclose(estimate(X, y), [30, -20, -10, 30, 2], rtol=1e-14)
    assert_allclose(fastols.fit(X, y, intercept=False).coef, [10, 20, 60], rtol=1e-14)


def test_a_zero_column_among_barely_enough_rows(rng):
    X, y = rng.standard_normal((6, 5)), rng.standard_normal(6)
    X[:, 2] = 0
    wanted = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    assert_allclose(estimate(X, y)[1:], [*wanted, 4], atol=1e-12)


def test_more_columns_than_rows():
    assert_allclose(estimate([[1, 0, 0], [0, 1, 0]], [1, 3]), [2, -1, 1, 0, 1])


def test_kinds_of_weight(rng):
    x, y, counts = rng.standard_normal(5), rng.standard_normal(5), np.arange(1, 6)
    repeated = fastols.fit(np.repeat(x, counts), np.repeat(y, counts))
    streamed = Moments(weight_kind="frequency").update(x, y, counts).fit()
    for counted in (fastols.fit(x, y, weights=counts, weight_kind="frequency"), streamed):
        assert_allclose([counted.bse, counted.params], [repeated.bse, repeated.params], rtol=1e-14)
        assert counted.df_resid == 13
    assert fastols.fit(x, y, weights=counts).df_resid == 3


def test_two_points_give_a_line_but_no_errors(fit):
    line = fit(np.array([0, 2]), np.array([1, 5]))
    assert list(line.params) == [1, 2]
    assert np.isnan([*line.bse, *line.pvalues, line.fvalue, line.rsquared_adj]).all()
    assert "nan" in line.summary()


def test_a_nan_is_not_swallowed():
    x, y = [1, 2, 3, 4], [3, np.nan, 7, 9]
    with pytest.raises(ValueError, match=r"`y` has NaN .* at row 1\."):
        fastols.fit(x, y)
    line = fastols.fit(x, y, missing="drop")
    assert (*line.params, line.nobs) == pytest.approx((1, 2, 3), rel=1e-15)


def test_r_squared_without_an_intercept():
    X, y = [[1], [2], [3]], [11, 12, 13]
    line = fastols.fit(X, y, intercept=False)
    assert (line.coef[0], line.intercept, round(line.rsquared, 4)) == (37 / 7, 0, 0.9013)
    assert "R-squared (uncentred)" in line.summary()
    assert round(LinearRegression(fit_intercept=False).fit(X, y).score(X, y), 2) == -20.43


def test_big_endian_and_masked_arrays_are_not_misread_by_warm_kernels(rng):
    X, y = rng.standard_normal((100, 2)), rng.standard_normal(100)
    assert list(fastols.fit(X, y).params) == list(
        fastols.fit(X.astype(">f8"), y.astype(">f8")).params
    )
    masked = np.ma.masked_array(X, np.arange(200).reshape(100, 2) == 1)
    with pytest.raises(ValueError, match=r"missing value\) at row 0, column 1"):
        fastols.fit(masked, y)
    dropping = fastols.fit(masked, y, missing="drop")
    assert_allclose(dropping.params, fastols.fit(X[1:], y[1:]).params, rtol=1e-13)
    assert np.isnan(dropping.predict(masked)).sum() == 1


@pytest.mark.parametrize("offset", [1e4, 1e9, 1e15])
@pytest.mark.parametrize("n_rows", [1000, 200_000])
def test_no_intercept_where_only_y_has_an_offset(rng, offset, n_rows):
    X = rng.standard_normal((n_rows, 2))
    X -= X.mean(axis=0)
    y = X @ [1, 2] + rng.standard_normal(n_rows) + offset
    exact = exact_fit(X, y, intercept=False)
    assert_keeps_promise(fastols.fit(X, y, intercept=False), exact)
    assert_keeps_promise(Moments().update(X, y).fit(intercept=False), exact)
    streamed = (
        LinearRegression(fit_intercept=False)
        .partial_fit(X[:500], y[:500])
        .partial_fit(X[500:], y[500:])
    )
    assert correct_digits(streamed.coef_, exact) >= 10
