"""What the fits of a `Fits` are for, and which of them a row is to be predicted from."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.rows.codes import Codes
from .._engine.rows.parts import Rows
from .._inputs.key_rule import keys_of, places_among
from .._inputs.keys import crossed, read_keys
from .._inputs.options import whole_number
from .state import State


@dataclass
class Layout:
    """A batch, in which each problem or series has a fit."""

    labels: dict[str, Any]  # columns that name the fits, if anything does

    @property
    def columns(self) -> Codes | None:
        """Each fit's column of the table, if they are not simply in order."""
        return None

    def index(self, n_fits: int) -> dict[str, Any]:
        return self.labels or {"": np.arange(n_fits)}

    def grid(self, n_fits: int, is_stack: bool = False) -> tuple[tuple[int, ...], int]:
        """Return the shape of the fits, and where an array of their rows has its axis for those."""
        return (n_fits,), int(is_stack)

    def fits_of(self, X: Rows, groups: Any, lag: int) -> Codes:
        """Return each row's column of the table, or -1. The rows of a batch have none."""
        raise NotImplementedError

    def to_state(self) -> State:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {"kind": type(self).__name__, **fields}


@dataclass
class Grid(Layout):
    """A batch with any number of axes."""

    shape: tuple[int, ...]
    axis: int

    def index(self, n_fits: int) -> dict[str, Any]:
        places = np.indices(self.shape).reshape(-1, n_fits)
        named = {f"axis{j + (j >= self.axis)}": own for j, own in enumerate(places)}
        return named if len(named) > 1 else super().index(n_fits)

    def grid(self, n_fits: int, is_stack: bool = False) -> tuple[tuple[int, ...], int]:
        return self.shape, self.axis


@dataclass
class Grouped(Layout):
    codes: NDArray[np.signedinteger[Any]]  # of the rows that were fitted
    row_labels: Any = None  # their pandas index
    by: tuple[str, ...] = ()  # for a formula, the columns in which any rows have their keys

    def fits_of(self, X: Rows, groups: Any, lag: int) -> Codes:
        refuse(lag != 0, "lag", "fit_rolling")
        if groups is None:
            rows = _fitted_rows(X, len(self.codes), self.row_labels, "Pass `groups` for new rows.")
            return self.codes[rows].astype(np.int64, copy=False)
        columns = read_keys(groups, "groups", X.n_rows, X.index)
        named = {keys.names[0]: keys for keys in columns}
        if all(name in named for name in self.labels):
            columns = [named[name] for name in self.labels]
        if len(columns) != len(self.labels):
            raise ValueError(
                f"`groups` has {len(columns)} column(s), but the fits have {len(self.labels)}."
            )
        keys = crossed(columns)
        ours, theirs = zip(*map(_matched, self.labels.values(), keys.levels), strict=True)
        known = {key: fit for fit, key in enumerate(zip(*ours, strict=True))}
        fits = [known.get(key, -1) for key in zip(*theirs, strict=True)]
        return np.array([*fits, -1], np.int64)[keys.codes]


@dataclass
class Rolled(Layout):
    """Rows in one group at one time share a *step*. Steps count by group, and then by time."""

    n_rows: int
    steps: Codes | None = None  # each row's, or -1; None if it is the row's own number
    ends: Codes | None = None  # each step's column of the table, and then that of a fit that is NaN
    firsts: Codes | None = None  # for each step, the first of its group

    @property
    def columns(self) -> Codes | None:
        return None if self.steps is None or self.ends is None else self.ends[self.steps]

    def fits_of(self, X: Rows, groups: Any, lag: int) -> Codes:
        refuse(groups is not None, "groups", "fit_groups")
        rows = _fitted_rows(X, self.n_rows, self.labels.get(""), "Pass the rows that were fitted.")
        lag = min(whole_number(lag, "lag"), self.n_rows)
        if self.steps is None or self.ends is None or self.firsts is None:
            return np.arange(self.n_rows)[rows] - lag
        steps = self.steps[rows]
        lagged = steps - lag
        return np.where(lagged >= self.firsts[steps], self.ends[np.maximum(lagged, 0)], -1)


