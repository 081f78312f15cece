"""Two-stage least squares, its first stages and its tests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from exact import digits
from formula_samples import FRAMES, SOURCES, assert_same_fit, pieces, sales
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import conditioned
from sandwich import ExactStages

import fastols
from fastols import DroppedColumnsWarning, fit_formula

FORMULA = "y ~ x | d1 + d2 ~ z1 + z2 + z3"
ERRORS = {
    "classical": {},
    "HC0": {"cov": "HC0"},
    "HC1": {"cov": "HC1"},
    "HAC": {"cov": "HAC", "lags": 2},
    "one-way": {"cluster": ["firm"]},
    "two-way": {"cluster": ["firm", "town"]},
    "DK": {"times": "firm", "lags": 2},
}


def sample(rng, n_rows=70, strength=1.0, noise=1.0, exogenous=None):
    """Return rows in which d1 is endogenous. Any `strength` but 1 is exactly the instruments'."""
    exogenous = rng.standard_normal((n_rows, 4)) if exogenous is None else exogenous
    v, w = rng.standard_normal((n_rows, 2)), rng.integers(1, 4, n_rows)
    if strength != 1:
        terms, roots = np.column_stack([np.ones(n_rows), exogenous]), np.sqrt(w)[:, None]
        v -= terms @ np.linalg.lstsq(terms * roots, v * roots)[0]
    d = exogenous[:, :1] + strength * exogenous[:, 1:] @ [[1, 0], [0.5, 1], [-1, 1]] + v
    frame = pd.DataFrame(np.hstack([exogenous, d]), columns=["x", "z1", "z2", "z3", "d1", "d2"])
    frame["y"] = 1 + frame.x + d @ [1, 2] + noise * (v[:, 0] + rng.standard_normal(n_rows))
    return frame.assign(w=w, firm=np.arange(n_rows) * 23 // n_rows, town=np.arange(n_rows) % 31)


def exactly(frame, intercept=True, **options):
    if "cluster" in options:
        options["cluster"] = [frame[name].to_numpy() for name in options["cluster"]]
    if "times" in options:
        options["times"] = frame[options["times"]].to_numpy()
    columns = frame[["x"]], frame[["d1", "d2"]], frame[["z1", "z2", "z3"]], frame.y, frame.w
    return ExactStages(*columns, intercept, **options)


def statistics(fit):
    stages = fit.first_stage.values()
    of_stages = [[stage.fvalue, stage.partial_rsquared, *stage.fit.bse] for stage in stages]
    tests = [fit.sargan.statistic, fit.sargan.pvalue, fit.wu_hausman.fvalue, fit.wu_hausman.pvalue]
    return np.concatenate([*of_stages, tests, [fit.rsquared, fit.fvalue]])


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("intercept", [True, False])
def test_every_kind_of_error_against_exact_arithmetic(rng, errors, intercept):
    frame = (sample(rng) * 8).round() / 8  # for short fractions
    formula = FORMULA if intercept else FORMULA.replace("x", "x - 1")
    fit = fit_formula(formula, frame, weights="w", **ERRORS[errors])
    exact, stages = exactly(frame, intercept, **ERRORS[errors]), fit.first_stage.values()
    assert fit.names == ("Intercept", "x", "d1", "d2")[not intercept :]
    assert digits([*fit.params, *fit.bse, fit.ssr], [*exact.params, *exact.bse, exact.sse]) >= 12
    assert digits([stage.fvalue for stage in stages], exact.first_fvalues()) >= 12
    assert digits([stage.partial_rsquared for stage in stages], exact.partial_rsquared()) >= 12
    assert digits(fit.sargan.statistic, [exact.overidentification()]) >= 10
    assert digits(fit.wu_hausman.fvalue, [exact.wu_hausman()]) >= 10
    assert (fit.sargan.df, fit.wu_hausman.df_num) == (1, 2)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000),
    strength=st.sampled_from([1, 1e-3, 1e-6, 1e-9]),
    noise=st.sampled_from([1, 1e-7]),
    condition=st.sampled_from([1, 1e3]),
    offset=st.sampled_from([0, 1e5]),
    unit=st.sampled_from([1, 1e-100, 1e100]),
    intercept=st.booleans(),
)
def test_ten_digits_with_weak_instruments_offsets_and_units(
    seed, strength, noise, condition, offset, unit, intercept
):
    rng = np.random.default_rng(seed)
    strength = max(strength, 1e-9 * condition, 1e-11 * offset * condition)  # above the rounding
    frame = sample(rng, 70, strength, noise, conditioned(rng, 70, 4, condition))
    frame[["x", "z2", "d1", "y"]] += offset
    frame[["z1", "d2"]] *= unit
    fit = fit_formula(FORMULA if intercept else FORMULA.replace("x", "x - 1"), frame, weights="w")
    exact = exactly(frame, intercept)
    assert digits([*fit.params, *fit.bse], [*exact.params, *exact.bse]) >= 10
    spreads = [np.cov(frame[name], aweights=frame.w) ** 0.5 for name in ("x", "d1", "d2", "y")]
    largest = max(*abs(fit.coef) * spreads[:3], spreads[3])
    assert fit.digits <= digits(fit.coef, exact.params[-3:], list(largest / np.array(spreads[:3])))


