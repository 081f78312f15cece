"""A formula fits the model that is written, or says why it cannot."""

import pickle
import time

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from formula_samples import FRAMES, SOURCES, assert_same_fit, pieces, sales
from numpy.testing import assert_allclose, assert_array_equal

from fastols import DroppedColumnsWarning, Moments, fit, fit_formula, fit_groups, fit_rolling, ols

# Terms and names


@pytest.mark.parametrize(
    ("terms", "dropped"),
    [
        ("x + s", ("s[T.a]",)),
        ("x + x:s", ("x:s[T.a]",)),
        ("x + C(s, Sum)", ("C(s, Sum)[T.a]",)),
        ("x + I(x > 99)", ("I(x > 99)[T.True]",)),
        ("x + I(x < 99)", ("I(x < 99)[T.True]",)),
    ],
)
def test_a_term_with_one_level_is_reported_as_dropped(terms, dropped):
    frame = sales(gaps=False).assign(s="a")
    with pytest.warns(DroppedColumnsWarning):
        got = fit_formula(f"y ~ {terms}", frame, cov="HC1")
    with pytest.warns(DroppedColumnsWarning):
        assert Moments(formula=f"y ~ {terms}").update(frame).fit().dropped == got.dropped == dropped
    line = fit_formula("y ~ x", frame, cov="HC1")
    assert_allclose(got.bse[[0, got.names.index("x")]], line.bse)
    assert_allclose(pickle.loads(pickle.dumps(got)).predict(frame), line.predict(frame))


def test_columns_may_be_called_0_1_and_2(rng):
    X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    frame = pd.DataFrame(X).assign(y=y)
    for formula in ("y ~ .", "y ~ `0` + `1` + `2`"):
        got = pickle.loads(pickle.dumps(fit_formula(formula, frame)))
        assert got.names == ("Intercept", "0", "1", "2")
        assert_allclose(got.predict(frame), fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + Intercept", "column is called Intercept"),
        ("y ~ kind + `kind[T.q]`", r"both be called 'kind\[T.q\]'"),
        ("y ~ log(z) + `log(z)`", "both a column and an expression"),
        ("y ~ C(class)", "between backticks: `class`"),
        ("y - x ~ z", "would only remove a target"),
        ("y ~ (x + z > 0)", "ambiguous"),
    ],
)
def test_what_could_be_misread_is_an_error(formula, message):
    frame = sales().assign(
        **dict.fromkeys(["Intercept", "kind[T.q]", "log(z)", "class"], sales().n)
    )
    with pytest.raises(ValueError, match=message):
        fit_formula(formula, frame)


@pytest.mark.parametrize("basis", ["bs", "cr", "cc"])
def test_knots_may_come_in_any_order(basis):
    first, second = (
        fit_formula(f"y ~ 0 + {basis}(z, knots={knots})", sales())
        for knots in ([2.5, 1.5], [1.5, 2.5])
    )
    assert_allclose(first.params, second.params)


@pytest.mark.parametrize(
    "terms",
    [
        "np.log(z).diff()",
        "(z > 2)",
        "z>2 + kind",
        "(z > 2):n + n // 10 + n % 7",
        "(x + 0)",
        "(x - 1) + z",
        "z + (x + 0)",
        "I(x/1e3) + I((z*n)/2.50) + I(-x**-1.) + I(~flag)",
        "C(month*1.0) + C(n//50)",
        "C(half) + C(np.round(z))",
        "C(half, levels=[5.0, 1.5, 1.0, 0.5])",
        "one + I(z > 99)",
    ],
)
@pytest.mark.filterwarnings("ignore:.*(rank|ingular)")
def test_ols_has_the_names_and_numbers_of_patsy(terms):
    frame = sales(gaps=False).assign(half=lambda rows: rows.month / 2, one="a")
    got, wanted = ols(f"y ~ {terms}", frame).fit(), smf.ols(f"y ~ {terms}", frame).fit()
    pd.testing.assert_series_equal(got.params, wanted.params, check_index_type=False, atol=1e-9)
    assert_allclose(got.predict(frame), wanted.predict(frame))


