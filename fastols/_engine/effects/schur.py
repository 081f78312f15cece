"""The dummies' normal equations once the largest factor is eliminated, applied but never formed.

Vectors have a row for each level of the other factors, and a lane for each column.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import (
    address_of,
    keep_loops_rolled,
    load,
    minimum,
    multiply_add,
    prefetch,
    splat,
    store,
)
from ..._jit.target import LINE
from ..._jit.tracing import Floats, record
from ..memory import NO_FLOATS, Array
from ..segments import SHORTEST
from ..threads import each
from .laplacian import NULL_PIVOT
from .level_graph import LevelGraph, Preconditioner
from .level_vectors import scale_rows, zeros
from .links import FAINT
from .pairs import Pairs

_ENTRY_COST = 32
_CACHED, _AHEAD = 1 << 16, 24  # floats in a vector that needs no prefetches, and entries

# What `Complement.apply` does with the largest factor's means.
IGNORE, USE, OVERWRITE = range(3)

# How hard a preconditioner tries, and the share of all the pairs that a graph may then have. An
# edge costs as much to factor as to apply 100 times. The first takes only the largest factor's.
QUICK, CHEAP, THOROUGH = range(3)
_MOST_EDGES = 1 / 6, 1 / 3, 1
_HIDDEN_LINK = 1e-7  # across a weaker one, the diagonal takes an error for rounding


@record
class _Shape:
    first: int  # code of the other factors
    n_others: int
    n_levels: int  # of those
    width: int


@kernel
def _multiply(
    out: Floats, x: Floats, means: Floats, mode: int, pairs: Pairs, shape: _Shape
) -> None:
    """Add to `out` the sums, by level, of the fitted values that some pairs account for.

    The other factors have the effects `x`. The largest has those that give each of its levels the
    `means`, or else a mean of zero.
    """
    keep_loops_rolled()
    width, last = shape.width, pairs.starts[pairs.n_owners] - 1
    is_large = shape.n_levels * width > _CACHED
    for line in range(0, width, LINE):
        ours, to = x + (line - shape.first * width), out + (line - shape.first * width)
        for i in range(pairs.n_owners):
            start, stop, owner = pairs.starts[i], pairs.starts[i + 1], pairs.owners[i] * width
            total, weight = splat(0.0), 0.0
            for entry in range(start, stop):
                if is_large:
                    ahead = pairs.partners[minimum(entry + _AHEAD, last)] * width
                    prefetch(address_of(ours + ahead))
                    prefetch(address_of(to + ahead))
                own = load(ours + pairs.partners[entry] * width)
                total = multiply_add(own, pairs.weights[entry], total)
                weight += pairs.weights[entry]
            if pairs.owners[i] < shape.first:
                effect = total * (-shape.n_others / weight)
                if mode != IGNORE:
                    effect += load(means + owner + line)
                    if mode == OVERWRITE:
                        store(means + owner + line, effect)
                for entry in range(start, stop):
                    at = pairs.partners[entry] * width
                    fitted = load(ours + at) + effect
                    store(to + at, multiply_add(fitted, pairs.weights[entry], load(to + at)))
            else:
                store(to + owner, load(to + owner) + total)
                effect = load(ours + owner)
                for entry in range(start, stop):
                    at = pairs.partners[entry] * width
                    store(to + at, multiply_add(effect, pairs.weights[entry], load(to + at)))


@kernel
def _describe(diagonal: Floats, n_moving: Floats, pairs: Pairs, shape: _Shape) -> None:
    """Add to each level's diagonal entry, and count its owners that also have other levels."""
    for i in range(pairs.n_owners):
        if pairs.owners[i] < shape.first:
            weight = 0.0
            for entry in range(pairs.starts[i], pairs.starts[i + 1]):
                weight += pairs.weights[entry]
            inverse = shape.n_others / weight
            for entry in range(pairs.starts[i], pairs.starts[i + 1]):
                at, rest = pairs.partners[entry] - shape.first, 1.0 - pairs.weights[entry] * inverse
                diagonal[at] += pairs.weights[entry] * rest
                n_moving[at] += rest > 1e-12


