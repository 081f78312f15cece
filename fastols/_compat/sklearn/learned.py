"""What an estimator has learned: its totals so far and, once read, their solution."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._api.totals import Totals, add_batch
from ..._engine.driver import regress_summary
from ..._engine.memory import Array
from ..._engine.moments.summary import Summary
from ..._engine.penalties.conjugate_gradients import solve_iteratively
from ..._engine.penalties.estimate import (
    Estimate,
    Goal,
    from_rows,
    from_summary,
    prefers_rows,
    summarise,
)
from ..._engine.penalties.wide_ridge import as_arrays
from ..._engine.rows.block import N_ROWS
from ..._engine.rows.csr import sparse_matrix
from ..._engine.rows.parts import Labels, Rows
from ..._engine.solve.spectrum import feature_spectrum
from ..._inputs.arrays import as_numbers, is_dask
from ..._inputs.problem import read
from ..._inputs.schema import Schema
from ..._inputs.table import Table
from ..._results.state import State, from_state, read_schema, to_state

LABELS = Labels(
    weights="sample_weight", by_index=False, gap_remedy="Remove such rows or impute them first."
)

# A wide fit keeps its rows, which are smaller than their summary, up to this many features.
WIDEST_STREAM = 4096

# The share of X'y that conjugate gradients may leave unexplained.
TOLERANCE = 1e-10

# A sparse X is solved iteratively if it has more features and more cells than these.
_WIDEST_SPARSE, _SMALL_SPARSE = 2048, 1 << 22
_MOST_DIRECT = 1 << 25  # cells of a matrix that may take over where the steps fail
_NOT_CONVERGED = (
    "The iterative solver did not converge. Scale the features, make the weights more even, or "
    "raise the penalty."
)


@dataclass(slots=True, eq=False)
class Learned:
    """A summary, or else the rows of a wide fit as (weights, X, y), or else neither."""

    summary: Summary | None
    schema: Schema
    goal: Goal
    estimate: Estimate | None = None
    table: Sequence[NDArray[Any]] | None = None
    sketch: Array | None = None  # which has the singular values of a wide fit
    n_steps: int = 0  # of the iterative solver
    _singular: Array | None = None

    @classmethod
    def from_rows(
        cls, X: Any, y: Any, weights: Any, goal: Goal, tolerance: float, most_steps: int | None
    ) -> "Learned":
        """Fit all the rows. The last two arguments are for a sparse X that is solved by steps."""
        if is_dask(X, y, weights):
            from ..._api.dask import Partitioned

            parts = Partitioned(as_matrix(X), y, weights, None, False, LABELS)
            totals = parts.totals(with_sse=False)
            return cls(*totals, _check_penalties(goal, totals.schema))
        rows, schema = read(as_matrix(X), y, weights, False, LABELS)
        _check_penalties(goal, schema)
        if needs_steps(rows):
            estimate, n_steps = by_steps(rows, goal, tolerance, most_steps)
            return cls(None, schema, goal, estimate, n_steps=n_steps)
        if not prefers_rows(rows, goal):
            summary, estimate = summarise(rows, goal)
            return cls(summary, schema, goal, estimate)
        estimate, sketch = from_rows(rows, goal)
        can_stream = schema.n_cols <= WIDEST_STREAM
        table = [rows.weights(), *map(np.array, as_arrays(rows))] if can_stream else None
        return cls(None, schema, goal, estimate, table, sketch)

    @classmethod
    def with_batch(
        cls, before: "Learned | None", X: Any, y: Any, weights: Any, goal: Goal
    ) -> "Learned | None":
        totals = before._totals() if before else None
        totals = add_batch(totals, X, y, weights, False, False, LABELS)
        return totals and cls(*totals, _check_penalties(goal, totals.schema))

    @property
    def dtype(self) -> type[np.floating[Any]]:
        """Of the results, which is float32 if every feature was."""
        return np.float32 if self.schema.is_single else np.float64

    def solved(self) -> Estimate:
        if self.estimate is None:
            if self.summary is None or self.summary.tally[N_ROWS] == 0:
                raise ValueError(
                    "`sample_weight` has been zero for every row, so there is nothing to solve."
                )
            self.estimate = from_summary(self.summary, self.goal)
        return self.estimate

    def singular_values(self) -> Array | None:
        """Return those of the weighted, centred X, unless it was solved by steps."""
        if self._singular is None and self.sketch is not None:
            self._singular = np.linalg.svdvals(self.sketch)[: self.schema.n_cols]
        elif self._singular is None and self.summary is not None:
            regression = regress_summary(self.summary, self.goal.intercept, literally=True)
            self._singular = feature_spectrum(regression)[: int(self.summary.tally[N_ROWS])]
        return self._singular

    def to_state(self) -> State:
        """Leave out the rows, and the sketch, which holds their products with each other."""
        has_sketch = self.sketch is not None and self.sketch.size > 0
        return to_state(
            self.summary,
            self.schema,
            goal=self.goal._asdict(),
            estimate=self.estimate and self.estimate._asdict(),
            is_single=self.schema.is_single,
            n_steps=self.n_steps,
            singular=self.singular_values() if has_sketch else self._singular,
        )

    @classmethod
    def from_state(cls, state: State) -> "Learned":
        summary, schema = from_state(state) if state["arrays"] else (None, read_schema(state))
        estimate = state["estimate"] and Estimate(**state["estimate"])
        is_single = state["is_single"]
        if is_single is None and summary:  # version 1 left it to the summary
            is_single = summary.eps[1 : summary.n_terms].min() > 1e-9
        schema = schema._replace(is_single=bool(is_single))
        # Only version 1 has a table and a sketch.
        if (table := state.get("table")) is not None:
            table = np.hsplit(table, [1, 1 + schema.n_cols])
        saved: Any = map(state.get, ("sketch", "n_steps", "singular"))
        return cls(summary, schema, Goal(**state["goal"]), estimate, table, *saved)

    def _totals(self) -> Totals | None:
        if self.summary is not None:
            return Totals(self.summary, self.schema)
        if self.table is None and self.schema.n_cols <= WIDEST_STREAM and not self.n_steps:
            raise ValueError(
                "`partial_fit` cannot continue this model: its `fit` had so few rows that it kept "
                "them instead of a summary, and a pickle leaves rows out. Use `partial_fit` from "
                "the first batch on."
            )
        if self.table is None:
            raise ValueError(
                f"`partial_fit` cannot continue this `fit`, whose {self.schema.n_cols:,} features "
                "were too many for a Gram matrix. Use `partial_fit` from the first batch on."
            )
        weights, X, y = self.table
        X = X.astype(np.float32, copy=False) if self.schema.is_single else X
        totals = add_batch(None, X, y, weights.ravel(), False, False)
        return totals and Totals(totals.summary, self.schema)


def needs_steps(rows: Rows) -> bool:
    """Return whether X is sparse and too large for a Gram matrix."""
    n_cols = rows.n_terms - 1
    is_large = n_cols > _WIDEST_SPARSE and rows.n_rows * n_cols > _SMALL_SPARSE
    return is_large and sparse_matrix(rows) is not None


def by_steps(
    rows: Rows, goal: Goal, tolerance: float, most_steps: int | None
) -> tuple[Estimate, int]:
    if goal.positive:
        raise ValueError(f"A positive fit of a sparse X takes at most {_WIDEST_SPARSE:,} features.")
    penalties = np.broadcast_to(goal.penalties, rows.size - rows.n_terms)
    params, n_steps, converged = solve_iteratively(
        rows, goal.intercept, penalties, tolerance, most_steps
    )
    n_cols = rows.n_terms - 1
    if not converged and not most_steps and min(rows.n_rows, n_cols) * n_cols <= _MOST_DIRECT:
        direct = from_rows(rows, goal)[0] if prefers_rows(rows, goal) else summarise(rows, goal)[1]
        params = direct.params
    elif not converged:
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(_NOT_CONVERGED, ConvergenceWarning, stacklevel=4)
    return Estimate(params, None), n_steps


def _check_penalties(goal: Goal, schema: Schema) -> Goal:
    if len(goal.penalties) != 1 and len(goal.penalties) != schema.n_targets:
        raise ValueError(
            f"`alpha` has {len(goal.penalties)} penalties, but `y` has {schema.n_targets} "
            "target(s)."
        )
    return goal


def as_matrix(X: Any, n_cols: int | None = None, model: object = None) -> Any:
    """Return `X` or raise, in scikit-learn's words, unless it is 2-D with any given width."""
    X = as_numbers(X, "X") if type(X) in (list, tuple) else X
    shape = getattr(X, "shape", None) or Table(X, "X", 1).shape
    if len(shape) != 2:
        raise ValueError(
            f"`X` must be 2-D, but it has {len(shape)} dimension(s). Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one sample."
        )
    if n_cols is not None and shape[1] != n_cols:
        raise ValueError(
            f"X has {shape[1]} features, but {type(model).__name__} is expecting {n_cols} "
            "features as input."
        )
    return X
