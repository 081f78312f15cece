"""`OLS` and `WLS`."""

import warnings
from typing import Any, Literal, Self

import numpy as np

from ..._api.warning import DroppedColumnsWarning
from ..._engine.driver import regress
from ..._engine.memory import Array
from ..._inputs.schema import Schema
from ..._inputs.table import Data
from ..._results.one_fit import Fit
from .observations import Observations
from .results import RegressionResults


class WLS(Observations):
    """Weighted least squares, in place of ``statsmodels.api.WLS``. No intercept is added.

    Parameters
    ----------
    endog : array-like of shape (n,)
        The target.
    exog : array-like or frame of shape (n, p)
        The features, with a column of ones if there is to be an intercept.
    weights : array-like of shape (n,) or a scalar
        The inverse of each row's variance, up to a common factor.
    missing : {"none", "drop", "raise"}
        Whether rows with a gap raise when the model is fitted, are left out, or raise at once.
    hasconst : bool, optional
        Whether `exog` spans a constant, which centres R² and F. By default that is detected.

    Examples
    --------
    >>> import fastols
    >>> WLS([3, 5, 8, 9], fastols.add_constant([1, 2, 3, 4]), weights=[1, 1, 0, 1]).fit().params
    array([1., 2.])
    """

    __module__ = "fastols"

    @classmethod
    def from_formula(cls, formula: str, data: Data, subset: Data = None, **options: Any) -> Self:
        """Return a model from a formula.

        Parameters
        ----------
        formula, data, subset, **options
            As in `ols` or `wls`.

        Returns
        -------
        OLS or WLS
        """
        from ..._api.formula import caller_namespace
        from .from_formula import from_formula

        if cls is OLS and options.get("weights") is not None:
            raise TypeError("`OLS` takes no weights. Use `wls`.")
        return from_formula(cls, caller_namespace(), formula, data, subset, **options)

    def fit(
        self,
        method: Literal["pinv", "qr"] = "pinv",
        cov_type: str = "nonrobust",
        cov_kwds: dict[str, Any] | None = None,
        use_t: bool | None = None,
    ) -> RegressionResults:
        """Fit the model.

        Parameters
        ----------
        method : {"pinv", "qr"}
            Both give the solution of least norm.
        cov_type : str
            "nonrobust", "fixed scale", "HC0" to "HC3", "HAC", "hac-groupsum", "cluster",
            "cluster-crv3" or "cluster-jk".
        cov_kwds : dict, optional
            For "fixed scale", `scale`. For "HAC", `maxlags`, `kernel` ("bartlett" or "uniform")
            and `use_correction`. For "hac-groupsum", also `time` and `df_correction`. For
            clusters, `groups`, `use_correction` and `df_correction`.
        use_t : bool, optional
            Whether tests use Student's t rather than the normal. By default only classical ones do.

        Returns
        -------
        RegressionResults
        """
        if method not in ("pinv", "qr"):
            raise ValueError(f'`method` must be "pinv" or "qr"; got {method!r}.')
        fit = self._solve()
        if fit._regression.has_dropped:
            warnings.warn(
                f"`exog` has rank {fit.rank} but {self._n_cols} columns, so `params` is "
                "the solution of least norm.",
                DroppedColumnsWarning,
                stacklevel=2,
            )
        return RegressionResults._of(self, fit, cov_type, cov_kwds or {}, use_t)

    def predict(self, params: Data, exog: Data = None) -> Array:
        """Return ``exog @ params``.

        Parameters
        ----------
        params : array-like of shape (p,)
        exog : array-like of shape (m, p), optional
            The default is the model's own rows.

        Returns
        -------
        ndarray of shape (m,)
        """
        return np.dot(self.exog if exog is None else exog, params)

    @property
    def rank(self) -> int:
        return int(self._classical.rank)

    @property
    def df_model(self) -> float:
        return self._classical.df_model

    @property
    def df_resid(self) -> float:
        return self._classical.df_resid

    @property
    def pinv_wexog(self) -> Array:
        """The pseudo-inverse of `wexog`."""
        return self._classical._pseudo_inverse().T

    @property
    def _classical(self) -> RegressionResults:
        return RegressionResults._of(self, self._solve(), "nonrobust", {}, None)

    def _solve(self) -> Fit:
        regression = regress(self._rows, False, with_sse=True)
        regression.check_range()
        return Fit(regression, Schema(self._n_cols, None, (), None))


class OLS(WLS):
    """Ordinary least squares, in place of ``statsmodels.api.OLS``. No intercept is added.

    Parameters
    ----------
    endog, exog, missing, hasconst
        As in `WLS`.

    Examples
    --------
    >>> import fastols
    >>> OLS([3, 5, 8, 9], fastols.add_constant([1, 2, 3, 4])).fit().params
    array([1. , 2.1])
    """

    __module__ = "fastols"

    def __init__(
        self,
        endog: Data,
        exog: Data,
        missing: Literal["none", "drop", "raise"] = "none",
        hasconst: bool | None = None,
    ) -> None:
        super().__init__(endog, exog, 1.0, missing, hasconst)
