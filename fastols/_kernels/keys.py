"""Number the distinct keys of a column: by a table if they are close integers, else by hashing."""

from .jit import kernel
from .simd import address_of, prefetch
from .tracing import Integers

_MIXER = -0x61C8864680B583EB  # 2**64 over the golden ratio
_AHEAD = 512  # keys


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
def sort_by_code(order: Integers, places: Integers, codes: Integers, n_rows: int) -> None:
    """List the rows by code, but for negative ones. `places` starts as each code's first place."""
    for row in range(n_rows):
        if codes[row] >= 0:
            order[places[codes[row]]] = row
            places[codes[row]] += 1
