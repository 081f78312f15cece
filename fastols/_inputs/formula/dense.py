"""A formula's whole design matrix, for callers that keep their rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..batches import Batch
from .dataset import Dataset
from .design import Design


class Dense(NamedTuple):
    """The rows without a gap, in the final design."""

    X: NDArray[np.float64]  # with a column of ones first, if the formula has an intercept
    y: NDArray[np.float64]  # with a column for each target
    weights: NDArray[np.float64] | None
    kept: NDArray[np.bool_]  # which rows of the data these are
    design: Design

    @classmethod
    def of(cls, dataset: Dataset) -> "Dense":
        """Encode a dataset that is a frame in memory."""
        values = dataset.values()
        if (running := Design(dataset.formula, {}).grown(values)) is None:
            raise ValueError("No rows are left to fit: `data` has none without a missing value.")
        rows = running.final.rows(values)
        table = rows.copy()[values.kept]
        weights = None if values.weights is None else table[:, 0].copy()
        table[:, 0] = 1.0
        X = table[:, int(not dataset.formula.intercept) : rows.n_terms]
        return cls(X, table[:, rows.n_terms :], weights, values.kept, running.final)

    @property
    def names(self) -> tuple[str, ...]:
        return ("Intercept",) * self.design.formula.intercept + self.design.names


def new_matrix(design: Design, batch: Batch) -> NDArray[np.float64]:
    """Return the columns of `Dense.X` for one new row or more. A row with a gap holds NaN."""
    return design.new_rows(batch).copy()[:, int(not design.formula.intercept) :]