def test_a_pickle_of_ols_keeps_those_names():
    frame = sales(gaps=False).astype({"month": float})
    got = pickle.loads(pickle.dumps(ols("y ~ I(x/1e3) + C(month)", frame).fit()))
    assert list(got.params.index[-2:]) == ["C(month)[T.10.0]", "I(x / 1e3)"]
    assert_allclose(got.predict(frame), got.fittedvalues)


def test_python_may_follow_a_bracket():
    got = fit_formula("y ~ (x - z).abs() + (z > 2) & flag", sales())
    assert_allclose(got.params, fit_formula("y ~ abs(x - z) + I((z > 2) & flag)", sales()).params)


def test_a_power_expands_at_once_or_is_refused_at_once(rng):
    frame = pd.DataFrame(rng.normal(size=(50, 41)), columns=["y", *(f"x{j}" for j in range(40))])
    flags = (frame > 0).assign(y=frame.y)
    start = time.process_time()
    assert len(fit_formula("y ~ (x0 + x1 + x2) ** 1000000000", frame).names) == 8
    for formula, data, message in [
        ("y ~ . ** 13", frame, "10,000 terms"),
        ("y ~ " + "*".join(frame.columns[1:]), frame, "10,000 terms"),
        ("y ~ " + ":".join(frame.columns[1:]), flags, "too many categories"),
        (
            "y ~ " + ":".join(f"poly(x{j}, 40, raw=True)" for j in range(6)),
            frame,
            "may have 20,000",
        ),
        ("y ~ bs(x0, df=1000000000)", frame, "may have 2,000"),
        ("y ~ " + "(" * 5000 + "x0" + ")" * 5000, frame, "nested"),
        ("y ~ I(x0" + " + x0" * 5000 + ")", frame, "nested"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit_formula(formula, data)
    assert time.process_time() - start < 10  # each took minutes or more


# Other rows


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I((x - np.nanmean(x)) / x.std())",
        "I(x > x.median())",
        "x.fillna(x.mean())",
        "x.clip(upper=x.quantile(0.99))",
        "I(z / z.iloc[0])",
        "(day - day.min()).dt.days",
    ],
)
def test_a_value_taken_from_the_fitted_rows_is_kept(term):
    frame = sales().assign(day=pd.date_range("2020", periods=600))
    got, rows = fit_formula(f"y ~ {term}", frame), [5, frame.x.idxmax()]
    assert_allclose(got.predict(frame.loc[rows]), got.predict(frame)[rows])


@pytest.mark.parametrize(
    "term",
    ["z.rank()", "np.cumsum(z)", "z.groupby(kind).transform('mean')", "own(z)", "pd.cut(z, 3)"],
)
def test_a_term_that_needs_all_the_rows_predicts_only_those(term):
    def own(values):
        return values - values.mean()

    frame = sales(gaps=False)
    got = fit_formula(f"y ~ {term}", frame)
    assert_allclose((got.residuals(frame, frame) ** 2).sum(), got.ssr)
    with pytest.raises(ValueError, match=r"depends on the other rows.* as a column"):
        got.predict(frame[:9])


@pytest.mark.parametrize("term", ["lag(z)", "z.diff(2)", "z.rolling(3).mean()"])
def test_a_lag_predicts_a_run_of_new_rows(term):
    got = fit_formula(f"y ~ {term}", sales())
    assert_allclose(got.predict(sales()[20:30])[2:], got.predict(sales())[22:30])


@pytest.mark.parametrize(
    ("term", "n_missing"),
    [
        ("I(x > x.median())", 1),
        ("(x > 5).astype(int)", 1),
        ("x.between(4, 6)", 1),
        ("np.where(x > 5, 'high', 'low')", 1),
        ("I(lag(z, 2) > 2)", 2),
        ("I(x.fillna(0) > 5)", 0),
        ("I((x > 5) | x.isna())", 0),
        ("I(z - z[x > 5].mean())", 0),
    ],
)
def test_python_does_not_take_a_gap_for_false(term, n_missing):
    got = fit_formula(f"n ~ {term}", sales())
    assert got.n_missing == np.isnan(got.predict(sales())).sum() == n_missing


def test_a_callers_value_for_each_row_is_not_saved(rng):
    secret = rng.random(600)
    got = fit_formula("y ~ I(z * secret)", sales())
    assert secret[:1].astype(">f8").tobytes() not in pickle.dumps(got)


