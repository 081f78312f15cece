"""What one regression says of rows: predictions, residuals, leverage and intervals."""

import functools
from collections.abc import Sized
from typing import Any, Literal

import numpy as np

from .._engine.memory import Array
from .._engine.rows.evaluate import Model
from .._inputs.arrays import is_dask
from .._inputs.keys import key_columns
from .._inputs.options import allows_unseen
from .._inputs.table import Data
from . import per_row
from .covariance import Covariance
from .estimates import Estimates
from .statistics import critical_value, lazy


def _rows_in(absorb: Data, n_factors: int) -> int | None:
    """Return how many rows some nested lists of keys have, whichever way round they are."""
    first = absorb[0] if isinstance(absorb, list | tuple) and absorb else None
    if isinstance(first, str) or not isinstance(first, Sized) or is_dask(first):
        return None
    if len(absorb) == n_factors:
        return len(first)
    return len(absorb) if len(first) == n_factors else None


class Predictor(Estimates):
    """The part of a `Fit` that reads rows."""

    def predict(
        self, X: Data, *, absorb: Data = None, unseen: Literal["raise", "nan"] = "raise"
    ) -> Array:
        """Return the prediction for each row, or NaN if it has a missing value.

        Parameters
        ----------
        X : array-like or frame of shape (n, p)
            A frame's columns are found by name. Dask input gives a Dask array.
        absorb : array-like, optional
            The rows' keys, if `fit` absorbed effects. A formula's fit finds them in `X`. A row gets
            NaN if its level was left out as a singleton, or if no rows connect its levels.
        unseen : {"raise", "nan"}
            What to do about a level that the fit never saw.

        Returns
        -------
        ndarray of shape (n,) or (n, k)
        """
        is_plain = absorb is None and unseen == "raise" and not self._extras.effects
        if is_plain and type(X) is np.ndarray:  # which may be too small to spare the other tests
            return per_row.evaluate(self._model, self._schema, X)
        return self._evaluate({"X": X}, absorb, unseen)

    def residuals(
        self, X: Data, y: Data, *, absorb: Data = None, unseen: Literal["raise", "nan"] = "raise"
    ) -> Array:
        """Return `y` less the predictions for `X`, unweighted.

        Parameters
        ----------
        X, y : array-like or frame
            As for `fit`. A fit of a formula takes one frame for both.
        absorb, unseen : optional
            As for `predict`.

        Returns
        -------
        ndarray of shape (n,) or (n, k)
        """
        return self._evaluate({"X": X, "y": y}, absorb, unseen)

    def _evaluate(self, arguments: dict[str, Any], absorb: Data, unseen: str) -> Array:
        effects, shape = self._extras.effects, self._schema.target_shape
        if absorb is not None and not effects:
            raise ValueError("This fit absorbed no effects, so it takes no `absorb`.")
        if not effects:
            return self._over_rows(per_row.evaluate, arguments, shape, unseen)
        has_keys = self._schema.design is not None and not isinstance(arguments["X"], np.ndarray)
        if absorb is None and not has_keys:
            raise ValueError(
                f"This fit absorbed the effects of {', '.join(effects.names)}, so it needs each "
                "row's keys too. Pass them as `absorb`."
            )
        n_rows = _rows_in(absorb, len(effects.names))
        columns = [] if absorb is None else key_columns(absorb, "absorb", n_rows)
        labels = [label for label, _ in columns]
        if len(labels) == len(effects.names) and set(labels) == set(effects.names):
            columns.sort(key=lambda column: effects.names.index(str(column[0])))
        keys = {f"absorb[{j}]": column for j, (_, column) in enumerate(columns)}
        task = functools.partial(per_row.with_effects, effects, unseen == "nan", len(arguments))
        return self._over_rows(task, arguments | keys, shape, unseen)

    def leverage(self, X: Data, weights: Data = None) -> Array:
        """Return each row's leverage. For the fitted rows, that is the hat matrix's diagonal.

        Parameters
        ----------
        X : array-like or frame
            As for `predict`.
        weights : array-like of shape (n,), optional
            The rows' precision weights. A formula's fit finds its own column of them in `X`.

        Returns
        -------
        ndarray of shape (n,)
        """
        if self._extras.instruments:
            raise ValueError("Leverage is not defined with instruments. A first stage has one.")
        regression: Any = self._regression
        if self.ridge and not self.absorbed:
            regression = regression.with_penalty
        else:
            self._require_plain("leverage")
        units = regression.exponent[: regression.summary.n_terms]
        whitener = self._widen(np.ldexp(regression.whiteners()[1], -units), 0.0)
        task = functools.partial(per_row.leverage, whitener)
        weights = self._precision(X, weights, required=True)
        model = Model(regression.model().shift, self._model.terms) if self.ridge else self._model
        task = functools.partial(task, model, self._schema)
        return per_row.run(task, {"X": X, "weights": weights}, ())

    def predict_interval(
        self,
        X: Data,
        alpha: float = 0.05,
        *,
        kind: Literal["prediction", "confidence"] = "prediction",
        weights: Data = None,
        unseen: Literal["raise", "nan"] = "raise",
    ) -> Array:
        """Return a ``1 - alpha`` interval about each prediction.

        Parameters
        ----------
        X : array-like or frame
            As for `predict`.
        alpha : float
            The chance that an interval misses.
        kind : {"prediction", "confidence"}
            Whether the interval is for a new observation, or for the mean at that row.
        weights : array-like of shape (n,) or a scalar, optional
            The precision of each new observation, on the scale of the fit's weights. The default
            is the column that a formula's fit was weighted by, if `X` has it, and otherwise 1.
        unseen : {"raise", "nan"}
            As for `predict`.

        Returns
        -------
        ndarray of shape (n, 2) or (n, k, 2)
        """
        if kind not in ("prediction", "confidence"):
            raise ValueError(f'`kind` must be "prediction" or "confidence"; got {kind!r}.')
        sigma = np.ravel(self.sigma) if kind == "prediction" else None
        weights = None if sigma is None else self._precision(X, weights, required=False)
        critical = critical_value(alpha, self.df_inference)
        task = functools.partial(per_row.interval, self._spreads(self._covariance), sigma, critical)
        return self._over_rows(
            task, {"X": X, "weights": weights}, (*self._schema.target_shape, 2), unseen
        )

    def _precision(self, X: Data, weights: Data, *, required: bool) -> Data:
        if weights is not None or self._schema.design is None or self._frequency:
            return weights
        from .._inputs.formula.tables import weights_of

        return weights_of(self._schema.design, X, required=required)

    @lazy
    def _model(self) -> Model:
        if effects := self._extras.effects:
            return Model(effects.shift, self._regression.params.copy())
        if self._columns is None:
            return self._regression.model()
        shift, terms = self._regression.model()
        n_terms = self._regression.summary.n_terms
        shift = np.concatenate([self._widen(shift[:n_terms], 0.0), shift[n_terms:]])
        return Model(shift, self._widen(terms, 0.0))

    def _spreads(self, covariance: Covariance) -> per_row.Spreads:
        self._require_plain("intervals for predictions")
        matrices = [self._widen(side, 0.0) for side in covariance.spreads()]
        return per_row.Spreads(matrices, self._regression.param_exponent[:, 0])

    def _mean_errors(self, X: Data, covariance: Covariance) -> Array:
        task = functools.partial(per_row.mean_errors, self._spreads(covariance))
        return self._over_rows(task, {"X": X}, self._schema.target_shape)

    def _over_rows(
        self, task: Any, arguments: dict[str, Any], shape: tuple[int, ...], unseen: str = "raise"
    ) -> Array:
        schema = self._schema
        if allows_unseen(unseen) and schema.design:
            schema = schema._replace(design=schema.design.lenient)
        return per_row.run(functools.partial(task, self._model, schema), arguments, shape)
