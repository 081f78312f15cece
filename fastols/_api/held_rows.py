"""The rows of a window: copies that lose nothing, in a queue."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.memory import Array
from .._engine.rows.faults import raise_first_fault
from .._engine.rows.formats import Role
from .._engine.rows.parts import Part, Rows
from .._inputs.problem import read

_LONG = 2.0**52  # from which a float may not hold an integer, or show that it is exact
_LOW_BITS = 2047  # which leave a 64-bit integer with the 53 of a float


class Queue(NamedTuple):
    """Some items of an array, which may grow into what follows them.

    So only the latest queue of a buffer may be extended. Earlier ones stay as they were.
    """

    buffer: NDArray[Any]
    start: int
    stop: int

    @classmethod
    def of(cls, items: NDArray[Any]) -> "Queue":
        return cls(items, 0, len(items))

    @property
    def items(self) -> NDArray[Any]:
        return self.buffer[self.start : self.stop]

    def extended(self, more: NDArray[Any]) -> "Queue":
        buffer, start, stop = self
        if stop + len(more) > len(buffer):
            stop, start, length = stop - start, 0, stop - start + len(more)
            buffer = np.empty((length + length // 2 + 64, *more.shape[1:]), more.dtype)
            buffer[:stop] = self.items
        buffer[stop : stop + len(more)] = more
        return Queue(buffer, start, stop + len(more))

    def without(self, count: int) -> "Queue":
        """Return this less its first items."""
        return Queue(self.buffer, self.start + count, self.stop)


class Columns(NamedTuple):
    """How a float64 table holds rows: as ``[weights, X, y]``, then the low bits of each of `longs`.

    A dropped row has a weight of NaN, and zeros.
    """

    n_terms: int
    size: int
    singles: tuple[int, ...] = ()  # the columns that have come as float32
    longs: tuple[int, ...] = ()  # and those that have had an integer too long for a float

    def copied(self, rows: Rows, start: int) -> tuple["Columns", Array]:
        """Return the rows from `start` as a table, and its columns, or raise if any row is bad."""
        table = rows.between(start, rows.n_rows)
        largest = np.abs(table).max()
        if start or not largest < np.inf or (rows.is_weighted and table[:, 0].min() < 0):
            raise_first_fault(rows)
        singles: list[int] = []
        integers: dict[int, NDArray[Any]] = {}
        for part in rows.parts:
            if part.column and part.role is Role.VALUES and not part.is_plain:
                dtype, columns = part.array[0:1].dtype, range(part.column, part.column + part.width)
                if dtype.char == "f":
                    singles += columns
                elif dtype.kind in "iu" and not largest < _LONG:
                    whole = part.array[start : rows.n_rows].reshape(len(table), -1)
                    is_long = np.fmax.reduce(np.abs(table)) >= _LONG
                    integers |= {j: whole[:, j - part.column] for j in columns if is_long[j]}
        grown = self.joined(singles, integers) if singles or integers else self
        gaps = None if largest < np.inf else np.isnan(table).any(axis=1)
        if grown.longs:
            table = np.hstack([table, np.zeros((len(table), len(grown.longs)))])
        for j, values in integers.items():
            table[:, self.size + grown.longs.index(j)] = low = values & _LOW_BITS
            table[:, j] = values - low
        if gaps is not None:
            table[gaps], table[gaps, 0] = 0.0, np.nan
        return grown, table

    def rows(self, table: Array) -> Rows:
        """Return some of a table, with its columns in the dtypes that they came in."""
        X, y, weights = table[:, 1 : self.n_terms], table[:, self.n_terms : self.size], table[:, 0]
        if not (self.singles or self.longs or self.n_terms == 1):
            return read(X, y, weights, True)[0]
        parts = [Part(self._column(table, j), j) for j in range(1, self.size)]
        shape = self.n_terms - 1, self.size - self.n_terms
        return Rows([*parts, Part(weights, 0)], len(table), *shape, True)

    def _column(self, table: Array, j: int) -> NDArray[Any]:
        values = table[:, j]
        with np.errstate(all="ignore"):
            if j in self.longs:
                low = table[:, self.size + self.longs.index(j)]
                whole = values.astype(np.int64 if values.min() < 0 else np.uint64)
                is_whole = (whole == values).all() and values.max() < np.iinfo(whole.dtype).max
                return whole + low.astype(whole.dtype) if is_whole else values + low
            single = values.astype(np.float32) if j in self.singles else values
        return single if (single == values).all() else values

    def joined(self, singles: Iterable[int], longs: Iterable[int]) -> "Columns":
        """Return these columns, with further ones that are float32 or long."""
        return self._replace(
            singles=_united(self.singles, singles), longs=_united(self.longs, longs)
        )

    def widened(self, table: Array, longs: tuple[int, ...]) -> Array:
        """Return a copy of a table, with room for the low bits of further columns."""
        wider = np.zeros((len(table), self.size + len(longs)))
        wider[:, [*range(self.size), *(self.size + longs.index(j) for j in self.longs)]] = table
        return wider

    def mixed(self, table: Array, mix: Array, n_terms: int) -> tuple["Columns", Array]:
        """Return new columns, each a row of `mix` on ``[1, X, y]``, and a table in those."""
        singles, longs = (
            tuple(np.flatnonzero(mix[:, list(kind)].any(axis=1)).tolist())
            for kind in (self.singles, self.longs)
        )
        sources = np.zeros((len(mix) + len(longs), table.shape[1]))
        sources[: len(mix), : self.size] = mix
        sources[len(mix) :, self.size :] = mix[list(longs)][:, list(self.longs)]
        new = table.take(sources.argmax(axis=1), axis=1)
        for j, weights in enumerate(sources[1:], 1):
            used = np.flatnonzero(weights[1:]) + 1
            if weights[0] or weights[used].tolist() != [1.0]:  # most are just one old column
                new[:, j] = weights[0] + table[:, used] @ weights[used]
        return Columns(n_terms, len(mix), singles, longs), new


def _united(ours: Iterable[int], theirs: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted({*ours, *theirs}))
