"""What an estimator has learned: its totals so far and, once read, their solution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.minimum_norm import minimum_norm, minimum_norm_wide
from .._core.regression import Regression, regress
from .._core.rows import Labels
from .._core.wide import is_wide
from .._fits.totals import Totals, add_batch
from .._inputs.lazy import is_dask
from .._inputs.problem import join, require_rows
from .._inputs.schema import Schema
from .._inputs.shortcut import regress_small
from .._inputs.table import Table
from .._kernels.summary import N_ROWS, Summary
from .._results.state import State, from_state, read_schema, to_state

LABELS = Labels(weights="sample_weight", gap_remedy="Remove such rows or impute them first.")

# A wide fit keeps its rows, which are smaller than their summary, up to this many features.
_WIDEST_STREAM = 4096


@dataclass(slots=True, eq=False)
class Learned:
    """A summary, or else the rows of a wide fit as ``[weights, X, y]``, or else neither."""

    summary: Summary | None
    schema: Schema
    intercept: bool
    solved: tuple[NDArray[np.float64], int] | None = None  # params, and the rank
    table: NDArray[np.float64] | None = None

    @classmethod
    def from_rows(cls, X: Any, y: Any, weights: Any, intercept: bool) -> "Learned":
        if (small := regress_small(X, y, weights, intercept)) and X.ndim == 2:
            regression, schema = small
            return cls(regression.summary, schema, intercept, (regression.params, schema.n_cols))
        if is_dask(X, y, weights):
            from .._fits.dask import summarise

            check_matrix((0,) * np.ndim(X))
            return cls(
                *summarise(X, y, weights, False, with_targets=False, labels=LABELS), intercept
            )
        features = Table(X, "X", 1)
        check_matrix(features.shape)
        require_rows(features.shape)
        targets = Table(y, "y", 1 + features.width)
        rows, schema = join(features, targets, weights, False, LABELS), Schema.of(features, targets)
        if not is_wide(rows):
            regression = regress(rows, intercept)
            return cls(regression.summary, schema, intercept, minimum_norm(regression))
        solved = minimum_norm_wide(rows, intercept)
        return cls(
            None,
            schema,
            intercept,
            solved,
            rows.copy() if schema.n_cols <= _WIDEST_STREAM else None,
        )

    @classmethod
    def with_batch(
        cls, before: "Learned | None", X: Any, y: Any, weights: Any, intercept: bool
    ) -> "Learned | None":
        shape = getattr(X, "shape", None) or Table(X, "X", 1).shape
        check_matrix(shape, before.schema.n_cols if before else None)
        totals = add_batch(
            before._totals() if before else None, X, y, weights, False, False, LABELS
        )
        return totals and cls(*totals, intercept)

    @property
    def attributes(self) -> tuple[NDArray[np.float64], Any, int]:
        """`coef_`, `intercept_` and `rank_`."""
        if self.solved is None:
            if self.summary is None or self.summary.tally[N_ROWS] == 0:
                raise ValueError(
                    "`sample_weight` has been zero for every row, so there is nothing to solve."
                )
            self.solved = minimum_norm(
                Regression.without_rows(self.summary, self.intercept, with_sse=False)
            )
        params, rank = self.solved
        params = params if self.schema.target_shape else params[0]
        return params[..., 1:], params.T[0] if self.intercept else 0.0, rank

    def to_state(self) -> State:
        return to_state(
            self.summary,
            self.schema,
            intercept=self.intercept,
            solved=self.solved,
            table=self.table,
        )

    @classmethod
    def from_state(cls, state: State) -> "Learned":
        summary, schema = from_state(state) if state["arrays"] else (None, read_schema(state))
        return cls(summary, schema, state["intercept"], state["solved"], state["table"])

    def _totals(self) -> Totals | None:
        if self.summary is not None:
            return Totals(self.summary, self.schema)
        if self.table is None:
            raise ValueError(
                f"`partial_fit` cannot continue this `fit`, whose {self.schema.n_cols:,} features "
                "so outnumbered its rows that no Gram matrix was formed. Use `partial_fit` from "
                "the first batch "
                "on."
            )
        weights, X, y = np.hsplit(self.table, [1, 1 + self.schema.n_cols])
        totals = add_batch(None, X, y, weights[:, 0], False, False)
        return totals and Totals(totals.summary, self.schema)


def check_matrix(shape: tuple[int, ...], n_cols: int | None = None) -> None:
    """Raise, in scikit-learn's words, unless X is 2-D with any given number of columns."""
    if len(shape) != 2:
        raise ValueError(
            f"`X` must be 2-D, but it has {len(shape)} dimension(s). Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one sample."
        )
    if n_cols is not None and shape[1] != n_cols:
        raise ValueError(
            f"X has {shape[1]} features, but LinearRegression is expecting {n_cols} features as "
            "input."
        )
