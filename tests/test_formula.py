"""`fit_formula` on frames in memory."""

import pickle
import tracemalloc

import dask.dataframe
import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from exact import assert_keeps_promise, exact_fit
from formula_samples import FRAMES, assert_same_fit, fit_formula, pieces, sales
from numpy.testing import assert_allclose, assert_array_equal

from fastols import DroppedColumnsWarning, fit

LIKE_PATSY = [
    "x + shop + flag",
    "0 + x + shop + kind",
    "x * shop",
    "x:shop",
    "shop:kind",
    "0 + shop:kind",
    "kind / C(month)",
    "z + x:kind + x + kind:flag:C(month)",
    "(x + z + kind) ** 2 - x:z",
    "x:z:flag - 1",
    "(x + z + n) ** 3",
    'C(shop, Treatment("west")) + C(month, Treatment(reference=10))',
    "C(shop, Treatment(-1)) * z",
    "C(shop, levels=['west', 'north', 'east', 'away'])",
    "C(shop, Sum) * C(kind, Helmert) + C(month, Diff)",
    "0 + C(shop, Sum('east')) + z:C(month, Helmert) + n:C(month, Diff)",
    "C(month, Poly) + z:C(shop, Poly([1, 2, 4, 8]))",
    "C(month, [[1, 0], [0, 1], [2, 2], [0, 0]])",
    "np.log(z) + I(n ** 2) + I(z > 2) + I((n > 9) & ~flag) + Q('x')",
    "center(z) * kind + standardize(n) + scale(np.sqrt(n), ddof=1)",
    "bs(z, df=5) + cr(n, df=4, constraints='center'):kind",
    "I(z - z.mean()) + np.where(kind == 'p', z, 0) + np.isin(month, [1, 3])",
    "C(n // 40 > 0) + C(kind.str.upper())",
]


@pytest.mark.parametrize("terms", LIKE_PATSY)
def test_names_order_numbers_and_predictions_are_statsmodels(terms):
    frame = sales()
    got, wanted = fit_formula(f"y ~ {terms}", frame), smf.ols(f"y ~ {terms}", frame).fit()
    assert got.names[got.has_intercept :] == tuple(wanted.params.index[got.has_intercept :])
    assert (got.nobs, got.n_missing) == (wanted.nobs, len(frame) - wanted.nobs)
    assert_allclose([got.params, got.bse], [wanted.params, wanted.bse], rtol=1e-8)
    assert_allclose(got.predict(frame)[wanted.fittedvalues.index], wanted.fittedvalues, rtol=1e-9)


@pytest.mark.parametrize("library", FRAMES)
def test_every_library_gives_one_fit_and_one_prediction(library):
    frame, formula = sales(), "y ~ x * shop + C(month) + flag + np.log(z) + I(kind == 'p') + n"
    wanted = fit_formula(formula, frame, weights="w")
    assert_same_fit(fit_formula(formula, FRAMES[library](frame), weights="w"), wanted)
    assert_allclose(wanted.predict(FRAMES[library](frame)), wanted.predict(frame))


def test_weights_by_name_or_by_value():
    frame = sales()
    wanted = smf.wls("y ~ x + shop", frame.dropna(), weights=frame.dropna().w).fit()
    for weights in ("w", frame.w, frame.w.to_numpy()):
        got = fit_formula("y ~ x + shop", frame, weights=weights)
        assert_allclose([got.params, got.bse], [wanted.params, wanted.bse], rtol=1e-9)
    counted = fit_formula("y ~ z", frame.dropna(), weights="n", weight_kind="frequency")
    assert counted.nobs == frame.dropna().n.sum()
    with pytest.raises(ValueError, match="indexes of `data` and `weights` differ"):
        fit_formula("y ~ x", frame, weights=frame.w[::-1])


def test_a_dot_is_every_other_column_but_the_weights():
    frame = sales()[["x", "y", "w", "shop", "z"]].rename(columns={"x": "unit price"})
    assert fit_formula("np.abs(y) ~ .", frame, weights="w").names[4:] == ("unit price", "z")
    assert fit_formula("y ~ . - shop - z", frame).names[1:] == ("unit price", "w")
    assert fit_formula("abs(`unit price`) ~ . - shop", frame).names[1:] == ("y", "w", "z")


def test_awkward_column_names():
    frame = sales().rename(columns={"x": "a b", "z": "Sepal.Length", "shop": "C", "n": "it's"})
    got = fit_formula("y ~ C(C) + `a b` + np.log(Sepal.Length) + `it's` + I(`a b` ** 2)", frame)
    assert got.names[3:5] == ("C(C)[T.west]", "a b")
    assert_allclose(got.params, fit_formula("y ~ shop + x + log(z) + n + I(x**2)", sales()).params)


