"""The meat of a sandwich: the Gram matrix of the scores, their cluster totals or moving sums."""

from __future__ import annotations  # or each call would evaluate those of its inner functions

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel, subroutine
from ..._jit.places import any_of, up_to
from ..._jit.simd import (
    absolute,
    address_of,
    gather,
    keep_loops_rolled,
    ldexp,
    load_register,
    minimum,
    prefetch,
    sqrt,
    store,
    where,
    zero_register,
)
from ..._jit.target import LANES, LINE, PANEL_ROWS
from ..._jit.tracing import Floats, Integers, record
from ..._jit.unboxing import Matrix
from ..memory import Array, require
from ..moments.accumulate import accumulate
from ..moments.gram import look_ahead, multiply
from ..moments.linear_maps import plain_gram
from ..moments.summary import Summary
from ..rows.block import Block
from ..rows.codes import Codes
from ..rows.parts import Part, Rows
from ..rows.source import Source
from ..segments import shortest_segment
from ..solve.solution import Solution
from .scores import Scoring, fold_scores, load_rows, write_scores

_SMALL_GRAM = 200_000  # products, which take NumPy less time than a call of the engine

# The totals of shuffled clusters miss the cache, so the first floats are fetched some rows ahead.
AHEAD, FETCHED = 16, 32

# A variance this many times smaller than its terms has lost too many digits.
_MOST_CANCELLED = 1e5


@subroutine
def add_gram(out: Block, source: Source, target: int, count: int, following: int) -> None:
    """Add the products of the panel to the target's Gram matrix, which follows the others'."""
    gram = out.gram + target * out.gram_size
    own = Block(out.data, gram, out.n_terms, out.size, out.capacity, 1)
    multiply(own, count, 0, out.n_terms, look_ahead(out, source, following))


@record
class Clusters:
    """Totals of the scores for each of some ways to cluster the rows."""

    totals: Floats  # for each cluster: the sum of its root weights, then each target's scores
    ways: Integers  # for each way: its first cluster among `totals`
    codes: Integers  # for each way: each row's cluster, or -1 if the row is dropped
    n_ways: int
    n_rows: int


