"""What the estimators share: fitting, streaming and predicting."""

import copy
import functools
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import linear_model
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._engine.penalties.estimate import Goal
from ..._engine.rows.evaluate import Model, apply
from ..._engine.threads import lock_of
from ..._inputs.arrays import is_dask, is_sparse
from ..._inputs.problem import read
from ..._inputs.table import Data
from ..._results.per_row import run
from .learned import LABELS, Learned, as_matrix


class BaseModel(BaseEstimator):
    """An estimator but for its `fit`. Subclasses say how they present what they have learned.

    They also inherit from their originals, since meta-estimators such as RANSAC look for those.
    """

    _FITTED: ClassVar[tuple[str, ...]]  # the names that `_present` may give
    _LEARNED: ClassVar[type[Learned]] = Learned
    _FLAT_TARGETS: ClassVar[tuple[Any, ...]] = ((), (1,))  # the shapes that give a 1-D `coef_`

    def _present(self, learned: Learned) -> dict[str, Any]:
        """Return the fitted attributes."""
        params = np.asarray(learned.solved().params, learned.dtype)
        shape = learned.schema.target_shape
        return {
            "coef_": params[0, 1:] if shape in self._FLAT_TARGETS else params[:, 1:],
            "intercept_": params[slice(None) if shape else 0, 0] if learned.goal.intercept else 0.0,
        }

    def predict(self, X: Data) -> NDArray[np.floating[Any]]:
        """Return ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, p)

        Returns
        -------
        ndarray of shape (n,) or (n, k)
            A Dask array if `X` is a Dask collection.
        """
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        self._match_names(X, reset=False)
        state = self.__dict__
        fitted = self._present(self._learned) if "coef_" not in state else state
        coef = np.asarray(fitted["coef_"])
        terms = self._terms(coef, state.get("intercept_", fitted.get("intercept_")))
        model = Model(np.zeros(sum(terms.shape)), terms)
        X = as_matrix(X, coef.shape[-1], self)
        if type(X) is np.ndarray:  # which is no Dask array, and may be too small to spare the test
            return _predict(model, coef, X)
        return run(functools.partial(_predict, model, coef), {"X": X}, coef.shape[:-1])

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the centred R² of the predictions.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. With Dask, `y` and the predictions must fit in memory.

        Returns
        -------
        float
            The mean over the targets.
        """
        parts: list[Any] = [y, self.predict(X), sample_weight]
        y, predictions, sample_weight = (p.compute() if is_dask(p) else p for p in parts)
        return r2_score(y, predictions, sample_weight=sample_weight)

    def to_sklearn(self) -> Any:
        """Return scikit-learn's own estimator, with copies of these parameters and this fit.

        It needs no fastols, so it suits ONNX, SHAP and servers. Where a parameter is None here
        for a stricter default, it gets scikit-learn's default.

        Returns
        -------
        sklearn.base.BaseEstimator

        Examples
        --------
        >>> import fastols
        >>> original = fastols.Ridge(5.0).fit([[1], [2], [3], [4]], [2, 4, 6, 8]).to_sklearn()
        >>> type(original).__module__.split(".")[0], original.predict([[5]])
        ('sklearn', array([7.5]))
        """
        check_is_fitted(self)
        kinds = type(self).__mro__
        original = next(k for k in kinds if getattr(linear_model, k.__name__, None) is k)()
        known = original.get_params(deep=False)
        params = {name: getattr(self, name, default) for name, default in known.items()}
        if params.get("tol", 0) is None:
            del params["tol"]
        names = {*self._FITTED, *vars(self), "singular_"}
        fitted = (name for name in names if name.endswith("_") and not name.startswith("_"))
        state = params | {name: getattr(self, name) for name in fitted if hasattr(self, name)}
        if type(state["intercept_"]) is float:  # skl2onnx needs one of NumPy's
            state["intercept_"] = np.float64(state["intercept_"])
        if isinstance(state.get("cv"), Iterator):  # which is spent, and cannot be copied
            state["cv"] = None
        vars(original).update(copy.deepcopy(state))
        return original

    def __sklearn_is_fitted__(self) -> bool:
        return "_learned" in self.__dict__ or "coef_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.array_api_support = False
        return tags

    def __getattr__(self, name: str) -> Any:
        """Solve on demand after `partial_fit`, leaving the model's own attributes alone."""
        learned = self.__dict__.get("_learned") if name in self._FITTED else None
        if learned and name in (fitted := self._present(learned)):
            return fitted[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_learned" in state:
            state["_learned"] = self._learned.to_state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_learned" in state:
            state = state | {"_learned": self._LEARNED.from_state(state["_learned"])}
        super().__setstate__(state)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Keep the rows of a wide fit, which a pickle leaves out."""
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        if "_learned" in self.__dict__:
            twin._learned.table = self._learned.table  # which is never changed
        return twin

    def _terms(self, coef: NDArray[Any], intercept: Any) -> NDArray[np.float64]:
        """Return the params to predict with, from attributes that the user may have changed."""
        shape = len(coef) if coef.ndim == 2 else 1, 1 + coef.shape[-1]
        if coef.dtype.char == "f" and "_learned" in self.__dict__:
            unrounded = self._learned.solved().params  # with an offset, rounding would cost digits
            rounded = unrounded.astype(np.float32)
            is_same = rounded.shape == shape and (rounded[:, 1:] == coef).all()
            if is_same and (rounded[:, 0] == intercept).all():
                return np.ascontiguousarray(unrounded)
        terms = np.empty(shape)
        terms[:, 0], terms[:, 1:] = intercept, coef
        return terms

    def _adopt(self, learned: Learned, X: Data) -> Self:
        """Become the fit of `X`, and forget any other."""
        fitted = self._present(learned)
        self._match_names(X, reset=True)
        self._replace(learned)
        self.__dict__.update(fitted)
        return self

    def _replace(self, learned: Learned) -> None:
        for name in self._FITTED:
            self.__dict__.pop(name, None)
        self._learned, self.n_features_in_ = learned, learned.schema.n_cols

    def _match_names(self, X: Any, *, reset: bool) -> None:
        """Record or check column names as scikit-learn does, which is slow, if there may be any."""
        is_plain = type(X) is np.ndarray or is_sparse(X)
        if not is_plain or "feature_names_in_" in self.__dict__:
            frame = getattr(X, "_meta", X)  # a Dask frame's names, without its rows
            validate_data(self, frame, reset=reset, skip_check_array=True, ensure_2d=False)


class LinearModel(BaseModel):
    """An estimator that can also stream. Subclasses say which solution they want."""

    def _goal(self) -> Goal:
        """Check the options, and return what they ask for."""
        raise NotImplementedError

    def _step_limits(self) -> tuple[float, int | None]:
        """Return the tolerance and the most steps for a sparse X that is solved iteratively."""
        raise NotImplementedError

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model, forgetting any earlier rows.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, p)
        y : array-like of shape (n,) or (n, k)
        sample_weight : array-like of shape (n,) or a scalar, optional
            What each row's squared residual is multiplied by.

        Returns
        -------
        self
        """
        learned = self._LEARNED.from_rows(X, y, sample_weight, self._goal(), *self._step_limits())
        return self._adopt(learned, X)

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows to those of earlier calls and of any `fit`.

        The result is that of `fit` on all the rows. It is solved only when it is read. If this
        raises, the model is unchanged.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`, with the columns of the earlier rows.

        Returns
        -------
        self
        """
        goal = self._goal()
        with lock_of(self):
            before = self.__dict__.get("_learned")
            if before is not None:
                self._match_names(X, reset=False)
            matrix = as_matrix(X, before and before.schema.n_cols, self)
            if learned := self._LEARNED.with_batch(before, matrix, y, sample_weight, goal):
                if before is None:
                    self._match_names(X, reset=True)
                self._replace(learned)
        return self


def _predict(model: Model, coef: NDArray[Any], X: Any) -> NDArray[Any]:
    """Return the predictions in the shape and the dtype of ``X @ coef.T``."""
    rows, schema = read(X, labels=LABELS)
    single = schema.is_single and coef.dtype == np.float32
    return apply(model, rows, check=True, single=single).reshape(-1, *coef.shape[:-1])
