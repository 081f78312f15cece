"""The root of the design's Gram matrix in common units, and its singular values."""

from .jit import kernel, subroutine
from .simd import (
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
from .solution import Solution
from .summary import NO_EXPONENT, Summary, row_length, row_start
from .target import LANES
from .tracing import Floats

_MOST_SWEEPS = 60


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
def _orthogonalise(rows: Floats, squares: Floats, count: int, stride: int, length: int) -> bool:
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
        if _orthogonalise(rows, squares, n_cols, stride, n_terms):
            break

    for j in range(n_cols):
        value, place = ldexp(sqrt(squares[j]), unit), j
        while place > 0 and out[place - 1] < value:
            out[place], place = out[place - 1], place - 1
        out[place] = value
    for j in range(n_terms, summary.size):
        out[j - 1] = ldexp(solution.pivot.hi[j], 2.0 * summary.exponent[j])
