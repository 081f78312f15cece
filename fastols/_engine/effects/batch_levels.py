"""What a pass learns about the levels from one batch of rows, and how batches are united.

A batch numbers only the levels that it has, so its cost does not depend on how many others exist.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.tracing import Integers
from ..memory import Array
from ..rows.codes import Codes, encode
from ..rows.demeaning import FIRST_LEVEL, VOID
from ..rows.formats import Role
from ..rows.parts import Part, Rows
from ..segments import READ_COST, piled, spread
from .level_sums import added
from .pairs import Pairs, united_pairs


@dataclass
class Coded:
    """Some rows with their levels."""

    rows: Rows
    codes: Codes  # for each row and factor
    edges: Sequence[int]  # the first code of each factor, and then their end
    places: Codes  # each code among those of all the rows
    clusters: Sequence[Codes]  # for each way, each row's cluster among those of all the rows
    is_whole: bool  # whether these are all the rows, so that each code is its place

    def kept_rows(self, is_kept: NDArray[np.bool_]) -> Rows:
        """Return the rows of some levels, which are given by their places. The others get VOID."""
        _void(self.codes, np.logical_not(is_kept[self.places]).astype(np.int64), *self.codes.shape)
        return self.rows.dropping().without(self.codes[:, 0] == VOID)

    def demeaned(self, tables: Array) -> Rows:
        """Return the rows less their effects, which have a table for each word."""
        codes, tables = self.codes, tables if self.is_whole else tables.take(self.places, axis=1)
        if len(tables) > 1:
            codes = np.hstack([codes, codes + len(self.places)])
        table = tables.reshape(-1, tables.shape[2])
        part = Part(codes, 1, self.rows.size - 1, Role.EFFECTS, table=table)
        return self.rows.dropping().with_part(part)


@kernel
def _stack(out: Integers, step: int, codes: Integers, first: int, start: int, stop: int) -> None:
    for row in range(start, stop):
        out[row * step] = codes[row] + first if codes[row] >= 0 else VOID


@kernel
def _void(codes: Integers, is_lost: Integers, n_rows: int, width: int) -> None:
    for row in range(n_rows):
        own, n_lost = codes + row * width, 0
        for f in range(width):
            n_lost += is_lost[own[f]]
        for f in range(width if n_lost else 0):
            own[f] = VOID


def stacked(factors: Sequence[tuple[Codes, int]]) -> tuple[Codes, list[int]]:
    """Return the codes and the edges for factors that each have codes from 0, and so many."""
    edges = [*itertools.accumulate((count for _, count in factors), initial=FIRST_LEVEL)]
    n_rows, width = len(factors[0][0]), len(factors)
    out = np.empty((n_rows, width), np.int64)

    def fill(start: int, stop: int) -> None:
        for f, (codes, _) in enumerate(factors):
            _stack(out.ravel()[f:], width, codes, edges[f], start, stop)

    spread(fill, n_rows, 2 * READ_COST * width)
    return out, edges


@kernel
def _settle(homes: Integers, codes: Integers, step: int, clusters: Integers, n_rows: int) -> bool:
    """Write each level's cluster, where `homes` starts as -1. Return False if one has two."""
    for row in range(n_rows):
        code = codes[row * step]
        if code > VOID and homes[code] != clusters[row] >= 0:
            if homes[code] >= 0:
                return False
            homes[code] = clusters[row]
    return True


Homes = dict[tuple[int, int], Codes]  # each level's cluster, by a factor and a way that it nests in


def find_homes(batch: Coded) -> Homes:
    n_rows, width = batch.codes.shape
    found = {}
    for f, (way, clusters) in itertools.product(range(width), enumerate(batch.clusters)):
        homes = np.full(len(batch.places), -1)
        if _settle(homes, batch.codes.ravel()[f:], width, clusters, n_rows):
            found[f, way] = homes
    return found


@dataclass
class Findings:
    """About the levels at some `places`. A pass leaves out what it does not need."""

    places: Codes
    sums: Array | None = None  # a table for each word
    links: Codes | None = None  # as `singletons.links_of` gives them
    pairs: list[Pairs] = field(default_factory=list)
    homes: Homes = field(default_factory=dict)
    eps: Any = 0.0  # the rounding of each column's dtype
    n_missing: float = 0.0

    @property
    def size(self) -> int:
        return len(self.places) + sum(len(part.weights) for part in self.pairs)


def joined(first: list[Findings], second: list[Findings]) -> list[Findings]:
    return piled(first + second, lambda part: part.size, united)


def united(parts: Sequence[Findings]) -> Findings:
    """Return the findings of all the parts, with their places in order."""
    if len(parts) == 1 and (parts[0].places[:-1] < parts[0].places[1:]).all():
        return parts[0]
    codes, places = encode(np.concatenate([part.places for part in parts]))
    news = np.split(codes, np.cumsum([len(part.places) for part in parts[:-1]], dtype=int))
    whole = Findings(places, n_missing=sum(part.n_missing for part in parts))
    whole.eps = np.max([part.eps for part in parts], axis=0)
    if parts[0].sums is not None:
        whole.sums = _combined(added, [part.sums for part in parts], news, len(places))
    if parts[0].links is not None:
        links = [np.asarray(part.links)[None] for part in parts]
        whole.links = _combined(np.bitwise_xor, links, news, len(places))[0]
    listed = [(pairs, new) for part, new in zip(parts, news, strict=True) for pairs in part.pairs]
    whole.pairs = united_pairs(listed, len(places))
    for key in set.intersection(*(set(part.homes) for part in parts)):
        homes, clusters = np.full(len(places), -1), np.concatenate([p.homes[key] for p in parts])
        if _settle(homes, codes, 1, clusters, len(codes)):
            whole.homes[key] = homes
    return whole


def _combined(combine: Callable[..., Any], tables: list[Any], news: list[Codes], count: int) -> Any:
    words, _, width = tables[0].shape
    total = np.zeros((words, count, width), tables[0].dtype)
    for table, new in zip(tables, news, strict=True):
        total[:, new] = combine(total[:, new], table)
    return total
