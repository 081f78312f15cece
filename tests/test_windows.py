"""`Moments` with a window or a half-life."""

import copy
import datetime
import itertools
import json
import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exact import assert_keeps_promise, exact_fit

import fastols
from fastols import Moments
from fastols._cli import main

pytestmark = pytest.mark.filterwarnings("ignore::fastols.DroppedColumnsWarning")

N = 150
STEPS = np.random.default_rng(1).choice([0, 1, 1, 1, 2, 5], N).cumsum()
DATES = np.datetime64("2024-03-30T12", "h") + STEPS
CLOCKS = {
    "rows": (20, None),
    "integers": (30, STEPS),
    "a fraction of integers": (29.5, STEPS),
    "decimals": (3.0, STEPS / 10 + 1000),
    "float32": (3.0, (STEPS / 10).astype(np.float32)),
    "dates": ("1d6h", DATES),
    "timedelta": (datetime.timedelta(hours=30), DATES.astype("M8[ns]")),
    "zoned": ("30h", pd.DatetimeIndex(DATES, tz="UTC").tz_convert("Europe/Paris")),
    "durations": (np.timedelta64(30, "m"), STEPS.astype("m8[m]")),
}
OPTIONS = ["window", "halflife"]


def problem(rng, n=N):
    X = 1e6 + rng.normal(size=(n, 2))
    return X, (X - 1e6) @ [1, 2] + rng.normal(size=n)


def part(values, rows):
    return None if values is None else values[rows]


def assert_same_fit(ours, theirs, names=("params", "bse", "nobs", "rsquared", "llf", "df_resid")):
    for name in names:
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-9), name


@pytest.mark.parametrize("kind", ["precision", "frequency", None])
@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("option", OPTIONS)
def test_events_and_batches_agree_with_fit_rolling(rng, option, clock, kind):
    (X, y), (length, times) = problem(rng), CLOCKS[clock]
    y[rng.random(N) < 0.1], weights = np.nan, kind and rng.choice([0, 1, 2, 2, 5], N)
    settings = {option: length, "missing": "drop", "weight_kind": kind or "precision"}
    fits = fastols.fit_rolling(X, y, times=times, weights=weights, min_rows=3, **settings)
    wanted = {name: getattr(fits, name) for name in ("params", "bse", "nobs", "rsquared")}
    moments, edges = (
        Moments(**settings),
        [0, 25, *range(26, 70), 70, 70, 73, 140, *range(141, N + 1)],
    )
    for start, stop in itertools.pairwise(edges):
        rows = start if stop == start + 1 else slice(start, stop)
        moments.update(X[rows], y[rows], part(weights, rows), times=part(times, rows))
        if times is None or stop == N or times[stop] != times[stop - 1]:
            for name, values in wanted.items():
                assert getattr(moments.fit(), name) == pytest.approx(values[stop - 1], rel=1e-8)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_months_are_those_of_the_calendar_in_the_times_own_zone(rng, zone):
    hours = np.r_[0:4, 718:726, 742:750, 1462:1470, 2900:2904, 3600:3660:7]
    times = pd.Timestamp("2024-10-03 23:00", tz=zone) + pd.to_timedelta(hours + 3, "h")
    X, y = problem(rng, len(times))
    wanted = fastols.fit_rolling(X, y, "1mo", times=times, ridge=1.0).nobs
    moments, data = Moments(window="1mo"), pd.DataFrame({"x": X[:, 0], "y": y, "at": times})
    for row, time in enumerate(times):
        moments = copy.copy(moments.update(X[row], y[row], times=time))
        assert moments.nobs == wanted[row]
    parts = [Moments(formula="y ~ x", window="1mo", times="at") for _ in range(2)]
    both = parts[0].update(data[:28:2]).merge(parts[1].update(pl.from_pandas(data[1:28:2])))
    assert (both.nobs, both.last_time) == (wanted[27], times[27].to_numpy())
    with pytest.raises(ValueError, match="Months need dates"):
        Moments(window="1y").update(1, 1, times=datetime.timedelta(1))


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/Paris", "UTC"])
def test_times_in_text_keep_the_months_of_their_offsets(rng, tmp_path, zone):
    days = pd.date_range("2024-01-01", "2024-05-01", tz=zone)
    data = pd.DataFrame({"x": rng.random(len(days)), "y": rng.random(len(days)), "at": days})
    text = data.assign(at=days.astype(str))
    options = {"window": "1mo", "times": "at"}
    for frame in (text, pl.from_pandas(text)):
        monthly = fastols.fit_formula("y ~ x", frame, step="1mo", **options)
        assert monthly.nobs.tolist() == [31, 29, 31, 30, 1]
    data.to_csv(tmp_path / "days.csv", index=False)
    data.to_parquet(tmp_path / "zoned.parquet")
    text.to_parquet(tmp_path / "text.parquet")
    for source in (text, *tmp_path.iterdir()):
        for formula, where in ("y ~ x", None), ("y ~ x + at", "x > -1"):
            moments = Moments(formula="y ~ x" if source is text else formula, **options)
            assert moments.update(source, where=where).nobs == 30, source
            assert moments.last_time == days[-1].to_numpy()
    live = Moments(formula="y ~ x", **options).update(text[:-1])
    assert live.update(text.iloc[-1].to_dict()).nobs == 30
    with pytest.raises(ValueError, match="no finite time at row 0"):
        live.update(text[-2:].assign(at=[None, text["at"].iloc[-1]]))


