"""statsmodels' own functions, given the drop-in's results: `anova_lm`, influence and plots."""

import pickle
from fractions import Fraction

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from exact import digits, exact_fit
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from samples import ordinary
from statsmodels.graphics import regressionplots as plots
from statsmodels.stats.outliers_influence import OLSInfluence, summary_table

from fastols import OLS, WLS, DroppedColumnsWarning, add_constant, fit_formula, ols, wls

MEASURES = """hat_matrix_diag hat_diag_factor influence resid_press ess_press resid_var resid_std
    resid_studentized resid_studentized_internal resid_studentized_external sigma2_not_obsi dfbeta
    dfbetas params_not_obsi cov_ratio det_cov_params_not_obsi cooks_distance nobs k_vars"""


@pytest.fixture
def frame(rng):
    """Its labels are not its positions, and a row has a gap."""
    frame = pd.DataFrame(rng.standard_normal((40, 3)), columns=["a", "b", "y"]).sort_values("b")
    frame.loc[5, "a"] = np.nan
    return frame.assign(g=list("pqr") * 13 + ["p"], h=list("uuuvv") * 8, w=rng.uniform(1, 3, 40))


@pytest.mark.parametrize("formula", ["y ~ C(g, Sum) * h + a", "y ~ a * g - 1"])
@pytest.mark.parametrize(
    "options",
    [{"typ": 1}, {"typ": 2}, {"typ": 3}, {"typ": 2, "robust": "hc3"}, {"typ": 3, "robust": "hc0"}],
)
def test_anova_lm(frame, formula, options):
    ours = pickle.loads(pickle.dumps(ols(formula, frame).fit()))
    wanted = sm.stats.anova_lm(smf.ols(formula, frame).fit(), **options)
    assert_frame_equal(sm.stats.anova_lm(ours, **options), wanted, rtol=1e-9)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_anova_lm_with_the_other_formula_engine(frame, kind, monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")
    wanted = sm.stats.anova_lm(smf.ols("y ~ g + a", frame).fit(), typ=kind)
    assert_frame_equal(
        sm.stats.anova_lm(ols("y ~ g + a", frame).fit(), typ=kind), wanted, rtol=1e-9
    )


def test_anova_lm_of_nested_and_of_weighted_models(frame):
    ours, theirs = (
        [make(f, frame).fit() for f in ("y ~ a", "y ~ a * g")] for make in (ols, smf.ols)
    )
    assert_frame_equal(sm.stats.anova_lm(*ours), sm.stats.anova_lm(*theirs), rtol=1e-9)
    weighted = sm.stats.anova_lm(wls("y ~ g + a", frame, weights="w").fit())
    assert_allclose(weighted, fit_formula("y ~ g + a", frame, weights="w").anova(1).to_frame())
    with pytest.raises(AttributeError, match="from a formula"):
        sm.stats.anova_lm(OLS(frame.y, frame.b).fit())


@pytest.mark.parametrize("measure", [lambda results: results.get_influence(), OLSInfluence])
def test_influence(frame, measure):
    ours, theirs = (measure(make("y ~ a + g", frame).fit()) for make in (ols, smf.ols))
    for name in MEASURES.split():
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, err_msg=name)
    assert ours.dffits[1] == theirs.dffits[1]
    assert_frame_equal(ours.summary_frame(), theirs.summary_frame(), rtol=1e-8)
    assert str(ours.summary_table()) == str(theirs.summary_table())


def test_outlier_test_and_the_table_of_rows(frame):
    ours, theirs = (make("y ~ a + g", frame).fit() for make in (ols, smf.ols))
    assert_frame_equal(*(each.outlier_test("holm", order=True) for each in (ours, theirs)))
    assert_allclose(summary_table(ours)[1], summary_table(theirs)[1])


def test_influence_is_that_of_refits_with_weights_and_dependent_columns(rng):
    X, y = ordinary(rng, 12, 2)
    X, w = np.column_stack([add_constant(X), X[:, 0]]), np.arange(12.0) % 4
    with pytest.warns(DroppedColumnsWarning):
        whole, *others = (WLS(y, X, w * (np.arange(12) != row)).fit() for row in range(-1, 12))
    influence = whole.get_influence()
    assert_allclose(influence.params_not_obsi, [each.params for each in others])
    assert_allclose(influence.sigma2_not_obsi, [each.scale for each in others])


def test_influence_keeps_its_digits_beside_an_offset_and_a_gross_outlier(rng):
    x, y = 1e9 + rng.standard_normal(15), rng.standard_normal(15)
    y[3] = 1e9
    whole, without = exact_fit(x, y), exact_fit(np.delete(x, 3), np.delete(y, 3))
    influence = OLS(y, add_constant(x)).fit().get_influence()
    moves = [a - b for a, b in zip(whole.params, without.params, strict=True)]
    assert digits(influence.dfbeta[3], moves) >= 10
    assert digits(influence.sigma2_not_obsi[3], [without.sse / Fraction(without.df)]) >= 10


def test_a_row_of_leverage_one_has_no_measures(rng):
    X, y = ordinary(rng, 12, 2)
    table = OLS(y, np.column_stack([X, np.arange(12) == 4])).fit().get_influence().summary_frame()
    assert table.drop(columns="hat_diag").isna().all(axis=1).tolist() == [j == 4 for j in range(12)]


@pytest.mark.parametrize(
    "draw",
    [
        lambda results: plots.plot_fit(results, "a"),
        lambda results: plots.plot_ccpr(results, "a"),
        lambda results: plots.plot_regress_exog(results, "a"),
        plots.plot_partregress_grid,
        plots.plot_ccpr_grid,
        plots.influence_plot,
        plots.plot_leverage_resid2,
        lambda results: results.get_influence().plot_influence(external=True),
        lambda results: results.get_influence().plot_index("dfbeta", 0.2, idx=1),
    ],
)
def test_plots_have_the_same_points_and_texts(frame, draw):
    matplotlib.use("agg")

    def drawn(make):
        figure = draw(make("y ~ a + b", frame).fit())
        pyplot.close(figure)
        points = [line.get_xydata() for axes in figure.axes for line in axes.lines]
        points += [dots.get_offsets() for axes in figure.axes for dots in axes.collections]
        texts = [text for axes in figure.axes for text in (*axes.texts, axes.yaxis.label)]
        return np.vstack(points), [text.get_text() for text in texts]

    ours, theirs = drawn(ols), drawn(smf.ols)
    assert_allclose(ours[0], theirs[0], atol=1e-10)
    assert ours[1] == theirs[1]
