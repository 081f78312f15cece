"""`fit_groups`: one regression for each key."""

from typing import Literal

from .._engine.many.grouped import fill_groups
from .._engine.many.outcomes import Options
from .._engine.memory import Array
from .._engine.rows.codes import narrowed, sorted_rows
from .._engine.rows.parts import Rows
from .._inputs.keys import Keys
from .._inputs.options import drops_rows
from .._inputs.schema import Schema
from .._inputs.table import Data
from .._results.layouts import Grouped
from .._results.many_fits import Fits
from .faint_fits import are_faint, mend_faint, summed
from .many import checker, fill_each_target, finish, read_groups, read_options, read_rows


def fit_groups(
    X: Data,
    y: Data,
    groups: Data,
    *,
    weights: Data = None,
    weight_kind: Literal["precision", "frequency"] = "precision",
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
    ridge: float = 0.0,
) -> Fits:
    """Fit `y` on `X` within each group of rows.

    Parameters
    ----------
    X, y, weights, weight_kind, intercept, missing
        As in `fit`, except that each of several targets has its own missing values.
    groups : array-like of shape (n,), or a frame, dict or list of such columns
        Each row's key: integers, strings, dates or categories, in any order. A missing key is a
        missing value.
    ridge : float
        The penalty of `Ridge`, for each fit. One row is then enough, and there are no errors.

    Returns
    -------
    Fits
        A fit for each key that occurs, sorted as in `Fits.keys`. One with too few rows is NaN.

    Warns
    -----
    DroppedColumnsWarning
        Once, if in some groups a feature depends on earlier terms.

    Examples
    --------
    >>> trends = fit_groups([1, 1, 2, 2, 3, 3], [5, 9, 7, 8, 9, 7], ["up", "down"] * 3)
    >>> trends.keys.tolist(), trends.coef.tolist()
    (['down', 'up'], [[-1.0], [2.0]])
    """
    drop = drops_rows(missing)
    rows, schema = read_rows(X, y, weights, drop)
    keys = read_groups(groups, rows, drop)
    options = read_options(schema, intercept, weight_kind, ridge, True)
    layout = Grouped(keys.by_name(), narrowed(keys.codes, keys.n_levels), rows.index)
    return fits_by_group(rows, schema, options, keys, layout)


def fits_by_group(
    rows: Rows, schema: Schema, options: Options, keys: Keys, layout: Grouped
) -> Fits:
    table = options.new_table(*schema.target_shape, keys.n_levels)

    def fill(out: Array, one: Rows) -> None:
        fill_groups(out, options, one, keys.codes)
        if options.ridge and are_faint(out, options).any():
            (order, edges), one = sorted_rows(keys.codes, keys.n_levels), one.in_memory()
            mend_faint(out, options, lambda g: summed(one.take(order[edges[g] : edges[g + 1]])))

    fill_each_target(table, fill, rows)
    return finish(table, options, schema, layout, checker(rows))