@pytest.fixture
def panel(rng):
    frame = pd.DataFrame({"firm": np.repeat(list("abcdef"), 6), "t": np.tile(np.arange(6), 6)})
    return frame.assign(x=rng.normal(size=36), y=rng.normal(size=36))


@pytest.mark.parametrize(
    "options",
    [
        "time=t",
        "time=t * 1.0",
        "'7d', time=week",
        "time=month.dt.to_period('M')",
    ],
)
@pytest.mark.parametrize("library", ["pandas", "Polars"])
def test_a_lag_stays_within_a_unit_and_respects_gaps(panel, options, library):
    frame = panel.drop([2, 15]).sample(frac=1, random_state=0)
    frame["week"] = pd.Timestamp("2024") + pd.to_timedelta(7 * frame.t, "D")
    frame["month"] = pd.to_datetime([f"2024-{t + 1}-01" for t in frame.t])
    earlier = frame[["firm", "t", "x"]].assign(t=frame.t + 1).rename(columns={"x": "before"})
    wanted = fit_formula("y ~ before", frame.merge(earlier, "left"))
    got = fit_formula(f"y ~ lag(x, {options}, by=firm)", FRAMES[library](frame))
    assert (got.n_missing, *got.params) == pytest.approx((8, *wanted.params))


def test_a_lag_without_times_counts_a_units_rows(panel):
    got = fit_formula("y ~ lag(center(x), 2, by=firm)", panel.sort_values(["t", "firm"]))
    assert_allclose(
        got.params, fit_formula("y ~ lag(center(x), 2, by=[firm], time=t)", panel).params
    )
    with pytest.raises(ValueError, match="row 6 has the `time` of an earlier row"):
        fit_formula("y ~ lag(x, time=t)", panel)
    with pytest.raises(ValueError, match="must be whole numbers or periods"):
        fit_formula("y ~ lag(x, time=x)", panel)


@pytest.mark.parametrize("treated", [float, int])
def test_an_event_study_drops_the_chosen_period(panel, treated):
    frame = panel.assign(d=(panel.firm < "d").astype(treated))
    formula = "y ~ C(firm) + C(t) + C(t, Treatment(3)):d"
    events = {f"e{t}": frame.d * (frame.t == t) * 1.0 for t in (0, 1, 2, 4, 5)}
    wanted = fit_formula(
        f"y ~ C(firm) + C(t) + {'+'.join(events)}", frame.assign(**events), cluster="firm"
    )
    with pytest.warns(DroppedColumnsWarning, match=r"Treatment\(3\)\)\[3\]:d"):
        got = fit_formula(formula, frame, cluster="firm")
    others = [-6, -5, -4, -2, -1]
    assert_allclose([got.params[others], got.bse[others]], [wanted.params[-5:], wanted.bse[-5:]])
    with pytest.warns(DroppedColumnsWarning):
        assert Moments(formula=formula).update(frame).fit().dropped == got.dropped
    assert_allclose(
        pickle.loads(pickle.dumps(got)).predict(frame), wanted.predict(frame.assign(**events))
    )
    assert not fit_formula("y ~ 0 + C(t, Treatment(3))", frame).dropped


# Weights and row labels


def test_a_fit_remembers_its_column_of_weights():
    frame = sales().assign(w=lambda rows: 30 * rows.w)
    used = frame.dropna(subset=["x", "y", "w"])
    got = fit_formula("y ~ x", frame, weights="w")
    grown = Moments(formula="y ~ x").update(frame[:9], weights="w").update(frame[9:], weights="w")
    for each in (got, pickle.loads(pickle.dumps(got)), grown.fit()):
        for rows in (used, pl.from_pandas(used), dask.dataframe.from_pandas(used, npartitions=2)):
            assert float(each.leverage(rows).sum()) == pytest.approx(2)
    assert_allclose(got.leverage(frame)[used.index], got.leverage(used))
    assert_array_equal(got.predict_interval(used), got.predict_interval(used, weights=used.w))
    assert_allclose(got.predict_interval(frame)[used.index], got.predict_interval(used))
    assert_array_equal(got.predict_interval({"x": 1}), got.predict_interval({"x": 1}, weights=1))
    with pytest.raises(ValueError, match="weighted by 'w', which `X` lacks"):
        got.leverage(used[["x"]])
    for unnamed in (fit_formula("y ~ x", used, weights=used.w), grown.update(frame).fit()):
        with pytest.raises(ValueError, match=r"The fit was weighted\. Pass"):
            unnamed.leverage(used)


