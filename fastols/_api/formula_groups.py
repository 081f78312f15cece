"""A formula fitted within each group of rows, for the command line's ``--by``."""

import collections
import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .._engine.rows.codes import sorted_rows
from .._inputs.formula.dataset import Dataset, no_rows
from .._inputs.formula.levels import in_natural_order
from .._inputs.formula.values import Values
from .._inputs.key_rule import keys_of
from .._inputs.keys import crossed
from .._results.one_fit import Fit
from .._results.request import Request
from .dataset_fit import finish_fit
from .finishing import Settings
from .formula_totals import add_values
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
    request: Request | None,
    frequency: bool,
) -> tuple[dict[Key, Fit | ValueError], int]:
    """Return each group's fit or the reason it has none, and how many rows lack a key.

    The data must be read in order, in this process.
    """
    groups: dict[Key, _Group] = collections.defaultdict(_Group)

    def add(n_keyless: int | None, values: Values) -> int:
        keys = crossed(values.keys(by))
        order, edges = sorted_rows(keys.codes, keys.n_levels)
        levels = zip(*(map(str, keys_of(column)) for column in keys.levels), strict=True)
        for key, (start, stop) in zip(levels, itertools.pairwise(edges.tolist()), strict=True):
            group, piece = groups[key], values.take(order[start:stop], cluster)
            group.totals = add_values(group.totals, piece)
            if request:
                group.pieces.append(piece)
        return (n_keyless or 0) + values.batch.n_rows - len(order)

    n_keyless = dataset.fold(add, operator.add)
    if not groups:
        raise no_rows()
    fits: dict[Key, Fit | ValueError] = {}
    for key in _in_order(list(groups)):
        group = groups[key]
        try:
            fits[key] = finish_fit(group.totals, Settings(frequency, request), cluster, group.fold)
        except ValueError as error:
            fits[key] = error
    return fits, n_keyless or 0


def _in_order(keys: list[Key]) -> list[Key]:
    places = [
        {level: place for place, level in enumerate(in_natural_order(set(column)))}
        for column in zip(*keys, strict=True)
    ]

    def rank(key: Key) -> list[int]:
        return [place[level] for place, level in zip(places, key, strict=True)]

    return sorted(keys, key=rank)
