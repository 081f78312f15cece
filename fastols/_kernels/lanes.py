"""The fast tier for many small fits, which solves one in each lane of a vector.

A fit is judged as a single one is: by how much solving magnifies the rounding of its sums. One
that might fall short of ten digits, or lose a column to the rank rule, is left UNSETTLED for the
precise tier.
"""

import math
from typing import Any

from .jit import subroutine
from .results import (
    CENTRED,
    CORRECTION,
    COUNT,
    DIGITS,
    EXPLAINED,
    GAPS,
    LOGS,
    SSE,
    STATUS,
    TOO_FEW,
    UNSETTLED,
    Results,
)
from .simd import (
    absolute,
    any_lane,
    keep_loops_rolled,
    lane_numbers,
    ldexp,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
    where,
)
from .summary import (
    FAST_ERROR,
    LARGEST_SQUARE,
    LOG_WEIGHTS,
    MAX_GAIN,
    N_MISSING,
    N_ROWS,
    SMALLEST_SQUARE,
    Summary,
)
from .target import FITS, LINE
from .tracing import Floats, record, traced
from .twofold import Twofold, exact_sum

_WORST_ERROR = 1e-10 / FAST_ERROR


@traced
def entry(i: Any, j: Any) -> Any:
    """Return the place of cell (i, j) in a packed lower triangle with its diagonal."""
    return (i * (i + 1) >> 1) + j


@record
class Lanes:
    """Rows of `capacity` floats, with a place for each of so many fits of one target.

    `slack` and `tally` must start as zeros, and keep their values from one solve to the next.
    """

    data: Floats
    eps: Floats  # the relative rounding of each column's own values
    size: int
    capacity: int  # a multiple of FITS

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
    def out(self) -> Any:
        """The first rows of a table of results."""
        return self.tally + (LOG_WEIGHTS + 1) * self.stride

    @property
    def scratch(self) -> Any:
        return self.out + (2 * self.size + DIGITS) * self.stride

    @staticmethod
    def floats_needed(size: int, capacity: int) -> int:
        return Lanes(0, None, size, capacity).scratch + 3 * size * FITS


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
    for slot in range(LOG_WEIGHTS + 1):
        lanes.tally[slot * stride + lane] = summary.tally[slot]
    for i in range(1, summary.size):
        lanes.shift[i * stride + lane] = ldexp(mean.hi[i], power[i] - power[0])
        lanes.slack[i * stride + lane] = ldexp(summary.slack[i], 2.0 * power[i])
        rest = weight * mean.lo[i]
        sums[entry(i, 0) * stride] = ldexp(rest, power[i] + power[0])
        for j in range(1, i + 1):
            centred = summary.scatter[i].hi[j] if j < i else summary.squares.hi[i]
            sums[entry(i, j) * stride] = ldexp(centred + rest * mean.lo[j], power[i] + power[j])


@traced
def _get(rows: Any, index: Any, stride: Any) -> Any:
    return load(rows + index * stride, FITS)


@traced
def _put(rows: Any, index: Any, stride: Any, values: Any) -> None:
    store(rows + index * stride, values)


@traced
def _all(value: Any) -> Any:
    return splat(value, FITS)


@traced
def _among_first(count: Any) -> Any:
    return lane_numbers(FITS) < count


@subroutine
def _unshift(lanes: Lanes, at: int) -> None:
    """Turn the features' and the target's shifted products into plain ones."""
    keep_loops_rolled()
    sums, shift, stride = lanes.sums + at, lanes.shift + at, lanes.stride
    for i in range(1, lanes.size):
        for j in range(1, i + 1):
            plain = reshifted(
                _get(sums, entry(i, j), stride),
                _get(sums, entry(i, 0), stride),
                _get(sums, entry(j, 0), stride),
                _get(sums, 0, stride),
                _get(shift, i, stride),
                _get(shift, j, stride),
            )
            _put(sums, entry(i, j), stride, plain)


@subroutine
def _correct_intercepts(lanes: Lanes, at: int) -> None:
    """Form the intercepts again in two words, where offsets would cancel in a prediction."""
    keep_loops_rolled()
    n_terms, stride, shift, out = lanes.size - 1, lanes.stride, lanes.shift + at, lanes.out + at
    level = exact_sum(
        _get(shift, n_terms, stride), -_get(lanes.sums + at, entry(n_terms, 0), stride)
    )
    for k in range(1, n_terms):
        level -= Twofold(_get(shift, k, stride), _all(0.0)) * _get(out, k, stride)
    _put(out, 0, stride, level.hi)
    _put(out, 2 * n_terms + CORRECTION, stride, level.lo)


