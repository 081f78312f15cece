"""Add files to a `Moments` once each, so that a job can be retried."""

import warnings
from collections.abc import Mapping
from typing import Any

from .._inputs.batches import WatchedPath, is_path
from .._inputs.wording import listed
from .formula_moments import KeptFormula
from .formula_totals import design_of
from .totals import Totals


def updated_once(
    formula: KeptFormula,
    totals: Totals | None,
    data: Any,
    weights: Any,
    drop: bool,
    options: Mapping[str, Any],
    again: bool,
) -> tuple[KeptFormula, Totals | None]:
    """Do what `KeptFormula.updated` does without the files it has, and note the others in it."""
    if not is_path(data):
        return formula, formula.updated(totals, data, weights, drop, options)
    from .._inputs.files import FileOptions, repeats  # only files need pyarrow

    at = data if isinstance(data, WatchedPath) else WatchedPath(data)
    new, repeated = repeats.sift(at.path, () if again else formula.files)
    if repeated:
        warnings.warn(
            f"Skipped {listed(repeated, repr)}, whose rows were already added. To add them once "
            "more, pass `again=True`.",
            stacklevel=3,
        )
    if new is None:
        return formula, totals
    totals = formula.updated(totals, at._replace(path=new.listing), weights, drop, options)
    new.require_unchanged()
    if totals is None:
        return formula, totals
    columns = list(design_of(totals.schema).formula.uses)
    return formula.knowing(files=new.with_rows(columns, FileOptions(**options))), totals
