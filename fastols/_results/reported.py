"""What a published table says of one regression, with the hooks that maketables reads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._engine.memory import Array
from .estimates import Estimates
from .statistics import limits, two_sided

# For each attribute of a fit that a table can show, its label and maketables' key.
STATISTICS = {
    "nobs": ("Observations", "N"),
    "n_clusters": ("Clusters", "n_clusters"),
    "rsquared": ("R²", "r2"),
    "rsquared_adj": ("Adjusted R²", "adj_r2"),
    "rsquared_within": ("Within R²", "r2_within"),
    "first_stage": ("First-stage F", "fstat_1st"),
    "fvalue": ("F", "fvalue"),
    "f_pvalue": ("P(>F)", "f_pvalue"),
    "sigma": ("Residual sd", "sigma"),
    "df_model": ("Model df", "df_model"),
    "df_resid": ("Residual df", "df_resid"),
    "llf": ("Log-likelihood", "ll"),
    "aic": ("AIC", "aic"),
    "bic": ("BIC", "bic"),
    "ridge": ("Ridge penalty", "ridge"),
}
USUAL = ("nobs", "rsquared", "rsquared_within", "first_stage", "ridge")


@dataclass(frozen=True, eq=False)
class Reported:
    """One target of a fit.

    It must not have both `params` and `pvalues`, or maketables would take it for statsmodels'.
    """

    fit: Any  # a `Fit`, or the results of `OLS`
    pick: int  # which of its targets
    target: str
    names: Sequence[str]
    coef: Array  # NaN if dropped
    errors: Array
    df: float  # infinite for the normal distribution
    kind: str  # of the errors, or "" if there are none

    def __repr__(self) -> str:
        return f"<Table column for {self.target!r}>"

    @property
    def absorbed(self) -> tuple[str, ...]:
        return getattr(self.fit, "absorbed", ())

    def errors_described(self, label: Callable[[str], str] = str) -> str:
        """Return a few words, such as "HC1" or "by firm, year"."""
        clusters = ", ".join(map(label, getattr(self.fit, "cluster_names", ())))
        return f"{self.kind} by {clusters}".removeprefix("clustered ") if clusters else self.kind

    def columns(self) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            t = self.coef / self.errors
        return {"b": self.coef, "se": self.errors, "t": t, "p": two_sided(t, self.df)}

    def statistic(self, name: str) -> Any:
        """Return a number, a tuple with one for each of some things, or None if there is none."""
        value = getattr(self.fit, name, None)
        if name == "first_stage":
            return tuple(float(stage.fvalue) for stage in (value or {}).values()) or None
        if name in ("n_clusters", "ridge") or value is None:
            return value or None
        value = float(value[self.pick] if np.ndim(value) else value)
        is_count = name in ("nobs", "df_model", "df_resid") and value.is_integer()
        return int(value) if is_count else None if math.isnan(value) else value

    @property
    def __maketables_coef_table__(self) -> Any:
        import pandas

        columns = self.columns()
        for level in (95, 90):
            lower, upper = limits(self.coef, self.errors, 1 - level / 100, self.df).T
            columns |= {f"ci{level}l": lower, f"ci{level}u": upper}
        table = pandas.DataFrame(columns, list(self.names))[~np.isnan(self.coef)]
        # maketables joins text to each column, which only formatting some value makes text.
        return table if len(table) else table.astype(object)

    @property
    def __maketables_depvar__(self) -> str:
        return self.target

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(self.absorbed) or None

    @property
    def __maketables_stat_labels__(self) -> dict[str, str]:
        return {key: label for label, key in map(STATISTICS.__getitem__, ("sigma", "ridge"))}

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return [STATISTICS[name][1] for name in USUAL if self.statistic(name) is not None]

    def __maketables_stat__(self, key: str) -> Any:
        if key == "se_type":
            return self.errors_described() or None
        names = (name for name, (_, own) in STATISTICS.items() if own == key)
        value = next(map(self.statistic, names), None)
        return min(value) if isinstance(value, tuple) else value


def kind_of_errors(cov_type: str, lags: int | None) -> str:
    kind = {"nonrobust": "classical", "cluster": "clustered"}.get(cov_type, cov_type)
    return kind if lags is None else f"{kind}({lags})"


def reported(fit: Estimates) -> list[Reported]:
    """Return what `Fit.to_list` does."""
    kind = "" if fit.ridge else kind_of_errors(fit.cov_type, fit.lags)
    coef = np.where(fit._kept[not fit.has_intercept :], np.atleast_2d(fit.params), np.nan)
    errors, df = np.atleast_2d(fit.bse), fit.df_inference
    return [
        Reported(fit, t, target, fit.names, coef[t], errors[t], df, kind)
        for t, target in enumerate(fit.target_names)
    ]
