"""Compile ahead of time all that a call could need."""

import importlib
import itertools
import pkgutil
from pathlib import Path

import numpy as np

from .. import _engine
from .._jit.cache import cache_folder
from .._jit.decorator import declared
from .many.grouped import WIDEST, scatter_adder
from .many.sweep import UNROLLED, solver
from .moments.strips import FLOATS, adder
from .rows.formats import CODE, DTYPES, Layout, Role, reader
from .rows.targets import tiled_evaluator


def compile_everything() -> tuple[int, Path | None]:
    """Return how many kernels there are, and the folder that keeps them if one is writable."""
    for module in pkgutil.walk_packages(_engine.__path__, f"{_engine.__name__}."):
        importlib.import_module(module.name)
    reader(CODE, Layout.COLUMNS, Role.CODES)
    for layout in Layout:
        reader(np.dtype(bool), layout, Role.MASK)
    for dtype, layout in itertools.product(DTYPES, Layout):
        reader(dtype, layout, Role.VALUES)
        if layout is not Layout.ROWS:
            reader(dtype, layout, Role.POWERS)
    tiled_evaluator(False)
    tiled_evaluator(True)
    for x_type, y_type, weighted in itertools.product(FLOATS, FLOATS, (False, True)):
        adder(x_type, y_type, weighted)
    for size in range(3, WIDEST + 1):
        scatter_adder(size, False)
        scatter_adder(size, True)
        solver(size if size <= UNROLLED else 0, False)
        solver(size if size <= UNROLLED else 0, True)
    if (folder := cache_folder()) is not None:
        for kernel in declared:
            kernel.compile()
    return len(declared), folder
