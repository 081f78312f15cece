"""The mergeable summary of a set of rows, in one flat float64 buffer.

Columns are numbered as in ``[1, X, y]``: 0 is the column of ones, then come the features,
then the targets. The ones and the features are the *terms*.
"""

from typing import Any

from .jit import kernel, subroutine
from .simd import absolute, exponent, ldexp, maximum, minimum, power_of_two
from .tracing import Floats, Integers, record, traced
from .twofold import Twofolds, scaled

# Slots of a tally.
N_ROWS = 0  # rows of positive weight
N_MISSING = 1  # rows dropped for a gap
LOG_WEIGHTS = 2  # sum of log w over the N_ROWS rows
TALLY_SIZE = 8

# The error of an entry of the scatter, relative to the norms of its two columns.
FAST_ERROR, PRECISE_ERROR = 2e-15, 1e-29

# Float64 sums keep ten digits while their rounding is magnified by no more than this.
MAX_GAIN = 1e4

# Sums of squares within which float64 needs no scaling.
SMALLEST_SQUARE, LARGEST_SQUARE = 1e-200, 1e250

# The exponent of an all-zero column, which yields to any other in a merge.
NO_EXPONENT = -4000


@traced
def row_length(row: Any, n_terms: Any) -> Any:
    """Return the entries in a row of a `Triangle`."""
    return minimum(row, n_terms)


@traced
def row_start(row: Any, n_terms: Any) -> Any:
    """Return the entries that come before a row of a `Triangle`."""
    length = row_length(row, n_terms)
    return (length * (length - 1) >> 1) + (row - length) * n_terms


@record
class Triangle:
    """A packed matrix in which each column has a row, with an entry for each earlier term."""

    entries: Twofolds
    n_terms: int

    def __getitem__(self, row: Any) -> Twofolds:
        return self.entries + row_start(row, self.n_terms)


def triangle_at(data: Any, n_terms: Any, size: Any) -> Triangle:
    """Lay a `Triangle` over ``2 * row_start(size, n_terms)`` floats."""
    count = row_start(size, n_terms)
    return Triangle(Twofolds(data[:count], data[count : 2 * count]), n_terms)


@record
class Summary:
    """Weighted means and centred cross products, in two words. All zeros is the empty summary.

    Column j, multiplied by the root weights, is held in units of ``2**exponent[j]``, so that
    every entry is near 1 whatever the data's magnitude. Means are in the units that follow
    from that, ``2**(exponent[j] - exponent[0])``.
    """

    data: Floats
    n_terms: int
    size: int  # terms and targets

    @staticmethod
    def floats_needed(n_terms: int, size: int) -> int:
        return TALLY_SIZE + 7 * size + 2 * row_start(size, n_terms)

    @property
    def length(self) -> Any:
        return self.floats_needed(self.n_terms, self.size)

    def _vector(self, slot: int) -> Any:
        start = TALLY_SIZE + slot * self.size
        return self.data[start : start + self.size]

    @property
    def tally(self) -> Any:
        return self.data[:TALLY_SIZE]

    @property
    def exponent(self) -> Any:
        return self._vector(0)

    @property
    def slack(self) -> Any:
        """Shifted sums of squares of what the fast tier summed, which bound its rounding."""
        return self._vector(1)

    @property
    def eps(self) -> Any:
        """The relative rounding of each column's own values."""
        return self._vector(2)

    @property
    def mean(self) -> Twofolds:
        return Twofolds(self._vector(3), self._vector(4))

    @property
    def squares(self) -> Twofolds:
        """The sum of the weights, then each column's centred sum of squares."""
        return Twofolds(self._vector(5), self._vector(6))

    @property
    def scatter(self) -> Triangle:
        """Centred cross products. Those with the column of ones are zero."""
        return triangle_at(self.data[TALLY_SIZE + 7 * self.size :], self.n_terms, self.size)


@traced
def reach(summary: Summary, column: Any) -> Any:
    """Return the sum of squares in proportion to which float64 work on a column is rounded."""
    return maximum(summary.squares.hi[column], summary.slack[column])


MERGE_SCRATCH = 4  # floats for each column


