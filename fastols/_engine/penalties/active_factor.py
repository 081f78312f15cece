"""A two-word factor of a Gram matrix that gains and loses columns, at O(k²) for each."""

import numpy as np

from ..._jit.decorator import subroutine
from ..._jit.simd import keep_loops_rolled
from ..._jit.tracing import Integers, record
from ..._jit.twofold import Twofold, Twofolds, add_product, dot, subtract_multiple
from ..moments.summary import RESOLUTION


@record
class ActiveFactor:
    """U'DU, for the columns that are its members. U is unit upper triangular."""

    upper: Twofolds
    pivot: Twofolds  # the diagonal of D
    vector: Twofolds  # an entry for each member: the argument of each call, and its result
    members: Integers
    count: Integers  # one number
    stride: int


def new_factor(capacity: int) -> ActiveFactor:
    """Return an empty factor. Only the rows that come into use take memory."""
    upper, (pivot, vector) = np.empty((2, capacity * capacity)), np.empty((2, 2, capacity + 1))
    members = np.zeros(capacity + 1, np.int64)
    words = Twofolds(*upper), Twofolds(*pivot), Twofolds(*vector)
    return ActiveFactor(*words, members[1:], members, capacity)


@subroutine
def _substitute_forward(factor: ActiveFactor) -> None:
    keep_loops_rolled()
    count, x = factor.count[0], factor.vector
    for i in range(count - 1):
        row = factor.upper + i * factor.stride
        subtract_multiple(x + (i + 1), x[i], row + (i + 1), count - i - 1)


@subroutine
def solve_active(factor: ActiveFactor) -> None:
    """Multiply the vector by the inverse of the matrix."""
    keep_loops_rolled()
    count, x = factor.count[0], factor.vector
    _substitute_forward(factor)
    for i in range(count - 1, -1, -1):
        dot(x + count, factor.upper + (i * factor.stride + i + 1), x + (i + 1), count - i - 1)
        x[i] = x[i] / factor.pivot[i] - x[count]


@subroutine
def add_member(factor: ActiveFactor, column: int, square: Twofold) -> None:
    """Append a column, given its products with the members in the vector.

    Its `square` is raised by what two words cannot resolve. So a dependent column has a tiny
    pivot, and a solution that involves it runs far along the null vector.
    """
    keep_loops_rolled()
    count, x, floor = factor.count[0], factor.vector, RESOLUTION * square.hi
    _substitute_forward(factor)
    pivot = square + floor
    for i in range(count):
        entry = x[i] / factor.pivot[i]
        factor.upper[i * factor.stride + count] = entry
        pivot = add_product(pivot, -entry, x[i])
    factor.pivot[count] = pivot if pivot.hi > floor else Twofold(floor, 0.0)
    factor.members[count], factor.count[0] = column, count + 1


@subroutine
def _exchange(
    new: Twofolds, old: Twofolds, spike: Twofolds, kept: Twofold, taken: Twofold, count: int
) -> None:
    """Mix a row of U with the spike, and take its part out of that. Both start at the diagonal."""
    lead = -spike[0]
    for j in range(1, count):
        entry, rest = old[j], spike[j]
        new[j] = add_product(entry * kept, taken, rest)
        spike[j] = add_product(rest, lead, entry)


@subroutine
def remove_member(factor: ActiveFactor, place: int) -> None:
    """Take out the member at a place. What it explained returns to the later ones."""
    keep_loops_rolled()
    count, upper, stride, spike = factor.count[0], factor.upper, factor.stride, factor.vector
    weight = factor.pivot[place]
    for j in range(place + 1, count):
        spike[j] = upper[place * stride + j]
    for i in range(place):
        for j in range(i * stride + place, i * stride + count - 1):
            upper[j] = upper[j + 1]
    for i in range(place + 1, count):
        pull = weight * spike[i]
        pivot = add_product(factor.pivot[i], pull, spike[i])
        kept, old = factor.pivot[i] / pivot, upper + i * (stride + 1)
        _exchange(upper + (i - 1) * (stride + 1), old, spike + i, kept, pull / pivot, count - i)
        factor.pivot[i - 1], factor.members[i - 1], weight = pivot, factor.members[i], weight * kept
    factor.count[0] = count - 1
