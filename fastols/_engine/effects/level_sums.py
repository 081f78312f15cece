"""The weighted sum of each column within each level, in one word or in two."""

import functools
from typing import Any

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    address_of,
    keep_loops_rolled,
    load,
    minimum,
    prefetch,
    store,
    transposed,
    where,
)
from ..._jit.target import LINE, PANEL_ROWS
from ..._jit.tracing import Integers, record, traced
from ..._jit.twofold import Twofold, Twofolds, load_both, store_both
from ..memory import NO_FLOATS, Array, require
from ..moments.precise_tier import read_rows
from ..rows.block import N_MISSING, Block, new_block
from ..rows.codes import Codes
from ..rows.demeaning import VOID, table_width
from ..rows.faults import TOO_FAR_APART, raise_first_fault
from ..rows.panel import fill, screen
from ..rows.parts import Rows
from ..rows.source import SIZE, Source
from ..segments import READ_COST, fold_segments, shortest_segment
from .level_vectors import zeros

_ROW_COST = 6 * READ_COST  # for each line of a table, and factor


@record
class LevelSums:
    """Where rows are added. Lane 0 sums their weights, and the lane after the columns counts them.

    A row that stands for several counts as 2, since the count is only for finding singletons.
    """

    table: Twofolds
    codes: Integers  # a row of the data that turns out to have no weight gets VOID
    n_factors: int
    frequency: bool  # whether weights count repeats of a row


@subroutine
def _weigh(sums: LevelSums, block: Block, source: Source, row: int, count: int) -> None:
    """Multiply a filled panel by its weights, and write its counts."""
    keep_loops_rolled()
    screen(block, source, count)
    panel, stride, size = block.panel, block.stride, source.table[SIZE]
    weights = where(source.weighted, block.weights, panel)
    for i in range(count):
        if weights[i] == 0.0:
            for f in range(sums.n_factors):
                sums.codes[(row + i) * sums.n_factors + f] = VOID
    for i in range(0, count, LINE):
        weight = load(weights + i)
        repeats = where(weight > 1.0, 1.0 + sums.frequency, 1.0)
        store(panel + size * stride + i, where(weight > 0.0, repeats, 0.0))
        if source.weighted:
            store(panel + i, weight + 0.0 * load(panel + i))  # the root of a negative one is NaN
            for j in range(1, size):
                at = j * stride + i
                if block.words > 1:
                    cells = Twofolds(panel, block.low_panel) + at
                    store_both(cells, load_both(cells) * weight)
                else:
                    store(panel + at, load(panel + at) * weight)


def _add_tile(
    sums: LevelSums, block: Block, line: Any, i: Any, own: Any, last: Any, words: int
) -> None:
    """Add a line of the columns of a line of rows to the levels of one factor."""
    planes = (block.panel, block.low_panel)[:words]
    tiles = [
        transposed([load(plane + (line + j) * block.stride + i) for j in range(LINE)])
        for plane in planes
    ]
    for r, value in enumerate(zip(*tiles, strict=True)):
        at = sums.table + (own[minimum(last, r) * sums.n_factors] * block.size + line)
        if words == 1:
            store(at.hi, load(at.hi) + value[0])
        else:
            store_both(at, load_both(at) + Twofold(*value))


def _adder(words: int) -> kernel[[LevelSums, Block, Source, int, int], None]:
    add_tile = traced(functools.partial(_add_tile, words=words))

    def add_to_levels(sums: LevelSums, block: Block, source: Source, start: int, stop: int) -> None:
        """Add rows to their levels. The block has a table's width."""
        keep_loops_rolled()
        for row in range(start, stop, block.capacity):
            count = minimum(block.capacity, stop - row)
            for k in range(row * sums.n_factors, (row + count) * sums.n_factors, sums.n_factors):
                prefetch(address_of(sums.table.hi + sums.codes[k] * block.size))
            if words == 1:
                fill(block, source, row, count, block.zeros)
            else:
                read_rows(block, source, row, count)
            _weigh(sums, block, source, row, count)
            for line in range(0, block.size, LINE):
                for i in range(0, count, LINE):
                    for f in range(sums.n_factors):
                        own = sums.codes + (row + i) * sums.n_factors + f
                        add_tile(sums, block, line, i, own, count - 1 - i)

    return kernel(add_to_levels, f"words{words}")


_ADDERS = {words: _adder(words) for words in (1, 2)}


def new_tables(words: int, n_codes: int, width: int) -> Array:
    require(4 * words * n_codes * width, f"Absorbing {n_codes:,} levels")
    return zeros(words, n_codes, width)


def added(first: Array, second: Array) -> Array:
    """Return the sum of tables of one word or of two."""
    if len(first) == 1:
        return first + second
    total = Twofold(*first) + Twofold(*second)
    return np.stack([total.hi, total.lo])


def sum_by_level(
    rows: Rows, codes: Codes, n_codes: int, words: int = 1, frequency: bool = False
) -> tuple[Array, float]:
    """Return a table for each word, and how many rows had a gap."""
    width, n_factors = table_width(rows.size), codes.shape[1]

    def sum_span(span: tuple[int, int]) -> tuple[Array, float]:
        block = new_block(rows.n_terms, width, rows.n_rows, words, NO_FLOATS)
        tables = new_tables(words, n_codes, width)
        sums = LevelSums(Twofolds(tables[0], tables[-1]), codes, n_factors, frequency)
        for source, start, stop in rows.sources(*span):
            _ADDERS[words](sums, block, source, start, stop)
        return tables, float(block.tally[N_MISSING])

    def join(first: tuple[Array, float], second: tuple[Array, float]) -> tuple[Array, float]:
        tables = np.add(first[0], second[0], out=first[0]) if words == 1 else None
        return added(first[0], second[0]) if tables is None else tables, first[1] + second[1]

    fewest_rows = max(shortest_segment(n_codes, rows.n_rows), 8 * PANEL_ROWS)
    cost = _ROW_COST * words * (1 + n_factors) * width // LINE
    with np.errstate(all="ignore"):
        tables, n_missing = fold_segments(lambda: sum_span, join, rows.n_rows, cost, fewest_rows)
        if not np.isfinite(tables[0].sum()):
            raise_first_fault(rows)
            raise ValueError(TOO_FAR_APART)
    tables[:, VOID] = 0.0
    return tables, n_missing
