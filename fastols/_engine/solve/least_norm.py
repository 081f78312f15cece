"""The least-squares solution of smallest norm, which the drop-ins return for dependent columns.

The columns are solved again from the largest to the smallest, so that each dependent one is a
modest combination of larger ones. The result is projected, by modified Gram-Schmidt in two words,
off the null vectors or else onto their complement, whichever has fewer dimensions.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import absolute, keep_loops_rolled, ldexp, log, maximum
from ..._jit.tracing import Floats, record, traced
from ..._jit.twofold import Twofold, Twofolds, dot, subtract_multiple
from ..memory import Array
from ..moments.algebra import selected
from ..moments.summary import Summary, row_length
from ..rows.faults import BEYOND_RANGE
from ..segments import LONGEST
from .regression import Regression
from .solution import Solution

# Whether a feature that was dropped is not zero, and whether the classes of size rise.
_MATTERS, _RISING, _FLAGS = 1, 2, 2


@record
class Projection:
    """The vectors that span the smaller space and then each target's solution, all scaled.

    The terms are the first `n_terms` columns. Any of those that the solution treats as targets
    must depend on its own terms. The buffer must start as zeros.
    """

    data: Floats
    scale: Floats  # what each term's coefficient is multiplied by in the norm
    n_terms: int
    n_kept: int  # features
    n_vectors: int  # the fewer of those and of the dependent ones

    def __getitem__(self, row: Any) -> Twofolds:
        start = self.data + 2 * self.n_terms * row
        return Twofolds(start, start + self.n_terms)

    @property
    def spans_null(self) -> Any:
        return self.n_vectors + self.n_kept >= self.n_terms - 1


@traced
def _in_own_units(solution: Solution, summary: Summary, j: Any, k: Any) -> Twofold:
    """Return term k's part in the residual of column j."""
    entry, power = solution.rows[j][k], summary.exponent[j] - summary.exponent[k]
    return Twofold(ldexp(entry.hi, power), ldexp(entry.lo, power))


@subroutine
def _is_kept(solution: Solution, j: int) -> bool:
    return j < solution.n_terms and solution.pivot.hi[j] > 0.0


@subroutine
def load_projection(projection: Projection, solution: Solution, summary: Summary) -> None:
    keep_loops_rolled()
    scale, n_kept, n_dependent = projection.scale, 0, 0
    for j in range(1, projection.n_terms):
        if _is_kept(solution, j):
            if not projection.spans_null:
                projection[n_kept][j] = Twofold(1.0, 0.0) / Twofold(scale[j], 0.0)
            n_kept += 1
            continue
        place = 0
        for k in range(1, row_length(j, summary.n_terms)):
            # An entry that rounding could explain would let a column in tiny units take over.
            entry = solution.rows[j].hi[k]
            if entry * entry > solution.bound[j] * solution.variance[k]:
                part = _in_own_units(solution, summary, j, k)
                if projection.spans_null:
                    projection[n_dependent][k] = part * scale[k]
                else:
                    projection[place][j] = -part / Twofold(scale[j], 0.0)
            place += _is_kept(solution, k)
        if projection.spans_null:
            projection[n_dependent][j] = scale[j]
        n_dependent += 1
    for j in range(projection.n_terms, summary.size):
        coef = projection[projection.n_vectors + j - projection.n_terms]
        for k in range(1, summary.n_terms):
            coef[k] = -_in_own_units(solution, summary, j, k) * scale[k]


@subroutine
def orthogonalise(projection: Projection, n_targets: int, first: int, last: int) -> None:
    """Take vectors `first` to `last` out of all that follow them."""
    keep_loops_rolled()
    count = projection.n_terms
    for i in range(first, last):
        vector = projection[i]  # whose entry for the ones is free to hold a result
        dot(vector, vector + 1, vector + 1, count - 1)
        square = vector[0]
        for later in range(i + 1, projection.n_vectors + n_targets):
            other = projection[later]
            dot(other, other + 1, vector + 1, count - 1)
            subtract_multiple(other + 1, other[0] / square, vector + 1, count - 1)


@subroutine
def write_shortest(
    params: Floats, projection: Projection, solution: Solution, summary: Summary
) -> bool:
    """Write each target's params, and return whether float64 can hold them.

    Steps go along the whole null vectors, so the fit is kept.
    """
    keep_loops_rolled()
    n_terms, sign = projection.n_terms, 1.0 if projection.spans_null else -1.0
    for target in range(summary.size - n_terms):
        coef, out = projection[projection.n_vectors + target], params + target * n_terms
        for j in range(n_terms):
            if j == 0 or _is_kept(solution, j):
                coef[j] = -_in_own_units(solution, summary, n_terms + target, j)
                continue
            coef[j] = step = coef[j] / Twofold(sign * projection.scale[j], 0.0)
            for k in range(row_length(j, summary.n_terms)):
                if solution.rows[j].hi[k] != 0.0:
                    coef[k] += step * _in_own_units(solution, summary, j, k)
        largest, probe = 0.0, 0.0
        for j in range(n_terms):
            out[j] = coef.hi[j] + 0.0  # never -0.0
            largest, probe = maximum(absolute(out[j]) if j else 0.0, largest), probe + 0.0 * out[j]
        explains = solution.explained[n_terms + target] > 1e-24
        if probe != 0.0 or (explains and largest < 1e-310):
            return False
    return True


