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
from .._inputs.options import NATIVE, counts_repeats, drops_rows
from .._inputs.problem import read
from .._inputs.schema import Schema
from .._inputs.table import Data, Table, check_indexes, pandas_index
from .._results.layouts import Layout
from .._results.many_fits import Fits
from .many import finish, refuse_dask


def fit_batch(
    X: Data,
    y: Data,
    *,
    weights: Data = None,
    weight_kind: Literal["precision", "frequency"] = "precision",
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
) -> Fits:
    """Fit m separate problems, or one `X` against m series.

    Parameters
    ----------
    X : array-like of shape (m, n, p), or else array-like or frame of shape (n, p) or (n,)
        Each problem's features, or those that all series share.
    y : array-like of shape (m, n) for a 3-D `X`, or else array-like or frame of shape (n, m)
        Each problem's target, or a column for each series.
    weights : array-like of shape (n,) or of the shape of `y`, optional
        As in `fit`. A frame's columns are matched to those of `y` by name.
    weight_kind, intercept, missing
        As in `fit`. A gap affects only its own fit, unless it is in what all share.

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
    """
    refuse_dask(X, y, weights)
    is_stack = not isinstance(X, dict) and np.ndim(X) == 3
    reader = _read_stack if is_stack else _read_series
    stack, schema, series = reader(X, y, _paired(weights, y), drops_rows(missing))
    n_rows = stack.problem(0).n_rows
    options = Options(1 + schema.n_cols, bool(intercept), counts_repeats(weight_kind), 0, n_rows)

    def check(spoiled: NDArray[np.intp]) -> None:
        for index in spoiled.tolist():
            try:
                raise_first_fault(stack.problem(index))
            except BadValueError as error:
                kind = "problem" if is_stack else "series"
                label = series[index] if series else index
                raise BadValueError(f"In {kind} {label!r}, {error}") from None

    layout = Layout({"series": np.fromiter(series, object)} if series else {})
    return finish(fit_problems(stack, options), options, schema, layout, check)


def fit_problems(stack: Stack, options: Options) -> Array:
    """Return the table of a batch. A fit with a bad value is SPOILED."""
    table = options.new_table(stack.n_problems)
    (fit_series if stack.shares_features else fit_stack)(table, options, stack)
    return table


def _read_stack(X: Data, y: Data, weights: Data, drop: bool) -> tuple[Stack, Schema, None]:
    shape = np.shape(X)
    if np.shape(y) != shape[:2]:
        raise ValueError(
            f"`X` has shape {shape}, so `y` needs shape {shape[:2]}; got {np.shape(y)}."
        )
    stack = new_stack(stacked_parts(X, "X", 1, shape), y, weights, shape, drop)
    return stack, Schema(shape[2], None, (), None), None


def _read_series(
    X: Data, y: Data, weights: Data, drop: bool
) -> tuple[Stack, Schema, list[Any] | None]:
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
