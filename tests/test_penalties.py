"""Ridge, positive fits, cutoffs and singular values."""

import decimal
import pickle
from decimal import Decimal

import numpy as np
import pytest
import sklearn.linear_model as original
from exact import digits, exact_fit
from numpy.testing import assert_allclose
from samples import conditioned, ordinary, since_sklearn_1_9

from fastols import LinearRegression, Ridge

SHAPES = [(30, 4), (3000, 20), (25, 30), (12, 150)]
CUTS_DENSE = since_sklearn_1_9("ignores `tol` for a dense X")


def assert_alike(ours, theirs, X, names=("coef_", "intercept_"), tolerance=1e-9):
    ours = pickle.loads(pickle.dumps(ours))
    for name in names:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=tolerance, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=tolerance, strict=True)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("alpha", "target_shape"), [(0.7, ()), (30, (1,)), ([0.1, 5, 0.1], (3,))])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_agrees_with_the_original(rng, shape, alpha, target_shape, fit_intercept):
    (X, y), weights = ordinary(rng, *shape, *target_shape), rng.integers(0, 4, shape[0])
    theirs = original.Ridge(
        np.array(alpha) if target_shape == (3,) else alpha, fit_intercept=fit_intercept
    ).fit(X, y, weights)
    assert_alike(Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, weights), theirs, X)
    stream = Ridge(alpha, fit_intercept=fit_intercept).fit(X[:9], y[:9], weights[:9])
    assert_alike(stream.partial_fit(X[9:], y[9:], weights[9:]), theirs, X)


@pytest.mark.parametrize("n_rows", [50, 2000])
@pytest.mark.parametrize("root", [2.0**-25, 1.0, 2.0**400])
def test_ridge_against_exact_arithmetic(rng, n_rows, root):
    X, y = conditioned(rng, n_rows, 4, 1e10) * [1, 1e6, 1, 1e-3], rng.standard_normal(n_rows)
    augmented = np.block([[np.ones((n_rows, 1)), X], [np.zeros((4, 1)), root * np.eye(4)]])
    exact = exact_fit(augmented, np.r_[y, np.zeros(4)], intercept=False)
    assert digits(Ridge(root * root).fit(X, y).coef_, exact.params[1:]) >= 10


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_positive_fits_agree_with_the_original(rng, shape, fit_intercept):
    (X, y), weights = ordinary(rng, *shape, 2), rng.uniform(1, 2, shape[0])
    options = {"positive": True, "fit_intercept": fit_intercept}
    ours, theirs = (
        kind(**options).fit(X, y, weights) for kind in (LinearRegression, original.LinearRegression)
    )
    assert ours.coef_.min() == 0
    assert not hasattr(ours, "rank_")
    assert_alike(ours, theirs, X, ("coef_",) * (shape[0] > shape[1]))  # else not unique
    theirs = original.Ridge(3.0, tol=1e-12, **options).fit(X, y, weights)
    assert_alike(Ridge(3.0, **options).fit(X, y, weights), theirs, X, tolerance=1e-3)  # L-BFGS


def test_a_positive_fit_is_exact_in_any_units(rng):
    X = rng.standard_normal((200, 3)) * [1e9, 1e-9, 1] + [1e15, 0, 0]
    y = X @ [1e-9, 1e9, -1] + rng.standard_normal(200)
    model = LinearRegression(positive=True).fit(X, y)
    assert digits([model.intercept_, *model.coef_], [*exact_fit(X[:, :2], y).params, 0]) >= 12
    assert LinearRegression(positive=True).fit(X[:, 2:], y).intercept_ == pytest.approx(y.mean())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("tol", [1e-9, pytest.param(0.5, marks=CUTS_DENSE)])
def test_singular_values_and_a_cutoff(rng, shape, fit_intercept, tol):
    (X, y), weights = ordinary(rng, *shape), rng.uniform(1, 9, shape[0])
    X[:, 0], X[1] = X[:, 0] * 3, X[0]
    ours, theirs = (
        kind(fit_intercept=fit_intercept, tol=tol).fit(X, y, weights)
        for kind in (LinearRegression, original.LinearRegression)
    )
    assert_alike(ours, theirs, X, ("coef_", "intercept_", "singular_"))
    assert ours.rank_ == theirs.rank_


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", [LinearRegression, Ridge])
def test_float32_gives_float32_without_its_errors(rng, shape, kind):
    X, y = ordinary(rng, *shape)
    X = (X + 1e4).astype(np.float32)
    model, double = kind().fit(X, y), kind().fit(X.astype(float), y)
    assert model.coef_.dtype == model.intercept_.dtype == model.predict(X).dtype == np.float32
    assert_allclose(model.predict(X), double.predict(X), rtol=1e-7)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Ridge(-1), "`alpha` must be a finite number"),
        (Ridge([1, 2]), "2 penalties, but `y` has 1"),
        (Ridge(solver="magic"), "`solver` must be"),
        (Ridge(max_iter=0), "`max_iter` must be"),
        (LinearRegression(tol="tight"), "`tol` must be"),
        (LinearRegression(positive=1), "`positive` must be"),
    ],
    ids=str,
)
def test_bad_options(rng, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*ordinary(rng, 10, 2))


def test_a_penalty_is_not_taken_for_the_rounding_of_wide_float32(rng):
    X, y = (1e6 + rng.standard_normal((30, 300))).astype(np.float32), rng.standard_normal(30)
    assert_allclose(
        Ridge().fit(X, y).coef_, original.Ridge().fit(X.astype(float), y).coef_, rtol=1e-5
    )


@pytest.mark.parametrize("n_cols", [200, 300])
def test_wide_ridge_with_one_column_that_dwarfs_the_rest(rng, n_cols):
    X, y = rng.integers(-9, 9, (60, n_cols)).astype(float), rng.standard_normal(60)
    X[:, 0] *= 2.0**30
    # So large a column is all but free of the penalty, as an intercept is.
    rest = np.eye(60) - np.outer(X[:, 0], X[:, 0]) / (X[:, 0] @ X[:, 0])
    wanted = original.Ridge(fit_intercept=False).fit(rest @ X[:, 1:], rest @ y).coef_
    assert_allclose(Ridge(fit_intercept=False).fit(X, y).coef_[1:], wanted, atol=1e-11)


@pytest.mark.parametrize("shape", [(10, 130), (44, 170)])
@pytest.mark.parametrize("alpha", [2.0**-10, 2.0**-20, 2.0**-40, 2.0**-60])
def test_wide_ridge_on_rows_that_are_dependent_but_for_rounding(rng, shape, alpha):
    X, y = rng.standard_normal(shape).round(2), rng.standard_normal(shape[0])
    X[-1] = (X[0] + X[1]) / 3
    with decimal.localcontext(prec=100):  # fractions would take minutes
        rows, z = (np.vectorize(Decimal, [object])(array) for array in (X, y))
        kernel = rows @ rows.T + np.diag([Decimal(alpha)] * len(y))
        system = np.column_stack([kernel, z])
        for j in range(len(y)):
            lead = system[j] / system[j, j]
            system -= np.outer(system[:, j], lead)
            system[j] = lead
        wanted = (system[:, -1] @ rows).astype(float)
    got = Ridge(alpha, fit_intercept=False).fit(X, y).coef_
    assert np.abs(got - wanted).max() < 1e-10 * max(np.abs(wanted).max(), 1)
