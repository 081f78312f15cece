"""The residuals of any model on the rows of a summary: a quadratic form, in two words."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.simd import float_exponent, keep_loops_rolled, ldexp, maximum, power_of_two
from ..._jit.tracing import Floats, traced
from ..._jit.twofold import Twofold, Twofolds, dot, scaled
from ..memory import Array
from ..moments.summary import MAX_GAIN, RESOLUTION, Summary
from ..rows.evaluate import Model


class Residuals(NamedTuple):
    """Each has an entry for each model and target. Squares are in units of ``4**exponent``."""

    sse: Array
    explained: Array  # the target's squares less SSE, free of cancellation
    bias: Array  # the part of SSE that the residuals' mean makes
    rounding: Array  # the squares in proportion to which the summary's sums have rounded SSE
    exponent: NDArray[np.int64]

    @property
    def is_cancelled(self) -> NDArray[np.bool_]:
        """Where a fit is so near perfect that the summary does not give ten digits of its SSE."""
        return self.sse * MAX_GAIN < self.rounding


@traced
def _mean_from(summary: Summary, j: int, shift: float) -> Twofold:
    """Return column j's mean less `shift`, in the data's own units."""
    power, mean = summary.exponent[j] - summary.exponent[0], summary.mean[j]
    return Twofold(ldexp(mean.hi, power), ldexp(mean.lo, power)) - shift


@kernel
def sum_residuals(
    out: Floats,
    c: Twofolds,
    summary: Summary,
    shift: Floats,
    terms: Floats,
    count: int,
    centred: bool,
) -> None:
    """Write the fields of `Residuals` for `count` rows of `terms`, which take the targets in turn.

    `c` is zeroed scratch with an entry for each term.
    """
    keep_loops_rolled()
    n_terms, power, weight = summary.n_terms, summary.exponent, summary.squares[0]
    for m in range(count):
        row, t = terms + m * n_terms, n_terms + m % (summary.size - n_terms)
        level, unit = _mean_from(summary, t, shift[t]) - row[0], power[t]
        for j in range(1, n_terms):
            if row[j] != 0.0:
                level -= _mean_from(summary, j, shift[j]) * row[j]
                unit = maximum(unit, power[j] + float_exponent(row[j]) - 200.0)
        if level.hi != 0.0:
            unit = maximum(unit, power[0] + float_exponent(level.hi) - 200.0)
        own = power_of_two(power[t] - unit)  # which is 1, unless the predictions dwarf the target
        total, mean = scaled(summary.squares[t], own * own), scaled(summary.mean[t], own)
        gain, slack, reach = Twofold(0.0, 0.0), summary.slack[t] * own * own, total.hi
        for j in range(1, n_terms):
            c.hi[j] = part = ldexp(row[j], power[j] - unit)
            if part != 0.0:
                dot(c, summary.scatter[j] + 1, c + 1, j - 1)
                cross = scaled(scaled(summary.scatter[t][j], own) - c[0], 2.0)
                gain += (cross - summary.squares[j] * part) * part
                slack += part * part * summary.slack[j]
                reach += part * part * summary.squares.hi[j]
        level = Twofold(ldexp(level.hi, power[0] - unit), ldexp(level.lo, power[0] - unit))
        bias, rest = weight * level * level, total - gain
        gain -= bias if centred else bias - weight * mean * mean
        out[m] = bias.hi + (rest.hi if rest.hi > RESOLUTION * reach else 0.0)
        out[count + m], out[2 * count + m] = gain.hi, bias.hi
        out[3 * count + m], out[4 * count + m] = slack, unit


def residuals_on(summary: Summary, model: Model, *, centred: bool = True) -> Residuals:
    """Return what a model leaves of the summary's targets. Its `terms` may stack many models.

    `centred` says whether the explained squares are measured from the targets' means, or from 0.
    """
    shift, terms = (np.ascontiguousarray(side, float) for side in model)
    out, scratch = np.empty((5, *terms.shape[:-1])), Twofolds(*np.zeros((2, summary.n_terms)))
    sum_residuals(out, scratch, summary, shift, terms, out[0].size, centred)
    return Residuals._make([*out[:4], out[4].astype(np.int64)])


def centred_on(summary: Summary, params: Array, intercept: bool) -> Model:
    """Return fits of the summary's own rows, shifted so that offsets do not cancel."""
    terms, n_terms = np.array(params, float, order="C"), summary.n_terms
    if not intercept:
        return Model(np.zeros(summary.size), terms)
    power = (summary.exponent - summary.exponent[0]).astype(np.int64)
    shift, rest = np.ldexp(summary.mean.hi, power), np.ldexp(summary.mean.lo, power)
    terms[..., 0] = rest[n_terms:] - np.einsum("...j,j", terms[..., 1:], rest[1:n_terms])
    return Model(shift, terms)
