"""The exact elastic net of one summary, in two words.

It minimises ``b @ G @ b / 2 - c @ b + sum(l1 * abs(b) + l2 * b**2 / 2)``. Coordinate descent in
float64 proposes the signs. Newton's method then solves for the nonzero coefficients, dropping each
that reaches zero on the way. Both only ever lower the objective, so no set of signs comes back, and
a round or two usually meet the optimality conditions.
"""

import math
from typing import Any

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import absolute, keep_loops_rolled, ldexp, log, maximum, minimum, sqrt, where
from ..._jit.tracing import Floats, Integers, record, traced
from ..._jit.twofold import Twofold, Twofolds, add_product, subtract_multiple
from ..moments.summary import Summary
from .active_factor import ActiveFactor, add_member, remove_member, solve_active

# A condition holds within this share of its column's norm times the solution's size. That leaves
# room for the rounding of two words, and none for a wrong set of signs.
_EXACT = 1e-24
_MOST_ERROR = 1e-12  # in a coefficient, where a ridge penalty proves it from a larger share

_DEPENDENT = 1e-24  # a pivot's share of its square, below which only rounding is left of a column
_DELICATE = 1e-12  # the same, below which a step needs refining, and a solution may be one of many
_TILT = 1e-9  # of the L1 penalty, by which later columns cost more while a tie is broken
_LARGEST_PENALTY = 1e250
_SWEEPS = 8  # that propose signs for Newton's method, at most

N_VECTORS = 16


@record
class Quadratic:
    """A problem and its current solution, in a summary's units. All starts as zeros."""

    gram: Twofolds
    vectors: Floats
    size: int

    def _vector(self, slot: int) -> Any:
        return self.vectors[slot * (self.size + 1) :]

    def _words(self, slot: int) -> Twofolds:
        return Twofolds(self._vector(slot), self._vector(slot + 1))

    @property
    def products(self) -> Twofolds:
        """The vector c, and then the target's sum of squares."""
        return self._words(0)

    @property
    def coef(self) -> Twofolds:
        return self._words(2)

    @property
    def slope(self) -> Twofolds:
        """``c - G @ coef``."""
        return self._words(4)

    @property
    def l1(self) -> Twofolds:
        return self._words(6)

    @property
    def rest(self) -> Twofolds:
        """Room for what is left of the optimality conditions."""
        return self._words(8)

    @property
    def l2(self) -> Any:
        return self._vector(10)

    @property
    def norm(self) -> Any:
        """Of each feature, and then of the target."""
        return self._vector(11)

    @property
    def sign(self) -> Any:
        """Of each coefficient or, if that is zero, the one that it would take."""
        return self._vector(12)

    @property
    def least_l1(self) -> Any:
        """For a dependent column, the penalty that keeps it from fitting its own rounding."""
        return self._vector(13)

    @property
    def is_member(self) -> Any:
        return self._vector(14)

    @property
    def is_slow(self) -> Any:
        """One flag: whether descent alone has failed to converge."""
        return self._vector(15)


@traced
def _square(problem: Quadratic, j: Any) -> Twofold:
    return problem.gram[j * (problem.size + 1)] + problem.l2[j]


@traced
def _excess(problem: Quadratic, j: Any) -> Twofold:
    """Return what is left of a column's optimality condition, for the sign that it has."""
    return problem.slope[j] - problem.coef[j] * problem.l2[j] - problem.l1[j] * problem.sign[j]


@kernel
def load_quadratic(problem: Quadratic, summary: Summary, target: int, intercept: bool) -> None:
    """Fill in G, c and the norms, and bring any starting coefficients into the summary's units."""
    keep_loops_rolled()
    size, mean = problem.size, summary.mean + 1
    for i in range(size + 1):
        column = i + 1 if i < size else target
        row, scatter = problem.gram + i * size, summary.scatter[column] + 1
        row = row if i < size else problem.products
        for j in range(i):
            row[j] = scatter[j]
        row[i] = summary.squares[column]
        if not intercept:
            pull = summary.mean[column] * summary.squares[0]
            subtract_multiple(row, -pull, mean, i)
            row[i] = add_product(row[i], pull, summary.mean[column])
        problem.norm[i] = sqrt(maximum(row.hi[i], 0.0))
        for j in range(i if i < size else 0):
            problem.gram[j * size + i] = row[j]
    for j in range(size):
        start = ldexp(problem.coef.hi[j], summary.exponent[j + 1] - summary.exponent[target])
        is_sane = 0.0 < absolute(start) * problem.norm[j] < 1e12 * problem.norm[size]
        problem.coef[j] = start if is_sane else 0.0
    _write_slope(problem)


@subroutine
def _write_slope(problem: Quadratic) -> None:
    keep_loops_rolled()
    size = problem.size
    for j in range(size):
        problem.slope[j] = problem.products[j]
    for j in range(size):
        if problem.coef.hi[j] != 0.0:
            subtract_multiple(problem.slope, problem.coef[j], problem.gram + j * size, size)


