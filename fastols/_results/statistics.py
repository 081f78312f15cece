"""The statistics that follow from a few sums, written once for one fit and for many."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from .._engine.inference.tails import are_many, f_tails
from .._engine.memory import Array
from .._engine.threads import cached_property
from .._inputs.schema import Schema

PerFit = Any  # a float for one fit of a 1-D y, and otherwise an array

_T = TypeVar("_T")


def lazy(compute: Callable[[Any], _T]) -> "functools.cached_property[_T]":
    """Compute a statistic once, on first use. Where it is undefined it is NaN, with no warning."""

    @functools.wraps(compute)
    def frozen(self: Any) -> _T:
        with np.errstate(all="ignore"):
            value = compute(self)
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        return value

    return cached_property(frozen)


def critical_value(alpha: float, df: Any) -> Any:
    """Return how many standard errors a ``1 - alpha`` interval reaches to each side."""
    from scipy.special import stdtrit

    if not 0 < alpha < 1:
        raise ValueError(
            f"`alpha` must be between 0 and 1, such as 0.05 for 95% intervals; got {alpha}."
        )
    if np.size(df) == 1:
        return -stdtrit(df, alpha / 2)
    distinct, places = np.unique(df, return_inverse=True)  # quantiles are slow
    return -stdtrit(distinct, alpha / 2)[places].reshape(np.shape(df))


def limits(centre: Any, error: Any, alpha: float, df: Any) -> Array:
    """Return ``1 - alpha`` intervals on a new last axis. An infinite `df` stands for the normal."""
    margin = critical_value(alpha, df) * error
    return np.stack([centre - margin, centre + margin], axis=-1)


def two_sided(tvalues: Any, df: Any) -> Any:
    """Return the p-values of t statistics. An infinite `df` stands for the normal."""
    if are_many(tvalues, df):
        with np.errstate(over="ignore"):
            return f_tails(1, df, np.square(tvalues))
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(tvalues))


def term_names(schema: Schema, has_intercept: bool) -> tuple[str, ...]:
    """Return the name of any intercept, which is patsy's for a formula, and of each feature."""
    constant = "Intercept" if schema.design else "const"
    return (constant,) * has_intercept + schema.feature_names


def per_term(values: Any) -> Any:
    """Give values for each fit a last axis, so that they broadcast against `params`."""
    return np.asarray(values)[..., None]


class Sums(NamedTuple):
    """What the goodness of a fit follows from. Squares are in a unit in which none overflows."""

    sse: PerFit
    explained: PerFit  # the total that R² uses, less SSE
    centred: PerFit  # SST
    exponent: PerFit  # of two, in the unit of the target times the root weights
    log_weights: PerFit  # the sum of their logarithms, if they are precisions


