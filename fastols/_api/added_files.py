"""Add files to a `Moments` once each, so that a job can be retried."""

import warnings
from typing import Any

from .._inputs.batches import WatchedPath, is_path
from .._inputs.wording import listed
from .formula_moments import KeptFormula, Update
from .formula_totals import design_of
from .retention import Retention


def updated_once(
    formula: KeptFormula, kept: Retention, data: Any, update: Update, again: bool
) -> tuple[KeptFormula, Retention]:
    """Do what `KeptFormula.updated` does without the files it has, and note the others in it."""
    if not is_path(data):
        return formula, formula.updated(kept, data, update)
    from .._inputs.files import FileOptions, repeats  # only files need pyarrow

    at = data if isinstance(data, WatchedPath) else WatchedPath(data)
    where = update.where or ""
    new, repeated = repeats.sift(at.path, () if again else formula.fingerprints)
    covered = {(size, digest) for size, digest, earlier in formula.files if earlier in ("", where)}
    for path, own in repeated.items():
        if own not in covered:
            earlier = [condition for *file, condition in formula.files if tuple(file) == own]
            raise ValueError(
                f"{path!r} was already added where {listed(earlier, repr)}, so some rows might "
                "count twice. If the conditions select different rows, pass `again=True`."
            )
    if repeated:
        warnings.warn(
            f"Skipped {listed(list(repeated), repr)}, whose rows were already added. To add them "
            "once more, pass `again=True`.",
            stacklevel=4,
        )
    if new is None:
        return formula, kept
    kept = formula.updated(kept, at._replace(path=new.listing), update)
    new.require_unchanged()
    if kept.schema is None:
        return formula, kept
    columns = list(design_of(kept.schema).formula.uses)
    added = new.with_rows(columns, FileOptions(**update.options))
    return formula.knowing(files=[(*own, where) for own in added]), kept
