"""The regression table, as text."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from .fit import Fit


class Report(str):
    """Text that a prompt or a notebook shows as it would be printed."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def describe(fit: "Fit", alpha: float) -> Report:
    """Return one table for each target."""
    intervals = fit.conf_int(alpha)
    picks: Sequence[Any] = range(len(intervals)) if intervals.ndim == 3 else [()]
    tables = (
        _table(fit, name, pick, intervals[pick], alpha)
        for name, pick in zip(fit.target_names, picks, strict=True)
    )
    return Report("\n\n".join("\n".join(table) for table in tables))


def _table(fit: "Fit", target: str, pick: Any, intervals: Any, alpha: float) -> Iterator[str]:
    def of(statistic: Any, style: str = ".6g") -> str:
        return format(statistic[pick], style)

    kind = "" if fit.has_intercept else " (uncentred)"
    overall = [
        ["Observations", f"{fit.nobs:,.12g}", f"R-squared{kind}", of(fit.rsquared, ".4f")],
        ["Model df", f"{fit.df_model:,}", f"Adjusted R-squared{kind}", of(fit.rsquared_adj, ".4f")],
        ["Residual df", f"{fit.df_resid:,.12g}", "F statistic", of(fit.fvalue)],
        ["SSE", of(fit.ssr), "P(>F)", of(fit.f_pvalue, ".3g")],
        ["SST", of(fit.centered_tss), "Residual sd", of(fit.sigma)],
        ["MSE (SSE/n)", of(fit.mse), "Correct digits", f"{np.floor(fit.digits[pick]):.0f}"],
    ]
    terms = [["", "coef", "std err", "t", "P(>|t|)", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]]
    columns = (fit.params[pick], fit.bse[pick], fit.tvalues[pick], fit.pvalues[pick], *intervals.T)
    for name, *values in zip(fit.names, *columns, strict=True):
        terms.append(
            [_one_line(name), *map(format, values, (".6g", ".6g", ".4g", ".3g", ".6g", ".6g"))]
        )

    head, body = _aligned(overall, "<><>"), _aligned(terms, "<>>>>>>")
    rule = "-" * max(len(head[0]), len(body[0]))
    yield from [f"Least squares fit of {_one_line(target)}", rule, *head, rule, *body, rule]
    if fit.dropped:
        yield f"Dropped, as dependent on earlier terms: {name_some(fit.dropped)}."
    if fit.n_missing:
        yield f"Left out {fit.n_missing:,} row(s) with a missing value."


def name_some(names: Sequence[str], most: int = 20) -> str:
    """Return a list of names that stays readable however long it is."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(_one_line, names[:most])) + rest


def _one_line(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _aligned(table: list[list[str]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "   ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        )
        for row in table
    ]
