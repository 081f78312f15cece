"""The attributes of `RegressionResults`."""

import sys
from functools import reduce
from typing import Any

import numpy as np

from ..._engine.driver import regress_summary
from ..._engine.memory import Array
from ..._engine.penalties.estimate import Goal, from_rows, prefers_rows
from ..._engine.rows.evaluate import Model, apply
from ..._engine.solve.least_norm import minimum_norm, projector
from ..._engine.solve.projections import projections
from ..._engine.solve.regression import Regression
from ..._engine.solve.spectrum import Root, feature_spectrum
from ..._engine.threads import cached_property
from ..._inputs.problem import read
from ..._results.covariance import Covariance
from ..._results.hypothesis import independent_rows, with_ones_unused
from ..._results.one_fit import Fit
from ..._results.statistics import Goodness, Sums, lazy, two_sided
from .observations import Observations


class Estimates(Goodness):
    """What follows from a fit and its kind of errors, each computed on first use."""

    model: Observations
    _fit: Fit  # through the origin, on the columns that the rank rule keeps
    cov_type: str
    cov_kwds: dict[str, Any]
    use_t: bool

    # Counts and sums of squares

    @property
    def nobs(self) -> float:
        return float(self._fit.nobs)

    @property
    def rank(self) -> float:
        return float(self._fit.rank)

    @cached_property
    def k_constant(self) -> int:
        """1 if the columns span a constant, even if none is one."""
        given = self.model._hasconst
        return int(self._with_intercept.rank == self.rank if given is None else given)

    @property
    def has_intercept(self) -> bool:
        return bool(self.k_constant)

    @property
    def df_inference(self) -> float:
        corrected = self.cov_kwds.get("df_correction") is not False
        return float(self._fit.df_inference) if corrected else self.df_resid

    @property
    def uncentered_tss(self) -> float:
        return self._fit.uncentered_tss

    @lazy
    def mse_model(self) -> float:
        return self.ess / (self.df_model or np.nan)

    @property
    def mse_resid(self) -> float:
        return self._fit.scale

    @property
    def scale(self) -> float:
        return self.cov_kwds.get("scale", self.mse_resid)

    @lazy
    def mse_total(self) -> float:
        return (self.ess + self.ssr) / (self.df_resid + self.df_model)

    @cached_property
    def eigenvals(self) -> Array:
        """The eigenvalues of X'WX, from the largest."""
        return feature_spectrum(self._fit._regression) ** 2

    @lazy
    def condition_number(self) -> float:
        singular = feature_spectrum(self._fit._regression)
        return singular[0] / singular[-1]

    # Coefficients

    @cached_property
    def params(self) -> Any:
        return self._by_column(self._params.copy())

    @cached_property
    def bse(self) -> Any:
        return self._by_column(self._errors.copy())

    @cached_property
    def tvalues(self) -> Any:
        return self._by_column(self._tvalues.copy())

    @cached_property
    def pvalues(self) -> Any:
        return self._by_column(two_sided(self._tvalues, self._df))

    @cached_property
    def normalized_cov_params(self) -> Any:
        """The pseudo-inverse of X'WX."""
        return self._by_column(self._covariance_of(None, self._with_scale(1.0)), square=True)

    # Rows

    @cached_property
    def fittedvalues(self) -> Any:
        return by_row(self._fit.predict(self.model._X), self.model._row_labels)

    @cached_property
    def resid(self) -> Any:
        return by_row(self._fit.residuals(self.model._X, self.model._y), self.model._row_labels)

    @cached_property
    def wresid(self) -> Any:
        return self.resid * np.sqrt(self.model.weights)

    @cached_property
    def resid_pearson(self) -> Array:
        sigma = np.sqrt(self.scale) if "scale" in self.cov_kwds else self.sigma
        return np.asarray(self.wresid) / sigma

    @cached_property
    def effects(self) -> Array:
        """Q'y, for a QR factorisation of the weighted columns. A dependent one has 0."""
        return np.ldexp(projections(self._fit._regression)[0], self._sums.exponent)

    # Plumbing

    def _pseudo_inverse(self) -> Array:
        """Return, for each row, how `params` move with its weighted target."""
        regression, model = self._fit._regression, self.model
        units = regression.exponent[: regression.summary.n_terms]
        plain, centred = np.ldexp(regression.whiteners(), -units)
        plain = plain[:, 1:] if self._projector is None else plain[:, 1:] @ self._projector
        shift = np.concatenate([self._fit._model.shift[: len(units)], np.zeros(model._n_cols)])
        rows = apply(Model(shift, plain.T @ centred), read(model._X, model=self._fit._schema)[0])
        if model._weights is not None:
            rows *= np.sqrt(model.weights)[:, None]
        return rows

    @property
    def _df(self) -> float:
        return self.df_inference if self.use_t else np.inf

    @cached_property
    def _with_intercept(self) -> Regression:
        return regress_summary(self._fit._regression.summary, True)

    @cached_property
    def _sums(self) -> Sums:
        sums = self._fit._sums
        if not self.k_constant:
            return sums
        return sums._replace(explained=np.maximum(sums.centred - sums.sse, 0.0))

    @cached_property
    def _projector(self) -> Array | None:
        """What turns the coefficients of the kept columns into those of least norm."""
        return projector(self._fit._regression) if self._fit._regression.has_dropped else None

    @cached_property
    def _params(self) -> Array:
        regression = self._fit._regression
        if regression.has_dropped:
            rows, goal = self.model._rows, Goal(intercept=False)
            if prefers_rows(rows, goal):
                return from_rows(rows, goal)[0].params[0, 1:]
        return minimum_norm(regression)[0][0, 1:]

    @cached_property
    def _covariance(self) -> Covariance:
        scale = self.cov_kwds.get("scale")
        return self._fit._covariance if scale is None else self._with_scale(scale)

    def _with_scale(self, scale: float) -> Covariance:
        in_summary_units = np.ldexp([float(scale)], -2 * self._sums.exponent)
        return Covariance(self._fit._regression, in_summary_units, None)

    @lazy
    def _errors(self) -> Array:
        if not self._fit._regression.has_dropped or np.isnan(self._covariance.scale[0]):
            return self._covariance.errors()[0, 1:]
        return np.sqrt(self._covariance_of(None, self._covariance).diagonal())

    @lazy
    def _tvalues(self) -> Array:
        return self._params / self._errors

    def _contrasts(self, matrix: Array | None) -> Array:
        """Return those of the kept terms for ``matrix @ params``, or for `params` if it is None."""
        factors = [factor for factor in (matrix, self._projector) if factor is not None]
        return with_ones_unused(reduce(np.matmul, factors))

    def _covariance_of(self, matrix: Array | None, covariance: Covariance) -> Array:
        with np.errstate(all="ignore"):
            if matrix is None and self._projector is None:
                return covariance.matrix()[0, 1:, 1:]
            return covariance.of(self._contrasts(matrix))[0]

    def _wald(self, contrasts: Array, gaps: Array) -> tuple[float, str]:
        if len(contrasts) == 0:
            return np.nan, "there is nothing to test"
        with np.errstate(all="ignore"):
            fvalues, note = self._covariance.wald(contrasts, gaps[None])
        return float(fvalues[0]), note

    @cached_property
    def _overall(self) -> tuple[float, str]:
        """The Wald test that the fitted values are all the same or, with no constant, all zero."""
        regression = self._with_intercept if self.k_constant else self._fit._regression
        root = Root.of(regression)
        contrasts = np.ldexp(root.features, root.exponent[:-1])
        contrasts = with_ones_unused(contrasts[contrasts.any(axis=1)])
        contrasts = contrasts[independent_rows(contrasts)]
        return self._wald(contrasts, contrasts[:, 1:] @ self._fit.coef)

    def _fvalue(self) -> float:
        return super()._fvalue() if self.cov_type == "nonrobust" else self._overall[0]

    def _by_column(self, values: Array, square: bool = False) -> Any:
        model = self.model
        if model._row_labels is None:
            return values
        pandas = sys.modules["pandas"]
        labels = model.exog_names if model._column_labels is None else model._column_labels
        if values.ndim == 1:
            return pandas.Series(values, labels, copy=False)
        return pandas.DataFrame(values, labels, labels if square else None)


def by_row(values: Array, labels: Any) -> Any:
    return values if labels is None else sys.modules["pandas"].Series(values, labels, copy=False)
