"""Every source of rows gives the same absorbed effects."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from routes import SOURCES
from samples import LAYOUTS

import fastols

FORMULA = "y ~ x + shop | worker + firm + year^state"
STATISTICS = ["coef", "bse", "nobs", "n_missing", "n_singletons", "df_resid", "rsquared", "ssr"]


def panel(offset=0.0):
    rng, n = np.random.default_rng(3), 1500
    worker = np.sort(rng.integers(420, size=n))
    frame = pd.DataFrame(
        {
            "worker": worker * 1000 + 7,
            "firm": [f"firm {k}" for k in rng.integers(150, size=n)],
            "year": pd.to_datetime(rng.integers(2001, 2005, n).astype(str)),
            "state": rng.choice(["Ohio", "Utah"], n),
            "team": worker // 9,
            "shop": np.where(np.arange(n) > 1200, rng.choice(list("abc"), n), "b"),
            "x": np.where(rng.random(n) < 0.02, np.nan, rng.standard_normal(n) + offset),
            "w": rng.integers(0, 9, n) / 2,
        }
    )
    frame["y"] = frame.x + np.sin(worker) + rng.standard_normal(n)
    frame.loc[[5, 700], "firm"] = None
    return frame


def _saved(frame, path, write):
    write(frame, path, index=False)
    return path


TABLES = {
    "Polars": lambda frame, folder: pl.from_pandas(frame),
    "lazy Polars": lambda frame, folder: pl.from_pandas(frame).lazy(),
    "Arrow": lambda frame, folder: pa.table(frame),
    "categories": lambda frame, folder: frame.astype({"firm": "category", "worker": "category"}),
    "shuffled": lambda frame, folder: frame.sample(frac=1, random_state=0),
    "batches": lambda frame, folder: [frame[i : i + 97] for i in range(0, len(frame), 97)],
    "batches of mixed types": lambda frame, folder: [
        frame[:5].assign(x=np.nan)[:0],
        frame[:600].astype({"worker": str}),
        frame[600:].astype({"worker": float}),
    ],
    "CSV": lambda frame, folder: _saved(frame, folder / "panel.csv", pd.DataFrame.to_csv),
    "Parquet": lambda frame, folder: _saved(frame, folder / "a.parquet", pd.DataFrame.to_parquet),
    "Dask": lambda frame, folder: dd.from_pandas(frame, 20),
}


def assert_same(fit, wanted):
    for name in STATISTICS:
        assert_allclose(getattr(fit, name), getattr(wanted, name), 1e-9, err_msg=name)


@pytest.mark.parametrize("offset", [0.0, 1e9])
@pytest.mark.parametrize("source", TABLES)
def test_every_table_gives_the_same_fit(source, offset, tmp_path):
    frame, options = panel(offset), {"weights": "w", "cluster": ["team", "firm"]}
    wanted = fastols.fit_formula(FORMULA, frame, **options)
    with dask.config.set(scheduler="sync"):
        fit = fastols.fit_formula(FORMULA, TABLES[source](frame, tmp_path), **options)
    assert wanted.n_singletons > 0
    assert_same(fit := pickle.loads(pickle.dumps(fit)), wanted)
    assert_allclose(fit.residuals(frame, frame), wanted.residuals(frame, frame), atol=1e-8)
    ours, theirs = (own.fixed_effects["year^state"] for own in (fit, wanted))
    assert_allclose(list(ours.values()), list(theirs.values()), atol=1e-8)


@pytest.mark.parametrize("source", SOURCES)
def test_every_form_of_argument_gives_the_same_fit(source, rng):
    X, y = np.ma.array(rng.integers(3, size=(300, 9)), dtype="f4"), np.ma.array(rng.random(300))
    keys = np.ma.array(rng.integers(80, size=(300, 2)))
    wanted = fastols.fit(X.data.astype(float), y.data, absorb=keys.data)
    X, y, keys = (
        SOURCES[source](*pair, LAYOUTS["C"]) for pair in [(X, "x"), (y, "y"), (keys, "k")]
    )
    with dask.config.set(scheduler="sync"):
        fit = fastols.fit(X, y, absorb=keys)
        assert_same(fit, wanted)
        assert_allclose(np.nansum(np.asarray(fit.residuals(X, y, absorb=keys)) ** 2), fit.ssr)


@pytest.mark.usefixtures("client")
def test_a_real_cluster_gives_the_same_fit():
    frame = panel(1e9)
    lazy = dd.from_pandas(frame, 5)
    fit = fastols.fit_formula(FORMULA, lazy, cluster="team")
    assert_same(fit, wanted := fastols.fit_formula(FORMULA, frame, cluster="team"))
    assert_allclose(fit.predict(lazy).compute(), wanted.predict(frame), 1e-14)

    x, y, worker = (da.from_array(frame[name].to_numpy(), 400) for name in ("x", "y", "worker"))
    fit = fastols.fit(x, y, absorb=worker, cov="HC1", missing="drop")
    assert_same(fit, fastols.fit_formula("y ~ x | worker", frame, cov="HC1"))


def test_an_iterator_is_refused_before_it_is_spent():
    with pytest.raises(ValueError, match="absorbed effects must read the data twice"):
        fastols.fit_formula(FORMULA, iter([panel()]))


def test_data_that_changes_between_passes_is_refused():
    class Changing:
        frame = panel()

        def __iter__(self):
            self.frame = self.frame.assign(worker=self.frame.worker + 1)
            return iter([self.frame])

    with pytest.raises(ValueError, match="keys changed between two passes"):
        fastols.fit_formula(FORMULA, Changing())
