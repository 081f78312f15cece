"""One rule for levels, groups and clusters, and one reading of `cluster`."""

import datetime
import decimal
import pickle
import uuid
from pathlib import Path

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from fastols import OLS, Moments, fit, fit_formula, fit_groups, fit_rolling

SAMPLES = Path(__file__).with_name("data")
CODES = np.arange(36) % 3
X, Y = np.random.default_rng(1).standard_normal((2, 36))
DAYS = pd.to_datetime(["2024-01-31", "2024-02-01", "2024-02-02"])


def frame_with(keys):
    maker = {"polars": pl.DataFrame, "pyarrow": pa.table}.get(type(keys).__module__.split(".")[0])
    return (maker or pd.DataFrame)({"x": X, "y": Y, "k": keys})


def picked(values):
    return [values[code] for code in CODES]


THREE_KEYS = {
    "spellings": pd.Series(picked(["1", "1.0", "01"])),
    "cases": pd.Series(picked(["true", "TRUE", "True"])),
    "accents": pd.Series([*picked(["a", "b", "\u00fc"])[:-1], "u\u0308"]),
    "mixed": pd.Series([*picked([1, 2, "a"])[:-3], "1", 2.0, "a"]),
    "tuples": pd.Series(picked([(1, "a"), (1, "b"), (2, "a")])),
    "periods": pd.Series(picked(pd.period_range("2020Q1", periods=3, freq="Q"))),
    "durations": pl.Series(picked([datetime.timedelta(hours=h) for h in (-1, 2, 50)])),
    "zones": pl.from_pandas(pd.Series(picked(DAYS.tz_localize("Asia/Tokyo")))),
    "Polars struct": pl.Series(
        picked([{"a": 1, "b": "p"}, {"a": 1, "b": "q"}, {"a": 2, "b": "p"}])
    ),
    "Arrow struct": pa.array(picked([{"a": 1, "b": 1}, {"a": 1, "b": 2}, {"a": 2, "b": 1}])),
    "UUIDs": pa.array(picked([uuid.UUID(int=j).bytes for j in range(3)]), pa.uuid()),
    "Int128": pl.Series(picked([2**100 + j for j in range(3)]), dtype=pl.Int128),
    "decimals": pa.array(picked([decimal.Decimal(f"123456789012345678.{j}") for j in range(3)])),
    "Arrow in pandas": pd.Series(picked(["b", "a", "c"]), dtype=pd.ArrowDtype(pa.string())),
}


@pytest.mark.parametrize("kind", THREE_KEYS)
def test_levels_groups_and_clusters_are_the_same_keys(kind):
    keys, wanted = THREE_KEYS[kind], fit(X, Y, cluster=CODES).bse
    frame = frame_with(keys)
    for got in (
        fit(X, Y, cluster=keys),
        fit_formula("y ~ x", frame, cluster="k"),
        fit_formula("y ~ x", frame, cluster=keys),
        fit_formula("y ~ x", [frame[:2], frame[2:20], frame[20:]], cluster="k"),
    ):
        assert_allclose(got.bse, wanted)
    lines = fit_groups(X, Y, CODES).predict(X)
    assert_allclose(fit_groups(X, Y, keys).predict(X, keys), lines)
    model = Moments(formula="y ~ x * C(k)").update(frame[:2])
    model = pickle.loads(pickle.dumps(model)).merge(
        Moments(formula=model.formula).update(frame[2:])
    )
    assert_allclose(model.fit().predict(frame), lines)


@pytest.mark.parametrize("wrap", [pd.Series, pl.Series, pa.array, pd.Categorical, pd.array])
def test_a_float32_is_its_shortest_decimal(wrap):
    doses = np.array([0.1, 0.2, 0.3])[CODES]
    narrow, wide = frame_with(wrap(doses.astype(np.float32))), frame_with(doses)
    assert fit_formula("y ~ C(k)", [narrow, wide]).names[1:] == ("C(k)[T.0.2]", "C(k)[T.0.3]")
    assert fit_formula("y ~ x", [narrow, wide], cluster="k").n_clusters == (3,)
    assert np.isfinite(fit_groups(X, Y, narrow["k"]).predict(X, doses)).all()


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ([1, 2.5, 10], ["1.0", "2.50", "1e1"]),
        ([2**60, 2**60 + 1, 0], [str(2**60), f"{2**60 + 1}.0", "-0"]),
        (DAYS, ["2024-01-31", "2024-02-01 00:00:00", "2024-02-02T01:00+01:00"]),
    ],
)
def test_a_key_matches_text_that_spells_it_whichever_comes_first(typed, text):
    frames = [frame_with(pd.Series(picked(keys))) for keys in (typed, text)]
    wanted = fit_formula("y ~ C(k)", frames[0])
    for first, second in (frames, frames[::-1]):
        both = fit_formula("y ~ C(k)", [first, second], cluster="k")
        assert (both.names, both.n_clusters) == (wanted.names, (3,))
        assert_allclose(both.params, wanted.params)
        assert_allclose(fit_formula("y ~ C(k)", first).predict(second), wanted.predict(frames[0]))
        assert np.isfinite(fit_groups(X, Y, first.k).predict(X, second.k)).all()


