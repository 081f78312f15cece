"""The two-word Cholesky solve, the rank rule, and fits through the origin.

Columns are taken in order. For one feature this is the closed-form line: the slope is
Sxy / Sxx, the intercept is mean(y) - slope * mean(x), and SSE is Syy - slope * Sxy.
"""

import functools
import math
from typing import Any

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    absolute,
    keep_loops_rolled,
    ldexp,
    load_register,
    maximum,
    minimum,
    sqrt,
    store,
    total,
    zero_register,
)
from ..._jit.target import LANES
from ..._jit.tracing import Floats, record, traced
from ..._jit.twofold import Twofold, Twofolds, dot, subtract_multiple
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
    tail, sums = 1 + (length - 1 & -LANES), zero_register()
    for k in range(1, tail, LANES):
        sums += load_register(row + k) * load_register(row + k) * load_register(weights + k)
    result = total(sums)
    for k in range(tail, length):
        result += row[k] * row[k] * weights[k]
    return result


@subroutine
def _add_squares(to: Floats, row: Floats, factor: float, length: int) -> None:
    keep_loops_rolled()
    for k in range(0, length & -LANES, LANES):
        entries = load_register(row + k)
        store(to + k, load_register(to + k) + entries * entries * factor)
    for k in range(length & -LANES, length):
        to[k] += row[k] * row[k] * factor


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
def _finish_target(solution: Solution, summary: Summary, j: int, intercept: bool) -> int:
    """Write column j's explained squares and its params, and return a status."""
    keep_loops_rolled()
    n_terms, whole, status = summary.n_terms, summary.squares[j], 0
    if not intercept:
        whole += summary.squares[0] * summary.mean[j] * summary.mean[j]
    solution.explained[j] = (whole - solution.pivot[j]).hi
    for k in range(n_terms):
        scaled = 0.0 - solution.rows[j].hi[k]  # never -0.0
        value = ldexp(scaled, summary.exponent[j] - summary.exponent[k])
        solution.params[(j - n_terms) * n_terms + k] = value
        underflowed = k > 0 and absolute(value) < 1e-310 and absolute(scaled) > 1e-12
        if underflowed or absolute(value) == math.inf:
            status = OUT_OF_RANGE
    return status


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

    for j in range(maximum(stage.first, 1), stage.last):
        weight = toward_mean[0]
        row, length, centred = solution.rows[j], row_length(j, n_terms), solution.pivot[j]
        solution.reach[j], solution.rounding[j] = reach(summary, j), rounding(summary, j)
        dot(lead, row + 1, mean + 1, length - 1)
        level = mean[j] + lead[0]
        spread = solution.reach[j] + _weighted_squares(row.hi, solution.reach, length)
        if j < n_terms and not (factored and intercept):
            for k in range(1, length):
                lead[k] = row[k]
        if not absolute(centred.hi) + absolute(level.hi) < math.inf:
            return FAILED
        if centred.hi <= RESOLUTION * spread:
            centred = Twofold(0.0, 0.0)

        pivot = centred
        if intercept:
            row[0] = -level
        else:
            pivot += weight * level * level
            subtract_multiple(row + 1, level, toward_mean + 1, length - 1)
            solution.mean_residual[j] = level.hi * weight.hi / squares.hi[0]

        bound = solution.rounding[j] + _weighted_squares(row.hi, solution.rounding, length)
        solution.pivot[j], solution.bound[j] = pivot, bound

        if j >= n_terms:
            status |= _finish_target(solution, summary, j, intercept)
            if factored and pivot.hi * MAX_GAIN < spread:
                status |= CANCELLED
        elif pivot.hi <= bound:
            if factored and (centred.hi > 0.0 or pivot.hi > RESOLUTION * bound):
                return FAILED
            status |= DROPPED
            solution.pivot[j] = 0.0
            centred = Twofold(0.0, 0.0)
        else:
            solution.variance[j] = share = 1.0 / pivot.hi
            _add_squares(solution.variance, row.hi, share, length)
            if may_be_noise(summary, j):
                status |= TINY
            if not intercept:
                gain, kept = weight * level / pivot, centred / pivot
                for k in range(1, length):
                    toward_mean[k] = toward_mean[k] * kept + lead[k] * gain
                toward_mean[j], toward_mean[0] = gain, weight * kept
        if j < n_terms and not factored:
            _sweep(solution, j, centred, stage)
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
