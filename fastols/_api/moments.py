"""`Moments`: a running summary of rows, from which any fit can be solved."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from .._engine.rows.parts import Rows
from .._engine.threads import lock_of
from .._inputs.amounts import read_ridge
from .._inputs.clock import is_one_time, read_length, read_stamps
from .._inputs.events import as_row
from .._inputs.options import counts_repeats, drops_rows
from .._inputs.schema import Schema
from .._inputs.table import Data
from .._results.state import State, from_state, migrated, to_state
from .fading import Fading
from .model_file import read_state, write_state
from .moment_fits import MomentFits
from .retention import Combine, Retention
from .sliding import Sliding
from .totals import Totals, add_rows, combine, read_batch

_READING = {"sep": None, "decimal": ".", "encoding": "utf-8", "na": (), "keep_default_na": True}
_NO_USE_FOR_TIMES = (
    "`times` is for a `Moments` with a `window` or a `halflife`, and this has neither."
)


class Moments(MomentFits):
    """A summary of rows that can be updated, merged, saved and fitted at any moment.

    Unless it has a window, its size depends only on the number of columns. Its fits are as
    accurate as `fit` on all the rows at once. The first batch fixes the columns, except that a
    formula's grow with its levels. It is safe to share between threads.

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
    window : int, float, str or timedelta, optional
        As in `fit_rolling`: keep only so many of the latest rows or, if updates have `times`, those
        of a length of time such as "30d" or "6mo". The summary then holds these rows, saved too.
    halflife : float, str or timedelta, optional
        In place of a window, the rows or the time in which a row's weight, and its part in `nobs`,
        fall by half.
    times : str, optional
        With a formula, the column of times for each update that names no other.
    ridge : float
        The penalty on the squared coefficients, as in `fit`. It does not fade with the rows.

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
        window: Any = None,
        halflife: Any = None,
        times: str | None = None,
        ridge: float = 0.0,
    ) -> None:
        if missing is None:
            missing = "raise" if formula is None else "drop"
        if weights is not None:
            _check_column(weights, "weights", formula)
        if times is not None:
            _check_column(times, "times", formula)
        self._kept = _retention(window, halflife)
        if times is not None and self._kept.length is None:
            raise ValueError(_NO_USE_FOR_TIMES)
        self._formula = None
        if formula is not None:
            from .formula_moments import KeptFormula  # pandas is slow to import

            self._formula = KeptFormula(formula, weights, times)
        self._weight_kind, self._missing = weight_kind, missing
        self._frequency, self._drop = counts_repeats(weight_kind), drops_rows(missing)
        self._ridge = 0.0 if type(ridge) is float and not ridge else read_ridge(ridge)
        self._events = self._tracker = self._untracked = self._solved = None

    def update(
        self,
        X: Data,
        y: Data = ...,
        weights: Data = None,
        *,
        times: Data = None,
        where: str | None = None,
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
        times : array-like of shape (n,) or a scalar, optional
            For a window or a half-life, dates or numbers that never fall, from one update to the
            next too. With a formula, this may name a column. For a length of time, the default is
            the pandas index of `X`.
        where : str, optional
            With a formula, a condition that selects rows in this update, as in `fit_formula`.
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
            For a bad value, a time out of order, or columns unlike the earlier ones. The summary
            is then unchanged.
        """
        if times is not None and self._kept.length is None:
            raise ValueError(_NO_USE_FOR_TIMES)
        if self._formula is not None:
            if y is not ...:
                raise TypeError(
                    "The formula names the target, so pass the data alone, with no `y`."
                )
            gaps = {"na": na, "keep_default_na": keep_default_na}
            options = {"sep": sep, "decimal": decimal, "encoding": encoding, **gaps}
            with lock_of(self):
                is_plain = type(X) is dict and where is None and options == _READING
                if not (is_plain and self._add_formula_event(X, weights, times)):
                    self._add_data(X, weights, times, where, options, again)
            return self
        if where is not None:
            raise TypeError("`where` selects among a formula's data. Pass only the rows you want.")
        if y is ...:
            raise TypeError("Without a formula, `update` needs `y` as well as `X`.")
        is_event = type(y) is float or getattr(y, "ndim", None) == 0 or not hasattr(y, "__len__")
        with lock_of(self):
            schema = (kept := self._kept).schema
            if not (is_event and schema and (rows := self._events_in(schema).rows(X, y, weights))):
                if is_event:
                    X, y = as_row(X, schema), np.asanyarray(y).reshape(1)
                rows, schema = read_batch(schema, X, y, weights, self._drop)
            if self._tracker or kept.length or not rows.n_rows:
                self._add(rows, schema, times)
            else:  # which spares a small update a tenth of its time
                self._kept = Retention(add_rows(kept.totals, rows, schema))
        return self

    def _add_data(
        self, data: Data, weights: Data, times: Data, where: str | None, options: Any, again: bool
    ) -> None:
        from .added_files import updated_once
        from .formula_moments import Update

        assert self._formula
        formula = self._formula.knowing(options["na"], options["keep_default_na"])
        update = Update(weights, times, where, self._drop, options)
        added = updated_once(formula, self._kept, data, update, again)
        self._tracker = None
        self._formula, self._kept = added

    def _add_formula_event(self, event: dict[str, Any], weights: Data, times: Data) -> bool:
        """Add an event without making a frame of it, if it is plain enough."""
        assert self._formula
        times = self._formula.times if times is None else times
        if isinstance(times, str) and not is_one_time(times := event.get(times)):
            return False
        schema = self._kept.schema
        if not (schema and (rows := self._events_in(schema).rows(event, ..., weights))):
            return False
        self._add(rows, schema, times)
        return True

    def _add(self, rows: Rows, schema: Schema, times: Data) -> None:
        kept, tracker = self._kept, self._tracker
        stamps = None if kept.length is None else read_stamps(times, rows, kept.length)
        if rows.n_rows:
            self._tracker = None  # until it is known to have followed
            self._kept = kept.added(rows, schema, stamps, tracker)
            if tracker and schema is kept.schema:
                self._tracker = tracker.unless_behind()

    def decay(self, factor: float) -> Self:
        """Multiply the weights of all rows so far, and `nobs`, by `factor`.

        Parameters
        ----------
        factor : float
            From 0, which forgets every row, to 1. Calling ``decay(0.5 ** (1 / h))`` before each
            update gives a half-life of h updates. The rows of a window cannot decay.

        Returns
        -------
        Moments
            This summary.
        """
        if not 0 <= factor <= 1:
            raise ValueError(f"`factor` must be between 0 and 1; got {factor}.")
        with lock_of(self):
            tracker, self._tracker = self._tracker, None
            self._kept = self._kept.decayed(float(factor))
            if tracker:
                tracker.fade(float(factor))
                self._tracker = tracker
            if self._formula and factor == 0:
                self._formula = dataclasses.replace(self._formula, files=())
        return self

    def merge(self, other: "Moments", *, again: bool = False) -> "Moments":
        """Combine two summaries as if their rows had been read together.

        Parameters
        ----------
        other : Moments
            Further rows, with the same columns or formula, kind of weight, penalty and window or
            half-life, which must go by time. Either may be empty.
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
        ours, theirs = self._kept, other._kept
        if (ours.option, ours.length) != (theirs.option, theirs.length):
            raise ValueError(f"Cannot merge: `other` has {theirs}, but this summary has {ours}.")
        if other._ridge != self._ridge:
            raise ValueError(
                f"Cannot merge: `other` has ridge={other._ridge}, but this has ridge={self._ridge}."
            )
        both = Moments(weight_kind=self._weight_kind, missing=self._missing, ridge=self._ridge)
        join: Combine = combine
        if self._formula and other._formula:
            both._formula = self._formula.joined(other._formula, again)
            join = functools.partial(self._formula.merged, other._formula)
        elif self._formula or other._formula:
            raise ValueError("Cannot merge a summary that has a formula with one that has none.")
        both._kept = ours.merged(theirs, join)
        return both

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

    def __repr__(self) -> str:
        subject = f"{len(self.names)} feature(s)" if self.formula is None else repr(self.formula)
        return f"<Moments of {subject}, {self.nobs:,.10g} rows>"

    def __getstate__(self) -> State:
        formula, kept = self._formula, self._kept  # together, as `update` replaces them
        summary, schema = kept.totals or (None, None)
        state = to_state(summary, schema, weight_kind=self._weight_kind, missing=self._missing)
        state["ridge"] = self._ridge
        if kept.option:
            state[kept.option] = kept.length
            kept.to_state(state)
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
            times=formula.get("times"),
            **{name: state[name] for name in ("window", "halflife", "ridge") if name in state},
        )
        noted = {key: formula[key] for key in ("na", "keep_default_na", "files") if key in formula}
        self._formula = self._formula and self._formula.knowing(**noted)
        if state["columns"] is not None:
            totals = Totals(*from_state(state))
            if self._formula is not None:
                self._formula.check_loaded(totals)
            self._kept = self._kept.loaded(totals, state)


def _check_column(column: Any, name: str, formula: str | None) -> None:
    if formula is None or not isinstance(column, str):
        raise TypeError(f"`{name}` here names a column for a formula. Pass others to `update`.")


def _retention(window: Any, halflife: Any) -> Retention:
    if window is not None and halflife is not None:
        raise ValueError("Give `window` or `halflife`, but not both.")
    if window is not None:
        return Sliding(read_length(window, "window"))
    return Retention() if halflife is None else Fading(read_length(halflife, "halflife"))