@subroutine
def _size_of(problem: Quadratic) -> float:
    """Return the largest norm among the target and the parts of its prediction."""
    keep_loops_rolled()
    largest = problem.norm[problem.size]
    for j in range(problem.size):
        largest = maximum(largest, absolute(problem.coef.hi[j]) * problem.norm[j])
    return largest


@subroutine
def _is_optimal(problem: Quadratic, positive: bool, tolerance: float) -> bool:
    """Write each column's sign and excess, and return whether all the conditions hold."""
    keep_loops_rolled()
    holds = True
    for j in range(problem.size):
        coef = problem.coef.hi[j]
        leaning = coef if coef != 0.0 else problem.slope.hi[j]
        problem.sign[j] = sign = 1.0 if positive or leaning >= 0.0 else -1.0
        problem.rest[j] = excess = _excess(problem, j)
        violation = absolute(excess.hi) if coef != 0.0 else sign * excess.hi
        holds &= violation <= tolerance * problem.norm[j] or problem.norm[j] == 0.0
    return holds


@subroutine
def _subtract_rounded(target: Floats, factor: float, source: Floats, count: int) -> None:
    for i in range(count):
        target[i] -= factor * source[i]


@subroutine
def _sweep(problem: Quadratic, positive: bool, tolerance: float, signs_only: bool) -> bool:
    """Minimise along each column in turn. Return whether a sign, or else anything, has changed.

    Steps come from the excesses alone, so that float64 can go on where its coefficients could not.
    """
    keep_loops_rolled()
    size, rest, has_changed = problem.size, problem.rest.hi, False
    for j in range(size):
        coef, sign, allowed = problem.coef.hi[j], problem.sign[j], tolerance * problem.norm[j]
        if coef == 0.0 and not positive and sign * rest[j] < -problem.l1.hi[j]:
            rest[j] += 2.0 * sign * problem.l1.hi[j]
            problem.sign[j] = sign = -sign
        if (absolute(rest[j]) if coef != 0.0 else sign * rest[j]) <= allowed or allowed == 0.0:
            continue
        row = problem.gram.hi + j * size
        step = rest[j] / (row[j] + problem.l2[j])
        stays = sign * (coef + step) > 0.0  # or else it stops at zero, until the next sweep
        step = step if stays else -coef
        problem.coef[j] = problem.coef[j] + step if stays else Twofold(0.0, 0.0)
        has_changed |= not (signs_only and stays and coef != 0.0)
        _subtract_rounded(rest, step, row, size)
        rest[j] -= step * problem.l2[j]
    return has_changed


@subroutine
def _match_members(problem: Quadratic, factor: ActiveFactor) -> None:
    """Make the factor that of the nonzero coefficients."""
    keep_loops_rolled()
    for i in range(factor.count[0] - 1, -1, -1):
        if problem.coef.hi[factor.members[i]] == 0.0:
            problem.is_member[factor.members[i]] = 0.0
            remove_member(factor, i)
    for j in range(problem.size):
        if problem.coef.hi[j] != 0.0 and problem.is_member[j] == 0.0:
            problem.is_member[j] = 1.0
            for i in range(factor.count[0]):
                factor.vector[i] = problem.gram[j * problem.size + factor.members[i]]
            add_member(factor, j, _square(problem, j))


@subroutine
def _newton(problem: Quadratic, factor: ActiveFactor, positive: bool) -> None:
    """Go to the minimum over the nonzero coefficients, each keeping its sign or becoming zero."""
    keep_loops_rolled()
    _match_members(problem, factor)
    coef, rest, step, members = problem.coef, problem.rest, factor.vector, factor.members
    for j in range(problem.size):
        problem.sign[j] = 1.0 if coef.hi[j] > 0.0 else -1.0
        rest[j] = _excess(problem, j)
    first = 0
    while first >= 0:
        for i in range(factor.count[0]):
            step[i] = rest[members[i]]
        solve_active(factor)
        share, first = Twofold(1.0, 0.0), -1  # of the step, up to the first that reaches zero
        for i in range(factor.count[0]):
            j = members[i]
            sign = problem.sign[j] if positive or problem.l1.hi[j] > 0.0 else 0.0
            if sign * step.hi[i] < 0.0 and sign * add_product(coef[j], share, step[i]).hi <= 0.0:
                share, first = -coef[j] / step[i], i
        for i in range(factor.count[0]):
            j = members[i]
            coef[j] = add_product(coef[j], share, step[i])
            rest[j] = add_product(rest[j], -share, rest[j])
        if first >= 0:
            coef[members[first]], problem.is_member[members[first]] = 0.0, 0.0
            remove_member(factor, first)
    _write_slope(problem)


@subroutine
def _is_delicate(problem: Quadratic, factor: ActiveFactor) -> bool:
    """Return whether a member is nearly dependent. One that is wholly so gets its `least_l1`."""
    keep_loops_rolled()
    is_delicate = False
    for i in range(factor.count[0]):
        j = factor.members[i]
        share = factor.pivot.hi[i] / _square(problem, j).hi
        is_delicate |= share < _DELICATE
        if share < _DEPENDENT:
            problem.least_l1[j] = _DEPENDENT**0.5 * problem.norm[j] * problem.norm[problem.size]
            if problem.l1.hi[j] < problem.least_l1[j]:
                problem.l1[j] = problem.least_l1[j]
    return is_delicate


