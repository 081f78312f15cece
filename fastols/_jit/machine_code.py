"""A kernel as an object file: how Numba makes one, and how one is linked into this process.

The code needs only CPython's API, the C library, other kernels and a few of Numba's C helpers. So
none of the compiler's own objects are kept with it.
"""

import contextlib
import ctypes
import gc
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import llvmlite.binding
import numba
from numba import _dynfunc
from numba.core.registry import cpu_target

from . import unboxing  # noqa: F401 (which teaches Numba to read arguments)

# Two-word arithmetic depends on every rounding, so fast-math stays off. Kernels hold no
# arrays, so they need no reference counts.
_OPTIONS = {"nogil": True, "fastmath": False, "error_model": "numpy", "_nrt": False}

# Numba's wrappers refuse to run without one, though a kernel has no Python objects to keep there.
_ENVIRONMENT = _dynfunc.Environment({})


class MachineCode(NamedTuple):
    """An object file, and the symbols in it that lead to a kernel."""

    c_entry: str
    python_entry: str
    environment: str
    object_file: bytes

    def to_bytes(self) -> bytes:
        return b"\0".join([*(symbol.encode() for symbol in self[:-1]), self.object_file])

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        c_entry, python_entry, environment, object_file = saved.split(b"\0", 3)
        return cls(c_entry.decode(), python_entry.decode(), environment.decode(), object_file)

    def load(self) -> None:
        """Put code that another process built into this one, after the kernels that it calls."""
        _engine().add_object_file(llvmlite.binding.ObjectFileRef.from_data(self.object_file))
        _engine().finalize_object()

    def address(self) -> int:
        return _engine().get_function_address(self.c_entry)

    def function(self, name: str) -> Callable[..., Any]:
        """Return the kernel as a built-in function."""
        slot = _engine().get_global_value_address(self.environment)
        ctypes.c_void_p.from_address(slot).value = id(_ENVIRONMENT)
        entry = _engine().get_function_address(self.python_entry)
        module, kept_alive = sys.modules[__name__], ()  # Numba crashes if the last is left out
        return _dynfunc.make_function(module, name, "", entry, _ENVIRONMENT, kept_alive)


def build(function: Callable[..., Any], signature: Any, *, for_python: bool) -> MachineCode:
    """Compile a function, which also loads it."""
    options = _OPTIONS | {"no_cpython_wrapper": not for_python}
    with _compiler_enabled(), _collector_paused():
        (compiled,) = numba.njit(signature, **options)(function).overloads.values()
    names = compiled.fndesc
    return MachineCode(
        names.llvm_cfunc_wrapper_name,
        names.llvm_cpython_wrapper_name,
        names.env_name,
        compiled.library._get_compiled_object(),
    )


def _engine() -> Any:
    return cpu_target.target_context.codegen()._engine._ee


@contextlib.contextmanager
def _compiler_enabled() -> Iterator[None]:
    """Set aside NUMBA_DISABLE_JIT, which is for other packages: kernels cannot run as Python."""
    numba.config.reload_config()  # or the compiler would, and so undo this
    was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = was_disabled


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Spare the tenth of a compilation that goes on searching the compiler's objects for cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