def test_a_plot_uses_those_weights():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    figure = fit_formula("y ~ x + z", sales(), weights="w").plot(sales())
    assert figure.axes[2].lines[0].get_xdata().sum() == pytest.approx(3)
    pyplot.close(figure)


@pytest.mark.parametrize("options", [None, {}, {"groups": "kind"}])
def test_many_fits_find_their_rows_by_label(options):
    frame = sales(gaps=False)
    X = frame[["x"]]
    if options is None:
        fits, lag = fit_groups(X, frame.y, frame.shop), 0
    else:
        fits, lag = fit_rolling(X, frame.y, 9, **{key: frame[at] for key, at in options.items()}), 1
    fits, shuffled = pickle.loads(pickle.dumps(fits)), X.sort_values("x")
    assert_array_equal(fits.predict(shuffled, lag=lag), fits.predict(X, lag=lag)[shuffled.index])
    for others in (X.set_axis(X.index + 1), X.set_axis(X.index // 2)):
        with pytest.raises(ValueError, match="does not tell which fitted row"):
            fits.predict(others)


# Numbers

NANOSECONDS = 1_700_000_000_000_000_000


@pytest.mark.parametrize(
    "wrap", [pd.DataFrame, pl.from_pandas, pa.table, lambda rows: pieces(rows, 7)]
)
@pytest.mark.parametrize(
    "terms",
    [
        "x",
        "x:g",
        "center(x)",
        "I(x - start)",
        f"I(x - {NANOSECONDS})",
        "I(np.maximum(x, start) + 1)",
    ],
)
def test_large_integers_keep_their_digits_beside_a_gap(wrap, terms):
    i = np.arange(20)
    x = pd.array(NANOSECONDS + 1000 * i, "Int64")
    x[3] = None
    frame = pd.DataFrame({"x": x, "start": NANOSECONDS - 1, "y": 3000.0 * i, "g": "a"})
    got = fit_formula(f"y ~ {terms}", wrap(frame))
    assert (got.n_missing, *got.coef) == pytest.approx((1, 3), 1e-10)
    assert_array_equal(np.isnan(got.predict(frame)), i == 3)


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        pl.Series,
        pa.array,
        lambda x: pd.Series(x, dtype=object),
        lambda x: np.ma.masked_equal([value or 0 for value in x], 0),
    ],
)
def test_large_integers_keep_their_digits_in_a_dict(wrap):
    data = {"x": wrap([None, *(NANOSECONDS + 10**5 * i for i in range(3))]), "y": [9, 0, 3, 6]}
    assert_allclose(fit_formula("y ~ x", data).coef, [3e-5])
    assert_allclose(fit_formula("y ~ C(x)", data).coef, [3, 6])


def test_periods_are_levels_and_times_of_day_need_c():
    data = {"q": pd.period_range("2020Q1", periods=2, freq="Q"), "t": DAYS[:2].time, "y": [1, 2]}
    assert fit_formula("y ~ q", data).names == ("Intercept", "q[T.2020Q2]")
    with pytest.raises(ValueError, match=r"times of day.*`C\(t\)`"):
        fit_formula("y ~ t", data)


@pytest.mark.parametrize("terms", ["x", "x:g", "I(x + 1)"])
def test_consecutive_large_integers_are_no_constant(terms):
    i = np.arange(20)
    data = {"x": 2**60 + i, "y": 3 * i, "g": ["a"] * 20}
    assert fit_formula(f"y ~ {terms}", data).coef == pytest.approx([3])


