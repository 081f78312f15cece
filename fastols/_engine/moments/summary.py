"""The mergeable summary of a set of rows, in one flat float64 buffer.

Columns are numbered as in ``[1, X, y]``: 0 is the column of ones, then come the features,
then the targets. The ones and the features are the *terms*.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.simd import ldexp, maximum, minimum, where
from ..._jit.target import PANEL_ROWS
from ..._jit.tracing import Floats, record, traced
from ..._jit.twofold import Twofolds
from ..memory import installed_memory, require
from ..rows.block import MEAN_DECAY, N_ROWS, SQUARED_DECAY, TALLY_SIZE

# Float64 sums keep ten digits while their rounding is magnified by no more than this.
MAX_GAIN = 1e4

# Two-word arithmetic cannot tell a sum of squares from zero below this share of its reach.
RESOLUTION = 1e-14**2

# Centring or scaling dependent floats can leave this share of their squares as an error.
_RESIDUE = 5e-13**2

# Sums of squares within which float64 needs no scaling.
SMALLEST_SQUARE, LARGEST_SQUARE = 1e-200, 1e250

# The exponent of an all-zero column, which yields to any other in a merge.
NO_EXPONENT = -4000

SUMMARY_VECTORS = 8


def require_gram(n_terms: int, size: int, n_rows: int) -> int:
    """Raise unless a summary can be summed and solved. Return how many threads can have one."""
    n_floats = 10 * row_start(size, n_terms) + 2 * size * min(n_rows, PANEL_ROWS)
    require(n_floats, f"The Gram matrix of {size - 1:,} columns")
    return max(int(min(installed_memory(), 2**60) / 4 / (8 * n_floats)), 1)


@traced
def row_length(row: Any, n_terms: Any) -> Any:
    """Return the entries in a row of a `Triangle`."""
    return minimum(row, n_terms)


@traced
def row_start(row: Any, n_terms: Any) -> Any:
    """Return the entries that come before a row of a `Triangle`."""
    length = row_length(row, n_terms)
    return (length * (length - 1) >> 1) + (row - length) * n_terms


@record
class Triangle:
    """A packed matrix in which each column has a row, with an entry for each earlier term."""

    entries: Twofolds
    n_terms: int

    def __getitem__(self, row: Any) -> Twofolds:
        return self.entries + row_start(row, self.n_terms)


def triangle_at(data: Any, n_terms: Any, size: Any) -> Triangle:
    """Lay a `Triangle` over ``2 * row_start(size, n_terms)`` floats."""
    count = row_start(size, n_terms)
    return Triangle(Twofolds(data[:count], data[count : 2 * count]), n_terms)


@record
class Summary:
    """Weighted means and centred cross products, in two words. All zeros is the empty summary.

    Column j, multiplied by the root weights, is held in units of ``2**exponent[j]``, so that
    every entry is near 1 whatever the data's magnitude. Means are in the units that follow
    from that, ``2**(exponent[j] - exponent[0])``.
    """

    data: Floats
    n_terms: int
    size: int  # terms and targets

    @staticmethod
    def floats_needed(n_terms: int, size: int) -> int:
        return TALLY_SIZE + SUMMARY_VECTORS * size + 2 * row_start(size, n_terms)

    @property
    def length(self) -> Any:
        return self.floats_needed(self.n_terms, self.size)

    def _vector(self, slot: int) -> Any:
        start = TALLY_SIZE + slot * self.size
        return self.data[start : start + self.size]

    @property
    def tally(self) -> Any:
        return self.data[:TALLY_SIZE]

    @property
    def exponent(self) -> Any:
        return self._vector(0)

    @property
    def slack(self) -> Any:
        """Shifted sums of squares of what the fast tier summed, which bound its rounding."""
        return self._vector(1)

    @property
    def eps(self) -> Any:
        """The relative rounding of each column's own values."""
        return self._vector(2)

    @property
    def mean(self) -> Twofolds:
        return Twofolds(self._vector(3), self._vector(4))

    @property
    def squares(self) -> Twofolds:
        """The sum of the weights, then each column's centred sum of squares."""
        return Twofolds(self._vector(5), self._vector(6))

    @property
    def was_large(self) -> Any:
        """1 for each column that was too large to be noise before decay or weights shrank it."""
        return self._vector(7)

    @property
    def scatter(self) -> Triangle:
        """Centred cross products. Those with the column of ones are zero."""
        return triangle_at(
            self.data[TALLY_SIZE + SUMMARY_VECTORS * self.size :], self.n_terms, self.size
        )