@pytest.mark.parametrize("errors", ["classical", "HC1"])
@pytest.mark.parametrize("hardness", ["offsets", "collinear", "weak"])
def test_hard_data(rng, errors, hardness):
    exogenous = conditioned(rng, 70, 4, 1e7) if hardness == "collinear" else None
    frame = sample(rng, 70, 1e-8 if hardness == "weak" else 1, 1, exogenous)
    if hardness == "offsets":
        frame[["x", "z1", "d1", "y"]] += [1e9, 1.7e12, 1e8, 1e10]
    fit = fit_formula(FORMULA, frame, weights="w", **ERRORS[errors])
    exact = exactly(frame, **ERRORS[errors])
    assert digits(fit.params, exact.params) >= 11
    assert fit.digits >= 10
    assert digits(fit.bse, exact.bse) >= (8 if (hardness, errors) == ("collinear", "HC1") else 11)


def test_rows_that_cannot_be_read_again_claim_only_the_digits_that_they_have(rng):
    frame = sample(rng, 70, 1e-8)
    fit, exact = fit_formula(FORMULA, iter([frame]), weights="w"), exactly(frame)
    assert 4 < fit.digits <= digits(fit.params, exact.params, [max(map(abs, exact.params))] * 4)


def test_predictions_and_goodness_are_structural(rng):
    frame = sample(rng, 300)
    frame["y"] -= frame.x + frame.d1 + 2 * frame.d2  # so that the fit is worse than the mean
    frame["y"] += 0.3 * frame.d1 - 3 * (frame.d1 - frame.x - frame.z1 - frame.z2 / 2 + frame.z3)
    fit, new = fit_formula(FORMULA, frame), frame[["x", "d1", "d2"]]
    residuals = frame.y - fit.intercept - new @ fit.coef
    assert_allclose(fit.predict(new), frame.y - residuals, atol=1e-12)
    assert_allclose(fit.residuals(frame, frame), residuals, atol=1e-12)
    assert fit.rsquared == pytest.approx(1 - residuals.var() / frame.y.var())
    assert fit.rsquared < 0
    assert fit.fvalue == pytest.approx(
        fit.coef @ np.linalg.inv(fit.cov_params()[1:, 1:]) @ fit.coef / 3
    )


@pytest.mark.parametrize("errors", ERRORS)
def test_a_first_stage_is_the_plain_fit(rng, errors):
    frame, options = sample(rng, 300), ERRORS[errors] | {"weights": "w"}
    stage = fit_formula(FORMULA, frame, **options).first_stage["d2"]
    plain = fit_formula("d2 ~ x + z1 + z2 + z3", frame, **options)
    assert_allclose([*stage.fit.params, stage.fit.rsquared], [*plain.params, plain.rsquared])
    saved = pickle.loads(pickle.dumps(stage)).fit
    assert saved.names == plain.names
    assert_allclose(saved.residuals(frame, frame), plain.residuals(frame, frame))
    if errors != "two-way":  # whose factor is fixest's here, and Stata's there
        assert_allclose(stage[1:5], plain.wald_test("z1, z2, z3")[:4])


