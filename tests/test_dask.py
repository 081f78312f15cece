"""Dask input, on worker processes that these tests start on the loopback interface."""

import functools
import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from exact import assert_keeps_promise, exact_fit
from numpy.testing import assert_allclose, assert_array_equal
from samples import conditioned, ordinary

import fastols

# A worker that dies leaves sockets for the garbage collector.
pytestmark = [
    pytest.mark.usefixtures("client"),
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
    ),
]


@pytest.fixture
def table(rng):
    X, y = ordinary(rng, 4000, 2)
    return pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "y": y, "w": rng.uniform(1, 2, 4000), "note": "text"}
    )


def exact_of(table, weights=None):
    return exact_fit(table[["a", "b"]].to_numpy(), table.y.to_numpy(), weights)


@pytest.mark.parametrize("condition", [1, 1e8])
def test_arrays_chunked_in_different_places(rng, condition):
    X = conditioned(rng, 5000, 4, condition)
    y = rng.standard_normal(5000)
    weights = rng.random(5000)
    lazy = da.from_array(X, chunks=((0, 1, *[200] * 20, 0, 999), 3))
    fit = fastols.fit(lazy, da.from_array(y, chunks=777), weights=weights)
    assert_keeps_promise(fit, exact_fit(X, y, weights))
    predicted = fit.predict(lazy)
    assert predicted.shape == (5000,)
    assert_array_equal(predicted.compute(), fit.predict(X))
    assert_array_equal(fit.residuals(lazy, y).compute(), fit.residuals(X, y))


def test_unknown_chunk_sizes_and_empty_partitions(rng):
    X, Y = ordinary(rng, 3000, 3, 2)
    keep = (Y[:, 0] > Y[:, 0].mean()) & (np.arange(3000) > 1200)
    lazy_X, lazy_Y, lazy_keep = (da.from_array(a, chunks=500) for a in (X, Y, keep))
    model = fastols.LinearRegression().fit(lazy_X[lazy_keep], lazy_Y[lazy_keep])
    assert_allclose(model.coef_, fastols.LinearRegression().fit(X[keep], Y[keep]).coef_, rtol=1e-12)
    assert_array_equal(model.predict(lazy_X[lazy_keep]).compute(), model.predict(X[keep]))


def test_frames(table):
    table.loc[5, "a"] = np.nan
    table.loc[700:2500, "w"] = -1
    lazy = dd.from_pandas(table, npartitions=5)
    lazy, table = lazy[lazy.w > 0], table[table.w > 0]
    fit = fastols.fit(lazy[["a", "b"]], lazy.y, weights=lazy.w, missing="drop")
    whole = table.dropna()
    assert (fit.names, fit.target_names, fit.n_missing) == (("const", "a", "b"), ("y",), 1)
    assert_keeps_promise(fit, exact_of(whole, whole.w))
    assert_array_equal(fit.predict(lazy).compute(), fit.predict(table))
    with pytest.raises(ValueError, match=r"row 5, column 'a'.*their partition"):
        fastols.fit(lazy[["a", "b"]], lazy.y)


def test_frames_read_from_files(table, tmp_path):
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path, write_index=False)
    lazy = dd.read_parquet(tmp_path)
    model = fastols.LinearRegression().fit(lazy[["a", "b"]], lazy.y)
    assert list(model.feature_names_in_) == ["a", "b"]
    assert_allclose(model.coef_, np.array(exact_of(table).params[1:], float), rtol=1e-12)
    assert_array_equal(model.predict(lazy[["a", "b"]]).compute(), model.predict(table[["a", "b"]]))
    assert_keeps_promise(fastols.fit(lazy[["a", "b"]].values, lazy.y.values), exact_of(table))
    assert_keeps_promise(fastols.fit(lazy[["a", "b"]], lazy.y.values), exact_of(table))


def test_dependent_columns_get_the_least_norm(rng):
    a = da.from_array(rng.standard_normal(900), chunks=200)
    assert_allclose(
        fastols.LinearRegression().fit(da.stack([a, a + 7], axis=1), 4 * a).coef_, [2, 2]
    )


