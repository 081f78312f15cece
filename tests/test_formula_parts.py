"""The parts of a formula after its bars: absorbed effects and instruments."""

import json

import numpy as np
import pandas as pd
import pytest

import fastols
from fastols._api.formula_totals import add_dataset, design_of
from fastols._inputs.formula.dataset import Dataset
from fastols._inputs.formula.design import Design
from fastols._inputs.formula.tables import effects_of, features_of

RNG = np.random.default_rng(0)
PANEL = pd.DataFrame(RNG.normal(size=(24, 4)), columns=["y", "x", "d", "z"]).assign(
    firm=["North", "north", "12 kg"] * 8, year=np.arange(24) % 4, g=["a"] * 12 + ["b"] * 12
)


def opened(formula, data=PANEL, **options):
    return Dataset(formula, data, namespace={}, options={}, with_parts=True, **options)


def design(formula, data=PANEL):
    return design_of(add_dataset(None, opened(formula, data)).schema).final


def dense(table):
    return np.column_stack([part.array for part in table.parts])


@pytest.mark.parametrize(
    ("parts", "effects"),
    [
        ("firm + year^g", {"firm": ("firm",), "year^g": ("year", "g")}),
        (
            "C(firm) + `firm` + Q('year') ^ C(g) + g^year",
            {"firm": ("firm",), "year^g": ("year", "g")},
        ),
        ("firm | d ~ z", {"firm": ("firm",)}),
        ("0 | d ~ z", {}),
    ],
)
def test_absorbed_factors_are_named_for_their_columns(parts, effects):
    assert dict(opened(f"y ~ x | {parts}").formula.effects) == effects


def test_a_bar_in_brackets_or_quotes_separates_nothing():
    data = PANEL.assign(**{"a|b": PANEL.x**2})
    formula = opened("y ~ I((x > 0) | (z > 0)) + `a|b` + I(g == '|') | firm", data).formula
    assert len(formula.terms) == 4
    assert [effect.name for effect in formula.effects] == ["firm"]


def test_categories_beside_effects_are_coded_as_with_an_intercept():
    made = design("y ~ g + x - 1 | firm")
    assert made.formula.intercept
    assert made.names == ("g[T.b]", "x")
    assert design("y ~ 1 | firm").names == ()


def test_the_dot_leaves_out_the_columns_of_the_other_parts():
    assert design("y ~ . | firm + year^g | d ~ np.exp(z)").names == ("x", "d", "np.exp(z)")


def test_a_gap_in_an_effect_is_a_gap_of_the_row():
    data = PANEL.assign(year=PANEL.year.where(PANEL.index != 5))
    values = opened("y ~ x | firm + year^g", data, keys=["firm"]).values()
    assert np.flatnonzero(~values.kept).tolist() == [5]
    (firm,), (year, g) = values.effects()
    assert (firm.n_levels, year.n_levels, g.names) == (3, 4, ("g",))
    assert values.keys(["firm"])[0] is firm
    with pytest.raises(ValueError, match="`year` has a missing value at row 5"):
        opened("y ~ x | year", data, drop=False).values()


def test_a_file_gives_effects_as_labels(tmp_path):
    PANEL.assign(firm=["007", "07", "7"] * 8).to_csv(path := tmp_path / "panel.csv", index=False)
    (firm,) = opened("y ~ x | firm", path).fold(lambda _, values: values.effects()[0], max)
    assert sorted(map(str, firm.levels[0])) == ["007", "07", "7"]


@pytest.mark.parametrize(
    ("formula", "exogenous", "endogenous", "instruments"),
    [
        ("y ~ 1 | d ~ z", [], ["d"], ["z"]),
        (
            "y ~ 0 + x | g ~ C(year < 2)",
            ["x"],
            ["g[a]", "g[b]"],
            ["C(year < 2)[False]", "C(year < 2)[True]"],
        ),
        ("y ~ x | d:g ~ z * g", ["x"], ["d:g[a]", "d:g[b]"], ["g[T.b]", "z", "z:g[T.b]"]),
        ("y ~ d | d:g ~ poly(z, 2)", ["d"], ["d:g[T.b]"], ["poly(z, 2)[0]", "poly(z, 2)[1]"]),
    ],
)
def test_columns_are_exogenous_then_endogenous_then_instruments(
    formula, exogenous, endogenous, instruments
):
    made = design(formula, [PANEL[:7], PANEL[7:]])
    assert made.names == (*exogenous, *endogenous, *instruments)
    assert (made.n_endogenous, made.n_instruments) == (len(endogenous), len(instruments))
    assert made.structural.names == (*exogenous, *endogenous)


def test_a_saved_structural_design_reads_rows_without_instruments():
    whole = design("y ~ . | firm + year^g | d ~ center(z)")
    loaded = Design.from_state(json.loads(json.dumps(whole.structural.to_state())))
    new = PANEL.drop(columns=["y", "z"])
    np.testing.assert_array_equal(dense(features_of(loaded, new, None)), new[["x", "d"]])
    assert (loaded.n_endogenous, loaded.n_instruments) == (1, 0)
    assert [[keys.n_levels for keys in factor] for factor in effects_of(loaded, new)] == [
        [3],
        [4, 2],
    ]
    assert Design.from_state(whole.to_state()).names == whole.names


def test_a_first_stage_has_the_instruments_in_place_of_the_endogenous_terms():
    whole = design("y ~ x | firm | np.exp(d) + d:x ~ z + g")
    stage = Design.from_state(whole.first_stage("np.exp(d)").to_state()).structural
    assert stage.names == ("x", "g[T.b]", "z")
    assert [target.name for target in stage.formula.targets] == ["np.exp(d)"]
    assert (stage.n_endogenous, stage.formula.effects) == (0, whole.formula.effects)
    assert whole.first_stage("d:x").names == stage.names


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x |", "ends too soon"),
        ("y ~ x | firm[x]", "varying slopes"),
        ("y ~ x | firm:year", "crossed with"),
        ("y ~ x | log(year)", "must be a column"),
        ("y ~ x | .", "must be a column"),
        ("y ~ x | plant", "no column 'plant'"),
        ("y ~ x | firm | year", "parts must come as in"),
        ("y ~ x | d ~ z | firm", "parts must come as in"),
        ("y ~ x | d ~ 1", "a term on each side"),
        ("y ~ x | d ~ z - 1", "leaves the intercept"),
        ("y ~ x | d ~ .", "must be named"),
        ("y ~ x + d | d ~ z", "`d` is in two parts"),
        ("y ~ x:z | d ~ z:x", "is in two parts"),
        ("y ~ x | d ~ z + d", "`d` is in two parts"),
        ("y ~ x | d ~ y", "`y` is in two parts"),
        ("y ~ d:g | d ~ z", "already span it"),
        ("y ~ log(lag(x, 2)) | firm", r"as in `lag\(x, 2, by=firm, time=year\)`"),
        ("y ~ x | firm | d ~ lag(d)", "Name the unit and the time"),
    ],
)
def test_a_mistaken_part_is_explained(formula, message):
    with pytest.raises(ValueError, match=message):
        design(formula)


@pytest.mark.parametrize("formula", ["y ~ x | firm", "y ~ x | d ~ z"])
def test_what_cannot_honour_the_parts_refuses_them(formula):
    for call in (
        lambda: fastols.Moments(formula=formula),
        lambda: fastols.ols(formula, PANEL),
        lambda: Dataset(formula, PANEL, namespace={}, options={}),
    ):
        with pytest.raises(ValueError, match="only for one fit of all the rows"):
            call()
