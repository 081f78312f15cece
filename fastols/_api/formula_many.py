"""`fit_formula` by group or over windows: many fits that all have the same columns."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.many.group_summaries import fill_from_summaries
from .._engine.memory import Array
from .._engine.moments.algebra import selected
from .._engine.moments.summary import Summary
from .._engine.rows.block import N_ROWS
from .._engine.rows.codes import narrowed
from .._engine.rows.faults import NoRowsError
from .._engine.rows.formats import Role
from .._engine.rows.parts import Part, Rows
from .._inputs.batches import is_frame
from .._inputs.formula.dataset import Dataset, no_rows
from .._inputs.formula.design import Design
from .._inputs.formula.time_column import time_values
from .._inputs.formula.values import Values
from .._inputs.keys import crossed
from .._inputs.schema import Schema
from .._inputs.table import Data, pandas_index
from .._results.layouts import Grouped
from .._results.many_fits import Fits
from .._results.request import Request
from .faint_fits import mend_faint
from .group_sums import sum_groups
from .groups import fits_by_group
from .many import finish, read_groups, read_options
from .rolling import rolling_fits
from .slides import Rolling

_NO_CODES = np.empty(0, np.int8)
_NO_ROWS = "No rows are left to fit: each has a missing value or zero weight."


def fit_many(
    formula: str,
    data: Data,
    by: Data,
    rolling: Rolling,
    weight_kind: str,
    ridge: Any,
    request: Request | None,
    reading: Mapping[str, Any],
) -> Fits:
    """Take the arguments of `fit_formula`. `reading` has those that go to `Dataset`."""
    names = _names(by)
    _check(data, by is not None and not names, rolling, request)
    timed = rolling.times if isinstance(rolling.times, str) else None
    dataset = Dataset(formula, data, keys=names, times=timed, is_panel=by is not None, **reading)
    full_cov = rolling.full_cov or rolling.step is not None or not rolling.is_given
    if not is_frame(data):
        design, groups, _ = sum_groups(dataset, names)
        if not groups.summaries[:, N_ROWS].any():
            raise NoRowsError(_NO_ROWS)
        schema = Schema.of_design(design)
        options = read_options(schema, design.formula.intercept, weight_kind, ridge, full_cov)
        table = options.new_table(*schema.target_shape, len(groups.summaries))
        fill_from_summaries(table, options, groups.summaries, options.n_terms + schema.n_targets)
        for target in range(schema.n_targets):
            own = functools.partial(_of_target, groups.summaries, schema, target)
            mend_faint(table[:, target] if table.ndim == 3 else table, options, own)
        layout = Grouped(dict(zip(names, groups.levels, strict=True)), _NO_CODES, None, names)
        return finish(table, options, schema, layout, lambda spoiled: None)

    values = dataset.values()
    design, rows = _all_rows(values)
    if pandas_index(data) is not None:  # of which `where` may have chosen some
        rows.index = next(iter(values.batch.columns.values())).to_native().index
    schema = Schema.of_design(design)
    options = read_options(schema, design.formula.intercept, weight_kind, ridge, full_cov)
    keys = crossed(values.keys(names)) if names else None
    if by is not None and not names:
        keys = read_groups(by, rows, reading["drop"], "by")
    if rolling.is_given or keys is None:
        times = time_values(values.batch, timed, rolling.needs_calendar) if timed else rolling.times
        return rolling_fits(rows, schema, options, keys, rolling._replace(times=times))
    codes = _NO_CODES if names else narrowed(keys.codes, keys.n_levels)
    layout = Grouped(keys.by_name(), codes, None if names else rows.index, names)
    if not (fits := fits_by_group(rows, schema, options, keys, layout)).nobs.any():
        raise NoRowsError(_NO_ROWS)
    return fits


def _of_target(summaries: Array, schema: Schema, target: int, group: int) -> Summary:
    n_terms = 1 + schema.n_cols
    summary = Summary(summaries[group], n_terms, n_terms + schema.n_targets)
    return selected(summary, range(1, n_terms), [n_terms + target])


def _names(by: Data) -> tuple[str, ...]:
    """Return the columns that `by` names, which are none if it holds the keys themselves."""
    given = [by] if isinstance(by, str) else by
    if not (isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)):
        return ()
    if not given:
        raise ValueError("`by` has no columns. Name one, or leave it out for a single fit.")
    return tuple(dict.fromkeys(given))


def _check(data: Data, has_own_keys: bool, rolling: Rolling, request: Request | None) -> None:
    if rolling.times is not None and not rolling.is_given:
        raise ValueError(
            "With `by`, `times` is for rolling fits, since groups have classical errors only. "
            "Give a `window`, or leave `times` out."
        )
    if request:
        raise ValueError(
            "Fits by group or over windows have classical errors only. Leave out `cov`, `cluster` "
            "and `lags`, or fit each group's rows alone."
        )
    if rolling.is_given and not is_frame(data):
        raise TypeError(
            "Rolling fits need their rows in memory. Read, collect or compute `data` first, or "
            "stream it through `Moments(window=)`."
        )
    if has_own_keys and not is_frame(data):
        raise ValueError("For data that is read in batches, `by` must name columns.")


def _all_rows(values: Values) -> tuple[Design, Rows]:
    if not values.batch.n_rows:
        raise no_rows()
    if (running := Design(values.formula, {}).grown(values)) is None:
        raise NoRowsError(_NO_ROWS)
    rows = running.final.rows(values)
    if len(values.targets) > 1 and not values.kept.all():  # a gap in one drops the row for all
        shape = rows.n_rows, len(values.targets)
        gaps = np.broadcast_to(~values.kept[:, None], shape)
        rows = rows.with_part(Part(gaps, rows.n_terms, shape[1], Role.MASK))
    return running.final, rows
