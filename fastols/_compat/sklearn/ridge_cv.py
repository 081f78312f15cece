"""scikit-learn's `RidgeCV`."""

import functools
import inspect
import numbers
import operator
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import check_scoring
from sklearn.utils import check_scalar

from ..._engine.memory import Array
from ..._engine.penalties.estimate import Estimate, Goal, for_each_penalty, summarise
from ..._engine.penalties.leave_one_out import leave_one_out
from ..._engine.penalties.row_gram import Errors, check_values, row_gram
from ..._engine.penalties.wide_ridge import weights_and_targets
from ..._engine.rows.block import N_ROWS
from ..._inputs.amounts import check_amount, check_flag
from ..._inputs.arrays import for_each_row
from ..._inputs.table import Data
from .estimator import BaseModel
from .learned import Learned
from .ridge_scores import (
    FROM_SQUARES,
    Scorer,
    fold_scores,
    path_of_rows,
    path_of_summary,
    reads_rows,
    row_scores,
)
from .splits import Folds, Sample, at_hand, routed

_NO_SCORES = (
    "The score of every alpha is NaN, as R² is on a test set of one row, so the first was taken. "
    'Choose another `cv`, or scoring="neg_mean_squared_error".'
)


class _Search(NamedTuple):
    scores: Array  # for each alpha, and each target or all together; in units of ``4**power``
    refit: Callable[[float], Array]  # which gives the params of all the rows
    power: int = 0
    results: Any = None