@dataclass
class Stepped(Layout):
    """Windows that end at only some rows. A row's own is the first that ends with it or later."""

    n_rows: int
    row_labels: Any
    order: NDArray[np.signedinteger[Any]] | None  # the rows by group, unless they lie so
    edges: Codes  # of the groups, in that order
    ends: Codes  # of the windows, likewise

    def fits_of(self, X: Rows, groups: Any, lag: int) -> Codes:
        refuse(groups is not None, "groups", "fit_groups")
        rows = _fitted_rows(X, self.n_rows, self.row_labels, "Pass the rows that were fitted.")
        # The rows of a stretch have one group and one fit, or none if they follow its last.
        starts = np.union1d(self.ends + 1, self.edges)
        group, firsts = (
            self.edges.searchsorted(starts[:-1], "right"),
            self.ends.searchsorted(self.edges),
        )
        lagged = self.ends.searchsorted(starts[:-1]) - min(whole_number(lag, "lag"), self.n_rows)
        is_own = (firsts[group - 1] <= lagged) & (lagged < firsts[group])
        fits = np.where(is_own, lagged, -1).repeat(np.diff(starts))
        if self.order is not None:
            fits, by_group = np.full(self.n_rows, -1), fits
            fits[self.order] = by_group
        return fits[rows]


def layout_from_state(state: State) -> Layout:
    fields, kinds = dict(state), (Layout, Grid, Grouped, Rolled, Stepped)
    return {kind.__name__: kind for kind in kinds}[fields.pop("kind")](**fields)


def is_stacked(X: Any) -> bool:
    """Return whether X has features for each problem of a batch."""
    return not (isinstance(X, dict) or hasattr(X, "columns")) and np.ndim(X) >= 3


def rows_last(
    value: Any, name: str, shape: tuple[int, ...], axis: int, n_rows: int | None, n_more: int = 0
) -> NDArray[Any]:
    """Return a view with the axes of the fits, then that of the rows, then `n_more` others."""
    array, count = np.asanyarray(value), len(shape)
    if array.ndim == count + 1 + n_more:
        moved = np.moveaxis(array, axis, count)
        if moved.shape[:count] == shape and n_rows in (None, moved.shape[count]):
            return moved
    wanted = [*shape[:axis], "n" if n_rows is None else n_rows, *shape[axis:], *"p" * n_more]
    raise ValueError(f"`{name}` needs shape ({', '.join(map(str, wanted))}); got {array.shape}.")


def _matched(ours: NDArray[Any], theirs: NDArray[Any]) -> tuple[list[int], list[int]]:
    """Return codes for the fits' keys in one column, and for new keys, which may have -1."""
    known, new = keys_of(ours), keys_of(theirs)
    levels = list(dict.fromkeys(known))
    places = places_among(new, levels)
    if new and max(places) < 0 and isinstance(known[0], str) != isinstance(new[0], str):
        raise TypeError(
            f"`groups` has keys like {theirs[0]!r}, but the fits' are like {ours[0]!r}."
        )
    return places_among(known, levels), places


def refuse(given: bool, name: str, function: str) -> None:
    if given:
        raise TypeError(f"`{name}` applies only to the fits of `{function}`.")


def _fitted_rows(X: Rows, n_rows: int, labels: Any, remedy: str) -> Any:
    """Return which fitted row each of `X` is: by label if both have a pandas index."""
    if X.n_rows != n_rows:
        raise ValueError(f"`X` has {X.n_rows:,} rows, but {n_rows:,} were fitted. {remedy}")
    if labels is None or X.index is None or labels.equals(X.index):
        return slice(None)
    if labels.is_unique and X.index.is_unique and X.index.nlevels == labels.nlevels:
        rows = labels.get_indexer(X.index)
        if rows.min() >= 0:
            return rows
    raise ValueError(
        f"The pandas index of `X` does not tell which fitted row each of its rows is. {remedy} "
        "To pair rows by position, pass `X.to_numpy()`."
    )
