"""The lasso and the elastic net of a summary, for one alpha or a path of them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.simd import absolute, keep_loops_rolled, ldexp, maximum, minimum
from ..._jit.tracing import Floats, Integers
from ..._jit.twofold import Twofolds
from ..memory import Array, require
from ..moments.summary import Summary
from ..rows.faults import BEYOND_RANGE
from ..segments import LONGEST
from .active_factor import ActiveFactor, new_factor
from .active_set import N_VECTORS, Quadratic, load_quadratic, solve_quadratic, write_params

_ALPHA_COST = 100  # for each entry of the Gram matrix
_ANY_ALPHA = 1e-15  # scikit-learn's, for a target that no feature is correlated with


class Net(NamedTuple):
    """What is wanted at any alpha, in scikit-learn's terms."""

    intercept: bool
    l1_ratio: float
    positive: bool
    most_rounds: int
    tolerance: float = 0.0  # the share of the L1 penalty by which a working set may stop short


class Path(NamedTuple):
    """Solutions, one in each row."""

    params: Array  # the intercept and the coefficients
    gaps: Array  # between the objective and its dual, for each unit of weight
    n_rounds: NDArray[np.int64]  # or -1, where the solver gave up

    @classmethod
    def empty(cls, count: int, n_terms: int) -> "Path":
        return cls(np.zeros((count, n_terms)), np.zeros(count), np.zeros(count, np.int64))


@kernel
def duality_gap(
    coef: Floats, slope: Floats, l1: Floats, l2: Floats, count: int, sse: float, positive: bool
) -> float:
    """Return how far the objective may be above its minimum. `slope` and `sse` bear the ridge."""
    keep_loops_rolled()
    share, penalty, explained = 1.0, 0.0, 0.0  # the dual solution is that share of the residuals
    for j in range(count):
        pull = slope[j] if positive else absolute(slope[j])
        if l1[j] > 0.0:
            share = minimum(share, l1[j] / maximum(pull, l1[j]))
            penalty += l1[j] * absolute(coef[j])
            explained += slope[j] * coef[j]
        elif l2[j] > 0.0 and (pull > 0.0 or coef[j] != 0.0):  # only the ridge gives a bound
            penalty += slope[j] * slope[j] / (2 * l2[j])
    return maximum(sse * (1.0 - share) * (1.0 - share) / 2 + penalty - share * explained, 0.0)


@kernel
def _follow_path(
    params: Floats,
    gaps: Floats,
    n_rounds: Integers,
    problem: Quadratic,
    factor: ActiveFactor,
    summary: Summary,
    target: int,
    alphas: Floats,
    count: int,
    l1_ratio: float,
    positions: Integers,
    positive: bool,
    most_rounds: int,
) -> None:
    """Write the parts of a `Path` for so many alphas, each starting from the solution before."""
    keep_loops_rolled()
    unit = 2.0 * (summary.exponent[target] - summary.exponent[0])
    for i in range(count):
        l1, l2 = alphas[i] * l1_ratio, alphas[i] * (1.0 - l1_ratio)
        n_rounds[i] = solve_quadratic(
            problem, factor, summary, target, l1, l2, positions, positive, most_rounds
        )
        sse = write_params(params + i * summary.n_terms, problem, summary, target)
        coef, slope = problem.coef.hi, problem.rest.hi
        gap = duality_gap(coef, slope, problem.l1.hi, problem.l2, problem.size, sse, positive)
        gaps[i] = ldexp(gap / summary.squares.hi[0], unit)


class SummarySolver:
    """Solves for one target, each time from the solution before.

    Ties go by the features' `positions` in X, if the summary has only some of them.
    """

    def __init__(
        self,
        summary: Summary,
        net: Net,
        target: int = 0,
        start: Array | None = None,
        positions: NDArray[np.int64] | None = None,
    ) -> None:
        self.size = size = summary.n_terms - 1
        require(4 * size * size, f"The Gram matrix of {size:,} columns")
        gram, target = Twofolds(*np.empty((2, size * size))), summary.n_terms + target
        problem = Quadratic(gram, np.zeros(N_VECTORS * (size + 1)), size)
        if start is not None:
            problem.coef.hi[:size] = np.maximum(start, 0.0) if net.positive else start
        load_quadratic(problem, summary, target, net.intercept)
        self.net, self._state = net, (problem, new_factor(size), summary, target)
        self.positions = np.arange(size, dtype=np.int64) if positions is None else positions

    def path(self, alphas: Array) -> Path:
        """Solve for each alpha in turn."""
        params, gaps, n_rounds = path = Path.empty(len(alphas), 1 + self.size)
        options = self.net.l1_ratio, self.positions, self.net.positive, self.net.most_rounds
        step = math.ceil(LONGEST / (_ALPHA_COST * self.size**2))
        for i in range(0, len(alphas), step):
            some = alphas[i : i + step]
            _follow_path(
                params[i:], gaps[i:], n_rounds[i:], *self._state, some, len(some), *options
            )
        if not self.net.intercept:
            params[:, 0] = 0.0
        if not np.isfinite(params).all():
            raise ValueError(BEYOND_RANGE)
        return path


def covariances(summary: Summary, intercept: bool) -> Array:
    """Return the first target's mean product with each feature, about the means if `intercept`."""
    n_terms, mean, exponent = summary.n_terms, summary.mean.hi, summary.exponent.astype(np.int64)
    products = summary.scatter[n_terms].hi[1:n_terms] / summary.squares.hi[0]
    if not intercept:
        products += mean[1:n_terms] * mean[n_terms]
    with np.errstate(over="ignore"):
        return np.ldexp(products, exponent[1:n_terms] + exponent[n_terms] - 2 * exponent[0])


def alpha_grid(covariances: Array, net: Net, eps: float, count: int) -> Array:
    """Return alphas from the least that leaves no coefficient, down to `eps` times that."""
    pull = float((covariances if net.positive else np.abs(covariances)).max())
    largest = pull / net.l1_ratio * (1 + 2**-49)  # rounded up, so that it does
    if not math.isfinite(largest):
        raise ValueError("The alphas for these values are beyond float64. Rescale `X` or `y`.")
    return largest * eps ** np.linspace(0, 1, count) if largest > 0 else np.full(count, _ANY_ALPHA)
