"""Streaming with `Moments`."""

import copy
import fractions
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exact import assert_keeps_promise, digits, exact_fit
from numpy.testing import assert_allclose, assert_array_equal
from samples import ordinary

import fastols
from fastols import Moments


def streamed(X, y, size, weights=None, **options):
    moments = Moments(**options)
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        assert (
            moments.update(X[rows], y[rows], None if weights is None else weights[rows]) is moments
        )
    return moments


@pytest.mark.parametrize("size", [1, 2, 3, 4, 64, 65, 700])
@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "turns collinear",
        "drifts",
        "noise-free",
        "weighted",
        "huge and tiny",
        "long integers",
    ],
)
@pytest.mark.parametrize("intercept", [True, False])
def test_any_batch_size_keeps_the_promise(rng, size, kind, intercept):
    (X, y), weights = ordinary(rng, 2000, 3), None
    match kind:
        case "turns collinear":
            X[800:] += 1e8 * rng.standard_normal((1200, 1))
        case "drifts":
            X += np.linspace(0, 1e9, 2000)[:, None] * [1, 0.5, 0]
        case "noise-free":
            y = X @ [1, 2, 3]
        case "weighted":
            weights = 10 ** rng.uniform(-9, 9, 2000) * (np.arange(2000) % 5 > 0)
        case "huge and tiny":
            X, y = X * [1e200, 1, 1e-100] * (np.arange(2000) > 9)[:, None], y * 1e100
        case "long integers":
            X = 2**61 + (1e7 * X).astype(int)
    assert_keeps_promise(
        streamed(X, y, size, weights).fit(intercept=intercept), exact_fit(X, y, weights, intercept)
    )


@pytest.mark.parametrize("kind", ["plain", "collinear", "noise-free"])
def test_large_batches(rng, kind):
    X, y = ordinary(rng, 1_200_000, 3)
    X[:, 2] += 1e7 * X[:, 0] * (kind == "collinear")
    y = X @ [1, 2, 3] if kind == "noise-free" else y
    assert_keeps_promise(streamed(X, y, 700_000).fit(), exact_fit(X, y))


@pytest.mark.parametrize("offset", [0.0, 1e9])
@pytest.mark.parametrize("cut", [0, 1, 17, 200, 400])
def test_merge_is_accurate_wherever_the_rows_are_cut(rng, offset, cut):
    X, y = ordinary(rng, 400, 3)
    X += offset
    first, second = Moments().update(X[:cut], y[:cut]), Moments().update(X[cut:], y[cut:])
    assert_keeps_promise(first.merge(second).fit(), exact_fit(X, y))
    assert (first.nobs, second.nobs) == (cut, 400 - cut)


def test_float32_rounding_is_remembered_for_the_rank(rng):
    a = rng.random(50)
    X = np.column_stack([a, a + 7]).astype(np.float32)
    with pytest.warns(fastols.DroppedColumnsWarning, match="x2"):
        Moments().update(np.array([[0.5, 7.5]]), np.ones(1)).merge(streamed(X, a, 1)).update(
            np.array([[0.25, 7.25]]), np.ones(1)
        ).fit()


def test_means_and_sums(rng):
    X = rng.integers(-99, 99, (300, 3))
    Y = rng.integers(-99, 99, (300, 2))
    w = rng.integers(1, 5, 300)
    moments = streamed(X, Y, 7, w)
    wanted = {
        "sum_weights": w.sum(),
        "sum_x": w @ X,
        "sum_y": w @ Y,
        "sum_xx": w @ X**2,
        "sum_yy": w @ Y**2,
    }
    wanted |= {
        "sum_xy": Y.T * w @ X,
        "mean_x": w @ X / w.sum(),
        "mean_y": w @ Y / w.sum(),
        "nobs": 300,
    }
    for name, value in wanted.items():
        assert_array_equal(getattr(moments, name), value, err_msg=name)
    line = Moments().update([1, 2, 3], [2, 4, 7])
    assert (line.sum_y, line.sum_yy, line.sum_xy.tolist(), np.ndim(line.mean_y)) == (
        13,
        69,
        [31],
        0,
    )


