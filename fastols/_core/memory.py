"""Refuse a problem that cannot fit in memory, before the system kills the process for it."""

import contextlib
import functools
import math
import os
from pathlib import Path

from .._kernels.summary import row_start
from .._kernels.target import PANEL_ROWS

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def _installed() -> float:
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
    if 8 * n_floats > _installed():
        raise MemoryError(
            f"{purpose} needs about {8 * n_floats / 1e9:,.1f} GB, but this machine has "
            f"{_installed() / 1e9:,.1f} GB. Use fewer columns, or an iterative solver."
        )


def require_gram(n_terms: int, size: int, n_rows: int) -> int:
    """Raise unless a summary can be summed and solved. Return how many threads can have one."""
    n_floats = 10 * row_start(size, n_terms) + 2 * size * min(n_rows, PANEL_ROWS)
    require(n_floats, f"The Gram matrix of {size - 1:,} columns")
    return max(int(min(_installed(), 2**60) / 4 / (8 * n_floats)), 1)
