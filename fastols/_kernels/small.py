"""A whole fit in one call, for problems so small that the calls would cost more than the work."""

import itertools
from typing import Any

from .block import Block
from .cholesky import Work, eliminate, load_work, unload_work
from .fast import add_fast
from .jit import kernel
from .precise import add_precise
from .read import ADDRESS, PART_SIZE, Source
from .simd import address_of, floats_at, integers_at, minimum, padded
from .solution import Solution
from .solve import FAILED, load_scatter, solve
from .summary import MAX_GAIN, Summary
from .target import LINE, PANEL_ROWS
from .tracing import Floats, Integers, record, traced

_MOST_PARTS = 3
TABLE_BYTES = 8 * _MOST_PARTS * PART_SIZE


@record
class Job:
    """One problem whose X, y and any weights are a part each, and the memory to solve it in.

    `out` takes the solution and then the summary. It and `scratch` must start as zeros.
    """

    out: Floats
    scratch: Floats
    parts: Integers  # but for their addresses
    X: Floats
    y: Floats
    weights: Floats
    n_parts: int
    n_rows: int
    n_terms: int
    size: int
    intercept: bool


def _cuts(n_rows: Any, n_terms: Any, size: Any, words: int) -> list[Any]:
    """Return where the block, its Gram matrix, the work matrix and the spare summary start and end."""
    lengths = (
        *Block.floats_needed(n_terms, size, _capacity(n_rows), words),
        Work(None, n_terms - 1, size - n_terms).floats_needed,
        Summary.floats_needed(n_terms, size),
    )
    return list(itertools.accumulate(map(padded, lengths), initial=_MOST_PARTS * PART_SIZE))


def _capacity(n_rows: Any) -> Any:
    return minimum(padded(n_rows), PANEL_ROWS)


def scratch_needed(n_rows: int, n_terms: int, size: int, words: int) -> int:
    return _cuts(n_rows, n_terms, size, words)[-1] + LINE


def _lay_out(job: Job, words: int) -> tuple[Solution, Summary, Summary, Block, Work, Source]:
    n_terms, size = job.n_terms, job.size
    scratch = floats_at((address_of(job.scratch) + 8 * LINE - 1) & (-8 * LINE))
    parts = integers_at(address_of(scratch))
    for index, array in enumerate((job.X, job.y, job.weights)):
        for slot in range(index * PART_SIZE, (index + 1) * PART_SIZE):
            parts[slot] = job.parts[slot]
        parts[index * PART_SIZE + ADDRESS] = address_of(array)
    data, gram, work, spare, _ = (scratch + cut for cut in _cuts(job.n_rows, n_terms, size, words))
    return (
        Solution(job.out, n_terms, size),
        Summary(job.out + Solution.floats_needed(n_terms, size), n_terms, size),
        Summary(spare, n_terms, size),
        Block(data, gram, n_terms, size, _capacity(job.n_rows), words),
        Work(work, n_terms - 1, size - n_terms),
        Source(parts, job.n_parts, job.n_parts > 2, False, False),
    )


_lay_out_fast = traced(lambda job: _lay_out(job, 1))
_lay_out_precise = traced(lambda job: _lay_out(job, 2))


@kernel
def fit_fast(job: Job) -> int:
    """Fit in the fast tier and return the status, which is FAILED unless that is plainly safe."""
    solution, summary, spare, block, work, source = _lay_out_fast(job)
    add_fast(summary, spare, block, source, 0, job.n_rows)
    load_work(work, summary, 0.0)
    if not eliminate(work, 0, work.n_cols, 0, work.identity + work.n_cols):
        return FAILED
    if not unload_work(solution, work, summary) <= MAX_GAIN:
        return FAILED
    return solve(solution, summary, job.intercept, True, 0, job.size)


@kernel
def fit_precisely(job: Job) -> int:
    """Fit in the precise tier and return the status."""
    solution, summary, spare, block, _, source = _lay_out_precise(job)
    add_precise(summary, spare, block, source, 0, job.n_rows)
    load_scatter(solution, summary)
    return solve(solution, summary, job.intercept, False, 0, job.size)
