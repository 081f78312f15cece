"""Steps that prepare a panel for both tiers: fill it, screen its rows, shift and weigh it."""

import math

from .block import Block
from .jit import kernel
from .read import FIRST_COLUMN, PART_SIZE, READER, Source
from .simd import (
    absolute,
    call,
    float_exponent,
    is_nan,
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
from .summary import LOG_WEIGHTS, N_MISSING, N_ROWS
from .target import LINE
from .tracing import Floats

_LOG_2 = math.log(2)


@kernel
def fill(block: Block, source: Source, start: int, count: int, shift: Floats) -> None:
    """Read `count` rows into the panel, less `shift`, and pad them with zeros to a whole line.

    Column 0 gets the weights, if there are any, and is otherwise left alone.
    """
    stride, panel = block.stride, block.panel
    if count & (LINE - 1):
        for j in range(not source.weighted, block.size):
            store(panel + j * stride + (count & -LINE), splat(0.0))
    low_stride = stride * (block.words - 1)  # the fast tier discards low words
    low = where(block.words > 1, block.low_panel, block.spare)
    for index in range(source.n_parts):
        part = source.parts + index * PART_SIZE
        j = part[FIRST_COLUMN]
        call(
            part[READER],
            part,
            start,
            count,
            shift + j,
            panel + j * stride,
            stride,
            low + j * low_stride,
            low_stride,
        )


@kernel
def set_ones(column: Floats, count: int) -> None:
    """Write `count` ones, padded with zeros to a whole line."""
    for i in range(0, count, LINE):
        store(column + i, where(lane_numbers() + i < count, 1.0, 0.0))


@kernel
def screen(block: Block, source: Source, count: int) -> float:
    """Settle the weight of each row of a filled panel, and return their sum.

    Leaves the weights in ``block.weights`` and their roots in column 0, and adds to the
    tally. A dropped row gets weight 0, and zeros for its gaps. A negative weight, like any
    other bad value, ends as NaN in the sums.
    """
    panel, weights = block.panel, block.weights
    if not source.weighted:
        set_ones(panel, count)
    if source.drop:
        for j in range(1, block.size):
            column = panel + j * block.stride
            for i in range(0, count, LINE):
                gap = is_nan(load(column + i))
                store(panel + i, where(gap, math.nan, load(panel + i)))
                store(column + i, where(gap, 0.0, load(column + i)))

    weight_sum = used = missing = exponents = splat(0.0)
    mantissas = splat(1.0)  # sum of log w, from one product and one logarithm a panel
    for i in range(0, count, LINE):
        weight = load(panel + i)
        if source.drop:
            missing += where(is_nan(weight), 1.0, 0.0)
            weight = where(is_nan(weight), 0.0, weight)
        if source.rooted:
            root, weight = absolute(weight), weight * weight
        else:
            root = sqrt(weight)
        store(weights + i, weight)
        store(panel + i, root)
        weight_sum += weight
        used += where(root <= 0.0, 0.0, 1.0)
        root = where(root > 0.0, root, 1.0)
        mantissas *= mantissa(root)
        exponents += float_exponent(root)
    block.tally[N_ROWS] += total(used)
    block.tally[N_MISSING] += total(missing)
    block.tally[LOG_WEIGHTS] += 2.0 * (log(product(mantissas)) + _LOG_2 * total(exponents))
    return total(weight_sum)


@kernel
def weigh(block: Block, count: int) -> None:
    """Multiply the columns of a screened panel by the root weights."""
    panel = block.panel
    for j in range(1, block.size):
        column = panel + j * block.stride
        for i in range(0, count, LINE):
            store(column + i, load(column + i) * load(panel + i))


@kernel
def central_value(column: Floats, weights: Floats, count: int) -> float:
    """Return the value of positive weight nearest the weighted mean, or 0 if none is finite.

    As a shift, that at most doubles the centred sum of squares, makes a constant column
    exactly zero, and keeps whole numbers whole.
    """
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
