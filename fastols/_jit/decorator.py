"""The ``@kernel`` decorator: one signature, compiled on first use, linked by name."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any, Generic, NoReturn, ParamSpec, TypeVar

import llvmlite.binding
import numba
from numba.core.compiler_lock import global_compiler_lock

from . import cache, unboxing  # noqa: F401 (which teaches Numba to read arguments)
from .tracing import annotated_type, linked

_P = ParamSpec("_P")
_R = TypeVar("_R")

# Two-word arithmetic depends on every rounding, so fast-math stays off. Kernels hold no
# arrays, so they need no reference counts.
_OPTIONS = {"nogil": True, "fastmath": False, "error_model": "numpy", "_nrt": False}

declared: list["kernel[Any, Any]"] = []

if hasattr(os, "register_at_fork"):  # a child must not inherit a compilation half done
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class kernel(Generic[_P, _R]):
    """A function compiled for the one signature that its annotations give.

    Calls from Python skip Numba's dispatch on types. Calls from other kernels go through a
    symbol, so that each body is compiled once rather than again inside every caller.

    `variant` tells apart kernels that one factory makes from the same source.
    """

    __slots__ = ("__call__", "__dict__")  # so that a call goes straight to the machine code

    __call__: Callable[_P, _R]
    _for_python = True

    def __init__(self, function: Callable[_P, _R], variant: str = "") -> None:
        self._function, self._variant = function, variant
        self._entry: Any = None
        self.__call__ = lambda *args, **_: self.compile()(*args)
        self.__doc__ = function.__doc__
        declared.append(self)

    @property
    def address(self) -> int:
        """Where the machine code starts, for ``simd.call``."""
        if self._entry is None:
            self.compile()
        return self._address

    def compile(self) -> Callable[..., _R]:
        """Compile this kernel and those it calls, or load them from the disk cache."""
        with global_compiler_lock:
            if self._entry is None:
                for callee in self._callees():
                    callee.compile()
                self._compiled = cache.load(self._name) or self._build()
                wrapper = self._compiled.fndesc.llvm_cfunc_wrapper_name
                self._address: int = self._compiled.library.get_pointer_to_function(wrapper)
                llvmlite.binding.add_symbol(self._name, self._address)
                self._entry = self._compiled.entry_point if self._for_python else _not_for_python
                self.__call__ = self._entry
            return self._entry

    def _build(self) -> Any:
        self._function.__qualname__ = self._name  # or a factory's kernels would share their symbols
        options = _OPTIONS | {"no_cpython_wrapper": not self._for_python}
        with _compiler_enabled():
            (compiled,) = numba.njit(self._signature, **options)(self._function).overloads.values()
        cache.save(self._name, compiled)
        return compiled

    def _callees(self) -> Iterator["kernel[Any, Any]"]:
        named = (self._function.__globals__.get(name) for name in self._function.__code__.co_names)
        return (value for value in named if isinstance(value, kernel))

    @functools.cached_property
    def _name(self) -> str:
        module = self._function.__module__.rpartition(".")[2]
        parts = module, self._function.__name__, self._variant, cache.fingerprint()
        return "_".join(filter(None, parts))

    @functools.cached_property
    def _signature(self) -> Any:
        annotations = inspect.get_annotations(self._function, eval_str=True)
        *arguments, result = map(annotated_type, annotations.values())
        return result(*arguments)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        return linked(self._name, self._signature)


class subroutine(kernel[_P, _R]):
    """A kernel that only other kernels call. Without a wrapper for Python, it compiles sooner."""

    _for_python = False


@contextlib.contextmanager
def _compiler_enabled() -> Iterator[None]:
    """Set aside NUMBA_DISABLE_JIT, which is for other packages: kernels cannot run as Python."""
    numba.config.reload_config()  # or the compiler would, and so undo this
    was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = was_disabled


def _not_for_python(*args: Any) -> NoReturn:
    raise TypeError("Only a kernel can call a subroutine.")
