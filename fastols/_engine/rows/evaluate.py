"""Evaluate a fitted model on rows: predictions, residuals and their sum of squares."""

import operator
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import keep_loops_rolled, load, minimum, multiply_add, splat, store, total
from ..._jit.target import LINE
from ..._jit.tracing import Floats
from ..memory import NO_GRAM
from ..segments import READ_COST, fold_segments, spread
from .block import Block, new_block
from .csr import sparse_matrix
from .direct import predict_directly, sum_squares_directly
from .faults import raise_first_fault
from .panel import fill, pack
from .parts import Rows
from .source import Source

_T = TypeVar("_T")
_DIRECT_COST = 4  # of a value that needs no panel
_PANEL_CELLS = 4096  # which stay in the first-level cache


@subroutine
def combine(out: Floats, block: Block, terms: Floats, target: int, count: int) -> None:
    """Write the panel's terms times `terms`, or what that leaves of `target` if it is a column."""
    keep_loops_rolled()
    panel, stride = block.panel, block.stride
    for i in range(0, count, 2 * LINE):
        # Two lines at once hide the latency. The second may be padding, which is harmless.
        first = second = splat(0.0)
        for j in range(block.n_terms - 1, -1, -1):
            at = panel + j * stride + i
            first = multiply_add(load(at), terms[j], first)
            second = multiply_add(load(at + LINE), terms[j], second)
        if target < block.size:
            at = panel + target * stride + i
            first, second = load(at) - first, load(at + LINE) - second
        store(out + i, first)
        store(out + i + LINE, second)


@kernel
def evaluate(
    out: Floats,
    n_targets: int,
    block: Block,
    source: Source,
    shift: Floats,
    terms: Floats,
    start: int,
    stop: int,
) -> bool:
    """Write rows `start` to `stop` of `out`, and return whether all of them are finite.

    `terms` has a row for each target, which multiplies ``[1, X - shift]``. The result is the
    residuals of ``y - shift`` if the source has targets, and otherwise the predictions.
    """
    line, zero = block.spare, splat(0.0)
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        fill(block, source, row, count, shift)
        for target in range(n_targets):
            combine(line, block, terms + target * block.n_terms, block.n_terms + target, count)
            for i in range(0, count, LINE):
                zero = multiply_add(load(line + i), 0.0, zero)
            to = out + row * n_targets + target
            level = shift[block.n_terms + target] if block.size == block.n_terms else 0.0
            for i in range(count):
                to[i * n_targets] = line[i] + level
    return total(zero) == 0.0


@kernel
def add_residual_squares(
    sums: Floats, block: Block, source: Source, shift: Floats, terms: Floats, start: int, stop: int
) -> None:
    """Add each target's weighted squared residuals, as in `evaluate`, to `sums`."""
    keep_loops_rolled()
    line = block.spare
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        pack(block, source, row, count, shift)
        for target in range(block.size - block.n_terms):
            combine(line, block, terms + target * block.n_terms, block.n_terms + target, count)
            squares = splat(0.0)
            for i in range(0, count, LINE):
                squares = multiply_add(load(line + i), load(line + i), squares)
            sums[target] += total(squares)


class Model(NamedTuple):
    """Predicts ``terms @ [1, X - shift]`` for ``y - shift``.

    `shift` has an entry for each of ``[1, X, y]``, the first being 0. Taken near the means, it
    keeps large offsets from cancelling. `terms` is in C order, with a row for each target.
    """

    shift: NDArray[np.float64]
    terms: NDArray[np.float64]


def apply(model: Model, rows: Rows, *, check: bool = False) -> NDArray[np.float64]:
    """Return the residuals if `rows` has targets and otherwise the predictions, as (n, k).

    A gap gives NaN, unless `check` asks for an error that names it.
    """
    shift, terms = model
    n_targets = len(terms)
    is_direct = n_targets == len(rows.parts) == 1 and reads_directly(rows)

    def write(block: Block, source: Source, start: int, stop: int) -> bool:
        return evaluate(out, n_targets, block, source, shift, terms, start, stop)

    matrix = sparse_matrix(rows)
    if matrix is not None and rows.size == rows.n_terms and not shift.any():
        out = matrix @ terms[:, 1:].T + terms[:, 0]
        finite = [np.isfinite(out).all()]
    elif is_direct:
        out, finite, X = np.empty((rows.n_rows, 1)), [], rows.parts[0].array
        cost = _DIRECT_COST * rows.n_terms
        spread(
            lambda *span: finite.append(predict_directly(out, X, *model, *span)), rows.n_rows, cost
        )
    else:
        out = np.empty((rows.n_rows, n_targets))
        finite = _over_segments(rows, n_targets, write)
    if check and not all(finite):
        raise_first_fault(rows)
    return out


def reads_directly(rows: Rows) -> bool:
    """Return whether X is one float64 matrix that needs no panel."""
    n_cols, part = rows.n_terms - 1, rows.parts[0] if rows.parts else None
    if part is None or (part.column, part.width) != (1, n_cols) or not part.is_plain:
        return False
    row_step, column_step = part.values.strides[0] // 8, part.values.strides[-1] // 8
    return row_step == 1 or (column_step == 1 and n_cols >= LINE)


def residual_squares(model: Model, rows: Rows) -> NDArray[np.float64]:
    """Return each target's weighted sum of squared residuals."""
    is_plain = len(rows.parts) == 2 and rows.parts[1].is_run and not rows.drop
    if is_plain and reads_directly(rows):
        X, y = rows.parts[0].array, rows.parts[1].array
        about_zero = model.shift[-1], np.append(model.shift[:-1], 0.0), model.terms

        def sum_span(span: tuple[int, int]) -> float:
            return sum_squares_directly(X, y, *about_zero, *span)

        cost = _DIRECT_COST * rows.size
        return np.array([fold_segments(lambda: sum_span, operator.add, rows.n_rows, cost)])

    def sum_segment(block: Block, source: Source, start: int, stop: int) -> NDArray[np.float64]:
        sums = np.zeros(len(model.terms))
        add_residual_squares(sums, block, source, *model, start, stop)
        return sums

    return np.sum(_over_segments(rows, len(model.terms), sum_segment), axis=0)


def evaluation_cost(n_terms: int, n_targets: int) -> int:
    """Return the cost of one row."""
    return n_terms * (READ_COST + 2 * n_targets) + READ_COST * n_targets


def _over_segments(
    rows: Rows, n_targets: int, work: Callable[[Block, Source, int, int], _T]
) -> list[_T]:
    """Return what `work` gives for each segment, in row order."""
    panel_rows = min(rows.n_rows, max(_PANEL_CELLS // rows.size // 16 * 16, 32))

    def worker() -> Callable[[tuple[int, int]], list[_T]]:
        block = new_block(rows.n_terms, rows.size, panel_rows or 1, 1, NO_GRAM)
        return lambda span: [work(block, *stretch) for stretch in rows.sources(*span)]

    row_cost = evaluation_cost(rows.n_terms, n_targets)
    return fold_segments(worker, operator.iadd, rows.n_rows, row_cost)
