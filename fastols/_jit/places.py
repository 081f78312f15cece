"""Indexes that pick a register of values, so that one formula serves a number and a vector alike.

``pointer[places]`` reads or writes one value for each lane, and touches no other memory. If `count`
is less than a register holds, the spare lanes of what is read mean nothing.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .decorator import subroutine
from .operands import Value, builder
from .simd import (
    address_of,
    any_lane,
    concatenate,
    decode,
    keep_loops_rolled,
    lane_numbers,
    load_raw_where,
    minimum,
    multiply_add,
    repeat,
    splat,
    total,
    zero_register,
)
from .target import LANES
from .tracing import Floats, record, traced

_FLOAT = np.dtype(np.float64)


@record
class Adjacent:
    """The first of `count` values from `first` on. Spare lanes read as zero."""

    first: int
    count: int

    @property
    def mask(self) -> Any:
        return lane_numbers(LANES) < self.count

    @property
    def numbers(self) -> Any:
        return lane_numbers(LANES) + self.first

    def read(self, pointer: Value) -> Any:
        return decode(load_raw_where(self.mask, address_of(pointer + self.first), _FLOAT), _FLOAT)[
            0
        ]

    def write(self, pointer: Value, values: Any) -> None:
        vector = splat(values, LANES).llvm
        to = builder().bitcast((pointer + self.first).llvm, vector.type.as_pointer())
        operands = vector, to, ir.IntType(32)(1), self.mask.llvm
        signature = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        name = f"llvm.masked.store.v{LANES}f64.p0"
        builder().call(cgutils.get_or_insert_function(builder().module, signature, name), operands)


@record
class Strided:
    """The first of `count` values that lie `step` apart, to be read. There is at least one."""

    count: int
    step: int

    def read(self, pointer: Value) -> Any:
        return concatenate([pointer[minimum(self.count - 1, k) * self.step] for k in range(LANES)])


@traced
def up_to(first: Any, stop: Any) -> Adjacent:
    """Return the places from `first` on that come before `stop`."""
    return Adjacent(first, stop - first)


@traced
def any_of(places: Adjacent, condition: Any) -> Any:
    """Return whether a condition holds in any lane that is not spare."""
    return any_lane(places.mask & condition)


@traced
def copy_floats(to: Any, values: Any, count: Any) -> None:
    """Copy `count` values, which must not be negative."""

    def copy_register(i: Any, state: list[Any]) -> list[Any]:
        to[up_to(i * LANES, count)] = values[up_to(i * LANES, count)]
        return state

    repeat((count + (LANES - 1)) // LANES, copy_register, [])


@subroutine
def inner_product(a: Floats, b: Floats, count: int) -> float:
    keep_loops_rolled()
    sums = zero_register()
    for i in range(0, count, LANES):
        sums = multiply_add(a[up_to(i, count)], b[up_to(i, count)], sums)
    return total(sums)


@subroutine
def add_multiple(to: Floats, factor: float, values: Floats, count: int) -> None:
    keep_loops_rolled()
    for i in range(0, count & -LANES, LANES):
        at = Adjacent(i, LANES)
        to[at] = multiply_add(values[at], factor, to[at])
    for i in range(count & -LANES, count):
        to[i] = multiply_add(values[i], factor, to[i])
