"""New rows in a fitted design, as the tables that a `Fit` reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from ..._core.rows import Part, Rows
from ..batches import as_batch, is_frame
from ..table import Table
from .design import Design
from .values import read_targets


class _Encoded(Table):
    __slots__ = ()

    def __init__(self, frame: Any, parts: list[Part], n_rows: int, names: Sequence[str]) -> None:
        self.parts, self.n_rows, self.names = parts, n_rows, tuple(names)
        self.ndim, self.width = 2, len(names)
        self.index = frame.index if isinstance(frame, pandas.DataFrame) else None


@dataclass
class _Picked:
    rows: Rows
    positions: Sequence[int]
    edges = ()

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return self.rows.between(rows.start, rows.stop)[:, 1 + np.array(self.positions)]


def features_of(design: Design, frame: Any, positions: Sequence[int] | None) -> Table:
    """Return the design's columns for a frame, or only those at `positions`."""
    if not is_frame(frame):
        raise TypeError(
            "A formula's fit predicts from a frame in memory, a dict of columns or a Dask frame; "
            f"got {type(frame).__name__}."
        )
    batch = as_batch(frame)
    names = design.names if positions is None else [design.names[j] for j in positions]
    if not batch.n_rows:
        return _Encoded(frame, [Part(np.empty((0, len(names))), 1, len(names))], 0, names)
    rows = design.new_rows(batch)
    parts = rows.parts if positions is None else [Part(_Picked(rows, positions), 1, len(names))]
    return _Encoded(frame, list(parts), batch.n_rows, names)


def targets_of(design: Design, frame: Any, first: int) -> Table | None:
    """Return the formula's targets as the columns from `first` on, if given a frame."""
    if not is_frame(frame):
        return None
    batch = as_batch(frame)
    targets = read_targets(design.formula, batch)
    parts = [Part(target, column) for column, target in enumerate(targets.values(), first)]
    return _Encoded(frame, parts, batch.n_rows, list(targets))
