"""What a formula adds to a `Moments`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._inputs.batches import is_path
from .._inputs.formula.dataset import Dataset
from .._inputs.formula.parse import Formula
from .._inputs.formula.syntax import same_formula
from .._inputs.schema import Schema
from .formula_totals import add_dataset, design_of, finished, merge_levels, with_baselines_dropped
from .totals import Totals


@dataclass(frozen=True)
class KeptFormula:
    """A row-wise formula and its column of weights. It may come from a file, so it runs no code."""

    text: str
    weights: str | None
    na: Sequence[str] = ()  # every spelling that a file has been read with
    keep_default_na: bool = True  # until a file is read without
    files: Sequence[tuple[int, str]] = ()  # the size and hash of each one that was added

    def knowing(
        self, na: str | Sequence[str] = (), keep_default_na: bool = True, files: Iterable[Any] = ()
    ) -> "KeptFormula":
        spellings = map(str, [na] if isinstance(na, str) else na)
        added = [(int(size), str(digest)) for size, digest in files]
        if not (na or added) and keep_default_na:
            return self
        return replace(
            self,
            na=list(dict.fromkeys([*self.na, *spellings])),
            keep_default_na=self.keep_default_na and bool(keep_default_na),
            files=list(dict.fromkeys([*self.files, *added])),
        )

    def joined(self, other: "KeptFormula", again: bool) -> "KeptFormula":
        if not again and (shared := {*self.files} & {*other.files}):
            raise ValueError(
                f"Cannot merge: both hold the same {len(shared):,} file(s), whose rows would count "
                "twice. If that is meant, pass `again=True`."
            )
        return self.knowing(other.na, other.keep_default_na, other.files)

    def __post_init__(self) -> None:
        Formula.parse(self.text, None, {}, trusted=False).require_row_wise()

    def updated(
        self, totals: Totals | None, data: Any, weights: Any, drop: bool, options: Mapping[str, Any]
    ) -> Totals | None:
        kept = {"na": self.na, "keep_default_na": self.keep_default_na}
        dataset = Dataset(
            design_of(totals.schema) if totals else self.text,
            data,
            namespace=None,
            weights=self.weights if weights is None else weights,
            drop=drop,
            options={**options, **kept} if is_path(data) else options,
        )
        return add_dataset(totals, dataset)

    def merged(
        self, ours: Totals | None, other: "KeptFormula", theirs: Totals | None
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
