"""The results of `t_test`, `f_test`, `wald_test` and `get_prediction`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._engine.memory import Array
from ..._results.regression_table import term_grid
from ..._results.report import Grid, Report, Section
from ..._results.statistics import limits, two_sided


def wald_with(cov_p: Any, matrix: Array, gaps: Array) -> tuple[float, str]:
    """Return F for a covariance that the caller gave, and why it is NaN if it is."""
    cov_p, size = np.asarray(cov_p, float), matrix.shape[1]
    if cov_p.shape != (size, size):
        raise ValueError(f"`cov_p` must have shape {(size, size)}; got {cov_p.shape}.")
    used = matrix.any(axis=0)  # the others may have no error
    covariance = matrix[:, used] @ cov_p[np.ix_(used, used)] @ matrix[:, used].T
    with np.errstate(all="ignore"):
        errors = np.sqrt(covariance.diagonal())
        values, vectors = np.linalg.eigh(np.nan_to_num(covariance / np.outer(errors, errors)))
    if not (len(gaps) and np.isfinite(covariance).all() and values[0] > 1e-14):
        return np.nan, "`cov_p` is singular for these restrictions"
    return float(np.mean((gaps / errors @ vectors) ** 2 / values)), ""


@dataclass(repr=False)
class TTest:
    """A test of each of some linear combinations of the coefficients."""

    effect: Array
    sd: Array
    tvalue: Array
    df_denom: float
    distribution: str  # "t" or "norm"

    @property
    def statistic(self) -> Array:
        return self.tvalue

    @property
    def pvalue(self) -> Any:
        return np.squeeze(two_sided(self.tvalue, self._df))

    def conf_int(self, alpha: float = 0.05) -> Array:
        return limits(self.effect, self.sd.ravel(), alpha, self._df)

    def summary(self, xname: Any = None, alpha: float = 0.05, title: str | None = None) -> Report:
        return Report.of([Section(title or "Test for Constraints", [self.grid(xname, alpha)], [])])

    def summary_frame(self, xname: Any = None, alpha: float = 0.05) -> Any:
        import pandas

        letter = self._letter
        titles = ["coef", "std err", letter, f"P>|{letter}|", "Conf. Int. Low", "Conf. Int. Upp."]
        return pandas.DataFrame(self._table(alpha), self._names(xname), titles)

    def grid(self, xname: Any, alpha: float) -> Grid:
        return term_grid(self._names(xname), self._table(alpha), alpha, self._letter)

    def __repr__(self) -> str:
        return str(self.summary())

    @property
    def _df(self) -> float:
        return self.df_denom if self.distribution == "t" else np.inf

    @property
    def _letter(self) -> str:
        return "t" if self.distribution == "t" else "z"

    def _names(self, xname: Any) -> list[str]:
        if xname is None:
            return [f"c{j}" for j in range(len(self.effect))]
        names = list(map(str, xname))
        if len(names) != len(self.effect):
            raise ValueError(f"`xname` must have {len(self.effect)} names; got {len(names)}.")
        return names

    def _table(self, alpha: float) -> Array:
        columns = (self.effect, self.sd, self.tvalue, self.pvalue)
        return np.column_stack([*map(np.ravel, columns), self.conf_int(alpha)])


@dataclass(repr=False)
class JointTest:
    """A test of some restrictions together."""

    fvalue: float
    df_num: float
    df_denom: float  # as in statsmodels, that of a chi-square test is the number of restrictions
    distribution: str  # "F" or "chi2"

    @property
    def statistic(self) -> float:
        return self.fvalue if self.distribution == "F" else self.fvalue * self.df_num

    @property
    def pvalue(self) -> Any:
        from scipy.special import chdtrc, fdtrc

        if self.distribution == "F":
            return fdtrc(self.df_num, self.df_denom, self.fvalue)
        return chdtrc(self.df_num, self.statistic)

    def summary(self) -> str:
        degrees = f"df_denom={self.df_denom:g}, df_num={self.df_num:g}"
        return f"<{self.distribution} test: statistic={self.statistic}, p={self.pvalue}, {degrees}>"

    __repr__ = summary


@dataclass
class Prediction:
    """Predicted means, with their errors and those of new observations."""

    predicted_mean: Array
    se_mean: Array
    var_resid: Any
    df: float  # infinite for the normal distribution
    row_labels: Any

    @property
    def predicted(self) -> Array:
        return self.predicted_mean

    @property
    def se(self) -> Array:
        return self.se_mean

    @property
    def var_pred_mean(self) -> Array:
        return self.se_mean**2

    @property
    def se_obs(self) -> Array:
        return np.hypot(self.se_mean, np.sqrt(self.var_resid))

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        return limits(self.predicted_mean, self.se_obs if obs else self.se_mean, alpha, self.df)

    def summary_frame(self, alpha: float = 0.05) -> Any:
        import pandas

        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        columns["mean_ci_lower"], columns["mean_ci_upper"] = self.conf_int(False, alpha).T
        columns["obs_ci_lower"], columns["obs_ci_upper"] = self.conf_int(True, alpha).T
        table = np.column_stack(list(columns.values()))
        return pandas.DataFrame(table, self.row_labels, list(columns))
