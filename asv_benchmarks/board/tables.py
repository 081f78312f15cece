"""The board's rows for tests by term, published tables and influence. Each includes its fits."""

import pandas
import statsmodels.api
import statsmodels.formula.api
from statsmodels.iolib.summary2 import summary_col

import fastols
from asv_benchmarks.board import peers
from asv_benchmarks.board.workloads import regression


def _after(fit, use):
    def prepare(X, y):
        frame = pandas.DataFrame(X).add_prefix("x")
        formula, frame = f"y ~ {' + '.join(frame)}", frame.assign(y=y)
        return lambda: (model := fit(formula, frame), use(model))[0], lambda model: model.params

    return prepare


def _by_statsmodels(formula, frame):
    return statsmodels.formula.api.ols(formula, frame).fit()


def _influence(kind):
    def prepare(X, y):
        A = peers.with_ones(X)
        return (
            lambda: (results := kind(y, A).fit(), results.get_influence().summary_frame())[0],
            lambda results: results.params,
        )

    return prepare


def board():
    uses = {
        "anova": (lambda fit: fit.anova(), lambda fit: statsmodels.api.stats.anova_lm(fit, typ=2)),
        "t_test": (lambda fit: fit.t_test("x0 = x1").pvalue,) * 2,
        "a LaTeX table": (
            lambda fit: fastols.compare(fit, fit, fit).to_latex(),
            lambda fit: summary_col([fit] * 3, stars=True).as_latex(),
        ),
    }
    for name, (ours, theirs) in uses.items():
        rivals = {"statsmodels": _after(_by_statsmodels, theirs)}
        for shape in [(100, 5), (100_000, 20)][: 1 + (name == "anova")]:
            yield regression(
                f"Formula and {name}", shape, _after(fastols.fit_formula, ours), rivals
            )
    rivals = {"statsmodels": _influence(statsmodels.api.OLS)}
    for shape in [(100, 5), (500, 10)]:
        yield regression("Influence measures", shape, _influence(fastols.OLS), rivals)
