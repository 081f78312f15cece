"""What a `Moments` solves: fits, predictions and scores."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from .._engine.memory import Array
from .._engine.moments.algebra import selected
from .._engine.rows.block import N_ROWS
from .._engine.rows.evaluate import Model
from .._engine.threads import lock_of
from .._engine.tracker import Tracker
from .._inputs.amounts import read_ridge
from .._inputs.arrays import is_dask
from .._inputs.events import Events, as_event
from .._inputs.options import allows_unseen
from .._inputs.problem import read
from .._inputs.schema import Schema
from .._inputs.table import Data
from .._results import per_row
from .._results.one_fit import Fit
from .finishing import Settings, finish
from .moment_sums import MomentSums
from .retention import Retention
from .warning import warn_of_dropped

_FEW = 8  # rows that are predicted as events are, since the next update may be as small


class MomentFits(MomentSums):
    """The part of a `Moments` that solves. Its last four fields are caches."""

    _ridge: float
    _drop: bool
    _events: Events | None
    _tracker: Tracker | None  # of `_kept`
    _untracked: Retention | None  # the last that no tracker would serve
    _solved: tuple[Retention, Fit] | None

    def fit(
        self,
        columns: Sequence[str | int] | None = None,
        intercept: bool = True,
        *,
        ridge: float | None = None,
    ) -> Fit:
        """Solve the rows so far, with classical standard errors.

        Parameters
        ----------
        columns : sequence of str or int, optional
            The features to use, by name or by position. The default is all of them.
        intercept : bool
            Whether the model has an intercept. A formula says so itself.
        ridge : float, optional
            A penalty in place of the summary's own, so that a search needs only one summary.

        Returns
        -------
        Fit
            It does not change with later updates.

        Warns
        -----
        DroppedColumnsWarning
            If a feature depends on earlier terms, as some must until there are enough rows.
        """
        penalty = self._ridge if ridge is None else read_ridge(ridge)
        result = self._fit(self._kept, columns, intercept, penalty)
        warn_of_dropped(result)
        return result

    def _fit(
        self, kept: Retention, columns: Sequence[str | int] | None, intercept: bool, penalty: float
    ) -> Fit:
        summary, schema = self._filled(kept)
        if schema.design is not None:
            if not intercept and schema.design.formula.intercept:
                raise ValueError("To fit a formula without an intercept, write `- 1` in it.")
            intercept = schema.design.formula.intercept
            if self._formula and columns is None and not penalty:
                summary = self._formula.with_baselines_dropped(summary, schema.design)
        if columns is not None:
            positions = _positions(columns, schema.feature_names)
            targets = range(summary.n_terms, summary.size)
            summary = selected(summary, (j + 1 for j in positions), targets)
            schema = schema.picked(positions)
        settings = Settings(self._frequency, None, penalty)
        return finish(summary, schema, bool(intercept), settings, None, ())

    def predict(self, X: Data, *, unseen: Literal["raise", "nan"] = "raise") -> Any:
        """Predict as ``fit().predict`` does, but without solving again after each small update.

        With `ridge`, the prediction is 0 until there are rows. Dropped features give no warning.

        Parameters
        ----------
        X : dict, array-like or frame
            One event, as a dict of scalars or a row, or a batch as for `Fit.predict`. If there is
            only one feature, an event is a dict or a scalar.
        unseen : {"raise", "nan"}
            What to do about a level of a formula's category that no update has had.

        Returns
        -------
        float or ndarray
            For one event a float, or shape (k,) for several targets. Otherwise (n,) or (n, k).

        Examples
        --------
        >>> moments = Moments(ridge=0.5)
        >>> for price, sold in [(1, 3), (2, 5), (3, 7)]:
        ...     print(round(moments.predict({"price": price}), 6))
        ...     _ = moments.update({"price": price}, sold)
        0.0
        3.0
        5.5
        """
        is_lenient = allows_unseen(unseen)
        with lock_of(self):
            kept, tracker = self._kept, self._tracker
            x = self._events_in(schema).features(X) if (schema := kept.schema) else None
            if x is not None and tracker and not math.isnan(value := tracker.predict(x)):
                return value
            schema = _final(schema, is_lenient)
            event = as_event(X, schema) if x is None else x[None].copy()
            model = self._tracked() if event is not None or _is_short(X) else None
        X = X if event is None else event
        if model and schema:
            values = per_row.evaluate(model, schema, X)
        elif self._ridge and not _has_rows(kept):
            zeros = functools.partial(_zeros, schema, bool(self._formula))
            values = per_row.run(zeros, {"X": X}, schema.target_shape if schema else ())
        else:
            values = self._fit_of(kept).predict(X, unseen=unseen)
        if event is None:
            return values
        return values[0] if values.ndim > 1 else float(values[0])

    def _fit_of(self, kept: Retention) -> Fit:
        if not ((solved := self._solved) and solved[0] is kept):
            solved = self._solved = kept, self._fit(kept, None, True, self._ridge)
        return solved[1]

    def _tracked(self) -> Model | None:
        """Return the tracker's model, after starting it afresh if need be and if it can be."""
        if self._tracker and (model := self._tracker.model()):
            return model
        self._tracker, kept, mix = None, self._kept, None
        if self._untracked is kept or not _has_rows(kept):
            return None
        if design := kept.schema and kept.schema.design:
            from .._inputs.formula.event_rows import mix_to_final

            chooses_columns = not self._ridge and design.final.baselines_last()
            if chooses_columns or not design.formula.intercept:
                return None
            mix = mix_to_final(design)
        self._tracker = Tracker.of(self._filled().summary, self._ridge, mix)
        self._untracked = None if self._tracker else kept
        return self._tracker.model() if self._tracker else None

    def _events_in(self, schema: Schema) -> Events:
        if (events := self._events) is None or events.schema is not schema:
            events = self._formula.events(schema) if self._formula else Events(schema, self._drop)
            self._events = events
        return events

    def score(self, fit: Any) -> Any:
        """Return the R² of any linear fit on the rows so far, without reading them again.

        Parameters
        ----------
        fit : Fit or estimator
            From these rows or others, with some or all of these columns. An estimator needs
            `coef_` and `intercept_`.

        Returns
        -------
        float, or ndarray of shape (k,)
            1 - SSE / SST, with the rows' weights and about the target's mean, as in scikit-learn.
            It is negative for a fit that is worse than that mean, and NaN for a constant target.

        Examples
        --------
        >>> train, test = Moments().update([1, 2], [3, 5]), Moments().update([3, 4], [7, 11])
        >>> test.score(train.fit())
        0.5
        """
        from .scoring import r_squared

        kept = self._kept
        final = self._filled(kept)
        return r_squared(fit, kept.totals or final, final)


