"""Tell Dask collections from data at hand, without importing Dask."""

import sys
from typing import Any


def is_dask(*values: Any) -> bool:
    """Return whether any of the values is a Dask array, frame or series."""
    return "dask" in sys.modules and any(
        type(value).__module__.startswith(("dask.", "dask_expr.")) for value in values
    )
