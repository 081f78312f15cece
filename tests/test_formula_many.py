import itertools
import json
import pickle
import tracemalloc
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from many import KINDS, STATISTICS, assert_exact, hard
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from fastols import DroppedColumnsWarning, fit_formula, fit_groups, fit_rolling
from fastols._cli import main


def sales(n_rows=600):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.standard_normal((n_rows, 3)), columns=["x", "y", "z"])
    frame["w"], frame["year"] = rng.uniform(0.5, 2, n_rows), rng.choice([9, 10, 2], n_rows)
    frame["shop"] = rng.choice(["west", "east"], n_rows)
    frame["kind"] = np.where(np.arange(n_rows) < 250, "m", rng.choice(["a", "m", "z"], n_rows))
    frame.loc[:99, "y"] = frame.loc[::17, "z"] = frame.loc[::31, "shop"] = None
    return frame


def pieces(frame, size=100):
    return [frame[start : start + size] for start in range(0, len(frame), size)]


def saved(frame, path, write):
    write(frame, path, index=False)
    return path


SOURCES = {
    "pandas": lambda frame, folder: frame,
    "polars": lambda frame, folder: pl.from_pandas(frame),
    "arrow": lambda frame, folder: pa.table(frame),
    "lazy": lambda frame, folder: pl.from_pandas(frame).lazy(),
    "list": lambda frame, folder: pieces(frame),
    "rows": lambda frame, folder: pieces(frame, 31),
    "dask": lambda frame, folder: dd.from_pandas(frame, 9),
    "csv": lambda frame, folder: saved(frame, folder / "a.csv", pd.DataFrame.to_csv),
    "parquet": lambda frame, folder: saved(frame, folder / "a.parquet", pd.DataFrame.to_parquet),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("formula", ["y ~ x + z", "y + z ~ center(x) * C(kind, Sum)", "y ~ 1"])
def test_every_source_gives_each_group_its_own_fit(formula, source, tmp_path):
    frame = sales()
    fits = fit_formula(formula, SOURCES[source](frame, tmp_path), by=["year", "shop"], weights="w")
    fits = pickle.loads(pickle.dumps(fits))
    assert fits.keys.tolist() == [(year, shop) for year in (2, 9, 10) for shop in ("east", "west")]
    own = frame[(frame.year == 9) & (frame.shop == "west")]
    centred = formula.replace("center(x)", f"I(x - {float(frame.x.mean())!r})")
    single = fit_formula(centred, own, weights="w")
    for name in ["params", "bse", "ssr", "llf", "nobs", "n_missing"]:
        assert_allclose(getattr(fits, name)[3], getattr(single, name), 1e-9, err_msg=name)
    assert_allclose(fits.predict(own[::-1]), single.predict(own[::-1]))
    assert_allclose(fits.residuals(frame)[own.index], single.residuals(own, own))
    assert np.isnan(fits.predict(frame)[::31]).all()
    ones = np.ones(len(fits.names))
    assert_allclose(fits.t_test(ones).std_err[3], np.sqrt(single.cov_params() @ ones @ ones))


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + kind"])
@pytest.mark.parametrize("ridge", [0, 3])
def test_the_command_gives_the_same_fits(formula, ridge, tmp_path, capsys):
    path = str(saved(sales(), tmp_path / "a.csv", pd.DataFrame.to_csv))
    main(["fit", path, formula, "--by", "year", "--by", "shop", "--ridge", str(ridge), "--json"])
    printed = json.loads(capsys.readouterr().out)
    fits = fit_formula(formula, path, by=["year", "shop"], ridge=ridge)
    assert printed["n_missing_keys"] == 20
    for group, key, params in zip(printed["groups"], fits.keys, fits.params, strict=True):
        assert list(group["key"].values()) == list(map(str, key))
        assert_allclose([term["coef"] for term in group["fit"]["terms"].values()], params, 1e-9)


@pytest.mark.parametrize("size", [10, 50])
@pytest.mark.parametrize("kind", KINDS)
def test_groups_that_come_in_batches_are_exact(kind, size):
    X, y = hard(np.random.default_rng(2), kind, 120)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "g": np.arange(120) % 3})
    fits = fit_formula("y ~ a + b", iter(pieces(frame, size)), by="g")
    assert_exact(fits, 1, X[1::3], y[1::3])


