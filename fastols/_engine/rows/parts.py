"""Rows of ``[weights, X, y]``, described to the kernels where they lie in memory."""

import bisect
import functools
import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..._jit.target import LINE, PANEL_ROWS
from ..memory import NO_FLOATS, address
from ..segments import READ_COST, spread
from .demeaning import subtract_effects
from .formats import Layout, Role, reader
from .source import LINE_SIZE, Source

_pack_line = struct.Struct(f"{LINE_SIZE}q").pack
_blank = object.__new__
_BATCH_CELLS = 1 << 19  # the most that a thread converts or copies at once
SHORTEST_CHUNK = 2048  # rows; shorter chunks are cheaper to join than to visit

_PRECISION = {"f": 23, "d": 52}
_EXACT_BITS = 80  # of values that have no rounding, which leaves room for that of their means
EXACT = 2.0**-_EXACT_BITS
_ROLE_PRECISION = {Role.POWERS: 52, Role.RESIDUALS: _EXACT_BITS}
_SHIFTING = (Role.RESIDUALS, Role.EFFECTS)  # which need the earlier parts as they are


class Column(Protocol):
    """A column that is not one array: it lies in chunks, or must be converted to be read."""

    @property
    def edges(self) -> Sequence[int]:
        """The rows at which a slice had better be cut."""

    def __getitem__(self, rows: slice) -> NDArray[Any]: ...


@dataclass(slots=True, eq=False)
class Part:
    """A 1-D or 2-D array that supplies the columns from `column` on. Column 0 is the weights."""

    array: NDArray[Any] | Column
    column: int
    width: int = 1
    role: Role = Role.VALUES
    exponent: int = 0  # of the unit of x, for Role.POWERS
    table: NDArray[np.float64] | None = None  # for Role.EFFECTS

    @property
    def values(self) -> NDArray[Any]:
        """The array, for a part that is known to lie in memory as one."""
        assert isinstance(self.array, np.ndarray)
        return self.array

    @property
    def is_plain(self) -> bool:
        """Whether this is an array of float64 values that lie whole floats apart."""
        array = self.array
        if self.role is not Role.VALUES or not isinstance(array, np.ndarray):
            return False
        return array.dtype == np.float64 and array.strides[0] % 8 == array.strides[-1] % 8 == 0

    @property
    def is_run(self) -> bool:
        """Whether this is one plain column of adjacent values."""
        return self.width == 1 and self.is_plain and self.values.strides[0] == 8

    @property
    def is_direct(self) -> bool:
        """Whether this is a plain matrix whose adjacent values fill a vector."""
        steps = self.values.strides if self.is_plain else (0,)
        return steps[0] == 8 or (steps[-1] == 8 and self.width >= LINE)

    def holding(self, array: NDArray[Any]) -> "Part":
        """Return a part like this one, with other rows."""
        return Part(array, self.column, self.width, self.role, self.exponent, self.table)

    def describe(self, array: NDArray[Any], start: int) -> bytes:
        """Return the part's line in the kernels' table, where `array` is its rows from `start`."""
        dtype, strides = array.dtype, array.strides
        by_rows = self.width > 1 and strides[1:] == (dtype.itemsize,)
        entry, precision = _reader(dtype, strides[0] == dtype.itemsize, by_rows, self.role)
        steps = strides[0], 0 if self.role in (Role.CODES, Role.EFFECTS) else strides[-1]
        offset, last = (
            -start * strides[0],
            self.exponent if self.table is None else address(self.table),
        )
        return _pack_line(entry, offset, *steps, self.column, self.width, precision, last)


@functools.cache
def _reader(dtype: np.dtype[Any], by_columns: bool, by_rows: bool, role: Role) -> tuple[int, int]:
    """Return a reader's address, and the bits of precision in what it reads."""
    if role is Role.EFFECTS:
        return subtract_effects.address, _EXACT_BITS
    layout = Layout.COLUMNS if by_columns else Layout.ROWS if by_rows else Layout.STRIDED
    precision = _ROLE_PRECISION.get(role) or _PRECISION.get(dtype.char, _EXACT_BITS)
    return reader(dtype, layout, Role.VALUES if role is Role.ROOTS else role).address, precision


class Labels(NamedTuple):
    """What error messages call the inputs, and how those are paired."""

    X: str = "X"
    y: str = "y"
    weights: str = "weights"
    features: Sequence[str] | None = None
    targets: Sequence[str] | None = None
    gap_remedy: str = "Remove or fill such rows."
    by_index: bool = True  # whether pandas arguments must have the same index
    keys: str = "cluster"
    indexed: str = "X"  # the argument whose pandas index the rows have