@subroutine
def _solve_vector(results: Results, lanes: Lanes, at: int, count: int) -> int:
    """Solve the fits from `at` on by the sweep of ``solve.solve``, with the ones as a column.

    Returns a bit for each row of statistics that may be nonzero among the first `count` fits.
    """
    keep_loops_rolled()
    size, n_terms, stride, first = lanes.size, lanes.size - 1, lanes.stride, 1 - results.intercept
    sums, shift, out = lanes.sums + at, lanes.shift + at, lanes.out + at
    variance, statistics = out + n_terms * stride, out + 2 * n_terms * stride
    lead, reach, centred = (
        lanes.scratch,
        lanes.scratch + size * FITS,
        lanes.scratch + 2 * size * FITS,
    )

    weight = _get(sums, 0, stride)
    share, smallest, everything = 1.0 / weight, weight, weight
    for j in range(1, size):
        total, square = _get(sums, entry(j, 0), stride), _get(sums, entry(j, j), stride)
        _put(centred, j, FITS, square - total * total * share)
        smallest = minimum(square, smallest)
        # The rank rule allows for each value's own rounding, and long integers may have had some.
        level = _get(shift, j, stride)
        floor = where(absolute(level) < 2.0**52, 8 * MAX_GAIN * lanes.eps[j] * lanes.eps[j], 1e-6)
        square += _get(lanes.slack + at, j, stride) + (floor + first) * level * level * weight
        _put(reach, j, FITS, square)
        everything += square
    if first:
        _unshift(lanes, at)

    explained, constant = _all(0.0), share * (1.0 - first)
    for j in range(first, n_terms):
        row = sums + entry(j, 0) * stride
        if j > 0:
            pivot = _get(row, j, stride)
            share, smallest = 1.0 / pivot, minimum(pivot, smallest)
            _put(variance, j, stride, share)
            level = _get(row, 0, stride) - _get(shift, j, stride)
            for k in range(1, j):
                part = _get(row, k, stride)
                level = multiply_add(-part, _get(shift, k, stride), level)
                _put(
                    variance, k, stride, multiply_add(part * part, share, _get(variance, k, stride))
                )
            constant = multiply_add(level * level, share * (1.0 - first), constant)
        for i in range(j + 1, size):
            other = sums + entry(i, 0) * stride
            cross = _get(other, j, stride)
            _put(lead, i, FITS, cross)
            multiple = -cross * share
            _put(other, j, stride, multiple)
            for k in range(first, j):
                _put(
                    other,
                    k,
                    stride,
                    multiply_add(multiple, _get(row, k, stride), _get(other, k, stride)),
                )
            for k in range(j + 1, i + 1):
                _put(
                    other,
                    k,
                    stride,
                    multiply_add(multiple, _get(lead, k, FITS), _get(other, k, stride)),
                )
        if j > 0:
            explained = multiply_add(
                _get(lead, n_terms, FITS) * share, _get(lead, n_terms, FITS), explained
            )

    row = sums + entry(n_terms, 0) * stride
    sse, spread, scale = (
        _get(row, n_terms, stride),
        _get(reach, n_terms, FITS),
        _get(centred, n_terms, FITS),
    )
    intercept, offsets = _get(shift, n_terms, stride) - _get(row, 0, stride), _all(0.0)
    gain = inflation = _all(0.0)
    for k in range(1, n_terms):
        coef, inverse = 0.0 - _get(row, k, stride), _get(variance, k, stride)
        _put(out, k, stride, coef)
        offset = coef * _get(shift, k, stride)
        intercept, offsets = intercept - offset, offsets + absolute(offset)
        gain = multiply_add(inverse, _get(reach, k, FITS), gain)
        inflation = maximum(inverse * _get(centred, k, FITS), inflation)
        spread = multiply_add(coef * coef, _get(reach, k, FITS), spread)
        scale = maximum(coef * coef * _get(centred, k, FITS), scale)
    _put(out, 0, stride, _all(0.0) if first else intercept)
    _put(variance, 0, stride, constant)
    _put(statistics, SSE, stride, sse)
    _put(statistics, EXPLAINED, stride, explained)
    _put(statistics, CENTRED, stride, _get(centred, n_terms, FITS))
    _put(statistics, CORRECTION, stride, _all(0.0))
    written = first << CENTRED
    if not first and any_lane(offsets * offsets * weight > 1e6 * scale):
        _correct_intercepts(lanes, at)
        written |= 1 << CORRECTION

    n_rows, gaps = _get(lanes.tally + at, N_ROWS, stride), _get(lanes.tally + at, N_MISSING, stride)
    logs = _get(lanes.tally + at, LOG_WEIGHTS, stride)
    surplus = (weight if results.frequency else n_rows) - results.usual_count
    finite = everything < LARGEST_SQUARE
    safe = (smallest > SMALLEST_SQUARE) & finite & (gain <= MAX_GAIN) & (sse * MAX_GAIN >= spread)
    safe &= gain * inflation * spread <= _WORST_ERROR * _WORST_ERROR * scale
    status = where(safe, 0.0, float(UNSETTLED))
    status = where(
        n_rows < results.min_rows, where(finite, float(TOO_FEW), float(UNSETTLED)), status
    )
    _put(statistics, COUNT, stride, surplus)
    _put(statistics, GAPS, stride, gaps)
    _put(statistics, LOGS, stride, logs)
    _put(statistics, STATUS, stride, status)
    if any_lane(_among_first(count) & (absolute(surplus) + gaps + absolute(logs) + status > 0.0)):
        written |= 1 << COUNT
        written |= any_lane(gaps > 0.0) << GAPS | any_lane(absolute(logs) > 0.0) << LOGS
        if any_lane(_among_first(count) & (status > 0.0)):
            written |= 1 << STATUS
            for k in range(2 * n_terms + CENTRED + 1):
                if not COUNT <= k - 2 * n_terms <= LOGS:
                    _put(out, k, stride, where(status > 0.0, math.nan, _get(out, k, stride)))
    return written


@subroutine
def solve_lanes(results: Results, first: int, lanes: Lanes, count: int) -> bool:
    """Fill `count` columns from `first` on, and return whether any may be UNSETTLED."""
    written = 1 << SSE | 1 << EXPLAINED
    for at in range(0, count, FITS):
        written |= _solve_vector(results, lanes, at, count - at)
    for k in range(2 * results.n_terms + DIGITS):
        if k < 2 * results.n_terms or written >> k - 2 * results.n_terms & 1:
            to, row = results.table + k * results.stride + first, lanes.out + k * lanes.stride
            for i in range(0, count & -LINE, LINE):
                store(to + i, load(row + i))
            for i in range(count & -LINE, count):
                to[i] = row[i]
    return written >> STATUS & 1 > 0


@traced
def is_unsettled(results: Results, fit: Any) -> Any:
    return results.statistics[STATUS * results.stride + fit] >= UNSETTLED
