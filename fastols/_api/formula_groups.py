"""A formula fitted within each group of rows, for the command line's ``--by``."""

import collections
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._engine.moments.summary import Summary
from .._engine.rows.codes import sorted_rows
from .._inputs.formula.dataset import Dataset, no_rows
from .._inputs.formula.levels import in_natural_order
from .._inputs.formula.values import Values
from .._inputs.key_rule import keys_of
from .._inputs.keys import crossed
from .._inputs.level_index import Levels
from .._inputs.schema import Schema
from .._results.one_fit import Fit
from .dataset_fit import finish_fit
from .finishing import Settings
from .formula_totals import add_values
from .group_sums import CategoryError, sum_groups
from .totals import Totals

Key = tuple[str, ...]


@dataclass
class _Group:
    """A group's totals. Robust errors need its rows again, so for those it keeps them."""

    totals: Totals | None = None
    pieces: list[Values] = field(default_factory=list)

    def fold(self, add: Any, merge: Any) -> Any:
        return functools.reduce(add, self.pieces, None)


def fit_by(
    dataset: Dataset,
    by: Sequence[str],
    cluster: Sequence[str],
    settings: Settings,
) -> tuple[dict[Key, Fit | ValueError], int]:
    """Return each group's fit or the reason it has none, and how many rows lack a key.

    Unlike `Fits`, each has its own levels and may have robust errors. For those, the data must be
    read in order, in this process.
    """
    is_robust = settings.request is not None
    together = None if is_robust else _summed_together(dataset, by)
    groups, n_keyless = together or _summed_apart(dataset, by, cluster, is_robust)
    if not groups:
        raise no_rows()
    fits: dict[Key, Fit | ValueError] = {}
    for key in _in_order(list(groups)):
        group = groups[key]
        try:
            fits[key] = finish_fit(group.totals, settings, cluster, group.fold)
        except ValueError as error:
            fits[key] = error
    return fits, n_keyless


def _summed_together(dataset: Dataset, by: Sequence[str]) -> tuple[dict[Key, _Group], int] | None:
    """Sum as ``fit_formula(by=)`` does, unless categories may give the groups other columns."""
    try:
        design, (levels, summaries), n_keyless = sum_groups(dataset, by, with_categories=False)
    except CategoryError:
        return None
    schema = Schema.of_design(design)
    shape = 1 + schema.n_cols, 1 + schema.n_cols + schema.n_targets
    groups = (_Group(Totals(Summary(row, *shape), schema)) for row in summaries)
    return dict(zip(_spelt(levels), groups, strict=True)), n_keyless


def _summed_apart(
    dataset: Dataset, by: Sequence[str], cluster: Sequence[str], keeps_rows: bool
) -> tuple[dict[Key, _Group], int]:
    groups: dict[Key, _Group] = collections.defaultdict(_Group)

    def add(n_keyless: int | None, values: Values) -> int:
        keys = crossed(values.keys(by))
        order, edges = sorted_rows(keys.codes, keys.n_levels)
        spans = itertools.pairwise(edges.tolist())
        for key, (start, stop) in zip(_spelt(keys.levels), spans, strict=True):
            group, piece = groups[key], values.take(order[start:stop], cluster)
            group.totals = add_values(group.totals, piece)
            if keeps_rows:
                group.pieces.append(piece)
        return (n_keyless or 0) + values.batch.n_rows - len(order)

    return groups, dataset.fold(add, operator.add) or 0


def _spelt(levels: Levels) -> Iterator[Key]:
    return zip(*(map(str, keys_of(column)) for column in levels), strict=True)


def _in_order(keys: list[Key]) -> list[Key]:
    places = [
        {level: place for place, level in enumerate(in_natural_order(set(column)))}
        for column in zip(*keys, strict=True)
    ]

    def rank(key: Key) -> list[int]:
        return [place[level] for place, level in zip(places, key, strict=True)]

    return sorted(keys, key=rank)
