"""`Fit`: the coefficients of one regression, and its statistics."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._core.digits import correct_digits
from .._core.evaluate import Model, apply
from .._core.readout import count_observations
from .._core.regression import Regression
from .._inputs.lazy import is_dask
from .._inputs.problem import join
from .._inputs.schema import Schema
from .._inputs.shortcut import predict_small
from .._inputs.table import Data
from .state import State, from_state, to_state
from .summary import Report, describe, name_some

Array = NDArray[np.float64]
PerTarget = Any  # a float for a 1-D y, and an array of shape (k,) for k targets

_T = TypeVar("_T")


def _lazy(compute: Callable[[Any], _T]) -> "functools.cached_property[_T]":
    """Compute a statistic once, on first use. Where it is undefined it is NaN, with no warning."""

    @functools.wraps(compute)
    def frozen(self: Any) -> _T:
        with np.errstate(all="ignore"):
            value = compute(self)
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        return value

    return functools.cached_property(frozen)


class Fit:
    """A fitted linear model. It is immutable and picklable, and it holds no rows.

    With k targets (a 2-D `y`), every coefficient and statistic that depends on the target has
    a leading axis of length k. `params`, `bse` and the like follow `names`: the intercept, if
    there is one, and then the features. A dropped feature has coefficient 0 and NaN statistics.

    Examples
    --------
    >>> import fastols
    >>> line = fastols.fit([1, 2, 3, 4], [3, 5, 8, 9])
    >>> line.params
    array([1. , 2.1])
    >>> line.predict([5, 6])
    array([11.5, 13.6])
    """

    __module__ = "fastols"

    _regression: Regression
    _schema: Schema
    _frequency: bool  # whether weights count repeats of a row
    _columns: (
        Sequence[int] | None
    )  # of [1, X], where the regression leaves out some that it dropped

    def __init__(
        self,
        regression: Regression,
        schema: Schema,
        frequency: bool = False,
        columns: Sequence[int] | None = None,
    ) -> None:
        state = self.__dict__  # past __setattr__
        state["_regression"], state["_schema"] = regression, schema
        state["_frequency"], state["_columns"] = frequency, columns

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A Fit is immutable, so `{name}` cannot be set.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A Fit is immutable, so `{name}` cannot be deleted.")

    def __getstate__(self) -> State:
        regression = self._regression
        return to_state(
            regression.summary,
            self._schema,
            intercept=regression.intercept,
            two_words=not regression.factored,
            sse=regression.sse,
            frequency=self._frequency,
            used=self._columns,
            positions=self._schema.positions,
        )

    def __setstate__(self, state: State) -> None:
        used = state["used"]
        summary, schema = from_state(state, None if used is None else 1 + len(used))
        if state["two_words"]:
            regression = Regression.of(summary, state["intercept"], factored=False)
        else:
            regression = Regression.without_rows(summary, state["intercept"], with_sse=False)
        regression.sse[:] = state["sse"]  # which may have come from the residuals
        Fit.__init__(
            self,
            regression,
            schema._replace(positions=state["positions"]),
            state["frequency"],
            used,
        )

    def __repr__(self) -> str:
        targets, n_cols = name_some(self.target_names), self._schema.n_cols
        return f"<Fit of {targets} on {n_cols} feature(s), {self.nobs:,.10g} rows>"

    # The model

    @property
    def has_intercept(self) -> bool:
        """Whether the model has an intercept."""
        return self._regression.intercept

    @_lazy
    def names(self) -> tuple[str, ...]:
        """The name of each of `params`."""
        return ("const",) * self.has_intercept + self._schema.feature_names

    @property
    def target_names(self) -> tuple[str, ...]:
        """The name of each target."""
        return self._schema.target_names

    @property
    def coef(self) -> Array:
        """The features' coefficients, of shape (p,) or (k, p)."""
        return self._coefficients[..., 1:]

    @property
    def intercept(self) -> PerTarget:
        """The intercept, which is 0 if there is none."""
        return self._coefficients.T[0]

    @property
    def params(self) -> Array:
        """The intercept, if there is one, followed by `coef`."""
        return self._coefficients[..., not self.has_intercept :]

    @_lazy
    def rank(self) -> int:
        """The number of independent terms, counting the intercept."""
        return int(self._regression.kept.sum())

    @_lazy
    def dropped(self) -> tuple[str, ...]:
        """The names of the features that were left out because they depend on earlier ones."""
        kept = self._widen(self._regression.kept, False)[1:]
        return tuple(
            name
            for name, is_kept in zip(self._schema.feature_names, kept, strict=True)
            if not is_kept
        )

    @_lazy
    def digits(self) -> PerTarget:
        """A cautious estimate of the correct digits in the worst coefficient, at most 15."""
        return self._by_target(correct_digits(self._regression))

    def predict(self, X: Data) -> Array:
        """Return the predictions for the rows of `X`, of shape (n,) or (n, k).

        A frame's columns are found by name. A row with a missing value gets NaN. Dask input gives
        a Dask array.
        """
        if (predictions := predict_small(self._model, X)) is not None:
            return predictions.reshape(-1, *self._schema.target_shape)
        return self._evaluate({"X": X})

    def residuals(self, X: Data, y: Data) -> Array:
        """Return `y` less the predictions for `X`, unweighted, of shape (n,) or (n, k)."""
        return self._evaluate({"X": X, "y": y})

    # Counts

    @_lazy
    def nobs(self) -> float:
        """The number of rows of positive weight or, for frequencies, the sum of the weights."""
        return count_observations(self._regression.summary, self._frequency)

    @property
    def n_missing(self) -> int:
        """The number of rows that were dropped for a missing value."""
        return self._regression.n_missing

    @property
    def df_model(self) -> int:
        """The rank, not counting the intercept."""
        return self.rank - self.has_intercept

    @property
    def df_resid(self) -> float:
        """`nobs` less the rank."""
        return self.nobs - self.rank

    # Goodness of fit. Ratios are taken in the summary's units, where nothing overflows.

    @_lazy
    def ssr(self) -> PerTarget:
        """SSE: the weighted sum of squared residuals."""
        return self._squares(self._regression.sse)

    @_lazy
    def ess(self) -> PerTarget:
        """The explained sum of squares: the total that `rsquared` uses, less SSE."""
        return self._squares(self._regression.explained)

    @_lazy
    def centered_tss(self) -> PerTarget:
        """SST: the weighted sum of squares of y about its mean."""
        return self._squares(self._regression.total_squares(centred=True))

    @_lazy
    def uncentered_tss(self) -> PerTarget:
        """The weighted sum of squares of y."""
        return self._squares(self._regression.total_squares(centred=False))

    @_lazy
    def mse(self) -> PerTarget:
        """SSE / `nobs`."""
        return self._squares(self._regression.sse / self.nobs)

    @_lazy
    def scale(self) -> PerTarget:
        """SSE / `df_resid`: the unbiased estimate of the residual variance."""
        return self._squares(self._scale)

    @_lazy
    def sigma(self) -> PerTarget:
        """The residual standard deviation: the root of `scale`."""
        return self._by_target(np.ldexp(np.sqrt(self._scale), self._target_exponent))

    @_lazy
    def rsquared(self) -> PerTarget:
        """R²: 1 - SSE / SST. Without an intercept it uses `uncentered_tss`."""
        explained = self._regression.explained
        return self._by_target(explained / (explained + self._regression.sse))

    @_lazy
    def rsquared_adj(self) -> PerTarget:
        """R², adjusted for the degrees of freedom."""
        total = self._regression.total_squares(centred=self.has_intercept)
        return self._by_target(1 - self._scale * (self.nobs - self.has_intercept) / total)

    @_lazy
    def fvalue(self) -> PerTarget:
        """The F statistic against the model with no features."""
        return self._by_target(self._regression.explained / (self.df_model or np.nan) / self._scale)

    @_lazy
    def f_pvalue(self) -> PerTarget:
        """The p-value of `fvalue`."""
        from scipy.special import fdtrc

        return fdtrc(self.df_model, self.df_resid, self.fvalue)

    # Inference on the coefficients

    @_lazy
    def bse(self) -> Array:
        """The standard error of each of `params`."""
        regression = self._regression
        variance = np.where(regression.kept, regression.variance, np.nan)
        errors = np.ldexp(np.sqrt(np.outer(self._scale, variance)), self._regression.param_exponent)
        return self._by_target(self._widen(errors, np.nan)[:, not self.has_intercept :])

    @_lazy
    def tvalues(self) -> Array:
        """`params` / `bse`."""
        return self.params / self.bse

    @_lazy
    def pvalues(self) -> Array:
        """The two-sided p-value of each of `tvalues`."""
        from scipy.special import stdtr

        return 2 * stdtr(self.df_resid, -np.abs(self.tvalues))

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the ``1 - alpha`` confidence interval of each of `params`, on a last axis of 2."""
        from scipy.special import stdtrit

        if not 0 < alpha < 1:
            raise ValueError(
                f"`alpha` must be between 0 and 1, such as 0.05 for 95% intervals; got {alpha}."
            )
        margin = -stdtrit(self.df_resid, alpha / 2) * self.bse
        return np.stack([self.params - margin, self.params + margin], axis=-1)

    def cov_params(self) -> Array:
        """Return the covariance matrix of `params`, or a stack of them for several targets."""
        covariance = self._regression.covariance(self._scale, self._regression.param_exponent)
        covariance = self._widen(self._widen(covariance, np.nan).swapaxes(1, 2), np.nan)
        first = not self.has_intercept
        return self._by_target(covariance[:, first:, first:])

    def summary(self, alpha: float = 0.05) -> Report:
        """Return the regression table as text, with ``1 - alpha`` confidence intervals."""
        return describe(self, alpha)

    # Plumbing

    @property
    def _coefficients(self) -> Array:
        params = self._by_target(self._widen(self._regression.params, 0.0))
        params.setflags(write=False)
        return params

    @_lazy
    def _scale(self) -> Array:
        return self._regression.sse / (self.df_resid if self.df_resid > 0 else np.nan)

    @_lazy
    def _target_exponent(self) -> NDArray[np.int64]:
        return self._regression.exponent[self._regression.summary.n_terms :]

    @_lazy
    def _model(self) -> Model:
        if self._columns is None:
            return self._regression.model()
        (shift, terms), n_terms = self._regression.model(), self._regression.summary.n_terms
        return Model(
            np.concatenate([self._widen(shift[:n_terms], 0.0), shift[n_terms:]]),
            self._widen(terms, 0.0),
        )

    def _evaluate(self, arguments: dict[str, Any]) -> Array:
        if not is_dask(*arguments.values()):
            return _evaluate(self._model, self._schema, *arguments.values())
        from .._inputs.partitions import map_rows

        return map_rows(
            functools.partial(_evaluate, self._model, self._schema),
            arguments,
            self._schema.target_shape,
        )

    def _squares(self, scaled: Array) -> PerTarget:
        return self._by_target(np.ldexp(scaled, 2 * self._target_exponent))

    def _by_target(self, values: Array) -> PerTarget:
        """Drop the leading axis if y had none."""
        return values if self._schema.target_shape else values[0]

    def _widen(self, values: NDArray[Any], fill: float) -> NDArray[Any]:
        """Spread a last axis of the regression's terms over all of ``[1, X]``."""
        if self._columns is None:
            return values
        wide = np.full((*values.shape[:-1], 1 + self._schema.n_cols), fill, values.dtype)
        wide[..., [0, *self._columns]] = values
        return wide


def _evaluate(model: Model, schema: Schema, X: Any, *y: Any) -> Array:
    """Return the predictions, or the residuals if `y` is given."""
    targets = schema.read_targets(*y, spare_ok=True) if y else None
    rows = join(schema.read_features(X, spare_ok=True), targets)
    return apply(model, rows).reshape(rows.n_rows, *schema.target_shape)
