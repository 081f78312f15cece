"""The cluster jackknife, from a summary of each cluster.

Where the terms are whitened, leaving out a cluster moves the coefficients by ``(I - H)⁻¹ s``, up
to sign, with H the Gram matrix of its terms and s the sum of its scores. A cluster's summary is a
row: the sum of its root weights, each target's s, and the lower triangle of H.
"""

import operator
from typing import NamedTuple

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    address_of,
    keep_loops_rolled,
    load_register,
    minimum,
    multiply_add,
    prefetch,
    splat,
    store,
)
from ..._jit.target import LANES, LINE
from ..._jit.tracing import Floats, Integers
from ..memory import Array, require
from ..rows.block import Block
from ..rows.codes import Codes
from ..rows.parts import Rows
from ..rows.source import Source
from ..segments import shortest_segment, spread
from .sandwich import AHEAD, FETCHED
from .scores import LEAST_REST, Scoring, fold_scores, load_rows, write_residuals, write_terms

# Below this trace of H, I - H is well conditioned. The traces add up to the rank, so few exceed it.
_HEAVY = 0.99


@subroutine
def _add_multiple(to: Floats, factor: float, row: Floats, count: int) -> None:
    keep_loops_rolled()
    for j in range(0, count & -LANES, LANES):
        store(to + j, multiply_add(load_register(row + j), factor, load_register(to + j)))
    for j in range(count & -LANES, count):
        to[j] += factor * row[j]


@kernel
def add_summaries(
    totals: Floats,
    codes: Integers,
    rows: Floats,
    out: Block,
    block: Block,
    source: Source,
    scoring: Scoring,
    start: int,
    stop: int,
) -> None:
    """Add each row to its cluster's summary. `rows` is room for a panel's terms, row by row."""
    keep_loops_rolled()
    width, n_scores = out.n_terms, scoring.n_targets * out.n_terms
    length = 1 + n_scores + (width * (width + 1) >> 1)
    for first in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - first)
        load_rows(out, block, source, scoring, first, count)
        for i in range(0, count, LINE):
            store(block.spare + i, splat(1.0))
        write_terms(out, block, scoring, count)
        for j in range(width):
            for i in range(count):
                rows[i * width + j] = out.panel[j * out.stride + i]
        for i in range(count):
            if first + i + AHEAD < stop:
                coming = totals + codes[first + i + AHEAD] * length
                for j in range(0, minimum(length, FETCHED) + LINE - 1, LINE):
                    prefetch(address_of(coming + j))
            if codes[first + i] >= 0:
                to, row = totals + codes[first + i] * length, rows + i * width
                to[0] += block.panel[i]
                to += 1 + n_scores
                for j in range(width):
                    if j < LANES:  # which would not repay a call
                        factor = row[j]
                        for k in range(j + 1):
                            to[k] += factor * row[k]
                    else:
                        _add_multiple(to, row[j], row, j + 1)
                    to += j + 1
        for target in range(scoring.n_targets):
            write_residuals(out, block, scoring, target, count)
            for i in range(count):
                if codes[first + i] >= 0:
                    to = totals + codes[first + i] * length + 1 + target * width
                    _add_multiple(to, block.spare[i], rows + i * width, width)


def cluster_summaries(rows: Rows, how: Scoring, codes: Codes, n_clusters: int) -> Array:
    """Return the summary of each cluster, for scores whose basis whitens the terms."""
    width, n_pairs = how.basis.height, how.basis.height * (how.basis.height + 1) // 2
    length = 1 + how.n_targets * width + n_pairs
    require(3 * n_clusters * length, f"The jackknife of {n_clusters:,} clusters")

    def sum_span(out: Block, block: Block, span: tuple[int, int]) -> Array:
        totals, room = np.zeros((n_clusters, length)), np.empty(block.capacity * width)
        for source, start, stop in rows.sources(*span):
            add_summaries(totals, codes, room, out, block, source, how, start, stop)
        return totals

    fewest_rows = shortest_segment(n_clusters, rows.n_rows)
    return fold_scores(rows, width, how.n_targets + 2, sum_span, operator.iadd, fewest_rows)


@kernel
def write_moves(
    moves: Floats,
    traces: Floats,
    factor: Floats,
    totals: Floats,
    n_targets: int,
    width: int,
    start: int,
    stop: int,
) -> None:
    """Write the trace of each cluster's H and, unless that is heavy, its moves.

    `factor` is room for a square. It takes L of ``I - H = L D L'``, with 1 / D on the diagonal
    and ``D L'`` above it.
    """
    keep_loops_rolled()
    n_scores = n_targets * width
    for cluster in range(start, stop):
        scores = totals + cluster * (1 + n_scores + (width * (width + 1) >> 1)) + 1
        gram, trace = scores + n_scores, 0.0
        for i in range(width):
            row, pivot = factor + i * width, 1.0 - gram[i]
            for j in range(i):
                row[j] = -gram[j]
            for j in range(i):
                entry = factor[j * width + i] = row[j]
                row[j] = entry * factor[j * width + j]
                pivot -= row[j] * entry
                _add_multiple(row + j + 1, -row[j], factor + j * width + j + 1, i - j - 1)
            row[i] = 1.0 / pivot
            trace += gram[i]
            gram += i + 1
            if trace >= _HEAVY:
                break
        traces[cluster] = trace
        for target in range(n_targets if trace < _HEAVY else 0):
            move = moves + cluster * n_scores + target * width
            for i in range(width):
                entry = scores[target * width + i]
                for j in range(i):
                    entry -= factor[j * width + i] * move[j]
                move[i] = entry * factor[i * width + i]
            for i in range(width - 1, 0, -1):
                _add_multiple(move, -move[i], factor + i * width, i)


class Replicates(NamedTuple):
    """What leaving out each cluster does to the whitened coefficients."""

    moves: Array  # of shape (clusters, targets, terms)
    lost: Array  # a row for each direction that only one cluster determines. It does not move.
    n_pinned: int  # such clusters


def leave_each_out(totals: Array, how: Scoring) -> Replicates:
    """Solve the summaries of all the clusters."""
    n_targets, width = how.n_targets, how.basis.height
    moves, traces = np.empty((len(totals), n_targets, width)), np.empty(len(totals))

    def solve(start: int, stop: int) -> None:
        write_moves(moves, traces, np.empty(width * width), totals, n_targets, width, start, stop)

    spread(solve, len(totals), 4 * width * width * (width + 6 * n_targets))
    scores, grams = np.split(totals[:, 1:], [n_targets * width], axis=1)
    heavy, lost = np.flatnonzero(traces >= _HEAVY), [np.empty((0, width))]
    whole = grams.sum(axis=0) if len(heavy) else 0.0  # which is I but for the basis' rounding
    rest, is_lower = np.zeros((width, width)), np.tri(width, dtype=bool)
    for cluster in heavy:
        rest[is_lower] = whole - grams[cluster]
        values, vectors = np.linalg.eigh(rest)
        is_lost = values < LEAST_REST
        sound = vectors[:, ~is_lost]
        moves[cluster] = scores[cluster].reshape(n_targets, -1) @ sound / values[~is_lost] @ sound.T
        lost.append(vectors[:, is_lost].T)
    return Replicates(moves, np.concatenate(lost), sum(len(each) > 0 for each in lost))
