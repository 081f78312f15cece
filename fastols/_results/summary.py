"""The regression table of a `Fit`, as a report and as a frame."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .frame import build_frame
from .report import Report, Section, name_some, one_line

if TYPE_CHECKING:
    from .fit import Fit

_STYLES = (".6g", ".6g", ".4g", ".3g", ".6g", ".6g")


def _columns(fit: "Fit", alpha: float) -> dict[str, Any]:
    intervals = fit.conf_int(alpha)
    return {
        "coef": fit.params,
        "std_err": fit.bse,
        "t": fit.tvalues,
        "p": fit.pvalues,
        "lower": intervals[..., 0],
        "upper": intervals[..., 1],
    }


def to_frame(fit: "Fit", alpha: float, backend: str) -> Any:
    names, targets = np.array(fit.names, object), np.array(fit.target_names, object)
    index = {"target": targets.repeat(len(names))} if len(targets) > 1 else {}
    columns = {name: values.flatten() for name, values in _columns(fit, alpha).items()}
    return build_frame(index | {"term": np.tile(names, len(targets))}, columns, backend)


def describe(fit: "Fit", alpha: float) -> Report:
    """Return one section for each target."""
    table = np.stack(list(_columns(fit, alpha).values()), axis=-1)
    picks: Sequence[Any] = range(len(table)) if table.ndim == 3 else [()]
    heading = ["", "coef", "std err", "t", "P(>|t|)", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]

    def section(target: str, pick: Any) -> Section:
        rows = zip(fit.names, table[pick].tolist(), strict=True)
        terms = [[one_line(name), *map(format, values, _STYLES)] for name, values in rows]
        title = f"Least squares fit of {one_line(target)}"
        return Section(title, _overall(fit, pick), [heading, *terms], list(_notes(fit, pick)))

    return Report.of(list(map(section, fit.target_names, picks)))


def _overall(fit: "Fit", pick: Any) -> list[list[str]]:
    def of(statistic: Any, style: str = ".6g") -> str:
        return format(statistic[pick], style)

    kind = "" if fit.has_intercept else " (uncentred)"
    return [
        ["Observations", f"{fit.nobs:,.12g}", f"R-squared{kind}", of(fit.rsquared, ".4f")],
        ["Model df", f"{fit.df_model:,}", f"Adjusted R-squared{kind}", of(fit.rsquared_adj, ".4f")],
        ["Residual df", f"{fit.df_resid:,.12g}", "F statistic", of(fit.fvalue)],
        ["SSE", of(fit.ssr), "P(>F)", of(fit.f_pvalue, ".3g")],
        ["SST", of(fit.centered_tss), "Residual sd", of(fit.sigma)],
        ["MSE (SSE/n)", of(fit.mse), "Log-likelihood", of(fit.llf)],
        ["Correct digits", f"{np.floor(fit.digits[pick]):.0f}", "AIC", of(fit.aic)],
        ["Standard errors", fit.cov_type, "BIC", of(fit.bic)],
    ]


def _notes(fit: "Fit", pick: Any) -> Iterator[str]:
    if fit.n_clusters:
        counts = " and ".join(f"{count:,}" for count in fit.n_clusters)
        yield f"There are {counts} clusters, so t and F have {fit.df_inference:,} df."
    if fit.lags is not None:
        yield f"Newey-West errors, with {fit.lags:,} lag(s)."
    if fit._overall and np.isnan(fit.fvalue[pick]):
        yield f"F is NaN, because {fit._overall.note}."
    lacking = np.array(fit.names, object)[
        np.isnan(fit.bse[pick]) & fit._kept[not fit.has_intercept :]
    ].tolist()
    if fit._robust and lacking and fit.df_resid > 0:
        cause = (
            f"they rest on {fit._robust.n_pinned:,} row(s) of leverage 1"
            if fit._robust.n_pinned
            else "their robust variance is zero or negative"
        )
        yield f"No standard error, because {cause}: {name_some(lacking)}."
    if fit.dropped:
        yield f"Dropped, as dependent on earlier terms: {name_some(fit.dropped)}."
    if fit.n_missing:
        yield f"Left out {fit.n_missing:,} row(s) with a missing value."
