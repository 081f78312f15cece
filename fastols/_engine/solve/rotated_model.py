"""The model that a rotated `Factor` gives.

It is only ever a cache of what solving the summary would give. It is given up as soon as its
rounding could show, or the rank rule might choose other columns.
"""

import math

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    absolute,
    clear,
    keep_loops_rolled,
    ldexp,
    load_register,
    maximum,
    multiply_add,
    padded,
    store,
    total,
    where,
    zero_register,
)
from ..._jit.target import LANES
from ..._jit.tracing import Floats
from ..._jit.twofold import dot
from ..moments.summary import MAX_GAIN, RESOLUTION, Summary, rounding, row_length
from ..moments.tiny import may_be_noise
from .rotations import AGE, FADED, INFLATION, IS_WRITTEN, PENALTY, Factor
from .solution import Solution

_OLDEST, _FAINTEST = 8192, 1e-30
_MOST_INFLATION = 1e18  # which leaves 14 of the two words' digits
_ROUNDING = 1e-31  # of a sum of squares in two words
_MOST_STEPS = 16  # towards the whole penalty


@subroutine
def _spread(factor: Factor, j: int, squares: Floats) -> float:
    """Return the `squares` of the columns in column j's residual, before they cancel."""
    keep_loops_rolled()
    row, sums = factor[j].hi, zero_register()
    for k in range(0, row_length(j, factor.n_terms), LANES):
        entries = load_register(row + k)
        sums += entries * entries * load_register(squares + k)
    return squares[j] + total(sums)


@subroutine
def _holds(factor: Factor) -> bool:
    """Return whether ten digits are left, and every column is well on its side of the rank rule."""
    keep_loops_rolled()
    head, state = factor.head, factor.state
    squares, floor, ceiling, _ = factor.spare
    if not (state[AGE] <= _OLDEST and state[FADED] >= _FAINTEST):
        return False
    for j in range(1, factor.size):
        squares[j], noise = head.squares.hi[j], rounding(head, j)
        floor[j] = 2.0 * noise + head.slack[j] / (2.0 * MAX_GAIN)
        share = factor.least_eps[j] / head.eps[j]
        ceiling[j] = maximum(noise * share * share, RESOLUTION * squares[j]) / 2.0
        if not head.slack[j] <= 100.0 * squares[j]:
            return False
    # A target may have lost what the features have not, as when its outlier has left a window.
    room = _MOST_INFLATION / maximum(1e8, state[INFLATION])
    highest = 0.0  # share of a floor in its squares, which mostly spares a pass over the row
    may_be_forgotten = state[FADED] < 1.0 and state[PENALTY] == 0.0
    for j in range(1, factor.size):
        if j >= factor.n_terms:
            holds = factor.peak[j] <= room * room * _spread(factor, j, squares)
        elif factor.pivot.hi[j] == 0.0:
            holds = factor.rest[j] <= _spread(factor, j, ceiling)
        else:
            pivot, highest = factor.pivot.hi[j], maximum(highest, floor[j] / squares[j])
            holds = pivot > highest * factor.spread[j] or pivot > _spread(factor, j, floor)
            holds &= squares[j] > 0.0 and not may_be_noise(head, j)
            trace = head.squares.hi[0] * head.mean.hi[j] * head.mean.hi[j]
            holds &= not (may_be_forgotten and trace < 1e-200 * squares[j])
        if not holds:
            return False
    return room >= 1.0