@pytest.mark.parametrize("size", [1, 100])
def test_decay_is_a_weight_on_older_rows(rng, size):
    (X, y), moments = ordinary(rng, 30 * size, 2), Moments()
    for rows in np.split(np.arange(len(y)), 30):
        assert moments.decay(0.875).update(X[rows] + 1e6, y[rows]) is moments
    weights = np.repeat([fractions.Fraction(7, 8) ** age for age in range(30)][::-1], size)
    fit, exact = moments.fit(), exact_fit(X + 1e6, y, weights)
    assert (
        digits(
            [*fit.coef, fit.ssr, fit.nobs, moments.sum_weights],
            [*exact.params[1:], exact.sse, exact.weight, exact.weight],
        )
        >= 12
    )


def test_an_outlier_of_any_size_is_forgotten_in_the_end(rng):
    X, y = ordinary(rng, 200, 2)
    moments = Moments().update([[1e200, -1e200]], [1e200])
    for _ in range(30):
        moments.decay(1e-30).update(X, y)
    assert_allclose(moments.fit().params, fastols.fit(X, y).params, rtol=1e-12)
    assert moments.decay(0).nobs == 0
    assert_allclose(moments.update(X, -y).fit().params, fastols.fit(X, -y).params, rtol=1e-12)
    with pytest.raises(ValueError, match="between 0 and 1"):
        moments.decay(1.01)


def test_a_subset_of_the_columns(rng):
    X, y = ordinary(rng, 500, 4)
    data = pd.DataFrame(X, columns=list("abcd"))
    moments = Moments().update(data, y)
    for columns in (["d", "b"], [3, 1], np.array([-1, 1])):
        fit = moments.fit(columns)
        assert fit.names == ("const", "d", "b")
        assert_keeps_promise(fit, exact_fit(X[:, [3, 1]], y))
        assert_array_equal(fit.predict(data), fit.predict(X[:, [3, 1]]))
    for columns in (["e"], [4], [1, "b"], [], [True, False]):
        with pytest.raises(ValueError, match="`columns` must"):
            moments.fit(columns)


def test_columns_are_matched_by_name(rng):
    X, y = ordinary(rng, 90, 2)
    data = pd.DataFrame(X, columns=["a", "b"])
    moments = Moments().update(data[:30], y[:30]).update(data[["b", "a"]][30:59], y[30:59])
    moments.update(data[["b", "a"]].iloc[59], y[59])
    assert_keeps_promise(
        moments.merge(Moments().update(data[["b", "a"]][60:], y[60:])).fit(), exact_fit(X, y)
    )


def test_single_rows_and_empty_batches():
    moments = Moments().update([], []).update(np.empty((0, 5)), [])
    assert (moments.nobs, moments.names, moments.n_missing, moments.sum_weights) == (0, (), 0, 0)
    with pytest.raises(ValueError, match="no rows"):
        moments.fit()
    moments.update([1, 0], 3).update([], []).update([2, 1], 8, 2.0).update(
        np.empty((0, 2)), np.empty(0)
    ).update([3, 0], 7)
    assert_allclose(moments.fit().params, [1, 2, 3])


@pytest.mark.parametrize("size", [1, 10, 100])
def test_dropped_rows_are_counted(rng, size):
    X, y = ordinary(rng, 300, 2)
    X[:110, 0] = y[200] = np.nan
    moments, whole = streamed(X, y, size, missing="drop"), ~np.isnan(X[:, 0] + y)
    assert moments.n_missing == moments.fit().n_missing == 111
    assert_keeps_promise(moments.fit(), exact_fit(X[whole], y[whole]))


@pytest.mark.parametrize("size", [1, 10, 100, 200_000])
@pytest.mark.parametrize(
    "fault",
    [
        "NaN",
        "inf",
        "negative weight",
        "NaN of no weight",
        "width",
        "targets",
        "names",
        "extra column",
    ],
)
def test_a_bad_batch_changes_nothing(rng, size, fault):
    X, y = ordinary(rng, size, 2)
    moments = Moments().update({"a": X[:, 0], "b": X[:, 1]}, y)
    before, last = pickle.dumps(moments), np.arange(size) == size - 1
    batch, message = {
        "NaN": ((X, np.where(last, np.nan, y)), f"`y` has NaN .* row {size - 1}"),
        "inf": ((np.where(last[:, None], np.inf, X), y), "`X` has inf"),
        "negative weight": ((X, y, 1.0 - 2 * last), "negative weight"),
        "NaN of no weight": ((X * np.nan, y, 0 * y), "`X` has NaN"),
        "width": ((X[:, :1], X), r"`X` has 1 column"),
        "targets": ((X, X), r"`y` has 2 column"),
        "names": (({"a": y, "c": y}, y), r"lacks \['b'\] and has the unknown \['c'\]"),
        "extra column": (({"a": y, "b": y, "c": y}, y), r"has the unknown \['c'\]"),
    }[fault]
    with pytest.raises(ValueError, match=message):
        moments.update(*batch)
    assert pickle.dumps(moments) == before


