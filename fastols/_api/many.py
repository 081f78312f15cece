"""What `fit_groups`, `fit_rolling` and `fit_batch` share."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.many.outcomes import DEPENDENT, SPOILED, Options
from .._engine.memory import Array
from .._engine.rows.faults import no_usable_rows, raise_first_fault
from .._engine.rows.parts import Rows
from .._engine.rows.target_bands import target_picker
from .._inputs.amounts import read_ridge
from .._inputs.arrays import is_dask
from .._inputs.keys import Keys, check_gaps, crossed, read_keys
from .._inputs.options import counts_repeats
from .._inputs.problem import read
from .._inputs.schema import Schema
from .._inputs.table import Data
from .._results.layouts import Layout
from .._results.many_fits import Fits
from .warning import DroppedColumnsWarning


def refuse_dask(*arguments: Data) -> None:
    if is_dask(*arguments):
        raise TypeError("Many fits need their rows in memory. Call `.compute()` on Dask input.")


def read_rows(X: Data, y: Data, weights: Data, drop: bool) -> tuple[Rows, Schema]:
    refuse_dask(X, y, weights)
    rows, schema = read(X, y, weights, drop)
    if rows.n_rows == 0:
        raise no_usable_rows(rows)
    return rows, schema


def read_options(
    schema: Schema, intercept: bool, weight_kind: str, ridge: Any, full_cov: bool
) -> Options:
    alpha, frequency = read_ridge(ridge), counts_repeats(weight_kind)
    keeps_factor = bool(full_cov) and not alpha
    return Options(1 + schema.n_cols, bool(intercept), frequency, 0, 0, alpha, keeps_factor)


def read_groups(groups: Data, rows: Rows, drop: bool, name: str = "groups") -> Keys:
    keys = crossed(read_keys(groups, name, rows.n_rows, rows.index, rows.labels.indexed))
    check_gaps(keys, name, drop)
    if keys.n_levels == 0:
        raise ValueError(f"No rows are left to fit: every key in `{name}` is missing.")
    return keys


def fill_each_target(table: Array, fill: Callable[[Array, Rows], None], rows: Rows) -> None:
    """Have `fill` write the table of each target alone, with its own missing values."""
    if table.ndim == 2:
        fill(table, rows)
    else:
        pick = target_picker(rows.in_memory())
        for target in range(table.shape[1]):
            fill(table[:, target], pick(target, target + 1))


def finish(
    table: Array,
    options: Options,
    schema: Schema,
    layout: Layout,
    check: Callable[[NDArray[np.intp]], None],
    shared: Array | None = None,
) -> Fits:
    """Return the fits, having called `check` on those that a bad value may have spoiled."""
    status = options.status(table)
    if (worst := status.max()) == SPOILED:
        check(np.flatnonzero(status == SPOILED))
    if worst >= DEPENDENT:
        shown = status if layout.columns is None else status[..., layout.columns]
        if count := np.count_nonzero(shown == DEPENDENT):
            warnings.warn(
                f"{count:,} of the fits dropped features that depend on earlier terms, giving "
                "them coefficient 0. `status` and `dropped` say which.",
                DroppedColumnsWarning,
                stacklevel=_depth(),
            )
    return Fits(table, options, schema, layout, shared)


def _depth() -> int:
    """Return the `stacklevel` at which the caller's warning names a line outside the package."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("fastols."):
        frame, level = frame.f_back, level + 1
    return level


def checker(rows: Rows) -> Callable[[NDArray[np.intp]], None]:
    return lambda spoiled: raise_first_fault(rows)
