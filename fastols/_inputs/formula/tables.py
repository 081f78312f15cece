"""New rows in a fitted design, as the tables that a `Fit` reads."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from ..._engine.rows.formats import Role
from ..._engine.rows.parts import Part, Rows
from ..arrays import is_dask
from ..batches import Batch, as_batch, is_frame
from ..keys import Keys
from ..table import Table, pandas_index
from .blocks import parts_of
from .design import Design
from .parse import UNNAMED_WEIGHTS
from .values import Values, read_keys_in, read_targets


@dataclass
class _Picked:
    rows: Rows
    positions: Sequence[int]
    edges = ()

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return self.rows.between(rows.start, rows.stop)[:, 1 + np.array(self.positions)]


def _new_batch(frame: Any) -> Batch:
    if not is_frame(frame):
        raise TypeError(
            "A formula's fit predicts from a frame in memory, a dict of columns or a Dask frame; "
            f"got {type(frame).__name__}."
        )
    return as_batch(frame)


def effects_of(design: Design, frame: Any) -> list[list[Keys]]:
    """Return the keys in the columns of each absorbed factor, as `Values.effects` does."""
    keys_in = functools.cache(functools.partial(read_keys_in, _new_batch(frame)))
    return [list(map(keys_in, effect.columns)) for effect in design.formula.effects]


def features_of(design: Design, frame: Any, positions: Sequence[int] | None) -> Table:
    """Return the design's columns for a frame, or only those at `positions`."""
    batch = _new_batch(frame)
    names = design.names if positions is None else [design.names[j] for j in positions]
    if not batch.n_rows:
        return Table.of([Part(np.empty((0, len(names))), 1, len(names))], 0, names)
    rows = design.new_rows(batch)
    parts = rows.parts if positions is None else [Part(_Picked(rows, positions), 1, len(names))]
    return Table.of(parts, batch.n_rows, names, pandas_index(frame))


def targets_of(design: Design, frame: Any, first: int) -> Table | None:
    """Return the formula's targets as the columns from `first` on, if given a frame."""
    if not is_frame(frame):
        return None
    batch = as_batch(frame)
    targets = read_targets(design.formula, batch)
    parts = [
        part for at, target in enumerate(targets.values(), first) for part in parts_of(target, at)
    ]
    return Table.of(parts, batch.n_rows, list(targets), pandas_index(frame))


def weights_of(design: Design, frame: Any, *, required: bool) -> Any:
    """Return the column of a frame that the fit was weighted by, or else None."""
    if (name := design.formula.weights) is None:
        return None
    if is_dask(frame) and name in getattr(frame, "columns", ()):
        return frame[name]
    if is_frame(frame) and name in (columns := as_batch(frame).columns):
        return columns[name].to_native()
    if required:
        lack = "" if name == UNNAMED_WEIGHTS else f" by {name!r}, which `X` lacks"
        raise ValueError(f"The fit was weighted{lack}. Pass these rows' `weights`, or 1 for none.")
    return None


def with_constant(design: Design, features: Table) -> Table:
    """Return the features after a column of ones named "Intercept", if the formula has one."""
    if not design.formula.intercept:
        return features
    parts = [Part(np.broadcast_to(1.0, features.n_rows), 1), *Table(features, "X", 2).parts]
    return Table.of(parts, features.n_rows, ["Intercept", *design.names], features.index)


def complete_rows(
    values: Values, index: Any
) -> tuple[Design, Table, Table, NDArray[Any] | None, NDArray[np.bool_]]:
    """Return the final design, X `with_constant`, y and weights, and which rows had no gap."""
    if not values.kept.any() or (running := Design(values.formula, {}).grown(values)) is None:
        raise ValueError("No rows are left to fit: `data` has none without a missing value.")
    if index is None:
        index = pandas.RangeIndex(values.batch.n_rows)
    kept = values.kept
    if not kept.all():
        values, index = values.take(np.flatnonzero(kept), ()), index[kept]
    design = running.final
    rows = design.rows(values)
    parts = [
        part for part in rows.parts if 0 < part.column < rows.n_terms and part.role is not Role.MASK
    ]
    X = with_constant(design, Table.of(parts, rows.n_rows, design.names, index))
    return design, X, Table(values.targets, "y", 1), values.weights, kept
