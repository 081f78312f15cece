"""Many targets that share one X, and stacks that are summed with a lane for each problem."""

import pickle
import warnings

import numpy as np
import polars as pl
import pytest
from exact import digits
from many import KINDS, STATISTICS, assert_exact, hard
from numpy.testing import assert_allclose, assert_array_equal
from sandwich import exact_errors

import fastols
from fastols import DroppedColumnsWarning, fit, fit_batch, fit_rolling

MANY = 2500  # targets, which make several bands
SOME = [0, 1, 833, 1249, 1250, MANY - 1]


def problem(rng, n_rows, n_cols, n_targets):
    X = rng.standard_normal((n_rows, n_cols))
    noise = rng.standard_normal((n_rows, n_targets)) * (1 + np.abs(X[:, :1]))
    return X, (X @ rng.standard_normal((n_cols, n_targets)) + noise) * rng.uniform(1, 99, n_targets)


@pytest.mark.parametrize("cov", [None, "HC1", "HC3", "HAC"])
@pytest.mark.parametrize(("n_rows", "n_cols"), [(20, 1), (60, 4), (300, 9)])
@pytest.mark.parametrize("plain", [True, False])
def test_each_of_many_targets_has_the_fit_that_it_has_alone(rng, cov, n_rows, n_cols, plain):
    X, Y = problem(rng, n_rows, n_cols, MANY)
    options = {"cov": cov} | ({} if plain else {"weights": rng.random(n_rows), "intercept": False})
    together = fit(X, Y, **options)
    contrasts = rng.standard_normal((min(3, n_cols), len(together.names)))

    def read(result):
        one, all_ = result.wald_test(contrasts[0]), result.wald_test(contrasts)
        statistics = result.params, result.bse, result.rsquared, result.cov_params()
        return *statistics, one.fvalue, one.pvalue, all_.fvalue, result.predict(X).T

    ours, saved = read(together), pickle.loads(pickle.dumps(together))
    for target in SOME:
        for got, expected in zip(ours, read(fit(X, Y[:, target], **options)), strict=True):
            assert_allclose(got[target], expected, rtol=1e-8)
    assert_array_equal(saved.params, together.params)
    assert_array_equal(saved.bse, together.bse)
    fastols.set_num_threads(1)
    assert_array_equal(fit(X, Y, **options).bse, together.bse)


@pytest.mark.parametrize("hardness", ["offset", "collinear", "uneven noise"])
def test_robust_errors_of_many_targets_against_exact_arithmetic(rng, hardness):
    X, Y = problem(rng, 90, 2, MANY)
    if hardness == "offset":
        X, Y = X + 1.7e12, Y + 1e9
    elif hardness == "collinear":
        X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    else:
        X = np.arange(90) % 2
        Y[:, -1] = rng.standard_normal(90) * np.where(X, 1, 1e-7)
    errors = fit(X, Y, cov="HC3").bse[-1]
    assert digits(errors, exact_errors(X, Y[:, -1], cov="HC3")) >= 7


def test_one_odd_target_among_many_is_treated_as_it_is_alone(rng):
    X, Y = problem(rng, 100, 3, MANY)
    X[:, 2] = np.arange(100) == 7  # a row of leverage 1
    Y[:, 5], Y[:, 2000], Y[:, -1] = 4.0, Y[:, 2000] * 1e-200, X[:, 0] + 1e-9 * Y[:, -1]
    together = fit(X, Y, cov="HC3")
    for target in (0, 5, 2000, -1):
        alone = fit(X, Y[:, target], cov="HC3")
        assert_allclose(together.params[target], alone.params, rtol=1e-6)
        assert_allclose(together.bse[target], alone.bse, rtol=1e-6)


def test_many_targets_name_a_bad_value_and_drop_a_dependent_column(rng):
    X, Y = problem(rng, 100, 3, MANY)
    with pytest.warns(DroppedColumnsWarning):
        assert fit(X[:, [0, 1, 0]], Y).dropped == ("x3",)
    Y[90, 3], Y[40, 2400] = np.inf, np.inf
    with pytest.raises(ValueError, match=r"row 40\b"):
        fit(X, Y)


