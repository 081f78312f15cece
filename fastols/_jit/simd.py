"""Vector operations for kernels, on LLVM's generic vector types.

Arithmetic works on scalars and vectors alike. Loads and stores assume no alignment.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .operands import DOUBLE, INTEGER, Value, builder, element, lanes_of, unify, width
from .target import LANES, LINE
from .tracing import as_llvm, traced

_INT32, _SINGLE = ir.IntType(32), ir.FloatType()
_MANTISSA_BITS, _BIAS = 52, 1023


def _call(name: str, *operands: ir.Value) -> Any:
    kind = operands[0].type
    lane = element(kind).intrinsic_name
    suffix = lane if width(kind) == 1 else f"v{width(kind)}{lane}"
    signature = ir.FunctionType(kind, [kind] * len(operands))
    function = cgutils.get_or_insert_function(builder().module, signature, f"llvm.{name}.{suffix}")
    return Value(builder().call(function, operands))


def _cast(how: str, value: Value, lane: ir.Type) -> Any:
    return Value(getattr(builder(), how)(value.llvm, lanes_of(lane, width(value.llvm.type))))


@traced
def fma(a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c with one rounding, in software if the CPU cannot."""
    return _call("fma", *unify(a, b, c))


@traced
def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, fused where that is faster."""
    return _call("fmuladd", *unify(a, b, c))


@traced
def sqrt(a: Any) -> Any:
    return _call("sqrt", a.llvm)


@traced
def log(a: Any) -> Any:
    return _call("log", a.llvm)


@traced
def exp(a: Any) -> Any:
    return _call("exp", a.llvm)


@traced
def floor(a: Any) -> Any:
    return _call("floor", a.llvm)


@traced
def absolute(a: Any) -> Any:
    return _call("fabs", a.llvm)


@traced
def is_nan(a: Any) -> Any:
    return Value(builder().fcmp_unordered("uno", a.llvm, a.llvm))


@traced
def any_lane(mask: Any) -> Any:
    bits = builder().bitcast(mask.llvm, ir.IntType(width(mask.llvm.type)))
    return Value(builder().icmp_unsigned("!=", bits, bits.type(0)))


@traced
def where(condition: Any, a: Any, b: Any) -> Any:
    if not isinstance(condition, Value):
        return a if condition else b
    return Value(builder().select(condition.llvm, *unify(a, b, count=width(condition.llvm.type))))


@traced
def minimum(a: Any, b: Any) -> Any:
    """Return the smaller, or `b` if either is NaN."""
    return where(a < b, a, b)


@traced
def maximum(a: Any, b: Any) -> Any:
    """Return the larger, or `b` if either is NaN."""
    return where(a > b, a, b)


@traced
def padded(count: Any) -> Any:
    """Round a count up to whole lines."""
    return (count + (LINE - 1)) & -LINE


@traced
def mantissa(a: Any) -> Any:
    """Return a / 2**exponent(a), in [1, 2), for a positive normal number."""
    fraction = _cast("bitcast", a, INTEGER) & ((1 << _MANTISSA_BITS) - 1)
    return _cast("bitcast", fraction | (_BIAS << _MANTISSA_BITS), DOUBLE)


def either_bits(a: Any, b: Any) -> Any:
    """Return a float that is zero only if both are, and otherwise anything, even NaN."""
    return _cast("bitcast", _cast("bitcast", a, INTEGER) | _cast("bitcast", b, INTEGER), DOUBLE)


@traced
def exponent(a: Any) -> Any:
    """Return floor(log2(|a|)) as an integer: -1023 below the normal range, 1024 above it."""
    return (_cast("bitcast", absolute(a), INTEGER) >> _MANTISSA_BITS) - _BIAS


@traced
def float_exponent(a: Any) -> Any:
    """Return `exponent` as a float, by way of 32 bits, which every vector unit can convert."""
    return _cast("sitofp", _cast("trunc", exponent(a), _INT32), DOUBLE)


@traced
def power_of_two(power: Any) -> Any:
    """Return 2.0**power for a whole number: 0 below the normal range, 2**1023 above it."""
    biased = minimum(maximum(power, -_BIAS), _BIAS) + _BIAS
    if element(biased.llvm.type) == DOUBLE:  # adding 2**52 leaves a whole number in the last bits
        biased = _cast("bitcast", biased + 2.0**_MANTISSA_BITS, INTEGER)
    return _cast("bitcast", biased << _MANTISSA_BITS, DOUBLE)


@traced
def ldexp(a: Any, power: Any) -> Any:
    """Return a * 2**power, where the power may be twice what a float can hold."""
    half = minimum(maximum(power, -1000), 1000)
    return a * power_of_two(power - half) * power_of_two(half)


@traced
def splat(a: Any, count: int = LINE) -> Any:
    """Return a vector with `a` in every lane."""
    return Value(*unify(a, count=count))


@traced
def zero_register() -> Any:
    return splat(0.0, LANES)


@traced
def load_register(pointer: Any) -> Any:
    return load(pointer, LANES)


@traced
def lane_numbers(count: int = LINE) -> Any:
    return Value(ir.VectorType(DOUBLE, count)([float(lane) for lane in range(count)]))


@traced
def load(pointer: Any, count: int = LINE) -> Any:
    kind = lanes_of(_SINGLE if pointer.llvm.type.pointee == _SINGLE else DOUBLE, count)
    return Value(builder().load(builder().bitcast(pointer.llvm, kind.as_pointer()), align=1))


@traced
def gather(pointer: Any, stride: Any) -> Any:
    """Return a register of values that lie `stride` apart."""
    return concatenate([pointer[lane * stride] for lane in range(LANES)])


@traced
def store(pointer: Any, vector: Any) -> None:
    builder().store(
        vector.llvm, builder().bitcast(pointer.llvm, vector.llvm.type.as_pointer()), align=1
    )


@traced
def clear(pointer: Any, count: Any) -> None:
    """Set `count` doubles to zero."""
    cgutils.memset(builder(), pointer.llvm, (count * 8).llvm, 0)


def on_stack(count: int) -> Any:
    """Return a pointer to `count` doubles that last until the kernel returns."""
    return Value(cgutils.alloca_once(builder(), DOUBLE, size=count))


@traced
def keep_loops_rolled() -> None:
    """Stop LLVM unrolling this kernel's loops, which would spill a tile and slow compiling."""
    builder().function.attributes.add("optsize")


