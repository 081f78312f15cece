"""The root of the design's Gram matrix in common units, and its singular values."""

from .jit import kernel
from .simd import absolute, keep_loops_rolled, ldexp, maximum, power_of_two, sqrt
from .solution import Solution
from .summary import NO_EXPONENT, Summary, row_start
from .tracing import Floats

_MOST_SWEEPS = 60


@kernel
def write_root(out: Floats, solution: Solution, summary: Summary, centred: bool) -> None:
    """Give each column a row of `n_terms` entries, in its own unit, in `out`, which is zeros.

    The rows' dot products are those of the weighted columns, but for the targets' SSE.
    """
    keep_loops_rolled()
    n_terms, root_weight = summary.n_terms, 0.0 if centred else sqrt(summary.squares.hi[0])
    for j in range(1, summary.size):
        row, factor = out + j * n_terms, solution.factor + row_start(j, n_terms)
        row[0] = root_weight * summary.mean.hi[j]
        for k in range(1, j if j < n_terms else n_terms):
            row[k] = factor[k]
        if j < n_terms:
            row[j] = solution.root[j]


@kernel
def singular_values(out: Floats, solution: Solution, summary: Summary, centred: bool) -> None:
    """Write those of the features, largest first, by one-sided Jacobi rotations.

    `out` is zeros, with `n_terms` more floats than `write_root` needs.
    """
    keep_loops_rolled()
    n_terms, unit = summary.n_terms, float(NO_EXPONENT)
    root = out + n_terms
    write_root(root, solution, summary, centred)
    for j in range(1, n_terms):
        unit = maximum(unit, summary.exponent[j])
    for i in range(n_terms, n_terms * n_terms):
        root[i] *= power_of_two(summary.exponent[i // n_terms] - unit)

    for _ in range(_MOST_SWEEPS):
        settled = True
        for i in range(2, n_terms):
            for j in range(1, i):
                a, b = root + i * n_terms, root + j * n_terms
                aa = ab = bb = 0.0
                for k in range(n_terms):
                    aa, ab, bb = aa + a[k] * a[k], ab + a[k] * b[k], bb + b[k] * b[k]
                if ab * ab > 1e-30 * aa * bb + 1e-300:
                    settled &= ab * ab < 1e-18 * aa * bb  # the next rotation would be rounding
                    gap = bb - aa
                    tangent = 2.0 * ab / (absolute(gap) + sqrt(gap * gap + 4.0 * ab * ab))
                    cosine = 1.0 / sqrt(1.0 + tangent * tangent)
                    sine = cosine * (tangent if gap >= 0.0 else -tangent)
                    for k in range(n_terms):
                        a[k], b[k] = cosine * a[k] - sine * b[k], sine * a[k] + cosine * b[k]
        if settled:
            break

    for j in range(1, n_terms):
        square, place = 0.0, j - 1
        for k in range(n_terms):
            square += root[j * n_terms + k] * root[j * n_terms + k]
        value = ldexp(sqrt(square), unit)
        while place > 0 and out[place - 1] < value:
            out[place], place = out[place - 1], place - 1
        out[place] = value
