"""A batch of problems as the rows of the first, and the steps in memory from one to the next."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.rows import Labels, Part, Role, Rows
from .arrays import as_numbers, mask_of


class Stack(NamedTuple):
    """Each array has the problems on its first axis, along which it may be broadcast."""

    parts: list[Part]
    n_cols: int
    drop: bool
    labels: Labels

    @property
    def n_problems(self) -> int:
        return len(self._arrays[0])

    @property
    def steps(self) -> list[int]:
        return [array.strides[0] for array in self._arrays]

    @property
    def shares_features(self) -> bool:
        """Whether only the targets differ between the problems."""
        moves = [
            (step != 0, part.column > self.n_cols)
            for part, step in zip(self.parts, self.steps, strict=True)
        ]
        return all(moved == is_target for moved, is_target in moves)

    def problem(self, index: int) -> Rows:
        parts = [
            replace(part, array=a[index]) for part, a in zip(self.parts, self._arrays, strict=True)
        ]
        return Rows(parts, self._arrays[0].shape[1], self.n_cols, 1, self.drop, self.labels)

    @property
    def _arrays(self) -> list[NDArray[Any]]:
        return [part.values for part in self.parts]


def stacked_parts(value: Any, name: str, column: int, shape: tuple[int, ...]) -> list[Part]:
    """Return the parts of an array that is broadcast to (problems, rows) or to (..., columns)."""
    layers = [(as_numbers(value, name), Role.VALUES), (mask_of(value), Role.MASK)]
    width = shape[2] if len(shape) == 3 else 1
    return [
        Part(np.broadcast_to(array, shape), column, width, role)
        for array, role in layers
        if array is not None
    ]
