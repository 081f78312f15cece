"""Evaluate a fitted model on rows: predictions, residuals and their sum of squares."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import keep_loops_rolled, load, minimum, multiply_add, splat, store, total
from ..._jit.target import LINE, PANEL_ROWS
from ..._jit.tracing import Floats, traced
from ..memory import NO_FLOATS, scratch
from ..segments import ALONE, READ_COST, fold_segments, spread
from .block import Block, block_in, block_length, new_block
from .csr import sparse_matrix
from .direct import predict_directly, sum_squares_directly
from .faults import raise_first_fault
from .panel import fill, pack
from .parts import Rows
from .source import Source
from .targets import TILE_ROWS, tiled_evaluator

_T = TypeVar("_T")
_DIRECT_COST = 4  # of a value that needs no panel
_PANEL_CELLS = 4096  # which stay in the first-level cache

_TILED_TARGETS = 4  # and more
_SINGLE_PRODUCTS, _SINGLE_ROWS = 4096, 128  # in a row, and rows, that repay a model in float32
_SAMPLED = 15  # rows
_MOST_CANCELLED = 16  # times that a prediction's parts may exceed it in float32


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


_lay_out = traced(functools.partial(block_in, words=1))


@kernel
def _evaluate_at_once(
    out: Floats,
    n_targets: int,
    room: Floats,
    source: Source,
    shift: Floats,
    terms: Floats,
    n_rows: int,
) -> bool:
    return evaluate(
        out, n_targets, _lay_out(room, source, n_rows)[0], source, shift, terms, 0, n_rows
    )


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


def apply(model: Model, rows: Rows, *, check: bool = False, single: bool = False) -> NDArray[Any]:
    """Return the residuals if `rows` has targets and otherwise the predictions, as (n, k).

    A gap gives NaN, unless `check` asks for an error that names it. A `single` result is float32.
    """
    (shift, terms), n_rows, n_targets = model, rows.n_rows, len(model.terms)
    cost = evaluation_cost(rows.n_terms, n_targets)
    is_tiled = n_targets >= _TILED_TARGETS and n_rows >= 2 * LINE and n_rows * cost > ALONE // 8
    is_tiled = is_tiled and sparse_matrix(rows) is None
    out = np.empty((n_rows, n_targets), np.float32 if single and is_tiled else float)
    if is_tiled:
        finite = (single and _in_single(out, model, rows)) or _in_tiles(out, model, rows)
    elif rows.is_direct and n_targets == 1 and rows.source:
        task = functools.partial(predict_directly, out, rows.source.arrays[0], shift, terms)
        finite = all(spread(task, n_rows, _DIRECT_COST * rows.n_terms))
    elif rows.source and 0 < n_rows * cost < ALONE:
        room = scratch(block_length(rows.n_terms, rows.size, min(n_rows, PANEL_ROWS), 1))
        finite = _evaluate_at_once(out, n_targets, room, rows.source, shift, terms, n_rows)
    elif (X := sparse_matrix(rows)) is not None and rows.size == rows.n_terms and not shift.any():
        finite = bool(np.isfinite(np.add(X @ terms[:, 1:].T, terms[:, 0], out=out)).all())
    else:
        finite = all(_over_segments(rows, model, functools.partial(evaluate, out, n_targets)))
    if check and not finite:
        raise_first_fault(rows)
    return out.astype(np.float32, copy=False) if single else out


def _in_tiles(out: NDArray[Any], model: Model, rows: Rows) -> bool:
    evaluator = tiled_evaluator(model.terms.dtype == np.float32)

    def work(block: Block, source: Source, shift: Any, terms: Any, *ends: int) -> bool:
        return evaluator((out, terms), len(terms), out.itemsize == 4, block, source, shift, *ends)

    return all(_over_segments(rows, model, work, TILE_ROWS))


def _in_single(out: NDArray[Any], model: Model, rows: Rows) -> bool:
    """Predict with products in float32, and return whether those were finite and did not cancel.

    The rows are shifted by the median of a sample, so that large offsets stay in float64.
    """
    (shift, terms), n_terms = model, rows.n_terms
    if terms.size < _SINGLE_PRODUCTS or rows.n_rows < _SINGLE_ROWS or rows.size > n_terms:
        return False
    picked = np.arange(_SAMPLED) * ((rows.n_rows // _SAMPLED - 1) | 1 if rows.source else 1)
    sample = (rows.take(picked) if rows.source else rows).between(0, _SAMPLED)
    with np.errstate(all="ignore"):
        centre = np.sort(sample, axis=0)[_SAMPLED // 2]
        level = shift[n_terms:] + np.einsum("kj,j->k", terms, centre - shift[:n_terms])
        rounded: NDArray[Any] = terms.astype(np.float32)
        rounded[:, 0] = 0.0
        if not _in_tiles(out, Model(np.concatenate([[0.0], centre[1:], level]), rounded), rows):
            return False
        spread = ((sample - centre) ** 2).mean(axis=0, dtype=np.float32)
        parts = np.einsum("kj,kj,j->k", rounded, rounded, spread)
        allowed = _MOST_CANCELLED**2 * (out[picked].astype(float) ** 2).mean(axis=0)
    return bool(parts.any() and (parts <= allowed).all())


def residual_squares(model: Model, rows: Rows) -> NDArray[np.float64]:
    """Return each target's weighted sum of squared residuals."""
    X, y = rows.parts[0], rows.parts[-1]
    is_plain = len(rows.parts) == 2 and X.width == rows.size - 2 and not rows.drop
    if is_plain and X.is_direct and y.is_run:
        about_zero = model.shift[-1], np.append(model.shift[:-1], 0.0), model.terms

        def sum_span(span: tuple[int, int]) -> float:
            return sum_squares_directly(X.array, y.array, *about_zero, *span)

        cost = _DIRECT_COST * rows.size
        return np.array([fold_segments(lambda: sum_span, operator.add, rows.n_rows, cost)])

    def sum_segment(*arguments: Any) -> NDArray[np.float64]:
        add_residual_squares(sums := np.zeros(len(model.terms)), *arguments)
        return sums

    return np.sum(_over_segments(rows, model, sum_segment), axis=0)


def evaluation_cost(n_terms: int, n_targets: int) -> int:
    """Return the cost of one row."""
    return n_terms * (READ_COST + 2 * n_targets) + READ_COST * n_targets


def _over_segments(rows: Rows, model: Model, work: Callable[..., _T], tile: int = 0) -> list[_T]:
    """Return what `work` gives for a block, a source, the model and each segment, in row order."""
    panel_rows = min(rows.n_rows, max(_PANEL_CELLS // rows.size // 16 * 16, 32))
    panel_rows = max(min(panel_rows, PANEL_ROWS) // tile, 1) * tile if tile else panel_rows

    def worker() -> Callable[[tuple[int, int]], list[_T]]:
        block = new_block(rows.n_terms, rows.size, panel_rows or 1, 1, NO_FLOATS)
        return lambda span: [
            work(block, source, *model, *ends) for source, *ends in rows.sources(*span)
        ]

    row_cost = evaluation_cost(rows.n_terms, len(model.terms))
    return fold_segments(worker, operator.iadd, rows.n_rows, row_cost)
