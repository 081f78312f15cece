"""One X against many short series, with a lane for each series."""

from typing import Any

from .block import Block
from .jit import kernel, subroutine
from .lanes import TALLY, Lanes, entry, solve_lanes
from .panel import fill
from .results import Results
from .simd import (
    any_lane,
    is_nan,
    keep_loops_rolled,
    load,
    minimum,
    multiply_add,
    splat,
    store,
    where,
)
from .source import Source
from .summary import N_MISSING
from .target import FITS
from .tracing import Floats, record, traced

_PIECE = 64  # rows that are added up in one go


@record
class Shared:
    """What the series have in common."""

    # A row for each product of two of [1, X - shift] and then each slot of the tally. It holds
    # what each observation adds to that, and last their sum.
    parts: Floats
    shift: Floats
    n_rows: int
    first: int  # observation of positive weight


@traced
def _every(value: Any) -> Any:
    return splat(value, FITS)


@traced
def _vector(at: Any) -> Any:
    return load(at, FITS)


@subroutine
def _dot(out: Floats, vectors: Floats, factors: Floats, count: int) -> None:
    keep_loops_rolled()
    total = _every(0.0)
    for start in range(0, count, _PIECE):
        piece = _every(0.0)
        for i in range(start, minimum(start + _PIECE, count)):
            piece = multiply_add(_vector(vectors + i * FITS), factors[i], piece)
        total += piece
    store(out, total)


@subroutine
def _sum_series(
    lanes: Lanes, at: int, block: Block, shared: Shared, drop: bool, scratch: Floats
) -> None:
    """Fill a vector of lanes from the panel, whose columns are the observations."""
    keep_loops_rolled()
    n_rows, n_terms, stride = shared.n_rows, lanes.size - 1, lanes.stride
    values, squares, present = scratch, scratch + n_rows * FITS, scratch + 2 * n_rows * FITS
    observed, n_products = block.panel + block.stride + at, entry(n_terms, 0)
    shift, row = _vector(observed + shared.first * block.stride), shared.first
    while drop and row < n_rows and any_lane(is_nan(shift)):
        shift, row = where(is_nan(shift), _vector(observed + row * block.stride), shift), row + 1
    shift, probe = where(is_nan(shift), 0.0, shift), _every(0.0)
    store(lanes.shift + n_terms * stride + at, shift)
    for i in range(n_rows):
        value = _vector(observed + i * block.stride) - shift
        probe += value
        store(values + i * FITS, value)
        store(squares + i * FITS, value * value)
    has_gaps = drop and any_lane(is_nan(probe))
    for i in range(n_rows if has_gaps else 0):
        gap = is_nan(_vector(observed + i * block.stride))
        store(present + i * FITS, where(gap, 0.0, 1.0))
        store(values + i * FITS, where(gap, 0.0, _vector(values + i * FITS)))
        store(squares + i * FITS, where(gap, 0.0, _vector(squares + i * FITS)))

    for k in range(n_products + TALLY):
        part = shared.parts + k * (n_rows + 1)
        out = (
            lanes.sums + k * stride if k < n_products else lanes.tally + (k - n_products) * stride
        ) + at
        if has_gaps:
            _dot(out, present, part, n_rows)
        else:
            store(out, _every(part[n_rows]))
    missing = lanes.tally + N_MISSING * stride + at  # which has counted the complete rows
    store(missing, n_rows - _vector(missing))
    for j in range(n_terms):
        store(lanes.shift + j * stride + at, _every(shared.shift[j]))
        part = shared.parts + entry(j, 0) * (n_rows + 1)
        _dot(lanes.sums + entry(n_terms, j) * stride + at, values, part, n_rows)
    _dot(lanes.sums + entry(n_terms, n_terms) * stride + at, squares, shared.parts, n_rows)


@kernel
def fit_in_lanes(
    results: Results,
    lanes: Lanes,
    block: Block,
    source: Source,
    shared: Shared,
    scratch: Floats,
    first: int,
    last: int,
) -> None:
    """Fill columns `first` to `last`, from a source that has a row for each series."""
    keep_loops_rolled()
    for head in range(first, last, lanes.capacity):
        count = minimum(lanes.capacity, last - head)
        fill(block, source, head, count, block.zeros)
        for at in range(0, count, FITS):
            _sum_series(lanes, at, block, shared, source.drop, scratch)
        solve_lanes(results, head, lanes, count)
