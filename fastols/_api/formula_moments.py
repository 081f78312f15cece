"""What a formula adds to a `Moments`."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._engine.rows.parts import Part, Rows
from .._inputs.arrays import is_dask
from .._inputs.batches import InMemory, is_path
from .._inputs.calendars import months_in
from .._inputs.clock import Stamps, read_stamps
from .._inputs.events import has_rows
from .._inputs.formula.dataset import Dataset
from .._inputs.formula.design import Design
from .._inputs.formula.event_rows import FormulaEvents
from .._inputs.formula.parse import Formula
from .._inputs.formula.syntax import same_formula
from .._inputs.formula.time_column import stamps_in
from .._inputs.formula.values import Values
from .._inputs.schema import Schema
from .._inputs.table import pandas_index
from .formula_totals import (
    add_dataset,
    design_of,
    finished,
    merge_levels,
    moved,
    with_baselines_dropped,
)
from .retention import Retention
from .totals import Totals


class Update(NamedTuple):
    """How one update reads its data."""

    weights: Any
    times: Any
    where: str | None
    drop: bool
    options: Mapping[str, Any]  # for files


@dataclass(frozen=True)
class KeptFormula:
    """A row-wise formula, with the columns that it names. Even from a file, it runs no code."""

    text: str
    weights: str | None
    times: str | None = None
    na: Sequence[str] = ()  # every spelling that a file has been read with
    keep_default_na: bool = True  # until a file is read without
    files: Sequence[tuple[int, str, str]] = ()  # that were added: size, hash and any `where`

    @property
    def fingerprints(self) -> set[tuple[int, str]]:
        return {(size, digest) for size, digest, _ in self.files}

    def knowing(
        self, na: str | Sequence[str] = (), keep_default_na: bool = True, files: Iterable[Any] = ()
    ) -> "KeptFormula":
        spellings = map(str, [na] if isinstance(na, str) else na)
        added = [(int(size), str(digest), "".join(where)) for size, digest, *where in files]
        if not (na or added) and keep_default_na:
            return self
        return replace(
            self,
            na=list(dict.fromkeys([*self.na, *spellings])),
            keep_default_na=self.keep_default_na and bool(keep_default_na),
            files=list(dict.fromkeys([*self.files, *added])),
        )

    def joined(self, other: "KeptFormula", again: bool) -> "KeptFormula":
        if not again and (shared := self.fingerprints & other.fingerprints):
            raise ValueError(
                f"Cannot merge: both hold the same {len(shared):,} file(s), whose rows would count "
                "twice. If that is meant, pass `again=True`."
            )
        return self.knowing(other.na, other.keep_default_na, other.files)

    def __post_init__(self) -> None:
        Formula.parse(self.text, None, {}, trusted=False).require_row_wise()

    def updated(self, kept: Retention, data: Any, update: Update) -> Retention:
        weights, times, where, drop, options = update
        times = self.times if times is None else times
        if pandas_index(data) is not None and data.ndim == 1:  # a frame's row
            data = data.to_dict()
        elif hasattr(data, "_asdict") and not (is_path(data) or any(map(has_rows, data))):
            data = data._asdict()
        elif kept.option and is_dask(data) and hasattr(data, "columns"):
            data = (partition.compute() for partition in data.partitions)  # in order
        gaps = {"na": self.na, "keep_default_na": self.keep_default_na}
        dataset = Dataset(
            design_of(kept.schema) if kept.schema else self.text,
            data,
            namespace=None,
            weights=self.weights if weights is None else weights,
            times=times if isinstance(times, str) else None,
            keeps_offsets=months_in(kept.length) > 0,
            drop=drop,
            where=where,
            options={**options, **gaps} if is_path(data) else options,
        )
        if kept.length is None:
            return Retention(add_dataset(kept.totals, dataset))
        if not isinstance(times, str):
            if isinstance(dataset.batches, InMemory) and where is None:
                rows = Rows([], dataset.batches.batch.n_rows, 0, 0, index=pandas_index(data))
                times = read_stamps(times, rows, kept.length)
            elif times is not None:
                raise ValueError(
                    "With `where`, or data that is read in batches, `times` must name a column."
                )
        add = functools.partial(_add_in_order, times)
        return dataset.fold(add, lambda first, second: second, kept) or kept

    def events(self, schema: Schema) -> FormulaEvents:
        return FormulaEvents(schema, design_of(schema), self.weights)

    def merged(
        self, other: "KeptFormula", ours: Totals | None, theirs: Totals | None
    ) -> Totals | None:
        if not same_formula(self.text, other.text):
            raise ValueError(
                f"Cannot merge: `other` has the formula {other.text!r}, but this has {self.text!r}."
            )
        return merge_levels(ours, theirs) if ours and theirs else ours or theirs

    finished = staticmethod(finished)
    with_baselines_dropped = staticmethod(with_baselines_dropped)

    @staticmethod
    def check_loaded(totals: Totals) -> None:
        design = design_of(totals.schema)
        design.formula.require_row_wise()
        if design.is_final or totals.schema != Schema.of_design(design):
            raise ValueError("its columns are not those of its formula")


def _add_in_order(times: str | Stamps | None, kept: Any, values: Values) -> Retention:
    """Add a batch with its gaps, each of which keeps its place."""
    batch = values.batch
    if isinstance(times, str):
        times = stamps_in(batch, times, kept.length)
    elif times:
        times = times.picked(slice(first := batch.start or 0, first + batch.n_rows))
    schema = kept.schema or Schema.of_design(Design(values.formula, {}))
    if (design := design_of(schema).grown(values)) is None:  # no row is complete
        width = schema.n_cols + schema.n_targets
        gaps = Part(np.broadcast_to(np.nan, (batch.n_rows, width)), 1, width)
        rows = Rows([gaps], batch.n_rows, schema.n_cols, schema.n_targets, True)
    else:
        if design is not schema.design:
            schema = Schema.of_design(design)
            kept = kept.moved(functools.partial(moved, design=design), schema)
        rows = design.rows(values)
    try:
        return kept.added(rows, schema, times, None)
    except ValueError as error:
        raise ValueError(batch.locate(str(error)) if " row " in str(error) else error) from None
