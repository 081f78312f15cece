import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exact import correct_digits, exact_fit
from many import KINDS, assert_exact, assert_like_fit, hard
from numpy.testing import assert_allclose, assert_array_equal
from samples import ordinary

import fastols
from fastols import DroppedColumnsWarning, Moments, fit, fit_rolling


def last(row, window):
    return slice(max(row + 1 - (window or row + 1), 0), row + 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("window", [7, 256, 600, None])
@pytest.mark.parametrize("intercept", [True, False])
def test_each_window_keeps_the_promise(rng, kind, window, intercept):
    X, y = hard(rng, kind, 1400)
    fits = fit_rolling(X, y, window, intercept=intercept, min_rows=5)
    for row in (4, 255, 256, 599, 600, 855, 1199, 1200, 1399):
        assert_exact(fits, row, X[last(row, window)], y[last(row, window)])


@pytest.mark.parametrize("window", [1, 2, 9, 16, 255, 257, 258, 513, 700, 5000])
@pytest.mark.parametrize("noise", [1, 1e-8])
def test_every_window_has_just_its_own_rows(rng, window, noise):
    x = rng.uniform(1, 2, 2100)
    y = x + noise * rng.standard_normal(2100)
    fits = fit_rolling(x, y, window, intercept=False, min_rows=1)
    windows = [last(row, window) for row in range(2100)]
    assert_allclose(
        fits.coef[:, 0], [x[at] @ y[at] / (x[at] @ x[at]) for at in windows], atol=1e-14, rtol=0
    )
    assert_array_equal(fits.nobs, np.minimum(np.arange(1, 2101), window))


@pytest.mark.parametrize(("window", "n_cols"), [(30, 2), (900, 2), (None, 1), (150, 30)])
@pytest.mark.parametrize("weight_kind", ["precision", "frequency"])
def test_weights_and_gaps_on_any_threads(rng, window, n_cols, weight_kind):
    n_rows = 40_000 // n_cols
    (X, y), weights = ordinary(rng, n_rows, n_cols), rng.integers(0, 9, n_rows) * 1.0
    X[::7, 0], weights[::31], y[1000:1005] = np.nan, np.nan, np.nan
    options = {"weights": weights, "weight_kind": weight_kind, "missing": "drop", "min_rows": 3}
    fits = fit_rolling(X, y, window, **options)
    for row in [*rng.integers(200, n_rows, 8), 1004]:
        at = last(row, window)
        assert_like_fit(fits, row, X[at], y[at], weights=weights[at], weight_kind=weight_kind)
    fastols.set_num_threads(5)
    assert_array_equal(fit_rolling(X, y, window, **options).params, fits.params)


@pytest.mark.parametrize("window", [10, 300])
@pytest.mark.parametrize("spoiler", [1e12, 1e200, np.nan])
@pytest.mark.parametrize("noise", [0, 1])
def test_an_outlier_or_a_gap_leaves_no_trace(rng, window, spoiler, noise):
    x = rng.standard_normal(5 * window)
    y = 5 * x - 1 + noise * rng.standard_normal(len(x))
    clean = fit_rolling(x, y, window)
    for row in (window + 5, 2 * window):
        spoiled = np.where(np.arange(len(x)) == row, spoiler, x)
        fits, touched = fit_rolling(spoiled, y, window, missing="drop"), np.r_[row : row + window]
        assert_allclose(
            np.delete(fits.params, touched, 0), np.delete(clean.params, touched, 0), rtol=1e-12
        )
        assert np.isnan(fits.params[touched]).all() == np.isnan(spoiler)


def test_warm_up_rows_and_min_rows():
    x, y = np.arange(1.0, 7), np.array([2, 4, np.nan, 8, 10, 12])
    assert_allclose(fit_rolling(x, 2 * x, 2, intercept=False).coef[:, 0], [np.nan, 2, 2, 2, 2, 2])
    fits = fit_rolling(x, y, 3, min_rows=2, missing="drop")
    assert (fits.nobs.tolist(), fits.n_missing.tolist()) == ([1, 2, 2, 2, 2, 3], [0, 0, 1, 1, 1, 0])
    assert fits.status.tolist() == ["too few rows"] + ["ok"] * 5


def test_a_window_in_which_a_feature_is_constant_drops_it(rng):
    X, y = ordinary(rng, 100, 2)
    X[40:60, 0] = 0.1
    with pytest.warns(DroppedColumnsWarning, match="11 of the fits"):
        fits = fit_rolling(X, y, 10)
    assert np.flatnonzero(fits.dropped[:, 0]).tolist() == list(range(49, 60))
    assert_like_fit(fits, 55, X[46:56], y[46:56])


@pytest.mark.parametrize("days", [3, 400])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("noise", [1, 1e-6])
def test_windows_of_time_with_ties(rng, days, grouped, noise):
    x, groups = rng.standard_normal(3000), rng.integers(0, 1 + 2 * grouped, 3000)
    y, times = x + noise * rng.standard_normal(3000), (rng.random(3000) < 0.2).cumsum()
    times[2000:] += 900
    fits = fit_rolling(
        x, y, f"{days}d", times=times.astype("M8[D]"), groups=groups if grouped else None
    )
    inside = (
        (groups[:, None] == groups) & (times <= times[:, None]) & (times > times[:, None] - days)
    )
    assert_array_equal(fits.nobs, inside.sum(axis=1))
    for row in np.flatnonzero(fits.nobs > 3)[::150]:
        assert_exact(fits, row, x[inside[row]], y[inside[row]])


HOURS = np.datetime64("2024-03-30T00") + np.arange(0, 200, 5)


@pytest.mark.parametrize(
    ("times", "window"),
    [
        (HOURS, "1d2h30m"),
        (HOURS.astype("M8[ns]"), np.timedelta64(30, "h")),
        (pd.DatetimeIndex(HOURS, tz="UTC").tz_convert("Europe/Berlin"), pd.Timedelta("26h")),
        (pd.Series(HOURS).dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"), "1.1D"),
        (pl.Series(HOURS.astype("M8[ms]")), datetime.timedelta(hours=30)),
        (HOURS.astype("M8[s]").tolist(), "1501min"),
        (np.arange(-20, 20) / 2, 3),
        (np.arange(40), 5.5),
    ],
)
def test_any_kind_of_time(rng, times, window):
    X, y = ordinary(rng, 40, 1)
    assert_allclose(
        fit_rolling(X, y, window, times=times).params[5:], fit_rolling(X, y, 6).params[5:]
    )


def test_a_pandas_index_gives_the_times_and_labels_the_fits(rng):
    frame = pd.DataFrame(
        rng.standard_normal((40, 2)), pd.DatetimeIndex(HOURS, name="at"), ["x", "y"]
    )
    table = pickle.loads(pickle.dumps(fit_rolling(frame[["x"]], frame.y, "30h"))).to_frame()
    wanted = frame.x.rolling("30h").cov(frame.y) / frame.x.rolling("30h").var()
    pd.testing.assert_series_equal(table.x, wanted, check_names=False)


@pytest.mark.parametrize("window", [5, None])
def test_interleaved_groups_follow_the_order_of_the_input(rng, window):
    (X, y), groups = ordinary(rng, 30_000, 2, 2), rng.choice([1, 2, 3, np.nan], 30_000)
    fits = fit_rolling(X, y, window, groups=groups, missing="drop")
    alone = fit_rolling(X[groups == 2], y[groups == 2, 1], window)
    assert_allclose(fits.bse[groups == 2, 1], alone.bse, rtol=1e-9)
    assert_allclose(
        fits.predict(X, lag=2)[groups == 2, 1], alone.predict(X[groups == 2], lag=2), atol=1e-9
    )
    assert np.isnan(fits.params[np.isnan(groups)]).all()
    assert set(fits.nobs[np.isnan(groups), 0]) == {0}


@pytest.mark.parametrize("kind", ["ordinary", "prices", "timestamps", "collinear", "tight"])
@pytest.mark.parametrize("halflife", [2, 90.5])
def test_fading_rows_keep_the_promise(rng, kind, halflife):
    X, y = hard(rng, kind, 3000)
    fits = fit_rolling(X, y, halflife=halflife)
    for row in (9, 64, 700, 2999):
        at = last(row, int(100 * halflife))  # the rest weigh nothing
        weights = 0.5 ** (np.arange(at.stop - at.start)[::-1] / halflife)
        assert correct_digits(fits.params[row], exact_fit(X[at], y[at], weights)) >= 10


@pytest.mark.filterwarnings("ignore::fastols.DroppedColumnsWarning")  # just after the long pause
@pytest.mark.parametrize("weight_kind", ["precision", "frequency"])
def test_fading_rows_equal_a_stream_that_decays(rng, weight_kind):
    (X, y), weights, times = (
        ordinary(rng, 900, 2),
        rng.integers(0, 4, 900),
        rng.integers(1, 4, 900).cumsum(),
    )
    y[::9], groups, options = (
        np.nan,
        np.arange(900) % 2,
        {"weight_kind": weight_kind, "missing": "drop"},
    )
    times[600:] += 10**7
    fits = fit_rolling(
        X, y, halflife="40s", times=times.astype("M8[s]"), groups=groups, weights=weights, **options
    )
    stream = Moments(**options)
    for row in range(1, 900, 2):
        stream.decay(0.5 ** ((times[row] - times[max(row - 2, 1)]) / 40))
        stream.update(X[row], y[row], weights[row])
        if row % 100 == 99:
            for name in ("params", "bse", "nobs", "ssr", "rsquared", "llf"):
                assert_allclose(getattr(fits, name)[row], getattr(stream.fit(), name), rtol=1e-9)


def test_a_lagged_prediction_never_looks_ahead(rng):
    (X, y), times = ordinary(rng, 60, 1), np.arange(60) // 3
    assert_allclose(
        fit_rolling(X, y, 9).predict(X, lag=1)[20], fit(X[11:20], y[11:20]).predict(X[20])
    )
    before = fit_rolling(X, y, 4, times=times).predict(X, lag=1)
    y[30:] += 100
    assert_array_equal(fit_rolling(X, y, 4, times=times).predict(X, lag=1)[:33], before[:33])
    assert np.isnan(before).tolist() == [True] * 3 + [False] * 57


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "`window` must be a whole number"),
        ({"window": 2.5}, "`window` must be a whole number"),
        ({"window": 1}, "can never have the 2"),
        ({"window": 3, "min_rows": 4}, "can never have the 4"),
        ({"window": 3, "halflife": 2}, "not both"),
        ({"halflife": -1}, "`halflife` must be positive"),
        ({"window": "3d"}, "needs `times`"),
        ({"halflife": "1mo", "times": HOURS[:5]}, "Months and years"),
        ({"window": 3, "times": HOURS[:5]}, "must be a length of time"),
        ({"window": "3d", "times": range(5)}, "must be a number"),
        ({"window": 3, "times": [1, 2, 4, 3, 5]}, "row 3 is earlier"),
        ({"window": 3, "times": [1, 2, np.nan, 4, 5]}, "no finite time at row 2"),
        ({"window": 3, "times": list("abcde")}, "must hold dates or numbers"),
        ({"window": 3, "weights": [np.nan, 1, 1, 1, 1]}, "`weights` has NaN"),
        ({"window": 4, "weights": [1, 1, -1, 0, 0], "missing": "drop"}, "negative weight"),
        ({"halflife": 3, "weights": [1, 1, np.inf, 1, 1], "missing": "drop"}, "has inf"),
    ],
)
def test_bad_arguments(rng, options, message):
    with pytest.raises(ValueError, match=message):
        fit_rolling(*ordinary(rng, 5, 1), **options)


