"""Sandwiches for many targets and few terms, from products of terms that all the targets share.

A target's meat is then those products times its squared residuals, with no scores in between.
"""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    clear,
    keep_loops_rolled,
    lane_numbers,
    load,
    minimum,
    multiply_add,
    splat,
    store,
    where,
)
from ..._jit.target import FITS, LINE, PANEL_ROWS
from ..._jit.tracing import Floats, record, traced
from ..memory import NO_FLOATS, Array
from ..rows.block import Block, new_block
from ..rows.parts import Rows
from ..rows.source import Source
from ..rows.target_bands import each_band
from ..rows.target_tiles import (
    FACTORS,
    Lines,
    aligned_on_stack,
    every,
    lies_across,
    multiply_tile,
    read_tile,
)
from ..segments import spread
from .scores import PINNED, Scoring, load_rows, write_terms

WIDEST = 16  # terms, whose products stay in the second-level cache


@record
class Meats:
    """A row for each pair of terms, in whole `FACTORS`, and a column for each target of a band."""

    data: Floats
    step: int
    n_targets: int


@traced
def _new_tile() -> Lines:
    return Lines(aligned_on_stack(PANEL_ROWS * FITS), FITS)


@traced
def _new_lines() -> Lines:
    return Lines(aligned_on_stack(WIDEST * FITS), FITS)


@traced
def _fresh(first: Any, head: Any) -> Any:
    """Return 1 for the lanes of a tile from `head` on, and 0 for those that an earlier one had."""
    return where(lane_numbers(FITS) < head - first, 0.0, 1.0)


@subroutine
def _square_residuals(
    tile: Lines, out: Block, block: Block, scoring: Scoring, first: int, head: int, count: int
) -> None:
    """Replace a tile of the targets from `first` on by the squares of what multiplies the terms."""
    keep_loops_rolled()
    n_terms, terms = block.n_terms, _new_lines()
    units = Lines(scoring.units + out.n_terms + first, 0)[0] * _fresh(first, head)
    for lane in range(FITS):
        for k in range(n_terms):
            terms.data[k * FITS + lane] = scoring.terms[(first + lane) * n_terms + k]
    for i in range(count):
        fitted = every(0.0)
        for k in range(n_terms - 1, -1, -1):
            fitted = multiply_add(terms[k], block.panel[k * block.stride + i], fitted)
        residuals = (tile[i] - fitted) * units
        if scoring.kind == PINNED:
            residuals = _fresh(first, head)
        residuals *= out.weights[i]
        tile[i] = residuals * residuals


@kernel
def write_meats(
    meats: Meats,
    products: Floats,
    out: Block,
    block: Block,
    source: Source,
    scoring: Scoring,
    n_rows: int,
) -> float:
    """Write each target's lower triangle to `meats`, and count the pinned rows.

    If `block` has no room for the targets, they are read where they lie.
    """
    keep_loops_rolled()
    n_terms, width, stride, n_pinned = block.n_terms, out.n_terms, out.stride, 0.0
    tile, notes, n_pairs = _new_tile(), _new_lines(), width * (width + 1) >> 1
    for pair in range(n_pairs):
        clear(meats.data + pair * meats.step, meats.n_targets)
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
        for head in range(0, meats.n_targets, FITS):
            first = minimum(head, meats.n_targets - FITS)
            if block.size == n_terms:
                notes[0] = Lines(scoring.shift + n_terms + first, 0)[0]
                read_tile(tile, notes, source, first, row, count, block.panel)
            else:
                for lane in range(FITS):
                    column = block.panel + (n_terms + first + lane) * block.stride
                    for i in range(count):
                        tile.data[i * FITS + lane] = column[i]
            _square_residuals(tile, out, block, scoring, first, head, count)
            sums = Lines(meats.data + first, meats.step)
            multiply_tile(sums, products, stride, n_pairs, tile, count)
    return n_pinned


def _in_factors(count: int) -> int:
    return -(-count // FACTORS) * FACTORS


def packed_meats(rows: Rows, how: Scoring) -> tuple["Sandwich", float]:
    """Return the Gram matrix of each target's scores, and the number of pinned rows."""
    n_terms, width = rows.n_terms, how.basis.height or rows.n_terms
    n_pairs = width * (width + 1) // 2
    meats = np.empty((_in_factors(n_pairs), rows.size - n_terms))
    is_across, n_pinned = lies_across(rows), {}

    def add_band(some: Rows, first: int, last: int) -> None:
        assert some.source
        out = new_block(width, width + LINE, rows.n_rows, 1, NO_FLOATS)
        block = new_block(n_terms, n_terms if is_across else some.size, rows.n_rows, 1, NO_FLOATS)
        shift = np.concatenate([how.shift[:n_terms], how.shift[n_terms + first : n_terms + last]])
        units = np.concatenate([how.units[:width], how.units[width + first : width + last]])
        own = replace(how, shift=shift, terms=how.terms[first:last], units=units)
        products = np.zeros(len(meats) * out.stride)
        band = Meats(meats[0, first:], meats.shape[1], last - first)
        n_pinned[first] = write_meats(band, products, out, block, some.source, own, rows.n_rows)

    each_band(add_band, rows, 3 if is_across else 1)
    return Sandwich(meats[:n_pairs].T, np.eye(width)), n_pinned[0]


@kernel
def write_sandwiches(
    out: Floats, n_cells: int, meats: Meats, table: Floats, n_pairs: int, start: int, stop: int
) -> None:
    """Write rows `start` to `stop`, a tile or more, of ``(table @ meats).T``."""
    keep_loops_rolled()
    sums = _new_lines()
    for head in range(start, stop, FITS):
        first = minimum(head, stop - FITS)
        for cell in range(0, n_cells, FACTORS):
            sums[0] = sums[1] = sums[2] = 0.0
            tile = Lines(meats.data + first, meats.step)
            multiply_tile(sums, table + cell * n_pairs, n_pairs, FACTORS, tile, n_pairs)
            for k in range(minimum(FACTORS, n_cells - cell)):
                for lane in range(FITS):
                    out[(first + lane) * n_cells + cell + k] = sums.data[k * FITS + lane]


_pairs = functools.cache(np.tril_indices)


def sandwiches(left: Array, right: Array, meats: Array) -> Array:
    """Return ``left[c] @ meat @ right[c]``, for each of the packed meats and each row c."""
    (n_cells, width), n_targets = left.shape, len(meats)
    j, k = _pairs(width)
    table = np.zeros((_in_factors(n_cells), len(j)))
    both = left[:, j] * right[:, k] + left[:, k] * right[:, j]
    table[:n_cells] = both * np.where(j == k, 0.5, 1.0)
    if n_targets < FITS:
        return np.einsum("tp,cp->tc", meats, table[:n_cells])
    out = np.empty((n_targets, n_cells))
    whole = Meats(np.ascontiguousarray(meats.T), n_targets, n_targets)

    def write(start: int, stop: int) -> None:
        write_sandwiches(out, n_cells, whole, table, len(j), min(start, stop - FITS), stop)

    spread(write, n_targets, table.size)
    return out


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
