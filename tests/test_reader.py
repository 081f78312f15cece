"""What the one reader checks, whichever interface the rows come through."""

import gc
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import ordinary

import fastols


@pytest.fixture
def frame(rng):
    x = rng.standard_normal(60)
    columns = {"x": x, "y": 2 * x + rng.standard_normal(60), "w": rng.random(60)}
    return pd.DataFrame(columns | {"g": np.arange(60) % 3, "t": np.arange(60)})


@pytest.mark.parametrize(
    "call",
    [
        lambda d, other: fastols.fit({"x": other.x}, d.y),
        lambda d, other: fastols.fit(d.x, {"y": other.y}),
        lambda d, other: fastols.fit({"x": d.x, "w": other.w}, d.y.to_numpy()),
        lambda d, other: fastols.fit(d.x.to_numpy(), d.y, cluster=other.g),
        lambda d, other: fastols.Moments().update({"x": other.x}, d.y),
        lambda d, other: fastols.fit_groups({"x": d.x}, d.y.to_numpy(), other.g),
        lambda d, other: fastols.fit_groups(d.x.to_numpy(), d.y, other.g),
        lambda d, other: fastols.fit_rolling(d.x.to_numpy(), d.y, 9, times=other.t),
        lambda d, other: fastols.fit_batch({"x": other.x}, d[["y"]]),
        lambda d, other: fastols.fit_batch(d.x, d[["w"]], weights=other[["w"]]),
        lambda d, other: fastols.fit(d[["x"]], d.y).residuals({"x": other.x}, d.y),
        lambda d, other: fastols.WLS(d.y, d[["x"]], other.w),
    ],
)
def test_rows_with_other_labels_are_never_paired_by_position(frame, call):
    call(frame, frame.copy())
    with pytest.raises(ValueError, match="pandas indexes"):
        call(frame, frame.sort_values("x"))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, dict])
def test_a_frame_of_weights_is_matched_to_the_series_by_name(rng, library):
    x, (a, b, w_a, w_b) = rng.random(40), rng.random((4, 40))
    series = library({"a": a, "b": b})
    fits = fastols.fit_batch(x, series, weights=library({"b": w_b, "a": w_a}))
    wanted = [fastols.fit(x, y, weights=w).params for y, w in [(a, w_a), (b, w_b)]]
    assert_allclose(fits.params, wanted, rtol=1e-11)
    with pytest.raises(ValueError, match=r"lacks \['b'\]"):
        fastols.fit_batch(x, series, weights=library({"c": w_b, "a": w_a}))


@pytest.mark.parametrize("kind", [np.uint64, np.int8, np.uint8, np.int64])
def test_numpy_integers_are_options_like_any_other(rng, kind):
    (x, y), groups, times = rng.random((2, 300)), np.arange(300) % 2, np.arange(300)
    for options in [
        lambda n: {"window": n(10), "groups": groups},
        lambda n: {"window": n(127), "min_rows": n(5)},
        lambda n: {"window": n(10), "times": times},
        lambda n: {"halflife": n(100), "times": times},
    ]:
        got, wanted = (fastols.fit_rolling(x, y, **options(n)).params for n in (kind, int))
        assert_array_equal(got, wanted)
    assert_array_equal(fastols.fit(x, y, lags=kind(127)).bse, fastols.fit(x, y, lags=127).bse)


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo"])
@pytest.mark.parametrize("index", [10**8, 4, -1])
def test_a_sparse_index_outside_the_shape_is_an_error(form, index):
    X = scipy.sparse.csr_array(np.eye(4)[:, :2] + 1).asformat(form)
    model = fastols.Ridge().fit(X, np.arange(4))
    (X.coords[1] if form == "coo" else X.indices)[-1] = index
    for call in (model.predict, lambda X: fastols.fit(X, np.arange(4))):
        with pytest.raises(ValueError, match="damaged sparse matrix"):
            call(X)


@pytest.mark.parametrize(("place", "start"), [(0, -9), (1, 10**8), (-1, 10**8)])
def test_sparse_rows_that_start_out_of_order_are_an_error(place, start):
    X = scipy.sparse.csr_array(np.eye(4)[:, :2] + 1)
    X.indptr[place] = start
    with pytest.raises(ValueError, match="damaged sparse matrix"):
        fastols.fit(X, np.arange(4))


def test_sparse_columns_that_were_renumbered_in_place(rng):
    X, y = (
        scipy.sparse.random_array((900, 60), density=0.04, format="csr", rng=rng),
        rng.random(900),
    )
    before = fastols.fit(X, y).coef
    assert X.has_canonical_format  # which SciPy now remembers
    X.indices[:] = 59 - X.indices
    assert_allclose(fastols.fit(X, y).coef, before[::-1], rtol=1e-10)


def test_the_cache_of_formats_keeps_no_array_alive(rng):
    X, y = ordinary(rng, 31, 17)
    fastols.fit(X, y).predict(X), fastols.fit_rolling(X, y, 25)
    references = weakref.ref(X), weakref.ref(y)
    del X, y
    gc.collect()
    assert [reference() for reference in references] == [None, None]
