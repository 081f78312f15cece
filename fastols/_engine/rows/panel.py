"""Steps that prepare a panel for both tiers: fill it, screen its rows, shift and weigh it."""

import math

from ..._jit.decorator import subroutine
from ..._jit.simd import (
    absolute,
    any_lane,
    call,
    float_exponent,
    is_nan,
    keep_loops_rolled,
    lane_numbers,
    largest,
    load,
    log,
    mantissa,
    minimum,
    multiply_add,
    product,
    splat,
    sqrt,
    store,
    total,
    where,
)
from ..._jit.target import LINE
from ..._jit.tracing import Floats
from .block import LOG_WEIGHTS, N_MISSING, N_ROWS, Block
from .formats import Cells, moved
from .source import FIRST_COLUMN, N_UNSHIFTED, READER, Source, row_address

_LOG_2 = math.log(2)


@subroutine
def fill(block: Block, source: Source, start: int, count: int, shift: Floats) -> None:
    """Read `count` rows into the panel, less `shift`, and pad them with zeros to a whole line.

    Column 0 gets the weights, or ones if there are none. A block may leave out the targets.
    """
    keep_loops_rolled()
    stride, panel, whole = block.stride, block.panel, count & -LINE
    if whole < count:
        for j in range(block.size):
            store(panel + j * stride + whole, splat(0.0))
    if not source.weighted:
        for i in range(0, whole, LINE):
            store(panel + i, splat(1.0))
        store(panel + whole, where(lane_numbers() < count - whole, 1.0, 0.0))
    low = where(block.words > 1, block.low_panel, block.spare)  # the fast tier discards low words
    for index in range(source.n_parts):
        own_shift = where(index < source.table[N_UNSHIFTED], block.zeros, shift)
        cells = Cells(own_shift, panel, low, stride, stride * (block.words - 1))
        part, first = source[index], row_address(source, index, start)
        if part[FIRST_COLUMN] < block.size:
            call(part[READER], part, first, count, moved(cells, 0, part[FIRST_COLUMN]))


@subroutine
def _drop_gaps(block: Block, count: int) -> float:
    """Zero each row that holds a NaN, its weight included, and return how many there were."""
    keep_loops_rolled()
    stride, dropped = block.stride, splat(0.0)
    for i in range(0, count, LINE):
        line = block.panel + i
        gaps = is_nan(load(line))
        for j in range(1, block.size):
            gaps = gaps | is_nan(load(line + j * stride))
        if any_lane(gaps):
            dropped += where(gaps, 1.0, 0.0)
            for j in range(block.size):
                store(line + j * stride, where(gaps, 0.0, load(line + j * stride)))
    return total(dropped)


@subroutine
def screen(block: Block, source: Source, count: int) -> float:
    """Settle the weight of each row of a filled panel, add to the tally, and return their sum.

    If there are weights, they move to ``block.weights`` and their roots take column 0. A
    negative weight, like any other bad value, ends as NaN in the sums.
    """
    keep_loops_rolled()
    dropped = _drop_gaps(block, count) if source.drop else 0.0
    block.tally[N_MISSING] += dropped
    if not source.weighted:
        block.tally[N_ROWS] += count - dropped
        return count - dropped

    weight_sum = used = exponents = splat(0.0)
    mantissas = splat(1.0)  # for the sum of log w, at one logarithm a panel
    for i in range(0, count, LINE):
        weight = load(block.panel + i)
        if source.rooted:
            root, weight = absolute(weight), weight * weight
        else:
            root = sqrt(weight)
        store(block.weights + i, weight)
        store(block.panel + i, root)
        weight_sum += weight
        used += where(root <= 0.0, 0.0, 1.0)
        root = where(root > 0.0, root, 1.0)
        mantissas *= mantissa(root)
        exponents += float_exponent(root)
    block.tally[N_ROWS] += total(used)
    block.tally[LOG_WEIGHTS] += 2.0 * (log(product(mantissas)) + _LOG_2 * total(exponents))
    return total(weight_sum)


@subroutine
def pack(block: Block, source: Source, start: int, count: int, shift: Floats) -> float:
    """Fill and screen the panel, multiply it by the root weights, and return the weights' sum."""
    keep_loops_rolled()
    fill(block, source, start, count, shift)
    weight_sum, roots = screen(block, source, count), block.panel
    if source.weighted:
        for j in range(1, block.size):
            column = roots + j * block.stride
            for i in range(0, count, LINE):
                store(column + i, load(column + i) * load(roots + i))
    return weight_sum


@subroutine
def central_value(column: Floats, weights: Floats, count: int) -> float:
    """Return the value of positive weight nearest the weighted mean, or 0 if none is finite.

    As a shift, that at most doubles the centred sum of squares, makes a constant column
    exactly zero, and keeps whole numbers whole.
    """
    keep_loops_rolled()
    moment = weight_sum = splat(0.0)
    for i in range(0, count, LINE):
        moment = multiply_add(load(weights + i), load(column + i), moment)
        weight_sum += load(weights + i)
    mean = total(moment) / total(weight_sum)
    best, distance = splat(0.0), splat(math.inf)
    for i in range(0, count, LINE):
        away = where(load(weights + i) > 0.0, absolute(load(column + i) - mean), math.inf)
        best = where(away < distance, load(column + i), best)
        distance = minimum(away, distance)
    return largest(where(distance <= -largest(-distance), best, -math.inf))
