"""Turn keys into codes that count from 0, in the keys' sorted order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.keys import hash_keys, look_up, mark, sort_by_code
from .segments import READ_COST, spread

Codes = NDArray[np.int64]

_KEY_COST = 2 * READ_COST
_LIKELY_ROOM = 1 << 16  # keys below this are tried before any pass to find their range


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
    edges = np.bincount(codes + 1, minlength=n_codes + 1).cumsum()
    edges -= edges[0]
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
    return recode(integers, present.cumsum() - 1, lowest), levels


def _present(keys: Codes, lowest: int, room: int) -> Codes | None:
    """Return a 1 for each key from `lowest` on, unless one is outside `room`."""
    present, places = np.zeros(room, np.int64), []
    spread(
        lambda *span: places.append(mark(present, keys, lowest, room, *span)),
        len(keys),
        _KEY_COST // 4,
    )
    return present[: max(places) + 1] if max(places) < room else None


def _in_whole_words(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind in "SU":
        return np.dtype(
            (dtype.type, max(-(-dtype.itemsize // 8), 1) * (8 if dtype.kind == "S" else 2))
        )
    return dtype if dtype.kind in "mM" else np.dtype(np.float64 if dtype.kind == "f" else np.int64)
