"""`fit_batch`: a regression for each of a stack of problems, or for each of many series."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._engine.many.outcomes import Options
from .._engine.many.series import fit_series
from .._engine.many.spans import fit_stack
from .._engine.many.stack import Stack
from .._engine.memory import Array
from .._engine.rows.faults import BadValueError, raise_first_fault
from .._engine.rows.parts import Part
from .._inputs.arrays import stacked_parts
from .._inputs.options import NATIVE, drops_rows
from .._inputs.problem import read
from .._inputs.schema import Schema
from .._inputs.table import Data, Table, check_indexes, pandas_index
from .._results.layouts import Grid, Layout, is_stacked
from .._results.many_fits import Fits
from .faint_fits import mend_faint, summed
from .many import finish, read_options, refuse_dask
from .slabs import Slabs


def fit_batch(
    X: Data,
    y: Data,
    *,
    axis: int | None = None,
    weights: Data = None,
    weight_kind: Literal["precision", "frequency"] = "precision",
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
    ridge: float = 0.0,
    full_cov: bool = False,
) -> Fits:
    """Fit m separate problems, or one `X` against m series.

    Parameters
    ----------
    X : array-like of shape (m, n, p), or else array-like or frame of shape (n, p) or (n,)
        Each problem's features, or those that all series share.
    y : array-like of shape (m, n) for a 3-D `X`, or else array-like or frame of shape (n, m)
        Each problem's target, or a column for each series.
    axis : int, optional
        The axis of `y` that has the n rows. `y` may then have any number of others, and results
        have those in place of m. `X` is shared as above, or has the axes of `y` and then p.
    weights : array-like of shape (n,) or of the shape of `y`, optional
        As in `fit`. A frame's columns are matched to those of `y` by name.
    weight_kind, intercept, missing
        As in `fit`. A gap affects only its own fit, unless it is in what all share.
    ridge, full_cov
        As in `fit_rolling`.

    Returns
    -------
    Fits
        A fit for each problem or series. One with too few rows is NaN.

    Warns
    -----
    DroppedColumnsWarning
        Once, if in some fits a feature depends on earlier terms.

    Examples
    --------
    >>> fit_batch([0, 1, 2], [[1, 9], [3, 6], [5, 3]]).params.tolist()
    [[1.0, 2.0], [9.0, -3.0]]
    >>> import numpy as np
    >>> cube = np.arange(24).reshape(2, 3, 4)
    >>> fit_batch([0, 1, 2], cube, axis=1).coef[..., 0].tolist()
    [[4.0, 4.0, 4.0, 4.0], [4.0, 4.0, 4.0, 4.0]]
    """
    refuse_dask(X, y, weights)
    is_stack, drop = is_stacked(X), drops_rows(missing)
    reader = _read_stack if is_stack else _read_series
    slabs, series = None, None
    if axis is None or (axis == 0 and hasattr(y, "columns") and not is_stack):
        stack, schema, series = reader(X, y, _paired(weights, y), drop)
        layout = Layout({"series": np.fromiter(series, object)} if series else {})
    else:
        slabs = Slabs(X, y, _paired(weights, y), axis)
        stack, schema, _ = reader(*slabs.one((0,) * len(slabs.shape)), drop)
        layout = Grid({}, slabs.shape, slabs.axis)
    options = read_options(schema, intercept, weight_kind, ridge, full_cov)
    options = options._replace(usual_count=stack.parts[0].values.shape[1])

    def check(spoiled: NDArray[np.intp]) -> None:
        for index in spoiled.tolist():
            label: Any
            if slabs:
                label = tuple(map(int, np.unravel_index(index, slabs.shape)))
                rows = reader(*slabs.one(label), drop)[0].problem(0)
            else:
                label, rows = series[index] if series else index, stack.problem(index)
            try:
                raise_first_fault(rows)
            except BadValueError as error:
                kind = "problem" if is_stack else "series"
                raise BadValueError(f"In {kind} {label!r}, {error}") from None

    def fit_slab(X: Data, y: Data, weights: Data) -> Array:
        return fit_problems(reader(X, y, weights, drop)[0], options)

    table = slabs.table(options, fit_slab) if slabs else fit_problems(stack, options)
    return finish(table, options, schema, layout, check)


def fit_problems(stack: Stack, options: Options) -> Array:
    """Return the table of a batch. A fit with a bad value is SPOILED."""
    table = options.new_table(stack.n_problems)
    (fit_series if stack.shares_features else fit_stack)(table, options, stack)
    mend_faint(table, options, lambda index: summed(stack.problem(index)))
    return table


def _read_stack(X: Data, y: Data, weights: Data, drop: bool) -> tuple[Stack, Schema, None]:
    shape = np.shape(X)
    if len(shape) > 3:
        raise ValueError(f"`X` has shape {shape}, so `axis` must say which axis has the rows.")
    if np.shape(y) != shape[:2]:
        raise ValueError(
            f"`X` has shape {shape}, so `y` needs shape {shape[:2]}; got {np.shape(y)}."
        )
    stack = new_stack(stacked_parts(X, "X", 1, shape), y, weights, shape, drop)
    return stack, Schema(shape[2], None, (), None), None


def _read_series(
    X: Data, y: Data, weights: Data, drop: bool
) -> tuple[Stack, Schema, list[Any] | None]:
    if getattr(y, "ndim", 2) > 2:
        raise ValueError(f"`y` has shape {y.shape}, so `axis` must say which axis has the rows.")
    (rows, schema), targets = read(X), Table(y, "y", 1)
    if targets.ndim != 2 or targets.n_rows != rows.n_rows:
        raise ValueError(
            f"`X` has {rows.n_rows} rows, so `y` needs shape ({rows.n_rows}, m), with a "
            f"column for each series; got {targets.shape}. For a stack of problems, make `X` 3-D."
        )
    check_indexes({"X": rows.index, "y": targets.index, "weights": pandas_index(weights)})
    shape = (targets.width, rows.n_rows, schema.n_cols)
    if np.ndim(weights) == 2:
        weights = np.transpose(np.asanyarray(weights))
    shared = [
        replace(part, array=np.broadcast_to(part.values, (shape[0], *part.values.shape)))
        for part in rows.in_memory().parts
    ]
    matrix = y if np.ma.isMaskedArray(y) else targets.matrix()
    stack = new_stack(shared, matrix.T, weights, shape, drop)._replace(labels=rows.labels)
    series = getattr(y, "columns", targets.names) if targets.index is not None else targets.names
    return stack, schema, None if series is None else list(series)


def _paired(weights: Data, y: Data) -> Data:
    """Return a frame of weights as a matrix. If `y` is a frame too, its labels must match."""
    if not (hasattr(weights, "columns") or isinstance(weights, dict)):
        return weights
    targets = Table(y, "y", 1)
    table = Table(weights, "weights", 1, targets.names)
    check_indexes({"y": targets.index, "weights": table.index})
    return table.matrix()


def new_stack(X: list[Part], y: Data, weights: Data, shape: tuple[int, ...], drop: bool) -> Stack:
    """Return a stack of `shape`, (m, n, p). `y` and `weights` broadcast to its first two axes."""
    if 0 in shape:
        raise ValueError(
            f"The batch is empty: it has {shape[0]} fit(s) of {shape[1]} x {shape[2]}."
        )
    parts = X + stacked_parts(y, "y", 1 + shape[2], shape[:2])
    if weights is not None:
        if np.shape(weights) not in ((), shape[1:2], shape[:2]):
            raise ValueError(f"`weights` must have shape {shape[1:2]} or that of `y`.")
        parts += stacked_parts(weights, "weights", 0, shape[:2])
    return Stack(parts, shape[2], drop, NATIVE)