@subroutine
def _restore_penalty(factor: Factor, target: int) -> bool:
    """Leave in the last spare vector what the part of the penalty that has faded adds to a row.

    Each step multiplies the error by at most that part over the part that is left.
    """
    keep_loops_rolled()
    head, n_terms, row = factor.head, factor.n_terms, factor[target].hi
    _, force, step, change = factor.spare
    clear(change, padded(n_terms))
    lacking = factor.state[PENALTY] * (1.0 - factor.state[FADED])
    if lacking == 0.0:
        return True
    for _ in range(_MOST_STEPS if factor.state[FADED] > 2 / 3 else 0):
        for k in range(1, n_terms):
            force[k] = -ldexp(lacking, -2.0 * head.exponent[k]) * (row[k] + change[k])
        clear(step, padded(n_terms))
        for j in range(1, n_terms):
            entries, sums = factor[j].hi, zero_register()
            for k in range(0, j, LANES):
                sums = multiply_add(load_register(entries + k), load_register(force + k), sums)
            part = (force[j] + total(sums)) / factor.pivot.hi[j]
            for k in range(0, j, LANES):
                moved = multiply_add(load_register(entries + k), part, load_register(step + k))
                store(step + k, moved)
            step[j] = part
        is_settled = True  # in each coefficient, since a norm would overlook a faint feature's
        for k in range(1, n_terms):
            is_settled &= absolute(step[k] - change[k]) <= 1e-12 * absolute(row[k] + step[k])
            change[k] = step[k]
        if is_settled:
            return True
    return False


@subroutine
def _write_model(factor: Factor) -> bool:
    """Write what `centred_model` would, and return whether that is well within range."""
    keep_loops_rolled()
    head, n_terms, power, change = (
        factor.head,
        factor.n_terms,
        factor.head.exponent,
        factor.spare[3],
    )
    for j in range(1, factor.size):
        factor.shift[j] = ldexp(head.mean.hi[j], power[j] - power[0])
    for j in range(n_terms, factor.size):
        if not _restore_penalty(factor, j):
            return False
        row, terms, level = factor[j], factor.terms + (j - n_terms) * n_terms, head.mean.lo[j]
        for k in range(1, n_terms):
            entry = row.hi[k] + (row.lo[k] + change[k])
            terms[k] = value = ldexp(0.0 - entry, power[j] - power[k])
            level += entry * head.mean.lo[k]
            if not absolute(value) < 1e300 or (
                absolute(value) < 1e-300 and absolute(entry) > 1e-12
            ):
                return False
        terms[0] = ldexp(level, power[j] - power[0])
    factor.state[IS_WRITTEN] = 1.0
    return True


@kernel
def load_factor(factor: Factor, solution: Solution, summary: Summary, penalty: float) -> bool:
    """Fill a new factor from a two-word solution with an intercept. Return whether it is of use."""
    keep_loops_rolled()
    head, squares, n_terms = factor.head, factor.spare[0], factor.n_terms
    for i in range(head.length):
        head.data[i] = summary.data[i]
    factor.state[FADED], factor.state[PENALTY] = 1.0, penalty
    factor.peak[0] = head.squares.hi[0]
    for j in range(1, factor.size):
        row, length = factor[j], row_length(j, n_terms)
        for k in range(1, length):
            row[k] = solution.rows[j][k]
        squares[j], factor.least_eps[j] = head.squares.hi[j], head.eps[j]
        factor.peak[j] = factor.spread[j] = peak = _spread(factor, j, squares)
        if j < n_terms and solution.pivot.hi[j] > 0.0:
            factor.pivot[j] = solution.pivot[j]
            factor.state[INFLATION] = maximum(factor.state[INFLATION], peak / factor.pivot.hi[j])
        else:
            dot(factor.gap, row, summary.scatter[j], length)
            factor.rest[j] = maximum((head.squares[j] + factor.gap[0]).hi, _ROUNDING * peak)
    return _write_model(factor)


@kernel
def refresh(factor: Factor) -> bool:
    """Bring the factor's model up to date, unless the summary must be solved again."""
    return factor.state[IS_WRITTEN] > 0.0 or (_holds(factor) and _write_model(factor))


@kernel
def predict_row(factor: Factor, x: Floats) -> float:
    """Do the same, and return the first target's prediction as `evaluate` would, or else NaN."""
    keep_loops_rolled()
    is_ready, shift, terms, value = refresh(factor), factor.shift, factor.terms, 0.0
    for j in range(factor.n_terms - 1, 0, -1):
        value = multiply_add(x[j - 1] - shift[j], terms[j], value)
    return where(is_ready, value + terms[0] + shift[factor.n_terms], math.nan)
