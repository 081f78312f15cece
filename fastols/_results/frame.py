"""Results as a frame of the user's choice."""

import collections
import importlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def build_frame(index: Mapping[str, Any], columns: Iterable[tuple[str, Any]], backend: str) -> Any:
    """Return a frame in which `index` is pandas' index, or else the first columns.

    An index named "" only numbers or labels the rows, so other libraries leave it out. Polars has
    null for NaN, since its statistics skip only that.
    """
    if backend not in ("pandas", "polars", "pyarrow"):
        raise ValueError(f'`backend` must be "pandas", "polars" or "pyarrow"; got {backend!r}.')
    library = importlib.import_module(backend)
    columns = list(columns)
    if backend != "pandas":
        kept = [(name or "row", keys) for name, keys in index.items() if name or len(index) > 1]
        columns = kept + columns
    name, count = collections.Counter(name for name, _ in columns).most_common(1)[0]
    if count > 1:
        raise ValueError(f"Two columns would be named {name!r}. Rename the feature or the key.")
    if backend != "pandas":
        arrays = {name: np.asarray(values) for name, values in columns}
        typed = {name: a.tolist() if a.dtype == object else a for name, a in arrays.items()}
        if backend == "polars":
            return library.DataFrame(typed, nan_to_null=True)
        return library.table(typed)
    levels = [
        keys if isinstance(keys, library.Index) else library.Index(keys, name=name or None)
        for name, keys in index.items()
    ]
    return library.DataFrame(dict(columns), levels[0] if len(levels) == 1 else levels)