@pytest.mark.parametrize("halflife", [0.3, 4, 1000])
def test_a_half_life_is_decay_before_each_row(rng, halflife):
    (X, y), weights, by_hand = problem(rng, 2000), rng.random(2000), Moments()
    for row in zip(X, y, weights, strict=True):
        by_hand.decay(0.5 ** (1 / halflife)).update(*row)
    names = ("params", "nobs", "ssr", "llf", "df_resid")
    assert_same_fit(Moments(halflife=halflife).update(X, y, weights).fit(), by_hand.fit(), names)


def test_a_long_half_life_does_not_drift_by_the_rounding_of_its_factor():
    moments = Moments(halflife=3e15).update(1, 1, times=0)
    for time in range(1, 2001):
        moments.update(1.0, 1.0, 0.0, times=time)
    assert (1 - moments.sum_weights) * 3e15 / np.log(2) == pytest.approx(2000, abs=2)


def test_a_feature_that_has_faded_in_a_batch_is_not_taken_for_noise(rng):
    X, y = rng.normal(size=(3000, 2)), rng.normal(size=3000)
    X[1000:, 1] = 0
    fit = Moments(halflife=10).update(X, y).fit()
    assert fit.params == pytest.approx(fastols.fit_rolling(X, y, halflife=10).params[-1], rel=1e-9)
    assert not fit.dropped


@pytest.mark.parametrize("window", [7, 64, 300])
def test_an_outlier_leaves_no_trace_and_batches_change_no_bit(rng, window):
    X, y = problem(rng, 700)
    clean = Moments(window=window).update(X, y)
    X[333], y[399 - window], ours = 1e150, -1e200, Moments(window=window)
    for row in range(700):
        ours.update(X[row], y[row])
        if row % 3 and not 333 <= row < 333 + window and not 399 - window <= row < 399:
            ours.predict(X[row])
    assert pickle.dumps(ours) == pickle.dumps(clean)
    assert ours.predict(X[0]) == pytest.approx(clean.predict(X[0]), abs=1e-13)
    assert_keeps_promise(ours.fit(), exact_fit(X[-window:], y[-window:]))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_window_keeps_long_integers_and_the_rounding_of_float32(rng, dtype):
    a, b = rng.random((2, 40)).astype(np.float32)
    ticks = rng.integers(0, 99, 40).astype(dtype)
    long = ticks + dtype(2**63 + 5 if dtype is np.uint64 else -(2**62))
    X, y = pd.DataFrame({"a": a, "b": b, "sum": a + b, "ns": long}), 2.0 * ticks + rng.random(40)
    moments = Moments(window=25).update(X[:3].assign(ns=1), y[:3])
    for start in range(3, 40):
        moments = copy.copy(moments.update(X[start : start + 1], y[start : start + 1]))
    assert moments.fit().dropped == ("sum",)
    assert moments.fit().coef == pytest.approx(fastols.fit(X[15:], y[15:]).coef, rel=1e-12)


def test_a_window_holds_copies_of_its_own_rows_alone(rng):
    (X, y), times = problem(rng, 400_000), np.arange(400_000)
    by_time = Moments(window=50).update(X, y, times=times)
    wanted = Moments(window=50).update(X, y).fit().params
    tracemalloc.start()
    by_rows = Moments(window=50).update(X, y)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (held < 20_000, peak < X.nbytes) == (True, True)
    X[:], times[:] = 0, 0
    assert by_rows.fit().params.tolist() == by_time.fit().params.tolist() == wanted.tolist()
    assert by_time.update(X[0], y[0], times=400_000).nobs == 50


