"""`Moments.scatter`, `Moments.score` and penalties, from which a search over a stream is made."""

import numpy as np
import pandas as pd
import pytest
from exact import digits
from exact_ridge import exact_ridge
from sklearn.linear_model import Lasso
from sklearn.metrics import r2_score

import fastols
from fastols import Moments


def test_scatter_is_centred_and_weighted_whatever_the_offset(rng):
    rows, weights = rng.integers(-99, 99, (50, 5)) * 1.0, rng.random(50)
    far = rows + 1e12
    scatter = Moments(ridge=3).update(far[:, :3], far[:, 3:], weights).scatter
    wanted = np.cov(rows.T, aweights=weights, ddof=0) * weights.sum()
    wanted[3, 4] = wanted[4, 3] = np.nan
    assert scatter == pytest.approx(wanted, rel=1e-12, nan_ok=True)


@pytest.mark.parametrize("n_rows", [3, 200])
def test_a_penalty_keeps_ten_digits_and_may_be_given_to_fit(rng, n_rows):
    X, y = 1e8 + rng.normal(size=(n_rows, 5)), rng.normal(size=n_rows)
    X[:, 4] = X[:, 0]
    exact = exact_ridge(X, y, 0.01)
    halves = (Moments(ridge=0.01).update(X[rows], y[rows]) for rows in (slice(2), slice(2, None)))
    fit = Moments.merge(*halves).fit()
    assert digits(fit.coef, exact.coef, exact.tolerances) >= 10
    assert Moments(ridge=9).update(X, y).fit(ridge=0.01).coef == pytest.approx(fit.coef, rel=1e-9)


def test_score_is_r2_of_any_fit_on_other_rows(rng):
    X = pd.DataFrame(1e3 + rng.normal(size=(200, 3)), columns=[*"abc"])
    y, weights = X @ [1, 2, 0] + rng.normal(size=200), rng.random(100)
    train = Moments().update(X[:100], y[:100])
    test = Moments().update(X[100:][[*"cba"]], y[100:], weights)
    fits = [train.fit(), train.fit(["b"]), train.fit(intercept=False), train.fit(ridge=50)]
    fits += [fastols.fit(X, -9 * y), Lasso(0.1).fit(X, y)]
    fits += [fastols.fit_formula("y ~ c + a", X.assign(y=y))]
    for fit in fits:
        wanted = r2_score(y[100:], fit.predict(X[100:]), sample_weight=weights)
        assert test.score(fit) == pytest.approx(wanted, rel=1e-9)


def test_score_without_names_and_for_several_targets(rng):
    X, Y = rng.normal(size=(60, 3)), rng.normal(size=(60, 2))
    Y[30:, 1] = 4
    test, fit = Moments().update(X[30:], Y[30:]), Moments().update(X, Y).fit([2, 0])
    wanted = r2_score(Y[30:, 0], fit.predict(X[30:, [2, 0]])[:, 0])
    assert test.score(fit) == pytest.approx([wanted, np.nan], nan_ok=True)
    with pytest.raises(ValueError, match=r"has 2 feature\(s\), which without names"):
        test.score(fastols.fit(X[:, :2], Y))
    with pytest.raises(ValueError, match=r"has 1 target\(s\)"):
        test.score(fastols.fit(X, Y[:, 0]))
    with pytest.raises(TypeError, match="must be a Fit"):
        test.score([1, 2, 3])


def test_score_allows_for_other_levels_and_codings(rng):
    data = pd.DataFrame({"y": rng.random(60), "x": rng.random(60), "g": [*"abc"] * 20})
    held_out = data[data.g != "a"]
    test = Moments(formula="y ~ x * g").update(held_out)
    for formula in ("y ~ x * g", "y ~ g - 1", "y ~ x:g"):
        fit = fastols.fit_formula(formula, data)
        assert test.score(fit) == pytest.approx(r2_score(held_out.y, fit.predict(held_out)))
    with pytest.raises(ValueError, match="value 'c' here, which is not one of the fit's levels"):
        test.score(fastols.fit_formula("y ~ g", data[data.g != "c"]))
    with pytest.raises(ValueError, match="terms that this summary's"):
        test.score(fastols.fit_formula("y ~ np.log(x)", data))
    with pytest.raises(ValueError, match=r"lacks \['x'\]"):
        test.score(fastols.fit_formula("x ~ g", data))