def test_large_integers_as_targets_levels_and_sides_of_a_comparison():
    x = pd.array([2**60, 2**60 + 1, 2**60 + 2, None], "Int64")
    frame = pd.DataFrame({"x": x, "y": [0, 1, 2, 9]})
    assert_allclose(fit_formula("x ~ y", frame).coef, [1])
    assert_allclose(fit_formula("y ~ C(x - 1)", frame).coef, [1, 2])
    assert_allclose(fit_formula("y ~ I(x % 2)", frame).params, [1, 0], atol=1e-14)
    for test in (f"x > {2**60 + 1}", f"x == {2**60 + 2}", f"np.isin(x, [{2**60 + 2}])"):
        assert_allclose(fit_formula(f"y ~ I({test})", frame).params, [0.5, 1.5])
    assert_allclose(fit_formula("y ~ 0 + I(x * x)", frame).coef, [2.0**-120])


@pytest.mark.parametrize(
    "terms", ["year + I(year**2)", "year:g + I(year**2):g", "poly(year, 2, raw=True)"]
)
def test_arithmetic_on_float32_years_is_exact(terms):
    years = np.arange(2001, 2005).repeat(2)
    frame = pd.DataFrame({"year": years.astype(np.float32), "y": (years - 2002) ** 2, "g": "a"})
    for data in (frame, pieces(frame, 3)):
        assert_allclose(fit_formula(f"y ~ {terms}", data).coef, [-4004, 1])


@pytest.mark.parametrize("library", ["pandas", "Polars", "Arrow", "nullable"])
@pytest.mark.parametrize(
    "term", ["dose > 0.2", "dose == 0.2", "-dose <= -0.7", "dose * 3 > 0.6", "np.floor(dose * 10)"]
)
def test_float32_takes_the_side_of_a_step_that_numpy_does(library, term):
    dose = np.float32([0.1, 0.2, 0.3, 0.7, 0.9])
    frame = pd.DataFrame({"dose": dose, "y": 1.0 * eval(term)})
    assert_allclose(
        fit_formula(f"y ~ I({term})", FRAMES[library](frame)).params, [0, 1], atol=1e-14
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("start", "scale"), [(0, 10), (-37, 10), (20240, 10), (5, 1000)])
def test_a_window_of_decimal_times_has_one_length(rng, dtype, start, scale):
    ticks, x = start + np.arange(300), rng.normal(size=300)
    for times in (ticks / scale, ticks * (1 / scale)):
        fits = fit_rolling(x, x, dtype(5 / scale), times=times.astype(dtype))
        assert_array_equal(fits.nobs[4:], 5)
    assert_array_equal(fit_rolling(x, x, 5.01 / scale, times=ticks / scale).nobs[5:], 6)


# Text and dates

DAYS = pd.date_range("2024-01-01", periods=40)


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        DAYS.date,
        DAYS.as_unit("ns").tz_localize("UTC").tz_convert("Asia/Tokyo"),
        DAYS - pd.Timestamp(0),
        DAYS.strftime("%Y-%m-%d"),
        DAYS.strftime("%Y-%m-%dT02:00:00+02:00"),
    ],
    ids=["timestamps", "dates", "zoned", "durations", "ISO", "zoned ISO"],
)
def test_dates_are_a_trend_per_day_since_1970(library, days):
    frame = pd.DataFrame({"date": days, "y": 5 + 2.0 * (19723 + np.arange(40))})
    frame.loc[3, "date"] = None
    got = fit_formula("y ~ date", FRAMES[library](frame))
    assert (got.n_missing, *got.params) == pytest.approx((1, 5, 2))
    assert_allclose(got.predict({"date": ["1970-01-02 12:00"]}), [8])
    assert_allclose(fit_formula("y ~ center(date)", FRAMES[library](frame)).coef, [2])


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_that_trend(source, tmp_path):
    frame = pd.DataFrame({"date": DAYS, "y": np.arange(40.0) ** 2})
    assert_same_fit(
        fit_formula("y ~ date", SOURCES[source](frame, tmp_path)), fit_formula("y ~ date", frame)
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["31/01/2024", "01/02/2024"], "dates"),
        (["Jan 31, 2024", "Feb 1, 2024"], "dates"),
        (["2024-02-30", "2024-02-31"], "dates"),
        (["12 kg", "13 kg"], "units"),
        (["12kg", "900g"], "units"),
        (["5 km/h", "1.5 km/h"], "units"),
        (["20 °C", "-3°C"], "units"),
        (["$5", "$1,200.50"], "units"),
        (["North", "north"], "both 'North' and 'north'"),
        (["STRASSE", "Straße"], "one label"),
        (["North", "North."], "one label"),
        (["N", "\uff2e"], "one label"),
    ],
)
def test_text_that_is_probably_no_category_needs_c(cells, message, tmp_path):
    frame = pd.DataFrame({"v": cells, "y": [1.0, 2.0]})
    frame.to_csv(tmp_path / "a.csv")
    apart = dask.dataframe.from_pandas(frame, npartitions=2)
    for data in (frame, pl.from_pandas(frame), pieces(frame, 1), apart):
        with pytest.raises(ValueError, match=rf"{message}.*`C\(v\)`"):
            fit_formula("y ~ v", data)
        assert len(fit_formula("y ~ C(v)", data).names) == 2
    with pytest.raises(ValueError, match=r"`C\("):
        fit_formula("y ~ v", tmp_path / "a.csv")