def test_times_may_change_their_unit_and_one_serves_a_batch():
    moments = Moments(window="2d").update([1, 2], [1, 2], times=np.datetime64("2024-01-01"))
    moments.update(3, 3, times=datetime.date(2024, 1, 2))
    assert moments.update(4, 4, times=pd.Timestamp("2024-01-02 23:59:59.999999999")).nobs == 4
    assert moments.update(5, 5, times=pd.Timestamp("2024-01-03 01:00+01:00")).nobs == 3
    assert moments.last_time == np.datetime64("2024-01-03")
    dated = pd.Series([6, 7], pd.to_datetime(["2024-01-04", "2024-01-05"]))
    assert moments.update(dated, dated).mean_y == 6.5
    numbers = Moments(window=2).update([1, 2], [1, 2], times=[1, 2])
    assert numbers.update(3, 3, times=3.5).update(4, 4, times=4).mean_y == 3.5
    assert (numbers.last_time, Moments().last_time) == (4, None)


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize(
    ("length", "first", "second", "message"),
    [
        (5, [1, 2], [1, 3], "row 0 is earlier than the last that was added"),
        (5, [1, 2], [4, 3], "row 1 is earlier than the one before it"),
        (5, [1, 2], [4, np.nan], "no finite time at row 1"),
        (5, [1, 2], [4], "one value for each row"),
        (5, [1, 2], None, "needs `times`"),
        (5, None, [1, 2], "counts rows here"),
        (5, [1, 2], DATES[:2], "must be a length of time"),
        ("5d", DATES[:2], [8, 9], "must be a number"),
        ("5d", DATES[:2], None, "needs `times`"),
        ("5d", np.array(["1000-01-01"] * 2, "M8[D]"), DATES[:2].astype("M8[ns]"), "too far off"),
    ],
)
def test_bad_times_change_nothing(option, length, first, second, message):
    moments = Moments(**{option: length}).update([1, 2], [3, 5], times=first)
    saved = pickle.dumps(moments)
    with pytest.raises(ValueError, match=message):
        moments.update([3, 4], [7, 0], times=second)
    assert pickle.dumps(moments) == saved


@pytest.mark.parametrize("option", OPTIONS)
def test_a_bad_row_is_an_error_even_if_it_would_be_forgotten_at_once(rng, option):
    X, y = problem(rng, 9000)
    with pytest.raises(ValueError, match="negative weight -2 at row 3"):
        Moments(**{option: 2}).update(X, y, np.where(np.arange(9000) == 3, -2, 1))
    X[7000, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN \(a missing value\) at row 7000, column 1"):
        Moments(**{option: 2}).update(X, y)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: Moments(window=5, halflife=5), "not both"),
        (lambda: Moments(window=0), "positive and finite"),
        (lambda: Moments(halflife=True), "positive and finite"),
        (lambda: Moments(halflife="1mo"), "no one length"),
        (lambda: Moments(ridge=-1), "0 or more"),
        (lambda: Moments(window=2.5).update(1, 1), "whole number"),
        (lambda: Moments().update(1, 1, times=1), "has neither"),
        (lambda: Moments(formula="y ~ x", times="t"), "has neither"),
        (lambda: Moments(window=5).decay(0.5), "do not decay"),
        (lambda: Moments(window=5).merge(Moments(window=6)), "has window=6, but this .* window=5"),
        (lambda: Moments(halflife=5).merge(Moments()), "has no window or half-life"),
        (lambda: Moments(ridge=5).merge(Moments()), "ridge=0.0, but this has ridge=5.0"),
        (lambda: Moments(window=5).update(1, 1).merge(Moments(window=5)), "counts rows"),
        (lambda: Moments(halflife=5).merge(Moments(halflife=5).update(1, 1)), "counts rows"),
    ],
)
def test_what_has_no_meaning_is_an_error(act, message):
    with pytest.raises(ValueError, match=message):
        act()


def table(rng):
    (X, y), shops = problem(rng), ["b"] * 60 + [*"bc"] * 20 + [*"acccb"] * 10
    data = pd.DataFrame({"x": X[:, 0] - 1e6, "z": X[:, 1], "shop": shops, "y": y, "at": DATES})
    return data.assign(y=data.y.mask(data.index.isin([0, 1, 140])))