def test_backticked_names_may_be_keywords_or_nearly_alike():
    frame = sales().rename(columns={"x": "a b", "z": "a_b", "n": "class"})
    got = fit_formula("y ~ I(`a b` * `a_b`) + I(`class` / 2)", frame)
    assert_allclose(got.params, fit_formula("y ~ x:z + I(n / 2)", sales()).params)
    assert fit_formula("y ~ . - `a b`", frame[["y", "a b", "class"]]).names[1:] == ("class",)


def test_several_targets():
    frame = sales(gaps=False)
    both = fit_formula("y + np.log(z) ~ x + shop", frame)
    assert both.target_names == ("y", "np.log(z)")
    assert_allclose(both.params[1], fit_formula("np.log(z) ~ x + shop", frame).params)
    assert_allclose(both.residuals(frame, frame)[:, 1], np.log(frame.z) - both.predict(frame)[:, 1])


def test_an_intercept_alone_is_the_mean():
    assert_allclose(fit_formula("y ~ 1", sales()).params, [sales().y.mean()])


def test_poly_is_orthonormal_or_raw():
    frame = sales(gaps=False)
    columns = np.linalg.qr(np.vander(frame.x - 5, 4, increasing=True))[0][:, 1:]
    got, raw = (fit_formula(f"y ~ poly(x, 3, raw={raw})", frame) for raw in (False, True))
    assert_allclose(abs(got.coef), abs(fit(columns, frame.y).coef))
    assert_allclose(raw.predict(frame), got.predict(frame))


# Gaps


def test_a_gap_is_not_lost_in_a_comparison_nor_spread_by_a_transform():
    frame = sales()
    for term in ("I(x > 5)", "scale(x)", "poly(x, 2)", "bs(x, df=4)", "I(shop == 'west')"):
        got = fit_formula(f"z ~ {term}", frame)
        assert got.n_missing == np.isnan(got.predict(frame)).sum() == 1
    assert fit_formula("z ~ x.fillna(0)", frame).n_missing == 0


def test_a_level_that_only_dropped_rows_have_gets_no_column():
    frame = sales()
    frame.loc[5, "shop"] = "aaa"  # where x is missing
    frame["kind"] = pd.Categorical(frame.kind, ["unused", "q", "p"])
    got = fit_formula("y ~ x + shop + kind", frame)
    assert got.names[1:] == ("shop[T.east]", "shop[T.north]", "shop[T.west]", "kind[T.p]", "x")


def test_a_category_of_one_level_still_drops_its_gaps():
    with pytest.warns(DroppedColumnsWarning):
        got = fit_formula("y ~ x + g", {"y": [1, 2, 3, 9], "x": [1, 2, 3, 4], "g": [*"aaa", None]})
    assert (got.dropped, got.n_missing, got.coef) == (("g[T.a]",), 1, pytest.approx([0, 1]))
    assert_allclose(got.predict({"x": [5, 5], "g": ["a", None]}), [5, np.nan])


def test_gaps_can_be_an_error():
    with pytest.raises(ValueError, match=r"`shop` has a missing value at row 250\. Pass missing="):
        fit_formula("z ~ shop", sales(), missing="raise")


@pytest.mark.parametrize("terms", ["z", "z:shop", "center(z)"])
def test_an_infinity_is_an_error_rather_than_a_gap(terms):
    frame = sales()
    frame.loc[9, "z"] = np.inf
    with pytest.raises(ValueError, match=r"has inf at row 9, column '.*z"):
        fit_formula(f"y ~ {terms}", frame)


# Levels


@pytest.mark.parametrize("months", [[10, 1, 2], [10.0, 1.0, 2.0], ["10", "1", "2"]])
def test_numbers_are_the_same_levels_however_they_are_held(months):
    got = fit_formula("y ~ C(m)", {"y": [7, 1, 3], "m": months})
    assert got.names[1:] == ("C(m)[T.2]", "C(m)[T.10]")
    assert_allclose(got.predict({"m": [2, 10]}), [3, 7])


def test_leading_zeros_make_a_level_of_their_own():
    got = fit_formula("y ~ 0 + zip", {"y": [1, 2, 3], "zip": ["1000", "01000", "200"]})
    assert got.names == ("zip[200]", "zip[01000]", "zip[1000]")


def test_a_declared_order_is_kept():
    order, rows = ["low", "mid", "high"], ["high", "low", "mid"]
    declared = pd.DataFrame({"y": [1, 2, 3], "g": pd.Categorical(rows, order, ordered=True)})
    enum = pl.DataFrame({"y": [1, 2, 3], "g": pl.Series(rows, dtype=pl.Enum(order))})
    for frame in (declared, pa.table(declared), enum, pieces(declared, 1)):
        assert fit_formula("y ~ g", frame).names[1:] == ("g[T.mid]", "g[T.high]")
    lexical = enum.cast({"g": pl.String}).cast({"g": pl.Categorical})
    assert fit_formula("y ~ g", lexical).names[1:] == ("g[T.low]", "g[T.mid]")