@subroutine
def _settle(problem: Quadratic, factor: ActiveFactor, positive: bool, most_rounds: int) -> int:
    """Meet the optimality conditions. Return the rounds of descent, or -1 if they ran out."""
    keep_loops_rolled()
    size, least = problem.size, 1.0  # eigenvalue, as far as a ridge penalty shows it
    for j in range(size):
        if problem.norm[j] > 0.0:
            least = minimum(least, problem.l2[j] / _square(problem, j).hi)
    share = maximum(_MOST_ERROR * least / sqrt(float(size)), _EXACT)
    # A ridge penalty changes the whole factor at each alpha, which costs as much as many sweeps.
    is_factored = least == 0.0 or problem.is_slow[0] > 0.0
    for n_rounds in range(most_rounds + 1):
        if is_factored:
            _newton(problem, factor, positive)
            if _is_delicate(problem, factor):
                _newton(problem, factor, positive)
        tolerance = share * _size_of(problem)
        if _is_optimal(problem, positive, tolerance):
            return n_rounds
        if n_rounds == most_rounds:
            break
        n_left = _SWEEPS if is_factored else 4 * _SWEEPS + size // 4
        while n_left and _sweep(problem, positive, tolerance / 2, is_factored):
            n_left -= 1
        if not is_factored and (n_left == 0 or n_rounds > 1):
            is_factored, problem.is_slow[0] = True, 1.0
        _write_slope(problem)
    return -1


@subroutine
def _has_tie(problem: Quadratic, factor: ActiveFactor) -> bool:
    """Return whether a solution that was just settled may be one of many."""
    keep_loops_rolled()
    tolerance, is_tied = _EXACT * _size_of(problem), _is_delicate(problem, factor)
    for j in range(problem.size):
        slack = -problem.sign[j] * problem.rest.hi[j]
        is_tied |= problem.coef.hi[j] == 0.0 and slack < tolerance * problem.norm[j]
    return is_tied


@traced
def _in_units(penalty: Any, summary: Summary, a: Any, b: Any) -> Any:
    """Return a penalty for each unit of weight as one on the product of columns `a` and `b`."""
    power = 2.0 * summary.exponent[0] - summary.exponent[a] - summary.exponent[b]
    scaled = minimum(ldexp(penalty, power) * summary.squares.hi[0], _LARGEST_PENALTY)
    return where(penalty > 0.0, scaled, 0.0)


@subroutine
def solve_quadratic(
    problem: Quadratic,
    factor: ActiveFactor,
    summary: Summary,
    target: int,
    l1: float,
    l2: float,
    positions: Integers,
    positive: bool,
    most_rounds: int,
) -> int:
    """Solve for new penalties, from the current solution. Return as `_settle` does.

    Among equal solutions, this finds the one with the least ``sum(abs(b) * log(position + pi))``,
    which no two share. It does so by tilting the penalty, and then solving without the tilt.
    """
    keep_loops_rolled()
    for j in range(problem.size):
        ridge = _in_units(l2, summary, j + 1, j + 1)
        if ridge != problem.l2[j]:
            factor.count[0] = 0
        problem.l2[j] = ridge
    for j in range(0 if factor.count[0] else problem.size):
        problem.is_member[j] = 0.0
    n_rounds = 0
    for stage in range(3):
        for j in range(problem.size):
            lasso = maximum(_in_units(l1, summary, j + 1, target), problem.least_l1[j])
            tilt = _TILT * log(positions[j] + math.pi) if stage == 1 else 0.0
            problem.l1[j] = Twofold(lasso, 0.0) + lasso * tilt
        more = _settle(problem, factor, positive, most_rounds)
        if more < 0:
            return -1
        if stage == 0:
            n_rounds = more
            if l2 > 0.0 or l1 == 0.0 or not _has_tie(problem, factor):
                break
    return n_rounds


@subroutine
def write_params(params: Floats, problem: Quadratic, summary: Summary, target: int) -> float:
    """Write an intercept and the coefficients, in the data's units. Return the scaled SSE.

    The excesses become the slopes with their ridge term.
    """
    keep_loops_rolled()
    size, exponent, negligible = problem.size, summary.exponent, _EXACT * _size_of(problem)
    level, sse = summary.mean[target], problem.products[size]
    for j in range(size):
        coef = problem.coef.hi[j]
        problem.rest[j] = slope = problem.slope[j] - problem.coef[j] * problem.l2[j]
        sse = add_product(sse, -problem.coef[j], problem.products[j] + slope)
        if absolute(coef) * _square(problem, j).hi <= negligible * problem.norm[j]:
            coef = 0.0
        level -= summary.mean[j + 1] * coef
        params[j + 1] = ldexp(coef, exponent[target] - exponent[j + 1]) if coef else 0.0
    params[0] = ldexp(level.hi, exponent[target] - exponent[0])
    return maximum(sse.hi, 0.0)
