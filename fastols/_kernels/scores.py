"""The second pass of robust errors: each row's score, which is its terms times its residual.

Every sandwich estimator is the Gram matrix of the scores, of their totals by cluster, or of
their moving sums. Scores go to the panel of a second block, `out`, whose tiles then sum them.
"""

from typing import Any

from .block import Block
from .gram import look_ahead, multiply
from .jit import kernel, subroutine
from .panel import pack
from .predict import combine
from .simd import (
    gather,
    keep_loops_rolled,
    load,
    load_register,
    minimum,
    multiply_add,
    prefetch,
    splat,
    sqrt,
    store,
    total,
    where,
)
from .source import Source
from .target import LANES, LINE, PANEL_ROWS, ROTATED_COLUMNS
from .tracing import Floats, Integers, record, traced

# What multiplies a residual, where h is its row's leverage. A row is *pinned* if h is 1 but for
# rounding: the fit passes through it whatever its y. The last kind scores 1 for those alone.
PLAIN, OVER_ROOT, OVER_REST, PINNED = range(4)  # 1, 1 / sqrt(1 - h), 1 / (1 - h)

_LEAST_REST = 1e-11


@record
class Rotation:
    """A matrix in C order that multiplies ``[1, X - shift]``. Its rows come in whole lines."""

    matrix: Floats
    height: int  # 0 for no rotation


@record
class Scoring:
    """A fitted model, as ``predict.evaluate`` takes it, and how to score rows with it."""

    shift: Floats
    terms: Floats
    units: Floats  # what each column of the scores, and then each target, is multiplied by
    basis: Rotation  # of the scores
    whitener: Rotation  # which gives the leverage
    kind: int
    repeated: bool  # whether a weight counts rows that are each scored alone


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
def _load_rows(
    out: Block, block: Block, source: Source, scoring: Scoring, row: int, count: int
) -> float:
    """Pack rows, write the factor of each residual to ``out.weights``, and count pinned rows."""
    keep_loops_rolled()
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
            pinned = where(rest < _LEAST_REST, 1.0, 0.0)
            n_pinned += pinned
            rest = sqrt(rest) if kind == OVER_ROOT else rest
            factor = pinned if kind == PINNED else where(pinned > 0.0, 0.0, factor / rest)
        store(out.weights + i, factor)
    return total(n_pinned)


@subroutine
def _score(out: Block, block: Block, scoring: Scoring, target: int, count: int) -> None:
    """Write one target's scores for the loaded rows to the panel of `out`."""
    keep_loops_rolled()
    residuals, stride, terms = block.spare, block.stride, block.panel
    combine(residuals, block, scoring.terms + target * block.n_terms, block.n_terms + target, count)
    for i in range(0, count, LINE):
        residual = load(residuals + i) * scoring.units[out.n_terms + target]
        store(residuals + i, where(scoring.kind == PINNED, 1.0, residual) * load(out.weights + i))
    if scoring.basis.height:
        _rotate(out, block, scoring.basis, count)
        terms = out.panel
    for j in range(out.n_terms):
        unit, column, to = scoring.units[j], terms + j * stride, out.panel + j * stride
        for i in range(0, count, LINE):
            store(to + i, load(column + i) * unit * load(residuals + i))


@subroutine
def _add_gram(out: Block, source: Source, target: int, count: int, following: int) -> None:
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
    n_targets, width, n_pinned = block.size - block.n_terms, out.n_terms, 0.0
    scores, stride = out.panel, out.stride
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        n_pinned += _load_rows(out, block, source, scoring, row, count)
        n_lines = 0 if singly else look_ahead(out, source, row + count)  # else the tiles fetch them
        for target in range(n_targets):
            _score(out, block, scoring, target, count)
            for way in range(clusters.n_ways):
                codes = clusters.codes + way * clusters.n_rows + row
                for i in range(count):
                    for line in range(i * n_lines // PANEL_ROWS, (i + 1) * n_lines // PANEL_ROWS):
                        prefetch(out.ahead[line])
                    if codes[i] >= 0:
                        cluster = clusters.ways[way] + codes[i]
                        to = clusters.totals + cluster * (1 + n_targets * width)
                        to[0] += block.panel[i]
                        to += 1 + target * width
                        for j in range(0, width & -LANES, LANES):
                            row_scores = gather(scores + j * stride + i, stride)
                            store(to + j, load_register(to + j) + row_scores)
                        for j in range(width & -LANES, width):
                            to[j] += scores[j * stride + i]
            if singly:
                _add_gram(out, source, target, count, row + count)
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
    n_targets, width = block.size - block.n_terms, out.n_terms
    scores, stride = out.panel, out.stride
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        _load_rows(out, block, source, scoring, row, count)
        for target in range(n_targets):
            _score(out, block, scoring, target, count)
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
            _add_gram(out, source, target, count, row + count)
