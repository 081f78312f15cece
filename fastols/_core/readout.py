"""Counts, means and plain sums from a summary, in the data's own units."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.summary import N_ROWS, Summary, plain_sums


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