def test_a_label_in_another_case_is_caught_on_a_later_day():
    model = pickle.loads(pickle.dumps(Moments(formula="y ~ v").update({"y": [1], "v": ["North"]})))
    other = {"y": [2], "v": ["North "]}
    for act in (
        lambda: model.update(other),
        lambda: model.merge(Moments(formula="y ~ v").update(other)),
    ):
        with pytest.raises(ValueError, match="both 'North' and 'North '"):
            act()


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd"],
        ["18-24", "25-34"],
        ["2WD", "4WD"],
        ["A1", "B2"],
        ["12 Main St", "3 High St"],
        ["none", "5 mg"],
        pd.Categorical(["5 mg", "10 mg"]),
        pd.Categorical(["2024-01-31", "2024-02-01"]),
    ],
)
def test_labels_with_digits_and_declared_categories_stay_levels(cells):
    frame = pd.DataFrame({"v": cells, "y": [1, 2]})
    for data in (frame, pl.from_pandas(frame), pa.table(frame)):
        assert set(fit_formula("y ~ 0 + v", data).names) == {f"v[{cell}]" for cell in cells}


@pytest.mark.parametrize("term", ["t", "I(t / 7)"])
@pytest.mark.parametrize(
    "times",
    [
        np.arange(3).astype("M8[D]"),
        np.arange(3).astype("m8[s]"),
        ["2024-01-01", "2024-01-02", "2024-01-04"],
    ],
)
def test_numbers_and_times_do_not_stand_for_each_other(term, times):
    formula, pair = f"y ~ {term}", [{"y": [1, 2, 4], "t": t} for t in ([1.0, 2, 3], times)]
    for first, second in (pair, pair[::-1]):
        model = Moments(formula=formula).update(first)
        fit = pickle.loads(pickle.dumps(fit_formula(formula, first)))
        other = Moments(formula=formula).update(second)
        for call, given in ((fit.predict, second), (model.update, second), (model.merge, other)):
            with pytest.raises(ValueError, match=r"`t` holds .* one type"):
                call(given)
        assert np.isnan(fit.predict({"t": [np.nan]})).all()


@pytest.mark.parametrize(
    ("term", "fitted", "other"),
    [
        ("I(educ == 3)", [3, 1, 3, 2], ["high", "low"] * 2),
        ("np.isin(educ, [3, 4])", [3, 1, 3, 2], pd.Categorical(["high", "low"] * 2)),
        ("I(educ != 'high')", ["high", "low"] * 2, [3, 1, 3, 2]),
    ],
)
def test_a_compared_column_cannot_change_between_numbers_and_words(term, fitted, other):
    first, second = (pd.DataFrame({"y": [1, 2, 4, 3], "educ": own}) for own in (fitted, other))
    formula = f"y ~ {term}"
    result = pickle.loads(pickle.dumps(fit_formula(formula, first)))
    for call in (result.predict, Moments(formula=formula).update(first).update):
        with pytest.raises(ValueError, match=r"`educ` holds .* one type throughout"):
            call(second)


def test_a_compared_column_may_be_text_that_spells_numbers():
    result = fit_formula("y ~ I(educ == 3)", {"y": [1, 2, 9, 3], "educ": [3, 1, 3, 1]})
    assert_allclose(result.predict({"educ": ["other", "3"]}), result.predict({"educ": [0, 3]}))
