"""The fast tier for many targets that lie row by row, which it sums with a lane for each."""

import math
from typing import Any

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    absolute,
    clear,
    keep_loops_rolled,
    load,
    maximum,
    minimum,
    multiply_add,
    store,
    where,
)
from ..._jit.target import FITS, RUN_PANELS
from ..._jit.tracing import Floats, traced
from ..rows.block import N_ROWS, Block, square_slot
from ..rows.panel import pack
from ..rows.source import Source
from ..rows.target_tiles import (
    FACTORS,
    MOST_TERMS,
    Lines,
    aligned_on_stack,
    every,
    multiply_tile,
    read_tile,
)
from .centring import add_sums
from .fast_tier import SAMPLED, check_range, sum_run
from .summary import Summary

_TILE_ROWS = 128  # the products that a lane may add
_RUN_ROWS = RUN_PANELS * _TILE_ROWS


@traced
def _block_of_terms(block: Block) -> Block:
    """Return a new block for the terms alone, which shares the Gram matrix."""
    data = aligned_on_stack(Block.floats_needed(MOST_TERMS, MOST_TERMS, _TILE_ROWS, 1)[0])
    shape = block.n_terms, block.n_terms, minimum(block.capacity, _TILE_ROWS), 1
    clear(data, Block.floats_needed(*shape)[0])
    return Block(data, block.gram, *shape)


@traced
def _new_lines() -> Lines:
    return Lines(aligned_on_stack((MOST_TERMS + FACTORS) * FITS), FITS)


@traced
def _at(pointer: Any) -> Any:
    return load(pointer, FITS)


@subroutine
def _write_central_values(out: Floats, tile: Lines, roots: Floats, count: int) -> None:
    """Do as `central_value` does for each lane of a tile that was read with roots of 1."""
    keep_loops_rolled()
    moment, weight_sum = every(0.0), 0.0
    for i in range(count):
        moment = multiply_add(tile[i], roots[i] * roots[i], moment)
        weight_sum += roots[i] * roots[i]
    mean, best, distance = moment * (1.0 / weight_sum), every(0.0), every(math.inf)
    for i in range(count):
        if roots[i] > 0.0:
            away = absolute(tile[i] - mean)
            best, distance = where(away < distance, tile[i], best), minimum(away, distance)
    store(out, best)


@subroutine
def _add_targets(
    block: Block, terms: Block, source: Source, row: int, count: int, is_first: bool
) -> None:
    """Add the targets' sums over the rows that are packed in `terms`, choosing shifts at first."""
    keep_loops_rolled()
    n_terms, roots, sums, notes = block.n_terms, terms.panel, _new_lines(), _new_lines()
    tile, n_sampled = (
        Lines(block.panel, FITS),
        where(source.weighted, count, minimum(count, SAMPLED)),
    )
    for i in range(n_sampled if is_first else 0):
        terms.spare[i] = 1.0
    for head in range(n_terms, block.size, FITS):
        first = minimum(head, block.size - FITS)
        if is_first:
            notes[0] = 0.0
            read_tile(tile, notes, source, first - n_terms, row, n_sampled, terms.spare)
            _write_central_values(block.shift + first, tile, roots, n_sampled)
        notes[0] = _at(block.shift + first)
        read_tile(tile, notes, source, first - n_terms, row, count, roots)
        store(block.peak + first, maximum(_at(block.peak + first), notes[2]))
        for k in range(n_terms + FACTORS):
            sums[k] = 0.0
        multiply_tile(sums, terms.panel, terms.stride, n_terms, tile, count)
        for j in range(head, first + FITS):
            out = block.gram + j * block.gram_stride
            out[square_slot(block, j)] += notes.data[FITS + j - first]
            for k in range(n_terms):
                out[k] += sums.data[k * FITS + j - first]


@kernel
def add_across(
    total: Summary, spare: Summary, block: Block, source: Source, start: int, stop: int
) -> None:
    """Do as `add_fast` does, for the rows that `lies_across` accepts."""
    keep_loops_rolled()
    n_terms, terms = block.n_terms, _block_of_terms(block)
    for run in range(start, stop, _RUN_ROWS):
        end = minimum(run + _RUN_ROWS, stop)
        clear(block.gram, block.size * block.gram_stride)
        clear(block.peak, block.size)
        sum_run(terms, source, run, end, 0, n_terms)
        store(block.tally, load(terms.tally))
        for j in range(n_terms):
            block.shift[j], block.peak[j] = terms.shift[j], terms.peak[j]
        terms.tally[N_ROWS] = 0.0
        for row in range(run, end, terms.capacity):
            count, is_first = minimum(terms.capacity, end - row), terms.tally[N_ROWS] == 0.0
            pack(terms, source, row, count, terms.shift)
            _add_targets(block, terms, source, row, count, is_first)
        check_range(block, n_terms, block.size)
        add_sums(total, spare, block, source)
