"""Passes that follow a fit: leverage, and the sums of scores behind robust errors."""

from __future__ import annotations  # or each call would evaluate those of its inner functions

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._kernels.block import Block
from .._kernels.scores import (
    Clusters,
    Rotation,
    Scoring,
    Window,
    add_moving_sums,
    add_scores,
    write_norms,
)
from .._kernels.summary import Summary
from .._kernels.target import LINE, PANEL_ROWS
from .accumulate import accumulate, row_cost
from .algebra import plain_gram
from .buffers import NO_GRAM, Array, new_block, new_grams
from .codes import Codes
from .memory import require
from .regression import Regression
from .rows import Part, Rows
from .segments import fold_segments

_T = TypeVar("_T")
_SMALL_GRAM = 200_000  # products, which take NumPy less time than a call of the engine


def rotation(matrix: Array) -> Rotation:
    """Return `matrix` as the kernels take it."""
    height, n_terms = matrix.shape
    whole = np.zeros((-(-height // LINE) * LINE, n_terms))
    whole[:height] = matrix
    return Rotation(whole, height)


_NO_ROTATION = Rotation(NO_GRAM, 0)


def scoring(regression: Regression, kind: int, repeated: bool, basis: Array | None) -> Scoring:
    """Return how to score rows in the summary's units.

    The scores are of ``basis @ [1, X - shift]``, or of those terms themselves if it is None.
    """
    n_terms = regression.summary.n_terms
    units = np.ldexp(1.0, np.minimum(-regression.exponent, 1022))
    whitener = rotation(regression.whiteners()[1] * units[:n_terms]) if kind else _NO_ROTATION
    if basis is None:
        return Scoring(*regression.model(), units, _NO_ROTATION, whitener, kind, repeated)
    rotated = rotation(basis * units[:n_terms])
    units = units[n_terms - len(basis) :]
    units[: len(basis)] = 1.0
    return Scoring(*regression.model(), units, rotated, whitener, kind, repeated)


def square_norms(rows: Rows, shift: Array, matrix: Array) -> Array:
    """Return each row's weight times the squared norm of ``matrix @ [1, X - shift]``."""
    norms, rotated = np.empty(rows.n_rows), rotation(matrix)

    def write(out: Block, block: Block, span: tuple[int, int]) -> None:
        for source, start, stop in rows.sources(*span):
            write_norms(norms, out, block, source, shift, rotated, start, stop)

    _fold(rows, len(matrix), write, lambda *_: None)
    return norms


class ScoreTotals(NamedTuple):
    """Sums of scores over some rows."""

    gram: Array  # for each target, of the rows' own scores if those were asked for
    clusters: Array  # a row for each cluster of each way: its root weights' sum, then its scores
    n_pinned: float

    def plus(self, other: ScoreTotals) -> ScoreTotals:
        """Return the sum with totals for the same clusters."""
        return ScoreTotals(*map(operator.add, self, other))


def total_scores(
    rows: Rows, how: Scoring, ways: Sequence[tuple[Codes, int]], singly: bool
) -> ScoreTotals:
    """Sum scores by each of `ways` (codes, and how many there are) and, if `singly`, by row."""
    n_targets, width = rows.size - rows.n_terms, how.basis.height or rows.n_terms
    firsts = np.array([0, *itertools.accumulate([count for _, count in ways])])
    codes = ways[0][0] if len(ways) == 1 else np.array([codes for codes, _ in ways], np.int64)
    n_clusters = int(firsts[-1])
    require(2 * n_clusters * n_targets * width, f"The scores of {n_clusters:,} clusters")

    def sum_span(out: Block, block: Block, span: tuple[int, int]) -> ScoreTotals:
        totals = np.zeros((n_clusters, 1 + n_targets * width))
        clusters = Clusters(totals, firsts, codes, len(ways), rows.n_rows)
        out.gram = new_grams(out, n_targets)
        n_pinned = sum(
            add_scores(out, block, source, how, clusters, singly, start, stop)
            for source, start, stop in rows.sources(*span)
        )
        return ScoreTotals(_grams(out), totals, n_pinned)

    # Each segment clears and adds the totals of every cluster.
    fewest_rows = min(64 * n_clusters, max(4 * n_clusters, rows.n_rows // 8))
    return _fold(rows, width, sum_span, ScoreTotals.plus, fewest_rows)


class MovingSums(NamedTuple):
    """The moving sums of the scores of a stretch of rows, as if all others scored zero.

    Those that no other row can change are in the Gram matrices. Stretches join by overlapping.
    """

    gram: Array
    head: Array  # the first sums, which reach back before the stretch
    tail: Array  # those that end after it

    def followed_by(self, later: MovingSums) -> MovingSums:
        n_lags = len(self.tail)
        edge = np.concatenate([later.head, later.tail])
        edge[:n_lags] += self.tail
        ended, tail = np.split(edge, [len(later.head)])
        head, whole = np.split(np.concatenate([self.head, ended]), [n_lags])
        return MovingSums(self.gram + later.gram + gram_of(whole), head, tail)

    def total(self) -> Array:
        """Return the Gram matrices of all the sums, if there are no other rows."""
        return self.gram + gram_of(np.concatenate([self.head, self.tail]))


def moving_sums(rows: Rows, how: Scoring, length: int) -> MovingSums:
    """Sum the products of the sums of each `length` consecutive scores."""
    shape = (rows.size - rows.n_terms, how.basis.height or rows.n_terms)

    def sum_span(out: Block, block: Block, span: tuple[int, int]) -> MovingSums:
        recent, head = np.zeros((2, length, *shape))
        window, count = Window(recent, head, np.zeros(shape), length, span[0]), span[1] - span[0]
        out.gram = new_grams(out, shape[0])
        for source, start, stop in rows.sources(*span):
            add_moving_sums(out, block, source, how, window, start, stop)
        newest_first = recent[np.arange(count - 1, count - length, -1) % length]
        return MovingSums(_grams(out), head[: min(count, length - 1)], newest_first.cumsum(0)[::-1])

    return _fold(rows, shape[1], sum_span, MovingSums.followed_by, fewest_rows=32 * length)


def gram_of(scores: Array) -> Array:
    """Return each target's Gram matrix, from scores of shape (rows, targets, width)."""
    n_rows, _, width = scores.shape
    if n_rows * width * width < _SMALL_GRAM:
        return np.einsum("itj,itk->tjk", scores, scores)
    # BLAS would leave its threads spinning in the way of the next pass.
    tables = (Rows([Part(table, 1, width)], n_rows, width, 0) for table in scores.swapaxes(0, 1))
    return np.array([plain_gram(_summarised(rows)) for rows in tables])


def _summarised(rows: Rows) -> Summary:
    summary = accumulate(rows, precise=False)
    return summary if np.isfinite(summary.squares.hi).all() else accumulate(rows, precise=True)


@functools.lru_cache(maxsize=4)
def _is_lower(order: int) -> NDArray[np.bool_]:
    return np.tri(order, dtype=bool)


def _grams(out: Block) -> Array:
    lower = out.gram[:, : out.n_terms, : out.n_terms]
    return np.where(_is_lower(out.n_terms), lower, lower.transpose(0, 2, 1))


def _fold(
    rows: Rows,
    width: int,
    work: Callable[[Block, Block, tuple[int, int]], _T],
    join: Callable[[_T, _T], _T],
    fewest_rows: int = 0,
) -> _T:
    """Join what `work` makes of each segment, given a block for scores and one for the rows."""
    n_rows, n_terms, size = max(rows.n_rows, 1), rows.n_terms, rows.size

    def worker() -> Callable[[tuple[int, int]], _T]:
        out = new_block(width, width + LINE, n_rows, 1, NO_GRAM)
        block = new_block(n_terms, size, n_rows, 1, NO_GRAM)
        return lambda span: work(out, block, span)

    cost = row_cost(n_terms, n_terms) * max(size - n_terms, 1)
    return fold_segments(worker, join, rows.n_rows, cost, max(fewest_rows, 8 * PANEL_ROWS))
