"""Parquet files and folders give the fit of `pandas.read_parquet`."""

import datetime
import decimal
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_samples import read, readings, refusal, save, save_parquet, table
from formula_samples import assert_same_fit

import fastols
from fastols import fit_formula
from fastols._inputs.files import Files, parquet, pipeline


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame(rng):
    columns = {"y": rng.normal(size=90), "x": rng.normal(size=90)}
    return pd.DataFrame(columns | {"g": rng.choice(["b", "a", "c/d e"], 90), "n": [2, 10, 1] * 30})


def assert_as_pandas(formula, path, whole=None, **options):
    wanted = fit_formula(formula, pd.read_parquet(whole or path), **options)
    assert_same_fit(fit_formula(formula, path, **options), wanted)


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ x + C(n) + I(g == 'a')"])
@pytest.mark.parametrize("partitions", [["g"], ["n", "g"]])
def test_folders_give_their_columns(frame, formula, partitions):
    frame.to_parquet("out", partition_cols=partitions)
    for litter in ("_SUCCESS", ".part-0.parquet.crc", "_metadata"):
        save("", f"out/{litter}")
    for path in ("out", Path("out").resolve(), "out/**/*.parquet", "out/*", "out/**"):
        assert_as_pandas(formula, path, "out", lags=2)  # which depends on the order of the rows


def test_a_partition_is_numbers_where_they_are_needed(frame):
    frame.to_parquet("out", partition_cols=["n"])
    assert_same_fit(fit_formula("y ~ np.log(n)", "out"), fit_formula("y ~ np.log(n)", frame))


def test_a_partition_may_be_missing_or_in_the_files_too(frame):
    frame.loc[:5, "g"] = None
    frame.to_parquet("pandas", partition_cols=["g"])
    pl.from_pandas(frame).write_parquet("polars", partition_by="g")
    for path in ("pandas", "polars"):
        assert_same_fit(fit_formula("y ~ x + g", path), fit_formula("y ~ x + g", frame))


def test_a_plain_folder_may_have_files_that_lack_a_column(frame):
    Path("out.parquet").mkdir()
    frame[:40].to_parquet("out.parquet/part-10.snappy.parquet")
    frame[40:70].drop(columns="x").to_parquet("out.parquet/part-2")
    frame[70:].assign(extra=1).to_parquet("out.parquet/part-3.parquet")
    save("not Parquet", "out.parquet/_temporary/part-4.parquet")
    assert_as_pandas("y ~ .", "out.parquet", lags=2)


def test_a_folder_of_anything_else_is_refused():
    save("y\n1\n", "text/day.csv")
    assert "it holds 'text" in refusal(Files, "text", ["y"])
    save_parquet("delta/1.parquet", y=[1])
    save("{}", "delta/_delta_log/0.json")
    assert "Delta table" in refusal(Files, "delta", ["y"])


