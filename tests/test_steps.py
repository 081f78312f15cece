import datetime
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from many import assert_exact, assert_like_fit, hard
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import fastols
from fastols import fit_rolling

DAYS = pd.bdate_range("2019-11-20", "2021-04-13").as_unit("us")


def assert_picked(stepped, every, rows):
    for name in ("params", "bse", "nobs", "n_missing", "rsquared", "llf", "df_resid"):
        assert_allclose(getattr(stepped, name), getattr(every, name)[rows], 1e-9, err_msg=name)
    assert_array_equal(stepped.status, every.status[rows])


@pytest.mark.parametrize("step", [1, 7, 300, 10**30])
@pytest.mark.parametrize("options", [{"window": 20}, {"window": 600}, {}, {"halflife": 9}], ids=str)
def test_a_step_of_rows_picks_as_pandas_does(options, step):
    rng = np.random.default_rng(1)
    X, y = hard(rng, "ordinary", 1000)
    X[500:700, 1] = X[500:700, 0] + 1e-6 * X[500:700, 1]  # for the precise tier
    y[::37] = np.nan
    options = options | {"weights": rng.uniform(0.5, 2, 1000), "missing": "drop", "min_rows": 5}
    stepped = fit_rolling(X, y, step=step, **options)
    assert_array_equal(stepped.keys, range(0, 1000, min(step, 1000)))
    assert_picked(stepped, fit_rolling(X, y, **options), stepped.keys)


@pytest.mark.parametrize("kind", ["timestamps", "collinear", "units"])
def test_chosen_windows_are_exact(kind):
    X, y = hard(np.random.default_rng(2), kind, 100)
    assert_exact(fit_rolling(X, y, 30, step=11), 8, X[59:89], y[59:89])


def panel(n_stocks, by_date):
    frame = pd.MultiIndex.from_product([range(n_stocks), DAYS], names=["stock", "date"]).to_frame(
        False
    )
    rng = np.random.default_rng(3)
    frame = frame[rng.random(len(frame)) < 0.9]
    frame = frame.assign(x=rng.standard_normal(len(frame)), y=rng.standard_normal(len(frame)))
    return frame.sort_values("date", kind="stable") if by_date else frame


@pytest.mark.parametrize("by_date", [False, True])
def test_monthly_betas_use_whole_months(by_date):
    rows = panel(500, by_date)
    arguments = {"times": rows.date, "groups": rows.stock, "step": "1mo"}
    fits = pickle.loads(pickle.dumps(fit_rolling(rows[["x"]], rows.y, "3mo", **arguments)))
    months = rows.date.dt.to_period("M")
    lasts = rows.groupby(["stock", months]).date.max()
    assert fits.keys.dtype.names == ("stock", "date")
    assert_array_equal(fits.keys["date"], lasts)
    own, earlier = fits.residuals(rows[["x"]], rows.y), fits.predict(rows[["x"]], lag=1)
    for place in (0, 3, 18 * 250 + 15, len(fits) - 2):
        stock, month = lasts.index[place]
        used = rows[(rows.stock == stock) & (months > month - 3) & (months <= month)]
        assert_like_fit(fits, place, used[["x"]], used.y)
        line = fits.intercept[place] + fits.coef[place] * rows.x
        now, following = ((rows.stock == stock) & (months == month + k) for k in (0, 1))
        assert_allclose(own[now], (rows.y - line)[now])
        assert_allclose(earlier[following], line[following])
    assert_array_equal(np.isnan(earlier), months == "2019-11")
    with threadpool_limits(1):
        assert_array_equal(fit_rolling(rows[["x"]], rows.y, "3mo", **arguments).bse, fits.bse)


@pytest.mark.parametrize(
    ("window", "step", "period"),
    [(60, "1mo", "M"), ("45d", "1q", "Q"), (None, "1y", "Y"), ("2mo", "1w", "W")],
)
def test_a_step_of_time_picks_the_last_row_of_each_period(window, step, period):
    rng = np.random.default_rng(4)
    X = pd.DataFrame({"x": rng.standard_normal(len(DAYS))}, DAYS)
    Y = rng.standard_normal((len(DAYS), 6))
    lasts = np.flatnonzero(~DAYS.to_period(period).duplicated(keep="last"))
    stepped = fit_rolling(X, Y, window, step=step)
    assert_array_equal(stepped.keys, DAYS[lasts])
    assert_picked(stepped, fit_rolling(X, Y, window), lasts)


@pytest.mark.parametrize("window", ["1mo", "1q", "1y2mo"])
@pytest.mark.parametrize("first", ["1969-01-01", "2019-06-01"])
def test_windows_of_months_are_those_of_polars(window, first):
    days = pl.Series(pd.date_range(first, periods=800)).cast(pl.Date)
    X, y = hard(np.random.default_rng(5), "ordinary", 800)
    wanted = pl.select(pl.ones(800).rolling_sum_by(days, window)).to_series()
    assert_array_equal(fit_rolling(X, y, window, times=days).nobs, wanted)


def test_weeks_as_the_unit_of_the_times():
    weeks = np.arange(60).astype("M8[W]")
    X, y = hard(np.random.default_rng(5), "ordinary", 60)
    for step in (None, "1q"):
        fits, daily = (
            fit_rolling(X, y, "2mo", times=t, step=step) for t in (weeks, weeks.astype("M8[D]"))
        )
        assert_array_equal(fits.nobs, daily.nobs)