def test_arguments_partitioned_differently(table):
    lazy, other = dd.from_pandas(table, npartitions=4), dd.from_pandas(table, npartitions=3)
    for y in (other.y.values, table.y.to_numpy()):  # at the cost of a pass to count rows
        assert_keeps_promise(fastols.fit(lazy[["a", "b"]], y), exact_of(table))
    with pytest.raises(ValueError, match="`y` is not partitioned like `X`"):
        fastols.fit(lazy[["a", "b"]], other.y)
    with pytest.raises(ValueError, match="`y` has 9 rows"):
        fastols.fit(da.ones((10, 2), chunks=5), da.ones(9, chunks=5))
    with pytest.raises(ValueError, match="no rows to fit"):
        fastols.fit(da.ones((0, 2)), da.ones(0))


def test_frames_in_another_order_are_not_paired_by_position(table):
    X, y = (
        dd.from_pandas(part, npartitions=2, sort=False).clear_divisions()
        for part in (table[["a", "b"]], table.y[::-1])
    )
    with pytest.raises(ValueError, match=r"indexes|not partitioned like"):
        fastols.fit(X, y)


def test_a_worker_lost_part_way(rng, tmp_path, client):
    X, y = ordinary(rng, 4000, 2)
    marker = tmp_path / "died"

    def load(index):
        if index == 13 and not marker.exists():
            marker.touch()
            os._exit(1)
        return X[200 * index : 200 * (index + 1)]

    lazy = da.concatenate(
        [da.from_delayed(dask.delayed(load)(index), (200, 2), float) for index in range(20)]
    )
    fit = fastols.fit(lazy, y)
    assert marker.exists()
    assert_keeps_promise(fit, exact_fit(X, y))
    assert_array_equal(fit.params, fastols.fit(lazy, y).params)


def test_data_at_hand_keeps_its_names_and_index_beside_dask(table):
    lazy, X = dd.from_pandas(table, npartitions=3), table[["a", "b"]]
    fit = fastols.fit(X, lazy.y, weights=table.w.to_list())
    assert fit.names == ("const", "a", "b")
    assert_keeps_promise(fit, exact_of(table, table.w))
    y = da.from_array(table.y.to_numpy(), chunks=700)
    for swapped in (table[["b", "a"]], {"b": table.b, "a": table.a}):
        assert_array_equal(fit.residuals(swapped, y).compute(), fit.residuals(X, table.y))
    with pytest.raises(ValueError, match="indexes of `X` and `y` differ"):
        fastols.fit(lazy[["a", "b"]], table.y[::-1])


def test_score(table):
    lazy = dd.from_pandas(table, npartitions=3)
    model = fastols.LinearRegression().fit(table[["a", "b"]], table.y)
    assert model.score(lazy[["a", "b"]], lazy.y, lazy.w) == model.score(
        table[["a", "b"]], table.y, table.w
    )


@pytest.mark.parametrize("errors", ["HC3", "HAC", "one-way", "two-way", "keys at hand"])
def test_robust_errors_read_the_partitions_again(rng, errors):
    X, y = ordinary(rng, 400, 2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(
        y=y, firm=rng.choice([*"pqrstu", None], 400), year=np.arange(400) // 30
    )

    def fitted(data):
        options = {
            "HC3": {"cov": "HC3"},
            "HAC": {"lags": 70},
            "one-way": {"cluster": data.firm},
            "two-way": {"cluster": (data.firm, data.year)},
            "keys at hand": {"cluster": frame.firm},
        }[errors]
        return fastols.fit(data[["a", "b"]], data.y, missing="drop", **options)

    got, wanted = fitted(dd.from_pandas(frame, npartitions=20)), fitted(frame)
    np.testing.assert_allclose(got.cov_params(), wanted.cov_params(), rtol=1e-10)
    assert (got.n_clusters, got.n_missing) == (wanted.n_clusters, wanted.n_missing)


@pytest.mark.parametrize(
    "form",
    [np.asarray, list, functools.partial(da.from_array, chunks=50)],
    ids=["array", "list", "Dask"],
)
def test_frames_from_files_beside_other_arguments(rng, tmp_path, form):
    """Dask joins small files into fewer partitions, by how many columns it is to read."""
    table = pd.DataFrame(rng.random((200, 10)), columns=[*"abcdefgh", "y", "w"])
    table[:70].to_parquet(tmp_path / "1.parquet")
    table[70:].to_parquet(tmp_path / "2.parquet")
    frame, features = dd.read_parquet(tmp_path), list("abcdefgh")
    wanted = fastols.fit(table[features], table.y, weights=table.w)
    for X in (frame[features], scipy.sparse.csr_array(table[features])):
        assert_allclose(
            fastols.fit(X, frame.y, weights=form(table.w.to_numpy())).params, wanted.params
        )
