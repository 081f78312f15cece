"""The column of a batch that says when each row was."""

import re
from typing import Any

import narwhals.stable.v2 as nw
import pandas

from ..._engine.rows.parts import Rows
from ..batches import Batch
from ..clock import Length, Stamps, read_stamps
from ..dates import ISO_DATE, ZONE
from .columns import kind_of, read_numbers


def time_values(batch: Batch, name: str) -> Any:
    """Return numbers, dates or the dates that ISO text spells, as `read_times` takes them."""
    series = batch.column(name)
    if (kind := kind_of(series)) == "times":
        return series.to_native()
    if kind == "numbers":
        return read_numbers(series, name)
    return _spelt(series.cast(nw.String).to_list(), name)


def stamps_in(batch: Batch, name: str, length: Length) -> Stamps | None:
    values = time_values(batch, name)
    try:
        return read_stamps(values, Rows([], batch.n_rows, 0, 0), length)
    except ValueError as error:
        raise ValueError(batch.locate(str(error).replace("`times`", f"`{name}`"))) from None


def _spelt(cells: list[Any], name: str) -> Any:
    texts = [cell for cell in cells if isinstance(cell, str)]
    for pattern in map(re.compile, (ISO_DATE, ISO_DATE + ZONE)):
        if all(map(pattern.fullmatch, texts)):
            column = pandas.Series(cells, dtype="string").str.replace(" UTC", "Z")
            times = pandas.to_datetime(column, format="ISO8601", utc=True, errors="coerce")
            return times.dt.tz_localize(None).to_numpy()
    raise ValueError(
        f"`{name}` must hold numbers, or dates like 2024-01-31 or 2024-01-31 09:30:00 that all "
        "have a time zone or all have none."
    )
