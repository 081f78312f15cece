"""The score of each alpha, by leave-one-out or on folds, with scikit-learn's meanings."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import _safe_indexing  # which is public, for all its name

from ..._engine.memory import Array
from ..._engine.moments.summary import Summary
from ..._engine.penalties.estimate import (
    Estimate,
    Goal,
    from_summary,
    prefers_rows,
    summarise,
    wide_path,
)
from ..._engine.penalties.folds import Fold, Indices, rows_at, weightless
from ..._engine.penalties.residuals import centred_on, residuals_on
from ..._engine.rows.parts import Rows
from ..._engine.segments import ALONE
from ..._engine.threads import each
from .learned import TOLERANCE, Learned, by_steps, needs_steps
from .models import Ridge
from .splits import Sample


class Scorer(NamedTuple):
    """A scorer, with the arguments that it gets beside the estimator, X and y."""

    function: Callable[..., float]
    params: Mapping[str, Any]
    name: str | None  # if it can be had from a summary of the weighted rows


def _share_left(squares: Array, total: Array) -> Array:
    """Return their ratio, which for a constant target is 0 if the fit is perfect and else 1."""
    return np.divide(squares, total, out=1.0 * (squares > 0), where=total > 0)


# Each target's score from its mean squares, in units of 4**power: of the residuals, of their mean,
# and of the target about its own.
FROM_SQUARES: dict[str, Callable[..., Array]] = {
    "r2": lambda mse, bias, variance, power: 1 - _share_left(mse, variance),
    "explained_variance": lambda mse, bias, variance, power: 1 - _share_left(mse - bias, variance),
    "neg_mean_squared_error": lambda mse, bias, variance, power: -np.ldexp(mse, 2 * power),
    "neg_root_mean_squared_error": lambda mse, bias, variance, power: -np.ldexp(mse**0.5, power),
}


def reads_rows(rows: Rows | None) -> bool:
    """Return whether X has too many features to gain from a summary."""
    return rows is not None and (needs_steps(rows) or prefers_rows(rows, Goal(True, (1.0,))))


def path_of_rows(rows: Rows, intercept: bool, alphas: list[float]) -> Array:
    """Return the params that `Ridge` finds, for each alpha and target."""
    if needs_steps(rows):
        goals = (Goal(intercept, (alpha,)) for alpha in alphas)
        return np.array([by_steps(rows, goal, TOLERANCE, None)[0].params for goal in goals])
    if reads_rows(rows):
        return np.array(wide_path(rows, intercept, alphas))
    return path_of_summary(summarise(rows, Goal(intercept, (min(alphas),)))[0], intercept, alphas)


def path_of_summary(summary: Summary, intercept: bool, alphas: list[float]) -> Array:
    params = np.empty((len(alphas), summary.size - summary.n_terms, summary.n_terms))

    def solve(place: int) -> None:
        params[place] = from_summary(summary, Goal(intercept, (alphas[place],))).params

    places = range(len(alphas))
    each(solve, places) if 16 * summary.n_terms**3 > ALONE else list(map(solve, places))
    return params


def fold_scores(
    sample: Sample, fold: Fold, intercept: bool, alphas: list[float], scorer: Scorer
) -> Array:
    """Return each alpha's score on the test set of a fold."""
    if scorer.name == "r2" and len(fold.test_index) < 2:
        return np.full(len(alphas), np.nan)
    if sample.rows and reads_rows(sample.rows):
        train = rows_at(sample.rows, fold.train_index)
        if not train.weights().any():
            raise weightless(fold.number, "training")
        params = path_of_rows(train, intercept, alphas)
    else:
        params = path_of_summary(summary := fold.train, intercept, alphas)
        if scorer.name:
            found = residuals_on(test := fold.test, centred_on(summary, params, intercept))
            n_terms, units = test.n_terms, test.exponent.astype(np.int64)
            sst = np.ldexp(test.squares.hi[n_terms:], 2 * (units[n_terms:] - found.exponent))
            squares = (part / test.squares.hi[0] for part in (found.sse, found.bias, sst))
            return FROM_SQUARES[scorer.name](*squares, found.exponent - units[0]).mean(axis=1)

    X, y = _test_rows(sample, index := fold.test_index)
    given = {key: _part(value, index, sample.shape[0]) for key, value in scorer.params.items()}
    if given.get("sample_weight") is not None and not np.any(given["sample_weight"]):
        raise weightless(fold.number, "test")

    def score(alpha: float, params: Array) -> float:
        learned = Learned(None, sample.schema, Goal(intercept, (alpha,)), Estimate(params, None))
        model = Ridge(alpha, fit_intercept=intercept)._adopt(learned, X)
        return scorer.function(model, X, y, **given)

    return np.array(list(map(score, alphas, params)), float)


def _part(value: Any, index: Indices, n_rows: int) -> Any:
    """Return some rows of an argument that has one for each, and any other argument whole."""
    shape = np.shape(value)
    return _safe_indexing(value, index) if shape and shape[0] == n_rows else value


def _test_rows(sample: Sample, index: Indices) -> tuple[Any, Any]:
    """Return some rows of X and y, in their own containers unless those are Dask's."""
    if sample.rows:
        return _safe_indexing(_by_rows(sample.X), index), _safe_indexing(_by_rows(sample.y), index)
    is_test, n_terms = np.zeros(sample.shape[0], bool), 1 + sample.shape[1]
    is_test[index] = True
    table = np.vstack(sample.fold(_copied, operator.add, is_test))[is_test.cumsum()[index] - 1]
    return table[:, 1:n_terms], table[:, n_terms:].reshape(-1, *sample.schema.target_shape)


def _by_rows(table: Any) -> Any:
    if hasattr(table, "tocsr"):
        return table.tocsr()
    return table if hasattr(table, "shape") else np.asarray(table)


def _copied(rows: Rows, mask: Any) -> list[Array]:
    return [rows_at(rows, np.flatnonzero(mask)).copy()] if mask.any() else []


class _Predicted(RegressorMixin, BaseEstimator):
    """An estimator for a scorer, when the predictions are known and stand in for X."""

    def predict(self, predictions: Array) -> Array:
        return predictions


def row_scores(y: Array, predictions: Array, scorer: Scorer, per_target: bool) -> Array:
    """Return the score of the predictions for each alpha, and each target if `per_target`."""
    score = functools.partial(scorer.function, _Predicted(), **scorer.params)
    if not per_target or y.ndim == 1:
        return np.array([[score(each.T.reshape(y.shape), y)] for each in predictions], float)
    return np.array([list(map(score, each, y.T)) for each in predictions], float)
