"""`compare`, maketables' hooks and `Fit.plot_coef`."""

import io
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib import dates, pyplot
from numpy.testing import assert_allclose

from fastols import OLS, DroppedColumnsWarning, add_constant, compare, fit, fit_formula

AWKWARD = ["[a]", "*b*_c_", r"$\oops$ & 5% #1 {x} ~ ^", "<b>|&amp;`d`", '"e"--f', "two\nlines"]


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(1)
    panel = pd.DataFrame(rng.standard_normal((240, 4)), columns=["x", "z", "y", "v"])
    firm, year = np.divmod(np.arange(240), 6)
    panel = panel.assign(firm=firm, year=np.array([2000, 2001, 2002, 2004, 2005, 2009])[year])
    return panel.assign(y=panel.y + panel.x + 0.14 * panel.z, treated=firm % 2)


@pytest.fixture(scope="module")
def awkward(panel):
    X = np.random.default_rng(0).standard_normal((240, len(AWKWARD)))
    return fit(dict(zip(AWKWARD, X.T, strict=True)), {"<i>$y_$": panel.y})


@pytest.fixture(autouse=True)
def _no_window():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def under(cells, label):
    return cells.iloc[cells.index.get_loc(label) + 1].tolist()


def test_cells_are_each_fit_s_own_numbers(panel):
    both = fit_formula("y + v ~ x + z", panel, cluster="firm")
    normal = OLS(panel.y, add_constant(panel[["x"]])).fit(cov_type="HC1")
    cells = compare({"A": both, "B": normal}, digits=5, stars=[0.5, 1e-9]).to_frame()
    assert cells.columns.tolist() == ["A (1)", "A (2)", "B"]
    assert cells.loc["Dependent variable"].tolist() == ["y", "v", "y"]
    for label, j in (("Intercept", 0), ("x", 1)):
        coef, errors, pvalues = (
            [*getattr(both, name)[:, j], getattr(normal, name).iloc[j]]
            for name in ("params", "bse", "pvalues")
        )
        stars = ["*" * int(p < 0.5) + "*" * int(p < 1e-9) for p in pvalues]
        assert cells.loc[label].tolist() == [
            f"{b:.5f}{s}" for b, s in zip(coef, stars, strict=True)
        ]
        assert under(cells, label) == [f"({error:.5f})" for error in errors]
    assert cells.loc["z", "B"] == ""
    assert compare(both, normal, drop="Intercept").to_frame().index[1::2][:3].tolist() == [
        "x",
        "z",
        "Standard errors",
    ]
    assert cells.loc["R²"].tolist() == [f"{r:.5f}" for r in (*both.rsquared, normal.rsquared)]
    assert under(compare(normal, below="ci", digits=6).to_frame(), "x") == [
        "[{:.6f}, {:.6f}]".format(*normal.conf_int().loc["x"])
    ]


@pytest.fixture(scope="module")
def kinds(panel):
    return [
        fit_formula("y ~ x | firm + year", panel, cluster=["firm", "year"]),
        fit_formula("y ~ 1 | firm | x ~ z + v", panel, times="year", lags=1),
        fit_formula("y ~ x", panel, ridge=2.5),
    ]


def test_rows_for_effects_instruments_and_a_penalty(kinds):
    cells = compare(kinds, labels={"firm": "Firm"}).to_frame()
    rows = {
        "Firm effects": ["yes", "yes", "no"],
        "year effects": ["yes", "no", "no"],
        "Standard errors": ["by Firm, year", "DK(1)", ""],
        "Within R²": [*(f"{each.rsquared_within:,.3f}" for each in kinds[:2]), ""],
        "First-stage F": ["", f"{kinds[1].first_stage['x'].fvalue:.3f}", ""],
        "Ridge penalty": ["", "", "2.5"],
    }
    assert {label: cells.loc[label].tolist() for label in rows} == rows
    assert (cells.loc["x", "(3)"], under(cells, "x")[2]) == (f"{kinds[2].coef[0]:.3f}", "")
    assert "parentheses" not in str(compare(kinds[2]))
    assert kinds[2].plot_coef().axes[0].get_xlabel() == "estimate for y"


def test_maketables_shows_effects_and_instruments(kinds):
    cells = pytest.importorskip("maketables").ETable(kinds[:2]).df.droplevel(0)
    assert cells.loc["year"].tolist() == ["x", "-"]
    assert float(cells.loc["First-stage F"].iloc[1]) == round(kinds[1].first_stage["x"].fvalue, 3)


def test_terms_are_chosen_ordered_and_labelled(panel):
    first, second = (fit_formula(f, panel) for f in ("y ~ x + C(year) + x:z", "y ~ v"))
    options = {"labels": {"v": "X", "x": "X"}, "below": None, "statistics": "n_clusters"}
    table = compare([first, second], keep=["v", "x*", "C(year)"], drop="*[T.200*", **options)
    assert table.to_frame().index[1:-1].tolist() == ["X", "x:z"]
    assert all(table.to_frame().loc["X"])


def test_no_number_reads_as_zero_and_nothing_is_made_up(panel):
    X = {"big": panel.x * 1e6, "huge": panel.z * 1e30, "tiny": panel.v * 1e-30, "copy": panel.x}
    with pytest.warns(DroppedColumnsWarning):
        model = fit(X, panel.y + panel.v, intercept=False)
    cells = compare(model, stars=None).to_frame()["(1)"]
    assert_allclose([float(cells[name]) for name in model.names[:3]], model.params[:3], rtol=0.01)
    assert cells["copy"] == "dropped"
    assert "R² (uncentred)" in cells
    assert "R²" not in cells


