"""One regression of very many targets, solved a band of them at a time on threads."""

import contextlib

import numpy as np

from .._jit.decorator import kernel, subroutine
from .._jit.places import copy_floats
from .._jit.simd import keep_loops_rolled
from .._jit.tracing import Floats
from .driver import regress
from .moments.summary import SUMMARY_VECTORS, Summary, require_gram, row_start
from .rows.block import TALLY_SIZE
from .rows.faults import BadValueError
from .rows.parts import Rows
from .rows.target_bands import each_band
from .rows.target_tiles import lies_across
from .solve.elimination import TINY
from .solve.regression import Regression
from .solve.solution import SOLUTION_VECTORS, Solution


def regress_in_bands(rows: Rows, intercept: bool, *, precise: bool = False) -> Regression:
    """Return what ``driver.regress`` would, with SSE, for rows that split by targets."""
    shape = rows.n_terms, rows.size
    require_gram(*shape, 0)
    summary = Summary(np.empty(Summary.floats_needed(*shape)), *shape)
    solution = Solution(np.empty(Solution.floats_needed(*shape)), *shape)
    verdicts: set[tuple[bool, int, object]] = set()

    def solve(some: Rows, first: int, last: int) -> None:
        band = regress(some, intercept, with_sse=True, precise=precise, literally=True)
        verdicts.add((band.factored, band.status, band.has_dropped and band.kept.tobytes()))
        _insert(summary, solution, band.summary, band.solution, first)

    # Only all the targets together can name the first bad value, or judge a column to be noise.
    with contextlib.suppress(BadValueError):
        each_band(solve, rows, 2 if lies_across(rows) and not precise else 1)
        (factored, status, _), *others = verdicts
        if not (others or status & TINY):
            return Regression(summary, solution, status, intercept, factored)
        if any(factored != other[0] for other in others):
            return regress_in_bands(rows, intercept, precise=True)
    return regress(rows, intercept, with_sse=True)


@subroutine
def _insert_columns(
    whole: Floats,
    size: int,
    band: Floats,
    shape: Summary,
    first: int,
    n_vectors: int,
    n_triangles: int,
) -> None:
    """Copy the vectors and triangles that end a buffer. The first band brings the terms' part."""
    keep_loops_rolled()
    n_terms = shape.n_terms
    start, length, own_length = n_terms if first else 0, size, shape.size
    to = first + start
    for k in range(n_vectors + n_triangles):
        if k == n_vectors:
            start, to = row_start(start, n_terms), row_start(to, n_terms)
            length, own_length = row_start(size, n_terms), row_start(shape.size, n_terms)
        copy_floats(whole + to, band + start, own_length - start)
        whole, band = whole + length, band + own_length


@kernel
def _insert(
    summary: Summary, solution: Solution, own: Summary, own_solution: Solution, first: int
) -> None:
    """Copy a band's summary and solution into those of all the targets."""
    size, n_params = summary.size, (own.size - own.n_terms) * own.n_terms
    copy_floats(summary.tally, own.tally, TALLY_SIZE if first == 0 else 0)
    copy_floats(solution.params + first * own.n_terms, own_solution.params, n_params)
    _insert_columns(summary.exponent, size, own.exponent, own, first, SUMMARY_VECTORS, 2)
    pivots = solution.rounded_pivot, own_solution.rounded_pivot
    _insert_columns(pivots[0], size, pivots[1], own, first, SOLUTION_VECTORS, 3)
