"""Driscoll and Kraay's errors, `cov="DK"`."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from exact import digits
from formula_samples import SOURCES, assert_same_fit, sales
from numpy.testing import assert_allclose, assert_array_equal
from samples import conditioned, ordinary
from sandwich import exact_errors

import fastols
from fastols import fit, fit_formula


@pytest.mark.parametrize("lags", [0, 1, 7, 39])
def test_agrees_with_statsmodels(rng, lags):
    (X, y), times = ordinary(rng, 1000, 3), rng.permutation(1000) % 40
    ours = fit(X, y, cov="DK", times=times, lags=lags)
    options = {"time": times, "maxlags": lags}
    theirs = sm.OLS(y, sm.add_constant(X)).fit(cov_type="hac-groupsum", cov_kwds=options)
    assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-9)
    assert (ours.cov_type, ours.lags, ours.df_inference) == ("DK", lags, 39)


@pytest.mark.parametrize(("count", "lags"), [(15, 1), (16, 2), (80, 2), (81, 3), (625, 5)])
def test_the_default_lag_is_the_fourth_root_of_the_periods(rng, count, lags):
    result = fit(*ordinary(rng, 700, 1), times=np.arange(700) % count)
    assert (result.cov_type, result.lags) == ("DK", lags)
    assert f"{count} periods" in result.summary()


@pytest.mark.parametrize(("hardness", "least"), [("offset", 12), ("units", 12), ("collinear", 8)])
def test_hard_data_with_absent_periods_against_exact_arithmetic(rng, hardness, least):
    (X, y), times = ordinary(rng, 90, 2), rng.choice([1, 2, 3, 5, 6, 9, 10, 11, 12], 90)
    if hardness == "offset":
        X, y = X + 1.7e12, y + 1e9
    elif hardness == "units":
        X, y = X * [1e-170, 1e-150], y * 1e-200
    else:
        X = conditioned(rng, 90, 2, 1e6)
    options = {"weights": rng.integers(1, 5, 90), "times": times, "lags": 2}
    assert digits(fit(X, y, **options).bse, exact_errors(X, y, **options)) >= least


MONTHS = pd.period_range("2019-01", periods=30, freq="M")
EVERY_PERIOD = {
    "every fifth year": lambda t: 1870 + 5 * t,
    "fractions": lambda t: 2019 + t / 12,
    "codes such as 201912": lambda t: (MONTHS.year * 100 + MONTHS.month).to_numpy()[t],
    "ends of months": lambda t: MONTHS.end_time.normalize()[t],
    "working days": lambda t: pd.bdate_range("2024-01-01", periods=30, tz="Asia/Tokyo")[t],
    "Python's dates": lambda t: MONTHS.start_time.date[t].tolist(),
    "Polars' dates": lambda t: pl.Series(MONTHS.start_time.date[t].tolist()),
    "text": lambda t: MONTHS.astype(str)[t].tolist(),
    "periods": lambda t: pd.Series(MONTHS[t]),
    "categories": lambda t: pd.Categorical(t, np.roll(np.arange(30), 7)),
}


@pytest.mark.parametrize("form", EVERY_PERIOD)
def test_any_way_to_write_the_periods(rng, form):
    (X, y), times = ordinary(rng, 300, 2), rng.permutation(300) % 30
    assert_allclose(fit(X, y, times=EVERY_PERIOD[form](times)).bse, fit(X, y, times=times).bse)


def test_a_period_keeps_its_place_if_it_is_absent_or_all_its_rows_are_dropped(rng):
    (X, y), times = ordinary(rng, 300, 2), np.arange(300) % 30
    used = ~np.isin(times, [4, 11, 12])
    wanted = [float(error) for error in exact_errors(X[used], y[used], times=times[used], lags=2)]
    for months in MONTHS, MONTHS.astype(str):
        assert_allclose(fit(X[used], y[used], times=months[times[used]]).bse, wanted)
    dropped = fit(X, np.where(used, y, np.nan), times=MONTHS.end_time[times], missing="drop")
    assert_allclose(dropped.bse, wanted)
    assert dropped.df_inference == 26


def test_frequency_weights_equal_repeated_rows(rng):
    (X, y), times, counts = ordinary(rng, 200, 2), np.arange(200) % 20, rng.integers(0, 4, 200)
    once = fit(X, y, weights=counts, weight_kind="frequency", times=times)
    repeated = fit(X.repeat(counts, axis=0), y.repeat(counts), times=times.repeat(counts))
    assert_allclose(once.bse, repeated.bse)


def test_several_targets_on_any_threads_and_in_partitions(rng):
    (X, y), times = ordinary(rng, 150_000, 3, 3), np.sort(rng.integers(0, 9000, 150_000))[::-1]
    together = pickle.loads(pickle.dumps(fit(X, y, times=times)))
    assert_allclose(together.bse[2], fit(X, y[:, 2], times=times).bse)
    lazy_X, lazy_y, lazy_times = (da.from_array(values, 40_000) for values in (X, y, times))
    assert_allclose(fit(lazy_X, lazy_y, times=lazy_times).bse, together.bse)
    for n_threads in (1, 5):
        fastols.set_num_threads(n_threads)
        assert_array_equal(fit(X, y, times=times).bse, together.bse)


@pytest.mark.parametrize("times", ["n", "day", "period"])
@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_errors(tmp_path, source, times):
    frame = sales()
    frame["day"] = pd.Timestamp("2023-11-20") + pd.to_timedelta(frame.n, "D")
    frame["period"] = frame.day.dt.strftime("%Y-%m-%d")
    got = fit_formula("y ~ x + shop", SOURCES[source](frame, tmp_path), weights="w", times=times)
    assert_same_fit(got, fit_formula("y ~ x + shop", frame, weights="w", times=times))


def test_intervals_cover_where_shocks_are_shared_and_last(rng):
    times, misses = np.arange(1500) // 5, np.zeros(2)
    for _ in range(500):
        shocks = rng.standard_normal((2, 302))
        lasting = shocks[:, 2:] + shocks[:, 1:-1] + shocks[:, :-2]
        x, y = lasting[:, times] + rng.standard_normal((2, 1500))
        fits = fit(x, y, times=times, lags=10), fit(x, y, cluster=times)
        misses += [each.pvalues[1] < 0.05 for each in fits]
    assert 15 <= misses[0] <= 50 < misses[1]  # of 25 expected, and clusters by period miss more


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "DK"}, "needs `times`"),
        ({"cov": "HAC", "times": range(6)}, "`times` belongs to"),
        ({"times": range(6), "cluster": range(6)}, "`times` belongs to"),
        ({"times": [1, 2, 3] * 2, "lags": 3}, "less than the 3 periods"),
        ({"times": [1] * 6}, "at least 2 periods"),
        ({"times": ["Jan", "Feb", "Mar"] * 2}, "whose order is known"),
        ({"times": np.eye(6)[:, :2]}, "`times` must have one column"),
        ({"times": [1, 2]}, "`times` has 2 rows"),
        ({"times": [1, 2, 3, 4, 5, None]}, "`times` has a missing value"),
    ],
)
def test_bad_options(rng, options, message):
    with pytest.raises(ValueError, match=message):
        fit(rng.random(6), rng.random(6), **options)


def test_absorbed_effects_are_dummies(rng):
    (X, y), (unit, times) = ordinary(rng, 300, 2), np.divmod(np.arange(300), 30)
    dummies = np.column_stack([X, unit[:, None] == np.arange(1, 10)])
    assert_allclose(fit(X, y, absorb=unit, times=times).bse, fit(dummies, y, times=times).bse[1:3])
