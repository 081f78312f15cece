"""Another program's rounding is not a feature, and the rounding of exact values does not exist."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
from exact import correct_digits, exact_fit
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import fastols

pytestmark = pytest.mark.filterwarnings("ignore::fastols.DroppedColumnsWarning")


def streamed(X, y, n_batches=7):
    moments = fastols.Moments()
    for rows in np.array_split(np.arange(len(y)), n_batches):
        moments.update(X[rows], y[rows])
    return moments.fit()


def partially_fitted(X, y):
    return fastols.LinearRegression().fit(X[:9], y[:9]).partial_fit(X[9:], y[9:])


def with_ones(X):
    return np.column_stack([X, np.ones(len(X), X.dtype)])


ROUTES = {
    "fit": lambda X, y: fastols.fit(X, y).coef,
    "pickled": lambda X, y: pickle.loads(pickle.dumps(fastols.fit(X, y))).coef,
    "robust": lambda X, y: fastols.fit(X, y, cov="HC3").coef,
    "sparse": lambda X, y: fastols.fit(scipy.sparse.csr_array(X), y).coef,
    "stream": lambda X, y: streamed(X, y).coef,
    "formula": lambda X, y: (
        fastols.fit_formula("y ~ .", {f"x{j}": x for j, x in enumerate(X.T)} | {"y": y}).coef
    ),
    "groups": lambda X, y: fastols.fit_groups(X, y, np.zeros(len(y))).coef[0],
    "rolling": lambda X, y: fastols.fit_rolling(X, y, len(y)).coef[-1],
    "stack": lambda X, y: fastols.fit_batch(X[None], y[None]).coef[0],
    "series": lambda X, y: fastols.fit_batch(X, np.column_stack([y, 1e30 * X[:, -1]])).coef[0],
    "estimator": lambda X, y: fastols.LinearRegression().fit(X, y).coef_,
    "ridge of 0": lambda X, y: fastols.Ridge(0.0).fit(X, y).coef_,
    "partial_fit": lambda X, y: partially_fitted(X, y).coef_,
    "lstsq": lambda X, y: fastols.lstsq(with_ones(X), y)[0][:-1],
    "OLS": lambda X, y: fastols.OLS(y, with_ones(X)).fit().params[:-1],
}
every_route = pytest.mark.parametrize("coef", ROUTES.values(), ids=ROUTES)


def dummies_and_a_number(rng, n_rows, n_factors=1, dtype="f8"):
    dummies = [np.eye(4)[rng.permutation(n_rows) % 4] for _ in range(n_factors)]
    X = np.column_stack([*dummies, rng.standard_normal(n_rows)])
    return X.astype(dtype), X[:, :4] @ [1, 2, 3, 4] + 2 * X[:, -1]


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("n_rows", "n_factors"), [(16, 1), (400, 1), (400, 9), (30_000, 3)])
def test_a_pipeline_through_pca_predicts_as_with_the_original(rng, n_rows, n_factors, dtype, noise):
    for _ in range(5):
        X, y = dummies_and_a_number(rng, n_rows, n_factors, dtype)
        y += noise * rng.standard_normal(n_rows)
        unseen, pca = np.zeros_like(X[:1]), PCA(svd_solver="full")
        wanted = sklearn.linear_model.LinearRegression(tol=1e-5).fit(X.astype(float), y)
        ours = make_pipeline(pca, fastols.LinearRegression()).fit(X, y)
        assert_allclose(ours.predict(unseen), wanted.predict(unseen), atol=1e-3)


@every_route
@pytest.mark.parametrize("n_rows", [48, 5000])
def test_a_sine_that_should_be_zero_gets_no_coefficient(rng, coef, n_rows):
    t = np.arange(n_rows) % 120
    X = np.column_stack([np.cos(np.pi * t), np.sin(np.pi * t / 6), np.sin(np.pi * t)])
    y = X[:, 0] + 2 * X[:, 1] + rng.standard_normal(n_rows)
    assert_allclose(coef(X, y), [*fastols.fit(X[:, :2], y).coef, 0], atol=1e-10)


@every_route
@pytest.mark.parametrize("n_rows", [30, 5000])
@pytest.mark.parametrize(
    ("units", "effects"),
    [
        ([1, 1e-19], [1, 1]),
        ([1e-19, 1e-19], [1, 0]),
        ([1, 1e-19, 1e-19], [1, 1, 1]),
        ([1e6, 1e-8], [1, 0]),
    ],
)
def test_real_features_in_tiny_units_stay(rng, coef, n_rows, units, effects):
    X = rng.standard_normal((n_rows, len(units)))
    X[:, 2:] = X[:, 1:2] + 0.02 * X[:, 2:]  # then each explains little besides the other
    y = X @ effects + 0.3 * rng.standard_normal(n_rows)
    got, wanted = coef(X * units, y) * units, fastols.fit(X, y).coef
    if len(units) == 2:
        assert_allclose(got, wanted, rtol=1e-8)
    else:
        assert_allclose(got[1:].sum(), wanted[1:].sum(), rtol=0.02)


@every_route
def test_a_dummy_beside_nanosecond_timestamps_stays(rng, coef):
    X = np.column_stack([1.7e18 + 1e17 * rng.random(500), rng.random(500) < 0.5])
    y = rng.standard_normal(500)
    assert_allclose(coef(X, y), np.array(exact_fit(X, y).params[1:], float), rtol=1e-9)


def test_noise_is_reported_and_a_stream_can_still_learn_that_it_is_real(rng):
    X = rng.standard_normal((400, 2)) * [1, 1e-17]
    moments = fastols.Moments().update(X, X[:, 0] + rng.standard_normal(400))
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert moments.fit().dropped == ("x2",)
    assert "x2" in str(caught[0].message)
    assert moments.update(X, X @ [1, 4e17]).fit().coef[1] == pytest.approx(2e17, rel=0.1)


def test_the_powers_of_a_small_x_are_not_noise(rng):
    x, y = 1e-7 * rng.random(200), rng.standard_normal(200)
    assert_allclose(fastols.polyfit(x, y, 3), np.polyfit(x, y, 3), rtol=1e-9)


@pytest.mark.parametrize("n_noisy", [3, 60, 400])
def test_noise_does_not_fill_up_the_rank_of_a_wide_fit(rng, n_noisy):
    real, y = rng.standard_normal((20, 4)), rng.standard_normal(20)
    X = np.column_stack([1e-16 * rng.standard_normal((20, n_noisy)), real])
    wanted = [*[0] * n_noisy, *fastols.fit(real, y).coef]
    assert_allclose(fastols.LinearRegression().fit(X, y).coef_, wanted, atol=1e-9)
    assert_allclose(fastols.fit(X, y).coef, wanted, atol=1e-9)


def test_the_iterative_solver_heeds_no_units_and_fits_no_noise(rng):
    n_rows, units = 30_000, np.array([1e-8, 1e3, 1e-4, 1e-16])
    codes, numbers = np.arange(n_rows) % 2100, rng.standard_normal((n_rows, 4))
    dummies = scipy.sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), codes)))
    y = rng.standard_normal(2100)[codes] + numbers @ [1, 2, 3, 0] + rng.standard_normal(n_rows)
    model = fastols.LinearRegression().fit(scipy.sparse.hstack([dummies, numbers * units]), y)

    def within(values):
        return values - (dummies.T @ values / dummies.sum(axis=0)[:, None])[codes]

    wanted = fastols.fit(within(numbers[:, :3]), within(y[:, None])[:, 0]).coef
    assert_allclose(model.coef_[-4:] * units, [*wanted, 0], atol=1e-8)
    assert abs(model.coef_[:-4].sum()) < 1e-6  # as in the solution of least norm


@every_route
@pytest.mark.parametrize("n_rows", [40, 3000])
def test_whole_numbers_in_float32_have_no_rounding(rng, coef, n_rows):
    year = np.sort(2001 + np.arange(n_rows) % 4)
    X, y = np.column_stack([year, year**2]), (year - 2002.0) ** 2 + rng.standard_normal(n_rows)
    y = y.astype(np.float32)
    assert_allclose(coef(X.astype(np.float32), y), fastols.fit(X, y).coef, rtol=1e-6)


@every_route
@pytest.mark.parametrize("n_rows", [20, 200])
@pytest.mark.parametrize(
    ("start", "dtype"), [(2**60, "i8"), (2**64 - 999, "u8"), (2**52 - 999, "f8")]
)
def test_long_whole_numbers_have_no_rounding(coef, n_rows, start, dtype):
    steps = np.arange(n_rows) % 3
    X = np.array([start + int(step) for step in steps], dtype)[:, None]
    assert_allclose(coef(X, 3.0 * steps), [3], rtol=1e-10)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_rows", [20, 30_000])
def test_long_integers_that_are_constant_or_dependent_are_still_dropped(rng, n_rows, weighted):
    start, length = 2**61 + rng.integers(1, 10**6, n_rows), rng.integers(1, 999, n_rows)
    X = np.column_stack([np.full(n_rows, 2**62 + 333), start, start + length, length])
    y, weights = rng.standard_normal(n_rows), rng.random(n_rows) if weighted else None
    fit = fastols.fit(X, y, weights=weights)
    assert fit.dropped == streamed(X, y).dropped == ("x1", "x4")
    assert correct_digits(fit.params[[0, 2, 3]], exact_fit(X[:, 1:3], y, weights)) >= 10


def test_float32_that_is_too_large_to_be_exact_keeps_its_rounding(rng):
    a, b = rng.uniform(1e8, 2e8, (2, 300))
    X = np.column_stack([a, b, a + b]).astype(np.float32)
    assert fastols.fit(X, rng.standard_normal(300)).dropped == ("x3",)


@pytest.mark.parametrize("n_rows", [10, 500])
def test_a_feature_that_decays_while_it_is_zero_does_not_become_noise(rng, n_rows):
    X, x = rng.standard_normal((n_rows, 2)), rng.standard_normal((200, 2)) * [1, 0]
    moments = fastols.Moments().update(X, X @ [1, 2])
    for _ in range(12):
        moments.decay(1e-5).update(x, x[:, 0])
        moments = pickle.loads(pickle.dumps(moments))
        assert_allclose(moments.fit().coef, [1, 2], rtol=1e-9)


def weighted_stream(X, y, weights):
    moments = fastols.Moments()
    for rows in np.array_split(np.arange(len(y)), 4):
        moments.update(X[rows], y[rows], weights=weights[rows])
    return moments.fit().coef


WEIGHTED = {
    "fit": lambda X, y, w: fastols.fit(X, y, weights=w).coef,
    "by columns": lambda X, y, w: fastols.fit(np.asfortranarray(X), y, weights=w).coef,
    "sparse": lambda X, y, w: fastols.fit(scipy.sparse.csr_array(X), y, weights=w).coef,
    "targets": lambda X, y, w: fastols.fit(X, np.tile(y[:, None], 600), weights=w).coef[0],
    "pickled": lambda X, y, w: pickle.loads(pickle.dumps(fastols.fit(X, y, weights=w))).coef,
    "estimator": lambda X, y, w: fastols.LinearRegression().fit(X, y, w).coef_,
    "stream": weighted_stream,
}


@pytest.mark.parametrize("coef", WEIGHTED.values(), ids=WEIGHTED)
@pytest.mark.parametrize("n_rows", [40, 5000])
@pytest.mark.parametrize("light", [slice(4), slice(3, None, 10)], ids=["first", "spread"])
@pytest.mark.parametrize(("dtype", "weight"), [("f4", 1e-12), ("f8", 1e-30)])
def test_a_feature_that_only_light_rows_have_is_not_noise(rng, coef, n_rows, light, dtype, weight):
    X, weights = rng.standard_normal((n_rows, 3)).astype(dtype), np.ones(n_rows)
    weights[light] = weight
    X[:, 1] *= weights < 1
    X[:, 2] *= np.finfo(dtype).eps
    y = X[:, 0] + 5 * X[:, 1] + 0.1 * rng.standard_normal(n_rows)
    wanted = [*map(float, exact_fit(X[:, :2], y, weights).params[1:]), 0.0]
    assert_allclose(coef(X, y, weights), wanted, rtol=1e-6)
