"""Add a single row to a summary, with one pass over the scatter and no Gram matrix."""

import functools
import math
from typing import Any

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import absolute, clear, power_of_two
from ..._jit.target import LINE
from ..._jit.tracing import Floats, traced
from ..._jit.twofold import Twofolds, add_product, scaled
from ..memory import scratch
from ..rows.block import N_ROWS, Block
from ..rows.source import N_TERMS, SIZE, Source
from .algebra import merge
from .precise_tier import describe_row, read_rows
from .summary import Summary, row_length


@traced
def head_at(data: Any, size: Any) -> Summary:
    """Return the view of a summary that leaves out its scatter."""
    return Summary(data, 0, size)


@functools.lru_cache(maxsize=256)
def room_for_rows(n_terms: int, size: int) -> int:
    """Return the floats that `rows_in` takes."""
    return Block.floats_needed(n_terms, size, LINE, 2)[0] + Summary.floats_needed(0, size)


@traced
def rows_in(room: Any, source: Source) -> tuple[Block, Summary]:
    """Lay out a block that can only read a line of rows, and the head of one row's summary."""
    shape = source.table[N_TERMS], source.table[SIZE], LINE, 2
    block = Block(room, room, *shape)
    single = head_at(room + Block.floats_needed(*shape)[0], block.size)
    clear(room, block._panel_start)
    clear(single.data, single.length)
    return block, single


@kernel
def _add_row(out: Floats, old: Summary, room: Floats, source: Source) -> bool:
    """Write the summary of `old` and the first row, unless either has no weight or is unsound."""
    block, single = rows_in(room, source)
    read_rows(block, source, 0, 1)
    describe_row(single, block, source, 0)
    if not (single.tally[N_ROWS] > 0.0 and old.tally[N_ROWS] > 0.0):
        return False
    size, new = old.size, Summary(out, old.n_terms, old.size)
    for i in range(single.length):
        out[i] = old.data[i]
    merge(head_at(out, size), single, block.scratch)

    unit, gap = block.scratch, Twofolds(block.scratch + 2 * size, block.scratch + 3 * size)
    theirs = power_of_two(single.exponent[0] - new.exponent[0])
    share = scaled(single.squares[0], theirs * theirs) / new.squares[0]
    weight, check = scaled(old.squares[0], unit[0] * unit[0]) * share, 0.0
    for i in range(1, size):
        pull, own, before, after = gap[i] * weight, unit[i], old.scatter[i], new.scatter[i]
        for j in range(row_length(i, old.n_terms)):
            after[j] = add_product(scaled(before[j], own * unit[j]), pull, gap[j])
        check += absolute(new.squares.hi[i])
    return check < math.inf


def with_row(total: Summary, source: Source) -> Summary | None:
    """Return a new summary with the source's first row too, or None if that row needs more care."""
    n_terms, size, out = total.n_terms, total.size, np.empty(len(total.data))
    if _add_row(out, total, scratch(room_for_rows(n_terms, size)), source):
        return Summary(out, n_terms, size)
    return None
