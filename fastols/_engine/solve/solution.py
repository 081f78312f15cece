"""What solving a summary yields, in one flat float64 buffer."""

import functools
from typing import Any

import numpy as np

from ..._jit.tracing import Floats, record
from ..._jit.twofold import Twofolds
from ..moments.summary import Triangle, row_start, triangle_at

SOLUTION_VECTORS = 13


@record
class Solution:
    """The regression of each column of ``[1, X, y]`` on the kept terms before it.

    Row j of `rows`, with an implied 1 for column j itself, gives the combination of columns
    that is that regression's residual. So a target's row is minus its coefficients, a dropped
    feature's row is a null vector, and the kept terms' rows factor the inverse Gram matrix.
    Everything but `params` is in the units of the summary. The buffer must start as zeros.
    """

    data: Floats
    n_terms: int
    size: int

    @staticmethod
    def floats_needed(n_terms: int, size: int) -> int:
        return (size - n_terms) * n_terms + SOLUTION_VECTORS * size + 3 * row_start(size, n_terms)

    @property
    def length(self) -> Any:
        return self.floats_needed(self.n_terms, self.size)

    def _vector(self, slot: int, length: Any = None) -> Any:
        start = (self.size - self.n_terms) * self.n_terms + slot * self.size
        return self.data[start : start + (self.size if length is None else length)]

    @property
    def _triangles(self) -> Any:
        return self._vector(SOLUTION_VECTORS, 3 * row_start(self.size, self.n_terms))

    @property
    def params(self) -> Any:
        """For each target, the intercept and the coefficients, in the data's own units."""
        return self.data[: (self.size - self.n_terms) * self.n_terms]

    @property
    def pivot(self) -> Twofolds:
        """Each residual's sum of squares: zero for a dropped term, and SSE for a target."""
        return Twofolds(self.rounded_pivot, self._vector(1))

    @property
    def rounded_pivot(self) -> Any:
        return self._vector(0)

    @property
    def variance(self) -> Any:
        """For each term, the diagonal of the inverse Gram matrix."""
        return self._vector(2)

    @property
    def explained(self) -> Any:
        """For each target, the total sum of squares less SSE, free of cancellation."""
        return self._vector(3)

    @property
    def mean_residual(self) -> Any:
        """Each residual's weighted mean, which is zero if there is an intercept."""
        return self._vector(4)

    @property
    def bound(self) -> Any:
        """How large each pivot could be from the rounding of the inputs alone."""
        return self._vector(6)

    @property
    def toward_mean(self) -> Twofolds:
        """Scratch: the features' stand-in for a missing intercept, after the weight it has left."""
        return Twofolds(self._vector(7), self._vector(8))

    @property
    def lead(self) -> Twofolds:
        """Scratch: the row that is being eliminated from the others."""
        return Twofolds(self._vector(9), self._vector(10))

    @property
    def reach(self) -> Any:
        """Scratch: ``summary.reach`` of each column."""
        return self._vector(11)

    @property
    def rounding(self) -> Any:
        """Scratch: the sum of squares of the error that each column may carry."""
        return self._vector(12)

    @property
    def rows(self) -> Triangle:
        return triangle_at(self._triangles, self.n_terms, self.size)

    @property
    def root(self) -> Any:
        """The diagonal of the centred Cholesky factor."""
        return self._vector(5)

    @property
    def factor(self) -> Any:
        """The rest of that factor, packed like `rows`."""
        return self._triangles[2 * row_start(self.size, self.n_terms) :]


_solution_floats = functools.lru_cache(Solution.floats_needed)


def new_solution(n_terms: int, size: int) -> Solution:
    return Solution(np.zeros(_solution_floats(n_terms, size)), n_terms, size)