def test_dates_are_levels_only_when_asked():
    frame = pd.DataFrame({"y": [1, 2], "day": pd.to_datetime(["2024-01-31", "2024-02-01"])})
    for data in (frame, pl.from_pandas(frame), frame.assign(day=frame.day.dt.date)):
        assert fit_formula("y ~ C(day)", data).names[1:] == ("C(day)[T.2024-02-01]",)
        assert fit_formula("y ~ day", data).names[1:] == ("day",)
    assert_allclose(fit_formula("y ~ day.dt.month", frame).coef, [1])


def test_a_thousand_levels_work_and_too_many_are_refused_by_name(rng):
    frame = pd.DataFrame({"id": np.arange(6000), "y": rng.normal(size=6000)})
    got = fit_formula("y ~ 0 + C(id % 1000)", frame)
    assert_allclose(got.coef, frame.y.groupby(frame.id % 1000).mean(), atol=1e-12)
    with pytest.raises(ValueError, match=r"`C\(id\)` has 6,000 levels .* may have 2,000"):
        fit_formula("y ~ C(id)", frame)


def test_dummies_are_never_built_for_all_rows(rng):
    frame = {"y": rng.random(200_000), "x": rng.random(200_000), "g": rng.integers(0, 60, 200_000)}
    fit_formula("y ~ x + C(g)", frame)
    tracemalloc.start()
    fit_formula("y ~ x + C(g)", frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 * 60  # a byte for each dummy


# Accuracy


@pytest.mark.parametrize("size", [600, 70])
@pytest.mark.parametrize("terms", ["x * shop + z", "0 + shop + x:kind", "C(shop, Sum) + x + z"])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e7, 1), (3, 1e-120), (3, 1e120)])
def test_ten_digits_at_any_offset_and_unit(terms, offset, unit, size):
    frame = sales(gaps=False)
    frame["x"] = (frame.x + offset) * unit
    got = fit_formula(f"y ~ {terms}", pieces(frame, size), weights="w")
    X = np.asarray(patsy.dmatrix(terms, frame))[:, int(got.has_intercept) :]
    assert_keeps_promise(got, exact_fit(X, frame.y, frame.w, got.has_intercept))


@pytest.mark.parametrize("size", [20_000, 3000])
def test_empty_cells_and_nested_categories_are_dropped_exactly(rng, size):
    a, b = rng.choice(3, 20_000, p=[0.1, 0.2, 0.7]), rng.choice(3, 20_000, p=[0.1, 0.2, 0.7])
    frame = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=20_000), "c": a // 2})
    frame = frame[(a < 2) | (b < 2)].assign(y=lambda rows: rng.normal(rows.a))
    terms = "C(a) * C(b) + C(c) + x:C(a):C(b)"
    with pytest.warns(DroppedColumnsWarning):
        got = fit_formula(f"y ~ {terms}", pieces(frame, size))
    assert got.dropped == ("C(c)[T.1]", "C(a)[T.2]:C(b)[T.2]", "x:C(a)[2]:C(b)[2]")
    with pytest.warns(DroppedColumnsWarning):
        wanted = fit(np.asarray(patsy.dmatrix(terms, frame))[:, 1:], frame.y)
    assert_allclose(got.params, wanted.params, atol=1e-12)


def test_truths_count_as_zero_and_one():
    wanted = fit_formula("y ~ flag + I(z > 2)", sales()).predict(sales())
    for terms in ("I(flag == 1) + np.exp(z > 2)", "I(flag + flag + (z > 2)) + I(flag != True)"):
        assert_allclose(fit_formula(f"y ~ {terms}", sales()).predict(sales()), wanted)


def test_float32_rounding_is_not_taken_for_rank():
    frame = sales().astype({"x": "float32"}).assign(third=lambda rows: rows.x / 3)
    with pytest.warns(DroppedColumnsWarning):
        got = fit_formula("y ~ x:kind + third:kind", frame)
    assert got.dropped == ("third:kind[p]", "third:kind[q]")


def test_small_integers_do_not_overflow():
    n = np.arange(100, dtype=np.int8)
    assert_allclose(fit_formula("y ~ 0 + I(n * n)", {"n": n, "y": n**2.0}).coef, [1])


# The caller's variables


