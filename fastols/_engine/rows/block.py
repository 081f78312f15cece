"""One thread's working memory: a panel of rows, and the raw sums taken from such panels."""

import functools
import math
from typing import Any

import numpy as np

from ..._jit.simd import (
    absolute,
    address_of,
    clear,
    floats_at,
    floor,
    integers_at,
    minimum,
    padded,
    where,
)
from ..._jit.target import LINE, PANEL_ROWS, PRECISE_HEIGHT, TILE_HEIGHT
from ..._jit.tracing import Floats, record, traced
from ..._jit.twofold import Twofolds
from ..memory import Array, aligned_zeros
from .source import N_TERMS, SIZE, Source

# Slots of a tally.
N_ROWS = 0  # rows of positive weight, each counting for the factor λ by which it has decayed
N_MISSING = 1  # rows dropped for a gap
LOG_WEIGHTS = 2  # sum of log w over the N_ROWS rows
SQUARED_DECAY = 3  # Σλ², in a summary
MEAN_DECAY = 4  # Σλ²w / Σλw, in a summary, for weights that are frequencies
TALLY_SIZE = 8

MERGE_SCRATCH = 4  # floats for each column
_VECTORS = 4 + MERGE_SCRATCH


@record
class Block:
    """A panel and its Gram matrix. All but the columns that `fill` writes must start as zeros.

    The panel holds `capacity` rows of ``[1, X, y]``, shifted and multiplied by the root
    weights, one column after another. So the first column of the Gram matrix holds the sums.
    The Gram matrix has its own buffer because threads may share it.
    """

    data: Floats
    gram: Floats
    n_terms: int
    size: int
    capacity: int  # whole lines
    words: int  # 2 in the precise tier

    @staticmethod
    def floats_needed(n_terms: int, size: int, capacity: int, words: int) -> tuple[int, int]:
        """Return the lengths of `data` and `gram`."""
        shape = Block(None, None, n_terms, size, capacity, words)
        return shape._panel_start + words * shape._panel_size, words * shape.gram_size

    @property
    def stride(self) -> Any:
        """The distance between the panel's columns: the odd line spreads them over the cache."""
        return self.capacity | LINE

    @property
    def gram_stride(self) -> Any:
        """Room for the terms, for a vector that starts at the last one, and for a square."""
        return padded(self.n_terms + LINE) | LINE

    @property
    def gram_size(self) -> Any:
        return (self.size + PRECISE_HEIGHT) * self.gram_stride

    @property
    def _length(self) -> Any:
        """The length of each vector, which covers a Gram row, or a line from any column."""
        return padded(self.size + LINE) | LINE

    @property
    def _panel_start(self) -> Any:
        return TALLY_SIZE + _VECTORS * self._length + 2 * self.stride + self.ahead_room

    @property
    def _panel_size(self) -> Any:
        return (self.size + TILE_HEIGHT) * self.stride  # edge tiles run over into zero columns

    def _vector(self, slot: int) -> Any:
        return self.data[TALLY_SIZE + slot * self._length :]

    @property
    def tally(self) -> Any:
        return self.data

    @property
    def zeros(self) -> Any:
        return self._vector(0)

    @property
    def shift(self) -> Any:
        """What was subtracted from each column, in the data's own units."""
        return self._vector(1)

    @property
    def exponent(self) -> Any:
        """Column j of the panel is in units of ``2**exponent[j]``."""
        return self._vector(2)

    @property
    def peak(self) -> Any:
        """Positive for each column that has differed from its shift; in two words, `whole_size`."""
        return self._vector(3)

    @property
    def ahead(self) -> Any:
        """The addresses of cache lines that the next panel will read."""
        return integers_at(address_of(self.spare[self.stride :]))

    @property
    def ahead_room(self) -> Any:
        return padded(minimum(self.size, 256) * self.capacity >> 4)

    @property
    def scratch(self) -> Any:
        return self._vector(4)

    @property
    def weights(self) -> Any:
        """The weight of each row of the panel: zero for padding and for dropped rows."""
        return self._vector(_VECTORS)

    @property
    def spare(self) -> Any:
        """Room for one more column."""
        return self.weights[self.stride :]

    @property
    def panel(self) -> Any:
        return self.data[self._panel_start :]

    @property
    def low_panel(self) -> Any:
        return self.panel[self._panel_size :]


@traced
def whole_size(value: Any) -> Any:
    """Return the magnitude of a whole number, infinity for a fraction, and NaN for a gap."""
    return where(floor(value) < value, math.inf, absolute(value))


@traced
def gram_row(block: Block, row: Any) -> Twofolds:
    """Return a row of the Gram matrix. In the fast tier its low words read as zero."""
    start, low = row * block.gram_stride, block.gram + block.gram_size
    return Twofolds(block.gram + start, where(block.words > 1, low + start, block.zeros))


@traced
def square_slot(block: Block, row: Any) -> Any:
    """Return where a Gram row keeps its column's square: tiles stop at the first target."""
    return where(row > block.n_terms, block.gram_stride - 1, row)


_block_floats = functools.lru_cache(Block.floats_needed)


def new_block(
    n_terms: int, size: int, n_rows: int, words: int = 1, gram: Array | None = None
) -> Block:
    """Return working memory for `n_rows` rows, with a Gram matrix of its own unless given one."""
    capacity = _capacity(n_rows)
    data_floats, gram_floats = _block_floats(n_terms, size, capacity, words)
    gram = np.zeros(gram_floats) if gram is None else gram
    return Block(aligned_zeros(data_floats), gram, n_terms, size, capacity, words)


def _capacity(n_rows: Any) -> Any:
    return minimum(padded(n_rows), PANEL_ROWS)


@functools.lru_cache(maxsize=1024)
def block_length(n_terms: int, size: int, n_rows: int, words: int) -> int:
    """Return the floats that `block_in` takes."""
    return LINE + sum(Block.floats_needed(n_terms, size, _capacity(n_rows), words))


def block_in(room: Any, source: Source, n_rows: Any, words: int) -> tuple[Block, Any]:
    """Lay a new block over some scratch, in traced code. Also return where it ends."""
    shape = source.table[N_TERMS], source.table[SIZE], _capacity(n_rows), words
    data = floats_at((address_of(room) + 8 * LINE - 1) & (-8 * LINE))
    data_floats, gram_floats = Block.floats_needed(*shape)
    block, length = Block(data, data + data_floats, *shape), data_floats + gram_floats
    filled = block._panel_start + block.size * block.stride
    clear(data, block._panel_start)
    clear(data + filled, length - filled)
    return block, data + length
