"""The pairs of levels that occur together, with the weight of their rows.

Codes count through the factors in turn, from the largest. A pair is listed under its smaller code,
its *owner*, so the list is the upper triangle of the dummies' Gram matrix.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import address_of, minimum, prefetch
from ..._jit.tracing import Floats, Integers, record
from ..memory import NO_FLOATS, NO_INTEGERS, Array
from ..rows.codes import Codes
from ..rows.demeaning import VOID
from ..segments import READ_COST, segments
from ..threads import each

_AHEAD = 24  # rows
_ROW_COST = 4 * READ_COST


@record
class Pairs:
    """The pairs of some owners, which are in rising order and have none elsewhere."""

    owners: Integers
    starts: Integers  # of each owner's entries, and then their end
    partners: Integers
    weights: Floats
    n_owners: int


@record
class _Table:
    """Rows with a code for each factor, of which one gives the owners."""

    codes: Integers
    weights: Floats
    order: Integers  # of the rows by owner
    is_weighted: bool
    is_sorted: bool  # so that there is no `order`
    n_rows: int
    n_factors: int
    factor: int


@kernel
def _is_sorted(table: _Table) -> bool:
    last = VOID
    for row in range(table.n_rows):
        code = table.codes[row * table.n_factors + table.factor]
        if code > VOID:
            if code < last:
                return False
            last = code
    return True


@kernel
def _sort(table: _Table, places: Integers, n_codes: int) -> None:
    """Write the order. `places` starts as zeros, with one to spare."""
    owners = table.codes + table.factor
    for row in range(table.n_rows):
        places[owners[row * table.n_factors] + 1] += 1
    for code in range(n_codes):
        places[code + 1] += places[code]
    for row in range(table.n_rows):
        code = owners[row * table.n_factors]
        table.order[places[code]] = row
        places[code] += 1


@subroutine
def _owner_at(table: _Table, place: int) -> int:
    row = place if table.is_sorted else table.order[place]
    return table.codes[row * table.n_factors + table.factor]


@kernel
def _next_owner(table: _Table, place: int) -> int:
    """Return the first place, from this one on, whose owner has no earlier row."""
    last = VOID
    for before in range(place - 1, -1, -1):
        last = _owner_at(table, before)
        if last > VOID:
            break
    while place < table.n_rows and _owner_at(table, place) <= last:
        place += 1
    return place


@kernel
def _list_pairs(out: Pairs, seen: Integers, table: _Table, start: int, stop: int) -> int:
    """List the pairs of whole owners, and count those. `seen` starts as zeros."""
    n_owners = n_entries = first = 0
    owner = VOID
    for place in range(start, stop):
        row = place
        if not table.is_sorted:
            row, ahead = table.order[place], table.order[minimum(place + _AHEAD, stop - 1)]
            prefetch(address_of(table.codes + ahead * table.n_factors))
        own = table.codes + row * table.n_factors
        if own[table.factor] == VOID:
            continue
        if own[table.factor] != owner:
            owner, first = own[table.factor], n_entries
            out.owners[n_owners], out.starts[n_owners] = owner, first
            n_owners += 1
        weight = table.weights[row] if table.is_weighted else 1.0
        for f in range(table.factor + 1, table.n_factors):
            if seen[own[f]] > first:
                out.weights[seen[own[f]] - 1] += weight
            else:
                out.partners[n_entries], out.weights[n_entries] = own[f], weight
                seen[own[f]] = n_entries = n_entries + 1
    out.starts[n_owners] = n_entries
    return n_owners


@kernel
def _count_densely(out: Floats, table: _Table, first: int, first_partner: int, width: int) -> None:
    for row in range(table.n_rows):
        own = table.codes + row * table.n_factors
        if own[table.factor] > VOID:
            line = out + ((own[table.factor] - first) * width - first_partner)
            for f in range(table.factor + 1, table.n_factors):
                line[own[f]] += table.weights[row] if table.is_weighted else 1.0


def find_pairs(codes: Codes, edges: Sequence[int], weights: Array | None) -> list[Pairs]:
    """Return the pairs in rows of codes. Factor f has the codes from ``edges[f]`` to the next."""
    n_rows, n_factors = codes.shape
    given = NO_FLOATS if weights is None else weights
    tables = [
        _Table(codes, given, NO_INTEGERS, weights is not None, True, n_rows, n_factors, f)
        for f in range(n_factors - 1)
    ]
    found: dict[tuple[int, int], Pairs] = {}
    spans: list[tuple[_Table, int, int]] = []

    def prepare(table: _Table) -> None:
        first, stop, n_codes = edges[table.factor], edges[table.factor + 1], edges[-1]
        if 0 < (stop - first) * (n_codes - stop) <= n_rows // 4:
            found[table.factor, 0] = _from_dense(table, first, stop, n_codes)
            return
        if not _is_sorted(table):
            table.order, table.is_sorted = np.empty(n_rows, np.int64), False
            _sort(table, np.zeros(n_codes + 1, np.int64), n_codes)
        cuts = segments(n_rows, _ROW_COST * n_factors, max(n_rows // 64, n_codes // 8, 1))
        places = {0, n_rows, *(_next_owner(table, start) for start, _ in cuts[1:])}
        spans.extend((table, *ends) for ends in itertools.pairwise(sorted(places)))

    def list_span(span: tuple[_Table, int, int]) -> None:
        table, start, stop = span
        most = min(stop - start, edges[-1])
        room = (stop - start) * (n_factors - 1 - table.factor)  # of which unused pages cost nothing
        owners, starts, partners = (np.empty(n, np.int64) for n in (most, most + 1, room))
        out = Pairs(owners, starts, partners, np.empty(room), 0)
        count = _list_pairs(out, np.zeros(edges[-1], np.int64), table, start, stop)
        end = starts[count]
        parts = owners[:count], starts[: count + 1], partners[:end], out.weights[:end]
        found[table.factor, start] = Pairs(*parts, count)

    each(prepare, tables)
    each(list_span, spans)
    return [pairs for _, pairs in sorted(found.items()) if pairs.n_owners]


def _from_dense(table: _Table, first: int, stop: int, n_codes: int) -> Pairs:
    dense = np.zeros((stop - first, n_codes - stop))
    _count_densely(dense, table, first, stop, n_codes - stop)
    counts = np.count_nonzero(dense, axis=1)
    owners, taken = np.flatnonzero(counts), np.flatnonzero(dense)
    starts = np.append(0, counts[owners].cumsum())
    partners = taken % dense.shape[1] + stop
    return Pairs(owners + first, starts, partners, dense.ravel()[taken], len(owners))


def united_pairs(parts: Sequence[tuple[Pairs, Codes]], n_codes: int) -> list[Pairs]:
    """Return the sum of some pairs, each with the new code of every old one."""
    if not parts:
        return []
    ends = [
        (new[part.owners].repeat(np.diff(part.starts)), new[part.partners]) for part, new in parts
    ]
    codes = np.stack([np.concatenate(side) for side in zip(*ends, strict=True)], axis=1)
    weights = np.concatenate([part.weights for part, _ in parts])
    return find_pairs(codes, (0, 0, n_codes), weights)