def assert_rolls_as_alone(X, Y, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        together = fit_rolling(X, Y, *arguments, **options)
        saved = pickle.loads(pickle.dumps(fit_rolling(X, Y, *arguments, **options)))
        for target in range(Y.shape[1]):
            alone = fit_rolling(X, Y[:, target], *arguments, **options)
            assert_array_equal(together.status[:, target], alone.status)
            sound = alone.df_resid > 2
            assert_array_equal(together.nobs[:, target].round(9), alone.nobs.round(9))
            assert_array_equal(together.n_missing[:, target], alone.n_missing)
            assert_array_equal(np.isnan(together.params[:, target]), np.isnan(alone.params))
            for name in STATISTICS.split():
                got, expected = getattr(together, name)[sound, target], getattr(alone, name)[sound]
                assert_allclose(got, expected, rtol=1e-7, atol=1e-9, err_msg=name)
    assert_array_equal(saved.bse, together.bse)


@pytest.mark.parametrize("window", [12, 250, 600, None])
@pytest.mark.parametrize(("n_cols", "weighted"), [(1, False), (3, True), (6, False)])
@pytest.mark.parametrize("min_rows", [None, 10])
def test_rolling_targets_keep_their_own_gaps(rng, window, n_cols, weighted, min_rows):
    X, Y = problem(rng, 1500, n_cols, 19)
    Y[:400, 0] = Y[1000:, 1] = Y[:, 2] = Y[700, 3] = Y[::9, 17] = X[1400, 0] = np.nan
    Y[:, 4], Y[:, 5], Y[300, 6] = 3.0, Y[:, 5] + 1e9, 1e12
    weights = rng.integers(0, 4, 1500) if weighted else None
    options = {"weight_kind": "frequency", "intercept": n_cols != 6, "missing": "drop"}
    assert_rolls_as_alone(X, Y, window, min_rows=min_rows, weights=weights, **options)


def test_rolling_targets_in_groups_and_in_time(rng):
    X, Y = problem(rng, 900, 2, 5)
    keys, Y[:200, 1], X[300:500, 1] = rng.integers(0, 3, 900) * 1.0, np.nan, 1.0
    keys[5] = np.nan
    assert_rolls_as_alone(X, Y, 40, times=np.arange(900) // 3, groups=keys, missing="drop")


def test_rolling_targets_may_be_columns_of_any_types_with_nulls(rng):
    X, Y = problem(rng, 300, 2, 40)
    Y, kinds = Y.round(), [pl.Float64, pl.Float32, pl.Int32]
    Y[:90, 17] = Y[200, 39] = np.nan
    frame = pl.DataFrame(Y).fill_nan(None)
    frame = frame.cast({name: kinds[j % 3] for j, name in enumerate(frame.columns)})
    expected = fit_rolling(X, Y, 30, missing="drop").params
    for given in (frame, np.ma.masked_invalid(Y)):
        assert_allclose(fit_rolling(X, given, 30, missing="drop").params, expected, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("window", [30, 300])
def test_each_shared_window_keeps_the_promise(rng, kind, window):
    X, y = hard(rng, kind, 700)
    fits = fit_rolling(X, np.c_[y[::-1], y, y, -y, y], window)
    for row in (window - 1, window + 17, 699):
        assert_exact(fits, (row, 1), X[row + 1 - window : row + 1], y[row + 1 - window : row + 1])


def test_shared_windows_do_not_depend_on_the_threads_and_name_a_bad_value(rng):
    X, Y = problem(rng, 20_000, 2, 35)
    Y[3000:9000, 20] = np.nan
    results = []
    for n_threads in (1, 3):
        fastols.set_num_threads(n_threads)
        results.append(fit_rolling(X, Y, 300, min_rows=50, missing="drop").tvalues)
    assert_array_equal(*results)
    with pytest.raises(ValueError, match=r"row 3,?000\b"):
        fit_rolling(X, Y, 300)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_rows", "n_cols"), [(9, 2), (50, 5), (128, 12)])
def test_each_problem_of_a_long_stack_keeps_the_promise(rng, kind, n_rows, n_cols):
    X, y = map(np.stack, zip(*(hard(rng, kind, n_rows, n_cols) for _ in range(75)), strict=True))
    fits = fit_batch(X, y)
    for index in (3, 74):
        assert_exact(fits, index, X[index], y[index])


def test_a_long_stack_names_a_masked_cell(rng):
    X, y = np.ma.array(rng.random((99, 10, 2))), rng.random((99, 10))
    X[70, 4, 1] = np.ma.masked
    with pytest.raises(ValueError, match="In problem 70"):
        fit_batch(X, y)
