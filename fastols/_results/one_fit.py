"""`Fit`: the coefficients of one regression, and its statistics."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._engine.memory import Array
from .._engine.moments.summary import count_observations
from .._engine.rows.block import LOG_WEIGHTS
from .._engine.rows.evaluate import Model
from .._engine.solve.digits import correct_digits
from .._engine.solve.regression import Regression
from .._inputs.schema import Schema
from .._inputs.shortcut import predict_small
from .._inputs.table import Data
from .._inputs.wording import listed, one_line
from . import per_row
from .covariance import Covariance
from .hypothesis import WaldTest, independent_rows, restrictions, with_ones_unused
from .regression_table import describe, to_frame
from .report import Report
from .robust import Robust
from .state import State, from_state, to_state
from .statistics import PerFit, Statistics, critical_value, lazy, term_names


class Fit(Statistics):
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
    _columns: Sequence[int] | None  # of [1, X], if the regression has only those that it kept
    _robust: Robust | None

    def __init__(
        self,
        regression: Regression,
        schema: Schema,
        frequency: bool = False,
        columns: Sequence[int] | None = None,
        robust: Robust | None = None,
    ) -> None:
        state = self.__dict__  # past __setattr__
        state["_regression"], state["_schema"] = regression, schema
        state["_frequency"], state["_columns"], state["_robust"] = frequency, columns, robust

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
            **({"robust": self._robust._asdict()} if self._robust else {}),
        )

    def __setstate__(self, state: State) -> None:
        used = state["used"]
        summary, schema = from_state(state, None if used is None else 1 + len(used))
        if state["two_words"]:
            regression = Regression.of(summary, state["intercept"], factored=False)
        else:
            regression = Regression.without_rows(summary, state["intercept"], with_sse=False)
        regression.sse[:] = state["sse"]  # which may have come from the residuals
        schema = schema._replace(positions=state["positions"])
        robust = Robust(**state["robust"]) if "robust" in state else None
        Fit.__init__(self, regression, schema, state["frequency"], used, robust)

    def __repr__(self) -> str:
        targets, n_cols = listed(self.target_names, one_line), self._schema.n_cols
        return f"<Fit of {targets} on {n_cols} feature(s), {self.nobs:,.10g} rows>"

    # The model

    @property
    def has_intercept(self) -> bool:
        """Whether the model has an intercept."""
        return self._regression.intercept

    @lazy
    def names(self) -> tuple[str, ...]:
        """The name of each of `params`."""
        return term_names(self._schema, self.has_intercept)

    @property
    def target_names(self) -> tuple[str, ...]:
        """The name of each target."""
        return self._schema.target_names

    @property
    def rank(self) -> int:
        """The number of independent terms, counting the intercept."""
        return self._regression.rank

    @lazy
    def dropped(self) -> tuple[str, ...]:
        """The names of the features that were left out because they depend on earlier ones."""
        named = zip(self._schema.feature_names, self._kept[1:], strict=True)
        return tuple(name for name, is_kept in named if not is_kept)

    @lazy
    def digits(self) -> PerFit:
        """A cautious estimate of the correct digits in the worst coefficient, at most 15."""
        return self._by_target(correct_digits(self._regression))

    @functools.cached_property
    def nobs(self) -> float:
        """The number of rows of positive weight or, for frequencies, the sum of the weights."""
        return count_observations(self._regression.summary, self._frequency)

    @property
    def n_missing(self) -> int:
        """The number of rows that were dropped for a missing value."""
        return self._regression.n_missing

    @lazy
    def uncentered_tss(self) -> PerFit:
        """The weighted sum of squares of y."""
        squares = self._by_target(self._regression.total_squares(centred=False))
        return np.ldexp(squares, 2 * self._exponent)

    @lazy
    def vif(self) -> Array:
        """Each feature's variance inflation factor: 1 / (1 - R²) on the other kept terms."""
        regression = self._regression
        squares = regression.squares(centred=self.has_intercept)[: regression.summary.n_terms]
        factors = np.where(regression.kept, regression.variance * squares, np.nan)
        return self._widen(factors, np.nan)[1:]

    # Inference

    @property
    def cov_type(self) -> str:
        """The kind of standard errors: "nonrobust", "HC0" to "HC3", "HAC" or "cluster"."""
        return self._robust.kind if self._robust else "nonrobust"

    @property
    def lags(self) -> int | None:
        """The lags that HAC errors allow for."""
        return self._robust.lags if self._robust else None

    @property
    def n_clusters(self) -> tuple[int, ...]:
        """For each way of clustering, the number of clusters that have a usable row."""
        return self._robust.n_clusters if self._robust else ()

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of t and F: `df_resid`, or one less than the fewest clusters."""
        return min(self.n_clusters) - 1 if self.n_clusters else self.df_resid

    @lazy
    def bse(self) -> Array:
        """The standard error of each of `params`."""
        errors = self._widen(self._covariance.errors(), np.nan)
        return self._by_target(errors[:, not self.has_intercept :])

    def cov_params(self) -> Array:
        """Return the covariance matrix of `params`, or a stack of them for several targets."""
        with np.errstate(all="ignore"):
            covariance = self._covariance.matrix()
        covariance = self._widen(self._widen(covariance, np.nan).swapaxes(1, 2), np.nan)
        first = not self.has_intercept
        return self._by_target(covariance[:, first:, first:])

    def wald_test(self, hypothesis: Any) -> WaldTest:
        """Test linear restrictions on `params` together, with the fit's own kind of errors.

        Parameters
        ----------
        hypothesis : str, list of str, array-like or tuple
            Equations in `names`, such as ``"a = b, c = 1"``. A name alone is set to 0, and so
            is every level of a category. Or R, or (R, q), for ``R @ params == q``.

        Returns
        -------
        WaldTest
            `fvalue`, `pvalue`, `df_num` and `df_denom`. If the restrictions cannot be tested,
            as with too few clusters, F is NaN, and both `note` and a warning say why.

        Examples
        --------
        >>> import fastols
        >>> line = fastols.fit({"x": [1, 2, 3, 4]}, [3, 5, 8, 9])
        >>> print(line.wald_test("x = 2").pvalue.round(3))
        0.742
        """
        matrix, values = restrictions(hypothesis, self.names)
        if (count := len(independent_rows(matrix))) < len(matrix):
            raise ValueError(
                f"Only {count} of the {len(matrix)} restriction(s) are independent. Leave out the "
                "rest."
            )
        test = self._test(matrix if self.has_intercept else with_ones_unused(matrix), values)
        if test.note:
            warnings.warn(f"F is NaN, because {test.note}.", RuntimeWarning, stacklevel=2)
        return test

    # Rows

    def predict(self, X: Data) -> Array:
        """Return the predictions for the rows of `X`, of shape (n,) or (n, k).

        A frame's columns are found by name. A row with a missing value gets NaN. Dask input gives
        a Dask array.
        """
        if (predictions := predict_small(self._model, X)) is not None:
            return predictions.reshape(-1, *self._schema.target_shape)
        return self._over_rows(per_row.evaluate, {"X": X}, self._schema.target_shape)

    def residuals(self, X: Data, y: Data) -> Array:
        """Return `y` less the predictions for `X`, unweighted, of shape (n,) or (n, k)."""
        return self._over_rows(per_row.evaluate, {"X": X, "y": y}, self._schema.target_shape)

    def leverage(self, X: Data, weights: Data = None) -> Array:
        """Return the leverage of each row of `X`, of shape (n,). Pass any precision `weights`.

        For the rows that were fitted, this is the diagonal of the hat matrix.
        """
        regression = self._regression
        units = regression.exponent[: regression.summary.n_terms]
        whitener = self._widen(np.ldexp(regression.whiteners()[1], -units), 0.0)
        task = functools.partial(per_row.leverage, whitener)
        return self._over_rows(task, {"X": X, "weights": weights}, ())

    def predict_interval(
        self,
        X: Data,
        alpha: float = 0.05,
        *,
        kind: Literal["prediction", "confidence"] = "prediction",
        weights: Data = None,
    ) -> Array:
        """Return a ``1 - alpha`` interval about each prediction, of shape (n, 2) or (n, k, 2).

        Parameters
        ----------
        X : array-like or frame
            As for `predict`.
        alpha : float
            The chance that an interval misses.
        kind : {"prediction", "confidence"}
            Whether the interval is for a new observation, or for the mean at that row.
        weights : array-like of shape (n,) or a scalar, optional
            The precision of each new observation, on the scale of the fit's weights. 1 by default.
        """
        if kind not in ("prediction", "confidence"):
            raise ValueError(f'`kind` must be "prediction" or "confidence"; got {kind!r}.')
        sigma = np.ravel(self.sigma) if kind == "prediction" else None
        critical = critical_value(alpha, self.df_inference)
        task = functools.partial(per_row.interval, self._spreads(self._covariance), sigma, critical)
        return self._over_rows(task, {"X": X, "weights": weights}, (*self._schema.target_shape, 2))

    # Reports

    def summary(self, alpha: float = 0.05) -> Report:
        """Return the regression table, as text that a notebook shows as HTML."""
        return describe(self, alpha)

    def to_frame(self, alpha: float = 0.05, *, backend: str = "pandas") -> Any:
        """Return a row for each of `params`, with its error, test and ``1 - alpha`` interval.

        `backend` is "pandas", which indexes the rows by term, "polars" or "pyarrow".
        """
        return to_frame(self, alpha, backend)

    def plot(self, X: Data, y: Data = None, weights: Data = None, *, alpha: float = 0.05) -> Any:
        """Draw the fit on these rows, and return the Matplotlib figure. Needs the extra `plot`.

        One feature gives the line with its ``1 - alpha`` bands. Several give panels of residuals,
        normal quantiles and leverage. A fit of a formula takes one frame for both `X` and `y`.
        """
        from .plot import plot

        return plot(self, X, X if y is None and self._schema.design else y, weights, alpha)

    # Plumbing

    @property
    def _coefficients(self) -> Array:
        params = self._by_target(self._widen(self._regression.params, 0.0))
        params.setflags(write=False)
        return params

    @property
    def _kept(self) -> NDArray[np.bool_]:
        return self._widen(self._regression.kept, False)

    @property
    def _sse(self) -> PerFit:
        return self._by_target(self._regression.sse)

    @property
    def _explained(self) -> PerFit:
        return self._by_target(self._regression.explained)

    @property
    def _centred(self) -> PerFit:
        return self._by_target(self._regression.total_squares(centred=True))

    @property
    def _exponent(self) -> PerFit:
        return self._by_target(self._regression.exponent[self._regression.summary.n_terms :])

    @property
    def _log_weights(self) -> float:
        return 0.0 if self._frequency else self._regression.summary.tally[LOG_WEIGHTS]

    @property
    def _covariance(self) -> Covariance:
        df = self.df_resid
        scale = self._regression.sse / (df if df > 0 else np.nan)
        return Covariance(self._regression, scale, self._robust)

    def _test(self, contrasts: Array, values: Any) -> WaldTest:
        """Test independent restrictions on the coefficients of ``[1, X]``."""
        from scipy.special import fdtrc

        gaps = np.atleast_2d(self._coefficients) @ contrasts.T - values
        if contrasts[:, ~self._kept].any():
            fvalues, note = gaps[:, 0] * np.nan, "a restriction involves a dropped feature"
        else:
            used = contrasts if self._columns is None else contrasts[:, [0, *self._columns]]
            with np.errstate(all="ignore"):
                fvalues, note = self._covariance.wald(used, gaps)
        fvalue = self._by_target(fvalues)
        count, df = len(contrasts), self.df_inference
        return WaldTest(fvalue, fdtrc(count, df, fvalue), count, df, note)

    @lazy
    def _overall(self) -> WaldTest | None:
        """The robust test of all the features together."""
        features = np.flatnonzero(self._kept[1:]) + 1
        if not (self._robust and len(features)):
            return None
        return self._test(1.0 * (features[:, None] == np.arange(len(self._kept))), 0.0)

    def _fvalue(self) -> PerFit:
        return self._overall.fvalue if self._overall else super()._fvalue()

    @lazy
    def _model(self) -> Model:
        if self._columns is None:
            return self._regression.model()
        shift, terms = self._regression.model()
        n_terms = self._regression.summary.n_terms
        shift = np.concatenate([self._widen(shift[:n_terms], 0.0), shift[n_terms:]])
        return Model(shift, self._widen(terms, 0.0))

    def _spreads(self, covariance: Covariance) -> per_row.Spreads:
        matrices = [self._widen(side, 0.0) for side in covariance.spreads()]
        return per_row.Spreads(matrices, self._regression.param_exponent[:, 0])

    def _mean_errors(self, X: Data, covariance: Covariance) -> Array:
        task = functools.partial(per_row.mean_errors, self._spreads(covariance))
        return self._over_rows(task, {"X": X}, self._schema.target_shape)

    def _over_rows(self, task: Any, arguments: dict[str, Any], shape: tuple[int, ...]) -> Array:
        return per_row.run(functools.partial(task, self._model, self._schema), arguments, shape)

    def _by_target(self, values: NDArray[Any]) -> PerFit:
        """Drop the leading axis if y had none."""
        return values if self._schema.target_shape else values[0]

    def _widen(self, values: NDArray[Any], fill: float) -> NDArray[Any]:
        """Spread a last axis of the regression's terms over all of ``[1, X]``."""
        if self._columns is None:
            return values
        wide = np.full((*values.shape[:-1], 1 + self._schema.n_cols), fill, values.dtype)
        wide[..., [0, *self._columns]] = values
        return wide
