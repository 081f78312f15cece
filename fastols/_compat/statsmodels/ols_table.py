"""The regression table of `RegressionResults`, with statsmodels' labels."""

from collections.abc import Iterator

import numpy as np

from ..._inputs.wording import one_line
from ..._results.regression_table import notes_on_errors
from ..._results.report import Grid, Report, Section
from .estimates import Estimates


def describe(results: Estimates, terms: Grid, target: str, title: str | None, slim: bool) -> Report:
    model = "OLS" if results.model._weights is None else "WLS"
    kind = "" if results.k_constant else " (uncentered)"
    f_pvalue = results.f_pvalue
    overall = [
        ["Dep. Variable:", one_line(target), f"R-squared{kind}:", f"{results.rsquared:.3f}"],
        ["Model:", model, f"Adj. R-squared{kind}:", f"{results.rsquared_adj:.3f}"],
        ["No. Observations:", f"{results.nobs:.0f}", "F-statistic:", f"{results.fvalue:.4g}"],
        ["Df Residuals:", f"{results.df_resid:.0f}", "Prob (F-statistic):", f"{f_pvalue:.3g}"],
        ["Df Model:", f"{results.df_model:.0f}", "Log-Likelihood:", f"{results.llf:.6g}"],
        ["Covariance Type:", results.cov_type, "AIC:", f"{results.aic:.6g}"],
        ["Method:", "Least Squares", "BIC:", f"{results.bic:.6g}"],
    ]
    grids = [Grid(overall), terms] + ([] if slim else [_diagnostics(results)])
    title = title or f"{model} Regression Results"
    return Report.of([Section(title, grids, list(_notes(results)))])


def _diagnostics(results: Estimates) -> Grid:
    from scipy import stats

    residuals = np.asarray(results.wresid)[results.model.weights > 0]
    with np.errstate(all="ignore"):
        residuals = residuals / np.abs(residuals).max()
        durbin_watson = np.square(np.diff(residuals)).sum() / np.square(residuals).sum()
        standard = (residuals - residuals.mean()) / residuals.std()
        squares = standard * standard
        skew, kurtosis = (squares * standard).mean(), (squares * squares).mean()
    jarque_bera = len(residuals) / 6 * (skew**2 + (kurtosis - 3) ** 2 / 4)
    omnibus = stats.normaltest(standard)[0] if len(residuals) >= 20 else np.nan
    # Both statistics are chi-square with 2 degrees of freedom.
    p_omnibus, p_jarque_bera = np.exp(-omnibus / 2), np.exp(-jarque_bera / 2)
    return Grid(
        [
            ["Omnibus:", f"{omnibus:.3f}", "Durbin-Watson:", f"{durbin_watson:.3f}"],
            ["Prob(Omnibus):", f"{p_omnibus:.3f}", "Jarque-Bera (JB):", f"{jarque_bera:.3f}"],
            ["Skew:", f"{skew:.3f}", "Prob(JB):", f"{p_jarque_bera:.3g}"],
            ["Kurtosis:", f"{kurtosis:.3f}", "Cond. No.", f"{results.condition_number:.3g}"],
        ]
    )


def _notes(results: Estimates) -> Iterator[str]:
    fit, names = results._fit, results.model.exog_names
    reason = results._overall[1] if results.cov_type != "nonrobust" and results.df_model else ""
    lacking = [name for name, error in zip(names, results._errors, strict=True) if np.isnan(error)]
    yield from notes_on_errors(fit, reason, lacking)
    if fit.dropped:
        yield f"The {len(names)} columns have rank {fit.rank}. This is the solution of least norm."
