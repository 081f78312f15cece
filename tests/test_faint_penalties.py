"""Ridge keeps ten digits with dependent rows or columns, however small its penalty."""

import numpy as np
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
