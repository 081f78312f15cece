"""A float64 Cholesky factor with no inverse, for solutions that their caller will refine."""

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled, load, minimum, multiply_add, store
from ..._jit.target import CACHED_ROWS, LINE
from ..memory import Array, touch
from ..segments import in_bands
from ..solve.cholesky import Work, eliminate, factorise, new_work


@kernel
def substitute_back(work: Work, top: int, bottom: int) -> None:
    """Turn the forward solutions in rows `top` to `bottom` into those of the whole system."""
    keep_loops_rolled()
    for first in range(top, bottom, CACHED_ROWS):
        for j in range(work.n_cols - 1, -1, -1):
            factor = work.matrix + j * work.stride
            for i in range(first, minimum(first + CACHED_ROWS, bottom)):
                row = work.matrix + i * work.stride
                row[j] = entry = row[j] * work.reciprocal[j]
                for k in range(0, j & -LINE, LINE):
                    store(row + k, multiply_add(load(factor + k), -entry, load(row + k)))
                for k in range(j & -LINE, j):
                    row[k] -= factor[k] * entry


class Factor:
    """Fill the lower triangle of `matrix`, call `factorise`, and then `solve` at will."""

    def __init__(self, size: int, n_sides: int) -> None:
        self.work = work = new_work(1 + size, 1 + size + n_sides)
        touch(cells := work.matrix[: work.identity * work.stride])
        self.matrix, self._sides = np.split(cells.reshape(-1, work.stride), [size])
        self.diagonal = cells[:: work.stride + 1][:size]

    def factorise(self, is_used: object = True) -> bool:
        """Return whether the matrix is positive definite. Unknowns that are not used become 0."""
        self.work.reciprocal[: len(self.matrix)] = is_used
        return factorise(self.work, len(self.matrix))

    def solve(self, sides: Array) -> Array:
        """Return a solution for each row of `sides`."""
        size = len(self.matrix)
        found = self._sides[: len(sides), :size]
        found[:] = sides

        def substitute(top: int, bottom: int) -> None:
            eliminate(self.work, 0, size, top, bottom)
            substitute_back(self.work, top, bottom)

        in_bands(substitute, size, size + len(sides))
        return found.copy()
