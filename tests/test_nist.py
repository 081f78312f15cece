"""The 11 linear regression sets of the NIST Statistical Reference Datasets."""

import functools
from fractions import Fraction

import nist
import numpy as np
import pytest
from exact import assert_keeps_promise, correct_digits, digits, exact_fit

import fastols


def test_coefficients_and_errors(nist_problem):
    X = nist_problem.X
    y = nist_problem.y
    intercept = nist_problem.intercept
    published = nist_problem.exact
    fit = fastols.fit(X, y, intercept=intercept)
    exact = exact_fit(X, y, None, intercept)
    wanted = 11 if nist_problem.name == "Filip" else 13
    assert digits(list(map(float, exact.params)), published["coef"]) >= 15  # the judge is sound
    assert digits(fit.params, published["coef"]) >= wanted
    assert_keeps_promise(fit, exact)
    if nist_problem.name not in nist.PERFECT:
        assert digits(fit.bse, published["se"]) >= wanted
    assert digits(fit.rsquared, published["r2"]) >= wanted


def test_polyfit_gives_the_certified_values(nist_problem):
    if nist_problem.name == "Longley" or not nist_problem.intercept:
        pytest.skip("not a full polynomial")
    coef = fastols.polyfit(nist_problem.x, nist_problem.y, nist.DEGREES[nist_problem.name])
    assert digits(coef[::-1], nist_problem.certified) >= (
        11 if nist_problem.name == "Filip" else 13
    )


@pytest.mark.parametrize("arrangement", ["tiled", "sorted"])
def test_rows_repeated_to_a_million(nist_problem, arrangement):
    X, y, intercept = nist_problem.X, nist_problem.y, nist_problem.intercept
    repeats = 1_000_000 // len(y) + 1
    rows = (
        np.tile(np.arange(len(y)), repeats)
        if arrangement == "tiled"
        else np.repeat(np.arange(len(y)), repeats)
    )
    exact = exact_fit(X, y, np.full(len(y), Fraction(repeats)), intercept)
    exact.df = len(rows) - len(exact.params)
    assert_keeps_promise(fastols.fit(X[rows], y[rows], intercept=intercept), exact)


@pytest.mark.parametrize("way", ["row by row", "random cuts", "merged in random order"])
@pytest.mark.parametrize("repeats", [1, 40])
def test_streams(nist_problem, rng, way, repeats):
    X, y = np.tile(nist_problem.X, (repeats, 1)), np.tile(nist_problem.y, repeats)
    cuts = range(1, len(y)) if way == "row by row" else np.sort(rng.integers(0, len(y), 6))
    batches = np.split(np.arange(len(y)), cuts)
    if way == "merged in random order":
        parts = [
            fastols.Moments().update(X[batches[i]], y[batches[i]])
            for i in rng.permutation(len(batches))
        ]
        moments = functools.reduce(fastols.Moments.merge, parts)
    else:
        moments = functools.reduce(
            lambda so_far, rows: so_far.update(X[rows], y[rows]), batches, fastols.Moments()
        )
    assert_keeps_promise(
        moments.fit(intercept=nist_problem.intercept), exact_fit(X, y, None, nist_problem.intercept)
    )


def test_the_estimator(nist_problem):
    X, y, intercept = nist_problem.X, nist_problem.y, nist_problem.intercept
    model = fastols.LinearRegression(fit_intercept=intercept).fit(X, y)
    assert (
        correct_digits(
            np.r_[model.intercept_, model.coef_][not intercept :], exact_fit(X, y, None, intercept)
        )
        >= 11
    )
