"""The two-word Cholesky solve, the rank rule, and fits through the origin.

Columns are taken in order. For one feature this is the closed-form line: the slope is
Sxy / Sxx, the intercept is mean(y) - slope * mean(x), and SSE is Syy - slope * Sxy.
"""

import functools
import math
from typing import Any

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.places import Strided, any_of, inner_product, up_to
from ..._jit.simd import (
    absolute,
    any_lane,
    is_nan,
    keep_loops_rolled,
    ldexp,
    maximum,
    minimum,
    sqrt,
    total,
    where,
    zero_register,
)
from ..._jit.target import LANES
from ..._jit.tracing import Floats, record, traced
from ..._jit.twofold import Twofold, Twofolds, add_product, dot, subtract_multiple
from ..memory import NO_FLOATS
from ..moments.summary import MAX_GAIN, RESOLUTION, Summary, reach, rounding, row_length, row_start
from ..moments.tiny import may_be_noise
from ..segments import in_bands
from .solution import Solution, new_solution

# Bits of the status that `solve` returns.
FAILED = 1  # the summary is not finite, or needs the two-word factorisation after all
DROPPED = 2  # a feature depends on earlier terms
CANCELLED = 4  # a fit is so near perfect that float64 sums do not give its SSE
OUT_OF_RANGE = 8  # a coefficient is too large or too small for float64
TINY = 16  # a feature is so small that it may be noise

_STAGE = 16  # columns of a two-word factor, whose leads stay in the second-level cache
_STAGED = 160  # terms


@subroutine
def _weighted_squares(row: Floats, weights: Floats, length: int) -> float:
    """Return the weighted sum of squares of a row's entries for the features."""
    keep_loops_rolled()
    sums = zero_register()
    for first in range(1, length, LANES):
        k = up_to(first, length)
        sums += row[k] * row[k] * weights[k]
    return total(sums)


@traced
def _resolved(centred: Twofold, spread: Any) -> Twofold:
    """Return a residual's centred squares, or zero if two words cannot tell them from that."""
    is_lost = centred.hi <= RESOLUTION * spread
    return Twofold(where(is_lost, 0.0, centred.hi), where(is_lost, 0.0, centred.lo))


@record
class Stage:
    """Columns `first` to `last`, which are solved together.

    Later rows are at first brought up to date in those columns alone. For the rest, `catch_up`
    takes each row once, which keeps it in cache and lets threads share the rows.
    """

    held: Floats  # zeros, 4 x size for each column; unused if there are no later rows
    first: int
    last: int


@traced
def all_at_once(solution: Solution) -> Stage:
    return Stage(solution.data, 0, solution.size)


@traced
def _held(stage: Stage, size: Any, j: Any) -> tuple[Twofolds, Twofolds]:
    """Return where column j's lead is kept, and its multiple for each later row."""
    start = stage.held + 4 * size * (j - stage.first)
    return Twofolds(start, start + size), Twofolds(start + 2 * size, start + 3 * size)


@subroutine
def _sweep(solution: Solution, j: int, pivot: Twofold, stage: Stage) -> None:
    """Take column j's residual, whose coefficients are in ``lead[:j]``, out of later columns.

    Each later row holds coefficients as far as column j, and what is left of its scatter
    after that, so one subtraction updates both. A zero pivot gives the column no part in them.
    """
    keep_loops_rolled()
    lead, n_terms = solution.lead, solution.n_terms
    if pivot.hi == 0.0:
        for i in range(j + 1, solution.size):
            solution.rows[i][j] = 0.0
        return
    solution.root[j] = sqrt(pivot.hi)
    for i in range(j + 1, n_terms):
        lead[i] = solution.rows[i][j]
    lead[j] = 0.0
    held_lead, multiples = _held(stage, solution.size, j)
    for k in range(n_terms if stage.last < solution.size else 0):
        held_lead[k] = lead[k]
    for i in range(j + 1, solution.size):
        row, start = solution.rows[i], 1
        cross = row[j]
        multiple = cross / pivot
        if i >= stage.last:
            multiples[i], start = multiple, maximum(stage.first, 1)
        stop = row_length(minimum(i, stage.last), n_terms)
        subtract_multiple(row + start, multiple, lead + start, stop - start)
        row[j] = -multiple
        solution.pivot[i] -= multiple * cross
        solution.factor[row_start(i, n_terms) + j] = multiple.hi * solution.root[j]