@pytest.mark.parametrize("formula", [None, "y ~ x * shop + z"])
@pytest.mark.parametrize("option", OPTIONS)
def test_streams_by_time_merge_as_if_they_were_one(rng, option, formula):
    def stream(data, length="2d", columns=("x", "z")):
        moments = Moments(formula=formula, missing="drop", **{option: length})
        return moments.update(
            *([data] if formula else [data[[*columns]], data.y]), times=data["at"]
        )

    data = table(rng)
    is_ours = (data.shop == "b") | (data.index % 7 == 0)
    ours, theirs = stream(data[is_ours]), stream(data[~is_ours], "48h", ("z", "x"))
    before, empty = pickle.dumps((ours, theirs)), stream(data[:0])
    for both in (ours.merge(theirs), empty.merge(ours).merge(theirs.merge(empty))):
        assert_same_fit(both.fit(), stream(data).fit())
    for merged in (ours.merge(empty), ours.merge(theirs)):
        merged.update(*([data] if formula else [data[["x", "z"]], data.y]), times=DATES[-1])
    assert pickle.dumps((ours, theirs)) == before


def as_csv(data, folder, **options):
    data.to_csv(folder / "rows.csv", index=False, **options)
    return [folder / "rows.csv"]


def as_dask(data, folder):
    import dask.dataframe as dd

    return [dd.from_pandas(data, npartitions=3)]


SOURCES = {
    "pandas": lambda data, _: [data[:2], data[2:70], data[70:]],
    "polars": lambda data, _: [pl.from_pandas(data).lazy()],
    "frames": lambda data, _: [iter([data[:1], data[1:99], data[99:]])],
    "events": lambda data, _: data.to_dict("records"),
    "csv": as_csv,
    "dask": as_dask,
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("clock", ["rows", "decimals", "zoned"])
@pytest.mark.parametrize("option", OPTIONS)
def test_formulas_forget_as_their_columns_do(rng, tmp_path, option, clock, source):
    (length, times), data = CLOCKS[clock], table(rng)
    data["at"], column = (0, None) if times is None else (times, "at")
    moments = Moments(formula="y ~ shop + x", times=column, **{option: length})
    for some in source(data, tmp_path):
        moments.update(some)
    X = np.column_stack([data.shop == "b", data.shop == "c", data.x])
    plain = Moments(missing="drop", **{option: length}).update(X, data.y, times=times)
    assert_same_fit(moments.fit(), plain.fit())
    assert moments.n_missing == plain.n_missing


def test_a_formula_takes_times_as_text_or_from_the_index(rng):
    data, moments = table(rng), [Moments(formula="y ~ x", window="1d") for _ in range(3)]
    moments[0].update(data, times=DATES)
    moments[1].update(data.astype({"at": str}), times="at")
    moments[2].update(data.set_index("at"))
    assert len({(each.nobs, each.mean_y) for each in moments}) == 1
    with pytest.raises(ValueError, match="`shop` must hold numbers, or dates"):
        moments[0].update(data, times="shop")
    with pytest.raises(ValueError, match="`times` must name a column"):
        moments[0].update([data], times=DATES)


@pytest.mark.parametrize("clock", ["rows", "decimals", "dates"])
@pytest.mark.parametrize("option", OPTIONS)
def test_a_stream_goes_on_as_if_never_stopped(rng, tmp_path, option, clock):
    (X, y), (length, times) = problem(rng), CLOCKS[clock]
    steady, stopped = (Moments(ridge=0.5, **{option: length}) for _ in range(2))
    for row in range(N):
        if row % 40 == 0:
            stopped.save(tmp_path / "model")
            stopped = Moments.load(tmp_path / "model")
        stopped = pickle.loads(pickle.dumps(stopped)) if row % 9 == 0 else stopped
        assert stopped.predict(X[row]) == pytest.approx(steady.predict(X[row]), abs=1e-12)
        for moments in (steady, stopped):
            moments.update(X[row], y[row], times=part(times, row))
    assert stopped.fit().params.tolist() == steady.fit().params.tolist()
    assert stopped.nobs == steady.nobs


@pytest.mark.parametrize("option", OPTIONS)
def test_saved_samples_open_and_go_on(option):
    """They had y = 3, 5 and 7 at x = 1, 2 and 3, on the first three days of 2024."""
    moments = Moments.load(Path(__file__).parent / "data" / f"{option}-version-2.npz")
    with pytest.raises(ValueError, match="earlier than the last"):
        moments.update({"x": 4, "y": 9, "day": "2024-01-02"})
    moments.update({"x": 4, "y": 9, "day": "2024-01-04"})
    weights = [0, 1, 1, 1] if option == "window" else [1 / 8, 1 / 4, 1 / 2, 1]
    wanted = Moments(ridge=0.5).update([1, 2, 3, 4], [3, 5, 7, 9], weights)
    assert moments.fit().params == pytest.approx(wanted.fit().params, rel=1e-14)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["arrays"].update(rows=state["arrays"]["rows"][:, :2]),
        lambda state: state["arrays"].update(rows=-state["arrays"]["rows"]),
        lambda state: state["arrays"].update(times=state["arrays"]["times"][::-1]),
        lambda state: state["arrays"].update(times=state["arrays"]["times"][1:]),
        lambda state: state["held"].update(singles=[7]),
        lambda state: state["held"].update(first=-1),
        lambda state: state["clock"].update(tick=0),
        lambda state: state.pop("held"),
    ],
)
def test_a_damaged_window_is_refused(tmp_path, damage):
    state = Moments(window=9).update([1, 2, 4], [3, 5, 8], times=[1, 2, 3]).__getstate__()
    damage(state)
    arrays = state.pop("arrays")
    header = json.dumps({"format": "fastols.Moments", **state}).encode()
    np.savez(tmp_path / "model.npz", header=np.frombuffer(header, np.uint8), **arrays)
    with pytest.raises(ValueError, match=r"Cannot load .* damaged"):
        Moments.load(tmp_path / "model.npz")


