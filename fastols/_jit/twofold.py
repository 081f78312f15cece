"""Two-word arithmetic: a number as the sum of two floats, good to about 32 digits."""

from typing import Any

from .decorator import kernel, subroutine
from .places import Adjacent, up_to
from .simd import fma, keep_loops_rolled, load, shuffle, store, zero_register
from .target import LANES, LINE
from .tracing import Floats, Number, record, traced


@record
class Twofold:
    """The exact sum ``hi + lo``, of scalars or of vectors. `hi` is that sum, rounded.

    The error of a sum is relative to its operands rather than to its result. That is all
    that Gram matrices and their factors can use, and it takes half the operations.
    """

    hi: Number
    lo: Number

    def __neg__(self) -> "Twofold":
        return Twofold(-self.hi, -self.lo)

    def __add__(self, other: Any) -> "Twofold":
        if not isinstance(other, Twofold):
            leading = exact_sum(self.hi, other)
            return _normalised(leading.hi, leading.lo + self.lo)
        leading = exact_sum(self.hi, other.hi)
        return _normalised(leading.hi, leading.lo + (self.lo + other.lo))

    def __sub__(self, other: Any) -> "Twofold":
        return self + -other

    def __mul__(self, other: Any) -> "Twofold":
        other_hi = other.hi if isinstance(other, Twofold) else other
        hi = self.hi * other_hi
        lo = fma(self.lo, other_hi, fma(self.hi, other_hi, -hi))
        return _normalised(hi, fma(self.hi, other.lo, lo) if isinstance(other, Twofold) else lo)

    def __truediv__(self, other: "Twofold") -> "Twofold":
        hi = self.hi / other.hi
        remainder = fma(-hi, other.lo, fma(-hi, other.hi, self.hi) + self.lo)
        return _normalised(hi, remainder / other.hi)


def _normalised(large: Any, small: Any) -> Twofold:
    hi = large + small
    return Twofold(hi, small - (hi - large))


@traced
def exact_sum(a: Any, b: Any) -> Twofold:
    """Return a + b with its rounding error (Knuth's two-sum)."""
    hi = a + b
    from_b = hi - a
    return Twofold(hi, (a - (hi - from_b)) + (b - from_b))


@traced
def add_product(total: Twofold, a: Twofold, b: Twofold) -> Twofold:
    """Return ``total + a * b``. One fused step finds the error of the product and its sum."""
    hi = total.hi + a.hi * b.hi
    from_product = hi - total.hi
    lo = fma(a.hi, b.lo, fma(a.lo, b.hi, fma(a.hi, b.hi, -from_product)))
    return _normalised(hi, (lo + total.lo) + (total.hi - (hi - from_product)))


@traced
def add_loosely(total: Twofold, a: Any, b: Any) -> Twofold:
    """Do the same for factors of one word, and let the low word grow past the other's last bit."""
    hi = total.hi + a * b  # fused, it would have bits that the next step could not recover
    from_product = hi - total.hi
    return Twofold(hi, total.lo + (fma(a, b, -from_product) + (total.hi - (hi - from_product))))


@traced
def scaled(value: Twofold, power: Any) -> Twofold:
    """Multiply by a power of two, which is exact."""
    return Twofold(value.hi * power, value.lo * power)


@record
class Twofolds:
    """A sequence of two-word numbers, with the high and the low words in separate runs."""

    hi: Floats
    lo: Floats

    def __add__(self, offset: Any) -> "Twofolds":
        return Twofolds(self.hi[offset:], self.lo[offset:])

    def __getitem__(self, index: Any) -> Twofold:
        return Twofold(self.hi[index], self.lo[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.hi[index], self.lo[index] = (
            (value.hi, value.lo) if isinstance(value, Twofold) else (value, 0.0)
        )


@traced
def load_both(numbers: Twofolds, count: int = LINE) -> Twofold:
    return Twofold(load(numbers.hi, count), load(numbers.lo, count))


@traced
def store_both(numbers: Twofolds, value: Twofold) -> None:
    store(numbers.hi, value.hi)
    store(numbers.lo, value.lo)


@subroutine
def subtract_multiple(target: Twofolds, factor: Twofold, source: Twofolds, count: int) -> None:
    """Subtract a two-word factor times ``source[:count]`` from ``target[:count]``."""
    keep_loops_rolled()
    whole = count & -LANES
    for i in range(0, whole, LANES):
        at = Adjacent(i, LANES)
        target[at] = add_product(target[at], -factor, source[at])
    if 0 <= whole < count:
        at = up_to(whole, count)
        target[at] = add_product(target[at], -factor, source[at])


@traced
def lane_total(vector: Twofold) -> Twofold:
    count = LANES
    while count := count // 2:
        first, second = (
            Twofold(*(shuffle(word, word, half) for word in (vector.hi, vector.lo)))
            for half in (range(count), range(count, 2 * count))
        )
        vector = first + second
    return vector


@subroutine
def dot(out: Twofolds, a: Twofolds, b: Twofolds, count: int) -> None:
    """Write the dot product of ``a[:count]`` and ``b[:count]`` to ``out[0]``."""
    keep_loops_rolled()
    sums = Twofold(zero_register(), zero_register())
    for i in range(0, count, LANES):
        sums = add_product(sums, a[up_to(i, count)], b[up_to(i, count)])
    out[0] = lane_total(sums)


@kernel
def subtract_product(
    out: Twofolds, left: Twofolds, right: Twofolds, height: int, depth: int, width: int
) -> None:
    """Subtract ``left @ right`` from `out`. All three are matrices in C order."""
    for k in range(depth):
        for i in range(height):
            if left.hi[i * depth + k] != 0.0:
                subtract_multiple(out + i * width, left[i * depth + k], right + k * width, width)