@pytest.mark.parametrize(
    "wrap", [pd.Series, pl.Series, pa.array, lambda keys: pl.Series(keys, dtype=pl.Categorical)]
)
def test_long_and_short_columns_of_text_have_the_same_keys(wrap):
    for count in (1, 200):
        keys, x = ["\u00fc", None, "b", "u\u0308"] * count, np.ones(4 * count)
        fits = fit_groups(x, x, wrap(keys), intercept=False, missing="drop")
        assert (fits.keys.tolist(), fits.nobs.tolist()) == (["b", "\u00fc"], [count, 2 * count])


def test_a_number_cannot_choose_between_two_texts():
    model = Moments(formula="y ~ C(k)").update({"y": [1, 2], "k": ["1.1", "1.10"]})
    for act in (model.update, model.fit().predict):
        with pytest.raises(
            ValueError, match=r"1\.1 could be either of the texts '1\.1' and '1\.10'"
        ):
            act({"y": [1], "k": [1.1]})


def test_large_integers_stay_apart_beside_a_batch_of_floats():
    frames = [frame_with(2**60 + CODES), frame_with(CODES + 0.5)]
    assert fit_formula("y ~ x", frames, cluster="k").n_clusters == (6,)


def written(folder, cells, name="a.csv"):
    (folder / name).write_text("y;k\n" + "".join(f"{j};{cell}\n" for j, cell in enumerate(cells)))
    return folder / name


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["1.50", "71.0", "1e3"], ["1.5", "71", "1000"]),
        (["1.5", "1.50", "a"], ["1.5", "1.50", "a"]),
        (["01000", "1000"], ["01000", "1000"]),
        (["1000"] * 200 + ["01000"], ["01000", "1000"]),
        (["true", "FALSE", "TRUE"], ["False", "True"]),
        ([10**25, 10**25 + 1], [10**25, 10**25 + 1]),
    ],
)
def test_a_text_file_has_numbers_where_its_cells_are_plain_numbers(tmp_path, cells, levels):
    got = fit_formula("y ~ 0 + C(k)", written(tmp_path, cells))
    assert got.names == tuple(f"C(k)[{level}]" for level in levels)


def test_a_decimal_comma_holds_for_keys(tmp_path):
    got = fit_formula("y ~ C(k)", written(tmp_path, ["1,5", "2"]), decimal=",")
    assert_allclose(got.predict({"k": [2, 1.5]}), [1, 0])


@pytest.mark.parametrize(("first", "second"), [("71.0", "71.00"), ("1.5", "1.50")])
def test_one_file_may_not_spell_a_number_in_two_ways(tmp_path, first, second):
    path = written(tmp_path, [first, "2", second])
    for formula, cluster in (("y ~ C(k)", None), ("y ~ 1", "k")):
        with pytest.raises(ValueError, match=rf"both '{first}' and '{second}'.*`C\(k \+ 0\)`"):
            fit_formula(formula, path, cluster=cluster)
    assert len(fit_formula("y ~ C(k + 0)", path).names) == 2
    written(tmp_path, [first, "2"]), written(tmp_path, [second], "b.csv")
    assert len(fit_formula("y ~ C(k)", tmp_path / "*.csv").names) == 2


YEARS = np.arange(36) // 9
PAIRS = {
    "tuple": (CODES, YEARS),
    "lists": [CODES.tolist(), YEARS.tolist()],
    "rows": list(zip(CODES, YEARS, strict=True)),
    "matrix": np.column_stack([CODES, YEARS]),
    "records": np.rec.fromarrays([CODES, YEARS]),
    "series": [pd.Series(CODES), pl.Series(YEARS)],
    "dict": {"a": CODES, "b": YEARS},
    "pandas": pd.DataFrame({"a": CODES, "b": YEARS}),
    "Polars": pl.DataFrame({"a": CODES, "b": YEARS}),
    "Arrow": pa.table({"a": CODES, "b": YEARS}),
}


