"""The fast tier's solver for many small fits, with one in each lane of a vector.

A fit is judged as a single one is: by how much solving magnifies the rounding of its sums. One
that might fall short of ten digits, or lose a column to the rank rule, is left UNSETTLED for the
precise tier.
"""

import functools
import math
from typing import Any

from ..._jit.decorator import subroutine
from ..._jit.simd import (
    absolute,
    any_lane,
    keep_loops_rolled,
    lane_numbers,
    load,
    maximum,
    minimum,
    multiply_add,
    on_stack,
    splat,
    store,
    where,
)
from ..._jit.target import FITS, LANES, PANEL_ROWS
from ..._jit.tracing import Floats, record, traced
from ..._jit.twofold import Twofold, exact_sum
from ..memory import aligned_zeros
from ..moments.summary import LARGEST_SQUARE, MAX_GAIN, SMALLEST_SQUARE
from ..moments.tiny import noise_ceiling
from ..rows.block import LOG_WEIGHTS, N_MISSING, N_ROWS
from ..rows.parts import Rows
from ..solve.digits import keeps_ten_digits
from .lanes import Lanes, entry, reshifted
from .outcomes import (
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

UNROLLED = 5  # columns of [1, X, y], up to which each size has a solver of its own
_MANY_COLUMNS = 24  # past which a panel's worth of lanes would not stay in cache


@functools.cache
def solver(fixed: int) -> subroutine[[Results, int, Lanes, int], None]:
    """Return the solver for a `fixed` size, which LLVM keeps in registers, or for any if it is 0.

    Its method is the sweep of ``elimination.solve``, with the ones as a column.
    """
    width = LANES if fixed else FITS

    @record
    class Vectors:
        data: Floats
        stride: int

        def __getitem__(self, index: Any) -> Any:
            return load(self.data + index * self.stride, width)

        def __setitem__(self, index: Any, values: Any) -> None:
            store(self.data + index * self.stride, splat(values, width))

        def __add__(self, count: Any) -> "Vectors":
            return Vectors(self.data + count * self.stride, self.stride)

    @traced
    def working_memory(lanes: Lanes) -> tuple[Any, Vectors]:
        if fixed:
            return fixed, Vectors(on_stack((entry(fixed, 0) + 4 * fixed) * width), width)
        keep_loops_rolled()
        return lanes.size, Vectors(lanes.scratch, width)

    @traced
    def every(value: Any) -> Any:
        return splat(value, width)

    @traced
    def any_of_first(count: Any, values: Any) -> Any:
        return any_lane(where(lane_numbers(width) < count, values, 0.0) > 0.0)

    def solve_lanes(results: Results, first: int, lanes: Lanes, count: int) -> None:
        size, cells = working_memory(lanes)
        last, stride, intercept = size - 1, lanes.stride, results.intercept
        reach = cells + entry(size, 0)
        centred, lead, variance = reach + size, reach + 2 * size, reach + 3 * size
        target, lanes.doubts[0] = cells + entry(last, 0), 0.0
        for at in range(0, count, width):
            sums, shift = Vectors(lanes.sums + at, stride), Vectors(lanes.shift + at, stride)
            slack, tally = Vectors(lanes.slack + at, stride), Vectors(lanes.tally + at, stride)
            weight = smallest = everything = sums[0]
            share = constant = per_weight = 1.0 / weight

            # Sweep out the ones, or without an intercept undo the shifts.
            for i in range(1, size):
                row, level = cells + entry(i, 0), shift[i]
                total, square = sums[entry(i, 0)], sums[entry(i, i)]
                mean = total * share
                centred[i], smallest = square - total * mean, minimum(square, smallest)
                # The rank rule allows for rounding in the inputs. Long integers may have had some.
                floor = where(
                    absolute(level) < 2.0**52, 8 * MAX_GAIN * lanes.eps[i] * lanes.eps[i], 1e-6
                )
                reach[i] = (
                    square
                    + slack[i]
                    + (floor + (0.0 if intercept else 1.0)) * level * level * weight
                )
                everything += reach[i]
                row[0] = -mean
                for j in range(1, i + 1):
                    product, other = sums[entry(i, j)], sums[entry(j, 0)]
                    if intercept:
                        row[j] = multiply_add(-mean, other, product)
                    else:
                        row[j] = reshifted(product, total, other, weight, level, shift[j])

            explained = largest = every(0.0)
            for j in range(1, last):
                largest = maximum(centred[j] * per_weight, largest)
                row = cells + entry(j, 0)
                variance[j] = share = 1.0 / row[j]
                smallest, level = minimum(row[j], smallest), row[0] - shift[j]
                for k in range(1, j):
                    level = multiply_add(-row[k], shift[k], level)
                    variance[k] = multiply_add(row[k] * share, row[k], variance[k])
                constant = multiply_add(level * share, level, constant)
                for i in range(j + 1, size):
                    later = cells + entry(i, 0)
                    lead[i] = later[j]
                    later[j] = multiple = -lead[i] * share
                    for k in range(j):
                        later[k] = multiply_add(multiple, row[k], later[k])
                    for k in range(j + 1, i + 1):
                        later[k] = multiply_add(multiple, lead[k], later[k])
                explained = multiply_add(lead[last] * share, lead[last], explained)

            n_here = count - at
            out = Vectors(results.table + first + at, results.stride)
            if n_here < width:
                out = Vectors(lanes.spill, width)
            statistics, written = out + 2 * last, 1 << SSE | 1 << EXPLAINED
            level, spread, scale = shift[last] - target[0], reach[last], centred[last]
            offsets = gain = inflation = every(0.0)
            tiny = every(-1.0)
            for k in range(1, last):
                out[k] = coef = 0.0 - target[k]
                out[last + k], offset = variance[k], coef * shift[k]
                level, offsets = level - offset, multiply_add(offset, offset, offsets)
                gain = multiply_add(variance[k], reach[k], gain)
                inflation = maximum(variance[k] * centred[k], inflation)
                spread = multiply_add(coef * reach[k], coef, spread)
                scale = maximum(coef * centred[k] * coef, scale)
                if last > 2:
                    ceiling = noise_ceiling(lanes.eps[k], largest) * weight
                    tiny = maximum(ceiling - centred[k], tiny)
            # With a row for each param, the fit passes through them all.
            n_rows = tally[N_ROWS]
            has_residuals = n_rows > last - 1 + intercept
            sse = where(has_residuals, target[last], 0.0)
            statistics[SSE], statistics[EXPLAINED] = sse, explained
            if not intercept:
                out[0], out[last], statistics[CENTRED] = 0.0, 0.0, centred[last]
                written |= 1 << CENTRED
            elif any_of_first(n_here, offsets * weight - 1e6 * scale):
                # The offsets would cancel in a prediction.
                exact = exact_sum(shift[last], -target[0])
                for k in range(1, last):
                    exact += Twofold(shift[k], every(0.0)) * target[k]
                out[0], out[last], statistics[CORRECTION] = exact.hi, constant, exact.lo
                written |= 1 << CORRECTION
            else:
                out[0], out[last] = level, constant

            # This is positive where a fit fails any of the tests.
            doubt = maximum(gain - MAX_GAIN, where(has_residuals, spread - sse * MAX_GAIN, 0.0))
            doubt = where(keeps_ten_digits(gain, inflation, spread, scale), doubt, 1.0)
            doubt = maximum(maximum(doubt, tiny), SMALLEST_SQUARE - smallest)
            spoiled = where(everything < LARGEST_SQUARE, 0.0, 1.0)
            doubt = maximum(maximum(doubt, spoiled), results.min_rows - n_rows)
            surplus = (weight if results.frequency else n_rows) - results.usual_count
            irregular = tally[N_MISSING] + absolute(tally[LOG_WEIGHTS])
            if any_of_first(n_here, doubt + absolute(surplus) + irregular):
                statistics[COUNT] = surplus
                written |= 1 << COUNT
                if any_of_first(n_here, irregular):
                    statistics[GAPS], statistics[LOGS] = tally[N_MISSING], tally[LOG_WEIGHTS]
                    written |= 1 << GAPS | 1 << LOGS
                if any_of_first(n_here, doubt):
                    too_few = where(n_rows < results.min_rows, 1.0 - spoiled, 0.0)
                    verdict = where(too_few > 0.0, float(TOO_FEW), float(UNSETTLED))
                    statistics[STATUS] = where(doubt > 0.0, verdict, 0.0)
                    lanes.doubts[0] = 1.0
                    written |= 1 << STATUS
                    for k in range(2 * last + EXPLAINED + 1):
                        out[k] = where(doubt > 0.0, math.nan, out[k])
                    if not intercept:
                        statistics[CENTRED] = where(doubt > 0.0, math.nan, centred[last])
            if n_here < width:
                _copy_spill(results, first + at, lanes.spill, width, n_here, written)

    return subroutine(solve_lanes, f"size{fixed}")


@subroutine
def _copy_spill(
    results: Results, first: int, spill: Floats, width: int, count: int, written: int
) -> None:
    """Copy the params, the variances and the statistics that have a bit in `written`."""
    keep_loops_rolled()
    for k in range(2 * results.n_terms + DIGITS):
        if k < 2 * results.n_terms or written >> k - 2 * results.n_terms & 1:
            for i in range(count):
                results.table[k * results.stride + first + i] = spill[k * width + i]


def new_lanes(rows: Rows, most: int) -> Lanes:
    """Return room for up to `most` fits of the rows' columns."""
    capacity = min(-(-most // FITS) * FITS, PANEL_ROWS if rows.size <= _MANY_COLUMNS else 32)
    return Lanes(
        aligned_zeros(Lanes.floats_needed(rows.size, capacity)),
        rows.eps,
        rows.size,
        capacity,
        solver(rows.size if rows.size <= UNROLLED else 0).address,
    )


def solve_cost(size: int) -> int:
    """Return the cost of solving one fit in a lane."""
    return 200 + size * size * (size + 10)
