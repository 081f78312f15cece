"""A batch of problems of one shape, as they lie in memory."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..rows.parts import Labels, Part, Rows


class Stack(NamedTuple):
    """Each array has the problems on its first axis, along which it may be broadcast."""

    parts: list[Part]
    n_cols: int
    drop: bool
    labels: Labels

    @property
    def n_problems(self) -> int:
        return len(self.parts[0].values)

    @property
    def steps(self) -> list[int]:
        return [part.values.strides[0] for part in self.parts]

    @property
    def shares_features(self) -> bool:
        """Whether only the targets differ between the problems."""
        moves = [
            (step != 0, part.column > self.n_cols)
            for part, step in zip(self.parts, self.steps, strict=True)
        ]
        return all(moved == is_target for moved, is_target in moves)

    def problem(self, index: int) -> Rows:
        parts = [part.holding(part.values[index]) for part in self.parts]
        return Rows(parts, len(parts[0].values), self.n_cols, 1, self.drop, self.labels)

    def some(self, problems: slice | NDArray[np.intp]) -> "Stack":
        """Return some of the problems. What they share is still shared."""

        def pick(array: NDArray[Any]) -> NDArray[Any]:
            if array.strides[0]:
                return array[problems]
            count = len(np.broadcast_to(0, len(array))[problems])
            return np.broadcast_to(array[0], (count, *array.shape[1:]))

        return self._replace(parts=[part.holding(pick(part.values)) for part in self.parts])

    def targets(self) -> list[Part]:
        return [part for part in self.parts if part.column > self.n_cols]
