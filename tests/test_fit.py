"""`fit` and the statistics of a `Fit`."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.stats
from exact import assert_keeps_promise, correct_digits, digits, exact_fit
from numpy.testing import assert_allclose, assert_array_equal
from samples import ordinary

import fastols

STATISTICS = [
    "params",
    "bse",
    "tvalues",
    "pvalues",
    "ssr",
    "ess",
    "centered_tss",
    "uncentered_tss",
    "mse",
    "scale",
    "sigma",
    "rsquared",
    "rsquared_adj",
    "fvalue",
    "f_pvalue",
    "digits",
]


@pytest.mark.parametrize("n_rows", [30, 500, 60_000])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_statistics_match_their_definitions(rng, n_rows, intercept, weighted):
    X, y = ordinary(rng, n_rows, 3)
    y += np.sqrt(n_rows) * rng.standard_normal(n_rows)  # so that the p-values are not all zero
    weights = rng.uniform(0.1, 9, n_rows) if weighted else None
    fit = fastols.fit(X, y, weights=weights, intercept=intercept)
    exact = exact_fit(X, y, weights, intercept)

    assert_keeps_promise(fit, exact)
    raw = sum(
        Fraction(w) * Fraction(v) ** 2
        for w, v in zip(weights if weighted else [1] * n_rows, y, strict=True)
    )
    total, scale = exact.sst if intercept else raw, exact.sse / exact.df
    wanted = {
        "ssr": exact.sse,
        "centered_tss": exact.sst,
        "uncentered_tss": raw,
        "ess": total - exact.sse,
        "mse": exact.sse / n_rows,
        "scale": scale,
        "rsquared": 1 - exact.sse / total,
        "fvalue": (total - exact.sse) / 3 / scale,
    }
    assert digits([getattr(fit, name) for name in wanted], wanted.values()) >= 11
    assert fit.rsquared_adj == pytest.approx(
        float(1 - scale / total * (n_rows - intercept)), abs=1e-14
    )
    assert_allclose(fit.cov_params(), float(scale) * np.array(exact.inverse, float), rtol=1e-9)
    t, bse = scipy.stats.t(exact.df), np.array(exact.bse, float)
    assert_allclose(fit.pvalues, 2 * t.sf(abs(fit.params / bse)), rtol=1e-9)
    assert_allclose(
        fit.conf_int(0.1), fit.params[:, None] + np.outer(bse, t.interval(0.9)), rtol=1e-9
    )
    assert fit.f_pvalue == pytest.approx(
        scipy.stats.f.sf(float(wanted["fvalue"]), 3, exact.df), rel=1e-9
    )
    assert (fit.nobs, fit.rank, fit.df_model, fit.dropped, fit.n_missing) == (
        n_rows,
        3 + intercept,
        3,
        (),
        0,
    )


def centred_sum(a, b):
    a, b = list(map(Fraction, a)), list(map(Fraction, b))
    return sum(u * v for u, v in zip(a, b, strict=True)) - sum(a) * sum(b) / len(a)


@pytest.mark.parametrize("n_rows", [20, 300, 20_003])
def test_one_feature_agrees_with_the_closed_form(rng, n_rows):
    X, y = ordinary(rng, n_rows, 1)
    x = X[:, 0]
    slope = centred_sum(x, y) / centred_sum(x, x)
    intercept = (sum(map(Fraction, y)) - slope * sum(map(Fraction, x))) / n_rows
    for given in (x, X, np.repeat(x, 2)[::2]):  # the strided x cannot take the kernel for lines
        assert digits(fastols.fit(given, y).params, [intercept, slope]) >= 13


@pytest.mark.parametrize("n_rows", [20, 300])
def test_two_features_agree_with_the_closed_form(rng, n_rows):
    X, y = ordinary(rng, n_rows, 2)
    a, b = X.T
    aa, ab, bb, ay, by = (centred_sum(*pair) for pair in [(a, a), (a, b), (b, b), (a, y), (b, y)])
    slopes = [(bb * ay - ab * by) / (aa * bb - ab**2), (aa * by - ab * ay) / (aa * bb - ab**2)]
    assert digits(fastols.fit(X, y).coef, slopes) >= 13


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "g", "O"]
)
def test_dtypes_over_their_whole_range(rng, dtype, order):
    if np.dtype(dtype).kind in "iu":
        X = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (101, 3), dtype, endpoint=True)
    else:
        X = (rng.integers(0, 4, (101, 3)) / 4).astype(dtype)
    y = rng.standard_normal(101)
    assert_keeps_promise(fastols.fit(np.asarray(X, order=order), y), exact_fit(X, y))


@pytest.mark.parametrize("n_rows", [40, 5000])
def test_integers_too_long_for_a_float_keep_every_digit(rng, n_rows):
    nanoseconds = 1_700_000_000_000_000_000 + rng.integers(0, 10**6, n_rows)
    y = (nanoseconds - nanoseconds[0]) / 1e5 + rng.standard_normal(n_rows)
    fit = fastols.fit(nanoseconds, y)
    assert_keeps_promise(fit, exact_fit(nanoseconds, y))
    assert abs(fit.residuals(nanoseconds, y).mean()) < 1e-12


@pytest.mark.parametrize("n_rows", [30, 3000])
def test_each_of_several_targets_has_the_statistics_of_its_own_fit(rng, n_rows):
    X, Y = ordinary(rng, n_rows, 4, 3)
    together = fastols.fit(X, Y)
    assert (together.coef.shape, together.intercept.shape, together.predict(X).shape) == (
        (3, 4),
        (3,),
        Y.shape,
    )
    for target, y in enumerate(Y.T):
        alone = fastols.fit(X, y)
        for name in STATISTICS:
            assert_allclose(
                getattr(together, name)[target], getattr(alone, name), rtol=1e-9, err_msg=name
            )
        assert_allclose(together.conf_int()[target], alone.conf_int())
        assert_allclose(together.cov_params()[target], alone.cov_params())


@pytest.mark.parametrize("n_rows", [200, 300_000])
@pytest.mark.parametrize("noise", [0, 1e-12, 1e-6])
@pytest.mark.parametrize("intercept", [True, False])
def test_near_perfect_fits_get_their_errors_from_the_residuals(rng, n_rows, noise, intercept):
    X = 1e4 + rng.standard_normal((n_rows, 2))
    y, weights = X @ [2.0, -3.0] + noise * rng.standard_normal(n_rows), rng.uniform(1, 2, n_rows)
    assert_keeps_promise(
        fastols.fit(X, y, weights=weights, intercept=intercept), exact_fit(X, y, weights, intercept)
    )


def test_predictions_do_not_cancel_at_a_large_offset():
    x = 1.7e15 + np.arange(200)
    assert_allclose(fastols.fit(x, np.arange(200) / 3).predict(x), np.arange(200) / 3, atol=1e-13)


def test_threaded_predictions(rng):
    X, y = ordinary(rng, 300_001, 4)
    fit = fastols.fit(X, y)
    assert_allclose(fit.predict(X), X @ fit.coef + fit.intercept, atol=1e-13)


def test_predict_gives_nan_only_for_rows_with_a_gap(rng):
    fit = fastols.fit(*ordinary(rng, 50, 2))
    assert_array_equal(np.isnan(fit.predict([[1, 2], [np.nan, 2], [3, 4]])), [False, True, False])
    assert fit.predict(np.empty((0, 2))).shape == (0,)


@pytest.mark.parametrize("n_rows", [40, 700, 200_000])
@pytest.mark.parametrize("weighted", [True, False])
def test_dropping_rows_equals_removing_them(rng, n_rows, weighted):
    X, y = ordinary(rng, n_rows, 3)
    weights = rng.uniform(1, 2, n_rows) if weighted else np.ones(n_rows)
    X[: n_rows // 2, 1], y[-1], X[-3, 2] = np.nan, np.nan, np.nan
    weights[-5] = np.nan if weighted else 1
    whole = np.isfinite(X.sum(axis=1) + y + weights)
    fit = fastols.fit(X + 1e6, y, weights=weights if weighted else None, missing="drop")
    assert_keeps_promise(fit, exact_fit(X[whole] + 1e6, y[whole], weights[whole]))
    assert fit.n_missing == (~whole).sum()
    assert f"Left out {fit.n_missing:,} row(s)" in fit.summary()


@pytest.mark.parametrize("n_rows", [40, 700])
def test_rows_of_zero_weight_do_not_count_whatever_they_hold(rng, n_rows):
    X, y = ordinary(rng, n_rows, 2)
    weights = np.r_[0.0, 0.0, np.ones(n_rows - 2)]
    X, y = X * 1e-150, y
    X[0], y[1] = 1e300, -1e300
    assert_keeps_promise(fastols.fit(X, y, weights=weights), exact_fit(X[2:], y[2:]))


def test_a_fit_is_immutable(rng):
    fit = fastols.fit(*ordinary(rng, 50, 2))
    with pytest.raises(AttributeError, match="immutable"):
        fit.ssr = 0
    for array in (fit.coef, fit.params, fit.bse):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize(("n_rows", "noise"), [(30, 1), (100_000, 1), (100_000, 1e-9)])
def test_a_pickled_fit_is_small_and_the_same(rng, n_rows, noise):
    X, y = ordinary(rng, n_rows, 3)
    fit = fastols.fit(X, X.sum(axis=1) + noise * y)
    saved = pickle.dumps(fit)
    assert len(saved) < 2000
    assert b"fastols._" not in saved  # private modules may move
    for name in STATISTICS:
        assert_array_equal(getattr(pickle.loads(saved), name), getattr(fit, name), err_msg=name)


def test_summary_reads_as_a_table():
    text = fastols.fit({"dose": [1, 2, 3, 4]}, {"response": [3, 5, 8, 9]}).summary()
    lines = [" ".join(line.split()) for line in repr(text).splitlines()]
    assert lines[0] == "Least squares fit of response"
    assert "Observations 4 R-squared 0.9692" in lines
    assert "SSE 0.7 P(>F) 0.0155" in lines
    assert "dose 2.1 0.264575 7.937 0.0155 0.961625 3.23837" in lines


def test_lists_and_scalar_weights():
    fit = fastols.fit([[1], [2], [3], [4]], (3, 5, 8, 9), weights=2)
    assert correct_digits(fit.params, exact_fit(np.arange(1, 5), [3, 5, 8, 9])) >= 15
    assert fit.ssr == pytest.approx(1.4)


@pytest.mark.parametrize("n_cols", range(7, 18))
def test_predictions_do_not_depend_on_the_layout(rng, n_cols):
    X, y = ordinary(rng, 1003, n_cols + 1)
    X, result = X[:, 1:] + 1e9, fastols.fit(X[:, 1:] + 1e9, y)
    X[500, -1] = np.nan
    wanted = result.predict(np.asfortranarray(X))
    for rows in (X, np.hstack([X, X])[:, :n_cols], X[::-1].copy()[::-1]):
        assert_allclose(result.predict(rows), wanted, atol=1e-12)
