"""What kernels on different threads need to work together. None of it needs the GIL.

The operations on integers are sequentially consistent, and order the plain accesses around them.
"""

import ctypes
import sys
import time
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .operands import INTEGER, Value, builder, unify
from .tracing import as_llvm, traced

_ORDER = "seq_cst"
_INT32, _VOID = ir.IntType(32), ir.VoidType()

_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


def _call(name: str, returned: ir.Type, *operands: ir.Value) -> None:
    signature = ir.FunctionType(returned, [operand.type for operand in operands])
    builder().call(cgutils.get_or_insert_function(builder().module, signature, name), operands)


@traced
def read(pointer: Any) -> Any:
    return Value(builder().load_atomic(pointer.llvm, _ORDER, 8, typ=INTEGER))


@traced
def exchange(pointer: Any, value: Any) -> Any:
    """Write an integer, and return the one that was there."""
    return Value(builder().atomic_rmw("xchg", pointer.llvm, *unify(value), _ORDER))


@traced
def take_next(pointer: Any) -> Any:
    """Add one to a counter, and return what it was."""
    return Value(builder().atomic_rmw("add", pointer.llvm, INTEGER(1), _ORDER))


@traced
def replace(pointer: Any, old: Any, new: Any) -> Any:
    """Write `new` if `old` is there, and return whether it was."""
    outcome = builder().cmpxchg(pointer.llvm, *unify(old, new), _ORDER)
    return Value(builder().extract_value(outcome, 1))


@traced
def nanoseconds() -> Any:
    """Return the time on a clock that is meant only for differences."""
    room = Value(cgutils.alloca_once(builder(), INTEGER, size=2))
    if sys.platform == "win32":
        _call("GetSystemTimePreciseAsFileTime", _VOID, room.llvm)
        return (room[0] & (1 << 56) - 1) * 100
    _call("clock_gettime", _INT32, _INT32(time.CLOCK_MONOTONIC), room.llvm)
    return room[0] * 10**9 + room[1]


@traced
def give_way() -> None:
    """Let any thread that is waiting for this core have it."""
    _call("SwitchToThread" if sys.platform == "win32" else "sched_yield", _INT32)


def new_bell() -> int:
    """Return a lock that is held, on which one thread can sleep until another rings it."""
    if not (bell := _allocate_lock()):
        raise MemoryError
    _acquire_lock(bell, 0)
    return bell


@traced
def sleep_on(bell: Any) -> None:
    _call("PyThread_acquire_lock", _INT32, _pointer(bell), _INT32(1))


@traced
def ring(bell: Any) -> None:
    """End one `sleep_on`, which need not have begun. Ring again only after it has ended."""
    _call("PyThread_release_lock", _VOID, _pointer(bell))


def _pointer(address: Any) -> ir.Value:
    return builder().inttoptr(address.llvm, cgutils.voidptr_t)


@traced
def published(record: Any) -> Any:
    """Return the address of a copy of a record, which lasts until the kernel returns."""
    return Value(builder().ptrtoint(cgutils.alloca_once_value(builder(), as_llvm(record)), INTEGER))