@pytest.mark.parametrize("split", [lambda frame: frame, pieces])
def test_a_group_that_lacks_a_level_keeps_its_column(split):
    frame = sales().query("not (year == 2 and kind == 'z')")
    with pytest.warns(DroppedColumnsWarning) as caught:
        fits = fit_formula("y ~ x + kind", split(frame), by="year")
    assert caught[0].filename == __file__
    assert fits.names == ("Intercept", "kind[T.m]", "kind[T.z]", "x")
    assert fits.dropped.sum(axis=0).tolist() == [0, 1, 0]
    assert list(fits.status) == ["dropped", "ok", "ok"]


@pytest.mark.parametrize("split", [lambda frame: frame, pieces])
def test_options_are_those_of_fit_groups(split):
    frame = sales().assign(shop=lambda f: pd.Categorical(f.shop, ["west", "north", "east"]))
    options = {"weight_kind": "frequency", "ridge": 2.5}
    fits = fit_formula("y ~ x + z - 1", split(frame), by="shop", weights="w", **options)
    options |= {"weights": frame.w, "missing": "drop", "intercept": False}
    plain = fit_groups(frame[["x", "z"]], frame.y, frame.shop, **options)
    assert fits.keys.tolist() == ["west", "east"]
    for name in [*STATISTICS.split(), "df_effective"]:
        assert_allclose(getattr(fits, name), getattr(plain, name), 1e-9, err_msg=name)


def test_keys_apart_from_the_frame():
    frame = sales()
    fits = fit_formula("y ~ x", frame, by=frame.year > 5)
    assert_array_equal(
        fits.params, fit_groups(frame.x, frame.y, frame.year > 5, missing="drop").params
    )
    assert_allclose(fits.predict(frame[::-1]), fits.predict(frame, frame.year > 5)[::-1])


def test_a_dot_leaves_out_the_keys_and_the_times():
    frame = sales()[["x", "y", "year"]].assign(t=np.arange(600.0))
    assert fit_formula("y ~ .", frame, by="year", window=50, times="t").names == ("Intercept", "x")


def test_later_levels_need_a_second_reading_unless_they_are_listed():
    with pytest.raises(ValueError, match="a level that the first batch lacks, must read the data"):
        fit_formula("y ~ kind", iter(pieces(sales())), by="year")
    formula = "y ~ C(kind, levels=['a', 'm', 'z'])"
    once = fit_formula(formula, iter(pieces(sales())), by="year")
    assert_allclose(once.params, fit_formula(formula, sales(), by="year").params)


@pytest.mark.parametrize("seed", range(6))
def test_any_batches_and_threads_give_the_fits_of_the_whole(seed):
    rng, n_rows = np.random.default_rng(seed), 150_000
    X, y = hard(rng, ["ordinary", "prices", "tight"][seed % 3], n_rows)
    keys = rng.zipf(1.5, n_rows) % 3000
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "y": y, "g": np.sort(keys) if seed % 2 else keys}
    )
    parts = [
        frame[a:b] for a, b in itertools.pairwise([0, *np.sort(rng.integers(0, n_rows, 4)), n_rows])
    ]
    with warnings.catch_warnings(action="ignore", category=DroppedColumnsWarning):
        whole, batched = (fit_formula("y ~ a + b", data, by="g") for data in (frame, parts))
        with threadpool_limits(1):
            assert_array_equal(fit_formula("y ~ a + b", parts, by="g").bse, batched.bse)
    assert_array_equal(batched.status, whole.status)
    assert_allclose(batched.bse, whole.bse, 1e-9, 1e-17)  # some groups fit almost perfectly
    assert_allclose(batched.residuals(frame), whole.residuals(frame), atol=1e-9 * y.std())


