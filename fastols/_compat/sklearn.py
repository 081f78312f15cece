"""scikit-learn's `LinearRegression`, with `partial_fit`."""

import collections
import functools
import os
import threading
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.evaluate import Model, apply
from .._inputs.lazy import is_dask
from .._inputs.problem import join
from .._inputs.shortcut import predict_small
from .._inputs.table import Data, Table
from .learned import LABELS, Learned, check_matrix

_SOLVED = ("coef_", "intercept_", "rank_")
_BOOLEANS = (bool, np.bool_)

# A model that held its own lock could not be copied, so models share these.
_locks: dict[int, threading.Lock] = collections.defaultdict(threading.Lock)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


class LinearRegression(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Ordinary least squares, in place of ``sklearn.linear_model.LinearRegression``.

    Where columns depend on each other, the coefficients are those of least Euclidean norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    copy_X : bool, default=True
        Has no effect, since X is neither copied nor changed.
    n_jobs : int, optional
        Has no effect. See `fastols.set_num_threads`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of X, after centring if there is an intercept.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names that are all strings.

    Examples
    --------
    >>> model = LinearRegression().fit([[1, 0], [2, 1], [3, 0], [4, 2]], [3, 8, 7, 15])
    >>> model.predict([[5, 1]])
    array([14.])
    """

    __module__ = "fastols"

    def __init__(
        self, *, fit_intercept: bool = True, copy_X: bool = True, n_jobs: int | None = None
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model to `X` of shape (n, p) and `y` of shape (n,) or (n, k), and return it."""
        learned = Learned.from_rows(X, y, sample_weight, self._intercept())
        solved = learned.attributes
        self._match_names(X, reset=True)
        self._learned, self.n_features_in_ = learned, learned.schema.n_cols
        self.coef_, self.intercept_, self.rank_ = solved
        return self

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows to those of earlier calls and of any `fit`, and return the model.

        The result is that of `fit` on all the rows. It is solved only when it is read. If this
        raises, the model is unchanged.
        """
        state, intercept = self.__dict__, self._intercept()
        with _locks[id(self) % 251]:
            before = state.get("_learned")
            if before is not None:
                self._match_names(X, reset=False)
            learned = Learned.with_batch(before, X, y, sample_weight, intercept)
            if learned is None:
                return self
            if before is None:
                self._match_names(X, reset=True)
                self.n_features_in_ = learned.schema.n_cols
            for name in _SOLVED:
                state.pop(name, None)
            self._learned = learned
        return self

    def predict(self, X: Data) -> NDArray[np.float64]:
        """Return ``X @ coef_.T + intercept_``, as a Dask array if `X` is a Dask collection."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        self._match_names(X, reset=False)
        state = self.__dict__
        coef, intercept = (
            (self.coef_, self.intercept_)
            if "coef_" in state or "intercept_" in state
            else self._learned.attributes[:2]
        )
        coef = np.asarray(coef)
        terms = np.empty((len(coef) if coef.ndim == 2 else 1, 1 + coef.shape[-1]))
        terms[:, 0], terms[:, 1:] = intercept, coef
        model = Model(np.zeros(sum(terms.shape)), terms)
        if (predictions := predict_small(model, X)) is not None and X.ndim == 2:
            return predictions.reshape(-1, *coef.shape[:-1])
        if not is_dask(X):
            return _predict(model, coef.shape, X)
        from .._inputs.partitions import map_rows

        return map_rows(functools.partial(_predict, model, coef.shape), {"X": X}, coef.shape[:-1])

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the centred R² of the predictions. With Dask, they and `y` must fit in memory."""
        given: list[Any] = [y, self.predict(X), sample_weight]
        y, predictions, sample_weight = (
            part.compute() if is_dask(part) else part for part in given
        )
        return r2_score(y, predictions, sample_weight=sample_weight)

    def __sklearn_is_fitted__(self) -> bool:
        return "_learned" in self.__dict__ or "coef_" in self.__dict__

    def __getattr__(self, name: str) -> Any:
        """Solve on demand after `partial_fit`, leaving the model's own attributes alone."""
        if name in _SOLVED and "_learned" in self.__dict__:
            return self._learned.attributes[_SOLVED.index(name)]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_learned" in state:
            state["_learned"] = self._learned.to_state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        learned = {"_learned": Learned.from_state(state["_learned"])} if "_learned" in state else {}
        super().__setstate__(state | learned)

    def _intercept(self) -> bool:
        if not isinstance(self.fit_intercept, _BOOLEANS):
            raise ValueError(f"`fit_intercept` must be True or False; got {self.fit_intercept!r}.")
        return bool(self.fit_intercept)

    def _match_names(self, X: Any, *, reset: bool) -> None:
        """Record or check column names as scikit-learn does, which is slow, if there may be any."""
        if type(X) is not np.ndarray or "feature_names_in_" in self.__dict__:
            validate_data(
                self, getattr(X, "_meta", X), reset=reset, skip_check_array=True, ensure_2d=False
            )


def _predict(model: Model, coef_shape: tuple[int, ...], X: Any) -> NDArray[np.float64]:
    features = Table(X, "X", 1)
    check_matrix(features.shape, coef_shape[-1])
    return apply(model, join(features, None, labels=LABELS), check=True).reshape(
        features.n_rows, *coef_shape[:-1]
    )