class Goodness(abc.ABC):
    """The goodness of a fit."""

    has_intercept: Any
    nobs: Any
    rank: Any
    ridge: Any = 0.0
    _n_absorbed: Any = 0  # parameters, among which is the constant
    _decay: Any = 1.0  # Σλ² / Σλ, for rows whose weights have decayed by factors λ

    @property
    @abc.abstractmethod
    def _sums(self) -> Sums: ...

    @property
    def df_effective(self) -> Any:
        """The trace of the hat matrix: `rank`, with any absorbed effects, or less for `ridge`."""
        return self.rank

    @property
    def df_model(self) -> Any:
        """`df_effective`, not counting the intercept or absorbed effects."""
        return self.df_effective - self.has_intercept - self._n_absorbed

    @property
    def df_resid(self) -> Any:
        """`nobs` less `df_effective`, and at least 0. Rows that decay by λ count (Σλ)² / Σλ²."""
        excess = self._n_effective - self.df_effective
        return np.maximum(excess, 0) if isinstance(excess, np.ndarray) else max(excess, 0)

    @property
    def df_inference(self) -> Any:
        """The degrees of freedom of t and F: `df_resid`, for classical errors."""
        return self.df_resid

    @lazy
    def ssr(self) -> PerFit:
        """SSE: the weighted sum of squared residuals."""
        return self._in_units(self._sums.sse)

    @lazy
    def ess(self) -> PerFit:
        """The explained sum of squares: the total that `rsquared` uses, less SSE."""
        return self._in_units(self._sums.explained)

    @lazy
    def centered_tss(self) -> PerFit:
        """SST: the weighted sum of squares of y about its mean."""
        return self._in_units(self._sums.centred)

    @lazy
    def mse(self) -> PerFit:
        """SSE / `nobs`."""
        return self._in_units(self._sums.sse / self.nobs)

    @lazy
    def scale(self) -> PerFit:
        """The unbiased estimate of the residual variance: without decay, SSE / `df_resid`."""
        return self._in_units(self._scale / self._decay)

    @lazy
    def sigma(self) -> PerFit:
        """The residual standard deviation: the root of `scale`."""
        return np.ldexp(np.sqrt(self._scale / self._decay), self._sums.exponent)

    @lazy
    def rsquared(self) -> PerFit:
        """R²: 1 - SSE / SST. Without an intercept it uses `uncentered_tss`."""
        return self._sums.explained / (self._sums.explained + self._sums.sse)

    @lazy
    def rsquared_adj(self) -> PerFit:
        """R², adjusted for the degrees of freedom."""
        total = self._sums.explained + self._sums.sse
        is_centred = self.has_intercept or self._n_absorbed > 0
        return 1 - self._scale * (self._n_effective - is_centred) / total

    @lazy
    def fvalue(self) -> PerFit:
        """The F statistic against the model with no features."""
        return self._fvalue()

    @lazy
    def f_pvalue(self) -> PerFit:
        """The p-value of `fvalue`."""
        if are_many(self.fvalue, self.df_inference) and np.ndim(self.df_model) == 0:
            return f_tails(self.df_model, self.df_inference, self.fvalue)
        from scipy.special import fdtrc

        return fdtrc(self.df_model, self.df_inference, self.fvalue)

    @lazy
    def llf(self) -> PerFit:
        """The log-likelihood, for independent normal errors."""
        log_mse = np.log(self._sums.sse / self.nobs) + self._sums.exponent * math.log(4)
        return (self._sums.log_weights - self.nobs * (log_mse + math.log(2 * math.pi) + 1)) / 2

    @lazy
    def aic(self) -> PerFit:
        """Akaike's information criterion. It counts `df_effective` parameters, not the variance."""
        return 2 * self.df_effective - 2 * self.llf

    @lazy
    def bic(self) -> PerFit:
        """The Bayesian information criterion, with the same count."""
        return np.log(self.nobs) * self.df_effective - 2 * self.llf

    @property
    def _n_effective(self) -> Any:
        decay = self._decay
        return self.nobs if type(decay) is float and decay == 1 else self.nobs / decay  # or an int

    @lazy
    def _scale(self) -> PerFit:
        """What the inverse Gram matrix is multiplied by, for the covariance."""
        return self._sums.sse / _if_positive(self.df_resid)

    def _in_units(self, squares: PerFit) -> PerFit:
        return np.ldexp(squares, 2 * self._sums.exponent)

    def _fvalue(self) -> PerFit:
        df = math.nan if self.ridge else _if_positive(self.df_model)
        return self._explained_by_features() / df / self._scale

    def _explained_by_features(self) -> PerFit:
        return self._sums.explained


class Statistics(Goodness):
    """The goodness of an immutable fit, and inference on its coefficients."""

    @property
    @abc.abstractmethod
    def bse(self) -> Array: ...

    @property
    @abc.abstractmethod
    def _coefficients(self) -> Array:
        """Those of ``[1, X]``, on the last axis."""

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} is immutable, so `{name}` cannot be set.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"A {type(self).__name__} is immutable, so `{name}` cannot be deleted."
        )

    @property
    def coef(self) -> Array:
        """The features' coefficients, on a last axis of length p."""
        return self._coefficients[..., 1:]

    @property
    def intercept(self) -> PerFit:
        """The intercept, which is 0 if there is none."""
        return self._coefficients.T[0].T

    @property
    def params(self) -> Array:
        """The intercept, if there is one, followed by `coef`."""
        return self._coefficients[..., not self.has_intercept :]

    @lazy
    def tvalues(self) -> Array:
        """`params` / `bse`."""
        return self.params / self.bse

    @lazy
    def pvalues(self) -> Array:
        """The two-sided p-value of each of `tvalues`."""
        return two_sided(self.tvalues, per_term(self.df_inference))

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the confidence interval of each of `params`.

        Parameters
        ----------
        alpha : float
            The chance that an interval misses.

        Returns
        -------
        ndarray
            Shaped as `params`, with a last axis for the lower and the upper limit.
        """
        return limits(self.params, self.bse, alpha, per_term(self.df_inference))


def _if_positive(count: Any) -> Any:
    if isinstance(count, np.ndarray):
        return np.where(count > 0, count, np.nan)
    return count if count > 0 else math.nan
