import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from many import KINDS, assert_exact, assert_like_fit, hard
from numpy.testing import assert_allclose, assert_array_equal
from samples import ordinary

import fastols
from fastols import DroppedColumnsWarning, fit, fit_groups


def uneven(rng, n_rows):
    return rng.choice(5, n_rows, p=[0.6, 0.25, 0.07, 0.05, 0.03])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_each_group_keeps_the_promise(rng, kind, intercept, weighted):
    (X, y), groups = hard(rng, kind, 900), uneven(rng, 900)
    weights = 10 ** rng.uniform(-3, 3, 900) if weighted else np.ones(900)
    fits = fit_groups(X, y, groups, weights=weights if weighted else None, intercept=intercept)
    for key in range(5):
        assert_exact(fits, key, X[groups == key], y[groups == key], weights[groups == key])


@pytest.mark.parametrize("n_cols", [1, 2, 11])
@pytest.mark.parametrize("weight_kind", [None, "precision", "frequency"])
@pytest.mark.parametrize("intercept", [True, False])
def test_statistics_equal_those_of_single_fits_on_any_threads(rng, n_cols, weight_kind, intercept):
    (X, y), groups = ordinary(rng, 150_000, n_cols), uneven(rng, 150_000)
    weights = rng.integers(0, 4, 150_000) if weight_kind else None
    X[::17, 0] = np.nan
    options = {"weight_kind": weight_kind or "precision"}
    fits = fit_groups(X, y, groups, weights=weights, intercept=intercept, missing="drop", **options)
    for key in (0, 4):
        rows = groups == key
        assert_like_fit(
            fits, key, X[rows], y[rows], weights=weight_kind and weights[rows], **options
        )
    fastols.set_num_threads(5)
    again = fit_groups(
        X, y, groups, weights=weights, intercept=intercept, missing="drop", **options
    )
    assert_array_equal(again.bse, pickle.loads(pickle.dumps(fits)).bse)


def test_long_groups_that_start_each_segment_with_an_outlier(rng):
    X, y = ordinary(rng, 200_000, 1)
    X[::50_000], groups = [[30], [1e5], [-300], [9]], np.arange(200_000) % 2
    X[groups == 1] = np.where(X[groups == 1] > 0, 0.1, 0.7)  # whose rounding errors do not cancel
    fits = fit_groups(X, y, groups)
    for key in (0, 1):
        assert_exact(fits, key, X[key::2], y[key::2])


def test_one_bad_group_leaves_the_others_alone():
    x, y = [1, 2, 3, 5, 5, 5, 1, 1, 2], [3, 5, 8, 1, 2, 6, 9, 0, 1e300]
    x[-2:] = 0, 1e-300
    with pytest.warns(DroppedColumnsWarning, match="1 of the fits"):
        fits = fit_groups(x, y, list("aaabbbcdd"))
    assert fits.status.tolist() == ["ok", "dropped", "too few rows", "out of range"]
    assert_allclose(fits.params, [[1 / 3, 2.5], [3, 0], [np.nan] * 2, [np.nan] * 2])
    assert_allclose(fits.bse[1], [np.std([1, 2, 6], ddof=1) / np.sqrt(3), np.nan])
    assert (fits.dropped[:, 0].tolist(), fits.nobs.tolist()) == (
        [False, True, False, False],
        [3, 3, 1, 2],
    )


def test_the_rank_rule_is_that_of_a_single_fit(rng):
    a, groups = rng.standard_normal(400), np.arange(400) % 2
    X = np.column_stack([a + 1e6, np.where(groups, a, rng.standard_normal(400))])
    with pytest.warns(DroppedColumnsWarning):
        assert fit_groups(X, 4 * a + rng.random(400), groups).dropped.tolist() == [
            [False] * 2,
            [False, True],
        ]
    with pytest.warns(DroppedColumnsWarning):
        assert fit_groups((1e7 + groups * a / 3).astype("f4"), a, groups).dropped.all()


DAYS = np.array(["2024-03-01", "2023-12-31", "2024-01-02"], "M8[D]")