@dataclass
class Complement:
    """The Schur complement for some pairs, where factor f has the codes from ``edges[f]``."""

    pairs: Sequence[Pairs]
    edges: Sequence[int]
    masses: Array  # the weight of each code
    is_uneven: bool = False  # whether some levels are linked to the rest only by faint rows

    def __post_init__(self) -> None:
        self.first, self.n_levels = self.edges[1], self.edges[-1] - self.edges[1]
        self._n_entries = sum(len(part.partners) for part in self.pairs)
        # Each task clears and adds a whole vector, which only the first two may spend long on.
        shares = [
            self._n_entries // max(n * self.n_levels, SHORTEST // _ENTRY_COST) for n in (2, 32)
        ]
        count = max(min(shares[0], 2), 1 << max(shares[1].bit_length() - 1, 0))
        count = min(count, len(self.pairs))
        self._outs: list[Array] = []
        self._tasks = [self.pairs[i::count] for i in range(count)]
        diagonals = self._summed((2, self.n_levels), self._describe)
        self._inverse = np.zeros(self.n_levels)
        least = np.maximum(diagonals[0], NULL_PIVOT * self.masses[self.first :])
        np.divide(1.0, least, out=self._inverse, where=least > 0)
        self._n_moving = diagonals[1]
        self._graphs: dict[tuple[int, int], LevelGraph] = {}
        self.grades = [math.inf]  # the most that a level weighs in each; the first takes them all
        self.efforts = [QUICK, CHEAP, THOROUGH]
        if self.is_uneven:
            self._allow_for_faint_links()

    def _allow_for_faint_links(self) -> None:
        top = (masses := self.masses[self.first :]).max()
        while top := masses[masses < FAINT * top].max(initial=0):
            self.grades.append(top)
        if min(self._graph(*two).weakest_link() for two in self._factor_pairs()) < _HIDDEN_LINK:
            self.efforts = [THOROUGH]

    def _factor_pairs(self) -> Iterator[tuple[int, int]]:
        return itertools.combinations(range(len(self.edges) - 1), 2)

    def _shape(self, width: int) -> _Shape:
        return _Shape(self.first, len(self.edges) - 2, self.n_levels, width)

    def _describe(self, out: Array, part: Pairs) -> None:
        _describe(out[0], out[1], part, self._shape(0))

    def _summed(self, shape: tuple[int, int], add: Callable[[Array, Pairs], None]) -> Array:
        """Return the tasks' sum, in a buffer that the next call of this shape overwrites."""
        if not self._outs or self._outs[0].shape != shape:
            self._outs = [zeros(*shape) for _ in self._tasks]
        outs = self._outs

        def run(index: int) -> None:
            outs[index].fill(0.0)
            for part in self._tasks[index]:
                add(outs[index], part)

        each(run, range(len(outs)))
        for out in outs[1:]:
            outs[0] += out
        return outs[0]

    def apply(self, x: Array, means: Array = NO_FLOATS, mode: int = IGNORE) -> Array:
        """Return the sums by level of the fitted values, as `_multiply` describes them."""
        shape = self._shape(x.shape[1])
        return self._summed(x.shape, lambda out, part: _multiply(out, x, means, mode, part, shape))

    def preconditioner(self, effort: int, heaviest: float) -> Preconditioner:
        """Return an approximate inverse, as a sum over pairs of factors.

        Two factors alone make a graph, whose Laplacian can be factored. The diagonal stands in for
        that of the largest factor with another, which it does well if most of its levels move.
        Levels that weigh more than the `heaviest` are held fixed.
        """
        inverse = self._inverse * (self.masses[self.first :] <= heaviest)
        blocks, most = [], _MOST_EDGES[effort] * self._n_entries
        for f, g in self._factor_pairs():
            own = slice(self.edges[g] - self.first, self.edges[g + 1] - self.first)
            if self._n_moving[own].sum() <= most if f == 0 else effort != QUICK:
                graph = self._graph(f, g)
                if f == 0 or len(graph.weights) <= most:
                    blocks.append(graph.solver(heaviest))
                    inverse[own] *= f > 0

        def precondition(out: Array, residual: Array) -> None:
            scale_rows(out, residual, inverse)
            for add in blocks:
                add(out, residual)

        return precondition

    def _graph(self, f: int, g: int) -> LevelGraph:
        if (f, g) not in self._graphs:
            owners, partners = (slice(*self.edges[h : h + 2]) for h in (f, g))
            graph = LevelGraph(self.pairs, owners, partners, self.first, self.masses, self.grades)
            self._graphs[f, g] = graph
        return self._graphs[f, g]
