"""One regression of very many targets, solved a band of them at a time on threads."""

import contextlib
from typing import Any

import numpy as np

from .driver import regress
from .memory import Array
from .moments.summary import Summary, require_gram, row_start
from .rows.block import TALLY_SIZE
from .rows.faults import BadValueError
from .rows.parts import Rows
from .rows.target_bands import each_band
from .solve.elimination import TINY
from .solve.regression import Regression
from .solve.solution import Solution


def regress_in_bands(rows: Rows, intercept: bool, *, precise: bool = False) -> Regression:
    """Return what ``driver.regress`` would, with SSE, for rows that split by targets."""
    shape = rows.n_terms, rows.size
    require_gram(*shape, 0)
    summary = Summary(np.empty(Summary.floats_needed(*shape)), *shape)
    solution = Solution(np.empty(Solution.floats_needed(*shape)), *shape)
    verdicts: set[tuple[bool, int, bytes]] = set()

    def solve(some: Rows, first: int, last: int) -> None:
        band = regress(some, intercept, with_sse=True, precise=precise, literally=True)
        verdicts.add((band.factored, band.status, band.kept.tobytes()))
        solution.params[first * rows.n_terms : last * rows.n_terms] = band.solution.params
        _insert(summary, band.summary, first, TALLY_SIZE, TALLY_SIZE, 2)
        _insert(solution, band.solution, first, solution.params.size, band.solution.params.size, 3)
        if first == 0:
            summary.tally[:] = band.summary.tally

    # Only all the targets together can name the first bad value, or judge a column to be noise.
    with contextlib.suppress(BadValueError):
        each_band(solve, rows)
        (factored, status, _), *others = verdicts
        if not (others or status & TINY):
            return Regression(summary, solution, status, intercept, factored)
        if any(factored != other[0] for other in others):
            return regress_in_bands(rows, intercept, precise=True)
    return regress(rows, intercept, with_sse=True)


def _insert(whole: Any, band: Any, first: int, head: int, band_head: int, n_triangles: int) -> None:
    """Copy a band's part of a summary or a solution. The first band brings that of the terms."""
    n_terms = whole.n_terms
    vectors, triangles = _sections(whole, head, n_triangles)
    band_vectors, band_triangles = _sections(band, band_head, n_triangles)
    start, stop = n_terms if first else 0, first + band.size
    vectors[:, first + start : stop] = band_vectors[:, start:]
    entries = slice(row_start(first + start, n_terms), row_start(stop, n_terms))
    triangles[:, entries] = band_triangles[:, row_start(start, n_terms) :]


def _sections(record: Any, head: int, n_triangles: int) -> tuple[Array, Array]:
    """Return the vectors that follow the head of a buffer, and the triangles that end it."""
    edge = len(record.data) - n_triangles * row_start(record.size, record.n_terms)
    vectors = record.data[head:edge].reshape(-1, record.size)
    return vectors, record.data[edge:].reshape(n_triangles, -1)
