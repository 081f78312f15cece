"""Each row's leverage, and its score, which is its terms times its residual.

Scores go to the panel of a second block, `out`, whose tiles then sum them.
"""

from __future__ import annotations  # or each call would evaluate those of its inner functions

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    clear,
    keep_loops_rolled,
    load,
    minimum,
    multiply_add,
    splat,
    sqrt,
    store,
    total,
    where,
)
from ..._jit.target import LINE, PANEL_ROWS, ROTATED_COLUMNS
from ..._jit.tracing import Floats, record, traced
from ..memory import NO_FLOATS, Array
from ..moments.accumulate import row_cost
from ..moments.summary import NO_EXPONENT, Summary, means
from ..rows.block import Block, new_block
from ..rows.evaluate import combine
from ..rows.formats import Role
from ..rows.panel import pack
from ..rows.parts import Rows
from ..rows.source import Source
from ..segments import fold_segments
from ..solve.regression import Regression

# What multiplies a residual, where h is its row's leverage. A row is *pinned* if h is 1 but for
# rounding: the fit passes through it whatever its y. The last kind scores 1 for those alone.
PLAIN, OVER_ROOT, OVER_REST, PINNED = range(4)  # 1, 1 / sqrt(1 - h), 1 / (1 - h)

LEAST_REST = 1e-11

_T = TypeVar("_T")


@record
class Rotation:
    """A matrix in C order that multiplies ``[1, X - shift]``. Its rows come in whole lines."""

    matrix: Floats
    height: int  # 0 for no rotation


@record
class Scoring:
    """A fitted model, as ``evaluate.evaluate`` takes it, and how to score rows with it.

    Each row of `terms` makes a residual, and is called a target by the code that sums scores. Any
    rows past those of the k targets are for the same k again, and then for no target at all.
    """

    shift: Floats
    terms: Floats
    units: Floats  # what each column of the scores, and then each target, is multiplied by
    basis: Rotation  # of the scores
    whitener: Rotation  # which gives the leverage
    kind: int
    repeated: bool  # whether a weight counts rows that are each scored alone
    n_targets: int


@traced
def _no_sums() -> tuple[Any, ...]:
    return (splat(0.0),) * ROTATED_COLUMNS


@traced
def _add_multiples(sums: tuple[Any, ...], line: Any, factors: Any, step: Any) -> tuple[Any, ...]:
    return tuple(multiply_add(line, factors[r * step], entry) for r, entry in enumerate(sums))


@traced
def _store_columns(to: Any, stride: Any, sums: tuple[Any, ...]) -> None:
    for r, entry in enumerate(sums):
        store(to + r * stride, entry)


@subroutine
def _rotate(out: Block, block: Block, rotation: Rotation, count: int) -> None:
    """Write the rotated terms of each row of `block` to the panel of `out`."""
    keep_loops_rolled()
    panel, stride, n_terms = block.panel, block.stride, block.n_terms
    for first in range(0, rotation.height, ROTATED_COLUMNS):
        factors, depth = rotation.matrix + first * n_terms, 0
        for r in range(ROTATED_COLUMNS):  # a triangular matrix costs half
            for j in range(n_terms - 1, depth - 1, -1):
                if factors[r * n_terms + j] != 0.0:
                    depth = j + 1
                    break
        for i in range(0, count, LINE):
            sums = _no_sums()
            for j in range(depth):
                sums = _add_multiples(sums, load(panel + j * stride + i), factors + j, n_terms)
            _store_columns(out.panel + first * stride + i, stride, sums)


@subroutine
def _square_norms(out: Block, block: Block, rotation: Rotation, count: int) -> None:
    """Write the squared norm of each rotated row to ``out.weights``."""
    keep_loops_rolled()
    _rotate(out, block, rotation, count)
    for i in range(0, count, LINE):
        squares = splat(0.0)
        for j in range(rotation.height):
            line = load(out.panel + j * out.stride + i)
            squares = multiply_add(line, line, squares)
        store(out.weights + i, squares)


@kernel
def write_norms(
    norms: Floats,
    out: Block,
    block: Block,
    source: Source,
    shift: Floats,
    rotation: Rotation,
    start: int,
    stop: int,
) -> None:
    """Write each row's weight times the squared norm of its rotated terms."""
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        pack(block, source, row, count, shift)
        _square_norms(out, block, rotation, count)
        for i in range(count):
            norms[row + i] = out.weights[i]


@subroutine
def load_rows(
    out: Block, block: Block, source: Source, scoring: Scoring, row: int, count: int
) -> float:
    """Pack rows, write the factor of each residual to ``out.weights``, and count pinned rows."""
    keep_loops_rolled()
    if block.words > 1:
        clear(block.low_panel, block.size * block.stride)
    pack(block, source, row, count, scoring.shift)
    kind, n_pinned = scoring.kind, splat(0.0)
    if kind != PLAIN:
        _square_norms(out, block, scoring.whitener, count)
    for i in range(0, count, LINE):
        factor = splat(1.0)
        if scoring.repeated:
            root = load(block.panel + i)
            factor = where(root > 0.0, 1.0 / root, 0.0)
        if kind != PLAIN:
            rest = 1.0 - load(out.weights + i) * factor * factor
            pinned = where(rest < LEAST_REST, 1.0, 0.0)
            n_pinned += pinned
            rest = sqrt(rest) if kind == OVER_ROOT else rest
            factor = pinned if kind == PINNED else where(pinned > 0.0, 0.0, factor / rest)
        store(out.weights + i, factor)
    return total(n_pinned)