def test_memory_is_for_the_groups_only():
    def batches(count):
        rng = np.random.default_rng(3)
        for _ in range(count):
            yield {"x": rng.random(9000), "y": rng.random(9000), "g": rng.integers(0, 300, 9000)}

    peaks = []
    for count in (3, 3, 60):
        tracemalloc.start()
        fits = fit_formula("y ~ x", batches(count), by="g")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert fits.nobs.sum() == 60 * 9000
    assert peaks[2] < 2 * peaks[1]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    "options",
    [
        {"window": 40, "min_rows": 20},
        {"min_rows": 9},
        {"halflife": "20d", "times": "day"},
        {"window": "3mo", "step": "1mo", "times": "day"},
    ],
    ids=str,
)
def test_windows_are_those_of_fit_rolling(options, library):
    frame = sales().assign(day=pd.date_range("2020-01-01", periods=600, tz="Asia/Tokyo"))
    fits = fit_formula("y ~ x + x:w", data := library(frame), by="shop", **options)
    X, own = np.column_stack([frame.x, frame.x * frame.w]), {"times": frame.day}
    options = options | own if "times" in options else options
    plain = fit_rolling(X, frame.y, groups=frame.shop, missing="drop", **options)
    assert np.isfinite(plain.params).any()
    assert_allclose(fits.bse, plain.bse, 1e-9)
    assert_allclose(fits.residuals(data, lag=1), plain.residuals(X, frame.y, lag=1), 1e-9)


def test_windows_keep_the_pandas_index():
    frame = sales().set_index(pd.date_range("2020-01-01", periods=600))
    assert fit_formula("y ~ x", frame, window="30d").to_frame().index.equals(frame.index)
    chosen = fit_formula("y ~ x", frame, window="30d", where="year == 9")
    assert chosen.keys.equals(frame.index[frame.year == 9])


@pytest.mark.parametrize(
    ("formula", "split", "options", "message"),
    [
        ("y ~ x", False, {"by": "shop", "cov": "HC1"}, "classical errors only"),
        ("y ~ x", False, {"by": "shop", "times": "year"}, "`times` is for rolling fits"),
        ("y ~ x | kind", False, {"by": "shop"}, "Absorbed effects"),
        ("y ~ lag(x)", False, {"by": "shop"}, "may be another unit's"),
        ("y ~ x", False, {"by": "shp"}, "no column 'shp'"),
        ("y ~ x", False, {"by": []}, "`by` has no columns"),
        ("y ~ x", True, {"by": np.ones(600)}, "`by` must name columns"),
        ("y ~ x", True, {"window": 9}, "need their rows in memory"),
        *(
            (formula, split, options, message)
            for split in (False, True)
            for formula, options, message in [
                (
                    "x ~ w",
                    {"by": "shop", "missing": "raise"},
                    "`shop` has a missing value at row 0",
                ),
                ("y ~ I(1 / (year - 2))", {"by": "shop"}, "inf"),
                ("y ~ I(x * 0)", {"by": "shop", "weights": "none"}, "No rows are left"),
                ("y ~ I(x * np.nan)", {"by": "shop"}, "No rows are left"),
            ]
        ),
    ],
)
def test_what_cannot_be_fitted(formula, split, options, message):
    frame = sales().assign(none=0)
    with pytest.raises((ValueError, TypeError), match=message):
        fit_formula(formula, pieces(frame) if split else frame, **options)


def test_rows_to_predict_need_their_keys():
    fits = fit_formula("y ~ x", frame := sales(), by="year")
    assert_allclose(fits.predict(frame.x.to_numpy(), frame.year), fits.predict(frame))
    for rows, message in [(np.ones(3), "pass `groups`"), (dd.from_pandas(frame, 2), "compute")]:
        with pytest.raises(TypeError, match=message):
            fits.predict(rows)