def test_rows_that_are_not_selected_take_no_place_in_a_window(rng):
    data, moments = table(rng), Moments(formula="y ~ x", window=30)
    moments.update(data, where="shop == 'b'").update(data, where="x > 99")
    assert_same_fit(moments.fit(), fastols.fit_formula("y ~ x", data[data.shop == "b"][-30:]))
    with pytest.raises(ValueError, match="`times` must name a column"):
        Moments(formula="y ~ x", window="1d").update(data, times=DATES, where="x > 0")
    with pytest.raises(TypeError, match="`where` selects among a formula's data"):
        Moments().update(1, 1, where="x > 0")


@pytest.mark.parametrize(("length", "again"), [("40", "40"), ("2d", "48h")])
@pytest.mark.parametrize("option", OPTIONS)
def test_the_command_keeps_its_options_with_the_model(rng, tmp_path, capsys, option, length, again):
    data, model, times = table(rng), str(tmp_path / "model"), "at" if "d" in length else None
    files = [str(tmp_path / f"{day}.csv") for day in range(3)]
    for day, file in enumerate(files):
        data[50 * day :][:50].to_csv(file, index=False)
    flags = [f"--{option}", length, "--ridge", "0.5", *(["--times", times] if times else [])]
    assert main(["update", model, files[0], "y ~ x + shop", *flags]) == 0
    assert main(["update", model, files[1], f"--{option}", again, "--json"]) == 0
    assert main(["update", model, files[2], f"--{option}", "7"]) == 2
    assert f"made with --{option} {length}, not 7" in capsys.readouterr().err
    assert main(["update", model, files[2], "--weights", "x"]) == 2
    assert "made without --weights" in capsys.readouterr().err
    assert main(["update", model, files[2], "--where", "x > -9"]) == 0
    if times:
        assert main(["update", model, files[0], "--again"]) == 2
        assert "earlier than the last that was added" in capsys.readouterr().err
    settings = {option: length if times else 40, "times": times, "ridge": 0.5}
    wanted = Moments(formula="y ~ x + shop", **settings)
    assert_same_fit(Moments.load(model).fit(), wanted.update(data).fit(), ("params", "nobs", "ssr"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("option", OPTIONS)
def test_a_child_forked_at_any_moment_has_a_whole_stream(python, option):
    script = f"""
        import os, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        X, y = rng.normal(size=(300, 120)), rng.normal(size=300)
        moments, done = fastols.Moments({option}=200).update(X, y), threading.Event()
        def is_whole():
            return abs(moments.predict(X[0]) - moments.fit().predict(X[:1])[0]) < 1e-9
        def serve():
            while not done.is_set():
                moments.update(rng.normal(size=120), 1.0).predict(X[0])
        assert is_whole() and moments.update(X[0], 1.0) and is_whole()
        (thread := threading.Thread(target=serve)).start()
        codes = []
        for _ in range(8):
            if (child := os.fork()) == 0:
                os._exit(0 if is_whole() and moments.update(X[1], 1.0) and is_whole() else 1)
            codes.append(os.waitpid(child, 0)[1])
        done.set(), thread.join()
        print(set(codes))
    """
    assert python(script) == "{0}"
