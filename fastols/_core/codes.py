"""Turn keys into codes that count from 0, in the keys' sorted order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.keys import hash_keys, look_up, mark, sort_by_code
from .segments import READ_COST, spread

Codes = NDArray[np.int64]

_KEY_COST = 2 * READ_COST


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


def _by_table(keys: NDArray[Any]) -> tuple[Codes, NDArray[Any]] | None:
    """Encode integers without hashing them, if they lie close together."""
    integers, ends = np.ascontiguousarray(keys, np.int64), []
    spread(lambda a, b: ends.extend([keys[a:b].min(), keys[a:b].max()]), len(keys), _KEY_COST)
    lowest, highest = int(min(ends)), int(max(ends))
    if highest - lowest > len(keys) + 1000 or highest >= 2**63:
        return None
    present = np.zeros(highest - lowest + 1, np.int64)
    spread(lambda *span: mark(present, integers, lowest, *span), len(keys), _KEY_COST)
    levels = (np.flatnonzero(present) + lowest).astype(keys.dtype)
    if lowest == 0 and len(levels) == len(present):
        return integers, levels
    return recode(integers, present.cumsum() - 1, lowest), levels


def _in_whole_words(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind in "SU":
        return np.dtype(
            (dtype.type, max(-(-dtype.itemsize // 8), 1) * (8 if dtype.kind == "S" else 2))
        )
    return dtype if dtype.kind in "mM" else np.dtype(np.float64 if dtype.kind == "f" else np.int64)
