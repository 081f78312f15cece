"""An approximate Cholesky factor of a graph's Laplacian, at a cost that follows its edges.

Eliminating a node joins all its neighbours to each other. For a node of low degree that is done
exactly, so chains, rings and trees are solved outright. Otherwise each neighbour is joined to one
other, drawn so that the result is right on average (Kyng and Sachdeva, 2016). Pivots are sums of
weights, and so nothing cancels however uneven those are.
"""

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import keep_loops_rolled, load, multiply_add, store
from ..._jit.target import LINE
from ..._jit.tracing import Floats, Integers, record, traced
from ..memory import Array
from ..rows.codes import Codes

_EXACT_DEGREE = 12
_SPARE_EDGES = 50_000  # for exact eliminations, besides one for each edge of the graph

# Pivots are at least these shares of the weight that they stand for. Below the first they would
# magnify rounding, and the second is for the last node of a connected set, whose pivot is zero.
_LEAST_PIVOT, NULL_PIVOT = 1e-14, 1e-4


@record
class _Graph:
    """Edge e has the halves 2e and 2e + 1, each listed by the node that the other points to."""

    heads: Integers  # of each node's list, which ends with -1
    following: Integers
    targets: Integers
    weights: Floats  # of each edge; 0 once it is gone
    degrees: Integers  # -1 once a node is gone
    masses: Floats  # of each node, with its share of those that are gone
    slots: Integers  # -1 for each node, but while it is in `halves`
    halves: Integers  # to the neighbours of the node at hand
    tails: Floats  # the weight of the later neighbours
    counts: Integers  # the edges, the room for them, and the state of the random numbers


@record
class Factor:
    """Column k is that of ``order[k]``, and has the entries from ``starts[k]`` to the next."""

    order: Integers
    inverses: Floats  # of the pivots
    starts: Integers
    nodes: Integers
    shares: Floats
    n_nodes: int
    room: int  # for entries


@traced
def _push(graph: _Graph, node: int, half: int) -> None:
    graph.following[half], graph.heads[node] = graph.heads[node], half
    graph.degrees[node] = graph.degrees[node] + 1


@subroutine
def _gather(graph: _Graph, node: int) -> int:
    """List and count a node's neighbours, from the lightest, and join edges that lead to one."""
    keep_loops_rolled()
    halves, weights, count, half = graph.halves, graph.weights, 0, graph.heads[node]
    while half >= 0:
        if weights[half >> 1] > 0.0:
            other = graph.targets[half]
            if graph.slots[other] < 0:
                graph.slots[other], halves[count] = half, half
                count += 1
            else:
                weights[graph.slots[other] >> 1] += weights[half >> 1]
                weights[half >> 1] = 0.0
                graph.degrees[other] -= 1
        half = graph.following[half]
    gap = count
    while gap > 1:  # Shell's sort
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(gap, count):
            half, at = halves[i], i
            while at >= gap and weights[halves[at - gap] >> 1] > weights[half >> 1]:
                halves[at] = halves[at - gap]
                at -= gap
            halves[at] = half
    return count


@subroutine
def _draw(graph: _Graph, i: int, count: int) -> int:
    """Return a neighbour after the ith, with a chance in proportion to its weight."""
    graph.counts[2] = graph.counts[2] * 6364136223846793005 + 1442695040888963407
    mark = graph.tails[i] * (graph.counts[2] >> 11 & (1 << 53) - 1) * 2.0**-53
    low, high = i + 1, count - 1
    while low < high:
        middle = (low + high) >> 1
        if graph.tails[middle] <= mark:
            high = middle
        else:
            low = middle + 1
    return low


