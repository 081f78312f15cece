"""Totals in a formula's running design, whose columns grow as new levels appear."""

import numpy as np

from .._engine.driver import extended, regress_summary
from .._engine.moments.algebra import merged, selected
from .._engine.moments.linear_maps import transformed
from .._engine.moments.summary import Summary, new_summary
from .._engine.rows.block import N_MISSING
from .._engine.rows.faults import BadValueError
from .._inputs.formula.dataset import Dataset
from .._inputs.formula.design import Design
from .._inputs.formula.values import Values
from .._inputs.schema import Schema
from .totals import Totals


def add_dataset(totals: Totals | None, dataset: Dataset) -> Totals | None:
    """Return `totals` with every row of a dataset added, in one pass."""
    return dataset.fold(add_values, merge_levels, totals)


def merge_levels(first: Totals, second: Totals) -> Totals:
    """Return the totals of the rows of both, with the levels of both."""
    ours, theirs = design_of(first.schema), design_of(second.schema)
    if ours.formula.dot != theirs.formula.dot:
        raise ValueError(
            f"Cannot merge: `.` stands for {list(ours.formula.dot)} here but for "
            f"{list(theirs.formula.dot)} in `other`. Name the columns in the formula."
        )
    if ours.formula.learned != theirs.formula.learned:
        raise ValueError(
            "Cannot merge: one was saved by a release that took a spline's knots in the order "
            "given, so their columns differ. Add the other's rows with `update`."
        )
    design = ours.merged(theirs)
    summary, schema = moved(first, design)
    return Totals(merged(summary, moved(second, design).summary), schema)


def finished(totals: Totals) -> Totals:
    """Return the totals in the final design."""
    return moved(totals, design_of(totals.schema).final)


def with_baselines_dropped(summary: Summary, design: Design) -> Summary:
    """Return a final summary in which chosen baselines are zero if their blocks have one to spare.

    A fit drops the last of some dependent columns. This makes it drop the baseline instead.
    """
    spare: list[int] = []
    for order, is_baseline in design.baselines_last():
        reordered = selected(summary, order + 1, range(summary.n_terms, summary.size))
        kept = regress_summary(reordered, design.formula.intercept, with_sse=False).kept[1:]
        spare.extend(order[is_baseline & ~kept])
    if not spare:
        return summary
    columns = np.eye(summary.n_terms)[1:]
    columns[spare] = 0
    zeroed = transformed(summary, columns)
    zeroed.exponent[:] = summary.exponent  # in which robust errors read the rows again
    return zeroed


def design_of(schema: Schema) -> Design:
    assert schema.design is not None
    return schema.design


def _empty(design: Design) -> Totals:
    schema = Schema.of_design(design)
    return Totals(new_summary(1 + schema.n_cols, 1 + schema.n_cols + schema.n_targets), schema)


def add_values(totals: Totals | None, values: Values) -> Totals:
    known = design_of(totals.schema) if totals else Design(values.formula, {})
    if (design := known.grown(values)) is None:  # no row is complete
        dropped, schema = _empty(known)
        dropped.tally[N_MISSING] = values.batch.n_rows
        return Totals(merged(totals.summary, dropped) if totals else dropped, schema)
    summary, schema = moved(totals, design) if totals else _empty(design)
    try:
        return Totals(extended(summary, design.rows(values), with_sse=True), schema)
    except BadValueError as error:
        raise ValueError(values.batch.locate(str(error))) from None


def moved(totals: Totals, design: Design) -> Totals:
    """Return the totals in another design, which has all their levels."""
    if (old := design_of(totals.schema)) is design:
        return totals
    return Totals(transformed(totals.summary, old.conversion(design)), Schema.of_design(design))