def test_a_day_that_a_month_lacks_stands_for_its_end():
    times = np.array(["2021-02-28T05", "2021-02-28T23", "2021-03-28T06", "2021-03-31T01"], "M8[h]")
    fits = fit_rolling([1, 2, 3, 5], [1, 2, 3, 4], np.timedelta64(1, "M"), times=times)
    assert fits.nobs.tolist() == [1, 2, 2, 2]
    assert (
        fit_rolling([1, 2, 3, 5], [1, 2, 3, 4], "999999y", times=times.astype("M8[ns]")).nobs[-1]
        == 4
    )


@pytest.mark.parametrize(
    "form", [pd.Index, pd.Series, pl.Series, pa.array, lambda times: list(times.to_pydatetime())]
)
def test_months_are_those_of_the_times_own_zone(form):
    times = pd.date_range("2021-01-01", "2021-03-31", tz="Asia/Tokyo")
    X, y = hard(np.random.default_rng(6), "ordinary", len(times))
    fits = fit_rolling(X, y, "1mo", times=form(times), step="1mo")
    assert fits.nobs.tolist() == [31, 28, 31]
    assert pd.Timestamp(fits.keys[1]) == pd.Timestamp("2021-02-28")


def test_numbers_for_times_take_a_number_for_a_step():
    X, y = hard(np.random.default_rng(7), "ordinary", 100)
    assert fit_rolling(X, y, times=np.arange(100) + 5, step=40).keys.tolist() == [39, 79, 104]
    fits = fit_rolling(X, y, 0.1, times=np.arange(100) / 100, step=0.1)
    assert fits.nobs.tolist() == [10] * 10


def test_a_step_of_rows_counts_distinct_times_in_each_group():
    X, y = hard(np.random.default_rng(8), "ordinary", 25, 1)
    times, groups = DAYS[np.arange(25) // 4], [*"ab" * 12, None]
    fits = fit_rolling(X, y, "9d", times=times, groups=groups, step=4, missing="drop")
    assert fits.keys.tolist() == [(key, DAYS[day]) for key in "ab" for day in (0, 4)]
    assert fits.nobs.tolist() == [2, 10, 2, 10]
    assert np.flatnonzero(np.isnan(fits.predict(X))).tolist() == [20, 21, 22, 23, 24]
    assert np.flatnonzero(np.isnan(fits.predict(X, lag=1))).tolist() == [0, 1, 2, 3, 24]


def test_steps_are_named_by_the_labels_of_their_rows():
    x = pd.Series(np.arange(6.0), pd.MultiIndex.from_product([["a", "b"], range(3)]))
    assert fit_rolling(x, x**2, 2, step=4).keys.equals(x.index[::4])
    index = fit_rolling(x, x**2, 2, step=4, groups=[0, 0, 0, 1, 1, 1]).to_frame().index
    assert (index.names, index.tolist()) == (["group", "row"], [(0, ("a", 0)), (1, ("b", 0))])


@pytest.mark.parametrize("groups", [None, np.arange(40) % 2])
@pytest.mark.parametrize("row", [9, 15, 39])
def test_a_bad_value_is_an_error_even_between_the_windows(row, groups):
    X, y = hard(np.random.default_rng(9), "ordinary", 40)
    y[row] = np.nan
    with pytest.raises(ValueError, match=f"`y` has NaN .* at row {row}"):
        fit_rolling(X, y, 4, step=9, groups=groups)


def test_months_cost_memory_only_for_the_months():
    n_stocks, rng = 2000, np.random.default_rng(9)
    times, stocks = np.tile(DAYS, n_stocks), np.arange(n_stocks).repeat(len(DAYS))
    X, y = rng.standard_normal((len(times), 2)), rng.standard_normal(len(times))
    fit_rolling(X[:99], y[:99], "12mo", times=times[:99], step="1mo")
    tracemalloc.start()
    fits = fit_rolling(X, y, "12mo", times=times, groups=stocks, step="1mo")
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 250 * len(fits)
    assert peak - held < 5e6 * fastols.get_num_threads()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 0}, "`step` must be a whole number, 1 or more"),
        ({"step": "1mo"}, "needs `times`"),
        ({"step": "1mo", "times": [1, 2, 3]}, "Months need dates"),
        ({"window": "1y", "times": np.arange(3).astype("m8[D]")}, "Months need dates"),
        ({"step": "1d", "times": [1, 2, 3]}, "`step` must be a number"),
        ({"step": "1M", "times": DAYS[:3]}, '"mo", "q" and "y"'),
        ({"window": "1mo2d", "times": DAYS[:3]}, "and alone"),
        ({"halflife": "1mo", "times": DAYS[:3]}, "only a window or a step"),
        ({"step": datetime.timedelta(0), "times": DAYS[:3]}, "`step` must be positive"),
        ({"step": "1d", "times": DAYS[[0, 2, 1]]}, "row 2 is earlier than the one before it\\."),
        ({"step": 1, "times": [1, 3, 2], "groups": [0, 1, 1]}, "row 2 is earlier .* in its group"),
    ],
)
def test_bad_steps_and_months(options, message):
    with pytest.raises(ValueError, match=message):
        fit_rolling([1, 2, 4], [1, 2, 3], **options)


@pytest.mark.parametrize("arrow", [False, True])
def test_steps_read_columns_that_have_nulls(rng, arrow):
    X, y = np.c_[rng.integers(9, size=40), rng.normal(size=40)], rng.normal(size=40)
    X[5, 0] = X[30, 1] = np.nan
    frame = pl.DataFrame(X, ["a", "b"], orient="row").fill_nan(None).cast({"a": pl.Int64})
    options = {"step": 7, "min_rows": 4, "missing": "drop"}
    fits = fit_rolling(frame.to_arrow() if arrow else frame, y, 10, **options)
    assert_allclose(fits.params, fit_rolling(X, y, 10, **options).params, rtol=1e-10)
