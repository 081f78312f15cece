"""One factorisation for many ridge penalties.

If B'B is the inverse of a Gram matrix with the penalty a, it stays so when B's rows are rotated.
Rotated until they are orthogonal, they give the inverse for any greater penalty b as B'FB, where F
is diagonal: 1 / (1 + (b - a) * |row|²). Unlike an eigendecomposition of the Gram matrix, Jacobi's
rotations of B lose nothing to columns in mixed units. They are too slow for a large B, where
LAPACK's serve for as wide a range of penalties as keeps ten digits.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled, padded
from ..._jit.tracing import Floats
from ..driver import regress_summary
from ..memory import Array, aligned_zeros
from ..moments.algebra import penalised
from ..moments.summary import Summary
from ..solve.regression import Regression
from ..solve.spectrum import orthogonalise

_MOST_SWEEPS = 60
_WIDEST_RANGE = 1e20  # of the penalties that share a basis
_UNFELT = 2.0**-400  # a column of this size is rotated with its rows, but does not steer them

_MOST_BY_JACOBI, MOST_GAIN = 128, 1e5  # terms, and how far LAPACK's rounding may be magnified

# In multiply-adds: of the rotations, for each cubed term, and of a factor, for each squared term.
_JACOBI_COST, _LAPACK_COST, _FACTOR_COST, _CALL_COST = 80, 2.5, 300, 2_000_000


class Basis(NamedTuple):
    """For each of some penalties, the inverse Gram matrix is ``matrix.T * factors @ matrix``."""

    matrix: Array  # which multiplies ``[1, X - means]``; lower triangular, for a single penalty
    factors: Array  # a row for each penalty
    places: slice  # of those penalties among all


@kernel
def sweep_rows(rows: Floats, squares: Floats, count: int, stride: int) -> bool:
    """Rotate each pair of rows once, and return whether they were nearly orthogonal already."""
    keep_loops_rolled()
    return orthogonalise(rows, squares, count, stride, stride)


def whitener(summary: Summary, intercept: bool, penalty: float) -> tuple[Array, Regression]:
    """Return B in the data's units, and the penalised regression that it is from."""
    regression = regress_summary(penalised(summary, penalty), intercept, literally=True)
    units = regression.exponent[: summary.n_terms].astype(np.intc)
    return np.ldexp(regression.whiteners()[1], -units), regression


def _pays_to_share(n_penalties: int, n_terms: int, pass_cost: float) -> bool:
    """Return whether rotations cost less than a factor, and a pass, for each further penalty."""
    each = pass_cost + n_terms**3 / 3 + _FACTOR_COST * n_terms**2 + _CALL_COST
    per_cube = _JACOBI_COST if n_terms <= _MOST_BY_JACOBI else _LAPACK_COST * (1 + 1000 / n_terms)
    return (n_penalties - 1) * each > per_cube * n_terms**3 + pass_cost


def bases(
    summary: Summary, intercept: bool, alphas: Array, pass_cost: float
) -> Iterator[tuple[Basis, Regression]]:
    """Yield bases for ascending `alphas`, each with the regression for its least penalty."""
    first = 0
    while first < len(alphas):
        matrix, regression = whitener(summary, intercept, alpha := float(alphas[first]))
        rises = (alphas[first:][alphas[first:] < alpha * _WIDEST_RANGE] - alpha) / alpha
        factors = np.ones((1, len(matrix)))
        if not regression.has_dropped and _pays_to_share(len(rises), len(matrix), pass_cost):
            rotate = _by_jacobi if len(matrix) <= _MOST_BY_JACOBI else _by_lapack
            if rotated := rotate(matrix, alpha**0.5, rises):
                matrix, factors = rotated
        yield Basis(matrix, factors, slice(first, first := first + len(factors))), regression


def _by_jacobi(matrix: Array, root: float, rises: Array) -> tuple[Array, Array] | None:
    """Return rows whose features, times `root`, are orthogonal, and their factors for each rise.

    A rise is by how many times the penalty exceeds that of `matrix`, less one.
    """
    (count, n_terms), stride = matrix.shape, padded(matrix.shape[1])
    units = np.empty(n_terms)
    units[0], units[1:] = _UNFELT / max(np.abs(matrix[:, 0]).max(), 1e-180), root
    rows = aligned_zeros(count * stride)[: count * stride].reshape(count, stride)
    scaled = np.multiply(matrix, units, out=rows[:, :n_terms])
    if (np.abs(scaled[:, 1:]).max(axis=0) < 1e-250).any():  # where they could underflow
        return None
    squares, n_settled = np.einsum("ij,ij->i", rows, rows), 0
    for _ in range(_MOST_SWEEPS):
        n_settled = n_settled + 1 if sweep_rows(rows, squares, count, stride) else 0
        if n_settled == 2:  # the second is for rows of equal norm, which converge no faster
            return scaled / units, 1 / (1 + rises[:, None] * squares)
    return None


def _by_lapack(matrix: Array, root: float, rises: Array) -> tuple[Array, Array] | None:
    """Do the same for the first rises, while they keep ten digits of the smallest factor."""
    scaled, squares = matrix[:, 1:] * root, np.zeros(len(matrix))
    first = int(rises[-1] * np.square(scaled[0]).sum() < 1e-24)  # an intercept feels no penalty
    values, vectors = np.linalg.eigh(scaled[first:] @ scaled[first:].T)
    squares[first:] = values = np.maximum(values, 0.0)
    rises = rises[1 + rises * values[-1] <= MOST_GAIN * (1 + rises * values[0])]
    if len(rises) == 1:
        return None
    matrix[first:] = vectors.T @ matrix[first:]
    return matrix, 1 / (1 + rises[:, None] * squares)
