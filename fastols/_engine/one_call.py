"""A whole job in one call, for problems so small that the calls would cost more than the work."""

import functools
import itertools
import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._jit.decorator import kernel
from .._jit.simd import (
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
from .._jit.target import LINE, PANEL_ROWS
from .._jit.tracing import Floats, Integers, record, traced
from .._jit.unboxing import Bytes
from .moments.accumulate import fast_adder, row_cost
from .moments.precise_tier import add_precise, add_singly
from .moments.summary import Summary
from .rows.block import Block
from .rows.direct import predict_directly
from .rows.evaluate import Model, add_residual_squares, evaluate, evaluation_cost, reads_directly
from .rows.parts import Rows
from .rows.source import ADDRESS, PART_SIZE, Source
from .segments import ALONE
from .solve.cholesky import (
    PIVOT_FLOOR,
    Work,
    allowed_gain,
    eliminate,
    load_work,
    targets_clear,
    unload_work,
)
from .solve.elimination import CANCELLED, FAILED, OUT_OF_RANGE, all_at_once, load_scatter, solve
from .solve.regression import ALWAYS_PRECISE, Regression, centred_model
from .solve.solution import Solution

# The slots that come before the table of parts in a job's form.
N_PARTS, N_TERMS, SIZE, WEIGHTED, ROOTED, DROP, MOVED, HEAD_SIZE = range(8)
MOVED_PARTS = 3
_LAST_CUT = (1, 4, 3)  # evaluating needs only a block, and the precise tier no work matrix
SINGLY = 3  # so few rows are merged one at a time

AnyArray = NDArray[Any]

NOTHING = np.empty(0)
_WIDEST_KEPT = 24  # columns
_PADDING = np.zeros(MOVED_PARTS * PART_SIZE, np.int64)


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


# X, y and the weights, for a plan that was made from other rows of their format.
Arrays = tuple[AnyArray, AnyArray, AnyArray]
_OWN: Arrays = (NOTHING, NOTHING, NOTHING)
_scratch_needed = functools.lru_cache(maxsize=1024)(scratch_needed)


class _Kept(threading.local):
    """Each thread's scratch for narrow problems, in which allocating it would take a tenth."""

    def __init__(self) -> None:
        shape = PANEL_ROWS, _WIDEST_KEPT, _WIDEST_KEPT
        self.scratch = np.empty(max(_scratch_needed(*shape, words) for words in (1, 2)))


_kept = _Kept()


@functools.lru_cache(maxsize=256)
def _lengths(n_terms: int, size: int) -> tuple[int, int]:
    """Return the floats in a solution, and in that and a summary."""
    cut = Solution.floats_needed(n_terms, size)
    return cut, cut + Summary.floats_needed(n_terms, size)


class SmallPlan:
    """How to run `rows` or, if `moved`, other arrays of their format and of any length.

    Its methods return None for a problem that is too long, or that has a bad value.
    """

    def __init__(self, rows: Rows, *, moved: bool) -> None:
        ((source, _, _),) = rows.sources(0, rows.n_rows)
        self._n_terms, self._size = shape = rows.n_terms, rows.size
        head = [source.n_parts, *shape, source.weighted, source.rooted, source.drop, moved]
        self._form = np.concatenate([head, source.parts, _PADDING])
        self._cut, self._length = _lengths(*shape)
        self._most_rows = ALONE // row_cost(*shape)  # longer problems gain more from threads
        self._is_line, self._direct = rows.is_line, moved and reads_directly(rows)

    @classmethod
    def of(cls, rows: Rows) -> "SmallPlan | None":
        """Return the plan for these very rows, if they are few and lie in memory."""
        is_small = rows.n_rows * row_cost(rows.n_terms, rows.size) < ALONE
        return cls(rows, moved=False) if is_small and rows.is_in_memory else None

    def regress(
        self, n_rows: int, intercept: bool, with_sse: bool, precise: bool, arrays: Arrays = _OWN
    ) -> Regression | None:
        """Do as ``tiers.regress`` does, if there is a row for each coefficient."""
        n_terms, size = self._n_terms, self._size
        if not n_terms - 1 + intercept <= n_rows < self._most_rows or not n_rows:
            return None
        if fast := n_rows > ALWAYS_PRECISE and not precise:
            out, job = np.zeros(self._length), self._job(arrays, n_rows, 1)
            adder = fast_adder(self._is_line, n_rows).address
            status = fit_fast(out, job, adder, intercept)
            if with_sse and status & CANCELLED:
                refine_sse(out, job)
                status &= ~CANCELLED
        if not fast or status == FAILED:
            out, fast = np.zeros(self._length), False
            status = fit_precisely(out, self._job(arrays, n_rows, 2), intercept)
        if status & (FAILED | OUT_OF_RANGE):
            return None
        summary = Summary(out[self._cut :], n_terms, size)
        return Regression(summary, Solution(out, n_terms, size), status, intercept, fast)

    def extend(
        self, total: Summary, n_rows: int, with_targets: bool, arrays: Arrays = _OWN
    ) -> Summary | None:
        """Do as ``stream.extended`` does."""
        n_terms, size = self._n_terms, self._size
        if not 0 < n_rows < self._most_rows or total.size != size or total.n_terms != n_terms:
            return None
        if n_rows > ALWAYS_PRECISE:
            data, adder = total.data.copy(), fast_adder(self._is_line, n_rows).address
            if update_fast(data, self._job(arrays, n_rows, 1), adder, with_targets):
                return Summary(data, n_terms, size)
        if update_precisely(data := total.data.copy(), self._job(arrays, n_rows, 2)):
            return Summary(data, n_terms, size)
        return None

    def predict(self, model: Model, X: AnyArray) -> NDArray[np.float64] | None:
        """Return the (n, k) predictions, if they are all finite."""
        n_rows, (n_targets, n_terms) = len(X), model.terms.shape
        if n_terms != self._n_terms or not 0 < n_rows * evaluation_cost(n_terms, n_targets) < ALONE:
            return None
        out = np.empty((n_rows, n_targets))
        if self._direct and n_targets == 1:
            finite = predict_directly(out, X, *model, 0, n_rows)
        else:
            job = self._job((X, NOTHING, NOTHING), n_rows, 0)
            finite = predict_at_once(out, n_targets, job, *model)
        return out if finite else None

    def _job(self, arrays: Arrays, n_rows: int, words: int) -> Job:
        (X, y, weights), scratch = arrays, _kept.scratch
        if self._size > _WIDEST_KEPT:
            panel_rows = min(n_rows, PANEL_ROWS)
            scratch = np.empty(_scratch_needed(panel_rows, self._n_terms, self._size, words))
        return Job(self._form, X, y, weights, n_rows, scratch)