def test_the_callers_functions_and_constants_are_seen_but_never_hide_ours():
    C, x, limit, order = 1, None, 2, np.array(["q", "p"])  # noqa: F841

    def double(values):
        return 2 * values

    got = fit_formula("y ~ C(kind, levels=order) + I(z > limit) + double(center(x))", sales())
    wanted = fit_formula("y ~ I(kind == 'p') + I(z > 2) + I(2 * center(x))", sales())
    assert_allclose(got.params, wanted.params)
    assert_allclose(got.predict(sales()[:3]), wanted.predict(sales()[:3]))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ price", "no column 'price'. Its columns are 'x', 'z'"),
        ("y ~ np.log(price)", "uses 'price', which is not a column"),
        ("x + z", "has no target"),
        ("y ~ x +* z", "Cannot parse"),
        ("y ~ (x | shop)", "Cannot parse"),
        ("y ~ I(x +)", "Cannot parse"),
        ("y ~ I(x == 'a)", "Cannot parse"),
        ("y ~ 0", "has no terms"),
        ("y ~ 2:x", "holds a constant"),
        ("y:z ~ x", "must be one column"),
        ("shop ~ x", "`shop` must hold numbers"),
        ("C(n) ~ x", "target must be numbers"),
        ("y ~ np.log(shop)", "`shop` must hold numbers"),
        ("y ~ np.log(x, z)", "wrong number of arguments"),
        ("y ~ I(n & 1)", "true or false"),
        ("y ~ I(1 + 2)", "uses no column"),
        ("y ~ I(x.mean())", "a value for each of 600 rows"),
        ("y ~ scale(n * 0)", "2 or more distinct values"),
        ("y ~ center(*x)", "Leave out the star"),
        ("y ~ poly(x, 0)", "degree must be"),
        ("y ~ bs(x, degree=0)", "has no columns"),
        ("y ~ C(shop, Treatment('south'))", "'south' is not among its levels"),
        ("y ~ C(shop, Treatment(base=1))", "unexpected keyword"),
        ("y ~ C(shop, Other())", "not a known contrast"),
        ("y ~ C(kind, levels=['p'])", "has the value 'q'"),
        ("y ~ C(kind, levels=sorted(kind))", "must be a number, a string or a list"),
        ("y ~ np.log(-z)", "600 have a missing value"),
    ],
)
def test_a_mistake_is_named(formula, message):
    with pytest.raises(ValueError, match=message):
        fit_formula(formula, sales())


# Predicting


def test_an_unseen_level_is_an_error_and_an_unused_one_is_not():
    got = fit_formula("y ~ x + shop", sales())
    with pytest.raises(ValueError, match="`shop` has the value 'south', which is not one of"):
        got.predict({"x": [1, 2], "shop": ["east", "south"]})
    with pytest.raises(ValueError, match="no column 'shop'"):
        got.predict({"x": [1]})
    declared = pd.DataFrame({"x": [1], "shop": pd.Categorical(["east"], ["south", "east"])})
    assert_array_equal(got.predict(declared), got.predict({"x": 1, "shop": "east"}))
    assert got.predict(declared[:0]).shape == (0,)
    assert np.isnan(got.predict({"x": [None], "shop": [None]})).all()


def test_a_dask_frame_is_predicted_lazily():
    got = fit_formula("y ~ scale(x) * C(shop, Sum)", sales())
    lazy = got.predict(dask.dataframe.from_pandas(sales(), npartitions=3))
    assert_allclose(lazy.compute(), got.predict(sales()))


def test_a_pickle_keeps_levels_constants_and_what_transforms_learned():
    base = "west"  # noqa: F841
    got = fit_formula("y ~ poly(x, 2) + C(shop, Treatment(base)) + bs(z, df=4)", sales())
    restored = pickle.loads(pickle.dumps(got))
    assert restored.summary() == got.summary()
    assert_array_equal(restored.predict(sales()[:9]), got.predict(sales()[:9]))
    assert b"fastols._" not in pickle.dumps(got)


def test_a_pickle_keeps_the_numbers_of_any_formula_but_runs_no_code():
    got = fit_formula("y ~ x.rank() + shop", sales())
    restored = pickle.loads(pickle.dumps(got))
    assert_array_equal(restored.params, got.params)
    with pytest.raises(ValueError, match=r"x.rank\(\).* never runs other code"):
        restored.predict(sales())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ price", "mostly numbers, but it also holds 'oops'"),
        ("y ~ x + x^2", r"I\(x \*\* 2\)"),
        ("y ~ . - price - ID", "no column 'ID'"),
    ],
)
def test_slips_that_would_silently_fit_another_model(formula, message):
    with pytest.raises(ValueError, match=message):
        fit_formula(
            formula,
            {
                "y": [1, 2, 4, 3],
                "x": [0, 1, 2, 4],
                "id": range(4),
                "price": ["1.5", "2", "7", "oops"],
            },
        )


def test_accents_may_be_composed_or_not():
    result = fit_formula(
        "y ~ city", {"y": [1, 3, 9], "city": ["Z\u00fcrich", "Zu\u0308rich", "Bern"]}
    )
    assert result.params.tolist() == [9, -7]
