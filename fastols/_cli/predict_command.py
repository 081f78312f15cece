"""``fastols predict``."""

import contextlib
import os
import sys
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .._api.atomic import replacing
from .._api.formula_totals import design_of
from .._inputs.batches import Batch, Wanted
from .._inputs.files.archives import UNPACKERS
from .._inputs.files.paths import find_files, format_of
from .._inputs.formula.condition import fold_selected, open_selected
from .._inputs.formula.dataset import readings_of
from .._inputs.formula.levels import NUMERAL
from .._inputs.readings import Reading, other_reading
from .reading import watched
from .update_command import load_model

# A spreadsheet would run a cell that starts like this, unless it is a number.
_LIKE_A_FORMULA = r"^[=+\-@\t\r]"


def run(
    model: str,
    data: str,
    output: str | None,
    keep: list[str],
    where: str | None,
    interval: Any,
    alpha: float,
    unseen: Any,
    **options: Any,
) -> None:
    moments = load_model(model)
    fit = moments.fit()
    if output in ("-", "/dev/stdout"):
        output = None
    if output:
        _check_output(output, [model, *find_files(data).paths])
    design = design_of(fit._schema)
    keep = list(dict.fromkeys(keep))
    kinds = ("predicted", "lower", "upper") if interval else ("predicted",)
    predicted = [f"{kind}_{name}" for name in fit.target_names for kind in kinds]
    titles = [pa.array([title]) for title in keep + predicted]
    readings = readings_of(design.formula, design.formula.feature_uses, design)
    copies = {other_reading(name, "text"): Reading(name, {"text"}) for name in keep}
    saved = moments.__getstate__()["formula"]
    options["na"] += saved["na"]
    options["keep_default_na"] &= saved["keep_default_na"]
    with (
        watched(data) as path,
        replacing(output) if output else contextlib.nullcontext(sys.stdout.buffer) as file,
    ):
        batches, condition = open_selected(path, [*readings, *keep], options, where, {})
        weights = design.formula.weights
        if interval == "prediction" and weights and weights in batches.columns:
            readings.setdefault(weights, Reading(weights, {"numbers"}))
        # A constant model must still count the rows.
        wanted = Wanted(readings | copies or {"": Reading(batches.columns[0], {"text"})})

        def write(is_started: bool | None, batch: Batch) -> bool:
            frame = batch.to_arrow()
            numbers = fit.predict(frame, unseen=unseen)[..., None]
            if interval:
                limits = fit.predict_interval(frame, alpha, kind=interval, unseen=unseen)
                numbers = np.concatenate([numbers, limits], axis=-1)
            kept = [_as_text(frame[title], own.name) for title, own in copies.items()]
            if not is_started:  # only now, so that a mistake leaves nothing but its message
                _write_rows(file, titles)
            _write_rows(file, [*kept, *map(pa.array, numbers.reshape(batch.n_rows, -1).T)])
            return True

        if not fold_selected(batches, wanted, condition, write, max):
            _write_rows(file, titles)


def _check_output(path: str, inputs: list[str]) -> None:
    if format_of(path) != "text" or path.lower().endswith(tuple(UNPACKERS)):
        raise ValueError(
            f"Predictions are written as plain CSV, which {path!r} would not be taken for."
        )
    if os.path.exists(path) and any(os.path.samefile(path, other) for other in inputs):
        raise ValueError(f"{path!r} is one of the inputs. Choose another name for the output.")


def _as_text(column: Any, name: str) -> Any:
    try:
        text = column.cast(pa.string())
        if column.type not in (pa.float32(), pa.float64()):
            return text
        # Stata and pandas hold long identifiers as floats, which Arrow would give an exponent.
        whole = column.cast(pa.int64(), safe=False)
        is_whole = pc.and_(pc.equal(pc.trunc(column), column), pc.less(pc.abs(column), 2.0**53))
        return pc.if_else(is_whole, whole.cast(pa.string()), text)
    except pa.ArrowException:
        raise ValueError(f"Column {name!r} holds {column.type}, which CSV cannot.") from None


def _write_rows(file: BinaryIO, columns: list[Any]) -> None:
    table = pa.table(list(map(_inert, columns)), names=list(map(str, range(len(columns)))))
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def _inert(text: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if not pa.types.is_string(text.type):
        return text
    is_number = pc.match_substring_regex(text, f"^{NUMERAL}$")
    is_active = pc.and_not(pc.match_substring_regex(text, _LIKE_A_FORMULA), is_number)
    return pc.if_else(is_active, pc.binary_join_element_wise("'", text, ""), text)