KINDS = {
    "ordered": lambda n: pd.Categorical.from_codes(n, ["low", "mid", "high", "unused"], True),
    "unordered": lambda n: pd.Categorical.from_codes(n, ["low", "mid", "high"]),
    "quarters": lambda n: pd.period_range("2020Q2", periods=3, freq="Q")[n],
    "intervals": lambda n: pd.interval_range(0.0, 3.0)[n],
    "decimals": lambda n: [decimal.Decimal(10**18 + k) for k in n.tolist()],
    "dates": lambda n: [datetime.date(2024, 1, 1 + k) for k in n.tolist()],
    "nullable": lambda n: pd.array([2**60 + k for k in n.tolist()], "Int64"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_levels_are_those_that_pandas_saved(frame, kind):
    frame["k"] = KINDS[kind](np.arange(90) // 30)
    frame.loc[3, "k"] = None
    frame[::-1].to_parquet("data.parquet", row_group_size=20)
    assert_as_pandas("y ~ x + C(k)", "data.parquet")
    assert len(fit_formula("y ~ x + C(k)", "data.parquet").names) == 4
    assert fit_formula("y ~ x", "data.parquet", cluster="k").n_clusters == (3,)


@pytest.mark.parametrize(
    "days", [["2024-01-31", "2024-03-01"], ["2024-01-31T10:00Z", "2024-03-01T00:00Z"]]
)
def test_dates_are_a_trend_however_they_were_saved(frame, days):
    frame["day"] = [None] * 30 + days * 30
    wanted = fit_formula("y ~ day", frame.assign(day=pd.to_datetime(frame.day)))
    Path("out").mkdir()
    frame[:30].to_parquet("out/1.parquet"), frame[30:].to_parquet("out/2.parquet")
    frame.to_csv("data.csv")
    for path in ("out", "data.csv"):
        assert_same_fit(fit_formula("y ~ day", path), wanted)
    assert wanted.names == ("Intercept", "day")


def test_an_index_is_a_column_only_once_it_is_named(frame):
    frame.set_index("n").to_parquet("data.parquet")
    assert_as_pandas("y ~ .", "data.parquet")
    assert_same_fit(fit_formula("y ~ x + n", "data.parquet"), fit_formula("y ~ x + n", frame))


def test_columns_keep_their_types():
    kept = {
        "whole": pa.array([2**63 - 1, None]),
        "single": pa.array([0.1, None], pa.float32()),
        "flag": pa.array([True, None]),
        "day": pa.array([datetime.date(2024, 1, 31), None]),
        "time": pa.array([1, None], pa.timestamp("ns", "Europe/Paris")),
        "wait": pa.array([1, None], pa.duration("ms")),
    }
    assert table(save_parquet(**kept), list(kept)).equals(pa.table(kept))
    key = uuid.UUID(int=7)
    others = {
        "text": ["NA", "?"],
        "price": [decimal.Decimal("0.30"), decimal.Decimal(-999)],
        "key": pa.array([key.bytes, None], pa.uuid()),
    }
    wanted = {"text": ["NA", None], "price": [0.3, None], "key": [str(key), None]}
    assert read(save_parquet(**others), list(others), na=["?", "-999"]) == wanted


def test_a_dot_in_a_name_is_only_text():
    path = save_parquet(**{"a": [{"b": 1}], "a.b": [2], "c.d": [3]})
    assert read(path, ["a.b", "c.d"]) == {"a.b": [2], "c.d": [3]}


def test_batches_depend_on_neither_row_groups_nor_threads(frame, monkeypatch):
    monkeypatch.setattr(pipeline, "_BATCH_ROWS", 25)
    monkeypatch.setattr(parquet, "_FEW_CELLS", 0)
    for n_threads, group_rows in [(1, 90), (3, 7)]:
        fastols.set_num_threads(n_threads)
        frame.to_parquet("data.parquet", row_group_size=group_rows)
        rows = table("data.parquet", list(frame))
        assert list(map(len, rows.to_batches())) == [25, 25, 25, 15]
        assert rows.to_pydict() == frame.to_dict("list")


def test_memory_does_not_grow_with_a_row_group(rng):
    values = rng.random(16 * pipeline.batch_rows(1))
    pq.write_table(pa.table({"y": values}), "data.parquet", row_group_size=len(values))
    before = pa.total_allocated_bytes()
    held = [
        pa.total_allocated_bytes() for _ in Files("data.parquet", ["y"]).batches(readings(["y"]))
    ]
    assert max(held) - before < values.nbytes / 2


def test_a_wrong_page_checksum_raises():
    values = pa.table({"y": np.arange(1000.0)})
    pq.write_table(values, "data.parquet", compression="none", write_page_checksum=True)
    whole = Path("data.parquet").read_bytes()
    save(whole[:500] + b"\1" + whole[501:], "data.parquet")
    assert "checksum" in refusal(read, "data.parquet", ["y"])


def test_the_unnamed_index_of_a_saved_frame_is_not_a_column():
    pd.DataFrame({"y": [1, 2, 3]}, index=[5, 2, 9]).to_parquet("data.parquet")
    assert Files("data.parquet", ["y"]).columns == ("y",)


def test_parquet_files_of_different_types_lose_nothing():
    save_parquet("1.parquet", y=[2**40 + 1], x=[None])
    save_parquet("2.parquet", x=["a"], y=pa.array([2.5], pa.float32()))
    assert read("*.parquet", ["y", "x"]) == {"y": [2**40 + 1, 2.5], "x": [None, "a"]}
    save_parquet("3.parquet", y=[2**53 + 1], x=[1])
    assert "Column 'y' of '3.parquet'" in refusal(read, "*.parquet", ["y"])
    assert "'3.parquet' differs" in refusal(read, "*.parquet", ["x"])


def test_a_parquet_file_that_lacks_a_column_or_is_damaged_is_named():
    assert "'data.parquet' has no column 'x'. It has 'y'." in refusal(
        Files, save_parquet(y=[1]), ["x"]
    )
    whole = Path(save_parquet(y=range(1000))).read_bytes()
    for damaged in (whole[:-10], whole[:4] + b"\xff" * 100 + whole[104:]):
        assert "Cannot read 'bad.parquet'" in refusal(read, save(damaged, "bad.parquet"), ["y"])
