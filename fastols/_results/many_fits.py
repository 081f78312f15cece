"""`Fits`: the coefficients and statistics of many regressions, a row for each."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.many import outcomes as row
from .._engine.many.outcomes import Options, predict
from .._engine.memory import Array
from .._engine.threads import cached_property
from .._inputs.problem import read
from .._inputs.schema import Schema
from .._inputs.table import Data
from .frame import build_frame
from .layouts import Layout, layout_from_state
from .state import State, migrated, read_schema, to_state
from .statistics import Statistics, Sums, lazy, per_term, term_names

_STATUS = np.array(["ok", "too few rows", "dropped", "out of range"], object)
_SUFFIXES = {"params": "", "bse": "_se", "tvalues": "_t", "pvalues": "_p"}


class Fits(Statistics):
    """Many fitted linear models. It is immutable and picklable, and it holds no rows.

    It has the names of `Fit`, with a leading axis that has an entry for each fit. If
    `fit_groups` or `fit_rolling` had k targets, the next axis has one for each of those. It keeps
    only the diagonal of each inverse Gram matrix, so its errors are the classical ones.

    Examples
    --------
    >>> import fastols
    >>> lines = fastols.fit_groups([1, 2, 3, 1, 2, 5], [2, 4, 6, 9, 8, 1], list("aaabbc"))
    >>> lines.keys, lines.status
    (array(['a', 'b', 'c'], dtype=object), array(['ok', 'ok', 'too few rows'], dtype=object))
    >>> lines.params
    array([[ 0.,  2.],
           [10., -1.],
           [nan, nan]])
    """

    __module__ = "fastols"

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

    def __getstate__(self) -> State:
        saved = {"options": self._options._asdict(), "layout": self._layout.to_state()}
        return to_state(None, self._schema, table=self._table, **saved)

    def __setstate__(self, state: State) -> None:
        state = dict(migrated(state))
        layout = layout_from_state(state["layout"])
        Fits.__init__(self, state["table"], Options(**state["options"]), read_schema(state), layout)

    def __len__(self) -> int:
        return self._cells.shape[-1] if self._layout.columns is None else len(self._layout.columns)

    def __repr__(self) -> str:
        return f"<{len(self):,} fits on {self._schema.n_cols} feature(s)>"

    @property
    def keys(self) -> Any:
        """What each fit is for: a group's key, or a row's or a series' label or number.

        With several columns of keys, it is a record array.
        """
        columns = self._layout.index(len(self))
        if len(columns) == 1:
            return next(iter(columns.values()))
        return np.rec.fromarrays(columns.values(), [(name, a.dtype) for name, a in columns.items()])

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
        """The standard error of each of `params`."""
        errors = np.sqrt(self._variance)
        errors *= per_term(np.sqrt(self._scale))
        np.copyto(errors, np.nan, where=self._variance == 0)
        if self._exponents.any():
            np.ldexp(errors, self._exponents[..., -1:] - self._exponents[..., :-1], out=errors)
        return errors[..., not self.has_intercept :]

    def predict(self, X: Data, groups: Data = None, *, lag: int = 0) -> Array:
        """Return the prediction for each row from its own fit, or NaN if it has none.

        Parameters
        ----------
        X : array-like or frame
            After `fit_groups` and `fit_rolling`, a row for each that was fitted, unless `groups`
            is given. After `fit_batch`, either shape (m, n, p), which gives (m, n), or rows for
            every fit to predict, which gives (n, m).
        groups : array-like, optional
            After `fit_groups`, the keys of new rows.
        lag : int
            After `fit_rolling`, use the fit from so many rows earlier in the same group or, with
            `times`, so many distinct times earlier. With 1, no row has a part in its prediction.

        Returns
        -------
        ndarray of shape (n,), or (n, k) for several targets
        """
        X, stack_shape = self._layout.unstacked(X, len(self))
        rows = read(X, model=self._schema)[0]
        n_fits, target_shape = self._cells.shape[-1], self._cells.shape[1:-1]
        fits = self._layout.fits_of(rows, groups, lag, stack_shape)
        results = self._options.results(self._cells)
        if fits is None:
            return predict(results, rows, np.zeros(rows.n_rows, np.int64), n_fits, 1)
        predictions = predict(results, rows, fits, math.prod(target_shape), n_fits)
        return predictions.reshape(stack_shape or (rows.n_rows, *target_shape))

    def to_frame(
        self,
        statistics: Sequence[str] = ("params", "bse", "rsquared", "nobs", "status"),
        *,
        backend: str = "pandas",
    ) -> Any:
        """Return a frame with a row for each fit, or for each fit and target.

        Parameters
        ----------
        statistics : sequence of str
            Names of attributes. "params", "bse", "tvalues" and "pvalues" give a column for each
            term, named for it with no suffix, "_se", "_t" and "_p".
        backend : {"pandas", "polars", "pyarrow"}
            pandas has `keys` as its index, and the others as their first columns.

        Returns
        -------
        DataFrame or Table
        """
        index = self._layout.index(len(self))
        columns: list[tuple[str, Any]] = []
        if self._cells.ndim == 3:
            targets = np.array(self.target_names, object)
            index = {name: np.asarray(keys).repeat(len(targets)) for name, keys in index.items()}
            index["target"] = np.tile(targets, len(self))
        for name in [statistics] if isinstance(statistics, str) else statistics:
            values: Any = getattr(self, name, None)
            if name in _SUFFIXES:
                by_term = np.reshape(values, (-1, len(self.names))).T
                titles = [term + _SUFFIXES[name] for term in self.names]
                columns += zip(titles, by_term, strict=True)
            elif np.shape(values) == self.nobs.shape:
                columns.append((name, np.ravel(values)))
            else:
                raise ValueError(
                    f"`statistics` takes {', '.join(_SUFFIXES)}, and attributes with one value "
                    f"for each fit; got {name!r}."
                )
        return build_frame(index, columns, backend)

    @cached_property
    def _table(self) -> Array:
        if self._shared is not None:
            self._options.complete(self._cells, self._shared)
        return self._cells

    def _rows(self, start: int, count: int) -> Array:
        """Return some rows of the table, with the fits on the first axis and those on the last."""
        table = self._table if start else self._cells  # params are never shared
        rows, columns = table[start : start + count], self._layout.columns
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
        if self._table[first:].view(np.int64).any():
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
