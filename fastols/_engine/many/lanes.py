"""The sums of many small fits, laid out so that each is one lane of a vector."""

import functools
from typing import Any

from ..._jit.decorator import subroutine
from ..._jit.simd import call, keep_loops_rolled, ldexp, minimum, padded
from ..._jit.target import FITS, LINE
from ..._jit.tracing import Floats, record, traced
from ..memory import aligned_zeros
from ..moments.summary import Summary
from ..rows.block import LOG_WEIGHTS
from .outcomes import DIGITS, STATUS, UNSETTLED, Results, entry

TALLY = LOG_WEIGHTS + 1


@traced
def scratch_rows(size: Any) -> Any:
    """Return how many vectors the solver works in."""
    return 2 * entry(size, 0) + 5 * size


@record
class Lanes:
    """Rows of `capacity` floats, with a place for each of so many fits."""

    data: Floats
    eps: Floats  # the relative rounding of each column's own values
    size: int  # with one target
    n_targets: int  # which share X, and so its factor
    capacity: int  # a multiple of FITS
    solver: int  # the address of ``sweep.solver_for`` them

    def resized(self, capacity: int) -> "Lanes":
        """Return new lanes like these."""
        data = aligned_zeros(_floats_needed(self.size, self.n_targets, capacity))
        return Lanes(data, self.eps, self.size, self.n_targets, capacity, self.solver)

    @property
    def stride(self) -> Any:
        return self.capacity | LINE

    @property
    def sums(self) -> Any:
        """The weighted products of ``[1, X - shift, y - shift]``, a row for each `entry`.

        Each further target adds `size` rows, like those of the first.
        """
        return self.data

    @property
    def shift(self) -> Any:
        return self.data + (entry(self.size - 1, 0) + self.n_targets * self.size) * self.stride

    @property
    def slack(self) -> Any:
        """Sums of squares, besides those in `sums`, in proportion to which they were rounded."""
        return self.shift + (self.size - 1 + self.n_targets) * self.stride

    @property
    def tally(self) -> Any:
        return self.slack + self.size * self.stride

    @property
    def doubts(self) -> Any:
        """For each target, a float that the solver makes 1 if it leaves a fit UNSETTLED."""
        return self.tally + TALLY * self.stride

    @property
    def shared(self) -> Any:
        """A table of what several targets have in common: variances, counts and TOO_FEW."""
        return self.doubts + padded(self.n_targets)

    @property
    def spill(self) -> Any:
        """A table of results for the last vector, which may not be full."""
        return self.shared + (2 * self.size + DIGITS) * self.stride

    @property
    def spilt_factor(self) -> Any:
        return self.spill + (2 * self.size + DIGITS) * FITS

    @property
    def scratch(self) -> Any:
        return self.spilt_factor + entry(self.size - 1, 0) * FITS


@functools.lru_cache
def _floats_needed(size: int, n_targets: int, capacity: int) -> int:
    return Lanes(0, None, size, n_targets, capacity, 0).scratch + scratch_rows(size) * FITS


@traced
def first_sum(lanes: Lanes, column: Any) -> Any:
    """Return the row of `sums` that has a column's total. Its other products follow."""
    within = minimum(column, lanes.size - 1)
    return entry(within, 0) + (column - within) * lanes.size


@traced
def solve_lanes(results: Results, first: Any, lanes: Lanes, count: Any) -> Any:
    """Fill `count` columns from `first` on, and return whether any is UNSETTLED."""
    lanes.doubts[0] = 0.0
    call(lanes.solver, results, first, lanes, count)
    return lanes.doubts[0] > 0.0


@traced
def is_unsettled(results: Results, fit: Any) -> Any:
    return results.statistics[STATUS * results.stride + fit] >= UNSETTLED


@traced
def reshifted(product: Any, sum_i: Any, sum_j: Any, weight: Any, step_i: Any, step_j: Any) -> Any:
    """Return a sum of products once each of its two columns has had a step added to it."""
    return product + (step_i * (sum_j + step_j * weight) + step_j * sum_i)


@subroutine
def write_means(shift: Floats, summary: Summary) -> None:
    keep_loops_rolled()
    for i in range(1, summary.size):
        shift[i] = ldexp(summary.mean.hi[i], summary.exponent[i] - summary.exponent[0])


@subroutine
def write_sums(lanes: Lanes, lane: int, summary: Summary, shift: Floats) -> None:
    """Give a lane the rows of a summary, with each column less its `shift`."""
    keep_loops_rolled()
    stride, power, mean = lanes.stride, summary.exponent, summary.mean
    sums, shifted_mean = lanes.sums + lane, lanes.scratch
    sums[0] = weight = ldexp(summary.squares.hi[0], 2.0 * power[0])
    for slot in range(TALLY):
        lanes.tally[slot * stride + lane] = summary.tally[slot]
    for i in range(1, summary.size):
        lanes.shift[i * stride + lane] = shift[i]
        if i < lanes.size:  # several targets come only from the precise tier, which has no slack
            lanes.slack[i * stride + lane] = ldexp(summary.slack[i], 2.0 * power[i])
        row, last = sums + first_sum(lanes, i) * stride, minimum(i, summary.n_terms)
        unit = power[i] - power[0]
        shifted_mean[last] = (ldexp(mean.hi[i], unit) - shift[i]) + ldexp(mean.lo[i], unit)
        row[0] = total = weight * shifted_mean[last]
        for j in range(1, last):
            centred = ldexp(summary.scatter[i].hi[j], power[i] + power[j])
            row[j * stride] = centred + total * shifted_mean[j]
        centred = ldexp(summary.squares.hi[i], 2.0 * power[i])
        row[last * stride] = centred + total * shifted_mean[last]


@subroutine
def move_lane(lanes: Lanes, to: int, lane: int) -> None:
    """Copy the sums and the tally of one target's lane to another that has the same shifts."""
    keep_loops_rolled()
    for k in range(entry(lanes.size, 0)):
        lanes.sums[k * lanes.stride + to] = lanes.sums[k * lanes.stride + lane]
    for slot in range(TALLY):
        lanes.tally[slot * lanes.stride + to] = lanes.tally[slot * lanes.stride + lane]