@traced
def address_of(pointer: Any) -> Any:
    return Value(builder().ptrtoint(pointer.llvm, INTEGER))


@traced
def floats_at(address: Any) -> Any:
    return Value(builder().inttoptr(address.llvm, DOUBLE.as_pointer()))


@traced
def singles_at(address: Any) -> Any:
    """Return a pointer to float32 values, which allow only moves and `multiply_add`."""
    return Value(builder().inttoptr(address.llvm, _SINGLE.as_pointer()))


@traced
def narrowed(a: Any) -> Any:
    return _cast("fptrunc", a, _SINGLE)


@traced
def widened(a: Any) -> Any:
    return _cast("fpext", a, DOUBLE)


@traced
def integers_at(address: Any) -> Any:
    return Value(builder().inttoptr(address.llvm, INTEGER.as_pointer()))


@traced
def prefetch(address: Any) -> None:
    """Ask for a line in the second-level cache. This cannot fault, whatever the address."""
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder().module, signature, "llvm.prefetch.p0")
    read, second_level, data = _INT32(0), _INT32(2), _INT32(1)
    builder().call(
        function, [builder().inttoptr(address.llvm, cgutils.voidptr_t), read, second_level, data]
    )


@traced
def call(address: Any, *arguments: Any) -> None:
    """Call the kernel at `address` on values and records. It must return nothing."""
    values = list(map(as_llvm, arguments))
    signature = ir.FunctionType(cgutils.voidptr_t, [value.type for value in values])
    builder().call(builder().inttoptr(address.llvm, signature.as_pointer()), values)


def repeat(count: Any, step: Callable[[Any, list[Any]], list[Any]], state: list[Any]) -> list[Any]:
    """Emit a loop that does ``state = step(i, state)`` for each i below `count`."""
    slots = [cgutils.alloca_once_value(builder(), value.llvm) for value in state]

    def current() -> list[Any]:
        return [Value(builder().load(slot)) for slot in slots]

    with cgutils.for_range(builder(), count.llvm) as loop:
        for slot, value in zip(slots, step(Value(loop.index), current()), strict=True):
            builder().store(value.llvm, slot)
    return current()


def specialise(value: Any, cases: Iterable[int]) -> Iterator[int]:
    """Emit the body of a loop over this once for each case, to run if `value` equals that."""
    for case in cases:
        with builder().if_then(builder().icmp_signed("==", *unify(value, case))):
            yield case


def shuffle(a: Any, b: Any, lanes: Sequence[int]) -> Any:
    """Pick `lanes` from `a` followed by `b`."""
    if len(lanes) == 1:
        source, lane = divmod(lanes[0], width(a.llvm.type))
        return Value(builder().extract_element((a, b)[source].llvm, INTEGER(lane)))
    return Value(
        builder().shuffle_vector(a.llvm, b.llvm, ir.VectorType(_INT32, len(lanes))(list(lanes)))
    )