@pytest.mark.parametrize("errors", [name for name in ERRORS if name != "HAC"])
def test_frequency_weights_equal_repeated_rows(rng, errors):
    frame = sample(rng, 200)
    once = fit_formula(FORMULA, frame, weights="w", weight_kind="frequency", **ERRORS[errors])
    repeated = fit_formula(FORMULA, frame.loc[frame.index.repeat(frame.w)], **ERRORS[errors])
    assert_allclose([*once.bse, *statistics(once)], [*repeated.bse, *statistics(repeated)])


@pytest.mark.parametrize("errors", ["classical", "HAC", "two-way"])
def test_several_targets_pickled_and_on_any_threads(rng, errors):
    frame = sample(rng, 100_000).assign(other=lambda f: f.d2 + rng.standard_normal(100_000))
    both = fit_formula(f"other + {FORMULA}", frame, **ERRORS[errors])
    saved, alone = pickle.dumps(both), fit_formula(FORMULA, frame, **ERRORS[errors])
    assert b"fastols._" not in saved
    both = pickle.loads(saved)
    for read in (
        lambda fit: fit.bse,
        lambda fit: fit.rsquared,
        lambda fit: fit.sargan.statistic,
        lambda fit: fit.wu_hausman.fvalue,
    ):
        assert_allclose(read(both)[1], read(alone))
    assert both.summary().endswith(alone.summary()[-300:])
    for n_threads in (1, 5):
        fastols.set_num_threads(n_threads)
        again = fit_formula(FORMULA, frame, **ERRORS[errors])
        assert_array_equal([*again.bse, *statistics(again)], [*alone.bse, *statistics(alone)])


@pytest.mark.parametrize("errors", [{}, {"cluster": "n"}], ids=str)
@pytest.mark.parametrize("source", [*SOURCES, *FRAMES])
def test_every_source_gives_the_same_fit(tmp_path, source, errors):
    frame, formula = sales(), "y ~ kind + center(z) | x ~ shop + n"
    data = FRAMES[source](frame) if source in FRAMES else SOURCES[source](frame, tmp_path)
    got, wanted = (fit_formula(formula, each, weights="w", **errors) for each in (data, frame))
    assert_same_fit(got, wanted)
    assert_allclose(statistics(got), statistics(wanted), rtol=1e-9)


@pytest.mark.parametrize("source", ["list", "Dask"])
def test_weak_instruments_are_summed_again_from_batches(rng, tmp_path, source):
    frame = sample(rng, 600, 1e-8)
    frame.loc[600] = np.nan
    got = fit_formula(FORMULA, SOURCES[source](frame, tmp_path), weights="w")
    assert_same_fit(got, fit_formula(FORMULA, frame, weights="w"))
    assert_same_fit(got, fit_formula(FORMULA, [frame[600:], *pieces(frame[:600])], weights="w"))


@pytest.mark.parametrize("errors", ["classical", "one-way"])
def test_dependent_columns_and_noise_play_no_part(rng, errors):
    frame = sample(rng, 200).eval("x2 = 2 * x\nd3 = d1 - x\nz0 = x + 1\nz4 = z1 + z2")
    frame["dust"] = np.sin(np.pi * np.arange(200))
    formula = "y ~ x + x2 | d1 + d3 + d2 ~ z0 + z1 + z2 + z4 + dust + z3"
    with pytest.warns(DroppedColumnsWarning):
        fit = fit_formula(formula, frame, **ERRORS[errors])
    clean = fit_formula(FORMULA, frame, **ERRORS[errors])
    assert fit.dropped == ("x2", "d3")
    assert "First stage of d3: F is NaN, because the term was dropped" in fit.summary()
    assert_allclose(fit.bse[[0, 1, 3, 5]], clean.bse)
    assert_allclose(fit.sargan[:3], clean.sargan[:3])
    assert_allclose(fit.wu_hausman[:4], clean.wu_hausman[:4])
    assert_allclose(fit.first_stage["d2"][1:5], clean.first_stage["d2"][1:5])


