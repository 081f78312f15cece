"""How kernels learn where their input lies: a table with a line of integers for each part."""

from ..._jit.tracing import Integers, record

# Slots of a part: a strided block of memory that supplies some adjacent columns.
READER, ADDRESS, ROW_STEP, COLUMN_STEP, FIRST_COLUMN, N_COLUMNS, PRECISION, EXPONENT = range(8)
PART_SIZE = 8


@record
class Source:
    """Where the rows of ``[weights, X, y]`` lie in memory."""

    parts: Integers
    n_parts: int
    weighted: bool  # whether a part supplies column 0
    rooted: bool  # whether that part holds the roots of the weights, of either sign
    drop: bool  # whether a row that holds NaN is left out