def test_summaries_that_cannot_merge():
    ours = Moments().update({"a": [1, 2]}, [1, 2])
    for other, message in [
        (Moments().update([[1, 2]], [1]), "`other` has 2 feature"),
        (Moments().update({"b": [1]}, [1]), r"lacks \['a'\]"),
        (Moments(weight_kind="frequency"), "precision weights with frequency weights"),
    ]:
        with pytest.raises(ValueError, match=message):
            ours.merge(other)
    with pytest.raises(TypeError, match="must be a Moments"):
        ours.merge(ours.fit())


def test_updates_from_several_threads_lose_no_rows(rng):
    (X, y), moments = ordinary(rng, 40_000, 3), Moments()
    batches = np.split(np.arange(len(y)), np.sort(rng.integers(0, len(y), 1500)))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda rows: moments.update(X[rows], y[rows]), batches))
    assert_keeps_promise(moments.fit(), exact_fit(X, y))


def test_fits_and_copies_do_not_change_with_later_updates(rng):
    X, y = ordinary(rng, 50, 2)
    moments = Moments().update(X, y)
    fit = moments.fit()
    others = [copy.copy(moments), moments.merge(Moments()), pickle.loads(pickle.dumps(moments))]
    moments.update(X, -y).decay(0.5)
    for result in (fit, *(other.fit() for other in others)):
        assert_array_equal(result.bse, fastols.fit(X, y).bse)


@pytest.mark.parametrize("factor", [0.5, 1e-40])
@pytest.mark.parametrize("unit", [1, 1e150])
@pytest.mark.filterwarnings("ignore::fastols.DroppedColumnsWarning")
def test_a_feature_that_stays_zero_keeps_its_coefficient_until_it_is_dropped(rng, factor, unit):
    X = rng.standard_normal((100, 2)) * [1, unit]
    moments, slopes = Moments().update(X, X @ [1, 2 / unit] + 3), set()
    for _ in range(2500):
        fit = moments.decay(factor).update([[0, 0], [1, 0], [2, 0]], [3, 4, 5]).fit()
        slopes.add(fit.dropped or round(fit.coef[1] * unit, 6))
    assert slopes == {2, ("x2",)}
    assert moments.update([0, unit], 8).fit().coef[1] * unit == pytest.approx(5)


@pytest.mark.parametrize(
    "row",
    [
        {"b": 10, "a": 1},
        pd.Series({"b": 10, "a": 1}),
        *(frame({"b": [10], "a": [1]}) for frame in (pd.DataFrame, pl.DataFrame, pa.table)),
    ],
)
@pytest.mark.parametrize("y", [1.0, np.float32(1), np.array(1.0)])
def test_a_named_row_with_a_scalar_y(row, y):
    assert list(Moments().update({"a": [0], "b": [0]}, [0]).update(row, y).sum_x) == [1, 10]


@pytest.mark.parametrize("gap", [None, pd.NA, np.nan, np.ma.masked])
def test_a_single_row_with_a_gap(gap):
    moments = Moments(missing="drop").update([1, 2], gap).update({"a": 1, "b": pd.NA}, 1)
    assert (moments.nobs, moments.n_missing) == (0, 2)


def test_a_subset_of_unnamed_columns_takes_frames_by_position(rng):
    X, y = ordinary(rng, 50, 3)
    fit = pickle.loads(pickle.dumps(Moments().update(X, y).fit(np.int64(1))))
    assert fit.names == ("const", "x2")
    assert_array_equal(fit.predict({"any": X[:, 1]}), fit.predict(X[:, 1]))
