"""P-values for many statistics with the same degrees of freedom.

SciPy takes longer over each than the fit of its target took. Here they share the terms of the
incomplete beta function's continued fraction, and each has a lane.
"""

import functools
import math
from typing import Any

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.places import up_to
from ..._jit.simd import keep_loops_rolled, multiply_add, where, zero_register
from ..._jit.target import LANES
from ..._jit.tracing import Floats
from ..memory import Array
from ..segments import spread

_MANY = 2048  # statistics
_MOST_DF = 5000  # past which the fraction cancels to fewer than twelve digits
_DEPTH = 256  # terms, which are enough up to there
_SCIPY_COST, _OWN_COST = 2500, 150  # of a p-value


def are_many(statistics: Any, df: Any) -> bool:
    """Return whether some statistics are worth the way that `f_tails` has for many."""
    is_long = type(statistics) is np.ndarray and statistics.size >= _MANY
    return is_long and np.size(df) == 1 and 1 <= np.min(df) <= _MOST_DF


def f_tails(count: float, df: Any, fvalues: Array) -> Array:
    """Return the chance that F, with `count` and `df` degrees of freedom, exceeds each value."""
    tails, values = np.empty(fvalues.size), fvalues.ravel()
    if are_many(fvalues, df) and 1 <= count <= _MOST_DF:
        write = functools.partial(_write_tails, float(np.min(df)) / 2, count / 2)
        cost = _OWN_COST
    else:
        from scipy.special import fdtrc

        write, cost = functools.partial(fdtrc, count, df), _SCIPY_COST
    spread(lambda start, stop: write(values[start:stop], tails[start:stop]), len(tails), cost)
    return tails.reshape(fvalues.shape)


def _write_tails(a: float, b: float, fvalues: Array, out: Array) -> None:
    """Write I(x; a, b), where x = 1 / (1 + odds)."""
    terms, turn, log_beta = _fraction(a, b)
    with np.errstate(all="ignore"):
        odds = fvalues * (b / a)
        np.exp(_log_power(a, b, odds) - log_beta, out=out)
    _apply_fraction(out, odds, len(out), terms, len(terms), turn)


def _log_power(a: float, b: float, odds: Any) -> Any:
    """Return the logarithm of x**a (1 - x)**b, from parts that do not cancel."""
    return -a * np.log1p(odds) - b * np.log1p(1 / odds)


@functools.lru_cache(maxsize=64)
def _fraction(a: float, b: float) -> tuple[Array, float, float]:
    """Return the terms for I(x; a, b) and for its complement, the odds between them, and log B.

    Both converge slowest at those odds. Their sum there is 1, which gives the beta function
    without the cancellation of its gamma functions.
    """
    own, other, n = np.array([a, b]), np.array([b, a]), np.arange(1, _DEPTH)[:, None]
    m, turn = n // 2, (b + 1) / (a + 1)
    above = np.where(n % 2, -(own + m) * (a + b + m), m * (other - m))
    terms = np.vstack([1 / own, above / ((own + n - 1) * (own + n))])
    odds, sides = np.array([math.nextafter(turn, math.inf), turn]), np.ones((_DEPTH // 8, 2))
    for eights, both in enumerate(sides, 1):
        _apply_fraction(both, odds, 2, terms, 8 * eights, turn)
    sides[:, 1] = 1 - sides[:, 1]
    n_short = np.count_nonzero((abs(sides / sides[-1] - 1) > 1e-14).any(axis=1))
    return terms[: 8 * n_short + 8], turn, _log_power(a, b, turn) + math.log(sides[-1].sum())


@kernel
def _apply_fraction(
    tails: Floats, odds: Floats, count: int, terms: Floats, depth: int, turn: float
) -> None:
    """Turn each x**a (1 - x)**b / B(a, b) into its tail. The fraction is summed from its end."""
    keep_loops_rolled()
    for first in range(0, count, LANES):
        i = up_to(first, count)
        is_small = odds[i] > turn
        x = where(is_small, 1.0, odds[i]) / (1.0 + odds[i])
        above = below = zero_register() + 1.0
        for k in range(2 * depth - 2, 0, -2):
            term = where(is_small, terms[k], terms[k + 1]) * x
            above, below = below, multiply_add(term, above, below)
        side = tails[i] * where(is_small, terms[0], terms[1]) * above / below
        tails[i] = where(is_small, side, 1.0 - side)