def _final(schema: Schema | None, is_lenient: bool) -> Schema | None:
    if not (schema and schema.design):
        return schema
    return Schema.of_design(schema.design.final.lenient if is_lenient else schema.design.final)


def _is_short(X: Data) -> bool:
    is_sized = isinstance(X, list | tuple) or (hasattr(X, "shape") and not is_dask(X))
    return is_sized and (X.shape[0] if hasattr(X, "shape") else len(X)) <= _FEW


def _has_rows(kept: Retention) -> bool:
    return bool((totals := kept.totals) and totals.summary.tally[N_ROWS] > 0)


def _zeros(schema: Schema | None, has_formula: bool, X: Data) -> Array:
    """Return what a ridge fit of no rows predicts."""
    shape = schema.target_shape if schema else ()
    if has_formula and not isinstance(X, np.ndarray):
        from .._inputs.batches import as_batch

        return np.zeros((as_batch(X).n_rows, *shape))
    return np.zeros((read(X, model=schema)[0].n_rows, *shape))


def _positions(columns: Sequence[str | int], names: tuple[str, ...]) -> list[int]:
    known: dict[str | int, int] = {name: j for j, name in enumerate(names)}
    known |= {j: j % len(names) for j in range(-len(names), len(names))}
    chosen: list[Any] = [columns] if np.isscalar(columns) else list(columns)
    for column in chosen:
        if isinstance(column, bool | np.bool_) or column not in known:
            raise ValueError(
                f"`columns` must be names or positions among the {len(names)} features, and "
                f"{column!r} is neither."
            )
    positions = [known[column] for column in chosen]
    if not positions or len(set(positions)) < len(positions):
        raise ValueError(f"`columns` must list at least one feature, and none twice; got {chosen}.")
    return positions
