"""What `get_influence` returns."""

from typing import Any

import numpy as np

from ..._engine.driver import regress
from ..._engine.memory import Array
from ..._inputs.problem import read
from ..._results.statistics import lazy
from .estimates import Estimates

_PINNED = 1e-12  # of 1 - leverage, below which the fit passes through a row
_CANCELLED = 1e-4  # the share of SSE that is left, below which a difference loses too many digits


class Influence:
    """How much each row sways a fit, under the names of statsmodels' `OLSInfluence`.

    Leaving a row out is a change of rank one, so every measure has a closed form.
    """

    def __init__(self, results: Estimates) -> None:
        self.results = results  # without pandas' labels
        self.resid, self.scale = results.resid, results.mse_resid
        self.nobs, self.k_vars = len(self.resid), int(results.rank)

    @property
    def endog(self) -> Array:
        return self.results.model.endog

    @property
    def exog(self) -> Array:
        return self.results.model.exog

    # Leverage and residuals

    @lazy
    def hat_matrix_diag(self) -> Array:
        model = self.results.model
        return self.results._fit.leverage(model._X, model._weights)

    @lazy
    def hat_diag_factor(self) -> Array:
        return self.hat_matrix_diag / self._rest

    @lazy
    def influence(self) -> Array:
        return self.resid * self.hat_diag_factor

    @lazy
    def resid_press(self) -> Array:
        return self.resid / self._rest

    @lazy
    def ess_press(self) -> float:
        return float(np.square(self.results.wresid / self._rest).sum())

    @lazy
    def resid_var(self) -> Array:
        return self.scale * self._rest / self.results.model.weights

    @lazy
    def resid_std(self) -> Array:
        return np.sqrt(self.resid_var)

    @lazy
    def resid_studentized_internal(self) -> Array:
        return self.get_resid_studentized_external()

    @property
    def resid_studentized(self) -> Array:
        return self.resid_studentized_internal

    @lazy
    def resid_studentized_external(self) -> Array:
        return self.resid_studentized_internal / np.sqrt(self._variance_ratio)

    def get_resid_studentized_external(self, sigma: Any = None) -> Array:
        sigma = self.results.sigma if sigma is None else sigma
        return self.results.wresid / sigma / np.sqrt(self._rest)

    # The fit without each row

    @lazy
    def sigma2_not_obsi(self) -> Array:
        return self.scale * self._variance_ratio

    @lazy
    def dfbeta(self) -> Array:
        return self._moves(self.results.wresid / self._rest)

    @lazy
    def dfbetas(self) -> Array:
        moves = self._moves(self.resid_studentized_external / np.sqrt(self._rest))
        moves /= np.sqrt(self.results.normalized_cov_params.diagonal())
        return moves

    @lazy
    def params_not_obsi(self) -> Array:
        return self.results.params - self.dfbeta

    @lazy
    def cov_ratio(self) -> Array:
        return self._variance_ratio**self.k_vars / self._rest

    @lazy
    def det_cov_params_not_obsi(self) -> Array:
        return self.cov_ratio * np.linalg.det(self.scale * self.results.normalized_cov_params)

    @lazy
    def cooks_distance(self) -> tuple[Array, Array]:
        """The distances, and their p-values."""
        from scipy.special import fdtrc

        return self._cooks, fdtrc(self.k_vars, self.results.df_resid, self._cooks)

    @lazy
    def dffits_internal(self) -> tuple[Array, float]:
        """The values, and their usual threshold."""
        return self._dffits(self.resid_studentized_internal)

    @lazy
    def dffits(self) -> tuple[Array, float]:
        return self._dffits(self.resid_studentized_external)

    # Reports

    def summary_frame(self) -> Any:
        import pandas

        data = self.results.model.data
        columns = {
            "cooks_d": self._cooks,
            "standard_resid": self.resid_studentized_internal,
            "hat_diag": self.hat_matrix_diag,
            "dffits_internal": self.dffits_internal[0],
            "student_resid": self.resid_studentized_external,
            "dffits": self.dffits[0],
        }
        names = [*(f"dfb_{name}" for name in data.xnames), *columns]
        table = np.column_stack([self.dfbetas, *columns.values()])
        return pandas.DataFrame(table, data.row_labels, names, copy=False)

    def summary_table(self, *arguments: Any, **options: Any) -> Any:
        return self._by_statsmodels("summary_table", *arguments, **options)

    def plot_influence(self, *arguments: Any, **options: Any) -> Any:
        return self._by_statsmodels("plot_influence", *arguments, **options)

    def plot_index(self, *arguments: Any, **options: Any) -> Any:
        return self._by_statsmodels("plot_index", *arguments, **options)

    def _by_statsmodels(self, method: str, /, *arguments: Any, **options: Any) -> Any:
        """Have statsmodels draw or lay out our measures."""
        from statsmodels.stats.outliers_influence import OLSInfluence

        both = type("Influence", (Influence, OLSInfluence), {})(self.results)
        return getattr(OLSInfluence, method)(both, *arguments, **options)

    # Plumbing

    @lazy
    def _rest(self) -> Array:
        rest = 1 - self.hat_matrix_diag
        return np.where(rest > _PINNED, rest, np.nan)

    @lazy
    def _cooks(self) -> Array:
        return self.dffits_internal[0] ** 2 / self.k_vars

    @lazy
    def _variance_ratio(self) -> Array:
        """The residual variance without each row, over that with it."""
        results, df = self.results, self.results.df_resid
        if df <= 1:
            return np.full(self.nobs, np.nan)
        left = 1 - self.resid_studentized_internal**2 / df
        ratio = left * df / (df - (results.model.weights > 0))
        # A gross outlier has nearly all of SSE. Few rows can, so each of those is left out in fact.
        for row in np.flatnonzero(left < _CANCELLED)[: 2 * self.k_vars + 2]:
            weights = np.array(results.model.weights)
            weights[row] = 0.0
            others = regress(read(self.exog, self.endog, weights)[0], False, with_sse=True)
            sigma = np.ldexp(np.sqrt(others.sse[0] / (df - 1)), others.exponent[-1])
            ratio[row] = (sigma / results.sigma) ** 2
        return ratio

    def _moves(self, steps: Array) -> Array:
        moves = self.results._pseudo_inverse()
        moves *= steps[:, None]
        return moves

    def _dffits(self, residuals: Array) -> tuple[Array, float]:
        threshold = 2 * np.sqrt(self.k_vars / self.results.nobs)
        return residuals * np.sqrt(self.hat_diag_factor), threshold
