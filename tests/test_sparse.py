import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
from exact import assert_keeps_promise, exact_fit
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import fastols
from fastols import LinearRegression, Ridge, fit
from fastols._engine.moments import accumulate, sparse_sums


@pytest.fixture(params=["sparse kernel", "by cost"])
def _route(request, monkeypatch):
    if request.param == "sparse kernel":
        monkeypatch.setattr(accumulate, "sparse_row_cost", lambda rows: 0)


def sample(rng, n_rows, n_cols, density):
    X = scipy.sparse.random_array((n_rows, n_cols), density=density, format="csr", rng=rng)
    return X, X @ rng.standard_normal(n_cols) + 3 + rng.standard_normal(n_rows)


@pytest.mark.usefixtures("_route")
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
@pytest.mark.parametrize("shape", [(80, 20, 0.3), (30_000, 60, 0.05), (15, 90, 0.2)])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(fit_intercept=False)], ids=repr)
def test_sparse_equals_dense(rng, form, shape, model):
    (X, y), weights = sample(rng, *shape), rng.integers(0, 4, shape[0])
    y = np.column_stack([y, y**2])
    for w in (None, weights):
        dense = model.fit(X.toarray(), y, w).predict(X.toarray()), model.coef_
        assert_allclose(model.fit(X.asformat(form), y, w).coef_, dense[1], atol=1e-11)
        assert_allclose(model.predict(X.asformat(form)), dense[0], atol=1e-10)


@pytest.mark.usefixtures("_route")
@pytest.mark.parametrize("intercept", [True, False])
def test_the_sparse_sums_are_exact(rng, intercept):
    X = rng.standard_normal((400, 5)) * (rng.random((400, 5)) < 0.3) * [1e-150, 1, 1, 1e150, 1]
    X[:, 1], X[:, 4] = 1.7e12 + np.arange(400), X[:, 2] * (1 + 1e-8 * rng.standard_normal(400))
    y, weights = 1e9 + rng.standard_normal(400), rng.uniform(0, 1e-9, 400)
    X[0, 1], weights[0] = 0, 1e-40  # one zero must not deprive a column of its shift
    result = fit(scipy.sparse.csr_array(X), y, weights=weights, intercept=intercept)
    assert_keeps_promise(result, exact_fit(X, y, weights, intercept))


@pytest.mark.usefixtures("_route")
def test_one_hot_columns_streamed_and_on_any_threads(rng):
    groups = np.arange(90_000) % 3
    X, y = scipy.sparse.csr_array(groups[:, None] == [0, 1, 2]), np.array([10, 20, 60])[groups]
    model = LinearRegression().partial_fit(X[:500], y[:500]).partial_fit(X[500:], y[500:])
    assert_allclose([model.intercept_, *model.coef_], [30, -20, -10, 30], rtol=1e-14)
    X, y = sample(rng, 90_000, 30, 0.1)
    wanted = LinearRegression().fit(X, y).coef_
    fastols.set_num_threads(5)
    assert_array_equal(LinearRegression().fit(X, y).coef_, wanted)


@pytest.mark.usefixtures("_route")
@pytest.mark.parametrize("n_threads", [2, 7, 40])
def test_bands_of_the_gram_matrix_give_the_same_bits(rng, monkeypatch, n_threads):
    monkeypatch.setattr(accumulate, "sparse_row_cost", lambda rows: 0)
    X = sample(rng, 500, 30, 0.2)[0].toarray()
    X[:, [0, 13, 29]] = 1e6 + rng.standard_normal((500, 3))
    X, y, weights = scipy.sparse.csr_array(X), rng.standard_normal((500, 9)), rng.random(500)
    wanted = fit(X, y, weights=weights)
    monkeypatch.setattr(sparse_sums, "_BAND_CELLS", 10)
    fastols.set_num_threads(n_threads)
    found = fit(X, y, weights=weights)
    assert_array_equal([found.params, found.bse], [wanted.params, wanted.bse])


def test_repeated_cells_add_up_and_the_input_is_left_alone():
    X = scipy.sparse.csr_array(([1.0, 2, 5, 7], [0, 0, 0, 0], [0, 2, 3, 4, 4]), (4, 1))
    assert_allclose(LinearRegression().fit(X, [6, 10, 14, 0]).coef_, [2])
    assert X.nnz == 4


@pytest.mark.usefixtures("_route")
def test_gaps(rng):
    X, y = sample(rng, 200, 4, 0.5)
    X.data[X.indptr[7]], y[9] = np.nan, np.nan
    ours, dense = (fit(form, y, missing="drop", cov="HC1") for form in (X, X.toarray()))
    assert_allclose([ours.n_missing, *ours.bse], [2, *dense.bse])
    with pytest.raises(ValueError, match=r"`X` has NaN .* at row 7"):
        LinearRegression().fit(X, y)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 0.5])
@pytest.mark.parametrize("n_rows", [300, 20_000])
def test_a_very_wide_matrix_is_solved_by_steps(rng, fit_intercept, alpha, n_rows):
    (X, y), weights = sample(rng, n_rows, 200_000, 5e-5), rng.uniform(1, 9, n_rows)
    ours = Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, weights)
    theirs = sklearn.linear_model.Ridge(
        alpha, fit_intercept=fit_intercept, solver="lsqr", tol=1e-13
    )
    assert_allclose(ours.coef_, theirs.fit(X, y, weights).coef_, atol=1e-6)
    assert (ours.solver_, ours.intercept_) == ("sparse_cg", pytest.approx(theirs.intercept_))
    with pytest.warns(ConvergenceWarning):
        ours.set_params(max_iter=1).fit(X, y)


def test_one_large_column_does_not_stop_the_steps_early(rng):
    X = scipy.sparse.hstack(
        [sample(rng, 6000, 2100, 0.005)[0], rng.lognormal(25, 1, (6000, 1))], "csr"
    )
    y = X @ np.append(rng.standard_normal(2100), 1e-11)
    assert_allclose(LinearRegression().fit(X, y).predict(X), y, atol=1e-6)