@pytest.mark.parametrize(
    ("levels", "wrap", "order"),
    [
        (np.array([7, -3, 5]), np.asarray, [1, 2, 0]),
        (np.array([2**63 + 5, 1, 2**40], np.uint64), np.asarray, [1, 2, 0]),
        (np.array([0.5, -0.0, -7]), list, [2, 1, 0]),
        (np.array(["pear", "apple", "äpfel und birnen"]), np.asarray, [1, 0, 2]),
        (np.array(["b", "c", "a"]), pd.Series, [2, 0, 1]),
        (np.array(["b", "c", "a"]), pl.Series, [2, 0, 1]),
        (np.array(["b", "c", "a"]), pa.array, [2, 0, 1]),
        (
            np.array(["lo", "mid", "hi"]),
            lambda keys: pd.Categorical(keys, ["no", "lo", "mid", "hi"]),
            [0, 1, 2],
        ),
        (
            np.array(["lo", "mid", "hi"]),
            lambda keys: pl.Series(keys).cast(pl.Enum(["lo", "no", "mid", "hi"])),
            [0, 1, 2],
        ),
        (np.array(["b", "c", "a"]), lambda keys: pl.Series(keys).cast(pl.Categorical), [2, 0, 1]),
        (DAYS, np.asarray, [1, 2, 0]),
        (DAYS, pd.Series, [1, 2, 0]),
        (DAYS, pl.Series, [1, 2, 0]),
    ],
)
def test_any_kind_of_key(rng, levels, wrap, order):
    x, codes = rng.standard_normal(60), rng.integers(0, 3, 60)
    fits = fit_groups(x, x * codes, wrap(levels[codes]))
    assert_array_equal(fits.keys, levels[order])
    assert_allclose(fits.coef[:, 0], order, atol=1e-14)
    assert_allclose(fits.predict([1, 1, 1], levels), [0, 1, 2], atol=1e-14)


def test_many_sparse_keys(rng):
    levels = np.unique(rng.integers(-(2**62), 2**62, 70_000))
    codes, x = rng.permutation(len(levels) * 3) // 3, rng.standard_normal(len(levels) * 3)
    fits = fit_groups(x, x * codes, levels[codes], intercept=False)
    assert_array_equal(fits.keys, levels)
    assert_allclose(fits.coef[:, 0], np.arange(len(levels)))


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_several_keys_and_targets_with_their_own_gaps(rng, backend):
    frame = pd.DataFrame(rng.standard_normal((200, 3)), columns=["x", "u", "v"])
    frame["shop"], frame["year"] = rng.choice(["b", "a", None], 200), rng.choice([2024, 2023], 200)
    frame.loc[::5, "v"] = np.nan
    fits = fit_groups(frame[["x"]], frame[["u", "v"]], frame[["shop", "year"]], missing="drop")
    assert fits.keys.tolist() == [("a", 2023), ("a", 2024), ("b", 2023), ("b", 2024)]
    rows = frame[(frame.shop == "b") & (frame.year == 2023)]
    for target, name in enumerate("uv"):
        assert_like_fit(fits, (2, target), rows.x, rows[name])
    table = fits.to_frame(backend=backend)
    table = table.reset_index() if backend == "pandas" else table.to_pandas()
    assert list(table) == [
        "shop",
        "year",
        "target",
        "const",
        "x",
        "const_se",
        "x_se",
        "rsquared",
        "nobs",
        "status",
    ]
    assert table.iloc[5, :5].tolist() == ["b", 2023, "v", *fits.params[2, 1]]
    assert_array_equal(fits.predict(frame), fits.predict(frame, frame[["year", "shop"]]))
    assert_array_equal(np.isnan(fits.predict(frame)[:, 1]), frame.shop.isna())


@pytest.mark.parametrize("kind", ["timestamps", "nanoseconds", "tight"])
def test_predictions_do_not_cancel(rng, kind):
    (X, y), groups = hard(rng, kind, 300), np.arange(300) % 3
    fits, rows = fit_groups(X, y, groups), groups == 1
    groups[:] = 0  # the fits keep their own
    assert_allclose(fits.predict(X)[rows], fit(X[rows], y[rows]).predict(X[rows]), atol=1e-10)
    assert np.isnan(fits.predict(X[:1], [99]))


@pytest.mark.parametrize("n_cols", [1, 11])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.nan}, "`y` has NaN .* at row 40"),
        ({"y": np.inf, "weights": 0}, "`y` has inf at row 40"),
        ({"weights": -1}, "negative weight -1 at row 40"),
        ({"groups": np.nan}, "`groups` has a missing value at row 40"),
    ],
)
def test_a_bad_value_raises_even_in_a_group_too_small_to_fit(rng, n_cols, change, message):
    X, y = ordinary(rng, 41, n_cols)
    given = {"y": y, "groups": np.arange(41.0) // 20, "weights": np.ones(41)}
    for name, value in change.items():
        given[name][40] = value
    with pytest.raises(ValueError, match=message):
        fit_groups(X, **given)


def test_keys_are_found_again_in_any_form(rng):
    x, codes = rng.standard_normal(60), np.arange(60) % 3
    fits = fit_groups(x, x * codes, (DAYS[codes], codes % 2))
    for keys in ([(DAYS[1].item(), 1), (DAYS[2].item(), 0)], fits.keys[:2]):
        assert_allclose(fits.predict([1, 1], keys), [1, 2])
    assert_allclose(fits.predict([1], [(str(DAYS[1]), "1.0")]), [1])
    with pytest.raises(TypeError, match="keys like 'a'"):
        fits.predict([1], [(DAYS[0].item(), "a")])


def test_errors_far_from_one(rng):
    x, y = rng.standard_normal((2, 50)) * [[1e100], [1e-70]]
    assert_allclose(fit_groups(x, y, np.zeros(50)).bse[0], fit(x, y).bse)
