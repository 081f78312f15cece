"""`fit_rolling`: one regression for each row, over the window that ends there."""

from typing import Any, Literal

import numpy as np

from .._engine.many.outcomes import Options
from .._engine.many.windows import Frames, fill_rolling, fill_together, find_starts
from .._engine.memory import Array
from .._engine.rows.codes import Codes, sorted_rows
from .._engine.rows.parts import Rows
from .._inputs.options import counts_repeats, drops_rows, plain_number, whole_number
from .._inputs.table import Data
from .._inputs.times import Times, is_duration, positive, read_times
from .._results.layouts import Rolled
from .._results.many_fits import Fits
from .many import checker, finish, for_each_target, read_groups, read_rows

_FEWEST_TOGETHER = 5  # targets, which repay a pass over X alone


def fit_rolling(
    X: Data,
    y: Data,
    window: Any = None,
    *,
    times: Data = None,
    halflife: Any = None,
    min_rows: int | None = None,
    groups: Data = None,
    weights: Data = None,
    weight_kind: Literal["precision", "frequency"] = "precision",
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
) -> Fits:
    """Fit `y` on `X` over a window that ends at each row.

    Parameters
    ----------
    X, y, weights, weight_kind, intercept, missing
        As in `fit`, except that each of several targets has its own missing values. A dropped row
        keeps its slot in the window.
    window : int, str, timedelta or None
        A number of rows or, with `times`, a length of time such as "30d". The window of time t is
        then (t - window, t]. None is every row so far.
    times : array-like of shape (n,), optional
        Dates or numbers, in order within each group. Rows at the same time share one window. For
        a length of time, the default is the pandas index of `X`.
    halflife : float, str or timedelta, optional
        In place of a window, the rows or the time in which a row's weight, and its part in `nobs`,
        fall by half.
    min_rows : int, optional
        The usable rows that a fit needs, or it is NaN. The default is a whole window of rows, and
        otherwise one row for each of `params`, which is always the least.
    groups : array-like, optional
        Keys, as in `fit_groups`. A window holds only rows with one key, wherever they lie.

    Returns
    -------
    Fits
        A fit for each row, in the input's order.

    Warns
    -----
    DroppedColumnsWarning
        Once, if in some windows a feature depends on earlier terms.

    Examples
    --------
    >>> fit_rolling([1, 2, 3, 4], [1, 3, 6, 10], 2).coef.tolist()
    [[nan], [2.0], [3.0], [4.0]]
    """
    if window is not None and halflife is not None:
        raise ValueError("Give `window` or `halflife`, but not both.")
    drop = drops_rows(missing)
    rows, schema = read_rows(X, y, weights, drop)
    if times is None and (is_duration(window) or is_duration(halflife)):
        if getattr(getattr(rows.index, "dtype", None), "kind", "") not in ("m", "M"):
            raise ValueError("A length of time needs `times`, with a date for each row.")
        times = rows.index
    window, halflife = plain_number(window), plain_number(halflife)
    length = 0 if window is None or times is not None else whole_number(window, "window", 1)
    min_rows = length if min_rows is None else whole_number(min_rows, "min_rows", 1)
    least = max(min_rows, schema.n_cols + bool(intercept))
    if 0 < length < least:
        raise ValueError(
            f"A window of {length} row(s) can never have the {least} that a fit needs."
        )
    options = Options(rows.n_terms, bool(intercept), counts_repeats(weight_kind), min_rows, length)

    clock = None if times is None else read_times(times, rows)
    order, firsts = None, None
    if groups is not None:
        keys = read_groups(groups, rows, drop)
        order, edges = sorted_rows(keys.codes, keys.n_levels)
        firsts = edges[:-1].repeat(np.diff(edges))
        clock = clock and clock._replace(values=clock.values[order])
    elif clock or halflife is not None:
        firsts = np.zeros(rows.n_rows, np.int64)
    labels = {} if rows.index is None else {"": rows.index}
    if firsts is None:
        layout = Rolled(labels, rows.n_rows)
        frames = Frames(min(length or rows.n_rows, rows.n_rows))
    else:
        layout = _layout(labels, rows.n_rows, order, firsts, clock)
        frames = _frames(window, halflife, firsts, clock)

    def fill(table: Array, rows: Rows) -> None:
        fill_rolling(table, options, rows if order is None else rows.take(order), frames)

    # A row without a key gets the last column, which no window fills.
    n_fits = rows.n_rows if order is None or len(order) == rows.n_rows else len(order) + 1
    if rows.size - rows.n_terms >= _FEWEST_TOGETHER and halflife is None:
        table = options.new_table(*schema.target_shape, n_fits)
        shared = fill_together(table, options, rows if order is None else rows.take(order), frames)
    else:
        table, shared = for_each_target(fill, options, rows, schema, n_fits), None
    if order is not None and len(order) < rows.n_rows:
        options.write_empty(table[..., -1])
    return finish(table, options, schema, layout, checker(rows), shared)


def _frames(window: Any, halflife: Any, firsts: Codes, clock: Times | None) -> Frames:
    """Return the windows of rows that are sorted by group, given the first row of each one's."""
    places = np.arange(len(firsts))
    if halflife is not None:
        ticks = clock.values if clock else places
        length = clock.length(halflife, "halflife") if clock else positive(halflife, "halflife")
        return Frames(0, firsts, ticks, float(length))
    if window is None:
        return Frames(0, firsts)
    if not clock:
        return Frames(0, np.maximum(firsts, places + 1 - min(window, len(firsts))))
    starts = firsts.copy()
    find_starts(starts, *clock.ordinals(clock.length(window, "window")), len(starts))
    return Frames(0, starts)


def _layout(
    labels: dict[str, Any], n_rows: int, order: Codes | None, firsts: Codes, clock: Times | None
) -> Rolled:
    """Check that times never fall within a group, and number the steps."""
    is_new = np.ones(len(firsts), bool)
    if clock:
        follows = firsts[1:] == firsts[:-1]
        before, after = clock.values[:-1], clock.values[1:]
        if (falls := follows & (after < before)).any():
            place = int(falls.argmax()) + 1
            row, within = (place, "") if order is None else (order[place], " in its group")
            raise ValueError(
                f"`times` must be in order, but row {row} is earlier than the one before "
                f"it{within}. Sort the rows by time first."
            )
        is_new[1:] = ~follows | (after > before)
    if order is None and is_new.all():
        return Rolled(labels, n_rows)
    sorted_steps, beginnings = is_new.cumsum() - 1, np.flatnonzero(is_new)
    steps = np.full(n_rows, -1)
    steps[slice(None) if order is None else order] = sorted_steps
    ends = np.append(beginnings[1:] - 1, [len(firsts) - 1, len(firsts)])
    return Rolled(labels, n_rows, steps, ends, np.append(sorted_steps[firsts[beginnings]], 0))