@subroutine
def write_residuals(out: Block, block: Block, scoring: Scoring, target: int, count: int) -> None:
    """Write what multiplies each loaded row's terms, for one target, to ``block.spare``."""
    keep_loops_rolled()
    residuals, column = block.spare, block.n_terms + target
    column -= where(column < block.size, 0, block.size - block.n_terms)
    combine(residuals, block, scoring.terms + target * block.n_terms, column, count)
    for i in range(0, count, LINE):
        residual = load(residuals + i) * scoring.units[out.n_terms + target]
        store(residuals + i, where(scoring.kind == PINNED, 1.0, residual) * load(out.weights + i))


@subroutine
def write_scores(out: Block, block: Block, scoring: Scoring, target: int, count: int) -> None:
    """Write one target's scores for the loaded rows to the panel of `out`."""
    write_residuals(out, block, scoring, target, count)
    write_terms(out, block, scoring, count)


@subroutine
def write_terms(out: Block, block: Block, scoring: Scoring, count: int) -> None:
    """Write the loaded rows' terms, times ``block.spare``, to the panel of `out`."""
    keep_loops_rolled()
    residuals, stride, terms = block.spare, block.stride, block.panel
    if scoring.basis.height:
        _rotate(out, block, scoring.basis, count)
        terms = out.panel
    for j in range(out.n_terms):
        unit, column, to = scoring.units[j], terms + j * stride, out.panel + j * stride
        for i in range(0, count, LINE):
            store(to + i, load(column + i) * unit * load(residuals + i))


def rotation(matrix: Array) -> Rotation:
    """Return `matrix` as the kernels take it."""
    height, n_terms = matrix.shape
    whole = np.zeros((-(-height // LINE) * LINE, n_terms))
    whole[:height] = matrix
    return Rotation(whole, height)


_NO_ROTATION = Rotation(NO_FLOATS, 0)


def scoring(regression: Regression, kind: int, repeated: bool, basis: Array | None) -> Scoring:
    """Return how to score rows in the summary's units.

    The scores are of ``basis @ [1, X - shift]``, or of those terms themselves if it is None.
    """
    n_terms, units = regression.summary.n_terms, _units(regression.summary)
    whitener = rotation(regression.whiteners()[1] * units[:n_terms]) if kind else _NO_ROTATION
    (shift, terms), rotated = regression.model(), _NO_ROTATION
    if basis is not None:
        rotated = rotation(basis * units[:n_terms])
        units = units[n_terms - len(basis) :]
        units[: len(basis)] = 1.0
    return Scoring(shift, terms, units, rotated, whitener, kind, repeated, len(terms))


def joint_scoring(
    summary: Summary, residuals: Array, columns: NDArray[np.int64], repeated: bool, basis: Array
) -> Scoring:
    """Return how to score ``basis @ [1, X - shift]`` with the residuals of several regressions.

    Each is a row that multiplies the same terms, in the unit of one of `columns`, which is added
    to it if that is a target.
    """
    n_terms, units, exponent = summary.n_terms, _units(summary), summary.exponent.astype(np.int64)
    terms = np.ldexp(-residuals, exponent[columns, None] - exponent[:n_terms], order="C")
    rotated, units = (
        rotation(basis * units[:n_terms]),
        np.append([1.0] * len(basis), units[columns]),
    )
    return Scoring(means(summary), terms, units, rotated, _NO_ROTATION, PLAIN, repeated, len(terms))


def _units(summary: Summary) -> Array:
    units = np.ldexp(1.0, np.minimum(-summary.exponent, 1022).astype(np.intc))
    units[summary.exponent == NO_EXPONENT] = 0.0  # the rows may hold noise there
    return units


def square_norms(rows: Rows, shift: Array, matrix: Array) -> Array:
    """Return each row's weight times the squared norm of ``matrix @ [1, X - shift]``."""
    norms, rotated = np.empty(rows.n_rows), rotation(matrix)

    def write(out: Block, block: Block, span: tuple[int, int]) -> None:
        for source, start, stop in rows.sources(*span):
            write_norms(norms, out, block, source, shift, rotated, start, stop)

    fold_scores(rows, len(matrix), 1, write, lambda *_: None)
    return norms


def _demeans_long_integers(rows: Rows) -> bool:
    """Return whether float64 might round a column before its effects are taken from it."""
    if not any(part.role is Role.EFFECTS for part in rows.parts):
        return False
    columns = (part for part in rows.parts if part.column and part.role is Role.VALUES)
    dtypes = (part.array[0:1].dtype for part in columns)
    return any(dtype.kind in "iu" and dtype.itemsize == 8 for dtype in dtypes)


def fold_scores(
    rows: Rows,
    width: int,
    n_targets: int,
    work: Callable[[Block, Block, tuple[int, int]], _T],
    join: Callable[[_T, _T], _T],
    fewest_rows: int = 0,
) -> _T:
    """Join what `work` makes of each segment, given a block for scores and one for the rows."""
    n_rows, n_terms, size = max(rows.n_rows, 1), rows.n_terms, rows.size
    words = 2 if _demeans_long_integers(rows) else 1

    def worker() -> Callable[[tuple[int, int]], _T]:
        out = new_block(width, width + LINE, n_rows, 1, NO_FLOATS)
        block = new_block(n_terms, size, n_rows, words, NO_FLOATS)
        return lambda span: work(out, block, span)

    cost = row_cost(n_terms, n_terms) * n_targets
    return fold_segments(worker, join, rows.n_rows, cost, max(fewest_rows, 8 * PANEL_ROWS))
