"""scikit-learn's `LinearRegression`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.evaluate import Model, apply
from .._core.minimum_norm import minimum_norm
from .._core.rows import Labels
from .._inputs.problem import join, require_rows
from .._inputs.schema import Schema
from .._inputs.shortcut import regress_small
from .._inputs.table import Table

_LABELS = Labels(weights="sample_weight", gap_remedy="Remove such rows or impute them first.")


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

    def __init__(
        self, *, fit_intercept: bool = True, copy_X: bool = True, n_jobs: int | None = None
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to `X` of shape (n, p) and `y` of shape (n,) or (n, k), and return it."""
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise ValueError(f"`fit_intercept` must be True or False; got {self.fit_intercept!r}.")
        intercept = bool(self.fit_intercept)
        if (small := regress_small(X, y, sample_weight, intercept)) and np.ndim(X) == 2:
            params, rank, schema = small[0].params, small[1].n_cols, small[1]
        else:
            features = _read_features(X)
            targets = Table(y, "y", 1 + features.width)
            params, rank = minimum_norm(
                join(features, targets, sample_weight, False, _LABELS), intercept
            )
            schema = Schema.of(features, targets)
        self._match_names(X, schema.features, reset=True)
        self.n_features_in_ = schema.n_cols
        params = params.copy() if schema.target_shape else params[0].copy()
        self.coef_, self.rank_ = params[..., 1:], rank
        self.intercept_ = params.T[0] if self.fit_intercept else 0.0
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return ``X @ coef_.T + intercept_``."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        features, coef = _read_features(X), np.asarray(self.coef_)
        self._match_names(X, features.names, reset=False)
        if features.width != coef.shape[-1]:
            raise ValueError(
                f"X has {features.width} features, but {type(self).__name__} is expecting "
                f"{coef.shape[-1]} features as input."
            )
        terms = np.empty((len(coef) if coef.ndim == 2 else 1, 1 + features.width))
        terms[:, 0], terms[:, 1:] = self.intercept_, coef
        model = Model(np.zeros(sum(terms.shape)), terms)
        return apply(model, join(features, None, labels=_LABELS), check=True).reshape(
            -1, *coef.shape[:-1]
        )

    def _match_names(self, X: Any, names: object, *, reset: bool) -> None:
        """Record or check the column names as scikit-learn does, which is slow, if there are any."""
        if names is not None or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=reset, skip_check_array=True)


def _read_features(X: Any) -> Table:
    features = Table(X, "X", 1)
    if features.ndim != 2:
        raise ValueError(
            f"`X` must be 2-D, but its shape is {features.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one sample."
        )
    require_rows(features)
    return features
