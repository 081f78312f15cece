"""Frames for the tests of formulas, and the ways to hand them over."""

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from numpy.testing import assert_allclose

from fastols import fit_formula

__all__ = ["FRAMES", "SOURCES", "assert_same_fit", "fit_formula", "pieces", "sales"]


def sales(n_rows=600, gaps=True):
    """Return a frame in which the levels that sort first come only in the last rows."""
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {
            "x": rng.normal(5, 2, n_rows),
            "z": rng.uniform(1, 3, n_rows),
            "n": rng.integers(0, 100, n_rows),
            "shop": rng.choice(["east", "north", "west"], n_rows),
            "kind": rng.choice(["p", "q"], n_rows),
            "month": rng.choice([2, 3, 10], n_rows),
            "flag": rng.random(n_rows) < 0.4,
            "w": rng.uniform(0.5, 2, n_rows),
        }
    )
    frame.loc[n_rows - 60 :: 2, "shop"] = "away"
    frame.loc[n_rows - 60 :: 3, "month"] = 1
    frame["y"] = 3 + frame.x * (1 + frame.flag) + frame.shop.str.len() + rng.normal(size=n_rows)
    if gaps:
        for name, row in {"x": 5, "y": 17, "shop": 250, "w": 400}.items():
            frame.loc[row, name] = None
    return frame


def pieces(frame, size=170):
    return [frame.iloc[start : start + size] for start in range(0, len(frame), size)]


def _written(frame, folder, suffix):
    for index, piece in enumerate(pieces(frame)):
        path = folder / f"{index}.{suffix}"
        piece.to_parquet(path) if suffix == "parquet" else piece.to_csv(path, index=False)
    return folder / f"*.{suffix}"


FRAMES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "Arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "Polars": pl.from_pandas,
    "Arrow": lambda frame: pa.concat_tables(map(pa.table, pieces(frame))),
    "dict": lambda frame: {name: column.tolist() for name, column in frame.items()},
}

SOURCES = {
    "list": lambda frame, folder: pieces(frame),
    "record batches": lambda frame, folder: pa.table(frame).to_batches(70),
    "LazyFrame": lambda frame, folder: pl.from_pandas(frame).lazy(),
    "Dask": lambda frame, folder: dask.dataframe.from_pandas(frame, npartitions=4),
    "CSV": lambda frame, folder: _written(frame, folder, "csv"),
    "Parquet": lambda frame, folder: str(_written(frame, folder, "parquet")),
}


def assert_same_fit(got, wanted):
    assert (got.names, got.nobs, got.n_missing) == (wanted.names, wanted.nobs, wanted.n_missing)
    assert_allclose(got.params, wanted.params, rtol=1e-10, atol=1e-11)
    assert_allclose(got.bse, wanted.bse, rtol=1e-10)
