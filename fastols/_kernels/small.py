"""A whole job in one call, for problems so small that the calls would cost more than the work."""

import functools
import itertools
import math
from typing import Any

from .block import Block
from .cholesky import (
    PIVOT_FLOOR,
    Work,
    allowed_gain,
    eliminate,
    load_work,
    targets_clear,
    unload_work,
)
from .jit import kernel
from .precise import add_precise, add_singly
from .predict import add_residual_squares, centred_model, evaluate
from .simd import (
    absolute,
    address_of,
    call,
    clear,
    floats_at,
    integers_at,
    keep_loops_rolled,
    ldexp,
    minimum,
    padded,
    where,
)
from .solution import Solution
from .solve import FAILED, all_at_once, load_scatter, solve
from .source import ADDRESS, PART_SIZE, Source
from .summary import Summary
from .target import LINE, PANEL_ROWS
from .tracing import Floats, Integers, record, traced
from .unboxing import Bytes

# The slots that come before the table of parts in a job's form.
N_PARTS, N_TERMS, SIZE, WEIGHTED, ROOTED, DROP, MOVED, HEAD_SIZE = range(8)
MOVED_PARTS = 3
_LAST_CUT = (1, 4, 3)  # evaluating needs only a block, and the precise tier no work matrix
SINGLY = 3  # so few rows are merged one at a time


@record
class Job:
    """A problem, and memory to work in.

    If the form says MOVED, its parts lie at X, y and any weights, and not where its table says.
    """

    form: Integers  # with room for MOVED_PARTS at least
    X: Bytes
    y: Bytes
    weights: Bytes
    n_rows: int
    scratch: Floats


def _cuts(n_rows: Any, n_terms: Any, size: Any, words: int) -> list[Any]:
    """Return the edges of the block, its Gram matrix, the spare summary and the work matrix."""
    lengths = (
        *Block.floats_needed(n_terms, size, _capacity(n_rows), words),
        Summary.floats_needed(n_terms, size),
        Work(None, n_terms - 1, size - n_terms).floats_needed,
    )
    return list(itertools.accumulate(map(padded, lengths), initial=MOVED_PARTS * PART_SIZE))


def _capacity(n_rows: Any) -> Any:
    return minimum(padded(n_rows), PANEL_ROWS)


def scratch_needed(n_rows: int, n_terms: int, size: int, words: int) -> int:
    """Return the floats for a job in a tier of so many words, or for only evaluating it if 0."""
    return _cuts(n_rows, n_terms, size, words or 1)[_LAST_CUT[words]] + LINE


def _lay_out(job: Job, words: int) -> tuple[Summary, Block, Work, Source]:
    form, n_terms, size = job.form, job.form[N_TERMS], job.form[SIZE]
    scratch = floats_at((address_of(job.scratch) + 8 * LINE - 1) & (-8 * LINE))
    moved = integers_at(address_of(scratch))
    for index, array in enumerate((job.X, job.y, job.weights)):
        for slot in range(index * PART_SIZE, (index + 1) * PART_SIZE):
            moved[slot] = form[HEAD_SIZE + slot]
        moved[index * PART_SIZE + ADDRESS] = address_of(array)
    parts = where(form[MOVED] > 0, moved, form + HEAD_SIZE)
    cuts = _cuts(job.n_rows, n_terms, size, words or 1)
    data, gram, spare, work, _ = (scratch + cut for cut in cuts)
    clear(data, cuts[_LAST_CUT[words]] - cuts[0])
    return (
        Summary(spare, n_terms, size),
        Block(data, gram, n_terms, size, _capacity(job.n_rows), words or 1),
        Work(work, n_terms - 1, size - n_terms),
        Source(parts, form[N_PARTS], form[WEIGHTED] > 0, form[ROOTED] > 0, form[DROP] > 0),
    )


