"""Rows of little weight get the right predictions, though a weighted error cannot show it."""

import numpy as np
import pytest
import scipy.sparse
from exact_ridge import exact_errors, exact_ridge
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from fastols import ElasticNet, LinearRegression, Ridge, RidgeCV
from fastols._compat.sklearn import learned
from fastols._engine.penalties import working_set


@pytest.fixture
def _by_steps(monkeypatch):
    monkeypatch.setattr(learned, "_WIDEST_SPARSE", 0)
    monkeypatch.setattr(learned, "_SMALL_SPARSE", 0)


def problem(rng, kind, ratio, n_rows, n_cols, density):
    """The first tenth of the rows are light, and they alone settle three coefficients."""
    X = rng.standard_normal((n_rows, n_cols)) * (rng.random((n_rows, n_cols)) < density)
    is_heavy = np.arange(n_rows) >= n_rows // 10
    X[is_heavy, :3] = X[is_heavy, 3:6] * (kind == "shared columns")
    y = X @ rng.standard_normal(n_cols) + rng.standard_normal(n_rows)
    return X, y, np.where(is_heavy, ratio, 1.0)


@pytest.mark.usefixtures("_by_steps")
@pytest.mark.parametrize("ratio", [1e8, 1e12, 1e18])
@pytest.mark.parametrize("kind", ["own columns", "shared columns"])
@pytest.mark.parametrize("shape", [(200, 16), (20, 60)])
def test_sparse_ridge_fits_light_rows(rng, shape, kind, ratio):
    X, y, weights = problem(rng, kind, ratio, *shape, 0.5)
    model = Ridge().fit(scipy.sparse.csr_array(X), y, weights)
    exact = exact_ridge(X, y, 1.0, weights)
    assert_allclose(y - model.predict(X), exact.residuals(X, y), atol=1e-5)


@pytest.mark.usefixtures("_by_steps")
@pytest.mark.parametrize("ratio", [1e8, 1e12, 1e18])
def test_steps_alone_fit_columns_that_only_light_rows_have(rng, monkeypatch, ratio):
    monkeypatch.setattr(learned, "_MOST_DIRECT", 0)
    X, y, weights = problem(rng, "own columns", ratio, 2000, 200, 0.03)
    model = LinearRegression().fit(scipy.sparse.csr_array(X), y, weights)
    assert_allclose(model.coef_, LinearRegression().fit(X, y, weights).coef_, atol=1e-7)


@pytest.mark.usefixtures("_by_steps")
def test_steps_that_miss_light_rows_warn_if_nothing_can_take_over(rng, monkeypatch):
    monkeypatch.setattr(learned, "_MOST_DIRECT", 0)
    X, y, weights = problem(rng, "shared columns", 1e18, 20, 60, 0.5)
    with pytest.warns(ConvergenceWarning, match="weights"):
        LinearRegression().fit(scipy.sparse.csr_array(X), y, weights)


@pytest.mark.parametrize("ratio", [1e12, 1e18])
@pytest.mark.parametrize("kind", ["own columns", "shared columns"])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_a_large_net_fits_light_rows(rng, monkeypatch, l1_ratio, kind, ratio):
    X, y, weights = problem(rng, kind, ratio, 4000, 400, 0.02)
    model = ElasticNet(1e-3 / ratio, l1_ratio=l1_ratio)
    by_columns = model.fit(scipy.sparse.csr_array(X), y, weights).coef_
    assert np.count_nonzero(by_columns) > working_set._ALWAYS_EXACT
    monkeypatch.setattr(working_set, "_NARROW", 400)
    assert_allclose(by_columns, model.fit(X, y, weights).coef_, atol=1e-9)


def test_a_net_too_large_to_fit_light_rows_warns(rng, monkeypatch):
    monkeypatch.setattr(working_set, "_MOST_EXACT", 300)
    X, y, weights = problem(rng, "shared columns", 1e18, 4000, 400, 0.02)
    with pytest.warns(ConvergenceWarning):
        ElasticNet(1e-21).fit(scipy.sparse.csr_array(X), y, weights)


@pytest.mark.parametrize("ratio", [1e8, 1e16])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_alphas", [1, 13])
@pytest.mark.parametrize(("kind", "n_rows"), [("own columns", 30), ("shared columns", 100)])
def test_leaving_out_a_light_row_gives_its_error(rng, kind, n_rows, n_alphas, intercept, ratio):
    X, y, weights = problem(rng, kind, ratio, n_rows, 8, 1.0)
    model = RidgeCV(np.logspace(0, 3, n_alphas), fit_intercept=intercept, store_cv_results=True)
    squares = model.fit(X, y, weights).cv_results_[:3]
    for place in 0, -1:
        exact = exact_errors(X, y, model.alphas[place], weights, intercept, range(3))
        assert_allclose(squares[:, place] ** 0.5, np.abs(np.array(exact, float)), atol=1e-10)


@pytest.mark.parametrize("lightest", [1e-9, 1e-20, 1e-200])
def test_a_faint_penalty_still_holds_a_column_of_light_rows(rng, lightest):
    X, y = rng.standard_normal((70, 6)), rng.standard_normal(70)
    X[:-2, 1] = 0.0
    weights = np.repeat([1e12, 1e-80, lightest], [5, 63, 2]) * rng.uniform(1, 2, 70)
    exact = exact_ridge(X, y, 1e-6, weights).coef.astype(float)
    assert_allclose(Ridge(1e-6).fit(X, y, weights).coef_, exact, atol=1e-9)
