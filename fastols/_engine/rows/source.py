"""How kernels learn where their input lies: some arrays, and a table of integers about them."""

from typing import Any

from ..._jit.tracing import Integers, record, traced
from ..._jit.unboxing import Arrays, start_of

# The table's first line describes the whole. WEIGHTED is whether a part supplies column 0, ROOTED
# whether that holds the roots of the weights, and DROP whether a row with a NaN is left out.
# The first N_UNSHIFTED parts leave their shifts to the part that follows them.
N_PARTS, N_TERMS, SIZE, WEIGHTED, ROOTED, DROP, N_UNSHIFTED = range(7)

# Each later line is for a part: an array that supplies some adjacent columns. Steps are in bytes,
# and OFFSET leads from the start of the array to where row 0 would be.
READER, OFFSET, ROW_STEP, COLUMN_STEP, FIRST_COLUMN, N_COLUMNS, PRECISION, EXPONENT = range(8)
TABLE = EXPONENT  # a part of absorbed effects has their address there
LINE_SIZE = 8


@record
class Source:
    """Where the rows of ``[weights, X, y]`` lie in memory."""

    table: Integers
    arrays: Arrays

    @property
    def n_parts(self) -> Any:
        return self.table[N_PARTS]

    @property
    def weighted(self) -> Any:
        return self.table[WEIGHTED] > 0

    @property
    def rooted(self) -> Any:
        return self.table[ROOTED] > 0

    @property
    def drop(self) -> Any:
        return self.table[DROP] > 0

    def __getitem__(self, part: Any) -> Any:
        """Return a part's line of the table."""
        return self.table[(1 + part) * LINE_SIZE :]


@traced
def row_address(source: Source, part: Any, row: Any) -> Any:
    return start_of(source.arrays, part) + source[part][OFFSET] + row * source[part][ROW_STEP]
