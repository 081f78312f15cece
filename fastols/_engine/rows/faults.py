"""Name the cell that spoiled a result. Kernels only notice that there is one."""

from collections.abc import Sequence

import numpy as np

from .parts import Rows

TOO_FAR_APART = "The values and weights together span more than float64 can hold. Rescale them."

BEYOND_RANGE = (
    "A coefficient is beyond the range of float64 (1e-308 to 1e308), because the features and the "
    "target differ too much in magnitude. Change the units of one of them."
)


class BadValueError(ValueError):
    """The input holds a NaN, an infinity or a negative weight."""


class NoRowsError(ValueError):
    """Every row was dropped or has zero weight."""


def raise_first_fault(rows: Rows) -> None:
    """Raise for the first NaN, infinity or negative weight, if there is one."""
    for start, batch in rows.batches():
        bad = ~np.isfinite(batch)
        if not rows.is_rooted:
            bad[:, 0] |= batch[:, 0] < 0
        if rows.drop:
            bad[np.isnan(batch).any(axis=1)] = False
        if bad.any():
            row, column = divmod(int(bad.argmax()), rows.size)
            raise BadValueError(_message(rows, start + row, column, float(batch[row, column])))


def _message(rows: Rows, row: int, column: int, value: float) -> str:
    labels = rows.labels
    if column == 0:
        argument, place = labels.weights, ""
    elif column < rows.n_terms:
        argument, place = labels.X, _column(column - 1, rows.n_terms - 1, labels.features)
    else:
        argument = labels.y
        place = _column(column - rows.n_terms, rows.size - rows.n_terms, labels.targets)
    if np.isnan(value):
        found, remedy = "NaN (a missing value)", labels.gap_remedy
    elif np.isinf(value):
        found, remedy = str(value), "Every value must be finite."
    else:
        found, remedy = f"the negative weight {value:g}", "Weights must be zero or positive."
    return f"`{argument}` has {found} at row {row}{place}. {remedy}"


def _column(index: int, count: int, names: Sequence[str] | None) -> str:
    if names is not None:
        return f", column {names[index]!r}" if names else ""
    return f", column {index}" if count > 1 else ""


def none_left(n_missing: float) -> NoRowsError:
    """Return the error for batches in which no row was usable."""
    return NoRowsError(
        f"No rows are left to fit: {n_missing:,.0f} have a missing value, and any others have zero "
        "weight."
    )


def no_usable_rows(rows: Rows, n_missing: float = 0) -> NoRowsError:
    """Return the error for no rows, or for rows that are all dropped or of zero weight."""
    if rows.n_rows == 0:
        return NoRowsError(
            f"`{rows.labels.X}` is empty: it has 0 sample(s) (shape={0, rows.n_terms - 1}) while a "
            "minimum of 1 is required."
        )
    if n_missing == rows.n_rows:
        return NoRowsError(
            f"No rows are left to fit: each of the {rows.n_rows} has a missing value."
        )
    return NoRowsError(
        f"`{rows.labels.weights}` is zero for every usable row. At least one weight must be "
        "positive."
    )
