"""Turn keys into codes that count from 0, in the keys' sorted order.

Close integers are numbered by a table, and other keys by hashing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.simd import address_of, prefetch
from ..._jit.tracing import Integers
from ..segments import READ_COST, spread

_MIXER = -0x61C8864680B583EB  # 2**64 over the golden ratio
_AHEAD = 512  # keys

Codes = NDArray[np.int64]

_KEY_COST = 2 * READ_COST
_LIKELY_ROOM = 1 << 16  # keys below this are tried before any pass to find their range


@kernel
def mark(present: Integers, keys: Integers, lowest: int, room: int, start: int, stop: int) -> int:
    """Set ``present[key - lowest]`` for each key, and return the highest place that this took.

    If a key falls outside the table's `room`, return that instead. Threads may share the table.
    """
    highest = 0
    for i in range(start, stop):
        prefetch(address_of(keys + i + _AHEAD))
        place = keys[i] - lowest
        if not 0 <= place < room or keys[i] < lowest:
            return room
        if present[place] == 0:  # a store would take the line from other threads
            present[place], highest = 1, max(place, highest)
    return highest


@kernel
def look_up(
    codes: Integers, keys: Integers, table: Integers, lowest: int, start: int, stop: int
) -> None:
    """Write ``table[key - lowest]`` for each key. `codes` may be `keys`."""
    for i in range(start, stop):
        codes[i] = table[keys[i] - lowest]


@kernel
def hash_keys(
    codes: Integers, slots: Integers, bits: int, keys: Integers, width: int, n_rows: int
) -> bool:
    """Give each key of `width` words the slot where it first fell, unless the slots fill up.

    The ``2**bits`` slots must start as zeros. Each that is taken ends as its first row, plus 1.
    """
    room = 1 << bits - 1
    for i in range(n_rows):
        key, mixed = keys + i * width, 0
        for j in range(width):
            mixed = (mixed ^ key[j]) * _MIXER
            mixed ^= mixed >> 29
        slot = mixed * _MIXER >> 64 - bits
        while True:
            slot &= (1 << bits) - 1
            if slots[slot] == 0:
                slots[slot], room = i + 1, room - 1
                break
            other, differ = keys + (slots[slot] - 1) * width, 0
            for j in range(width):
                differ |= other[j] ^ key[j]
            if differ == 0:
                break
            slot += 1
        codes[i] = slot
        if room == 0:
            return False
    return True


@kernel
def count_codes(counts: Integers, codes: Integers, n_rows: int) -> None:
    """Add to the count of each row's code, but for negative ones."""
    for row in range(n_rows):
        if codes[row] >= 0:
            counts[codes[row]] += 1


@kernel
def sort_by_code(order: Integers, places: Integers, codes: Integers, n_rows: int) -> None:
    """List the rows by code, but for negative ones. `places` starts as each code's first place."""
    for row in range(n_rows):
        if codes[row] >= 0:
            order[places[codes[row]]] = row
            places[codes[row]] += 1


def encode(keys: NDArray[Any]) -> tuple[Codes, NDArray[Any]]:
    """Return each key's code, and the distinct keys. Equal keys must have equal bytes.

    The codes may be `keys` itself.
    """
    if len(keys) == 0:
        return np.empty(0, np.int64), keys
    if keys.dtype.kind in "biu" and (found := _by_table(keys)):
        return found
    words = np.ascontiguousarray(keys, _in_whole_words(keys.dtype)).view(np.int64)
    codes, bits = np.empty(len(keys), np.int64), min(len(keys).bit_length() + 1, 15)
    width = len(words) // len(keys)
    while not hash_keys(
        codes, slots := np.zeros(1 << bits, np.int64), bits, words, width, len(keys)
    ):
        bits = min(bits + 3, len(keys).bit_length() + 1)
    taken = np.flatnonzero(slots)
    levels = keys[slots[taken] - 1]
    order = np.argsort(levels)
    slots[taken[order]] = np.arange(len(order))
    return recode(codes, slots, out=codes), levels[order]


def recode(keys: Codes, table: Codes, lowest: int = 0, out: Codes | None = None) -> Codes:
    """Return ``table[keys - lowest]``."""
    codes = np.empty(len(keys), np.int64) if out is None else out
    spread(lambda *span: look_up(codes, keys, table, lowest, *span), len(keys), _KEY_COST)
    return codes


def sorted_rows(codes: Codes, n_codes: int) -> tuple[Codes, Codes]:
    """Return the rows in order of their codes, without those of -1, and where each code begins."""
    counts = np.zeros(n_codes + 1, np.int64)
    count_codes(counts[1:], codes, len(codes))
    edges = counts.cumsum()
    order = np.empty(edges[-1], np.int64)
    sort_by_code(order, edges.copy(), codes, len(codes))
    return order, edges


def narrowed(codes: Codes, n_codes: int) -> NDArray[np.signedinteger[Any]]:
    """Return a copy in the smallest type that holds them."""
    out = np.empty(len(codes), np.min_scalar_type(-n_codes))
    spread(lambda a, b: np.copyto(out[a:b], codes[a:b], "unsafe"), len(codes), _KEY_COST // 4)
    return out


def _by_table(keys: NDArray[Any]) -> tuple[Codes, NDArray[Any]] | None:
    """Encode integers without hashing them, if they lie close to 0 or else to each other."""
    integers, room = np.ascontiguousarray(keys, np.int64), len(keys) + 3000
    present = _present(integers, lowest := 0, min(room, _LIKELY_ROOM))
    if present is None:
        lowest, highest = int(keys.min()), int(keys.max())
        if highest - lowest >= room or highest >= 2**63:
            return None
        present = _present(integers, lowest, highest - lowest + 1)
    assert present is not None
    levels = (np.flatnonzero(present) + lowest).astype(keys.dtype)
    if lowest == 0 and len(levels) == len(present):
        return integers, levels
    out = None if np.may_share_memory(integers, keys) else integers
    return recode(integers, present.cumsum() - 1, lowest, out), levels


def _present(keys: Codes, lowest: int, room: int) -> Codes | None:
    """Return a 1 for each key from `lowest` on, unless one is outside `room`."""
    present = np.zeros(room, np.int64)
    places = spread(
        lambda *span: mark(present, keys, lowest, room, *span), len(keys), _KEY_COST // 4
    )
    return present[: max(places) + 1] if max(places) < room else None


def _in_whole_words(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind in "SU":
        return np.dtype(
            (dtype.type, max(-(-dtype.itemsize // 8), 1) * (8 if dtype.kind == "S" else 2))
        )
    return dtype if dtype.kind in "mM" else np.dtype(np.float64 if dtype.kind == "f" else np.int64)