@pytest.mark.parametrize("window", [3, 400, 5000])
def test_a_gap_raises_by_default(rng, window):
    X, y = ordinary(rng, 1000, 1)
    X[700] = np.nan
    with pytest.raises(ValueError, match=r"`X` has NaN .* at row 700"):
        fit_rolling(X, y, window)


def test_fading_in_nanoseconds_years_after_the_first_row(rng):
    (X, y), ticks = ordinary(rng, 60, 1), rng.integers(1, 3000, 60).cumsum()
    times, groups = (ticks + 10**17).astype("M8[ns]"), np.where(np.arange(60) == 1, np.nan, 0)
    times[0] = 0
    fits = fit_rolling(
        X, y, halflife="10us", times=times, groups=groups, missing="drop", min_rows=3
    )
    exact = exact_fit(X[2:], y[2:], 0.5 ** ((ticks[-1] - ticks[2:]) / 1e4))
    assert correct_digits(fits.params[-1], exact) >= 10


@pytest.mark.parametrize(("idle", "level"), [(20, 0.0), (20, 0.1), (60, 0.0), (300, 0.0)])
def test_a_feature_that_has_long_been_constant_keeps_its_own_digits(rng, idle, level):
    """An error that is small beside its tiny sd would still spoil its next prediction."""
    x, y = np.full(60, level), rng.normal(size=60)
    x[:20:3] += 1
    times = np.arange(60) + 10 * idle * (np.arange(60) // 20)
    fits = fit_rolling(x, y, times=times, halflife=10)
    for row in range(40, 60):
        weights = np.exp2((times[: row + 1] - times[row]) / 10)
        exact = exact_fit(x[: row + 1], y[: row + 1], weights)
        assert_allclose(fits.params[row], np.array(exact.params, float), atol=1e-11, rtol=0)


@pytest.mark.filterwarnings("ignore::fastols.DroppedColumnsWarning")  # before the feature varies
@pytest.mark.parametrize("window", [None, 600])
def test_heavy_rows_do_not_swamp_a_feature_that_only_light_ones_have(rng, window):
    x, y, rows = np.zeros(700), rng.normal(size=700), np.arange(700)
    x[100:200:3] = 1
    weights = 10.0 ** (12 * (rows >= 200) + 12 * (rows >= 520))
    fits = fit_rolling(x, y, window, weights=weights, min_rows=2)
    for row in (521, 560, 599, 650):
        at = last(row, window)
        exact = exact_fit(x[at], y[at], weights[at])
        assert_allclose(fits.params[row], np.array(exact.params, float), atol=1e-11, rtol=0)
