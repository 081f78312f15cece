"""`Fit.anova`, against R, statsmodels and differences of exact sums of squares."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from exact import digits, exact_fit
from numpy.testing import assert_allclose, assert_array_equal

from fastols import DroppedColumnsWarning, Moments, fit, fit_formula

pytestmark = pytest.mark.filterwarnings("ignore::fastols.DroppedColumnsWarning")


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.standard_normal((200, 4)), columns=["x", "z", "y", "v"])
    frame = frame.assign(a=rng.choice(list("pqr"), 200), b=rng.choice(list("stu"), 200))
    return frame.assign(
        y=frame.y * (1 + frame.x**2) + frame.x, w=rng.uniform(1, 3, 200), firm=np.arange(200) % 25
    )


def test_type_1_is_in_the_order_of_r():
    """The sums are those of R 4's `anova(lm(...))`, on Longley's data."""
    data = sm.datasets.longley.load_pandas().data
    table = fit_formula("TOTEMP ~ GNP * C(YEAR > 1954) + UNEMP", data).anova(1)
    assert table.terms == ("GNP", "C(YEAR > 1954)", "UNEMP", "GNP:C(YEAR > 1954)")
    assert_allclose(
        table.sum_sq, [178972685.834, 1277866.25065, 3365743.1639, 6868.00439196], rtol=1e-9
    )


@pytest.mark.parametrize("formula", ["y ~ C(a, Sum) * C(b, Sum) * x + z", "y ~ a * x - 1"])
@pytest.mark.parametrize("kind", [2, 3])
@pytest.mark.parametrize("errors", ["nonrobust", "HC3", "cluster"])
def test_types_2_and_3_agree_with_statsmodels(frame, formula, kind, errors):
    groups = {"groups": frame.firm} if errors == "cluster" else {}
    theirs = smf.wls(formula, frame, weights=frame.w).fit(cov_type=errors, cov_kwds=groups)
    wanted = sm.stats.anova_lm(theirs, typ=kind)
    both = fit_formula(
        "v + " + formula, frame, weights="w", cov=errors, cluster=(groups and "firm") or None
    )
    got = both.anova(kind).to_frame().loc["y"].loc[wanted.index]
    assert_allclose(got[["df", "F", "p"]], wanted[["df", "F", "PR(>F)"]], rtol=1e-8)


def test_robust_type_1_tests_what_each_term_adds_to_those_before(frame):
    columns = np.column_stack([np.ones(200), frame.x, pd.get_dummies(frame.a).iloc[:, 1:], frame.z])
    orthogonal = fit(np.linalg.qr(columns)[0][:, 1:], frame.y, cov="HC1")
    wanted = [orthogonal.wald_test(names).fvalue for names in ("x1", "x2, x3", "x4")]
    assert_allclose(fit_formula("y ~ x + a + z", frame, cov="HC1").anova("I").fvalue, wanted)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_rows", [30, 3000])
def test_sums_keep_ten_digits_with_offsets_and_powers(rng, intercept, n_rows):
    t, z = rng.integers(2000, 2020, n_rows) * 1.0, rng.integers(0, 9, n_rows) + 1e9
    data = {
        "t": t,
        "z": z,
        "y": rng.standard_normal(n_rows) + (t - 2007) ** 3 / 99 + z * (t - 2010) / 1e9,
    }
    formula = "y ~ t * z + I(t**2) + I(t**3)" + " - 1" * (not intercept)
    model, columns = fit_formula(formula, data), [t, z, t**2, t**3, t * z]

    def sse(*places):
        if not places:
            return sum(np.square(data["y"] - intercept * data["y"].mean()))
        return exact_fit([columns[j] for j in places], data["y"], intercept=intercept).sse

    in_turn = [sse(*range(j)) - sse(*range(j + 1)) for j in range(5)]
    last = [sse(1, 2, 3) - sse(0, 1, 2, 3), sse(0, 2, 3) - sse(0, 1, 2, 3)]
    last += [sse(*{*range(5)} - {j}) - sse(*range(5)) for j in (2, 3, 4)]
    assert digits(model.anova(1).sum_sq, in_turn) >= 10
    assert digits(model.anova(2).sum_sq, last) >= 10


@pytest.mark.parametrize("seed", range(24))
def test_a_feature_has_the_rank_and_the_squares_that_a_refit_loses(seed):
    rng = np.random.default_rng(seed)
    n_rows, dtype = rng.choice([40, 4000]), rng.choice([np.float32, np.float64])
    base = rng.standard_normal((n_rows, 4)) + rng.choice([0, 100])
    dummies = np.eye(3)[np.arange(n_rows) % 3][:, : rng.integers(2, 4)]
    X = np.column_stack([base, base[:, 0] - 0.3 * base[:, 1], dummies, np.zeros(n_rows)])
    X = (X * 10.0 ** rng.integers(-1, 3, X.shape[1]))[:, rng.permutation(X.shape[1])].astype(dtype)
    y, intercept = base.sum(axis=1) + rng.standard_normal(n_rows), bool(seed % 2)
    whole = fit(X, y, intercept=intercept)
    others = [fit(np.delete(X, j, axis=1), y, intercept=intercept) for j in range(X.shape[1])]
    table = whole.anova()
    assert_array_equal(table.df, [whole.rank - each.rank for each in others])
    lost = [(each.ssr - whole.ssr) * df for each, df in zip(others, table.df, strict=True)]
    assert_allclose(table.sum_sq, lost, rtol=1e-4, atol=1e-6 * whole.ssr)
    assert_array_equal(np.isnan(table.pvalue), table.df == 0)


@pytest.mark.parametrize("cov", [None, "HC1"])
def test_an_empty_cell_and_a_nested_category_lose_their_degrees_of_freedom(frame, cov):
    frame = frame[(frame.a != "p") | (frame.b != "u")].assign(c=lambda rows: rows.a == "q")
    with pytest.warns(DroppedColumnsWarning):
        first, second = (
            fit_formula(formula, frame, cov=cov).anova().to_frame().loc[["c", "a", "b"]]
            for formula in ("y ~ c + a * b", "y ~ b * a + c")
        )
    assert first.df.tolist() == [0, 1, 2]
    assert_allclose(first, second)
    with_a, without = (fit_formula(formula, frame).ssr for formula in ("y ~ a + b", "y ~ c + b"))
    assert first.sum_sq["a"] == pytest.approx(without - with_a)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_every_route_gives_one_table(frame, kind, tmp_path):
    formula = "y ~ x * a + b"
    model = fit_formula(formula, frame)
    frame.to_parquet(tmp_path / "rows.parquet")
    streamed = Moments(formula=formula).update(frame[:70]).update(frame[70:]).fit()
    others = (
        fit_formula(formula, rows) for rows in (pl.from_pandas(frame), tmp_path / "rows.parquet")
    )
    for other in (streamed, pickle.loads(pickle.dumps(model)), *others):
        assert_allclose(other.anova(kind).to_frame(), model.anova(kind).to_frame(), rtol=1e-10)


@pytest.mark.parametrize("cov", [None, "HC1"])
def test_units_play_no_part(frame, cov):
    huge = frame.assign(y=frame.y * 1e200, x=frame.x * 1e180)
    ours, wanted = (fit_formula("y ~ x * a", rows, cov=cov).anova() for rows in (huge, frame))
    assert_allclose(ours.fvalue, wanted.fvalue)


@pytest.mark.parametrize("cov", [None, "HC1"])
def test_absorbed_effects_come_before_every_term(frame, cov):
    frame, terms = frame.assign(s=frame.x + frame.z, f=frame.firm**2), "x + z + s + f + v * b"
    absorbed = fit_formula(f"y ~ {terms} | firm + a", frame, cov=cov)
    dummies = fit_formula(f"y ~ C(firm) + a + {terms}", frame, cov=cov)
    for kind in (1, 2):
        got = absorbed.anova(kind).to_frame()
        assert_allclose(got, dummies.anova(kind).to_frame().loc[got.index], rtol=1e-9)


@pytest.mark.parametrize("cov", [None, "HC1"])
def test_instruments_give_wald_tests_and_ridge_none(frame, cov):
    model = fit_formula("y ~ a | x ~ z + v", frame, cov=cov)
    assert_allclose(model.anova().fvalue, [model.wald_test(name).fvalue for name in "ax"])
    assert np.isnan(model.anova().sum_sq).all()
    with pytest.raises(ValueError, match="`ridge` has no analysis of variance"):
        fit_formula("y ~ x", frame, ridge=1).anova()


def test_too_few_clusters_give_nan_with_the_reason(frame):
    with pytest.warns(RuntimeWarning, match=r"F is NaN for C\(firm\).* because 3 clusters"):
        table = fit_formula("y ~ x + C(firm)", frame, cluster="a").anova()
    assert np.isnan(table.fvalue).tolist() == [False, True]
    assert "3 clusters" in repr(table)


def test_no_residual_degrees_of_freedom_give_sums_alone():
    with warnings.catch_warnings(action="error"):
        table = fit([1, 2], [1, 3]).anova()
    assert_allclose([table.sum_sq, table.fvalue], [[2], [np.nan]])


@pytest.mark.parametrize("kind", [0, 4, "IV", None, [1], 2.5])
def test_an_unknown_type(frame, kind):
    with pytest.raises(ValueError, match="must be 1, 2 or 3"):
        fit_formula("y ~ x", frame).anova(kind)
