"""Checks on a robust covariance, ``direct = bread @ meat @ bread.T`` for each target."""

import math

from .jit import kernel
from .simd import absolute, keep_loops_rolled
from .solution import Solution
from .tracing import Floats

# A variance this many times smaller than its terms has lost too many digits.
_MOST_CANCELLED = 1e5


@kernel
def has_cancelled(
    direct: Floats, bread: Floats, meat: Floats, width: int, solution: Solution
) -> bool:
    """Return whether any variance is far smaller than its terms. `meat` is of order `width`."""
    keep_loops_rolled()
    n_terms = solution.n_terms
    for target in range(solution.size - n_terms):
        for j in range(n_terms):
            size, row = 0.0, bread + j * width
            for k in range(width):
                size += row[k] * row[k] * absolute(meat[(target * width + k) * width + k])
            if size > _MOST_CANCELLED * absolute(direct[(target * n_terms + j) * n_terms + j]):
                return True
    return False


@kernel
def blank_undefined(direct: Floats, least: float, solution: Solution) -> None:
    """Write NaN for terms that are not in the model, or have no variance to speak of.

    That is less than `least` times SSE times their entry in the inverse Gram matrix.
    """
    keep_loops_rolled()
    n_terms = solution.n_terms
    for target in range(solution.size - n_terms):
        matrix = direct + target * n_terms * n_terms
        floor = least * solution.pivot.hi[n_terms + target]
        for j in range(n_terms):
            inverse = solution.variance[j]
            if not (inverse > 0.0 and matrix[j * n_terms + j] >= floor * inverse):
                for k in range(n_terms):
                    matrix[j * n_terms + k] = matrix[k * n_terms + j] = math.nan