@kernel
def add_scores(
    out: Block,
    block: Block,
    source: Source,
    scoring: Scoring,
    clusters: Clusters,
    singly: bool,
    start: int,
    stop: int,
) -> float:
    """Add scores to their `clusters` and, if `singly`, to the Gram matrices. Count pinned rows."""
    keep_loops_rolled()
    n_targets, width, n_pinned = scoring.n_targets, out.n_terms, 0.0
    scores, stride, length = out.panel, out.stride, 1 + n_targets * width
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        n_pinned += load_rows(out, block, source, scoring, row, count)
        n_lines = 0 if singly else look_ahead(out, source, row + count)  # else the tiles fetch them
        for target in range(n_targets):
            write_scores(out, block, scoring, target, count)
            for way in range(clusters.n_ways):
                codes = clusters.codes + way * clusters.n_rows + row
                first = clusters.totals + clusters.ways[way] * length
                for i in range(count):
                    for line in range(i * n_lines // PANEL_ROWS, (i + 1) * n_lines // PANEL_ROWS):
                        prefetch(out.ahead[line])
                    if target == 0 and row + i + AHEAD < stop:
                        coming = first + codes[i + AHEAD] * length
                        for j in range(0, minimum(length, FETCHED) + LINE - 1, LINE):
                            prefetch(address_of(coming + j))
                    if codes[i] >= 0:
                        to = first + codes[i] * length
                        to[0] += block.panel[i]
                        to += 1 + target * width
                        for j in range(0, width & -LANES, LANES):
                            row_scores = gather(scores + j * stride + i, stride)
                            store(to + j, load_register(to + j) + row_scores)
                        for j in range(width & -LANES, width):
                            to[j] += scores[j * stride + i]
            if singly:
                add_gram(out, source, target, count, row + count)
    return n_pinned


@record
class Window:
    """The state of moving sums over `length` rows, from row `origin` on. It starts as zeros.

    Each row of these buffers holds the scores of every target.
    """

    recent: Floats  # the last `length` rows, as a ring
    head: Floats  # the first `length` - 1 sums, which lack the rows before `origin`
    sums: Floats
    length: int
    origin: int


@kernel
def add_moving_sums(
    out: Block,
    block: Block,
    source: Source,
    scoring: Scoring,
    window: Window,
    start: int,
    stop: int,
) -> None:
    """Add the products of the scores' moving sums, but for the head, to the Gram matrices."""
    keep_loops_rolled()
    n_targets, width = scoring.n_targets, out.n_terms
    scores, stride = out.panel, out.stride
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        load_rows(out, block, source, scoring, row, count)
        for target in range(n_targets):
            write_scores(out, block, scoring, target, count)
            sums, slot = window.sums + target * width, (row - window.origin) % window.length
            for i in range(count):
                at = (slot * n_targets + target) * width
                for j in range(width):
                    score = scores[j * stride + i]
                    sums[j] += score - window.recent[at + j]
                    window.recent[at + j], scores[j * stride + i] = score, sums[j]
                if row + i - window.origin < window.length - 1:
                    for j in range(width):
                        window.head[at + j], scores[j * stride + i] = sums[j], 0.0
                slot = where(slot + 1 < window.length, slot + 1, 0)
            add_gram(out, source, target, count, row + count)


class ScoreTotals(NamedTuple):
    """Sums of scores over some rows."""

    gram: Array  # for each target, of the rows' own scores if those were asked for
    clusters: Array  # a row for each cluster of each way: its root weights' sum, then its scores
    n_pinned: float

    def plus(self, other: ScoreTotals) -> ScoreTotals:
        """Add totals for the same clusters, in place."""
        return ScoreTotals(*map(operator.iadd, self, other))


def total_scores(
    rows: Rows, how: Scoring, ways: Sequence[tuple[Codes, int]], singly: bool
) -> ScoreTotals:
    """Sum scores by each of `ways` (codes, and how many there are) and, if `singly`, by row."""
    n_targets, width = how.n_targets, how.basis.height or rows.n_terms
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

    fewest_rows = shortest_segment(n_clusters, rows.n_rows)
    return fold_scores(rows, width, n_targets, sum_span, ScoreTotals.plus, fewest_rows)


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
    shape = (how.n_targets, how.basis.height or rows.n_terms)

    def sum_span(out: Block, block: Block, span: tuple[int, int]) -> MovingSums:
        recent, head = np.zeros((2, length, *shape))
        window, count = Window(recent, head, np.zeros(shape), length, span[0]), span[1] - span[0]
        out.gram = new_grams(out, shape[0])
        for source, start, stop in rows.sources(*span):
            add_moving_sums(out, block, source, how, window, start, stop)
        newest_first = recent[np.arange(count - 1, count - length, -1) % length]
        return MovingSums(_grams(out), head[: min(count, length - 1)], newest_first.cumsum(0)[::-1])

    return fold_scores(rows, *shape[::-1], sum_span, MovingSums.followed_by, 32 * length)


def gram_of_windows(scores: Array, places: NDArray[np.int64], length: int) -> Array:
    """Do the same for scores at ascending `places`, with zeros between them."""
    edges = np.union1d(places, places + length)  # at which a score enters the window, or leaves it
    newest, oldest = (places.searchsorted(edges[:-1] - back, "right") for back in (0, length))
    running = np.concatenate([np.zeros_like(scores[:1]), scores.cumsum(axis=0)])
    return gram_of((running[newest] - running[oldest]) * np.sqrt(np.diff(edges))[:, None, None])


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


@kernel
def has_cancelled(variances: Matrix, shares: Floats, diagonals: Matrix, n_targets: int) -> bool:
    """Return whether any variance is far smaller than its terms, given the meats' `diagonals`.

    `shares` is the transpose of the bread, with each entry squared.
    """
    keep_loops_rolled()
    width, n_terms = diagonals.n_cols, variances.n_cols
    for first in range(0, n_terms, LANES):
        j = up_to(first, n_terms)
        for target in range(n_targets):
            diagonal, size = diagonals.data + target * diagonals.row_step, zero_register()
            for k in range(width):
                size += (shares + k * n_terms)[j] * absolute(diagonal[k])
            variance = (variances.data + target * variances.row_step)[j]
            if any_of(j, size > _MOST_CANCELLED * absolute(variance)):
                return True
    return False


@kernel
def blank_undefined(variances: Matrix, least: float, solution: Solution) -> None:
    """Write NaN for terms that are not in the model, or have no variance to speak of.

    That is less than `least` times SSE times their entry in the inverse Gram matrix.
    """
    keep_loops_rolled()
    n_terms = solution.n_terms
    for first in range(0, n_terms, LANES):
        j = up_to(first, n_terms)
        inverse = where(solution.variance[j] > 0.0, solution.variance[j], math.nan)
        for target in range(solution.size - n_terms):
            row = variances.data + target * variances.row_step
            floor = least * solution.pivot.hi[n_terms + target]
            is_defined = row[j] >= floor * inverse
            if any_of(j, where(is_defined, 0.0, 1.0) > 0.0):  # a store would stall the next load
                row[j] = where(is_defined, row[j], math.nan)


@kernel
def write_errors(out: Floats, variances: Matrix, summary: Summary) -> None:
    """Write the roots of each target's variances, in the data's own units."""
    keep_loops_rolled()
    n_terms, power = summary.n_terms, summary.exponent
    for first in range(0, n_terms, LANES):
        j = up_to(first, n_terms)
        for target in range(summary.size - n_terms):
            error = sqrt((variances.data + target * variances.row_step)[j])
            (out + target * n_terms)[j] = ldexp(error, power[n_terms + target] - power[j])


def new_grams(block: Block, count: int) -> Array:
    """Return a stack of Gram matrices for a block of the fast tier."""
    return np.zeros((count, *_gram_shape(block.n_terms, block.size)))


@functools.lru_cache
def _gram_shape(n_terms: int, size: int) -> tuple[int, int]:
    shape = Block(None, None, n_terms, size, 0, 1)
    return shape.gram_size // shape.gram_stride, shape.gram_stride
