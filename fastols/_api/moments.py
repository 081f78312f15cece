"""`Moments`: a running summary of rows, from which any fit can be solved."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from .._engine.driver import regress_summary
from .._engine.memory import Array
from .._engine.moments.algebra import decayed, selected
from .._engine.moments.summary import count_observations, means, sums
from .._engine.rows.block import N_MISSING, N_ROWS
from .._engine.threads import lock_of
from .._inputs.options import counts_repeats, drops_rows
from .._inputs.table import Data, as_one_row
from .._results.one_fit import Fit
from .._results.state import State, from_state, migrated, to_state
from .model_file import read_state, write_state
from .totals import Totals, add_batch, combine
from .warning import warn_of_dropped


class Moments:
    """A summary of rows that can be updated, merged, saved and fitted at any moment.

    Its size depends only on the number of columns, and its fits are as accurate as `fit` on
    all the rows at once. The first batch fixes the columns, except that a formula's grow with its
    levels. It is safe to share between threads.

    Parameters
    ----------
    weight_kind : {"precision", "frequency"}
        What weights mean, as in `fit`.
    missing : {"raise", "drop"}, optional
        What to do about rows that hold a NaN, a null or a masked cell. The default is to drop
        them for a formula, and otherwise to raise.
    formula : str, optional
        As in `fit_formula`, but of columns and known row-wise functions alone. `update` then
        takes one source of data, and each new level of a category adds its columns.
    weights : str, optional
        With a formula, the column of weights for each update that names no other.

    Examples
    --------
    >>> moments = Moments()
    >>> for x, y in [([1, 2], [3, 5]), ([3, 4], [8, 9])]:
    ...     _ = moments.update(x, y)
    >>> moments.fit().params
    array([1. , 2.1])
    """

    __module__ = "fastols"

    def __init__(
        self,
        *,
        weight_kind: Literal["precision", "frequency"] = "precision",
        missing: Literal["raise", "drop"] | None = None,
        formula: str | None = None,
        weights: str | None = None,
    ) -> None:
        if missing is None:
            missing = "raise" if formula is None else "drop"
        if weights is not None and (formula is None or not isinstance(weights, str)):
            raise TypeError("`weights` here names a column for a formula. Pass others to `update`.")
        self._formula = None
        if formula is not None:
            from .formula_moments import KeptFormula  # pandas is slow to import

            self._formula = KeptFormula(formula, weights)
        self._weight_kind, self._missing = weight_kind, missing
        self._frequency, self._drop = counts_repeats(weight_kind), drops_rows(missing)
        # Never changed, only replaced, so a failure or an interrupt cannot leave it half done.
        self._totals: Totals | None = None

    def update(
        self,
        X: Data,
        y: Data = ...,
        weights: Data = None,
        *,
        sep: str | None = None,
        decimal: str = ".",
        encoding: str = "utf-8",
        na: Sequence[str] = (),
        keep_default_na: bool = True,
        again: bool = False,
    ) -> Self:
        """Add a batch of rows, which may be empty.

        Parameters
        ----------
        X : array-like or frame of shape (n, p) or (n,)
            The features. Named columns are matched by name. If `y` is a scalar, `X` is one row.
            With a formula, this is any `data` that `fit_formula` takes, and there is no `y`.
        y : array-like or frame of shape (n,) or (n, k), or a scalar
            One target or several.
        weights : array-like of shape (n,) or a scalar, optional
            As in `fit` or, with a formula, as in `fit_formula`.
        sep, decimal, encoding, na, keep_default_na : optional
            How to read a text file, as in `fit_formula`. The last two hold for all later files.
        again : bool
            Whether to add a file whose contents were added before, rather than warn and skip it.

        Returns
        -------
        Moments
            This summary.

        Raises
        ------
        ValueError
            For a bad value, or columns unlike the earlier ones. The summary is then unchanged.
        """
        if self._formula is not None:
            if y is not ...:
                raise TypeError(
                    "The formula names the target, so pass the data alone, with no `y`."
                )
            from .added_files import updated_once

            gaps: dict[str, Any] = {"na": na, "keep_default_na": keep_default_na}
            options = {"sep": sep, "decimal": decimal, "encoding": encoding, **gaps}
            with lock_of(self):
                formula = self._formula.knowing(**gaps)
                added = updated_once(formula, self._totals, X, weights, self._drop, options, again)
                self._formula, self._totals = added
            return self
        if y is ...:
            raise TypeError("Without a formula, `update` needs `y` as well as `X`.")
        if getattr(y, "ndim", None) == 0 or not hasattr(y, "__len__"):
            X, y = as_one_row(X), np.asanyarray(y).reshape(1)
        with lock_of(self):
            self._totals = add_batch(self._totals, X, y, weights, self._drop, True)
        return self

    def decay(self, factor: float) -> Self:
        """Multiply the weights of all rows so far, and `nobs`, by `factor`.

        Parameters
        ----------
        factor : float
            From 0, which forgets every row, to 1. Calling ``decay(0.5 ** (1 / h))`` before each
            update gives a half-life of h updates.

        Returns
        -------
        Moments
            This summary.
        """
        if not 0 <= factor <= 1:
            raise ValueError(f"`factor` must be between 0 and 1; got {factor}.")
        with lock_of(self):
            if self._totals is not None:
                summary, schema = self._totals
                self._totals = Totals(decayed(summary, float(factor)), schema)
            if self._formula and factor == 0:
                self._formula = dataclasses.replace(self._formula, files=())
        return self

    def merge(self, other: "Moments", *, again: bool = False) -> "Moments":
        """Combine two summaries as if their rows had been read together.

        Parameters
        ----------
        other : Moments
            Further rows, with the same columns or formula and kind of weight. Either may be empty.
        again : bool
            Whether a file that both hold counts twice, rather than being an error.

        Returns
        -------
        Moments
            A new summary, with this one's options. The order of merges affects only rounding.

        Examples
        --------
        >>> north, south = Moments().update([1, 2], [3, 5]), Moments().update([3], [7])
        >>> north.merge(south).fit().coef
        array([2.])
        """
        if not isinstance(other, Moments):
            raise TypeError(f"`other` must be a Moments; got {type(other).__name__}.")
        if other._weight_kind != self._weight_kind:
            raise ValueError(
                f"Cannot merge {self._weight_kind} weights with {other._weight_kind} weights."
            )
        both = Moments(weight_kind=self._weight_kind, missing=self._missing)
        if self._formula and other._formula:
            both._formula = self._formula.joined(other._formula, again)
            both._totals = self._formula.merged(self._totals, other._formula, other._totals)
        elif self._formula or other._formula:
            raise ValueError("Cannot merge a summary that has a formula with one that has none.")
        else:
            both._totals = combine(self._totals, other._totals)
        return both

    def fit(self, columns: Sequence[str | int] | None = None, intercept: bool = True) -> Fit:
        """Solve the rows so far, with classical standard errors.

        Parameters
        ----------
        columns : sequence of str or int, optional
            The features to use, by name or by position. The default is all of them.
        intercept : bool
            Whether the model has an intercept. A formula says so itself.

        Returns
        -------
        Fit
            It does not change with later updates.

        Warns
        -----
        DroppedColumnsWarning
            If a feature depends on earlier terms, as some must until there are enough rows.
        """
        summary, schema = self._filled()
        if schema.design is not None:
            if not intercept and schema.design.formula.intercept:
                raise ValueError("To fit a formula without an intercept, write `- 1` in it.")
            intercept = schema.design.formula.intercept
            if self._formula and columns is None:
                summary = self._formula.with_baselines_dropped(summary, schema.design)
        if columns is not None:
            positions = _positions(columns, schema.feature_names)
            targets = range(summary.n_terms, summary.size)
            summary = selected(summary, (j + 1 for j in positions), targets)
            schema = schema.picked(positions)
        regression = regress_summary(summary, bool(intercept), with_sse=True)
        regression.check_range()
        result = Fit(regression, schema, self._frequency)
        warn_of_dropped(result)
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this summary to a file, atomically.

        Parameters
        ----------
        path : str or path
            It is used as given, with no suffix added.
        """
        write_state(self.__getstate__(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a summary that `save` wrote.

        Parameters
        ----------
        path : str or path

        Returns
        -------
        Moments

        Raises
        ------
        ValueError
            If the file is cut short, damaged, of another kind or from a newer release.
        """
        loaded = cls()
        read_state(path, loaded.__setstate__)
        return loaded

    @property
    def formula(self) -> str | None:
        """The formula, if there is one."""
        return self._formula.text if self._formula else None

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each feature."""
        if self._totals is None:
            return ()
        schema = self._totals.schema
        return schema.feature_names if schema.design is None else schema.design.final.names

    @property
    def nobs(self) -> float:
        """The number of rows of positive weight or, for frequencies, the sum of the weights."""
        return count_observations(self._totals.summary, self._frequency) if self._totals else 0

    @property
    def n_missing(self) -> int:
        """The number of rows that were dropped for a missing value."""
        return int(self._totals.summary.tally[N_MISSING]) if self._totals else 0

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
        return float(sums(self._totals.summary).of_columns[0]) if self._totals else 0.0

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

    def __repr__(self) -> str:
        subject = f"{len(self.names)} feature(s)" if self.formula is None else repr(self.formula)
        return f"<Moments of {subject}, {self.nobs:,.10g} rows>"

    def __getstate__(self) -> State:
        formula, totals = self._formula, self._totals  # together, as `update` replaces them
        summary, schema = totals or (None, None)
        state = to_state(summary, schema, weight_kind=self._weight_kind, missing=self._missing)
        if formula is not None:
            state["formula"] = (state["formula"] or {}) | dataclasses.asdict(formula)
        return state

    def __setstate__(self, state: State) -> None:
        state = dict(migrated(state))
        formula = {"text": None, "weights": None} if state["formula"] is None else state["formula"]
        if not isinstance(formula, dict):
            raise ValueError("its formula is damaged")
        Moments.__init__(
            self,
            weight_kind=state["weight_kind"],
            missing=state["missing"],
            formula=formula["text"],
            weights=formula["weights"],
        )
        noted = {key: formula[key] for key in ("na", "keep_default_na", "files") if key in formula}
        self._formula = self._formula and self._formula.knowing(**noted)
        if state["columns"] is not None:
            self._totals = Totals(*from_state(state))
            if self._formula is not None:
                self._formula.check_loaded(self._totals)

    def _filled(self) -> Totals:
        totals = self._totals
        if totals is None or totals.summary.tally[N_ROWS] <= 0:
            raise ValueError(
                "This summary has no rows of positive weight yet. Call `update` first."
            )
        return totals if self._formula is None else self._formula.finished(totals)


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
