"""Single events, such as a dict of numbers, which a stream reads by the million.

Like the reader's cache of formats, this only spares work. It takes an event if that is plain and
has the known columns. Anything else, and so every error, is left to the reader.
"""

import math
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._engine.memory import Array
from .._engine.rows.parts import Part, Rows
from .arrays import is_dask
from .options import NATIVE
from .schema import Schema
from .table import Data, as_one_row, pandas_index

NUMBERS = frozenset({float, int, np.float64, np.int64})
_FLOATS = frozenset({float, np.float64})
_PLAIN = NUMBERS | {bool}
_FLOAT64 = np.dtype(float)
_EXACT = 2.0**52  # up to which an integer is the same to the kernels as its float


def as_event(X: Data, schema: Schema | None) -> Data | None:
    """Return `X` as a table of one row if it is one event, and otherwise None.

    A 1-D `X` is a row, unless the model has one feature and `X` is not labelled with its name.
    """
    if isinstance(X, Mapping) and not hasattr(X, "shape"):
        is_event = bool(X) and not any(map(has_rows, X.values()))
    elif not has_rows(X):
        is_event = np.isscalar(X) or getattr(X, "ndim", None) == 0
    else:
        is_listed = isinstance(X, list | tuple | range)
        shape: Any = np.shape(X[:1]) if is_listed else getattr(X, "shape", ())
        is_event = len(shape) == 1 and not is_dask(X) and shape[0] > 0
        if is_event and schema and schema.n_cols == 1:
            labels = pandas_index(X)
            is_named = labels is not None and labels.dtype.kind == "O"
            is_event = is_named and (bool(schema.design) or schema.feature_names[0] in labels)
    return as_row(X, schema) if is_event else None


def as_row(event: Data, schema: Schema | None) -> Data:
    """Do as `as_one_row` does. A named tuple goes by its names too, if they are the model's."""
    fields = getattr(event, "_fields", ()) if isinstance(event, tuple) else ()
    names = schema.features if schema else None
    if fields and schema and (schema.design or (names and {*names} <= {*fields})):
        event = dict(zip(fields, event, strict=True))
    return as_one_row(event)


def has_rows(value: Any) -> bool:
    is_sized = hasattr(value, "__len__") and not isinstance(value, str | bytes)
    return is_sized and getattr(value, "ndim", 1) > 0


def are_plain(values: Sequence[Any]) -> bool:
    """Return whether these are finite numbers that lose nothing as float64."""
    try:
        # Only Python's own numbers add up to its float, which is a quicker test than of each type.
        if type(values[0]) is float and math.hypot(*values) < _EXACT and type(sum(values)) is float:
            return True
        if not _PLAIN.issuperset(map(type, values)):
            return False
        size = math.hypot(*values)
    except (IndexError, OverflowError, TypeError):
        return False
    return size < _EXACT or (size < math.inf and _FLOATS.issuperset(map(type, values)))


def _getter(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """Return a function that gives a tuple of some items, however few."""
    return (
        operator.itemgetter(*keys) if len(keys) > 1 else lambda of: tuple(of[key] for key in keys)
    )


class Event(Rows):
    """One row with no weight of its own."""

    __slots__ = ("cells",)

    cells: memoryview  # its features and targets, as float64


class Events:
    """Reads events into one buffer, so each must be used before the next is read."""

    def __init__(self, schema: Schema, drop: bool) -> None:
        n_cols, n_targets, self.schema = schema.n_cols, schema.n_targets, schema
        buffer = np.zeros(n_cols + n_targets + 1)
        self._x, self._n_cols = buffer[:n_cols], n_cols
        self._pack = struct.Struct(f"{n_cols}d").pack_into
        self._cells: Any = buffer.data  # which takes a float sooner than the array does
        self._values_of = _getter(schema.features) if schema.features else None
        targets = Part(buffer[None, n_cols:-1], 1 + n_cols, n_targets)
        parts = [Part(self._x[None], 1, n_cols), targets]
        self._rows = Event(parts, 1, n_cols, n_targets, drop, NATIVE)
        self._rows.cells = self._cells[:-1]
        self._weighted = Rows([*parts, Part(buffer[-1:], 0)], 1, n_cols, n_targets, drop, NATIVE)

    def features(self, X: Data) -> Array | None:
        """Return the features of an event to predict, if there is one target."""
        if self.schema.target_shape:
            return None
        if type(X) is dict:
            return self._x if self._take_dict(X) else None
        # With one feature, a 1-D X has a value for each row.
        is_taken = self._take((X,)) if self._n_cols == 1 else self._take_row(X)
        return self._x if is_taken else None

    def rows(self, X: Data, y: Data, weight: Data) -> Rows | None:
        """Return the row of an event with one target."""
        if (
            not ((isinstance(y, float) and math.isfinite(y)) or are_plain((y,)))
            or self.schema.target_shape
        ):
            return None
        if type(X) is dict:
            if len(X) != self._n_cols or not self._take_dict(X):
                return None
        elif not self._take_row(X):
            return None
        self._cells[-2] = y
        return self._rows if weight is None else self._with_weight(weight)

    def _take(self, values: Sequence[Any] | None) -> bool:
        if values is None or not are_plain(values):
            return False
        self._pack(self._cells, 0, *values)
        return True

    def _take_dict(self, X: dict[Any, Any]) -> bool:
        if self._values_of is None:
            return False
        try:
            values = self._values_of(X)
        except KeyError:  # perhaps as its keys are not text, like those of dict(enumerate(row))
            keys = {str(key): key for key in X if type(key) is int}
            self._values_of = _getter([keys.get(name, name) for name in self.schema.feature_names])
            return False
        if is_plain := are_plain(values):
            self._pack(self._cells, 0, *values)
        return is_plain

    def _take_row(self, X: Data) -> bool:
        if (kind := type(X)) is not np.ndarray:
            values = X if kind is list or kind is tuple else (X,)
            return len(values) == self._n_cols and self._take(values)
        if is_plain := X.dtype is _FLOAT64 and X.shape == self._x.shape:
            self._x[:] = X
        return is_plain

    def _with_weight(self, weight: Data) -> Rows | None:
        if not are_plain((weight,)) or weight < 0:
            return None
        self._cells[-1] = weight
        return self._weighted
