"""Every kernel that a call could need, for a wheel or a cache to hold ahead of time."""

import importlib
import itertools
import pkgutil
from typing import Any

import numpy as np

from .. import _engine
from .._jit.decorator import declared, kernel
from .many.grouped import WIDEST, scatter_adder
from .many.sweep import solver_for
from .moments.strips import FLOATS, adder
from .rows.formats import CODE, DTYPES, Layout, Role, reader
from .rows.targets import tiled_evaluator


def every_kernel() -> list[kernel[Any, Any]]:
    """Return the kernels, in the order of their names. None is compiled."""
    for module in pkgutil.walk_packages(_engine.__path__, f"{_engine.__name__}."):
        importlib.import_module(module.name)
    _call_factories()
    return sorted(declared, key=lambda each: each.name)


def _call_factories() -> None:
    """Make the kernels that no import makes. The tests fail if a call needs any other."""
    for layout in Layout:
        reader(CODE, layout, Role.CODES)
        reader(np.dtype(bool), layout, Role.MASK)
    swapped = [dtype.newbyteorder() for dtype in DTYPES if dtype.itemsize > 1]
    for dtype, layout in itertools.product([*DTYPES, *swapped], Layout):
        reader(dtype, layout, Role.VALUES)
        if layout is not Layout.ROWS:
            reader(dtype, layout, Role.POWERS)
    for flag in (False, True):
        tiled_evaluator(flag)
        for x_type, y_type in itertools.product(FLOATS, FLOATS):
            adder(x_type, y_type, flag)
        for size in range(2, WIDEST + 1):
            scatter_adder(size, flag)
            solver_for(size, flag, False)
            solver_for(size, flag, True)
