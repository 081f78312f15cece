"""The ``@kernel`` decorator: one signature, compiled on first use, linked by name."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any, Generic, NoReturn, ParamSpec, TypeVar

import llvmlite.binding
from numba.core.compiler_lock import global_compiler_lock

from . import cache, machine_code, notice
from .tracing import annotated_type, linked

_P = ParamSpec("_P")
_R = TypeVar("_R")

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
        """Compile this kernel and those it calls, or load them from the wheel or the disk cache."""
        with global_compiler_lock:
            if self._entry is None:
                for callee in self._callees():
                    callee.compile()
                if code := cache.load(self.name):
                    code.load()
                else:
                    code = self._build()
                self._address: int = code.address()
                llvmlite.binding.add_symbol(self.name, self._address)
                self._entry = code.function(self.name) if self._for_python else _not_for_python
                self.__call__ = self._entry
            return self._entry

    def _build(self) -> machine_code.MachineCode:
        self._function.__qualname__ = self.name  # or a factory's kernels would share their symbols
        with notice.compiling():
            code = machine_code.build(self._function, self._signature, for_python=self._for_python)
        cache.save(self.name, code)
        return code

    def _callees(self) -> Iterator["kernel[Any, Any]"]:
        named = (self._function.__globals__.get(name) for name in self._function.__code__.co_names)
        return (value for value in named if isinstance(value, kernel))

    @functools.cached_property
    def name(self) -> str:
        """The symbol by which other kernels call this one."""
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
        return linked(self.name, self._signature)


class subroutine(kernel[_P, _R]):
    """A kernel that only other kernels call. Without a wrapper for Python, it compiles sooner."""

    _for_python = False


def _not_for_python(*args: Any) -> NoReturn:
    raise TypeError("Only a kernel can call a subroutine.")