@kernel
def merge(total: Summary, other: Summary, scratch: Floats) -> None:
    """Add the rows of `other` to `total`, which has the same columns. Either may be empty."""
    size, was_empty = total.size, total.tally[N_ROWS] <= 0
    for slot in range(TALLY_SIZE):
        total.tally[slot] += other.tally[slot]
    if other.tally[N_ROWS] <= 0:
        total.squares.hi[0] += other.squares.hi[0]  # zero, or NaN to tell of a bad value
        return

    # Bring both to the larger unit of each column.
    ours, theirs, gap = scratch, scratch + size, Twofolds(scratch + 2 * size, scratch + 3 * size)
    ours_0 = theirs_0 = 0.0
    for j in range(size):
        mine = NO_EXPONENT if was_empty else total.exponent[j]
        common = maximum(mine, other.exponent[j])
        if j == 0:
            ours_0, theirs_0 = mine - common, other.exponent[0] - common
        total.exponent[j] = common
        ours[j], theirs[j] = power_of_two(mine - common), power_of_two(other.exponent[j] - common)
        mean = scaled(total.mean[j], power_of_two(mine - common - ours_0))
        total.mean[j] = mean
        gap[j] = scaled(other.mean[j], power_of_two(other.exponent[j] - common - theirs_0)) - mean

    our_weight = scaled(total.squares[0], ours[0] * ours[0])
    their_weight = scaled(other.squares[0], theirs[0] * theirs[0])
    total.squares[0] = our_weight + their_weight
    our_share, their_share = our_weight / total.squares[0], their_weight / total.squares[0]
    for i in range(1, size):
        # Stepping from the heavier side keeps a far, light mean from cancelling the other.
        if our_share.hi >= 0.5:
            total.mean[i] += gap[i] * their_share
        else:
            unit = power_of_two(other.exponent[i] - total.exponent[i] - theirs_0)
            total.mean[i] = scaled(other.mean[i], unit) - gap[i] * our_share
        pull, a, b = gap[i] * (our_weight * their_share), ours[i], theirs[i]
        row, added = total.scatter[i], other.scatter[i]
        for j in range(row_length(i, total.n_terms)):
            row[j] = scaled(row[j], a * ours[j]) + scaled(added[j], b * theirs[j]) + pull * gap[j]
        total.squares[i] = (
            scaled(total.squares[i], a * a) + scaled(other.squares[i], b * b) + pull * gap[i]
        )
        total.slack[i] = total.slack[i] * a * a + other.slack[i] * b * b
        total.eps[i] = maximum(total.eps[i], other.eps[i])


@subroutine
def _has_faded(summary: Summary, j: int) -> bool:
    """Return whether column j has been zero in all but some 1e-280 of the weight."""
    trace = absolute(summary.mean.hi[j])
    if j < summary.n_terms < summary.size:
        trace = maximum(trace, absolute(summary.scatter[summary.size - 1].hi[j]))
    return 0.0 < trace < 1e-140 or summary.exponent[j] - summary.exponent[0] < -1500


@kernel
def decay(summary: Summary, factor: float, unit: Floats) -> None:
    """Multiply every row's weight, and its part in the count, by a `factor` above 1e-200.

    The units shrink with the sums, so that an old outlier cannot crowd out the new rows. A
    column that has long been zero becomes exactly so, before its cross products underflow.
    """
    summary.tally[N_ROWS] *= factor
    summary.tally[LOG_WEIGHTS] *= factor
    weight = summary.squares.hi[0]
    for i in range(summary.size):
        square = (reach(summary, i) + weight * summary.mean.hi[i] * summary.mean.hi[i]) * factor
        power = exponent(square) >> 1 if square > 0.0 else 0
        summary.exponent[i] += power
        unit[i] = own = power_of_two(-power)
        if i > 0 and _has_faded(summary, i):
            summary.exponent[i], unit[i], own = NO_EXPONENT, 0.0, 0.0
        summary.mean[i] = scaled(summary.mean[i], own / unit[0])
        summary.squares[i] = summary.squares[i] * (factor * own * own)
        summary.slack[i] *= factor * own * own
        row = summary.scatter[i]
        for j in range(row_length(i, summary.n_terms)):
            row[j] = row[j] * (factor * own * unit[j])


@kernel
def plain_sums(out: Floats, summary: Summary) -> None:
    """Write the weighted sums of each column, of its squares, and of targets times terms."""
    size = summary.size
    n_terms = summary.n_terms
    weight = summary.squares[0]
    power = summary.exponent
    for i in range(size):
        total = weight * summary.mean[i]
        out[i] = ldexp(total.hi if i else weight.hi, power[i] + power[0])
        out[size + i] = ldexp((summary.squares[i] + total * summary.mean[i]).hi, 2.0 * power[i])
        for j in range(n_terms if i >= n_terms else 0):
            product = summary.scatter[i][j] + total * summary.mean[j]
            out[2 * size + (i - n_terms) * n_terms + j] = ldexp(product.hi, power[i] + power[j])


@kernel
def select(part: Summary, whole: Summary, columns: Integers) -> None:
    """Fill `part` with the given columns of `whole`. Its terms must be terms there too."""
    for slot in range(TALLY_SIZE):
        part.tally[slot] = whole.tally[slot]
    for i in range(part.size):
        a = columns[i]
        part.exponent[i] = whole.exponent[a]
        part.slack[i] = whole.slack[a]
        part.eps[i] = whole.eps[a]
        part.mean[i], part.squares[i] = whole.mean[a], whole.squares[a]
        for j in range(row_length(i, part.n_terms)):
            b = columns[j]
            if a == b:
                part.scatter[i][j] = whole.squares[a]
            else:
                part.scatter[i][j] = whole.scatter[maximum(a, b)][minimum(a, b)]
