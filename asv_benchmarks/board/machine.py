"""This machine: its name, its software, and the limits that no fit can pass."""

import contextlib
import importlib.metadata
import platform
import re
import timeit
from pathlib import Path
from typing import NamedTuple

import numpy as np
import threadpoolctl

import fastols
from fastols._engine.moments.gram import add_products, add_tile, empty_tile
from fastols._engine.threads import each
from fastols._jit.decorator import kernel
from fastols._jit.simd import address_of, load, prefetch, splat, total
from fastols._jit.target import LINE, TILE_HEIGHT, TILE_WIDTH, VECTOR_UNIT
from fastols._jit.tracing import Floats

_LIBRARIES = (
    "fastols numba numpy scipy scikit-learn scikit-learn-intelex polars-ds statsmodels dask "
    "polars polars-ols duckdb pyfixest"
)
_ROWS = 128  # of the tile's operands, which stay in the first-level cache


@kernel
def _read(first: Floats, second: Floats, count: int) -> float:
    sums = splat(0.0)
    for i in range(0, count, LINE):
        prefetch(address_of(first + i + 256))
        prefetch(address_of(second + i + 256))
        sums += load(first + i) + load(second + i)
    return total(sums)


@kernel
def _multiply(panel: Floats, repeats: int) -> None:
    panel, tile = panel + (-address_of(panel) >> 3 & (LINE - 1)), empty_tile()
    for _ in range(repeats):
        for i in range(0, _ROWS, LINE):
            tile = add_products(
                tile, panel + i, panel + TILE_HEIGHT * (_ROWS + LINE) + i, _ROWS + LINE
            )
    add_tile(panel, TILE_WIDTH, tile, TILE_HEIGHT, panel)


class Limits(NamedTuple):
    bytes_per_second: float
    flops_per_second: float

    def floor(self, X, y):
        """Return the least time for a fit: to read the input, or to multiply out one triangle."""
        n_rows, n_cols = X.shape
        return max(
            (X.nbytes + y.nbytes) / self.bytes_per_second,
            n_rows * (n_cols + 1) * (n_cols + 2) / self.flops_per_second,
        )


def measure_limits():
    def best(work, tasks):
        return min(timeit.repeat(lambda: each(work, tasks), number=1, repeat=200))

    n_tasks, repeats = 8 * fastols.get_num_threads(), 10_000
    memory = np.ones((n_tasks, 2, 2**25 // n_tasks // LINE * LINE))
    reading = best(lambda halves: _read(*halves, halves.shape[1]), memory)
    multiplying = best(lambda _: _multiply(np.full(2000, 0.5), repeats), range(n_tasks))
    return Limits(
        memory.nbytes / reading,
        n_tasks * repeats * 2 * TILE_HEIGHT * TILE_WIDTH * _ROWS / multiplying,
    )


def hardware():
    name = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, TypeError):
        name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    return (
        f"{name} ({VECTOR_UNIT.upper()}), {fastols.get_num_threads()} threads, {platform.system()}"
    )


def software():
    versions = [f"Python {platform.python_version()}"]
    for library in _LIBRARIES.split():
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{library} {importlib.metadata.version(library)}")
    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    kernels = sorted(
        {f"{pool['internal_api']} ({pool.get('architecture', 'BLAS')})" for pool in pools}
    )
    return ", ".join(versions + kernels)
