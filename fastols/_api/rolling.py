"""`fit_rolling`: one regression for each row, over the window that ends there."""

from typing import Any, Literal

import numpy as np

from .._engine.many.outcomes import Options
from .._engine.many.windows import Frames, fill_together
from .._engine.rows.codes import Codes, sorted_rows
from .._engine.rows.parts import Rows
from .._inputs.keys import Keys
from .._inputs.options import drops_rows, whole_number
from .._inputs.schema import Schema
from .._inputs.table import Data
from .._results.layouts import Rolled
from .._results.many_fits import Fits
from .faint_fits import are_faint, fill_windows
from .many import checker, fill_each_target, finish, read_groups, read_options, read_rows
from .slides import Rolling, Slide, first_rows
from .stepped import fit_steps

_FEWEST_TOGETHER = 5  # targets, which repay a pass over X alone


def fit_rolling(
    X: Data,
    y: Data,
    window: Any = None,
    *,
    times: Data = None,
    step: Any = None,
    halflife: Any = None,
    min_rows: int | None = None,
    groups: Data = None,
    weights: Data = None,
    weight_kind: Literal["precision", "frequency"] = "precision",
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
    ridge: float = 0.0,
    full_cov: bool = False,
) -> Fits:
    """Fit `y` on `X` over a window that ends at each row.

    Parameters
    ----------
    X, y, weights, weight_kind, intercept, missing
        As in `fit`, except that each of several targets has its own missing values. A dropped row
        keeps its slot in the window.
    window : int, str, timedelta or None
        A number of rows or, with `times`, a length of time such as "30d" or "12mo". The window of
        time t is then (t - window, t]. None is every row so far.
    times : array-like of shape (n,), optional
        Dates or numbers, in order within each group. Rows at the same time share one window. For
        a length of time, the default is the pandas index of `X`.
    step : int, str, timedelta or None
        Fit only at the last row of each period of time, such as "1mo" or "1w", and then a number
        for `window` counts rows. Or, as in pandas, at the first row and every so many after it.
    halflife : float, str or timedelta, optional
        In place of a window, the rows or the time in which a row's weight, and its part in `nobs`,
        fall by half.
    min_rows : int, optional
        The usable rows that a fit needs, or it is NaN. The default is a whole window of rows, and
        otherwise one row for each of `params`, which is always the least.
    groups : array-like, optional
        Keys, as in `fit_groups`. A window holds only rows with one key, wherever they lie.
    ridge : float
        The penalty of `Ridge`, for each fit. One row is then enough, and there are no errors.
    full_cov : bool
        Keep each fit's whole covariance, which `Fits.t_test` needs for several params at once.
        That takes p² / 2 more numbers a fit. With `step` it is always kept.

    Returns
    -------
    Fits
        A fit for each row, in the input's order. With `step`, by group and then by time.

    Warns
    -----
    DroppedColumnsWarning
        Once, if in some windows a feature depends on earlier terms.

    Examples
    --------
    >>> fit_rolling([1, 2, 3, 4], [1, 3, 6, 10], 2).coef.tolist()
    [[nan], [2.0], [3.0], [4.0]]
    """
    drop = drops_rows(missing)
    rows, schema = read_rows(X, y, weights, drop)
    options = read_options(schema, intercept, weight_kind, ridge, full_cov or step is not None)
    keys = None if groups is None else read_groups(groups, rows, drop)
    return rolling_fits(
        rows, schema, options, keys, Rolling(window, times, step, halflife, min_rows)
    )


def rolling_fits(
    rows: Rows, schema: Schema, options: Options, keys: Keys | None, rolling: Rolling
) -> Fits:
    slide = Slide.of(rolling, rows)
    length, min_rows = slide.length, rolling.min_rows
    min_rows = length if min_rows is None else whole_number(min_rows, "min_rows", 1)
    options = options._replace(min_rows=min_rows, usual_count=length)
    if 0 < length < options.fewest_rows:
        raise ValueError(
            f"A window of {length} row(s) can never have the {options.fewest_rows} that a fit "
            f"needs.{' With `ridge`, fewer will do.' * (min_rows <= length)}"
        )
    if slide.step is not None:
        table, stepped = fit_steps(rows, schema, options, keys, slide)
        return finish(table, options, schema, stepped, checker(rows))

    labels = {} if rows.index is None else {"": rows.index}
    order, some, n_fits = None, rows, rows.n_rows
    if keys or slide.clock or slide.halflife is not None:
        edges = np.array([0, rows.n_rows])
        if keys:
            order, edges = sorted_rows(keys.codes, keys.n_levels)
            some, slide = rows.take(order), slide.on(order)
            n_fits = min(len(order) + 1, n_fits)  # rows without a key get a column of NaN
        firsts = first_rows(edges)
        layout = _layout(labels, rows.n_rows, order, firsts, slide.beginnings(edges, order))
        frames = slide.frames(firsts)
    else:
        layout, frames = Rolled(labels, n_fits), Frames(min(length or n_fits, n_fits))

    table, shared = options.new_table(*schema.target_shape, n_fits), None
    if schema.n_targets >= _FEWEST_TOGETHER and slide.halflife is None and not options.keeps_factor:
        shared = fill_together(table, options, some, frames)
        if options.ridge and any(are_faint(part, options).any() for part in (table, shared)):
            table, shared = options.new_table(*schema.target_shape, n_fits), None
    if shared is None:
        fill_each_target(table, lambda out, one: fill_windows(out, options, one, frames), some)
    if some.n_rows < rows.n_rows:
        options.write_empty(table[..., -1])
    return finish(table, options, schema, layout, checker(rows), shared)


def _layout(
    labels: dict[str, Any], n_rows: int, order: Codes | None, firsts: Codes, is_new: Any
) -> Rolled:
    """Return the layout of rows that are sorted by group, given which begin a new time."""
    if order is None and is_new.all():
        return Rolled(labels, n_rows)
    sorted_steps, beginnings = is_new.cumsum() - 1, np.flatnonzero(is_new)
    steps = np.full(n_rows, -1)
    steps[slice(None) if order is None else order] = sorted_steps
    ends = np.append(beginnings[1:] - 1, [len(firsts) - 1, len(firsts)])
    return Rolled(labels, n_rows, steps, ends, np.append(sorted_steps[firsts[beginnings]], 0))
