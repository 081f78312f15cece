"""Absorbed effects for any source of rows: from their keys to codes, and from codes to a result."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._engine.effects.absorption import absorb
from .._engine.effects.batch_levels import Coded, stacked
from .._engine.memory import Array
from .._engine.rows.demeaning import FIRST_LEVEL
from .._engine.rows.parts import Rows
from .._engine.segments import piled
from .._inputs.keys import Keys
from .._inputs.level_index import LevelIndex, Levels, encode_levels
from .._results.fixed_effects import Effects
from .._results.request import Request
from .._results.robust import Passes

Census = list[list[Levels]]  # for each column of keys, the levels of some batches


def census_of(keys: Sequence[Keys]) -> Census:
    return [[own.levels] for own in keys]


def joined_census(first: Census, second: Census) -> Census:
    both = zip(first, second, strict=True)
    return [piled(ours + theirs, lambda part: len(part[0]), _united) for ours, theirs in both]


def _united(parts: Sequence[Levels]) -> Levels:
    return parts[0] if len(parts) == 1 else encode_levels(parts, "absorb").levels


class Absorption:
    """Some factors, absorbed from rows whose keys are those for the errors and then the factors.

    If the rows come in batches, give the `census` of their keys.
    """

    def __init__(
        self,
        passes: Passes,
        census: Census | None,
        names: Sequence[str],
        frequency: bool,
        request: Request | None,
    ) -> None:
        if request:
            request.with_effects(0)  # which refuses some kinds
        listed = census or passes(lambda rows, keys: census_of(keys), joined_census)
        indexes = [LevelIndex(_united(parts)) for parts in listed]
        n_ways, self._names = len(indexes) - len(names), tuple(names)
        self._is_clustered = request is not None and request.kind in ("cluster", "CR3")
        self._indexes = indexes[n_ways:]
        self._order = sorted(range(len(names)), key=lambda f: -len(self._indexes[f]))
        counts = (len(self._indexes[f]) for f in self._order)
        self._edges = [*itertools.accumulate(counts, initial=FIRST_LEVEL)]
        known = indexes if census else None
        code = functools.partial(
            _coded, self._order, n_ways, self._is_clustered, known, self._edges
        )
        self._passes = passes
        self._code: Callable[..., Coded] = code
        if not census:
            batch = passes(code, joined_census)
            self._code = lambda rows, keys: batch
        self._n_ways = n_ways
        self._found = absorb(self._level_passes, self._edges, frequency)
        self.summary = self._found.summary

    def _fold(self, task: Callable[..., Any], merge: Callable[[Any, Any], Any]) -> Any:
        return self._passes(functools.partial(_on_batch, self._code, self._n_ways, task), merge)

    def _level_passes(self, task: Callable[[Coded], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return self._fold(functools.partial(_without_keys, task), merge)

    def passes(self, task: Callable[..., Any], merge: Callable[[Any, Any], Any]) -> Any:
        """Be the ``robust.Passes`` of the rows less their effects."""
        return self._fold(functools.partial(_on_demeaned, self._found.tables, task), merge)

    @property
    def rank(self) -> int:
        """That of the dummies. With three factors or more it is fixest's count, an upper bound."""
        counts, sets = self._found.n_levels, self._found.sets
        return sum(counts) - (sets[0, 1][0] if sets and len(counts) == 2 else len(counts) - 1)

    def counted_in(self, request: Request) -> Request:
        """Return a request whose factors count the effects, but for those that clusters hold."""
        if not self._is_clustered:
            return request.with_effects(self.rank)
        nested = {f for f, _ in self._found.nested}
        counts = (count for f, count in enumerate(self._found.n_levels) if f not in nested)
        return request.with_effects(
            1 + sum(count - 1 for count in counts), len(nested) == len(self._names)
        )

    def effects(self, params: Array, terms: Sequence[int], targets: Sequence[int]) -> Effects:
        """Return the effects in a fit of some columns on others, which start with the ones."""
        found, used = self._found, [*terms, *targets]
        weights = np.zeros((found.tables.shape[2], len(targets)))
        weights[used[1:]] = np.vstack([-params[:, 1:].T, np.eye(len(targets))])
        shift, values = found.combined(weights, self._edges[1])
        places = np.argsort(self._order).tolist()
        spans = [slice(*self._edges[place : place + 2]) for place in places]
        pairs = ((sorted(self._order[f] for f in key), own) for key, (_, own) in found.sets.items())
        sets = tuple((f, g, own[spans[f]], own[spans[g]]) for (f, g), own in pairs)
        levels = self._names, tuple(self._indexes), tuple(values[span] for span in spans)
        squares: Any = (part[list(targets)] for part in found.total_squares)
        return Effects._make([*levels, sets, shift[used], *squares, self.rank, found.n_singletons])


def _coded(
    order: Sequence[int],
    n_ways: int,
    is_clustered: bool,
    indexes: Sequence[LevelIndex] | None,
    edges: Sequence[int],
    rows: Rows,
    keys: Sequence[Keys],
) -> Coded:
    """Return a batch with its codes. It is all the rows if there are no `indexes` of those."""
    factors, ways = [keys[n_ways + f] for f in order], keys[: n_ways * is_clustered]
    codes, own_edges = stacked([(own.codes, own.n_levels) for own in factors])
    if indexes is None:
        return Coded(rows, codes, edges, np.arange(edges[-1]), [way.codes for way in ways], True)
    found = [index.find(own.levels) for index, own in zip(indexes, keys, strict=True)]
    if min(places.min(initial=0) for places in found) < 0:
        raise ValueError("The data's keys changed between two passes. They must stay the same.")
    places = [found[n_ways + f] + first for f, first in zip(order, edges, strict=False)]
    clusters = [np.append(own, -1)[way.codes] for own, way in zip(found, ways, strict=False)]
    everywhere = np.concatenate([np.arange(FIRST_LEVEL), *places])
    return Coded(rows, codes, own_edges, everywhere, clusters, False)


def _on_batch(
    code: Callable[..., Coded], n_ways: int, task: Any, rows: Rows, keys: Sequence[Keys]
) -> Any:
    return task(code(rows, keys), keys[:n_ways])


def _without_keys(task: Callable[[Coded], Any], batch: Coded, keys: Sequence[Keys]) -> Any:
    return task(batch)


def _on_demeaned(tables: Array, task: Any, batch: Coded, keys: Sequence[Keys]) -> Any:
    return task(batch.demeaned(tables), keys)
