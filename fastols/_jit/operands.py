"""Stand-ins for run-time numbers, whose operators each emit one LLVM instruction.

Nothing here sets a fast-math flag: the arithmetic is exactly what the source says.
"""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

DOUBLE, INTEGER, BYTE, BIT = ir.DoubleType(), ir.IntType(64), ir.IntType(8), ir.IntType(1)

_builders: list[ir.IRBuilder] = []  # guarded by Numba's compiler lock


def builder() -> ir.IRBuilder:
    """Return the builder of the function being traced."""
    return _builders[-1]


@contextmanager
def emitting(into: ir.IRBuilder) -> Iterator[None]:
    _builders.append(into)
    try:
        yield
    finally:
        _builders.pop()


def _binary(
    on_floats: str, on_integers: str, *, reflected: bool = False
) -> Callable[[Any, Any], Any]:
    def method(self: "Value", other: Any) -> Any:
        if dataclasses.is_dataclass(other):
            return NotImplemented
        a, b = unify(other, self) if reflected else unify(self, other)
        return Value(
            getattr(builder(), on_floats if element(a.type) == DOUBLE else on_integers)(a, b)
        )

    return method


def _comparison(relation: str) -> Callable[[Any, Any], Any]:
    def method(self: "Value", other: Any) -> Any:
        a, b = unify(self, other)
        compare = builder().fcmp_ordered if element(a.type) == DOUBLE else builder().icmp_signed
        return Value(compare(relation, a, b))

    return method


class Value:
    """A number, vector, mask or pointer that will exist when the kernel runs."""

    def __init__(self, llvm: ir.Value) -> None:
        self.llvm = llvm

    __radd__ = _add = _binary("fadd", "add")
    _subtract, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", reflected=True)
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", reflected=True)
    __floordiv__, __mod__ = _binary("", "udiv"), _binary("", "urem")  # of counts, never negative
    __and__, __or__ = _binary("", "and_"), _binary("", "or_")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))

    def __add__(self, other: Any) -> Any:
        if self.llvm.type.is_pointer:
            return Value(builder().gep(self.llvm, unify(other)))
        return self._add(other)

    def __sub__(self, other: Any) -> Any:
        return self + -other if self.llvm.type.is_pointer else self._subtract(other)

    def __neg__(self) -> Any:
        return Value(builder().fneg(self.llvm)) if element(self.llvm.type) == DOUBLE else 0 - self

    def __getitem__(self, index: Any) -> Any:
        """Read an element. A slice is a pointer to its start, so layouts also work on arrays."""
        if isinstance(index, slice):
            return self + (0 if index.start is None else index.start)
        if hasattr(index, "read"):  # see places.py
            return index.read(self)
        return Value(builder().load((self + index).llvm))

    def __setitem__(self, index: Any, value: Any) -> None:
        if hasattr(index, "write"):
            index.write(self, value)
            return
        converted, _ = unify(value, Value(self.llvm.type.pointee(0)))
        builder().store(converted, (self + index).llvm)

    def __bool__(self) -> bool:
        raise TypeError("Traced code cannot branch on a run-time value; use `where`.")


def element(llvm_type: ir.Type) -> ir.Type:
    """Return the type of one lane."""
    return llvm_type.element if isinstance(llvm_type, ir.VectorType) else llvm_type


def width(llvm_type: ir.Type) -> int:
    """Return the number of lanes, which is 1 for a scalar."""
    return int(llvm_type.count) if isinstance(llvm_type, ir.VectorType) else 1


def lanes_of(lane: ir.Type, count: int) -> ir.Type:
    """Return the type with `count` lanes."""
    return lane if count == 1 else ir.VectorType(lane, count)


def unify(*operands: Any, count: int = 1) -> list[ir.Value]:
    """Bring operands to one type as NumPy would: integers become floats, scalars spread."""
    given = [operand.llvm.type for operand in operands if isinstance(operand, Value)]
    if given and given[0].is_pointer:
        return [operand.llvm for operand in operands]
    lanes = [element(llvm_type) for llvm_type in given]
    floats = DOUBLE in lanes or any(isinstance(operand, float) for operand in operands)
    lane = DOUBLE if floats else lanes[0] if lanes else INTEGER
    count = max([count, *map(width, given)])

    def convert(operand: Any) -> ir.Value:
        if not isinstance(operand, Value):
            operand = Value(lane(float(operand) if floats else operand))
        value = operand.llvm
        if element(value.type) != lane:
            value = builder().sitofp(value, lanes_of(lane, width(value.type)))
        if width(value.type) == count:
            return value
        first = builder().insert_element(ir.VectorType(lane, count)(None), value, INTEGER(0))
        return builder().shuffle_vector(first, first, ir.VectorType(ir.IntType(32), count)(None))

    return [convert(operand) for operand in operands]
