"""Find the rows that are alone in a level, repeatedly, with memory for the levels only.

Each level keeps the exclusive or of its rows' codes. With one row left, those are that row's.
"""

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.tracing import Integers
from ..rows.codes import Codes


@kernel
def _add_rows(links: Integers, codes: Integers, names: Integers, n_rows: int, width: int) -> None:
    for row in range(n_rows):
        own = codes + row * width
        for f in range(width):
            for g in range(width):
                links[own[f] * width + g] ^= names[own[g]]


@kernel
def _peel(counts: Integers, links: Integers, waiting: Integers, n_waiting: int, width: int) -> int:
    """Remove the row of each waiting level, and of those that this leaves with one. Count them."""
    n_removed = 0
    while n_waiting:
        n_waiting -= 1
        level = waiting[n_waiting]
        if counts[level] == 1:
            n_removed += 1
            own = links + level * width
            for f in range(width):
                other = own[f]
                counts[other] -= 1
                if other != level:
                    for g in range(width):
                        links[other * width + g] ^= own[g]
                    if counts[other] == 1:
                        waiting[n_waiting] = other
                        n_waiting += 1
    return n_removed


def links_of(codes: Codes, names: Codes) -> Codes:
    """Return, for each code, the exclusive or of its rows, with their codes given new `names`."""
    links = np.zeros((len(names), codes.shape[1]), np.int64)
    _add_rows(links, codes, names, *codes.shape)
    return links


def peeled(counts: Codes, links: Codes) -> tuple[NDArray[np.bool_], int]:
    """Return which levels still have rows, and how many rows went. This overwrites its input."""
    alone, waiting = np.flatnonzero(counts == 1), np.empty(len(counts), np.int64)
    waiting[: len(alone)] = alone
    n_removed = _peel(counts, links, waiting, len(alone), links.shape[1])
    return counts > 0, n_removed
