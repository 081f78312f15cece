"""Results as a frame of the user's choice."""

import importlib
from typing import Any

from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]


def build_frame(index: Columns, columns: Columns, backend: str) -> Any:
    """Return a frame in which `index` is pandas' index, or else the first columns."""
    if backend not in ("pandas", "polars", "pyarrow"):
        raise ValueError(f'`backend` must be "pandas", "polars" or "pyarrow"; got {backend!r}.')
    if clash := index.keys() & columns.keys():
        raise ValueError(f"A key and a result are both named {clash.pop()!r}. Rename the key.")
    library = importlib.import_module(backend)
    if backend == "pandas":
        frame = library.DataFrame(index | columns)
        return frame.set_index(list(index)) if index else frame
    typed = {name: keys.tolist() if keys.dtype == object else keys for name, keys in index.items()}
    return (library.DataFrame if backend == "polars" else library.table)(typed | columns)
