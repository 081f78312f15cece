"""What needs a square root of the Gram matrix: singular values, cutoffs and positive fits."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    keep_loops_rolled,
    ldexp,
    load_register,
    maximum,
    multiply_add,
    padded,
    power_of_two,
    sqrt,
    store,
    total,
    zero_register,
)
from ..._jit.target import LANES
from ..._jit.tracing import Floats
from ..memory import Array
from ..moments.summary import NO_EXPONENT, Summary, row_length, row_start
from .regression import Regression
from .solution import Solution

_MOST_SWEEPS = 60

_MOST_ROTATED = 24  # features; with more, LAPACK is worth its call


@kernel
def write_root(
    out: Floats, stride: int, solution: Solution, summary: Summary, centred: bool
) -> None:
    """Give each column a row of `n_terms` entries, in its own unit, in `out`, which is zeros.

    The rows' dot products are those of the weighted columns, but for the targets' SSE.
    """
    keep_loops_rolled()
    n_terms, root_weight = summary.n_terms, 0.0 if centred else sqrt(summary.squares.hi[0])
    for j in range(1, summary.size):
        row, factor = out + j * stride, solution.factor + row_start(j, n_terms)
        row[0] = root_weight * summary.mean.hi[j]
        for k in range(1, row_length(j, n_terms)):
            row[k] = factor[k]
        if j < n_terms:
            row[j] = solution.root[j]


@subroutine
def _dot(a: Floats, b: Floats, length: int) -> float:
    keep_loops_rolled()
    products = zero_register()
    for k in range(0, length, LANES):
        products = multiply_add(load_register(a + k), load_register(b + k), products)
    return total(products)


@subroutine
def orthogonalise(rows: Floats, squares: Floats, count: int, stride: int, length: int) -> bool:
    """Rotate each pair of rows once, and return whether they were already nearly orthogonal."""
    keep_loops_rolled()
    settled = True
    for both in range(1, 2 * count - 2):  # neighbours in this order share no row, so they overlap
        for i in range(maximum(both - count + 1, 0), (both + 1) >> 1):
            a, b = rows + i * stride, rows + (both - i) * stride
            aa, bb, ab = squares[i], squares[both - i], _dot(a, b, length)
            if ab * ab > 1e-31 * aa * bb + 1e-300:
                settled &= ab * ab < 1e-16 * aa * bb  # the next rotation would be rounding
                spread = sqrt((aa - bb) * (aa - bb) + 4.0 * ab * ab)
                side = (aa - bb) + (spread if aa >= bb else -spread)
                scale = 1.0 / sqrt(side * side + 4.0 * ab * ab)
                cosine, sine = side * scale, 2.0 * ab * scale
                new_a = new_b = zero_register()
                for k in range(0, length, LANES):
                    x, y = load_register(a + k), load_register(b + k)
                    x, y = multiply_add(x, cosine, y * sine), multiply_add(y, cosine, x * -sine)
                    new_a, new_b = multiply_add(x, x, new_a), multiply_add(y, y, new_b)
                    store(a + k, x)
                    store(b + k, y)
                squares[i], squares[both - i] = total(new_a), total(new_b)
    return settled


def floats_for_spectrum(n_terms: int, size: int) -> int:
    return size + size * padded(n_terms)


@kernel
def write_spectrum(
    out: Floats, solution: Solution, summary: Summary, centred: bool, normalised: bool
) -> None:
    """Write the features' singular values from the largest, and then each target's SSE.

    The features are scaled to norm 1 if `normalised`. The method is one-sided Jacobi's, which
    keeps small values accurate. `out` must start as zeros.
    """
    keep_loops_rolled()
    n_terms, stride, unit = summary.n_terms, padded(summary.n_terms), float(NO_EXPONENT)
    n_cols, squares, rows = n_terms - 1, out + summary.size, out + summary.size + stride
    write_root(squares, stride, solution, summary, centred)
    for j in range(1, n_terms):
        unit = 0.0 if normalised else maximum(unit, summary.exponent[j])
    for j in range(n_cols):
        row, scale = rows + j * stride, power_of_two(summary.exponent[j + 1] - unit)
        if normalised:
            scale = 1.0 / sqrt(maximum(_dot(row, row, n_terms), 1e-300))
        for k in range(n_terms):
            row[k] *= scale
        squares[j] = _dot(row, row, n_terms)
    for _ in range(_MOST_SWEEPS):
        if orthogonalise(rows, squares, n_cols, stride, n_terms):
            break

    for j in range(n_cols):
        value, place = ldexp(sqrt(squares[j]), unit), j
        while place > 0 and out[place - 1] < value:
            out[place], place = out[place - 1], place - 1
        out[place] = value
    for j in range(n_terms, summary.size):
        out[j - 1] = ldexp(solution.pivot.hi[j], 2.0 * summary.exponent[j])


_floats_for_spectrum = functools.lru_cache(maxsize=256)(floats_for_spectrum)


class Root(NamedTuple):
    """A short problem with the same solutions as some rows, which are centred if need be.

    Each column is in its own unit, a power of two.
    """

    features: Array
    targets: Array
    exponent: NDArray[np.int64]  # for the features, and then the targets

    @classmethod
    def of(cls, regression: Regression) -> "Root":
        summary = regression.summary
        columns = np.zeros((summary.size, summary.n_terms))
        write_root(columns, summary.n_terms, regression.solution, summary, regression.intercept)
        features, targets = columns[1 : summary.n_terms].T, columns[summary.n_terms :].T
        return cls(features, targets, regression.exponent[1:])

    def singular_values(self) -> Array:
        features, unit = self._in_one_unit()
        return np.ldexp(np.linalg.svd(features, compute_uv=False), unit)

    def normalised(self) -> tuple["Root", Array]:
        """Return the problem with features of norm 1 and no unit, and what they were divided by."""
        norms = np.sqrt(np.square(self.features).sum(axis=0))
        norms[norms == 0] = 1.0
        return Root(self.features / norms, self.targets, 0 * self.exponent), norms

    def truncated(self, cutoff: float) -> tuple[Array, int]:
        """Return the coefficients and the rank, without singular values up to this share."""
        features, unit = self._in_one_unit()
        left, singular, right = np.linalg.svd(features, full_matrices=False)
        rank = int((singular > max(cutoff, 1e-100) * singular[0]).sum())
        coef = (self.targets.T @ left[:, :rank] / singular[:rank]) @ right[:rank]
        return np.ldexp(coef, self.exponent[features.shape[1] :, None] - unit), rank

    def nonnegative(self) -> Array:
        """Return the best coefficients of which none is below zero."""
        from scipy.optimize import nnls

        (features, targets, _), norms = self.normalised()
        n_cols, most_steps = len(norms), 30 * len(norms)
        coef = np.array([nnls(features, target, maxiter=most_steps)[0] for target in targets.T])
        return np.ldexp(coef / norms, self.exponent[n_cols:, None] - self.exponent[:n_cols])

    def _in_one_unit(self) -> tuple[Array, int]:
        exponent = self.exponent[: self.features.shape[1]]
        return np.ldexp(self.features, exponent - exponent.max()), int(exponent.max())


def spectrum_and_sse(regression: Regression, normalised: bool = False) -> tuple[Array, Array]:
    """Return the singular values of the weighted features, and SSE, in the data's own units.

    The features are centred if there is an intercept, and scaled to norm 1 if `normalised`.
    """
    summary, n_terms = regression.summary, regression.summary.n_terms
    if n_terms > _MOST_ROTATED + 1:
        root = Root.of(regression).normalised()[0] if normalised else Root.of(regression)
        return root.singular_values(), np.ldexp(regression.sse, 2 * regression.exponent[n_terms:])
    out = np.zeros(_floats_for_spectrum(n_terms, summary.size))
    write_spectrum(out, regression.solution, summary, regression.intercept, normalised)
    return out[: n_terms - 1], out[n_terms - 1 : summary.size - 1]


def feature_spectrum(regression: Regression) -> Array:
    return spectrum_and_sse(regression)[0]
