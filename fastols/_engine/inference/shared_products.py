"""Sandwiches for many targets and few terms, from products of terms that all the targets share.

A target's meat is then those products times its squared residuals, with no scores in between.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import (
    keep_loops_rolled,
    load,
    load_register,
    minimum,
    multiply_add,
    padded,
    splat,
    store,
    totals,
    zero_register,
)
from ..._jit.target import LANES, LINE
from ..._jit.tracing import Floats, traced
from ..memory import NO_FLOATS, Array, aligned_zeros
from ..rows.block import Block, new_block
from ..rows.parts import Rows
from ..rows.source import Source
from ..rows.target_bands import each_band
from ..segments import spread
from .scores import Scoring, load_rows, write_residuals, write_terms

WIDEST = 16  # terms, whose products stay in the second-level cache


@traced
def _no_sums() -> tuple[Any, ...]:
    return (zero_register(),) * LINE


@traced
def _add_multiples(sums: tuple[Any, ...], factor: Any, at: Any, step: Any) -> tuple[Any, ...]:
    return tuple(multiply_add(load_register(at + k * step), factor, s) for k, s in enumerate(sums))


@traced
def _add_totals(to: Any, sums: tuple[Any, ...]) -> None:
    store(to, load(to) + totals(sums))


@kernel
def add_meats(
    meats: Floats,
    products: Floats,
    out: Block,
    block: Block,
    source: Source,
    scoring: Scoring,
    n_rows: int,
) -> float:
    """Add each target's lower triangle, in whole lines, to `meats`. Count the pinned rows."""
    keep_loops_rolled()
    width, stride, n_pinned = out.n_terms, out.stride, 0.0
    n_pairs = padded(width * (width + 1) >> 1)
    for row in range(0, n_rows, block.capacity):
        count = minimum(block.capacity, n_rows - row)
        n_pinned += load_rows(out, block, source, scoring, row, count)
        for i in range(0, count, LINE):
            store(block.spare + i, splat(1.0))
        write_terms(out, block, scoring, count)
        to = products
        for j in range(width):
            for k in range(j + 1):
                left, right = out.panel + j * stride, out.panel + k * stride
                for i in range(0, count, LINE):
                    store(to + i, load(left + i) * load(right + i))
                to += stride
        for target in range(block.size - block.n_terms):
            write_residuals(out, block, scoring, target, count)
            for pair in range(0, n_pairs, LINE):
                sums = _no_sums()
                for i in range(0, count, LANES):
                    residual = load_register(block.spare + i)
                    at = products + pair * stride + i
                    sums = _add_multiples(sums, residual * residual, at, stride)
                _add_totals(meats + target * n_pairs + pair, sums)
    return n_pinned


def packed_meats(rows: Rows, how: Scoring) -> tuple["Sandwich", float]:
    """Return the Gram matrix of each target's scores, and the number of pinned rows."""
    n_terms, width = rows.n_terms, how.basis.height or rows.n_terms
    meats = np.empty((rows.size - n_terms, padded(width * (width + 1) // 2)))
    n_pinned = {}

    def add_band(some: Rows, first: int, last: int) -> None:
        assert some.source
        out = new_block(width, width + LINE, rows.n_rows, 1, NO_FLOATS)
        block = new_block(n_terms, some.size, rows.n_rows, 1, NO_FLOATS)
        shift = np.concatenate([how.shift[:n_terms], how.shift[n_terms + first : n_terms + last]])
        units = np.concatenate([how.units[:width], how.units[width + first : width + last]])
        own = replace(how, shift=shift, terms=how.terms[first:last], units=units)
        meats[first:last], products = 0.0, aligned_zeros(meats.shape[1] * out.stride)
        n_pinned[first] = add_meats(
            meats[first:], products, out, block, some.source, own, rows.n_rows
        )

    each_band(add_band, rows)
    return Sandwich(meats, np.eye(width)), n_pinned[0]


@traced
def _add_to_each(sums: tuple[Any, ...], factors: Any, entries: Any, step: Any) -> tuple[Any, ...]:
    return tuple(multiply_add(factors, entries[t * step], s) for t, s in enumerate(sums))


@traced
def _store_each(to: Any, step: Any, sums: tuple[Any, ...]) -> None:
    for t, total in enumerate(sums):
        store(to + t * step, total)


@kernel
def write_sandwiches(
    out: Floats, n_cells: int, meats: Floats, n_pairs: int, table: Floats, start: int, stop: int
) -> None:
    """Write ``meats @ table`` for a line of targets or more. A row has a line of cells or more."""
    keep_loops_rolled()
    # The last line of targets, and the last register of a row, overlap those before them.
    for head in range(start, stop, LINE):
        first = minimum(head, stop - LINE)
        for edge in range(0, n_cells, LANES):
            cell, sums = minimum(edge, n_cells - LANES), _no_sums()
            for pair in range(n_pairs):
                factors = load_register(table + pair * n_cells + cell)
                sums = _add_to_each(sums, factors, meats + first * n_pairs + pair, n_pairs)
            _store_each(out + first * n_cells + cell, n_cells, sums)


def sandwiches(left: Array, right: Array, meats: Array) -> Array:
    """Return ``left[c] @ meat @ right[c]``, for each of the packed meats and each row c."""
    (n_cells, width), (n_targets, n_pairs) = left.shape, meats.shape
    j, k = np.nonzero(np.tri(width))
    table = np.zeros((n_pairs, max(n_cells, LINE)))
    both = left[:, j] * right[:, k] + left[:, k] * right[:, j]
    table[: len(j), :n_cells] = (both * np.where(j == k, 0.5, 1.0)).T
    out = np.empty((n_targets, table.shape[1]))

    def write(start: int, stop: int) -> None:
        write_sandwiches(out, table.shape[1], meats, n_pairs, table, min(start, stop - LINE), stop)

    spread(write, n_targets, 4 * table.size)
    return out[:, :n_cells]


class Sandwich(NamedTuple):
    """For each target, ``bread @ meat @ bread.T``. That of a packed meat is formed on demand."""

    meat: Array  # for each target, a matrix or else its lower triangle in a row
    bread: Array | None = None  # for a packed meat

    def within(self, bread: Array) -> "Sandwich":
        if self.bread is None:
            return Sandwich(bread @ self.meat @ bread.T)
        return Sandwich(self.meat, bread @ self.bread)

    def matrices(self) -> Array:
        if (bread := self.bread) is None:
            return self.meat
        order = len(bread)
        cells = sandwiches(bread.repeat(order, axis=0), np.tile(bread, (order, 1)), self.meat)
        return cells.reshape(-1, order, order)

    def diagonals(self) -> Array:
        if self.bread is None:
            return self.meat.diagonal(axis1=1, axis2=2).copy()
        return sandwiches(self.bread, self.bread, self.meat)
