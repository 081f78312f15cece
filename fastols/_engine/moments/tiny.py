"""Which columns are so small that they may be nothing but another program's rounding."""

from typing import Any

from ..._jit.simd import ldexp, minimum, where
from ..._jit.tracing import traced
from .summary import Summary


@traced
def by_precision(eps: Any, single: float, double: float) -> Any:
    return where(eps > 1e-10, single, where(eps > 1e-20, double, 0.0))  # or exact, or penalised


@traced
def noise_ceiling(eps: Any, largest: Any) -> Any:
    """Return the mean square below which a column is tiny, given the `largest` variance."""
    relative = by_precision(eps, 5e-6**2, 1e-12**2)
    return minimum(relative * largest, by_precision(eps, 3e-5**2, 3e-10**2))


@traced
def is_tiny(square: Any, ceiling: Any) -> Any:
    """Return whether a mean square is that of rounding, or of a product of two roundings."""
    return (square < ceiling) & (square > 1e-60 * ceiling)


@traced
def may_be_noise(summary: Summary, j: Any, largest: Any = 1e300) -> Any:
    ceiling = where(summary.was_large[j] > 0.0, 0.0, noise_ceiling(summary.eps[j], largest))
    return is_tiny(mean_square(summary, j, summary.mean.hi[j]), ceiling)


@traced
def mean_square(summary: Summary, j: Any, mean: Any) -> Any:
    """Return that of a column in the data's own units, as if it had the given mean."""
    square = summary.squares.hi[j] / summary.squares.hi[0] + mean * mean
    return ldexp(square, 2.0 * (summary.exponent[j] - summary.exponent[0]))
