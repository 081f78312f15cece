"""Two factors alone, as a graph of their levels whose Laplacian can be factored."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.tracing import Floats, Integers
from ..memory import Array
from ..rows.codes import Codes, encode
from ..threads import cached_property, each
from .laplacian import Factor, factorise_laplacian, solve_laplacian
from .level_vectors import zeros
from .links import weakest_link
from .pairs import Pairs

Preconditioner = Callable[[Array, Array], None]  # writes the first from the second


@kernel
def _list_edges(ends: Integers, weights: Floats, pairs: Pairs, span: Integers, fewest: int) -> int:
    """List and count the pairs of those owners in a span that have so many partners in another."""
    count = 0
    for i in range(pairs.n_owners):
        if span[0] <= pairs.owners[i] < span[1]:
            before = count
            for entry in range(pairs.starts[i], pairs.starts[i + 1]):
                if span[2] <= pairs.partners[entry] < span[3]:
                    ends[2 * count], ends[2 * count + 1] = pairs.owners[i], pairs.partners[entry]
                    weights[count] = pairs.weights[entry]
                    count += 1
            if count - before < fewest:
                count = before
    return count


def _edges_of(pairs: Sequence[Pairs], span: Codes, fewest: int) -> tuple[Codes, Array]:
    found = {}

    def list_edges(index: int) -> None:
        part = pairs[index]
        ends, weights = np.empty((len(part.weights), 2), np.int64), np.empty(len(part.weights))
        count = _list_edges(ends, weights, part, span, fewest)
        found[index] = ends[:count], weights[:count]

    each(list_edges, range(len(pairs)))
    listed = (found[index] for index in range(len(found)))
    ends, weights = map(np.concatenate, zip(*listed, strict=True))
    return ends, weights


class LevelGraph:
    """The levels with the codes of some `owners` and `partners`. Vectors start at the code `first`.

    Owners from before that are the largest factor's, and are left out unless they move.
    """

    def __init__(
        self,
        pairs: Sequence[Pairs],
        owners: slice,
        partners: slice,
        first: int,
        masses: Array,
        grades: Sequence[float],
    ) -> None:
        self._has_owners, self._grades = owners.start >= first, grades
        span = np.array([owners.start, owners.stop, partners.start, partners.stop])
        self._ends, self.weights = _edges_of(pairs, span, 1 if self._has_owners else 2)
        self._ends[:, 0], codes = encode(self._ends[:, 0])
        self._ends[:, 1] += len(codes) - partners.start
        self._masses = np.concatenate([masses[codes], masses[partners]])
        self._owners = codes - first
        self._partners = slice(partners.start - first, partners.stop - first)

    def weakest_link(self) -> float:
        return weakest_link(self._ends, self.weights, self._masses)

    @cached_property
    def _factor(self) -> Factor:
        """The lightest grade goes first, so the leading columns are the factor of it alone."""
        turns = np.searchsorted(self._grades[::-1], self._masses)
        return factorise_laplacian(self._ends, self.weights, self._masses, turns)

    def solver(self, heaviest: float) -> Preconditioner:
        """Return a function that adds the solution, with any heavier levels held fixed."""
        factor, owners, partners = self._factor, self._owners, self._partners
        is_free = self._masses[factor.order[:-1]] <= heaviest
        factor = dataclasses.replace(factor, inverses=factor.inverses * is_free)

        def add(step: Array, residual: Array) -> None:
            x = zeros(len(self._masses), step.shape[1])
            x[len(owners) :] = residual[partners]
            if self._has_owners:  # effects of opposite signs make their Gram matrix a Laplacian
                x[: len(owners)] = -residual[owners]
            solve_laplacian(x, x.shape[1], factor)
            step[partners] += x[len(owners) :]
            if self._has_owners:
                step[owners] -= x[: len(owners)]

        return add