_lay_out_block = traced(functools.partial(_lay_out, words=0))
_lay_out_fast = traced(functools.partial(_lay_out, words=1))
_lay_out_precise = traced(functools.partial(_lay_out, words=2))


@traced
def _results(out: Any, block: Block) -> tuple[Solution, Summary]:
    shape = block.n_terms, block.size
    return Solution(out, *shape), Summary(out + Solution.floats_needed(*shape), *shape)


@kernel
def fit_fast(out: Floats, job: Job, adder: int, intercept: bool) -> int:
    """Write a solution and then its summary over zeros, as ``factor.solve_fast`` would judge it.

    `adder` is the address of ``fast.add_fast``, or of a kernel like it.
    """
    spare, block, work, source = _lay_out_fast(job)
    solution, summary = _results(out, block)
    call(adder, summary, spare, block, source, 0, job.n_rows)
    load_work(work, summary, 0.0, 0.0)
    if not eliminate(work, 0, work.n_cols, 0, work.identity + work.n_cols):
        return FAILED
    gain = allowed_gain(summary, intercept)
    if not unload_work(solution, work, summary) <= gain:
        load_work(work, summary, 1 / gain, 1 / gain)
        if not eliminate(work, 0, work.n_cols, 0, work.n_cols):
            return FAILED
    return solve(solution, summary, intercept, True, all_at_once(solution))


@kernel
def refine_sse(out: Floats, job: Job) -> None:
    """Take the SSE of what `fit_fast` wrote for this job from the residuals."""
    keep_loops_rolled()
    spare, block, _, source = _lay_out_fast(job)
    solution, summary = _results(out, block)
    shift, terms, sse = spare.data, spare.data + block.size, solution.pivot.hi
    centred_model(shift, terms, solution, summary)
    for j in range(block.n_terms, block.size):
        sse[j] = 0.0
    add_residual_squares(sse + block.n_terms, block, source, shift, terms, 0, job.n_rows)
    for j in range(block.n_terms, block.size):
        sse[j] = ldexp(sse[j], -2.0 * summary.exponent[j])


@kernel
def fit_precisely(out: Floats, job: Job, intercept: bool) -> int:
    """Do as `fit_fast` does, in the precise tier."""
    spare, block, _, source = _lay_out_precise(job)
    solution, summary = _results(out, block)
    add_precise(summary, spare, block, source, 0, job.n_rows)
    load_scatter(solution, summary)
    return solve(solution, summary, intercept, False, all_at_once(solution))


@kernel
def update_fast(data: Floats, job: Job, adder: int, with_targets: bool) -> bool:
    """Add the rows to the summary in `data`, and return whether it is then safe."""
    spare, block, work, source = _lay_out_fast(job)
    summary = Summary(data, block.n_terms, block.size)
    height = work.identity if with_targets else work.n_cols
    call(adder, summary, spare, block, source, 0, job.n_rows)
    load_work(work, summary, 1 / allowed_gain(summary, False), PIVOT_FLOOR)
    return eliminate(work, 0, work.n_cols, 0, height) and targets_clear(work, summary, height)


@kernel
def update_precisely(data: Floats, job: Job) -> bool:
    """Add the rows to the summary in `data`, and return whether it is then finite."""
    spare, block, _, source = _lay_out_precise(job)
    summary = Summary(data, block.n_terms, block.size)
    if job.n_rows <= SINGLY:
        add_singly(summary, spare, block, source, job.n_rows)
    else:
        add_precise(summary, spare, block, source, 0, job.n_rows)
    check = 0.0
    for j in range(block.size):
        check += absolute(summary.squares.hi[j])
    return check < math.inf


@kernel
def predict_at_once(out: Floats, n_targets: int, job: Job, shift: Floats, terms: Floats) -> bool:
    """Do as ``predict.evaluate`` does."""
    _, block, _, source = _lay_out_block(job)
    return evaluate(out, n_targets, block, source, shift, terms, 0, job.n_rows)
