"""The regression table of a `Fit`, as a report and as a frame."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._inputs.wording import listed, one_line
from .estimates import Estimates
from .frame import build_frame
from .report import Grid, Report, Section

_STYLES = (".6g", ".6g", ".4g", ".3g", ".6g", ".6g")


def term_columns(fit: Estimates, alpha: float) -> dict[str, Any]:
    intervals = fit.conf_int(alpha)
    return {
        "coef": fit.params,
        "std_err": fit.bse,
        "t": fit.tvalues,
        "p": fit.pvalues,
        "lower": intervals[..., 0],
        "upper": intervals[..., 1],
    }


def to_frame(fit: Estimates, alpha: float, backend: str) -> Any:
    names, targets = np.array(fit.names, object), np.array(fit.target_names, object)
    index = {"target": targets.repeat(len(names))} if len(targets) > 1 else {}
    columns = [(name, values.flatten()) for name, values in term_columns(fit, alpha).items()]
    return build_frame(index | {"term": np.tile(names, len(targets))}, columns, backend)


def describe(fit: Estimates, alpha: float) -> Report:
    """Return one section for each target."""
    table = np.stack(list(term_columns(fit, alpha).values()), axis=-1)
    picks: Sequence[Any] = range(len(table)) if table.ndim == 3 else [()]

    def section(target: str, pick: Any) -> Section:
        grids = [Grid(_overall(fit, pick)), term_grid(fit.names, table[pick], alpha, "t")]
        method = "Two-stage least" if fit._extras.instruments else "Least"
        return Section(f"{method} squares fit of {one_line(target)}", grids, list(notes(fit, pick)))

    return Report.of(list(map(section, fit.target_names, picks)))


def term_grid(names: Sequence[str], table: Any, alpha: float, letter: str) -> Grid:
    """Lay out each term's coefficient, error, statistic, p-value and interval."""
    limits = f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"
    rows = zip(names, table.tolist(), strict=True)
    terms = [[one_line(name), *map(format, values, _STYLES)] for name, values in rows]
    return Grid([["", "coef", "std err", letter, f"P>|{letter}|", *limits], *terms], headed=True)


def _overall(fit: Estimates, pick: Any) -> list[list[str]]:
    def of(statistic: Any, style: str = ".6g") -> str:
        return format(statistic[pick], style)

    kind = "" if fit.has_intercept or fit.absorbed else " (uncentred)"
    df_model = f"{fit.df_model:,.6g}" if fit.ridge else f"{fit.df_model:,}"
    df_resid = f"{fit.df_resid:,.{7 if fit.ridge else 12}g}"
    rows = [
        ["Observations", f"{fit.nobs:,.12g}", f"R-squared{kind}", of(fit.rsquared, ".4f")],
        ["Model df", df_model, f"Adjusted R-squared{kind}", of(fit.rsquared_adj, ".4f")],
        ["Residual df", df_resid, "F statistic", of(fit.fvalue)],
        ["SSE", of(fit.ssr), "P(>F)", of(fit.f_pvalue, ".3g")],
        ["SST", of(fit.centered_tss), "Residual sd", of(fit.sigma)],
        ["MSE (SSE/n)", of(fit.mse), "Log-likelihood", of(fit.llf)],
        ["Correct digits", f"{np.floor(fit.digits[pick]):.0f}", "AIC", of(fit.aic)],
        ["Standard errors", "none" if fit.ridge else fit.cov_type, "BIC", of(fit.bic)],
    ]
    if fit.absorbed:
        rank = f"{fit._n_absorbed:,}"
        rows.insert(1, ["Absorbed df", rank, "Within R-squared", of(fit.rsquared_within, ".4f")])
    return rows


def notes(fit: Estimates, pick: Any) -> Iterator[str]:
    reason = fit._overall.note if fit._overall and np.isnan(fit.fvalue[pick]) else ""
    lacking = np.isnan(fit.bse[pick]) & fit._kept[not fit.has_intercept :]
    yield from notes_on_errors(fit, reason, list(itertools.compress(fit.names, lacking)))
    if instruments := fit._extras.instruments:
        yield from instruments.notes(fit.first_stage or {}, pick)
    if fit.ridge:
        yield f"The ridge penalty of {fit.ridge:g} biases the coefficients, so they have no errors."
    if effects := fit._extras.effects:
        named = zip(effects.names, effects.n_levels, strict=True)
        yield f"Absorbed: {', '.join(f'{one_line(name)} ({n:,} levels)' for name, n in named)}."
    if fit.n_singletons:
        yield f"Left out {fit.n_singletons:,} row(s) that were alone in a level."
    if fit.dropped:
        others = "the effects or earlier terms" if fit.absorbed else "earlier terms"
        yield f"Dropped, as dependent on {others}: {listed(fit.dropped, one_line)}."
    if fit.n_missing:
        yield f"Left out {fit.n_missing:,} row(s) with a missing value."


def notes_on_errors(fit: Estimates, reason: str, lacking: Sequence[str]) -> Iterator[str]:
    """Describe any robust errors, with the `reason` why F is NaN and the terms that have none."""
    if fit.n_clusters:
        counts = " and ".join(f"{count:,}" for count in fit.n_clusters)
        yield f"There are {counts} {'periods' if fit.cov_type == 'DK' else 'clusters'}."
    if fit.lags is not None:
        yield f"The errors allow for {fit.lags:,} lag(s)."
    if reason:
        yield f"F is NaN, because {reason}."
    if fit._robust and lacking and fit.df_resid > 0:
        if fit._robust.n_pinned and fit.cov_type == "CR3":
            cause = f"they cannot be estimated without one of {fit._robust.n_pinned:,} cluster(s)"
        elif fit._robust.n_pinned:
            cause = f"they rest on {fit._robust.n_pinned:,} row(s) of leverage 1"
        else:
            cause = "their robust variance is zero or negative"
        yield f"No standard error, because {cause}: {listed(lacking, one_line)}."
