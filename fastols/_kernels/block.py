"""One thread's working memory: a panel of rows, and the raw sums taken from such panels."""

from typing import Any

from .jit import kernel, subroutine
from .simd import (
    address_of,
    exponent,
    integers_at,
    keep_loops_rolled,
    ldexp,
    maximum,
    minimum,
    padded,
    power_of_two,
    where,
)
from .source import FIRST_COLUMN, N_COLUMNS, PART_SIZE, PRECISION, Source
from .summary import (
    MERGE_SCRATCH,
    N_MISSING,
    N_ROWS,
    NO_EXPONENT,
    TALLY_SIZE,
    Summary,
    merge,
    row_length,
)
from .target import LINE, PRECISE_HEIGHT, TILE_HEIGHT, TILE_WIDTH
from .tracing import Floats, record, traced
from .twofold import Twofolds, exact_sum, scaled, subtract_multiple

_VECTORS = 4 + MERGE_SCRATCH


@record
class Block:
    """A panel and its Gram matrix. Both buffers must start as zeros.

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
        return padded(self.n_terms + TILE_WIDTH + 1) | LINE

    @property
    def gram_size(self) -> Any:
        return (self.size + PRECISE_HEIGHT) * self.gram_stride

    @property
    def _length(self) -> Any:
        """The length of each vector, which covers a Gram row too."""
        return padded(self.size + TILE_WIDTH + 1) | LINE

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
        """Positive for each column that has been seen to differ from its shift."""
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
def gram_row(block: Block, row: Any) -> Twofolds:
    """Return a row of the Gram matrix. In the fast tier its low words read as zero."""
    start, low = row * block.gram_stride, block.gram + block.gram_size
    return Twofolds(block.gram + start, where(block.words > 1, low + start, block.zeros))


@traced
def square_slot(block: Block, row: Any) -> Any:
    """Return where a Gram row keeps its column's square: tiles stop at the first target."""
    return where(row > block.n_terms, block.gram_stride - 1, row)


@subroutine
def note_precision(summary: Summary, source: Source) -> None:
    """Record how finely the source's dtypes round each column."""
    keep_loops_rolled()
    for part in range(0, source.n_parts * PART_SIZE, PART_SIZE):
        first = source.parts[part + FIRST_COLUMN]
        for j in range(first, first + source.parts[part + N_COLUMNS]):
            summary.eps[j] = maximum(summary.eps[j], power_of_two(-source.parts[part + PRECISION]))


@subroutine
def centre(summary: Summary, block: Block, source: Source) -> None:
    """Overwrite `summary` with that of the rows whose raw sums are in `block`."""
    for slot in range(TALLY_SIZE):
        summary.tally[slot] = block.tally[slot]
    if block.tally[N_ROWS] <= 0:
        summary.squares[0] = 0.0
        for i in range(1, block.size):  # a NaN in a row of no weight must still show
            summary.squares.hi[0] += gram_row(block, i).hi[0]
        return
    note_precision(summary, source)
    unit = block.scratch
    offset = Twofolds(block.scratch + block.size, block.scratch + 2 * block.size)
    for i in range(block.size):
        raw, shift = gram_row(block, i), block.shift[i]
        square = raw[square_slot(block, i)]
        square = exact_sum(square.hi, square.lo)
        power = where(square.hi > 0.0, block.exponent[i] + (exponent(square.hi) >> 1), NO_EXPONENT)
        if shift != 0.0:
            power = maximum(power, summary.exponent[0] + maximum(exponent(shift), -1000))
        summary.exponent[i], unit[i] = power, power_of_two(block.exponent[i] - power)
        square = scaled(scaled(square, unit[i]), unit[i])
        summary.squares[i], summary.slack[i] = square, where(block.words > 1, 0.0, square.hi)
        if i == 0:
            continue
        total = scaled(scaled(exact_sum(raw.hi[0], raw.lo[0]), unit[i]), unit[0])
        offset[i] = total / summary.squares[0]
        summary.mean[i] = offset[i] + ldexp(shift, summary.exponent[0] - power)
        summary.squares[i] = square - total * offset[i]
        row, length, own = summary.scatter[i], row_length(i, block.n_terms), unit[i]
        for j in range(1, length):
            row[j] = scaled(scaled(raw[j], own), unit[j])
        subtract_multiple(row + 1, total, offset + 1, length - 1)


@kernel
def absorb(total: Summary, spare: Summary, block: Block, source: Source) -> None:
    """Add the raw sums in `block` to `total`. `spare` may be overwritten."""
    if total.tally[N_ROWS] + total.tally[N_MISSING] + total.squares.hi[0] == 0.0:
        centre(total, block, source)
    else:
        centre(spare, block, source)
        merge(total, spare, block.scratch)
