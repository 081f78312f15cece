"""How rows link the levels of two factors: into which sets, and how firmly."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import minimum
from ..._jit.tracing import Floats, Integers
from ..memory import Array
from ..rows.codes import Codes
from .pairs import Pairs

# The connected sets of two factors that have several: how many, and a partner for each code's.
Sets = dict[tuple[int, int], tuple[int, Codes]]

FAINT = 1e-4  # of a usual weight. An error that is small in the weighted norm can hide under it.
WEAKEST = 1e-14  # link, as a share of the weight that it holds, that float64 still resolves


@subroutine
def _root(parents: Integers, code: int) -> int:
    while parents[code] != code:
        parents[code] = parents[parents[code]]
        code = parents[code]
    return code


@kernel
def _join(parents: Integers, pairs: Pairs, span: Integers, least: float, n_sets: int) -> int:
    """Join the partners that share an owner, and count their sets. The owners point into those.

    `span` has the first and the end of the owners' codes, and then of the partners'. Pairs of less
    than the `least` weight are passed over.
    """
    for i in range(pairs.n_owners):
        owner, home = pairs.owners[i], -1
        if n_sets == 1:
            break
        if span[0] <= owner < span[1]:
            for entry in range(pairs.starts[i], pairs.starts[i + 1]):
                if span[2] <= pairs.partners[entry] < span[3] and pairs.weights[entry] >= least:
                    root = _root(parents, pairs.partners[entry])
                    if home < 0:
                        parents[owner] = home = root
                    elif root != home:
                        parents[root] = home
                        n_sets -= 1
    return n_sets


@kernel
def _flatten(parents: Integers, n_codes: int) -> None:
    for code in range(n_codes):
        parents[code] = _root(parents, code)


def connected_sets(
    pairs: Sequence[Pairs], edges: Sequence[int], n_levels: Sequence[int], least: float = 0.0
) -> Sets:
    """Find the sets that pairs of some `least` weight connect, among levels that have rows."""
    found = {}
    for f, g in itertools.combinations(range(len(n_levels)), 2):
        parents, n_sets = np.arange(edges[g + 1]), n_levels[g]
        span = np.array([*edges[f : f + 2], *edges[g : g + 2]])
        for part in pairs:
            n_sets = _join(parents, part, span, least, n_sets)
        if n_sets > 1:
            _flatten(parents, len(parents))
            found[f, g] = n_sets, parents
    return found


def needs_faint_links(
    pairs: Sequence[Pairs], edges: Sequence[int], n_levels: Sequence[int], sets: Sets, usual: float
) -> bool:
    """Return whether the `sets` would fall apart without the pairs that are faint."""
    if all(part.weights.min() >= FAINT * usual for part in pairs):
        return False
    firm = connected_sets(pairs, edges, n_levels, FAINT * usual)
    return sum(count - 1 for count, _ in firm.values()) > sum(n - 1 for n, _ in sets.values())


@kernel
def _weakest(
    parents: Integers, masses: Floats, ends: Integers, weights: Floats, count: int
) -> float:
    """Join sets by the heaviest edges first, and return the least share of a lighter set."""
    least = 1.0
    for edge in range(count):
        ours, theirs = _root(parents, ends[2 * edge]), _root(parents, ends[2 * edge + 1])
        if ours != theirs:
            least = minimum(weights[edge] / minimum(masses[ours], masses[theirs]), least)
            parents[theirs] = ours
            masses[ours] += masses[theirs]
    return least


def weakest_link(ends: Codes, weights: Array, masses: Array) -> float:
    """Return the least share of its own weight that holds a part of a graph to the rest."""
    order = np.argsort(-weights)
    parents = np.arange(len(masses))
    share = _weakest(parents, masses.copy(), ends[order], weights[order], len(order))
    if share < WEAKEST:
        raise ValueError(
            f"Two groups of absorbed levels are linked only by rows with {share:.0e} of a group's "
            f"weight, and under {WEAKEST:.0e} their effects are lost in rounding. Give "
            "negligible rows a weight of 0, or absorb fewer factors."
        )
    return share
