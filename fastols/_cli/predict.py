"""``fastols predict``."""

import contextlib
import os
import sys
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .._fits.files import replacing
from .._fits.formula_totals import design_of
from .._inputs.batches import Batch, Wanted, open_batches
from .._inputs.formula.dataset import columns_to_read
from .reading import watched
from .update import load_model

# A spreadsheet would run a cell that starts like this, unless it is a number.
_LIKE_A_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def run(model: str, data: str, output: str | None, keep: list[str], **options: Any) -> None:
    fit = load_model(model).fit()
    design = design_of(fit._schema)
    if (
        output
        and os.path.exists(output)
        and any(os.path.exists(path) and os.path.samefile(output, path) for path in (model, data))
    ):
        raise ValueError(f"{output!r} is one of the inputs. Choose another name for the output.")
    keep, titles = list(dict.fromkeys(keep)), [f"predicted_{name}" for name in fit.target_names]
    wanted = columns_to_read(design.formula.feature_uses, design, None, keep)
    with (
        watched(data) as path,
        replacing(output) if output else contextlib.nullcontext(sys.stdout.buffer) as file,
    ):
        batches = open_batches(path, wanted.columns, options)
        if not wanted.columns:  # a constant model must still count the rows
            wanted = Wanted(batches.columns[:1], labels=batches.columns[:1])

        def write(is_started: bool | None, batch: Batch) -> bool:
            frame = batch.to_arrow()
            predictions = fit.predict(frame).reshape(batch.n_rows, -1).T
            if not is_started:  # only now, so that a mistake leaves nothing but its message
                _write_rows(file, [pa.array([title]) for title in keep + titles])
            _write_rows(file, [*(frame[name] for name in keep), *map(pa.array, predictions)])
            return True

        if not batches.fold(wanted, write, max):
            _write_rows(file, [pa.array([title]) for title in keep + titles])


def _write_rows(file: BinaryIO, columns: list[Any]) -> None:
    table = pa.table(list(map(_inert, columns)), names=list(map(str, range(len(columns)))))
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def _inert(column: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if not (pa.types.is_string(column.type) or pa.types.is_dictionary(column.type)):
        return column
    text = column.cast(pa.string())
    is_number = pc.match_substring_regex(text, _NUMBER)
    is_active = pc.and_not(pc.match_substring_regex(text, _LIKE_A_FORMULA), is_number)
    return pc.if_else(is_active, pc.binary_join_element_wise("'", text, ""), text)
