"""Merge, decay, penalise and select from summaries."""

from collections.abc import Iterable

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    absolute,
    clear,
    exponent,
    keep_loops_rolled,
    ldexp,
    maximum,
    minimum,
    power_of_two,
)
from ..._jit.tracing import Floats, Integers, traced
from ..._jit.twofold import Twofolds, scaled
from ..memory import Array
from ..rows.block import (
    LOG_WEIGHTS,
    MEAN_DECAY,
    MERGE_SCRATCH,
    N_MISSING,
    N_ROWS,
    SQUARED_DECAY,
    TALLY_SIZE,
)
from .summary import NO_EXPONENT, Summary, new_summary, reach, row_length
from .tiny import may_be_noise, mean_square, noise_ceiling

_FORGOTTEN = 1e-150  # a count of rows that has decayed to nothing


@kernel
def merge(total: Summary, other: Summary, scratch: Floats) -> None:
    """Add the rows of `other` to `total`, which has the same columns. Either may be empty.

    `scratch` is left with each column's change of unit in `total`, that in `other`, and the two
    words of the gap between their means.
    """
    size, was_empty = total.size, total.tally[N_ROWS] <= 0
    our_decay = total.tally[MEAN_DECAY]
    for slot in range(TALLY_SIZE):
        total.tally[slot] += other.tally[slot]
    if other.tally[N_ROWS] <= 0:
        total.tally[MEAN_DECAY] = our_decay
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
    total.tally[MEAN_DECAY] = our_decay + (other.tally[MEAN_DECAY] - our_decay) * their_share.hi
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
        total.was_large[i] = maximum(total.was_large[i], other.was_large[i])


@subroutine
def _has_faded(summary: Summary, j: int) -> bool:
    """Return whether column j has been zero in all but some 1e-280 of the weight."""
    trace = absolute(summary.mean.hi[j])
    if j < summary.n_terms < summary.size:
        trace = maximum(trace, absolute(summary.scatter[summary.size - 1].hi[j]))
    return 0.0 < trace < 1e-140 or summary.exponent[j] - summary.exponent[0] < -1500


@kernel
def note_large(summary: Summary) -> bool:
    """Mark the features that are too large to be noise, and return whether any other may be."""
    any_tiny = False
    for i in range(1, summary.n_terms):
        if mean_square(summary, i, summary.mean.hi[i]) > noise_ceiling(summary.eps[i], 1e300):
            summary.was_large[i] = 1.0
        elif may_be_noise(summary, i):
            any_tiny = True
    return any_tiny


@kernel
def decay(summary: Summary, factor: float, unit: Floats) -> None:
    """Multiply every row's weight, and its part in the count, by a `factor` above 1e-200.

    The units shrink with the sums, so that an old outlier cannot crowd out the new rows. A
    column that has long been zero becomes exactly so, before its cross products underflow.
    """
    summary.tally[N_ROWS] *= factor
    summary.tally[LOG_WEIGHTS] *= factor
    summary.tally[SQUARED_DECAY] = summary.tally[SQUARED_DECAY] * factor * factor
    summary.tally[MEAN_DECAY] *= factor
    weight = summary.squares.hi[0]
    note_large(summary)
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
def select(part: Summary, whole: Summary, columns: Integers) -> None:
    """Fill `part` with the given columns of `whole`. Its terms must be terms there too."""
    for slot in range(TALLY_SIZE):
        part.tally[slot] = whole.tally[slot]
    for i in range(part.size):
        a = columns[i]
        part.exponent[i] = whole.exponent[a]
        part.slack[i] = whole.slack[a]
        part.eps[i], part.was_large[i] = whole.eps[a], whole.was_large[a]
        part.mean[i], part.squares[i] = whole.mean[a], whole.squares[a]
        for j in range(row_length(i, part.n_terms)):
            b = columns[j]
            if a == b:
                part.scatter[i][j] = whole.squares[a]
            else:
                part.scatter[i][j] = whole.scatter[maximum(a, b)][minimum(a, b)]


def merge_into(total: Summary, other: Summary) -> None:
    """Add the rows of `other` to `total`."""
    merge(total, other, np.empty(MERGE_SCRATCH * total.size))


def copied(summary: Summary) -> Summary:
    return Summary(summary.data.copy(), summary.n_terms, summary.size)


def merged(first: Summary, second: Summary) -> Summary:
    total = copied(first)
    merge_into(total, second)
    return total


def decayed(summary: Summary, factor: float) -> Summary:
    if factor * summary.tally.item(N_ROWS) < _FORGOTTEN:
        faded = new_summary(summary.n_terms, summary.size)
        faded.tally[N_MISSING] = summary.tally[N_MISSING]
    else:
        faded = copied(summary)
        decay(faded, factor, np.empty(summary.size))
    return faded


def selected(summary: Summary, features: Iterable[int], targets: Iterable[int]) -> Summary:
    """Return the summary of some of the features and targets, in the given order."""
    terms = [0, *features]
    columns = np.array([*terms, *targets], np.int64)
    part = new_summary(len(terms), len(columns))
    select(part, summary, columns)
    return part


@subroutine
def _penalise_column(summary: Summary, j: int, penalty: float) -> None:
    keep_loops_rolled()
    power = maximum(summary.exponent[j], (exponent(penalty) + 1) >> 1)
    unit, summary.exponent[j] = power_of_two(summary.exponent[j] - power), power
    summary.mean[j], summary.slack[j] = (
        scaled(summary.mean[j], unit),
        summary.slack[j] * unit * unit,
    )
    summary.squares[j] = scaled(summary.squares[j], unit * unit) + ldexp(penalty, -2.0 * power)
    if unit != 1.0:
        for k in range(1, j):
            summary.scatter[j][k] = scaled(summary.scatter[j][k], unit)
        for i in range(j + 1, summary.size):
            summary.scatter[i][j] = scaled(summary.scatter[i][j], unit)


@kernel
def penalise(summary: Summary, penalty: float) -> None:
    """Add a `penalty` above 0 to each feature's sum of squares."""
    keep_loops_rolled()
    for j in range(1, summary.n_terms):
        _penalise_column(summary, j, penalty)
    clear(summary.eps, summary.size)  # a penalty keeps even dependent columns apart


@kernel
def penalise_each(summary: Summary, penalties: Floats) -> None:
    """Do the same with a penalty for each feature."""
    keep_loops_rolled()
    for j in range(1, summary.n_terms):
        _penalise_column(summary, j, penalties[j - 1])
    clear(summary.eps, summary.size)


def penalised(summary: Summary, penalty: float | Array) -> Summary:
    """Return the summary with one `penalty`, or its own, added to each feature's sum of squares."""
    if isinstance(penalty, np.ndarray):
        penalise_each(summary := copied(summary), penalty)
    elif penalty and summary.tally[N_ROWS]:
        penalise(summary := copied(summary), penalty)
    return summary


@traced
def empty(summary: Summary) -> None:
    """Make a summary the empty one."""
    clear(summary.data, summary.length)


@subroutine
def copy(to: Summary, summary: Summary) -> None:
    keep_loops_rolled()
    for i in range(summary.length):
        to.data[i] = summary.data[i]
