"""Memory for the kernels. A problem that cannot fit is refused before the system kills it."""

import contextlib
import functools
import math
import os
import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._jit.decorator import kernel
from .._jit.simd import address_of
from .._jit.target import LINE
from .._jit.tracing import Floats
from .threads import each

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

Array = NDArray[np.float64]

NO_FLOATS = np.empty(0)  # for an argument that a kernel will not use
NO_INTEGERS = np.empty(0, np.int64)

_KEPT = 1 << 17  # floats, which serve up to about 100 columns; only those in use take memory
_TOUCHED = 1 << 18  # floats in a huge page


@kernel
def address(array: Floats) -> int:
    """Return where a buffer starts, ten times sooner than NumPy's ``ctypes.data``."""
    return address_of(array)


@functools.cache
def installed_memory() -> float:
    """Return the bytes of memory here. Windows does not say, but it refuses allocations itself."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require(n_floats: int, purpose: str) -> None:
    """Raise if this machine cannot hold so many floats."""
    if 8 * n_floats > installed_memory():
        raise MemoryError(
            f"{purpose} needs about {8 * n_floats / 1e9:,.1f} GB, but this machine has "
            f"{installed_memory() / 1e9:,.1f} GB. Use fewer columns, or an iterative solver."
        )


def aligned_zeros(count: int) -> Array:
    """Return zeros that start on a cache line, unless they are too few for that to pay."""
    if count < 2048:
        return np.zeros(count)
    spacious = np.zeros(count + LINE)
    return spacious[-address(spacious) // 8 % LINE :]


def touch(zeros: Array) -> None:
    """Have all threads fault in the pages of a large new buffer, before one meets them alone."""
    if len(zeros) > 4 * _TOUCHED:
        each(
            lambda start: zeros[start : start + _TOUCHED : 256].fill(0.0),
            range(0, len(zeros), _TOUCHED),
        )


class _Kept(threading.local):
    def __init__(self) -> None:
        self.floats = np.empty(_KEPT)


_kept = _Kept()


def scratch(count: int) -> Array:
    """Return room for one call. Each thread keeps some, as allocating it slows a small fit."""
    return _kept.floats if count <= _KEPT else np.empty(count)