@subroutine
def _eliminate(factor: Factor, graph: _Graph, node: int, count: int, k: int) -> None:
    """Write column k, and join the `count` neighbours that `_gather` listed."""
    keep_loops_rolled()
    halves, weights, start, total = graph.halves, graph.weights, factor.starts[k], 0.0
    for i in range(count - 1, -1, -1):
        graph.tails[i] = total
        total += weights[halves[i] >> 1]
    pivot = total + graph.masses[node] * (_LEAST_PIVOT if count else NULL_PIVOT)
    factor.order[k], factor.starts[k + 1], graph.degrees[node] = node, start + count, -1
    factor.inverses[k] = 1.0 / pivot if pivot > 0.0 else 0.0
    nodes, shares = factor.nodes + start, factor.shares + start
    for i in range(count):
        nodes[i], shares[i] = graph.targets[halves[i]], weights[halves[i] >> 1] / pivot
        graph.slots[nodes[i]] = -1
        graph.masses[nodes[i]] += shares[i] * graph.masses[node]
    n_new = (count - 1) * (count - 2) >> 1
    is_exact = count <= _EXACT_DEGREE and graph.counts[0] + n_new <= graph.counts[1]
    for i in range(count - 1):
        half, weight = halves[i], weights[halves[i] >> 1]
        other = i + 1 if is_exact else _draw(graph, i, count)
        weights[half >> 1] = weight * (shares[other] if is_exact else graph.tails[i] / pivot)
        graph.targets[half ^ 1] = nodes[other]
        _push(graph, nodes[other], half)
        for j in range(i + 2, count if is_exact else 0):
            edge = graph.counts[0]
            graph.counts[0], weights[edge] = edge + 1, weight * shares[j]
            graph.targets[2 * edge], graph.targets[2 * edge + 1] = nodes[i], nodes[j]
            _push(graph, nodes[j], 2 * edge)
            _push(graph, nodes[i], 2 * edge + 1)
    if count:
        weights[halves[count - 1] >> 1] = 0.0
        graph.degrees[nodes[count - 1]] -= 1


@kernel
def _factorise(factor: Factor, graph: _Graph, left: Integers, turns: Integers) -> bool:
    """Eliminate each turn's nodes in sweeps, low degrees first. Return False if room runs out."""
    keep_loops_rolled()
    for half in range(2 * graph.counts[0]):
        _push(graph, graph.targets[half ^ 1], half)
    n_left, most, turn = factor.n_nodes, 3, 0
    while n_left:
        n_kept = n_later = 0
        for i in range(n_left):
            node, k = left[i], factor.n_nodes - n_left + i - n_kept
            if graph.degrees[node] > most or turns[node] > turn:
                n_later += turns[node] > turn
                left[n_kept] = node
                n_kept += 1
                continue
            count = _gather(graph, node)
            if factor.starts[k] + count > factor.room:
                return False
            _eliminate(factor, graph, node, count, k)
        if n_kept == n_later:
            most, turn = 3, turn + 1
        elif 16 * (n_left - n_kept) <= n_left - n_later:
            most += 1 + (most >> 2)
        n_left = n_kept
    return True


@kernel
def solve_laplacian(x: Floats, width: int, factor: Factor) -> None:
    """Overwrite a right side, which has a row of whole lines for each node, with the solution."""
    keep_loops_rolled()
    for line in range(0, width, LINE):
        for k in range(factor.n_nodes):
            own = x + factor.order[k] * width + line
            value = load(own)
            for entry in range(factor.starts[k], factor.starts[k + 1]):
                other = x + factor.nodes[entry] * width + line
                store(other, multiply_add(value, factor.shares[entry], load(other)))
            store(own, value * factor.inverses[k])
        for k in range(factor.n_nodes - 1, -1, -1):
            own = x + factor.order[k] * width + line
            value = load(own)
            for entry in range(factor.starts[k], factor.starts[k + 1]):
                other = x + factor.nodes[entry] * width + line
                value = multiply_add(load(other), factor.shares[entry], value)
            store(own, value)


def factorise_laplacian(ends: Codes, weights: Array, masses: Array, turns: Codes) -> Factor:
    """Return the factor for edges with `ends` of shape (n, 2), among nodes of some `masses`."""
    n_edges, n_nodes = len(ends), len(masses)
    most_edges, room = 2 * n_edges + _SPARE_EDGES, 4 * n_edges + _SPARE_EDGES
    while True:
        following, targets = np.empty((2, 2 * most_edges), np.int64)
        own_weights, (heads, slots, halves) = np.empty(most_edges), np.full((3, n_nodes), -1)
        targets[: 2 * n_edges], own_weights[:n_edges] = ends.ravel(), weights
        order, degrees, starts = np.zeros((3, n_nodes + 1), np.int64)
        inverses, tails = np.empty((2, n_nodes))
        lists = heads, following, targets, own_weights, degrees, masses.copy()
        graph = _Graph(*lists, slots, halves, tails, np.array([n_edges, most_edges, 1]))
        entries = np.empty(room, np.int64), np.empty(room)
        factor = Factor(order, inverses, starts, *entries, n_nodes, room)
        if _factorise(factor, graph, np.arange(n_nodes), turns):
            return factor
        room *= 4
