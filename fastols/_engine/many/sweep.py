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
    address_of,
    any_lane,
    keep_loops_rolled,
    lane_numbers,
    load,
    maximum,
    minimum,
    multiply_add,
    on_stack,
    prefetch,
    splat,
    store,
    where,
)
from ..._jit.target import FITS, LANES, LINE, PANEL_ROWS
from ..._jit.tracing import Floats, record, traced
from ..._jit.twofold import Twofold, exact_sum
from ..moments.summary import LARGEST_SQUARE, MAX_GAIN, SMALLEST_SQUARE
from ..moments.tiny import noise_ceiling
from ..rows.block import LOG_WEIGHTS, N_MISSING, N_ROWS
from ..rows.parts import Rows
from ..solve.digits import keeps_ten_digits
from .lanes import Lanes, reshifted, scratch_rows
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
    Options,
    Results,
    entry,
)

UNROLLED = 5  # columns of [1, X, y], up to which each size has a solver of its own
_MANY_COLUMNS = 24  # past which a panel's worth of lanes would not stay in cache


@functools.cache
def _solver(
    fixed: int, is_alone: bool, is_plain: bool
) -> subroutine[[Results, int, Lanes, int], None]:
    """Return the solver for a `fixed` size, which LLVM keeps in registers, or for any if it is 0.

    Its method is the sweep of ``elimination.solve``, with the ones as a column. Unless one target
    `is_alone`, what depends only on X goes to ``lanes.shared`` rather than to each one's results.
    One that `is_plain` has no penalty and keeps no factor, which makes it a twentieth faster.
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
            return fixed, Vectors(on_stack(scratch_rows(fixed) * width), width)
        keep_loops_rolled()
        return lanes.size, Vectors(lanes.scratch, width)

    @traced
    def every(value: Any) -> Any:
        return splat(value, width)

    @traced
    def any_of_first(count: Any, values: Any) -> Any:
        return any_lane(where(lane_numbers(width) < count, values, 0.0) > 0.0)

    @traced
    def void(values: Any, too_few: Any) -> Any:
        return where(too_few > 0.0, math.nan, values)

    @traced
    def reach_of(square: Any, level: Any, weight: Any, eps: Any, intercept: Any) -> Any:
        # The rank rule allows for rounding in the inputs. Long integers may have had some.
        floor = where(absolute(level) < 2.0**52, 8 * MAX_GAIN * eps * eps, 1e-6)
        return square + (floor + where(intercept, 0.0, 1.0)) * level * level * weight

    def solve_lanes(results: Results, first: int, lanes: Lanes, count: int) -> None:
        size, cells = working_memory(lanes)
        last, stride, intercept = size - 1, lanes.stride, results.intercept
        is_penalised = not is_plain and results.penalties[0] > 0.0
        keeps_factor = is_alone and not is_plain and results.keeps_factor
        target, leads = cells + entry(last, 0), cells + entry(size, 0)
        reach = leads + entry(size, 0)
        centred, shares, variance = reach + size, reach + 2 * size, reach + 3 * size
        levels = reach + 4 * size
        for at in range(0, count, width):
            sums, shift = Vectors(lanes.sums + at, stride), Vectors(lanes.shift + at, stride)
            slack, tally = Vectors(lanes.slack + at, stride), Vectors(lanes.tally + at, stride)
            weight = smallest = everything = sums[0]
            constant = per_weight = 1.0 / weight
            # Adding -0.0 changes nothing, so the compiler leaves it out.
            penalties = Vectors(results.penalties, results.penalty_step)
            penalty = every(-0.0) if is_plain else penalties[first + at]

            # Sweep out the ones, or without an intercept undo the shifts.
            for i in range(1, last):
                row, level = cells + entry(i, 0), shift[i]
                total, square = sums[entry(i, 0)], sums[entry(i, i)] + penalty
                mean = total * per_weight
                centred[i], smallest = square - total * mean, minimum(square, smallest)
                reach[i] = reach_of(square + slack[i], level, weight, lanes.eps[i], intercept)
                everything += reach[i]
                row[0] = -mean
                for j in range(1, i + 1):
                    product, other = sums[entry(i, j)], sums[entry(j, 0)]
                    if intercept:
                        row[j] = multiply_add(-mean, other, product)
                    else:
                        row[j] = reshifted(product, total, other, weight, level, shift[j])
                row[i] += penalty

            largest = gain = inflation = every(0.0)
            for j in range(1, last):
                largest = maximum(centred[j] * per_weight, largest)
                row = cells + entry(j, 0)
                variance[j] = shares[j] = share = 1.0 / row[j]
                smallest, level = minimum(row[j], smallest), row[0] - shift[j]
                for k in range(1, j):
                    level = multiply_add(-row[k], shift[k], level)
                    variance[k] = multiply_add(row[k] * share, row[k], variance[k])
                constant, levels[j] = multiply_add(level * share, level, constant), level
                for i in range(j + 1, last):
                    later = cells + entry(i, 0)
                    leads[entry(i, j)] = later[j]
                    later[j] = multiple = -later[j] * share
                    for k in range(j):
                        later[k] = multiply_add(multiple, row[k], later[k])
                    for k in range(j + 1, i + 1):
                        later[k] = multiply_add(multiple, leads[entry(k, j)], later[k])

            n_here, n_rows, written = count - at, tally[N_ROWS], 1 << SSE | 1 << EXPLAINED
            out = Vectors(results.table + first + at, results.stride)
            if n_here < width:
                out = Vectors(lanes.spill, width)
            if keeps_factor:
                factor = Vectors(results.factor + first + at, results.stride)
                if n_here < width:
                    factor = Vectors(lanes.spilt_factor, width)
                factor[0] = per_weight if intercept else every(0.0)
                for j in range(1, last):
                    factor[entry(j, 0)], factor[entry(j, j)] = levels[j], shares[j]
                    for k in range(1, j):
                        factor[entry(j, k)] = cells[entry(j, k)]
            shared = out if is_alone else Vectors(lanes.shared + at, stride)
            too_few = where(n_rows < results.min_rows, float(TOO_FEW), 0.0)
            unsound, has_too_few = SMALLEST_SQUARE - smallest, False
            shared[last] = constant if intercept else every(0.0)
            for k in range(1, last):
                shared[last + k] = variance[k]
                gain = multiply_add(variance[k], reach[k], gain)
                inflation = maximum(variance[k] * centred[k], inflation)
                if last > 2:
                    ceiling = noise_ceiling(lanes.eps[k], largest) * weight
                    unsound = maximum(ceiling - centred[k], unsound)
            surplus = (weight if results.frequency else n_rows) - results.usual_count
            irregular = tally[N_MISSING] + absolute(tally[LOG_WEIGHTS])
            if any_of_first(n_here, too_few + absolute(surplus) + irregular):
                statistics = shared + 2 * last
                statistics[COUNT] = surplus
                written |= is_alone << COUNT
                if any_of_first(n_here, irregular):
                    statistics[GAPS], statistics[LOGS] = tally[N_MISSING], tally[LOG_WEIGHTS]
                    written |= is_alone << GAPS | is_alone << LOGS
                has_too_few = any_of_first(n_here, too_few)
                if has_too_few:
                    for k in range(last, 2 * last):
                        shared[k] = void(shared[k], too_few)
                    statistics[STATUS] = too_few
                    written |= is_alone << STATUS

            for t in range(1 if is_alone else lanes.n_targets):
                own, level = sums + (entry(last, 0) + t * size), shift[last + t]
                total, square, eps = own[0], own[last], lanes.eps[last + t]
                mean = total * per_weight
                spread = reach_of(square + slack[last], level, weight, eps, intercept)
                is_finite = everything + spread < LARGEST_SQUARE
                target[0], explained = -mean, every(0.0)
                sse = whole = multiply_add(-mean, total, square)
                for j in range(1, last):
                    if intercept:
                        target[j] = multiply_add(-mean, sums[entry(j, 0)], own[j])
                    else:
                        other = sums[entry(j, 0)]
                        target[j] = reshifted(own[j], total, other, weight, level, shift[j])
                if not intercept:
                    sse = reshifted(square, total, total, weight, level, level)
                for j in range(1, last):
                    row, lead = cells + entry(j, 0), target[j]
                    target[j] = multiple = -lead * shares[j]
                    for k in range(j):
                        target[k] = multiply_add(multiple, row[k], target[k])
                    for k in range(j + 1, last):
                        target[k] = multiply_add(multiple, leads[entry(k, j)], target[k])
                    sse = multiply_add(multiple, lead, sse)
                    explained = multiply_add(-multiple, lead, explained)

                column, filled = first + at + t * results.target_step, written
                if n_here >= width:
                    out = Vectors(results.table + column, results.stride)
                if not is_alone:  # there are too many streams for the CPU to foresee
                    for k in range(last + 2):
                        coming = results.table + column + (k + last * (k >= last)) * results.stride
                        for lane in range(2 * width, 3 * width, LINE):
                            prefetch(address_of(coming + lane))
                statistics, offsets, scale = out + 2 * last, 1e-3 * level * level, whole
                height = level - target[0]
                for k in range(1, last):
                    out[k] = coef = 0.0 - target[k]
                    offset = coef * shift[k]
                    height, offsets = height - offset, multiply_add(offset, offset, offsets)
                    spread = multiply_add(coef * reach[k], coef, spread)
                    scale = maximum(coef * centred[k] * coef, scale)
                # With a row for each param, the fit passes through them all.
                has_residuals = n_rows > (0 if is_penalised else last - 1 + intercept)
                sse, doubt = where(has_residuals, sse, 0.0), every(0.0)
                if is_penalised:
                    paid = every(0.0)
                    for k in range(1, last):
                        paid = multiply_add(target[k] * penalty, target[k], paid)
                    sse, explained = sse - paid, explained + paid
                    # Plain SSE is not at its least, so it moves with the coefficients' error.
                    doubt = where(keeps_ten_digits(gain, MAX_GAIN, paid, sse), 0.0, 1.0)
                statistics[SSE], statistics[EXPLAINED] = sse, explained
                if not intercept:
                    out[0], statistics[CENTRED] = 0.0, void(whole, too_few)
                    filled |= 1 << CENTRED
                elif any_of_first(n_here, offsets * weight - 1e6 * scale):
                    # The offsets would cancel in a prediction, or the level in a residual.
                    exact = exact_sum(level, -target[0])
                    for k in range(1, last):
                        exact += Twofold(shift[k], every(0.0)) * target[k]
                    out[0], statistics[CORRECTION] = exact.hi, exact.lo
                    filled |= 1 << CORRECTION
                else:
                    out[0] = height
                if has_too_few:
                    for k in range(last):
                        out[k] = void(out[k], too_few)
                    statistics[SSE] = void(sse, too_few)
                    statistics[EXPLAINED] = void(explained, too_few)

                # This is positive where a fit fails any of the tests.
                doubt = maximum(gain - MAX_GAIN, doubt)
                doubt = maximum(doubt, where(has_residuals, spread - sse * MAX_GAIN, 0.0))
                doubt = where(keeps_ten_digits(gain, inflation, spread, scale), doubt, 1.0)
                doubt = maximum(maximum(doubt, unsound), SMALLEST_SQUARE - square)
                if has_too_few:
                    doubt = where(too_few > 0.0, 0.0, doubt)
                doubt = where(is_finite, doubt, 1.0)
                if any_of_first(n_here, doubt):
                    statistics[STATUS] = where(doubt > 0.0, float(UNSETTLED), too_few)
                    lanes.doubts[t] = 1.0
                    filled |= 1 << STATUS
                if n_here < width:
                    n_dense = last << is_alone
                    copy_columns(results, column, lanes.spill, width, n_here, n_dense, filled)
        if keeps_factor:
            _copy_factor(
                results, first + (count & -width), lanes.spilt_factor, width, count % width
            )

    return subroutine(solve_lanes, f"size{fixed}_{is_alone}_{is_plain}")


@subroutine
def copy_columns(
    results: Results, first: int, cells: Floats, width: int, count: int, n_dense: int, chosen: int
) -> None:
    """Copy the first `n_dense` rows of a table, and the statistics that have a bit in `chosen`."""
    keep_loops_rolled()
    for k in range(2 * results.n_terms + DIGITS):
        if k < n_dense or (k >= 2 * results.n_terms and chosen >> k - 2 * results.n_terms & 1):
            for i in range(count):
                results.table[k * results.stride + first + i] = cells[k * width + i]


@subroutine
def _copy_factor(results: Results, first: int, cells: Floats, width: int, count: int) -> None:
    keep_loops_rolled()
    for k in range(entry(results.n_terms, 0)):
        for i in range(count):
            results.factor[k * results.stride + first + i] = cells[k * width + i]


def new_lanes(rows: Rows, most: int, options: Options) -> Lanes:
    """Return room for up to `most` fits of the rows' columns."""
    size, n_targets = rows.n_terms + 1, rows.size - rows.n_terms
    capacity = min(-(-most // FITS) * FITS, PANEL_ROWS if size <= _MANY_COLUMNS else 32)
    solve = solver_for(size, n_targets == 1, not (options.ridge or options.keeps_factor))
    return Lanes(None, rows.eps, size, n_targets, 0, solve.address).resized(capacity)


def solver_for(size: int, is_alone: bool, is_plain: bool) -> subroutine[..., None]:
    is_unrolled = 2 < size <= UNROLLED and (is_alone or is_plain)
    return _solver(size if is_unrolled else 0, is_alone, is_plain)


def solve_cost(size: int) -> int:
    """Return the cost of solving one fit in a lane."""
    return 200 + size * size * (size + 10)