@kernel
def _project(
    params: Floats,
    projection: Projection,
    solution: Solution,
    summary: Summary,
    first: int,
    last: int,
) -> bool:
    """Work through vectors `first` to `last`. At the very end, do as `write_shortest` does."""
    if first == 0:
        load_projection(projection, solution, summary)
    orthogonalise(projection, summary.size - projection.n_terms, first, last)
    return last == projection.n_vectors and write_shortest(params, projection, solution, summary)


@kernel
def _survey(out: Floats, solution: Solution, summary: Summary, centred: bool) -> int:
    """Write the class of each feature's norm. Return how many were kept, above two flags."""
    keep_loops_rolled()
    found = 0
    for j in range(1, summary.n_terms):
        mean = 0.0 if centred else summary.mean.hi[j]
        square = maximum(summary.squares.hi[j], 0.0) + summary.squares.hi[0] * mean * mean
        out[j - 1] = log(square) / math.log(4) + summary.exponent[j]
        if _is_kept(solution, j):
            found += 1 << _FLAGS
        elif square > 0.0:
            found |= _MATTERS
    return found | _RISING * classify(out, summary.n_terms - 1)


@kernel
def classify(sizes: Floats, count: int) -> bool:
    """Replace log2 of some sizes by classes a factor of 1,024 wide, and return whether they rise.

    The largest are in class 0. A size of zero takes the class before it.
    """
    keep_loops_rolled()
    largest, rising, before = -math.inf, True, 0.0
    for j in range(count):
        largest = maximum(sizes[j], largest)
    for j in range(count):
        sizes[j] = int((largest - sizes[j]) / 10) if sizes[j] > -math.inf else before
        rising, before = rising and sizes[j] >= before, sizes[j]
    return rising


@kernel
def largest_inflation(solution: Solution, summary: Summary) -> float:
    """Return the largest of the features' centred variance inflation factors."""
    keep_loops_rolled()
    largest = 0.0
    for j in range(1, summary.n_terms):
        largest = maximum(solution.variance[j] * summary.squares.hi[j], largest)
    return largest


def minimum_norm(regression: Regression) -> tuple[NDArray[np.float64], int]:
    """Return each target's intercept and coefficients, and how many features are independent."""
    summary, intercept = regression.summary, regression.intercept
    n_terms = summary.n_terms
    if not regression.has_dropped:
        return regression.params.copy(), n_terms - 1
    sizes = np.empty(n_terms - 1)
    found = _survey(sizes, regression.solution, summary, intercept)
    if not found & _MATTERS:
        return regression.params.copy(), found >> _FLAGS
    if found & _RISING and not regression.factored:
        return _shortest(regression, n_terms, _ones(n_terms), found >> _FLAGS), found >> _FLAGS
    order = by_class(sizes)
    ordered = selected(summary, order, range(n_terms, summary.size))
    regression = Regression.in_two_words(ordered, intercept)
    params = np.empty((summary.size - n_terms, n_terms))
    params[:, [0, *order]] = shortest(regression, n_terms)
    return params, regression.rank - intercept


def projector(regression: Regression) -> NDArray[np.float64]:
    """Return the symmetric matrix that turns any solution into that of least norm.

    Its rows are the least-norm fits of the features themselves.
    """
    summary, features = regression.summary, range(1, regression.summary.n_terms)
    both = selected(summary, features, features)
    return minimum_norm(Regression.in_two_words(both, regression.intercept))[0][:, 1:]


def by_class(classes: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the features' column numbers by size. Those of about one size keep their order."""
    return np.argsort(classes, kind="stable") + 1


def shortest(
    regression: Regression, n_terms: int, scale: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """Return params that fit as well as `regression`'s, with the least norm of ``scale * coef``.

    The terms are the first `n_terms` columns. Those that `regression` treats as targets must
    depend on its own terms.
    """
    scale = _ones(n_terms) if scale is None else scale
    return _shortest(regression, n_terms, scale, regression.rank - regression.intercept)


_ones = functools.lru_cache(maxsize=8)(np.ones)


def _shortest(regression: Regression, n_terms: int, scale: Array, n_kept: int) -> Array:
    summary, solution = regression.summary, regression.solution
    n_targets, n_vectors = summary.size - n_terms, min(n_kept, n_terms - 1 - n_kept)
    data, params = np.zeros(2 * n_terms * (n_vectors + n_targets)), np.empty((n_targets, n_terms))
    projection = Projection(data, scale, n_terms, n_kept, n_vectors)
    first, step = 0, LONGEST // (10 * len(data)) + 1
    while first + step < n_vectors:
        _project(params, projection, solution, summary, first, first + step)
        first += step
    if not _project(params, projection, solution, summary, first, n_vectors):
        raise ValueError(BEYOND_RANGE)
    return params
