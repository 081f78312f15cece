"""The column of a batch that says when each row was."""

import datetime
import re
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas

from ..._engine.rows.parts import Rows
from ..batches import Batch
from ..calendars import months_in
from ..clock import Length, Stamps, read_stamps
from ..dates import ISO_DATE, ZONE
from .columns import kind_of, read_numbers


def time_values(batch: Batch, name: str, keeps_offsets: bool) -> Any:
    """Return numbers, dates or the dates that ISO text spells, as `read_times` takes them.

    Text is taken in UTC, which is quicker, unless a calendar needs its offsets.
    """
    series, written = batch.column(name), batch.column(name, "text")
    if (kind := kind_of(series)) == "numbers":
        return read_numbers(series, name)
    times = series.to_native() if kind == "times" else _spelt(_texts(series), name)
    if keeps_offsets and kind_of(written) != "times" and not pandas.isna(np.asarray(times)).any():
        texts = [text.strip().replace(" UTC", "Z") for text in _texts(written)]
        if texts and re.fullmatch(ISO_DATE + ZONE, texts[0]):
            return np.array(list(map(datetime.datetime.fromisoformat, texts)))
    return times


def stamps_in(batch: Batch, name: str, length: Length) -> Stamps | None:
    values = time_values(batch, name, months_in(length) > 0)
    try:
        return read_stamps(values, Rows([], batch.n_rows, 0, 0), length)
    except ValueError as error:
        raise ValueError(batch.locate(str(error).replace("`times`", f"`{name}`"))) from None


def _texts(series: Any) -> list[Any]:
    cells = zip(series.cast(nw.String).to_list(), series.is_null().to_list(), strict=True)
    return [None if is_null else text for text, is_null in cells]  # pandas 2 spells its nulls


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
