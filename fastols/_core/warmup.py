"""Compile ahead of time all that a call could need."""

import importlib
import itertools
import pkgutil

import numpy as np

from .. import _kernels
from .._kernels.cache import cache_folder
from .._kernels.groups import WIDEST, scatter_adder
from .._kernels.jit import declared
from .._kernels.read import CODE, DTYPES, Layout, Role, reader
from .._kernels.sweep import UNROLLED, solver


def compile_everything() -> tuple[int, str | None]:
    """Return how many kernels there are, and the folder that keeps them if one is writable."""
    for module in pkgutil.iter_modules(_kernels.__path__):
        importlib.import_module(f"{_kernels.__name__}.{module.name}")
    reader(CODE, Layout.COLUMNS, Role.CODES)
    for layout in Layout:
        reader(np.dtype(bool), layout, Role.MASK)
    for dtype, layout in itertools.product(DTYPES, Layout):
        reader(dtype, layout, Role.VALUES)
        if layout is not Layout.ROWS:
            reader(dtype, layout, Role.POWERS)
    for size in range(3, WIDEST + 1):
        scatter_adder(size, False)
        scatter_adder(size, True)
        solver(size if size <= UNROLLED else 0)
    if (folder := cache_folder()) is not None:
        for kernel in declared:
            kernel.compile()
    return len(declared), folder