@kernel
def catch_up(solution: Solution, stage: Stage, top: int, bottom: int) -> None:
    """Take a solved stage out of the other columns of the later rows `top` to `bottom`."""
    keep_loops_rolled()
    first, last = stage.first, stage.last
    for i in range(top, bottom):
        row, length = solution.rows[i], row_length(i, solution.n_terms)
        for j in range(first, last):
            lead, multiples = _held(stage, solution.size, j)
            if multiples.hi[i] != 0.0:
                subtract_multiple(row + 1, multiples[i], lead + 1, first - 1)
                subtract_multiple(row + last, multiples[i], lead + last, length - last)


@subroutine
def _write_params(solution: Solution, summary: Summary) -> int:
    """Write the targets' rows in the data's own units, and return a status."""
    keep_loops_rolled()
    n_terms, is_out = summary.n_terms, zero_register() > 0.0
    for first in range(0, n_terms, LANES):
        k = up_to(first, n_terms)
        least = where(k.numbers > 0.0, 1e-310, 0.0)  # an intercept may underflow
        for j in range(n_terms, summary.size):
            scaled = 0.0 - solution.rows[j].hi[k]  # never -0.0
            value = ldexp(scaled, summary.exponent[j] - summary.exponent[k])
            (solution.params + (j - n_terms) * n_terms)[k] = value
            underflowed = (absolute(value) < least) & (absolute(scaled) > 1e-12)
            is_out = is_out | underflowed | (absolute(value) >= math.inf)
    return OUT_OF_RANGE if any_lane(is_out) else 0


@subroutine
def _finish_targets(solution: Solution, summary: Summary, intercept: bool, factored: bool) -> int:
    """Do for the targets what `solve` does for a feature, with a lane for each."""
    keep_loops_rolled()
    n_terms, size, status = summary.n_terms, summary.size, 0
    mean, squares, weight = summary.mean, summary.squares, solution.toward_mean[0]
    for first in range(n_terms, size, LANES):
        j, rows = up_to(first, size), solution.rows[first]
        each = Strided(j.count, n_terms)
        level, spread, whole = mean[j], reach(summary, j), squares[j]
        for k in range(1, n_terms):
            part = (rows + k)[each]
            level = add_product(level, part, mean[k])
            spread += part.hi * part.hi * solution.reach[k]
        pivot = solution.pivot[j]
        is_spoiled = is_nan(0.0 * (absolute(pivot.hi) + absolute(level.hi)))
        # Rows of little weight can lead the fast tier to a shift that is far from the others.
        is_far = summary.slack[j] > MAX_GAIN * whole.hi
        if any_of(j, is_spoiled) or (factored and any_of(j, is_far)):
            return FAILED
        pivot = _resolved(pivot, spread)
        solution.lead[j] = level
        for target in range(first, minimum(first + LANES, size)):
            if intercept:
                solution.rows[target][0] = -solution.lead[target]
            else:
                row = solution.rows[target] + 1
                subtract_multiple(row, solution.lead[target], solution.toward_mean + 1, n_terms - 1)
        if not intercept:
            whole += squares[0] * mean[j] * mean[j]
            pivot += weight * level * level
            solution.mean_residual[j] = level.hi * weight.hi / squares.hi[0]
        bound = rounding(summary, j)
        for k in range(1, n_terms):
            entry = (rows.hi + k)[each]
            bound += entry * entry * solution.rounding[k]
        solution.pivot[j], solution.bound[j] = pivot, bound
        solution.explained[j] = (whole - pivot).hi
        if factored and any_of(j, pivot.hi * MAX_GAIN < spread):
            status = CANCELLED
    return status | _write_params(solution, summary)


@kernel
def load_scatter(solution: Solution, summary: Summary) -> None:
    """Ready a new `solution` for the two-word factorisation."""
    for i in range(row_start(summary.size, summary.n_terms)):
        solution.rows.entries[i] = summary.scatter.entries[i]
    for i in range(1, summary.size):
        solution.pivot[i] = summary.squares[i]


