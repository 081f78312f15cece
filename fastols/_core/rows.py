"""Rows of ``[weights, X, y]``, described to the kernels where they lie in memory."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.read import PART_SIZE, Layout, Source, address, reader
from .._kernels.read import Role as Role

_pack_part = struct.Struct(f"{PART_SIZE}q").pack
_BATCH_CELLS = 1 << 18


class Part:
    """A 1-D or 2-D array that supplies the columns from `column` on. Column 0 is the weights."""

    __slots__ = ("array", "column", "exponent", "role", "width")

    def __init__(
        self,
        array: NDArray[Any],
        column: int,
        width: int = 1,
        role: Role = Role.VALUES,
        exponent: int = 0,
    ) -> None:
        self.array, self.column, self.width, self.role, self.exponent = (
            array,
            column,
            width,
            role,
            exponent,
        )

    def describe(self) -> bytes:
        """Return this part's line in the table that kernels read."""
        array = self.array
        dtype, strides = array.dtype, array.strides
        by_columns = strides[0] == dtype.itemsize
        by_rows = self.width > 1 and strides[1:] == (dtype.itemsize,)
        key = (dtype, by_columns, by_rows, self.role)
        if (found := _readers.get(key)) is None:
            layout = Layout.COLUMNS if by_columns else Layout.ROWS if by_rows else Layout.STRIDED
            precision = (
                23 if dtype.kind == "f" and dtype.itemsize == 4 and self.role is Role.VALUES else 52
            )
            found = _readers[key] = (
                reader(
                    dtype, layout, Role.VALUES if self.role is Role.ROOTS else self.role
                ).address,
                precision,
            )
        return _pack_part(
            found[0],
            address(array),
            strides[0],
            strides[-1],
            self.column,
            self.width,
            found[1],
            self.exponent,
        )


_readers: dict[tuple[Any, ...], tuple[int, int]] = {}


class Labels(NamedTuple):
    """What error messages call the inputs."""

    X: str = "X"
    y: str = "y"
    weights: str = "weights"
    features: Sequence[str] | None = None
    targets: Sequence[str] | None = None
    gap_remedy: str = "Remove or fill such rows."


class Rows:
    """The rows of one problem. It keeps the arrays alive for as long as kernels may read them.

    A mask follows the part that it hides, and any weights come last.
    """

    __slots__ = ("labels", "n_rows", "n_terms", "parts", "size", "source")

    def __init__(
        self,
        parts: Sequence[Part],
        n_rows: int,
        n_cols: int,
        n_targets: int,
        drop: bool = False,
        labels: Labels = Labels(),
    ) -> None:
        self.parts, self.n_rows, self.labels = parts, n_rows, labels
        self.n_terms, self.size = 1 + n_cols, 1 + n_cols + n_targets
        table, last = b"".join([part.describe() for part in parts]), parts[-1]
        self.source = Source(
            table, len(parts), last.column == 0, parts[-1].role is Role.ROOTS, drop
        )

    @property
    def is_line(self) -> bool:
        """Whether these are just one x and one y, each a run of float64 values."""
        return (self.n_terms, self.size, len(self.parts), self.source.drop) == (
            2,
            3,
            2,
            False,
        ) and all(
            part.array.dtype == np.float64
            and part.array.strides[0] == 8
            and part.role is Role.VALUES
            for part in self.parts
        )

    def batches(self) -> Iterator[tuple[int, NDArray[np.float64]]]:
        """Yield the first row and a float64 copy of each batch, for paths that need no speed."""
        step = max(_BATCH_CELLS // self.size, 1)
        for start in range(0, self.n_rows, step):
            batch = np.ones((min(step, self.n_rows - start), self.size))
            for part in self.parts:
                cells, values = (
                    batch[:, part.column : part.column + part.width],
                    part.array[start : start + step],
                )
                if part.role is Role.MASK:
                    cells[np.broadcast_to(values.reshape(len(batch), -1), cells.shape)] = np.nan
                else:
                    cells[:] = values.reshape(len(batch), -1)
            yield start, batch

    def pick(
        self, features: Sequence[int], targets: Sequence[int], weights: NDArray[np.float64]
    ) -> "Rows":
        """Return copies of some columns, in new roles and under new weights."""
        owners: list[list[Part]] = [[] for _ in range(self.size)]
        for part in self.parts:
            for column in range(part.column, part.column + part.width):
                owners[column].append(part)
        parts, first = [], 1
        for owner, group in itertools.groupby([*features, *targets], key=owners.__getitem__):
            columns = np.fromiter(group, np.intp)
            for part in owner:
                values = part.array.reshape(self.n_rows, -1)[:, columns - part.column]
                parts.append(Part(values, first, len(columns), part.role))
            first += len(columns)
        return Rows(
            [*parts, Part(weights, 0)], self.n_rows, len(features), len(targets), self.source.drop
        )
