"""A ridge fit with the statistics that a `Fit` reports."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..driver import regress_summary
from ..memory import NO_FLOATS, Array
from ..moments.accumulate import accumulate
from ..moments.algebra import penalised
from ..moments.summary import MAX_GAIN, Summary
from ..rows.evaluate import Model, apply, residual_squares
from ..rows.parts import Part, Rows
from ..solve.regression import Regression
from ..solve.solution import Solution
from ..threads import cached_property
from ..wide import checked_copy
from .estimate import Goal, from_rows, from_summary, prefers_rows, summarise
from .folds import rows_at
from .residuals import centred_on, residuals_on
from .row_gram import row_gram
from .wide_ridge import weights_and_targets

PROMISED_DIGITS = 10.0


class RidgeRegression(Regression):
    """Penalised coefficients, with plain sums of squares. Every term is kept, and has no variance.

    `summary` bears no penalty. That of a wide fit has no features, only the ones and the targets.
    """

    def __init__(
        self,
        summary: Summary,
        intercept: bool,
        alpha: float,
        params: Array,
        model: Model,
        squares: Array,  # SSE, and the explained squares
        df_effective: float | None = None,
    ) -> None:
        super().__init__(summary, Solution(NO_FLOATS, 0, 0), 0, intercept, False)
        self.alpha, self._params, self._model, self._squares = alpha, params, model, squares
        self._df_effective = df_effective

    def to_state(self) -> dict[str, Any]:
        """Return the plain values from which `from_state` gives the same bits again."""
        arrays = {"params": self._params, **self._model._asdict(), "squares": self._squares}
        return {"alpha": self.alpha, "df_effective": self._df_effective, **arrays}

    @classmethod
    def from_state(
        cls, summary: Summary, intercept: bool, state: Mapping[str, Any]
    ) -> "RidgeRegression":
        model = Model(state["shift"], state["terms"])
        rest = state["params"], model, state["squares"], state["df_effective"]
        return cls(summary, intercept, state["alpha"], *rest)

    @property
    def params(self) -> Array:
        return self._params.view()

    @property
    def sse(self) -> Array:
        return self._squares[0]

    @property
    def explained(self) -> Array:
        return np.maximum(self._squares[1], 0.0)

    @property
    def variance(self) -> Array:
        return np.full(self._params.shape[1], np.nan)

    @property
    def kept(self) -> NDArray[np.bool_]:
        return (np.arange(self._params.shape[1]) > 0) | self.intercept

    @property
    def rank(self) -> int:
        return self._params.shape[1] - (not self.intercept)

    @property
    def is_wide(self) -> bool:
        return self.summary.n_terms < self._params.shape[1]

    @property
    def df_effective(self) -> float:
        """The trace of the hat matrix, in which an intercept counts 1."""
        if self._df_effective is None:
            self._df_effective = self.intercept + _trace(self.with_penalty, self.alpha)
        return self._df_effective

    @cached_property
    def with_penalty(self) -> Regression:
        """The regression of the penalised sums, whose whiteners give the hat matrix."""
        if self.is_wide:
            raise ValueError(
                "A ridge fit with far more features than rows keeps no Gram matrix, so it has no "
                "leverage. Fit through `Moments(ridge=)` to keep one."
            )
        return regress_summary(penalised(self.summary, self.alpha), self.intercept, literally=True)

    def digits(self, most_gain: float = MAX_GAIN) -> Array:
        bound = np.full(len(self.sse), np.inf) if self.is_wide else self.with_penalty.digits()
        return np.minimum(bound, PROMISED_DIGITS)

    def model(self) -> Model:
        return self._model


def ridge_of_rows(rows: Rows, intercept: bool, alpha: float) -> RidgeRegression:
    """Fit as `Ridge` does, with an `alpha` above 0."""
    goal = Goal(intercept, (alpha,))
    if prefers_rows(rows, goal):
        return _of_wide_rows(rows, goal)
    summary, estimate = summarise(rows, goal)
    return _finished(summary, goal, estimate.params, rows)


def ridge_of_summary(summary: Summary, intercept: bool, alpha: float) -> RidgeRegression:
    """Do the same for the plain summary of some rows, which was summed ``with_sse``."""
    goal = Goal(intercept, (alpha,))
    return _finished(summary, goal, from_summary(summary, goal).params)


def _finished(
    summary: Summary, goal: Goal, params: Array, rows: Rows | None = None
) -> RidgeRegression:
    model = centred_on(summary, params, goal.intercept)
    found, units = residuals_on(summary, model, centred=goal.intercept), _target_units(summary)
    squares = np.ldexp([found.sse, found.explained], 2 * (found.exponent - units))
    if rows and found.is_cancelled.any():
        squares[0] = np.ldexp(residual_squares(model, rows), -2 * units)
    return RidgeRegression(summary, goal.intercept, goal.penalties[0], params, model, squares)


def _of_wide_rows(rows: Rows, goal: Goal) -> RidgeRegression:
    intercept, alpha, n_terms = goal.intercept, goal.penalties[0], rows.n_terms
    side, used = weights_and_targets(rows), rows
    if rows.drop:
        side[:, 0] = checked_copy(rows)[:, 0]
        used = rows_at(rows, np.flatnonzero(side[:, 0] > 0))
    gram, n_targets = row_gram(used, intercept, alpha), rows.size - n_terms
    parts = Part(side[:, 1:], 1, n_targets), Part(side[:, 0], 0)
    summary = accumulate(Rows(parts, rows.n_rows, 0, n_targets, rows.drop), precise=True)
    weights, y = np.hsplit(weights_and_targets(used), [1])
    params, residuals, df = gram.fit(y, alpha)
    params = from_rows(used, goal)[0].params if params is None else params

    heaviest, shares = int(weights.argmax()), weights[:, 0] / weights.max()
    model = Model(np.zeros(rows.size), params.copy())
    model.shift[1:] = used.between(heaviest, heaviest + 1)[0, 1:] * intercept
    model.terms[:, 0] = 0.0
    features = [part for part in used.parts if 0 < part.column < n_terms]
    about_shift = Model(np.r_[model.shift[:n_terms], np.zeros(n_targets)], model.terms)
    fitted = apply(about_shift, Rows(features, used.n_rows, n_terms - 1, 0))
    if intercept:
        model.terms[:, 0] = np.average(y - model.shift[n_terms:] - fitted, axis=0, weights=shares)
        fitted -= np.average(fitted, axis=0, weights=shares)
    roots, units = np.sqrt(weights), _target_units(summary)
    fitted, residuals = (np.ldexp(part * roots, -units) for part in (fitted, residuals))
    squares = np.array([residuals**2, fitted * (fitted + 2 * residuals)]).sum(axis=1)
    return RidgeRegression(summary, intercept, alpha, params, model, squares, df)


def _target_units(summary: Summary) -> NDArray[np.int64]:
    return summary.exponent[summary.n_terms :].astype(np.int64)


def _trace(regression: Regression, alpha: float) -> float:
    """Return the features' part in the hat matrix's trace, from sums that bear the penalty."""
    penalties = np.ldexp(alpha, -2 * regression.exponent[1 : regression.summary.n_terms])
    shares = 1 - penalties * regression.variance[1:]
    return float(np.maximum(shares[regression.kept[1:]], 0.0).sum())
