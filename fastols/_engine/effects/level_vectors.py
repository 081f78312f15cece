"""Vectors with a row for each level and a lane for each column, whose arithmetic uses threads."""

import math
import operator

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import load, multiply_add, splat, store
from ..._jit.target import LINE
from ..._jit.tracing import Floats
from ..memory import Array, aligned_zeros
from ..segments import READ_COST, fold_segments, spread


def zeros(*shape: int) -> Array:
    """Return an array whose lines are those of the cache."""
    count = math.prod(shape)
    return aligned_zeros(count)[:count].reshape(shape)


@kernel
def _add_multiple(
    out: Floats, a: Floats, factors: Floats, b: Floats, width: int, start: int, stop: int
) -> None:
    for row in range(start * width, stop * width, width):
        for j in range(0, width, LINE):
            at = row + j
            store(out + at, multiply_add(load(b + at), load(factors + j), load(a + at)))


def add_multiple(out: Array, a: Array, factors: Array, b: Array) -> None:
    """Write ``a + factors * b``, with a factor for each lane. `out` may be either."""
    n_rows, width = a.shape
    spread(lambda *span: _add_multiple(out, a, factors, b, width, *span), n_rows, READ_COST * width)


@kernel
def _dot(out: Floats, a: Floats, b: Floats, width: int, start: int, stop: int) -> None:
    for j in range(0, width, LINE):
        total = splat(0.0)
        for at in range(start * width + j, stop * width, width):
            total = multiply_add(load(a + at), load(b + at), total)
        store(out + j, total)


def dot(a: Array, b: Array) -> Array:
    """Return the dot product in each lane."""
    n_rows, width = a.shape

    def of_span(span: tuple[int, int]) -> Array:
        _dot(out := np.empty(width), a, b, width, *span)
        return out

    return fold_segments(lambda: of_span, operator.add, n_rows, READ_COST * width)


@kernel
def _scale_rows(out: Floats, a: Floats, factors: Floats, width: int, start: int, stop: int) -> None:
    for row in range(start, stop):
        for at in range(row * width, (row + 1) * width, LINE):
            store(out + at, load(a + at) * factors[row])


def scale_rows(out: Array, a: Array, factors: Array) -> None:
    """Write each row times its factor."""
    n_rows, width = a.shape
    spread(lambda *span: _scale_rows(out, a, factors, width, *span), n_rows, READ_COST * width)
