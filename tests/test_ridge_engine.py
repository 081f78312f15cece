"""The ridge fits that a `Fit` holds: coefficients, plain squares and degrees of freedom."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from exact import digits
from exact_ridge import exact_ridge
from numpy.testing import assert_allclose, assert_array_equal

from fastols import Ridge
from fastols._engine.driver import extended
from fastols._engine.penalties.ridge import RidgeRegression, ridge_of_rows, ridge_of_summary
from fastols._engine.rows.evaluate import apply
from fastols._inputs.amounts import read_ridge
from fastols._inputs.problem import read


def in_units(regression, squares):
    return np.ldexp(squares, 2 * regression.exponent[regression.summary.n_terms :])


@pytest.mark.parametrize("shape", [(3, 5), (40, 4), (3000, 4), (6, 120)])
@pytest.mark.parametrize("alpha", [1e-6, 3.0, 1e9])
@pytest.mark.parametrize(("intercept", "offset"), [(True, 1e7), (True, 0.0), (False, 3.0)])
def test_rows_and_summaries_give_the_exact_statistics(rng, shape, alpha, intercept, offset):
    X = (rng.standard_normal(shape) + offset) * 10.0 ** rng.integers(-2, 3, shape[1])
    X[:, 1] = X[:, 0]
    y, weights = X[:, 0] / X[:, 0].std() + rng.standard_normal(len(X)), rng.uniform(1, 9, len(X))
    exact, rows = exact_ridge(X, y, alpha, weights, intercept), read(X, y, weights)[0]
    summary = extended(None, rows, with_sse=True)
    direct = ridge_of_rows(rows, intercept, alpha)
    coef = Ridge(alpha, fit_intercept=intercept).fit(X, y, weights).coef_
    assert digits(direct.params[0, 1:], coef, exact.tolerances) >= (11 if direct.is_wide else 17)
    for found in direct, ridge_of_summary(summary, intercept, alpha):
        assert digits(found.params[0, 1:], exact.coef, exact.tolerances) >= 10
        assert digits(found.df_effective, [exact.df], [1 + exact.df]) >= 10
        assert digits(in_units(found, found.explained), [exact.total - exact.sse]) >= 9
        least = max(exact.sse, exact.total / Fraction(10**8))
        assert digits(in_units(found, found.sse), [exact.sse], [least]) >= 10
        assert_allclose(apply(found.model(), read(X, y)[0])[:, 0], exact.residuals(X, y), atol=1e-9)


def test_a_near_perfect_fit_takes_its_sse_from_the_rows(rng):
    X = rng.standard_normal((2000, 3))
    y = X @ [1, 2, 3] + 1e-5 * rng.standard_normal(2000)
    found = ridge_of_rows(read(X, y)[0], True, 1e-3)
    assert digits(in_units(found, found.sse), [exact_ridge(X, y, 1e-3).sse]) >= 10


@pytest.mark.parametrize("shape", [(90, 3), (8, 200)])
def test_rows_with_gaps_are_left_out_and_the_state_keeps_every_bit(rng, shape):
    X, y = rng.standard_normal(shape), rng.standard_normal((shape[0], 2))
    X[0, 1] = y[1, 0] = np.nan
    found = ridge_of_rows(read(X, y, None, True)[0], True, 2.0)
    wanted = ridge_of_rows(read(X[2:], y[2:])[0], True, 2.0)
    again = RidgeRegression.from_state(
        found.summary, True, pickle.loads(pickle.dumps(found.to_state()))
    )
    assert (found.n_rows, found.n_missing) == (shape[0] - 2, 2)
    assert_allclose(in_units(found, found.sse), in_units(wanted, wanted.sse), rtol=1e-10)
    for name in "params", "df_effective":
        assert_allclose(getattr(found, name), getattr(wanted, name), rtol=1e-10)
        assert_array_equal(getattr(again, name), getattr(found, name))


@pytest.mark.parametrize("ridge", [-1, np.nan, np.inf, 10**400, "1", None, True, [1.0]])
def test_a_bad_penalty_is_refused(ridge):
    with pytest.raises(ValueError, match="`ridge` must be a finite number, 0 or more"):
        read_ridge(ridge)