def concatenate(parts: Sequence[Any]) -> Any:
    """Join a power of two of scalars, or of equal vectors."""
    if len(parts) == 1:
        return parts[0]
    if width(parts[0].llvm.type) == 1:
        joined = ir.VectorType(parts[0].llvm.type, len(parts))(None)
        for lane, part in enumerate(parts):
            joined = builder().insert_element(joined, part.llvm, INTEGER(lane))
        return Value(joined)
    a, b = concatenate(parts[: len(parts) // 2]), concatenate(parts[len(parts) // 2 :])
    return shuffle(a, b, range(2 * width(a.llvm.type)))


def interleave(a: Any, b: Any) -> tuple[Any, Any]:
    """Return (a0, b0, a2, b2, ...) and (a1, b1, a3, b3, ...)."""
    count = width(a.llvm.type)
    evens = [lane + side for lane in range(0, count, 2) for side in (0, count)]
    return shuffle(a, b, evens), shuffle(a, b, [lane + 1 for lane in evens])


def transposed(lines: Sequence[Any]) -> list[Any]:
    """Return the columns of a square that has these vectors for rows."""
    half, lines = len(lines) // 2, list(lines)
    low = [lane + side for lane in range(half) for side in (0, 2 * half)]
    for _ in range(half.bit_length()):
        pairs = zip(lines[:half], lines[half:], strict=True)
        lines = [shuffle(a, b, [k + at for k in low]) for a, b in pairs for at in (0, half)]
    return lines


def _running(line: Any, order: Sequence[int]) -> Any:
    """Add to each lane those before it in `order`, by doubling. No later lane touches it."""
    for span in (1, 2, 4):
        sources = [order[(k & -span) - 1] if k & span else LINE + order[k] for k in order]
        line = line + shuffle(line, splat(0.0), sources)
    return line


@traced
def running_sums(line: Any) -> Any:
    return _running(line, range(LINE))


@traced
def running_sums_backwards(line: Any) -> Any:
    return _running(line, range(LINE)[::-1])


@traced
def spread_first(line: Any) -> Any:
    return shuffle(line, line, [0] * LINE)


@traced
def spread_last(line: Any) -> Any:
    return shuffle(line, line, [LINE - 1] * LINE)


def fold(vector: Any, combine: Callable[[Any, Any], Any], count: int = 1) -> Any:
    """Combine the two halves of a vector until `count` lanes are left."""
    while (lanes := width(vector.llvm.type)) > count:
        vector = combine(
            shuffle(vector, vector, range(lanes // 2)),
            shuffle(vector, vector, range(lanes // 2, lanes)),
        )
    return vector


@traced
def total(vector: Any, count: int = 1) -> Any:
    """Return the sum of the lanes."""
    return fold(vector, lambda a, b: a + b, count)


@traced
def product(vector: Any) -> Any:
    return fold(vector, lambda a, b: a * b)


@traced
def largest(vector: Any) -> Any:
    return fold(vector, maximum)


@traced
def totals(vectors: Sequence[Any]) -> Any:
    """Return a vector that holds the sum of each of a power of two of vectors."""
    if len(vectors) == 1:
        return total(vectors[0])
    pairs = (interleave(a, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True))
    return concatenate([total(evens + odds, 2) for evens, odds in pairs])


def load_raw(address: Any, dtype: np.dtype[Any], count: int) -> Any:
    """Load `count` adjacent items of any dtype as bare bits."""
    kind = lanes_of(ir.IntType(8 * dtype.itemsize), count)
    return Value(builder().load(builder().inttoptr(address.llvm, kind.as_pointer()), align=1))


def load_raw_where(mask: Any, address: Any, dtype: np.dtype[Any]) -> Any:
    """Do the same for the lanes of a mask. The others are zero, and their memory is not touched."""
    bits, count = 8 * dtype.itemsize, width(mask.llvm.type)
    kind = lanes_of(ir.IntType(bits), count)
    operands = builder().inttoptr(address.llvm, kind.as_pointer()), _INT32(1), mask.llvm, kind(None)
    signature = ir.FunctionType(kind, [operand.type for operand in operands])
    name = f"llvm.masked.load.v{count}i{bits}.p0"
    function = cgutils.get_or_insert_function(builder().module, signature, name)
    return Value(builder().call(function, operands))


def decode(bits: Any, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """Return the float64 terms that add up to each item: two for 64-bit integers, else one."""
    if not dtype.isnative:
        bits = _call("bswap", bits.llvm)
    if dtype.kind == "b":
        return (where(Value(builder().icmp_unsigned("!=", *unify(bits, 0))), 1.0, 0.0),)
    if dtype.kind == "f" and dtype.itemsize == 4:
        return (widened(_cast("bitcast", bits, _SINGLE)),)
    if dtype.kind == "f":
        return (_cast("bitcast", bits, DOUBLE),)
    to_float = "sitofp" if dtype.kind == "i" else "uitofp"
    if dtype.itemsize < 8:
        return (_cast(to_float, bits, DOUBLE),)
    high, low = _cast("trunc", bits >> 32, _INT32), _cast("trunc", bits, _INT32)
    return _cast(to_float, high, DOUBLE) * 2.0**32, _cast("uitofp", low, DOUBLE)
