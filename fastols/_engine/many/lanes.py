"""The sums of many small fits, laid out so that each is one lane of a vector."""

from typing import Any

from ..._jit.decorator import subroutine
from ..._jit.simd import call, keep_loops_rolled, ldexp
from ..._jit.target import FITS, LINE
from ..._jit.tracing import Floats, record, traced
from ..moments.summary import Summary
from ..rows.block import LOG_WEIGHTS
from .outcomes import DIGITS, STATUS, UNSETTLED, Results

TALLY = LOG_WEIGHTS + 1


@traced
def entry(i: Any, j: Any) -> Any:
    """Return the place of cell (i, j) in a packed lower triangle with its diagonal."""
    return (i * (i + 1) >> 1) + j


@record
class Lanes:
    """Rows of `capacity` floats, with a place for each of so many fits of one target."""

    data: Floats
    eps: Floats  # the relative rounding of each column's own values
    size: int
    capacity: int  # a multiple of FITS
    solver: int  # the address of ``sweep.solver``

    @staticmethod
    def floats_needed(size: int, capacity: int) -> int:
        return Lanes(0, None, size, capacity, 0).scratch + (entry(size, 0) + 4 * size) * FITS

    @property
    def stride(self) -> Any:
        return self.capacity | LINE

    @property
    def sums(self) -> Any:
        """The weighted products of ``[1, X - shift, y - shift]``, a row for each `entry`."""
        return self.data

    @property
    def shift(self) -> Any:
        return self.data + entry(self.size, 0) * self.stride

    @property
    def slack(self) -> Any:
        """Sums of squares, besides those in `sums`, in proportion to which they were rounded."""
        return self.shift + self.size * self.stride

    @property
    def tally(self) -> Any:
        return self.slack + self.size * self.stride

    @property
    def doubts(self) -> Any:
        """One float, which the solver makes positive if it may have left a fit UNSETTLED."""
        return self.tally + TALLY * self.stride

    @property
    def spill(self) -> Any:
        """A table of results for the last vector, which may not be full."""
        return self.doubts + LINE

    @property
    def scratch(self) -> Any:
        return self.spill + (2 * self.size + DIGITS) * FITS


@traced
def solve_lanes(results: Results, first: Any, lanes: Lanes, count: Any) -> Any:
    """Fill `count` columns from `first` on, and return whether any may be UNSETTLED."""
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
def write_sums(lanes: Lanes, lane: int, summary: Summary) -> None:
    """Give a lane the rows of a summary, shifted by their rounded means."""
    keep_loops_rolled()
    stride, power, mean = lanes.stride, summary.exponent, summary.mean
    sums, weight = lanes.sums + lane, summary.squares.hi[0]
    sums[0] = ldexp(weight, 2.0 * power[0])
    for slot in range(TALLY):
        lanes.tally[slot * stride + lane] = summary.tally[slot]
    for i in range(1, summary.size):
        lanes.shift[i * stride + lane] = ldexp(mean.hi[i], power[i] - power[0])
        lanes.slack[i * stride + lane] = ldexp(summary.slack[i], 2.0 * power[i])
        rest = weight * mean.lo[i]
        sums[entry(i, 0) * stride] = ldexp(rest, power[i] + power[0])
        for j in range(1, i + 1):
            centred = summary.scatter[i].hi[j] if j < i else summary.squares.hi[i]
            sums[entry(i, j) * stride] = ldexp(centred + rest * mean.lo[j], power[i] + power[j])
