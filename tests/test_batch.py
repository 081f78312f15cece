import pickle

import numpy as np
import pandas as pd
import pytest
from exact import exact_fit
from many import KINDS, assert_exact, assert_like_fit, hard
from numpy.testing import assert_allclose, assert_array_equal
from samples import LAYOUTS, ordinary

import fastols
from fastols import DroppedColumnsWarning, fit, fit_batch


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_rows", [9, 300])
@pytest.mark.parametrize("intercept", [True, False])
def test_each_problem_and_each_series_keeps_the_promise(rng, kind, n_rows, intercept):
    X, y = hard(rng, kind, 20 * n_rows)
    X, y = X.reshape(20, n_rows, 2), y.reshape(20, n_rows)
    stack, series = fit_batch(X, y, intercept=intercept), fit_batch(X[0], y.T, intercept=intercept)
    for index in (0, 15, 19):
        assert_exact(stack, index, X[index], y[index])
        assert_exact(series, index, X[0], y[index])


@pytest.mark.parametrize("shape", [(3000, 12, 1), (70, 50, 5), (3, 20_000, 2), (5, 200, 30)])
@pytest.mark.parametrize("weighting", ["none", "shared", "own"])
def test_weights_and_gaps_on_any_threads(rng, shape, weighting):
    X, y = rng.standard_normal(shape), np.ma.masked_greater(rng.standard_normal(shape[:2]), 2)
    y.mask[: len(y) // 2] = False
    weights = {"none": None, "shared": rng.random(shape[1]), "own": rng.random(shape[:2])}[
        weighting
    ]
    stack = fit_batch(X, y, weights=weights, missing="drop")
    series = fit_batch(
        X[0], y.filled(np.nan).T, weights=getattr(weights, "T", None), missing="drop"
    )
    for index in (0, len(y) - 1):
        own = weights[index] if weighting == "own" else weights
        assert_like_fit(stack, index, X[index], y[index], weights=own)
        assert_like_fit(series, index, X[0], y[index], weights=own)
    fastols.set_num_threads(5)
    assert_array_equal(fit_batch(X, y, weights=weights, missing="drop").bse, stack.bse)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(rng, layout):
    X, y, lay = rng.standard_normal((70, 20, 3)), rng.standard_normal((70, 20)), LAYOUTS[layout]
    assert_array_equal(fit_batch(lay(X), lay(y)).params, fit_batch(X, y).params)
    assert_array_equal(fit_batch(lay(X[0]), lay(y.T)).params, fit_batch(X[0], y.T).params)


def test_predictions(rng):
    X, y = hard(rng, "timestamps", 60)
    X, y = X.reshape(3, 20, 2), y.reshape(3, 20)
    fits, single = pickle.loads(pickle.dumps(fit_batch(X, y))), fit(X[1], y[1])
    assert_allclose(fits.predict(X[:, :5])[1], single.predict(X[1, :5]), atol=1e-11)
    assert_allclose(fits.predict(X[2])[:, 1], single.predict(X[2]), atol=1e-11)
    assert_allclose(fit_batch(X[1], y.T).predict(X[1])[:, 1], single.predict(X[1]), atol=1e-11)
    with pytest.raises(TypeError, match="`lag` applies only"):
        fits.predict(X, lag=1)


def test_named_series_that_each_fail_in_their_own_way():
    frame = pd.DataFrame(
        {"full": [1, 2, 4, 4], "flat": [1, None, 3, None], "bare": [None, 1, None, None]}
    )
    with pytest.warns(DroppedColumnsWarning):
        table = fit_batch(pd.DataFrame({"t": [0, 1, 0, 2]}), frame, missing="drop").to_frame()
    assert table.status.to_dict() == {"full": "ok", "flat": "dropped", "bare": "too few rows"}
    assert_allclose(table.loc["flat", ["const", "t", "nobs"]].tolist(), [2, 0, 2])
    with pytest.raises(ValueError, match=r"In series 'flat', `y` has NaN .* at row 1"):
        fit_batch([0, 1, 2, 3], frame)


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ((2, 5, 1), (5, 2), {}, r"`y` needs shape \(2, 5\)"),
        ((5, 1), (5,), {}, r"`y` needs shape \(5, m\)"),
        ((0, 5, 1), (0, 5), {}, "The batch is empty"),
        ((2, 5, 1), (2, 5), {"weights": np.ones(2)}, "`weights` must have shape"),
        (
            (2, 5, 1),
            (2, 5),
            {"weights": 1 - 2 * np.eye(2, 5, 1)[::-1]},
            "In problem 0, `weights` has the negative",
        ),
    ],
)
def test_bad_arguments(rng, X, y, options, message):
    with pytest.raises(ValueError, match=message):
        fit_batch(rng.random(X), rng.random(y), **options)


def test_fits_are_immutable(rng):
    fits = fit_batch(*ordinary(rng, 9, 1, 4))
    with pytest.raises(ValueError, match="read-only"):
        fits.coef[0] = 0
    with pytest.raises(AttributeError, match="immutable"):
        fits.params = None
    assert b"fastols._" not in pickle.dumps(fits)


def test_shared_features_keep_their_own_dtypes(rng):
    x, y = rng.standard_normal((2, 60))
    X = pd.DataFrame(
        {
            "t": rng.integers(0, 10**6, 60) + 17 * 10**17,
            "a": x.astype("f4"),
            "b": (3 * x).astype("f4"),
        }
    )
    with pytest.warns(DroppedColumnsWarning):
        fits = fit_batch(X, pd.DataFrame({10: y, 20: -y}))
    assert_like_fit(fits, 0, X, y)
    assert fits.to_frame().index.tolist() == [10, 20]


def test_a_series_that_lacks_a_heavy_row_keeps_the_digits_of_a_faint_feature(rng):
    x, y, weights = np.zeros(40), rng.normal(size=(40, 3)), np.ones(40)
    x[:6], weights[:6], y[0, 1] = 1, [1e-9, *[1e-22] * 5], np.nan
    fits = fit_batch(x, y, weights=weights, missing="drop")
    exact = exact_fit(x[1:], y[1:, 1], weights[1:])
    assert_allclose(fits.params[1], np.array(exact.params, float), atol=1e-11, rtol=0)