@pytest.mark.parametrize("errors", ["classical", "HC1"])
def test_first_stages_whose_residuals_are_dependent_or_nothing(rng, errors):
    frame = sample(rng, 200).round().eval("d2 = z3 - d1")  # as experience is age less schooling
    assert fit_formula(FORMULA, frame, **ERRORS[errors]).wu_hausman.df_num == 1
    fit = fit_formula("y ~ x | I(2 * z1) ~ z1", frame, **ERRORS[errors])
    assert_allclose(fit.bse, fit_formula("y ~ x + I(2 * z1)", frame, **ERRORS[errors]).bse)
    assert np.isnan([fit.wu_hausman.fvalue, fit.sargan.statistic]).all()
    assert "the instruments leave nothing" in fit.summary()
    assert "no more instruments" in fit.sargan.note


def test_tests_that_too_few_clusters_or_a_perfect_fit_cannot_give(rng):
    frame = sample(rng, 200).round().eval("half = firm // 12")
    fit = fit_formula("y ~ x | d1 ~ z1 + z2 + z3", frame, cluster="half")
    assert np.isnan([fit.sargan.statistic, fit.first_stage["d1"].fvalue]).all()
    assert "2 clusters can test at most 1" in fit.sargan.note
    perfect = fit_formula(FORMULA, frame.eval("y = x - 3 * d1"))
    assert_allclose([*perfect.params, perfect.ssr], [0, 1, -3, 0, 0], atol=1e-15)
    assert perfect.sargan.note == perfect.wu_hausman.note == "the fit is perfect"


def test_endogenous_interactions_and_categories(rng):
    frame = sample(rng, 300).eval("dx = d1 * x\nzx = z1 * x\nhigh = d2 > 0")
    written = fit_formula("y ~ x | high + d1 + d1:x ~ z2 + z3 + z1 + z1:x", frame, cov="HC1")
    made = fit_formula("y ~ x | I(1 * high) + d1 + dx ~ z2 + z3 + z1 + zx", frame, cov="HC1")
    assert list(written.first_stage) == ["high[T.True]", "d1", "d1:x"]
    assert_allclose([*written.bse, *statistics(written)], [*made.bse, *statistics(made)])


@pytest.mark.parametrize("effects", ["", "| firm"])
def test_a_chosen_baseline_keeps_an_instrument_that_its_group_obeys(rng, effects):
    frame = sample(rng, 300).assign(g=list("abc") * 100)
    frame["d1"] = frame.d1.where(frame.g != "b", frame.z1)
    chosen, plain = (
        fit_formula(f"y ~ 1 {effects} | {g}:d1 ~ {g}:z1 + {g}:z2", frame)
        for g in ("C(g, Treatment('b'))", "g")
    )
    assert_allclose([*chosen.params, *chosen.bse], [*plain.params, *plain.bse], 1e-10)
    assert chosen.sargan.df == 3


def test_a_first_stage_drops_its_chosen_baseline(rng):
    frame = sample(rng, 300).assign(g=list("abc") * 100)
    fit = fit_formula("y ~ 1 | firm | d1 ~ C(g, Treatment('b')):I(firm * 1.0) + z1", frame)
    assert fit.first_stage["d1"].fit.dropped == ("C(g, Treatment('b'))[b]:I(firm * 1.0)",)


@pytest.mark.parametrize("exogenous", ["x", "0 + x", "x | firm"])
@pytest.mark.parametrize("endogenous", ["d1:x", "I(d2 > 0)", "poly(d1, 2)", "i(w, d1)"])
def test_any_first_stage_is_a_formulas_fit(rng, exogenous, endogenous):
    frame = sample(rng, 300)
    fit = fit_formula(f"y ~ {exogenous} | {endogenous} ~ C(town) + z1:z2", frame)
    for name, stage in pickle.loads(pickle.dumps(fit)).first_stage.items():
        saved = pickle.loads(pickle.dumps(stage.fit))
        assert saved.target_names == (name,)
        assert ("Intercept" in saved.names) == (exogenous == "x")
        assert np.square(saved.residuals(frame, frame)).sum() == pytest.approx(saved.ssr)


def test_the_summary_has_the_first_stages_and_the_tests(rng):
    fit = fit_formula(FORMULA, sample(rng))
    for line in (
        "Instruments for d1, d2: z1, z2, z3.",
        f"First stage of d2: F(3, 65) = {fit.first_stage['d2'].fvalue:.4g}",
        f"Wu-Hausman test of exogeneity: F(2, 64) = {fit.wu_hausman.fvalue:.4g}",
        f"Sargan test of overidentification: chi2(1) = {fit.sargan.statistic:.4g}",
    ):
        assert line in fit.summary()
    assert "Hansen test" in fit_formula(FORMULA, sample(rng), cov="HC1").summary()


