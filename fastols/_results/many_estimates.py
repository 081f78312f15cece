"""The coefficients and statistics of many regressions, read from their table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.many import outcomes as row
from .._engine.many.outcomes import Options, Results, entry
from .._engine.memory import Array
from .._engine.threads import cached_property
from .._inputs.schema import Schema
from .layouts import Grid, Layout
from .statistics import Statistics, Sums, lazy, per_term, term_names

_STATUS = np.array(["ok", "too few rows", "dropped", "out of range"], object)


class ManyEstimates(Statistics):
    """The part of a `Fits` that needs no rows."""

    _cells: Array  # a table as ``many.outcomes`` lays it out, with the fits on its last axis
    _shared: Array | None  # what its targets have in common, and it lacks until that is needed
    _options: Options
    _schema: Schema
    _layout: Layout

    def __init__(
        self,
        table: Array,
        options: Options,
        schema: Schema,
        layout: Layout,
        shared: Array | None = None,
    ) -> None:
        self.__dict__.update(
            _cells=table, _shared=shared, _options=options, _schema=schema, _layout=layout
        )

    @property
    def has_intercept(self) -> bool:
        """Whether the models have an intercept."""
        return self._options.intercept

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each of `params`."""
        return term_names(self._schema, self.has_intercept)

    @property
    def target_names(self) -> tuple[str, ...]:
        """The name of each target."""
        return self._schema.target_names

    @lazy
    def status(self) -> NDArray[np.object_]:
        """How each fit went: "ok", "dropped" if it left out a feature, or else why it is NaN.

        That is "too few rows", or "out of range" if float64 cannot hold a coefficient.
        """
        return _STATUS[self._statistic(row.STATUS).astype(np.intp)]

    @lazy
    def dropped(self) -> NDArray[np.bool_]:
        """Which features each fit left out as dependent on earlier terms, shaped as `coef`."""
        return self._variance[..., 1:] == 0

    @lazy
    def rank(self) -> NDArray[np.intp]:
        """The number of independent terms, counting the intercept. It is 0 for a NaN fit."""
        return (self._variance > 0).sum(axis=-1)

    @property
    def ridge(self) -> float:
        """The penalty of each fit, or 0."""
        return self._options.ridge

    @lazy
    def df_effective(self) -> Any:
        """The trace of each hat matrix: `rank`, or less with `ridge`."""
        if not self.ridge:
            return self.rank
        variance = self._variance[..., 1:]
        powers = self._exponents[..., 1:-1] if self._exponents.any() else 0
        shares = 1 - np.ldexp(self.ridge, -2 * powers) * variance
        features = np.where(variance > 0, np.maximum(shares, 0.0), 0.0).sum(axis=-1)
        return features + (self._variance[..., 0] > 0)

    @lazy
    def nobs(self) -> Array:
        """The number of rows of positive weight or, for frequencies, the sum of the weights."""
        return self._statistic(row.COUNT) + self._options.usual_count

    @lazy
    def n_missing(self) -> NDArray[np.int64]:
        """The number of each fit's rows that were dropped for a missing value."""
        return self._statistic(row.GAPS).astype(np.int64)

    @lazy
    def digits(self) -> Array:
        """A cautious estimate of the correct digits in the worst coefficient: mostly just 10."""
        digits = self._statistic(row.DIGITS)
        return np.where(self.rank > 0, np.where(digits > 0, digits, 10.0), np.nan)

    @lazy
    def bse(self) -> Array:
        """The standard error of each of `params`. With `ridge` it is NaN."""
        if self.ridge:
            return np.full_like(self.params, np.nan)
        errors = np.sqrt(self._variance)
        errors *= per_term(np.sqrt(self._scale))
        np.copyto(errors, np.nan, where=self._variance == 0)
        if self._exponents.any():
            np.ldexp(errors, self._exponents[..., -1:] - self._exponents[..., :-1], out=errors)
        return errors[..., not self.has_intercept :]

    def _errors(self, contrast: Array) -> Array:
        """Return the standard error of a combination of the coefficients of ``[1, X]``."""
        n_terms, used = self._options.n_terms, np.flatnonzero(contrast)
        if len(used) == 1:
            return abs(contrast[used[0]]) * self.bse[..., used[0] - (not self.has_intercept)]
        if not self._options.keeps_factor:
            raise ValueError(
                "These fits kept only the variance of each param, so they cannot test several at "
                "once. Fit again with `full_cov=True`."
            )
        factor = self._rows(Results.height(n_terms), entry(n_terms, 0))
        exponents = np.broadcast_to(self._exponents, (*self._exponents.shape[:-1], n_terms + 1))
        powers = exponents[..., -1:] - exponents[..., used]
        unit = powers.max(axis=-1)
        parts, variance = np.ldexp(contrast[used], powers - per_term(unit)), 0.0
        for j in range(used[0], n_terms):
            count = used.searchsorted(j)
            whitened = (factor[..., entry(j, 0) + used[:count]] * parts[..., :count]).sum(axis=-1)
            whitened += parts[..., count] if contrast[j] else 0.0
            variance += factor[..., entry(j, j)] * whitened**2
        return np.ldexp(np.sqrt(variance * self._scale), unit)

    @cached_property
    def _table(self) -> Array:
        if self._shared is not None:
            self._options.complete(self._cells, self._shared)
        return self._cells

    def _rows(self, start: int, count: int) -> Array:
        """Return some rows of the table, with the fits on the first axis and those on the last."""
        table = self._table if start else self._cells  # params are never shared
        rows, columns = table[start : start + count], self._layout.columns
        if isinstance(self._layout, Grid):
            return rows.T.reshape(*self._layout.shape, count)
        return (rows if columns is None else rows.take(columns, axis=-1)).T

    def _statistic(self, which: int) -> Array:
        return self._rows(2 * self._options.n_terms + which, 1)[..., 0]

    @lazy
    def _coefficients(self) -> Array:
        return self._rows(0, self._options.n_terms)

    @lazy
    def _variance(self) -> Array:
        return self._rows(self._options.n_terms, self._options.n_terms)

    @lazy
    def _exponents(self) -> NDArray[np.intc]:
        first = 2 * self._options.n_terms + row.EXPONENTS
        if self._table[first : first + self._options.n_terms + 1].view(np.int64).any():
            return self._rows(first, self._options.n_terms + 1).astype(np.intc)
        return np.zeros(1, np.intc)

    @lazy
    def _decay(self) -> Any:
        decay = self._statistic(row.DECAY)
        return np.where(decay > 0, decay, 1.0) if decay.any() else 1.0

    @lazy
    def _sums(self) -> Sums:
        sse, explained = self._statistic(row.SSE), self._statistic(row.EXPLAINED)
        centred = sse + explained if self.has_intercept else self._statistic(row.CENTRED)
        logs = 0.0 if self._options.frequency else self._statistic(row.LOGS)
        return Sums(sse, explained, centred, self._exponents[..., -1], logs)