@pytest.mark.parametrize("form", PAIRS)
def test_cluster_takes_the_same_forms_everywhere(form):
    cluster, frame = PAIRS[form], frame_with(CODES)
    wanted = fit_formula("y ~ x", frame, cluster=["k", YEARS])
    assert wanted.n_clusters == (3, 4)
    model = OLS(Y, np.column_stack([np.ones(36), X]))
    for got in (
        fit(X, Y, cluster=cluster),
        fit(dask.array.from_array(X, 10), Y, cluster=cluster),
        fit_formula("y ~ x", frame, cluster=cluster),
        model.fit(cov_type="cluster", cov_kwds={"groups": cluster}),
    ):
        assert_allclose(got.bse, wanted.bse)


def test_cluster_takes_those_forms_from_dask_too():
    lazy = dask.dataframe.from_pandas(frame_with(CODES).assign(year=YEARS), npartitions=3)
    matrix = dask.array.from_array(PAIRS["matrix"], 12)
    for cluster in (lazy[["k", "year"]], {"a": lazy.k, "b": lazy.year}, matrix):
        got = fit(lazy.x, lazy.y, cluster=cluster)
        assert_allclose(got.bse, fit(X, Y, cluster=PAIRS["tuple"]).bse)


def test_an_expression_may_not_reorder_its_rows():
    for frame in (frame_with(CODES), frame_with(pl.Series(CODES))):
        with pytest.raises(ValueError, match=r"x.sort_values\(\).* index differs"):
            fit_formula("y ~ x.sort_values()", frame)


@pytest.mark.parametrize("groups", [None, CODES])
def test_a_lag_may_be_a_numpy_integer(groups):
    fits = fit_rolling(X, Y, 5, groups=groups)
    assert_allclose(fits.predict(X, lag=np.uint64(1)), fits.predict(X, lag=1))
    assert np.isnan(fits.predict(X, lag=10**30)).all()


def test_version_1_levels_load_as_what_they_spell():
    """In the samples, y = 1 + 2 x + 4 dose + 3 flag, plus 5 in one zip and 7 in February."""
    saved = pickle.loads((SAMPLES / "levels-version-1.pickle").read_bytes())
    row = {"x": [1], "dose": ["10.0"], "flag": ["true"], "zip": [1.5], "day": DAYS[1:2]}
    for model in (saved["moments"], Moments.load(SAMPLES / "levels-version-1.npz")):
        names = model.names
        assert_allclose(model.fit().predict(row), [58])
        model.update(row | {"y": [58], "zip": ["1.50"]})
        assert (model.names, model.nobs) == (names, 25)
    for results in (saved["fit"], saved["ols"]):
        assert_allclose(results.predict(row), [58])
        assert_allclose(pickle.loads(pickle.dumps(results)).predict(row), [58])
    assert_allclose(saved["fits"].predict([2], ["10"]), [20])
    assert_allclose(saved["spline"].predict({"x": [2], "dose": [1]}), [4])


def test_version_1_models_keep_what_a_new_one_would_refuse():
    """The samples have dates and `North` and `north` as levels, and a column called 1."""
    saved = pickle.loads((SAMPLES / "slips-version-1.pickle").read_bytes())
    row = {"day": ["2024-02-01"], "side": ["north"], "one": ["a"], "1": [7], "y": [3]}
    assert saved["fit"].names == ("Intercept", "day[T.2024-02-01]", "side[T.north]")
    assert_allclose(saved["fit"].predict(row), [3])
    model = saved["moments"].update(row).update(row | {"side": ["south"], "one": ["a"]})
    assert model.names == ("day[T.2024-02-01]", "side[T.north]", "side[T.south]", "one[T.a]")


def test_a_rare_text_key_at_the_end_of_a_long_column_is_found():
    keys = ["b", "a"] * 1000 + ["c", "c"]
    x = np.arange(len(keys), dtype=float)
    for column in (pl.Series(keys), pd.Series(keys, dtype="string")):
        result = fit_formula("y ~ g", {"y": x, "g": column})
        assert result.names == ("Intercept", "g[T.b]", "g[T.c]")
        assert_allclose(result.params, [1000, -1, 1000.5])
    assert fit_formula("y ~ g", pl.DataFrame({"y": x, "g": keys})).params[2] == pytest.approx(
        1000.5
    )