@pytest.mark.parametrize("robust", [False, True])
def test_intervals_and_tests_have_their_stated_size(rng, robust):
    keys, misses = np.arange(400) // 4, np.zeros(3)
    for _ in range(200):
        z1, z2, v, y = (
            rng.standard_normal((4, 400)) + robust * rng.standard_normal((4, 100))[:, keys]
        )
        data = {"z1": z1, "z2": z2, "d": z1 + z2 + v, "y": y, "keys": keys}
        fit = fit_formula("y ~ 1 | d ~ z1 + z2", data, cluster="keys" if robust else None)
        misses += np.less([fit.pvalues[1], fit.sargan.pvalue, fit.wu_hausman.pvalue], 0.05)
    assert ((misses >= 3) & (misses <= 20)).all()  # of 10 expected


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | d1 + d2 ~ z1", {}, "Too few instruments: 1, for 2 endogenous"),
        ("y ~ x | d1 + d2 ~ z1 + I(z1 + x)", {}, r": 1 without I\(z1 \+ x\), which"),
        ("y ~ 1 | odd ~ early", {}, "explain nothing of odd"),
        ("y ~ 1 | d1 + I(d1 + odd) ~ early + late", {}, r"explain nothing of I\(d1 \+ odd\)"),
        (FORMULA, {"cov": "HC3"}, "HC3 errors are not available with instruments"),
        (FORMULA, {"cov": "CR3", "cluster": "firm"}, "CR3 errors are not available"),
    ],
)
def test_what_cannot_be_fitted(rng, formula, options, message):
    row = np.arange(120)
    frame = sample(rng, 120).assign(odd=row % 2, early=1 * (row < 40), late=1 * (row >= 100))
    with pytest.raises(ValueError, match=message):
        fit_formula(formula, frame, **options)


@pytest.mark.parametrize("errors", ["classical", "HC1", "DK", "one-way"])
@pytest.mark.parametrize("strength", [1, 1e-7])
def test_absorbed_effects_are_dummies(rng, errors, strength):
    frame = sample(rng, 300).assign(a=np.arange(300) % 7, b=np.arange(300) // 2 % 5)
    first = fit_formula("d1 + d2 ~ C(a) + C(b) + x + z1 + z2 + z3", frame, weights="w")
    frame[["d1", "d2"]] += (strength - 1) * first.predict(frame)
    frame[["d1", "z1"]] += frame[["a", "b"]].to_numpy()
    options = ERRORS[errors] | {"weights": "w"}
    absorbed = fit_formula(FORMULA.replace("x", "x | a + b") + " + I(a ** 2)", frame, **options)
    explicit = fit_formula(FORMULA.replace("x", "C(a) + C(b) + x"), frame, **options)
    assert_allclose(absorbed.params, explicit.params[-3:], rtol=1e-10)
    assert_allclose(absorbed.bse, explicit.bse[-3:], rtol=1e-9)
    assert_allclose(absorbed.predict(frame), explicit.predict(frame), atol=1e-9 / strength)
    assert_allclose(absorbed.rsquared, explicit.rsquared)
    assert_allclose(absorbed.wu_hausman[:4], explicit.wu_hausman[:4], 1e-5)  # p magnifies F's error
    assert_allclose(absorbed.first_stage["d1"][1:5], explicit.first_stage["d1"][1:5])
    assert_allclose(absorbed.sargan.statistic, explicit.sargan.statistic * (300 - 11) / 300)


def test_sargans_test_keeps_its_size_in_a_panel_of_two_periods(rng):
    unit, misses = np.arange(300) // 2, 0
    for _ in range(200):
        z1, z2, v, e = rng.standard_normal((4, 300))
        data = {"z1": z1, "z2": z2, "d": z1 + z2 + v, "y": v + e, "unit": unit}
        misses += fit_formula("y ~ 1 | unit | d ~ z1 + z2", data).sargan.pvalue < 0.05
    assert 3 <= misses <= 20  # of 10 expected, where n R² would miss 33