_PLAIN = Labels()


class Rows:
    """The rows of one problem. A mask follows the part that it hides, and any weights come last."""

    __slots__ = (
        "_edges",
        "_has_moved",
        "_parts",
        "drop",
        "index",
        "is_direct",
        "is_line",
        "labels",
        "n_rows",
        "n_terms",
        "size",
        "source",
    )

    def __init__(
        self,
        parts: Sequence[Part],
        n_rows: int,
        n_cols: int,
        n_targets: int,
        drop: bool = False,
        labels: Labels = _PLAIN,
        index: Any = None,
    ) -> None:
        self._parts, self._has_moved, self.n_rows = parts, False, n_rows
        self.n_terms, self.size = 1 + n_cols, 1 + n_cols + n_targets
        self.drop, self.labels, self.index = drop, labels, index  # the last is pandas' row labels
        arrays = [part.array for part in parts if isinstance(part.array, np.ndarray)]
        self.source = self._describe(arrays, 0) if len(arrays) == len(parts) else None
        if not self.source:
            self._edges = _thinned(getattr(part.array, "edges", ()) for part in parts)
        # Two shapes that kernels can read without a panel: one x with one y, and an X alone.
        shape = n_cols, n_targets, len(parts), drop
        self.is_line = shape == (1, 1, 2, False) and parts[0].is_run and parts[1].is_run
        self.is_direct = shape[1:3] == (0, 1) and parts[0].width == n_cols and parts[0].is_direct

    def moved_to(self, arrays: tuple[NDArray[Any], ...]) -> "Rows":
        """Return rows in other arrays, of any length but with the dtypes and strides of these."""
        assert self.source
        rows = _blank(Rows)
        rows._parts, rows._has_moved, rows.n_rows = self._parts, True, len(arrays[0])
        rows.n_terms, rows.size = self.n_terms, self.size
        rows.drop, rows.labels, rows.index = self.drop, self.labels, None
        rows.source = Source(self.source.table, arrays)
        rows.is_line, rows.is_direct = self.is_line, self.is_direct
        return rows

    def emptied(self) -> "Rows":
        """Return rows of this format, to be moved later, that keep no array alive."""
        rows = self.moved_to((NO_FLOATS,) * len(self.parts))
        rows._parts = rows.parts
        return rows

    @property
    def parts(self) -> Sequence[Part]:
        if self._has_moved and self.source:
            self._parts = list(map(Part.holding, self._parts, self.source.arrays))
            self._has_moved = False
        return self._parts

    def _describe(self, arrays: Sequence[NDArray[Any]], start: int) -> Source:
        shifting = (index for index, part in enumerate(self.parts) if part.role in _SHIFTING)
        n_unshifted = max(shifting, default=0)
        flags = self.is_weighted, self.is_rooted, self.drop, n_unshifted
        lines = [part.describe(a, start) for part, a in zip(self.parts, arrays, strict=True)]
        table = _pack_line(len(arrays), self.n_terms, self.size, *flags, 0) + b"".join(lines)
        return Source(np.frombuffer(table, np.int64), tuple(arrays))

    def sources(self, start: int, stop: int) -> Iterator[tuple[Source, int, int]]:
        """Yield the kernels' view of consecutive stretches of rows."""
        if self.source:
            yield self.source, start, stop
            return
        longest = max(_BATCH_CELLS // self.size // PANEL_ROWS, 32) * PANEL_ROWS
        while start < stop:
            following = self._edges[bisect.bisect(self._edges, start) :][:1]
            end = min(stop, start + longest, *following)
            yield self._describe([part.array[start:end] for part in self.parts], start), start, end
            start = end

    def batches(self) -> Iterator[tuple[int, NDArray[np.float64]]]:
        """Yield the first row and a float64 copy of each batch, for paths that need no speed."""
        step = max(_BATCH_CELLS // self.size // 2, 1)
        for start in range(0, self.n_rows, step):
            yield start, self.between(start, min(start + step, self.n_rows))

    def between(self, start: int, stop: int) -> NDArray[np.float64]:
        """Return a float64 copy of some rows."""
        batch = np.empty((stop - start, self.size))
        batch[:, 0] = 1.0
        for part in self.parts if stop > start else ():
            cells = batch[:, part.column :][:, : part.width]
            values = part.array[start:stop].reshape(len(batch), -1)
            if part.role is Role.MASK:
                values = np.where(values, np.nan, cells)
            elif part.role is Role.CODES:
                values = np.where(values < 0, np.nan, values == np.arange(part.width))
            elif part.table is not None:
                values = functools.reduce(np.subtract, part.table[values.T, 1 : self.size], cells)
            cells[:] = values
        return batch

    def copy(self) -> NDArray[np.float64]:
        """Return all the rows as one float64 matrix."""
        return self.between(0, self.n_rows)

    def weights(self) -> NDArray[np.float64]:
        """Return a float64 copy of the weights, which are ones if none were given."""
        parts = [part for part in self.parts if part.column == 0]
        return Rows(parts, self.n_rows, 0, 0).copy()[:, 0] if parts else np.ones(self.n_rows)

    @property
    def is_weighted(self) -> bool:
        return bool(self._parts) and self._parts[-1].column == 0

    @property
    def is_single(self) -> bool:
        """Whether every feature is float32."""
        for part in self.parts:
            is_feature = 0 < part.column < self.n_terms and part.role is not Role.MASK
            if is_feature and part.array[0:1].dtype.char != "f":
                return False
        return True

    @property
    def is_rooted(self) -> bool:
        return Role.ROOTS in [part.role for part in self.parts[-2:]]

    def without(self, gaps: NDArray[np.bool_]) -> "Rows":
        """Return these rows with a missing value in those that the mask marks."""
        return self.with_part(Part(gaps, self.size - 1, 1, Role.MASK))

    def dropping(self) -> "Rows":
        """Return these rows, to be summed without those that have a gap."""
        shape = self.n_terms - 1, self.size - self.n_terms
        return self if self.drop else Rows(self.parts, self.n_rows, *shape, True, self.labels)

    def with_part(self, last: Part) -> "Rows":
        """Return these rows with a part that changes what the others have supplied."""
        columns = [part for part in self.parts if part.column]
        parts = [*columns, last, *self.parts[len(columns) :]]
        shape = self.n_terms - 1, self.size - self.n_terms
        return Rows(parts, self.n_rows, *shape, self.drop, self.labels, self.index)

    def in_memory(self) -> "Rows":
        """Return these rows with every column as one array, so that they are a single source."""
        return self if self.source else self._with([p.array[0 : self.n_rows] for p in self.parts])

    def take(self, rows: NDArray[np.int64]) -> "Rows":
        """Return a copy of some rows, in their own dtypes."""
        wholes = [part.array[0 : self.n_rows] for part in self.parts]
        taken = [np.empty((len(rows), *whole.shape[1:]), whole.dtype) for whole in wholes]

        def copy(start: int, stop: int) -> None:
            for whole, out in zip(wholes, taken, strict=True):
                if whole.flags.c_contiguous:  # any other would first be copied whole
                    whole.take(rows[start:stop], 0, out[start:stop], "clip")
                else:
                    out[start:stop] = whole[rows[start:stop]]

        spread(copy, len(rows), 20 * READ_COST * len(wholes))
        return self._with(taken)

    def _with(self, arrays: Sequence[NDArray[Any]]) -> "Rows":
        parts = [part.holding(array) for part, array in zip(self.parts, arrays, strict=True)]
        shape = self.n_terms - 1, self.size - self.n_terms
        return Rows(parts, len(arrays[0]), *shape, self.drop, self.labels)

    @property
    def eps(self) -> NDArray[np.float64]:
        """The relative rounding that each column's dtype may have given its values."""
        bits = np.full(self.size, _EXACT_BITS)
        for part in self.parts:
            if precision := _PRECISION.get(part.array[0:1].dtype.char):
                bits[part.column : part.column + part.width] = precision
        return np.ldexp(1.0, -bits)

    def pick(
        self, features: Iterable[int], targets: Iterable[int], weights: NDArray[np.float64]
    ) -> "Rows":
        """Return copies of some columns, in new roles and under new weights."""
        owners: list[list[Part]] = [[] for _ in range(self.size)]
        for part in self.parts:
            for column in range(part.column, part.column + part.width):
                owners[column].append(part)
        features, targets, parts, first = list(features), list(targets), [], 1
        for owner, group in itertools.groupby(features + targets, key=owners.__getitem__):
            columns = np.fromiter(group, np.intp)
            for part in owner:
                whole = part.array[0 : self.n_rows].reshape(self.n_rows, -1)
                values = whole[:, columns - part.column]
                parts.append(replace(part, array=values, column=first, width=len(columns)))
            first += len(columns)
        return Rows([*parts, Part(weights, 0)], self.n_rows, len(features), len(targets), self.drop)


def _thinned(edge_lists: Iterable[Sequence[int]]) -> list[int]:
    """Return the edges of all columns together, less those that would make a stretch too short."""
    kept = [0]
    for edge in sorted(set().union(*edge_lists)):
        if edge - kept[-1] >= SHORTEST_CHUNK:
            kept.append(edge)
    return kept