@kernel
def solve(
    solution: Solution, summary: Summary, intercept: bool, factored: bool, stage: Stage
) -> int:
    """Complete the rows of a stage of `solution`, and return a status. Start from 0.

    If `factored`, it holds what ``cholesky.unload_work`` left. Otherwise it holds what
    `load_scatter` left, and the factorisation happens here, in two words.

    A column is dropped when what is left of it could be the rounding of the inputs. Without
    an intercept the Gram matrix is the scatter plus ``weight * outer(mean, mean)``, a term
    that can be 1e30 times larger. It is never added: square-root-free Givens rotations carry
    it along as `toward_mean`, with a weight that falls as the columns absorb it.
    """
    keep_loops_rolled()
    n_terms, mean, squares = summary.n_terms, summary.mean, summary.squares
    lead, toward_mean, status = solution.lead, solution.toward_mean, 0
    if stage.first == 0:
        if not 0.0 < squares.hi[0] < math.inf:
            return FAILED
        if intercept:
            solution.pivot[0], solution.variance[0] = squares[0], 1.0 / squares.hi[0]
        else:
            toward_mean[0] = squares[0]

    for j in range(maximum(stage.first, 1), minimum(stage.last, n_terms)):
        weight, row = toward_mean[0], solution.rows[j]
        solution.reach[j], solution.rounding[j] = reach(summary, j), rounding(summary, j)
        if factored and intercept:  # the row itself has only one word
            level = mean[j] + inner_product(row.hi + 1, mean.hi + 1, j - 1)
        else:
            dot(lead, row + 1, mean + 1, j - 1)
            level = mean[j] + lead[0]
            for first in range(1, j, LANES):
                lead[up_to(first, j)] = row[up_to(first, j)]
        if not absolute(solution.pivot.hi[j]) + absolute(level.hi) < math.inf:
            return FAILED
        spread = solution.reach[j] + _weighted_squares(row.hi, solution.reach, j)
        pivot = centred = _resolved(solution.pivot[j], spread)
        if intercept:
            row[0] = -level
        else:
            pivot += weight * level * level
            subtract_multiple(row + 1, level, toward_mean + 1, j - 1)
            solution.mean_residual[j] = level.hi * weight.hi / squares.hi[0]

        bound = solution.rounding[j] + _weighted_squares(row.hi, solution.rounding, j)
        solution.pivot[j], solution.bound[j] = pivot, bound

        if pivot.hi <= bound:
            if factored and (centred.hi > 0.0 or pivot.hi > RESOLUTION * bound):
                return FAILED
            status |= DROPPED
            solution.pivot[j] = 0.0
            centred = Twofold(0.0, 0.0)
        else:
            solution.variance[j] = share = 1.0 / pivot.hi
            for first in range(0, j, LANES):
                k = up_to(first, j)
                solution.variance[k] += row.hi[k] * row.hi[k] * share
            if may_be_noise(summary, j):
                status |= TINY
            if not intercept:
                gain, kept = weight * level / pivot, centred / pivot
                for first in range(1, j, LANES):
                    k = up_to(first, j)
                    toward_mean[k] = toward_mean[k] * kept + lead[k] * gain
                toward_mean[j], toward_mean[0] = gain, weight * kept
        if not factored:
            _sweep(solution, j, centred, stage)
    if stage.last > n_terms:
        status |= _finish_targets(solution, summary, intercept, factored)
    return status


def solve_precisely(summary: Summary, intercept: bool) -> tuple[Solution, int]:
    """Return the solution from a two-word factor, and its status."""
    n_terms, size = summary.n_terms, summary.size
    solution, status = new_solution(n_terms, size), 0
    load_scatter(solution, summary)
    if n_terms < _STAGED:
        return solution, solve(solution, summary, intercept, False, all_at_once(solution))
    for first in range(0, n_terms, _STAGE):
        stage = Stage(np.zeros(4 * size * _STAGE), first, min(first + _STAGE, n_terms))
        status |= solve(solution, summary, intercept, False, stage)
        if status & FAILED:
            return solution, status
        in_bands(functools.partial(catch_up, solution, stage), stage.last, size)
    return solution, status | solve(
        solution, summary, intercept, False, Stage(NO_FLOATS, n_terms, size)
    )