def test_names_stay_text_in_html_and_markdown(awkward):
    table, wanted = compare(awkward, drop="const"), [*AWKWARD[:-1], repr(AWKWARD[-1])]
    markdown = MarkdownIt().enable("table")
    for page in (table._repr_html_(), f"<div>{markdown.render(table.to_markdown())}</div>"):
        rows = [[cell.text for cell in row] for row in ElementTree.fromstring(page).iter("tr")]
        assert rows[1] == ["Dependent variable", "<i>$y_$"]
        assert [row[0] for row in rows[2:14:2]] == wanted


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_whatever_the_names(awkward, tmp_path):
    table = compare(awkward, awkward, names=["a_1", "50%"], below="ci").to_latex()
    page = r"\documentclass{article}\usepackage{booktabs}\begin{document}%s\end{document}"
    (tmp_path / "table.tex").write_text(page % table, encoding="utf-8")
    command = ["pdflatex", "-no-shell-escape", "-interaction=batchmode", "table.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_latex_has_no_command_from_a_name(awkward):
    table = compare(awkward).to_latex()
    assert r"\$\textbackslash{}oops\$ \& 5\% \#1 \{x\} \textasciitilde{}" in table
    assert "\n{[}a{]} & " in table


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "nope"}, "matches none of 'Intercept', 'x'"),
        ({"names": ["a", "b"]}, "one name for each of 1"),
        ({"labels": {"x": "z"}}, "need different labels"),
        ({"digits": -1}, "whole number"),
        ({"stars": [5]}, "between 0 and 1"),
        ({"below": "sd"}, "must be one of"),
        ({"statistics": ["r2"]}, "takes nobs"),
    ],
)
def test_bad_options(panel, options, message):
    with pytest.raises(ValueError, match=message):
        compare(fit_formula("y ~ x + z", panel), **options)


def test_only_fits_are_compared(panel):
    with pytest.raises(TypeError, match="got Series"):
        compare(panel.y)


def test_maketables_takes_fits(panel):
    maketables = pytest.importorskip("maketables")
    both = fit_formula("y + v ~ x", panel, cov="HC1")
    options = {"coef_fmt": "b:.4f ci90u:.4f", "model_stats": ["N", "se_type"]}
    cells = maketables.ETable([both, OLS(panel.y, panel.x).fit()], **options).df.droplevel(0)
    assert cells.columns.get_level_values(0).tolist() == ["y", "v", "y"]
    assert cells.loc["x"].iloc[1] == f"{both.params[1, 1]:.4f} {both.conf_int(0.1)[1, 1, 1]:.4f}"
    assert cells.loc["S.E. type"].tolist() == ["HC1", "HC1", "classical"]


def test_maketables_takes_a_fit_with_no_coefficients(panel):
    maketables = pytest.importorskip("maketables")
    panel = panel.assign(half=panel.x > panel.x.median())
    fits = [fit_formula(f"y ~ {terms} | half", panel) for terms in ("1", "x")]
    cells = maketables.ETable(fits, coef_fmt="b:.4f*").df.droplevel(0)
    assert cells.loc["x"].str.rstrip("*").tolist() == ["", f"{fits[1].params[0]:.4f}"]


def test_a_fit_of_one_target_has_maketables_hooks(panel):
    fit = fit_formula("y ~ x", panel)
    assert fit.__maketables_coef_table__.b.tolist() == fit.params.tolist()
    assert (fit.__maketables_depvar__, fit.__maketables_stat__("N")) == ("y", fit.nobs)
    assert not hasattr(fit_formula("y + v ~ x", panel), "__maketables_coef_table__")


def test_a_plot_has_a_row_for_each_term(awkward):
    axes = pyplot.subplots()[1]
    figure = awkward.plot_coef(drop="two*", alpha=0.2, ax=axes)
    figure.savefig(io.BytesIO())  # a name that was read as mathematics would fail here
    assert figure is axes.figure
    assert [text.get_text() for text in axes.get_yticklabels()] == AWKWARD[:-1]
    assert_allclose(axes.lines[0].get_xydata().T, [awkward.coef[0, :-1], axes.get_yticks()])
    limits = np.array(axes.collections[0].get_segments())[:, :, 0]
    assert_allclose(limits, awkward.conf_int(0.2)[0, 1:-1])


@pytest.mark.parametrize("keep", [None, "year", "i(year, treated, ref=base)", "year::*"])
@pytest.mark.parametrize("base", [2002, "2002-01-01"])
def test_an_event_study_is_drawn_by_level(panel, keep, base):
    years = np.unique(panel.year)
    if base != 2002:
        panel = panel.assign(year=pd.to_datetime(panel.year.astype(str)))
        years = dates.date2num(np.unique(panel.year))
    model = fit_formula("y ~ x + i(year, treated, ref=base)", panel)
    estimates, reference, _ = model.plot_coef(keep).axes[0].lines
    assert_allclose(estimates.get_xydata().T, [np.delete(years, 2), model.params[-5:]])
    assert_allclose(reference.get_xydata(), [[years[2], 0]])


def test_targets_share_a_plot_with_a_legend(panel):
    model = fit(panel[["x", "z"]], {"_y": panel.y, r"$\v$": panel.v})
    figure = model.plot_coef()
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in figure.axes[0].get_legend().texts] == ["_y", r"$\v$"]
    assert_allclose([line.get_xdata() for line in figure.axes[0].lines[:2]], model.coef)
