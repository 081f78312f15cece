"""``i(...)``, which has fixest's meaning and pyfixest's names."""

import pickle

import numpy as np
import pytest
from formula_samples import FRAMES, SOURCES, assert_same_fit, fit_formula, pieces, sales
from numpy.testing import assert_allclose

import fastols

SALES = sales().assign(when=lambda frame: frame.month - 3)
WHOLE = SALES.dropna()


def column(name):
    """Return the column that a name such as ``month::2:x`` describes."""
    values = np.ones(len(WHOLE))
    for piece in name.replace("::", "=").split(":"):
        variable, _, level = piece.partition("=")
        values = values * (WHOLE[variable].astype(str) == level if level else WHOLE[variable])
    return values


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("i(month)", "month::2 month::3 month::10"),
        ("0 + i(month)", "month::1 month::2 month::3 month::10"),
        ("0 + i(month, ref=2)", "month::1 month::3 month::10"),
        ("i(when, ref=[-1, 7])", "when::-2 when::0"),
        ("i(month, x)", "month::1:x month::2:x month::3:x month::10:x"),
        ("x + i(month, x, 3)", "x month::1:x month::2:x month::10:x"),
        ("i(month, flag, ref=2)", "month::1:flag month::3:flag month::10:flag"),
        ("i(kind, ref='q'):x", "kind::p:x"),
        ("i(flag, kind)", "flag::False:kind::q flag::True:kind::p flag::True:kind::q"),
        ("i(kind, C(flag), ref='p')", "kind::q:flag::False kind::q:flag::True"),
        ("i(kind, month, ref2=[1, 2, 3])", "kind::p:month::10 kind::q:month::10"),
    ],
)
def test_columns_are_those_of_fixest(terms, names):
    fit = fit_formula(f"y ~ {terms}", pieces(WHOLE))
    X = np.column_stack([column(name) for name in names.split()])
    wanted = fastols.fit(X, WHOLE.y, intercept=not terms.startswith("0"))
    assert [name for name in fit.names if name != "Intercept"] == names.split()
    assert_allclose(fit.params, wanted.params, rtol=1e-10)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(WHOLE), wanted.predict(X), atol=1e-10)


@pytest.mark.parametrize("source", [*FRAMES, *SOURCES])
def test_every_source_gives_the_same_event_study(source, tmp_path):
    formula = "y ~ i(month, flag, ref=1) + i(shop, kind) + i(month - 3, x, ref=-1)"
    data = FRAMES[source](SALES) if source in FRAMES else SOURCES[source](SALES, tmp_path)
    assert_same_fit(fit_formula(formula, data, cov="HC1"), fit_formula(formula, SALES, cov="HC1"))


@pytest.mark.parametrize("second", ["flag", "x"])
def test_an_event_study_with_effects_is_the_one_with_dummies(second):
    study = f"i(month, {second}, ref=3)"
    absorbed = fit_formula(f"y ~ {study} | shop + month", pieces(SALES), weights="w")
    explicit = fit_formula(f"y ~ shop + C(month) + {study}", SALES, weights="w")
    assert absorbed.names == explicit.names[-3:]
    assert_allclose(
        [absorbed.params, absorbed.bse], [explicit.params[-3:], explicit.bse[-3:]], 1e-10
    )


def test_a_switch_may_have_gaps_or_another_value_in_a_late_batch():
    frame = SALES.assign(on=np.where(SALES.index % 50, SALES.flag, np.nan))
    frame.loc[599, "on"] = 0.5
    got = fit_formula("y ~ i(month, on)", pieces(frame))
    X = np.column_stack([(frame.month == month) * frame.on for month in (1, 2, 3, 10)])
    assert_allclose(got.params, fastols.fit(X, frame.y, missing="drop").params, 1e-10)


def test_a_saved_model_grows_to_the_same_event_study(tmp_path):
    formula, path = "y ~ i(month, flag, ref=2) + i(shop, kind)", tmp_path / "model"
    fastols.Moments(formula=formula).update(SALES[:300]).save(path)
    assert_same_fit(
        fastols.Moments.load(path).update(SALES[300:]).fit(), fit_formula(formula, SALES)
    )


def test_a_design_says_which_columns_belong_to_each_term_and_level():
    fit = fit_formula("y ~ z + i(month, x, ref=2) + i(flag, kind) + shop:z", SALES)
    design = fit._schema.design
    assert {design.formula.name_of(term): own for term, own in design.term_columns.items()} == {
        "z": range(1),
        "shop:z": range(1, 4),
        "i(month, x, ref=2)": range(4, 7),
        "i(flag, kind)": range(7, 10),
    }
    assert design.profiles == [
        ("month:x", "month", [1, 2, 3, 10], [4, None, 5, 6]),
        ("flag:kind::q", "flag", [False, True], [7, 9]),
        ("flag:kind::p", "flag", [False, True], [None, 8]),
    ]


def test_a_function_of_the_callers_called_i_stays_theirs():
    i = np.sqrt  # noqa: F841
    fit = pickle.loads(pickle.dumps(fit_formula("y ~ i(z)", SALES)))
    assert fit.names == ("Intercept", "i(z)")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ i(month, x, ref=0)", "the reference 0 is not among its levels"),
        ("y ~ i(month, ref=[2, -1])", "the reference -1 is not among its levels"),
        ("y ~ i(month, bin=2)", "must have the form"),
        ("y ~ i(month, ref2=2)", "must have the form"),
        ("y ~ i()", "must have the form"),
        ("y ~ i(month, 2)", "uses no column"),
        ("i(y) ~ x", "must be numbers"),
    ],
)
def test_a_mistaken_call_is_explained(formula, message):
    with pytest.raises(ValueError, match=message):
        fit_formula(formula, SALES)


def test_an_unseen_level_is_nan_only_if_that_is_asked_for():
    fit = fit_formula("y ~ i(month, flag, ref=2) + shop:x", SALES)
    new = WHOLE[:3].assign(month=[7, 2, 3], shop=["east", "west", "south"])
    assert_allclose(fit.predict(new, unseen="nan"), [np.nan, *fit.predict(new[1:2]), np.nan])
    with pytest.raises(ValueError, match=r"has the value '7'.*unseen="):
        fit.predict(new)