class RidgeCV(BaseModel, linear_model.RidgeCV):
    """`Ridge` with the best of some alphas, in place of ``sklearn.linear_model.RidgeCV``.

    X may be sparse, or a Dask collection. The rows are read once for all the folds and alphas,
    and once more for leave-one-out.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The penalties to try. They must be above 0 or, with `cv`, 0 or more. The first wins a tie.
    fit_intercept : bool, default=True
        Whether the model has an intercept, which is not penalised.
    scoring : str or callable, optional
        One of scikit-learn's scorers. The default is R² with `cv`, and otherwise minus the mean
        squared error.
    cv : int, splitter or iterable of (train, test) indices, optional
        The folds. By default each row is left out in turn.
    gcv_mode : {"auto", "svd", "eigen"}, optional
        Has no effect, since they all aim at the same errors.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. This needs ``cv=None``.
    alpha_per_target : bool, default=False
        Whether each target gets its own alpha. This needs ``cv=None``.

    Attributes
    ----------
    alpha_ : float, or ndarray of shape (n_targets,) with `alpha_per_target`
    best_score_ : float, or ndarray of shape (n_targets,) with `alpha_per_target`
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's weighted squared error when it is left out or, with `scoring`, its prediction.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names that are all strings.

    Examples
    --------
    >>> model = RidgeCV([0.1, 1.0, 10.0]).fit([[1], [2], [3], [4], [5]], [2, 6, 4, 9, 8])
    >>> model.alpha_, model.coef_.round(3)
    (1.0, array([1.364]))
    """

    __module__ = "fastols"
    _FITTED = ("coef_", "intercept_", "alpha_", "best_score_", "cv_results_")

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose an alpha, and fit all the rows with it.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, p)
        y : array-like of shape (n,) or (n, k)
        sample_weight : array-like of shape (n,) or a scalar, optional
            What each row's squared residual is multiplied by, in the fits and in the scores.
        **params
            `groups` for the splitter or, with metadata routing, whatever it and the scorer request.

        Returns
        -------
        self
        """
        intercept, alphas = self._checked_options()
        sample = Sample(X, y, sample_weight)
        scorer, split_params = self._scorer(sample, params)
        distinct, places = np.unique(alphas, return_inverse=True)
        if self.cv is None:
            found = self._by_leaving_out(sample, intercept, distinct, scorer)
        else:
            found = self._by_folds(sample, intercept, distinct, scorer, split_params)

        if np.isnan(scores := found.scores[places]).all(axis=0).any():
            warnings.warn(_NO_SCORES, UndefinedMetricWarning, stacklevel=2)
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
        goal = Goal(intercept, tuple(alphas[best].tolist()))
        estimate = for_each_penalty(lambda alpha: Estimate(found.refit(alpha), None), goal)
        self._adopt(Learned(None, sample.schema, goal, estimate), X)
        with np.errstate(over="ignore"):
            best_score = np.ldexp(scores[best, np.arange(len(best))], 2 * found.power)
        self.alpha_ = alphas[best] if len(best) > 1 else goal.penalties[0]
        is_array = self.alpha_per_target and sample.schema.target_shape
        self.best_score_ = best_score if is_array else best_score[0]
        if self.store_cv_results:
            results = found.results if np.array_equal(alphas, distinct) else found.results[places]
            results = results.T if sample.schema.target_shape else results[:, 0].T
            self.cv_results_ = results.astype(self._learned.dtype, copy=False)
        return self

    def _checked_options(self) -> tuple[bool, Array]:
        for name in "store_cv_results", "alpha_per_target":
            if check_flag(name, getattr(self, name)) and self.cv is not None:
                raise ValueError(f"cv!=None and {name}=True are incompatible. Leave out either.")
        if self.gcv_mode not in (None, "auto", "svd", "eigen"):
            raise ValueError(f'`gcv_mode` must be "auto", "svd" or "eigen"; got {self.gcv_mode!r}.')
        intercept = check_flag("fit_intercept", self.fit_intercept)
        return intercept, _alphas(self.alphas, must_be_positive=self.cv is None)

    def _scorer(
        self, sample: Sample, params: Mapping[str, Any]
    ) -> tuple[Scorer, Mapping[str, Any]]:
        """Return the scorer, and the arguments for the splitter."""
        weights = sample.weights
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"`scoring` must be a name, a callable or None; got {self.scoring!r}.")
        function = _r2 if self.scoring is None else check_scoring(self, self.scoring)
        if (routes := routed(self, weights, params)) is not None:
            given, params = routes.scorer.score, routes.splitter.split
        else:
            given = {"sample_weight": weights} if weights is not None and _weighs(function) else {}
        if params and self.cv is None:
            raise ValueError(f"{', '.join(params)} is for a splitter, but `cv` is None. Pass one.")
        name = "r2" if self.scoring is None else self.scoring
        is_plain = given.keys() <= {"sample_weight"} and given.get("sample_weight") is weights
        has_squares = self.scoring is None if self.cv is None else not reads_rows(sample.rows)
        if not (is_plain and isinstance(name, str) and name in FROM_SQUARES):
            name = None
        elif has_squares:  # so Dask's weights need not be brought here
            return Scorer(function, {}, name), params
        given = {key: at_hand(value) for key, value in given.items()}
        if (weights := given.get("sample_weight")) is not None:
            given["sample_weight"] = np.asarray(for_each_row(weights, sample.shape[0]))
        return Scorer(function, given, name), params

    def _by_folds(
        self, sample: Sample, intercept: bool, alphas: Array, scorer: Scorer, params: Any
    ) -> _Search:
        folds = Folds(sample, self.cv, params, intercept, alphas[0])
        if sample.rows and reads_rows(sample.rows):
            check_values(sample.rows)
            path = functools.partial(path_of_rows, sample.rows, intercept)
        else:
            path = functools.partial(path_of_summary, folds.whole, intercept)
        scores = [fold_scores(sample, fold, intercept, alphas.tolist(), scorer) for fold in folds]
        return _Search(np.mean(scores, axis=0)[:, None], lambda alpha: path([alpha])[0])

    def _by_leaving_out(
        self, sample: Sample, intercept: bool, alphas: Array, scorer: Scorer
    ) -> _Search:
        keeps = self.store_cv_results or self.scoring is not None
        errors, refit = _left_out(sample, intercept, alphas, keeps)
        results = errors.each
        if keeps:
            sides = sample.fold(lambda rows: [weights_and_targets(rows)], operator.add)
            weights, y = np.hsplit(np.vstack(sides), [1])
        if self.scoring is not None:
            np.subtract(y.T, results, out=results)
            y = y.reshape(-1, *sample.schema.target_shape)
            return _Search(row_scores(y, results, scorer, self.alpha_per_target), refit, 0, results)
        if keeps:
            np.square(np.multiply(results, np.sqrt(weights[:, 0]), out=results), out=results)
        scores = errors.sums if self.alpha_per_target else errors.sums.mean(axis=1, keepdims=True)
        return _Search(-scores / errors.each.shape[-1], refit, errors.power, results)


def _alphas(given: Any, must_be_positive: bool) -> Array:
    listed = given if isinstance(given, list | tuple) else np.atleast_1d(given).tolist()
    if not listed:
        raise ValueError("`alphas` is empty. Give at least one penalty.")
    for j, alpha in enumerate(listed):
        if type(alpha) is not float or not 0 < alpha < np.inf:
            name, closed = f"alphas[{j}]" if listed[1:] else "alphas", not must_be_positive
            ends = "left" if closed else "neither"
            check_scalar(alpha, name, numbers.Real, min_val=0.0, include_boundaries=ends)
            check_amount(name, alpha)
    return np.array(listed, float)


def _r2(estimator: BaseModel, X: Any, y: Any, sample_weight: Any = None) -> float:
    return estimator.score(X, y, sample_weight)


def _weighs(scorer: Any) -> bool:
    """Return whether a scorer takes weights, and warn if it does not, as scikit-learn does."""
    if hasattr(scorer, "_accept_sample_weight"):
        takes_weights = scorer._accept_sample_weight()
    else:
        takes_weights = "sample_weight" in inspect.signature(scorer).parameters
    if not takes_weights:
        message = f"The scoring {scorer} does not support sample_weight, so only the fits use it."
        warnings.warn(message, UserWarning, stacklevel=4)
    return bool(takes_weights)


def _require_others(n_rows: float, intercept: bool) -> None:
    if n_rows <= intercept:
        raise ValueError(
            f"Leaving a row out needs another to fit, but `sample_weight` is zero for all but "
            f"{n_rows:.0f}, or X has {n_rows:.0f} sample(s)."
        )


def _left_out(
    sample: Sample, intercept: bool, alphas: Array, keeps: bool
) -> tuple[Errors, Callable[[float], Array]]:
    """Return the leave-one-out errors, and a function that fits all the rows."""
    if (rows := sample.rows) and rows.n_rows < rows.n_terms + intercept:  # a fit can match them all
        gram, side = row_gram(rows, intercept, alphas[0]), weights_and_targets(rows)
        weights, y = side[:, 0], side[:, 1:]
        _require_others(int(np.count_nonzero(weights)), intercept)

        def refit(alpha: float) -> Array:
            params = gram.fit(y, alpha)[0]
            return path_of_rows(rows, intercept, [alpha])[0] if params is None else params

        return Errors.of(gram.errors(y, alphas), weights), refit
    summary = summarise(rows, Goal(intercept, (alphas[0],)))[0] if rows else sample.summary()
    _require_others(summary.tally[N_ROWS], intercept)
    errors = leave_one_out(sample.fold, rows, summary, intercept, alphas, keeps)
    return errors, lambda alpha: path_of_summary(summary, intercept, [alpha])[0]