@traced
def reach(summary: Summary, column: Any) -> Any:
    """Return the sum of squares in proportion to which float64 work on a column is rounded."""
    return maximum(summary.squares.hi[column], summary.slack[column])


def rounding_of(eps: Any, centred: Any, plain: Any) -> Any:
    """Return the sum of squares of the error that a column with these squares may carry."""
    least = where(eps > 1e-20, _RESIDUE, RESOLUTION)  # the second for exact or penalised columns
    return 4.0 * eps * eps * plain + least * centred


@traced
def rounding(summary: Summary, j: Any) -> Any:
    centred, mean = summary.squares.hi[j], summary.mean.hi[j]
    return rounding_of(summary.eps[j], centred, centred + summary.squares.hi[0] * mean * mean)


@kernel
def plain_sums(out: Floats, summary: Summary) -> None:
    """Write the weighted sums of each column, of its squares, and of targets times terms."""
    size = summary.size
    n_terms = summary.n_terms
    weight = summary.squares[0]
    power = summary.exponent
    for i in range(size):
        total = weight * summary.mean[i]
        out[i] = ldexp(total.hi if i else weight.hi, power[i] + power[0])
        out[size + i] = ldexp((summary.squares[i] + total * summary.mean[i]).hi, 2.0 * power[i])
        for j in range(n_terms if i >= n_terms else 0):
            product = summary.scatter[i][j] + total * summary.mean[j]
            out[2 * size + (i - n_terms) * n_terms + j] = ldexp(product.hi, power[i] + power[j])


class Sums(NamedTuple):
    """Weighted sums. The first two have an entry for each of ``[1, X, y]``."""

    of_columns: NDArray[np.float64]
    of_squares: NDArray[np.float64]
    of_products: NDArray[np.float64]  # of each target with each feature


def sums(summary: Summary) -> Sums:
    size, n_terms = summary.size, summary.n_terms
    out = np.empty(2 * size + (size - n_terms) * n_terms)
    plain_sums(out, summary)
    return Sums(out[:size], out[size : 2 * size], out[2 * size :].reshape(-1, n_terms)[:, 1:])


def means(summary: Summary) -> NDArray[np.float64]:
    return np.ldexp(summary.mean.hi, (summary.exponent - summary.exponent[0]).astype(np.int64))


def count_observations(summary: Summary, frequency: bool = False) -> float:
    """Return the rows of positive weight, or the weights' sum if they are frequencies.

    A whole number comes back as an int.
    """
    count = float(summary.tally[N_ROWS])
    if frequency:
        count = float(np.ldexp(summary.squares.hi[0], 2 * int(summary.exponent[0])))
    return int(count) if count.is_integer() and count < 2**53 else count


_summary_floats = functools.lru_cache(Summary.floats_needed)


def new_summary(n_terms: int, size: int) -> Summary:
    return Summary(np.zeros(_summary_floats(n_terms, size)), n_terms, size)


def mean_decay(summary: Summary, frequency: bool) -> float:
    """Return Σλ² / Σλ over the observations, which is 1 unless they have decayed."""
    tally = summary.tally
    return float(tally[MEAN_DECAY] if frequency else tally[SQUARED_DECAY] / tally[N_ROWS])
