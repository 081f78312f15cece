"""The counts, means and sums of a `Moments`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._engine.memory import Array
from .._engine.moments.summary import count_observations, means, sums
from .._engine.rows.block import N_MISSING, N_ROWS
from .retention import Retention
from .totals import Totals

if TYPE_CHECKING:
    from .formula_moments import KeptFormula


class MomentSums:
    """The part of a `Moments` that needs no solving."""

    _kept: Retention
    _formula: "KeptFormula | None"
    _frequency: bool  # whether weights count repeats of a row

    @property
    def formula(self) -> str | None:
        """The formula, if there is one."""
        return self._formula.text if self._formula else None

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each feature."""
        if (schema := self._kept.schema) is None:
            return ()
        return schema.feature_names if schema.design is None else schema.design.final.names

    @property
    def nobs(self) -> float:
        """The number of rows of positive weight or, for frequencies, the sum of the weights."""
        totals = self._kept.totals
        return count_observations(totals.summary, self._frequency) if totals else 0

    @property
    def n_missing(self) -> int:
        """The number of rows that were dropped for a missing value."""
        totals = self._kept.totals
        return int(totals.summary.tally[N_MISSING]) if totals else 0

    @property
    def last_time(self) -> Any:
        """The latest of the `times` so far, or None. A date is NumPy's, in UTC if it had a zone."""
        return (clock := self._kept.clock) and clock.as_given()

    @property
    def mean_x(self) -> Array:
        """The weighted mean of each feature, of shape (p,)."""
        totals = self._filled()
        return totals.of_features(means(totals.summary))

    @property
    def mean_y(self) -> Any:
        """The weighted mean of the target, or of each of several."""
        totals = self._filled()
        return totals.of_targets(means(totals.summary))

    @property
    def sum_weights(self) -> float:
        """Σw, which is the number of rows if there are no weights."""
        totals = self._kept.totals
        return float(sums(totals.summary).of_columns[0]) if totals else 0.0

    @property
    def sum_x(self) -> Array:
        """Σwx for each feature, of shape (p,)."""
        totals = self._filled()
        return totals.of_features(sums(totals.summary).of_columns)

    @property
    def sum_y(self) -> Any:
        """Σwy for the target, or for each of several."""
        totals = self._filled()
        return totals.of_targets(sums(totals.summary).of_columns)

    @property
    def sum_xx(self) -> Array:
        """Σwx² for each feature, of shape (p,)."""
        totals = self._filled()
        return totals.of_features(sums(totals.summary).of_squares)

    @property
    def sum_yy(self) -> Any:
        """Σwy² for the target, or for each of several."""
        totals = self._filled()
        return totals.of_targets(sums(totals.summary).of_squares)

    @property
    def sum_xy(self) -> Array:
        """Σwxy for each feature, of shape (p,) or (k, p)."""
        summary, schema = self._filled()
        return sums(summary).of_products.reshape(*schema.target_shape, -1)

    @property
    def scatter(self) -> Array:
        """The weighted cross products of ``[X, y]`` about their means, of shape (p + k, p + k).

        Those of two different targets are not summed, and so are NaN. They bear no penalty.
        """
        summary = self._filled().summary
        size, exponent = summary.size, summary.exponent.astype(np.int64)
        lower = np.full((size, size), np.nan)
        is_held = np.tri(size, k=-1, dtype=bool) & (np.arange(size) < summary.n_terms)
        lower[is_held] = summary.scatter.entries.hi
        np.fill_diagonal(lower, np.maximum(summary.squares.hi, 0.0))
        return np.ldexp(np.fmax(lower, lower.T), exponent[:, None] + exponent)[1:, 1:]

    def _filled(self, kept: Retention | None = None) -> Totals:
        """Return the totals in the columns that fits report."""
        totals = (kept or self._kept).totals
        if totals is None or totals.summary.tally[N_ROWS] <= 0:
            raise ValueError(
                "This summary has no rows of positive weight yet. Call `update` first."
            )
        return totals if self._formula is None else self._formula.finished(totals)
