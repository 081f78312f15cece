"""A pickle holds none of the rows that were fitted."""

import copy
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import ordinary
from sklearn.exceptions import InconsistentVersionWarning

import fastols
from fastols import OLS, WLS, LinearRegression, Ridge

pytestmark = pytest.mark.filterwarnings("ignore::fastols.DroppedColumnsWarning")


def holds_any(result, *arrays):
    """Look for values as NumPy and as Python store them."""
    saved = pickle.dumps(result)
    values = np.concatenate([np.ravel(array)[:40] for array in arrays])
    return any(v.tobytes() in saved or v.tobytes()[::-1] in saved for v in values)


def copied(result):
    return pickle.loads(pickle.dumps(result))


FITS = {
    "fit": lambda X, y, w: fastols.fit(X, y, weights=w, cov="HC1"),
    "Moments": lambda X, y, w: fastols.Moments().update(X, y, w),
    "groups": lambda X, y, w: fastols.fit_groups(X, y, np.arange(len(y)) % 2, weights=w),
    "batch": lambda X, y, w: fastols.fit_batch(X, y[:, None], weights=w),
    "LinearRegression": lambda *rows: LinearRegression().fit(*rows),
    "positive": lambda *rows: LinearRegression(positive=True).fit(*rows),
    "Ridge": lambda *rows: Ridge().fit(*rows),
    "partial_fit": lambda *rows: Ridge().fit(*rows).partial_fit(*rows),
}


@pytest.mark.parametrize("shape", [(20, 300), (20, 25), (200, 3)])
@pytest.mark.parametrize("name", FITS)
def test_a_pickle_holds_no_rows(rng, name, shape):
    rows = *ordinary(rng, *shape), rng.random(shape[0])
    assert holds_any(rows, *rows)
    assert not holds_any(FITS[name](*rows), *rows)


@pytest.mark.parametrize("kind", [LinearRegression, Ridge])
def test_a_wide_fit_continues_in_a_copy_but_not_from_a_pickle(rng, kind):
    X, y = ordinary(rng, 21, 300)
    model = kind().fit(X[:20], y[:20])
    loaded = copied(model)
    with pytest.raises(ValueError, match="a pickle leaves rows out"):
        loaded.partial_fit(X[20:], y[20:])
    assert_array_equal(loaded.predict(X), model.predict(X))
    if kind is LinearRegression:
        assert_array_equal(copied(loaded).singular_, model.singular_)
    for twin in (copy.copy(model), copy.deepcopy(model), model):
        assert_allclose(twin.partial_fit(X[20:], y[20:]).coef_, kind().fit(X, y).coef_, 1e-7)


def test_version_1_pickles_that_hold_rows_open_whole_and_continue():
    X, y = np.arange(480.0).reshape(4, 120) ** 2 % 101, np.array([1.0, 4, 2, 8])
    sample = Path(__file__).with_name("data") / "rows-version-1.pickle"
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        saved = pickle.loads(sample.read_bytes())
    assert_allclose(saved["OLS"].resid, OLS(y, X[:, :2]).fit().resid)
    wanted = LinearRegression().fit(X[:3], y[:3]).singular_
    assert_allclose(saved["LinearRegression"].singular_, wanted, atol=1e-4)
    for kind in (LinearRegression, Ridge):
        model = saved[kind.__name__].partial_fit(X[3:], y[3:])
        assert_allclose(model.coef_, kind().fit(X, y).coef_, atol=1e-12)


def test_results_pickle_only_their_own_part_of_a_table(rng):
    frame = pd.DataFrame(rng.random((100, 3)), columns=["y", "x", "other"])
    part = pa.table(frame)[:10]
    for model in (
        OLS(part["y"], part.select(["x"])),
        OLS(part["y"], {"x": part["x"]}),
        fastols.ols("y ~ x", frame[:10]),
    ):
        assert not holds_any(model.fit(), frame.y[10:], frame.x[10:], frame.other)
        assert_allclose(copied(model.fit()).resid, model.fit().resid)


@pytest.mark.parametrize("form", ["arrays", "wide", "frames", "formula"])
def test_remove_data_keeps_all_that_needs_no_rows(rng, form):
    X, y = ordinary(rng, 30, 300 if form == "wide" else 2)
    weights, groups = rng.random(30), rng.random(10).repeat(3)
    if form in ("frames", "formula"):
        X = pd.DataFrame(X, groups, ["a", "b"])
    model = WLS(y, X, weights)
    if form == "formula":
        model = fastols.wls("y ~ a + b", X.assign(y=y), weights=weights)
    results = model.fit(cov_type="cluster", cov_kwds={"groups": groups})

    def read(results):
        return results.params, results.bse, results.conf_int(), results.predict(X)

    wanted, residuals = read(model.fit("pinv", "cluster", {"groups": groups})), results.resid
    results.remove_data()

    assert not holds_any(results, X, y, weights, groups)
    for kept in (results, copied(results)):
        for got, value in zip(read(kept), wanted, strict=True):
            assert type(got) is type(value)
            assert_allclose(got, value)
        assert "WLS Regression" in kept.summary(slim=True)
        with pytest.raises(ValueError, match="`remove_data` took out"):
            kept.resid  # noqa: B018
    assert_allclose(model.fit().resid, residuals)
