"""From sums by level to each column's effects, by conjugate gradients on the levels."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.simd import absolute, keep_loops_rolled, load, maximum, multiply_add, splat, store
from ..._jit.target import LINE
from ..._jit.tracing import Floats
from ..memory import Array
from ..rows.demeaning import FIRST_LEVEL
from .level_graph import Preconditioner
from .level_vectors import add_multiple, dot, zeros
from .schur import CHEAP, OVERWRITE, QUICK, THOROUGH, USE, Complement

# Shares of a column's explained squares: the error at which to stop, and that of its sums by level.
_TOLERANCE, _SUMS_ERROR = 1e-24, 1e-26
_TWO_WORDS = 1e-56  # the same for sums in two words, of the column's plain squares

MOST_STEPS = 2000

# After some steps, a preconditioner gives way to the next if each has left more than this share.
_TRIAL_STEPS, _PROGRESS = 8, {QUICK: 0.4, CHEAP: 0.8, THOROUGH: math.inf}
_DIVERGED = 1e8  # times the least error so far


class Scale(NamedTuple):
    """The plain sum of squares in each lane, in units of ``4**exponent``."""

    exponent: NDArray[np.int64]
    plain: Array


class Projection(NamedTuple):
    """Sums of squares for each lane, in units of ``4**exponent``."""

    exponent: NDArray[np.int64]
    offset: Array  # explained by the mean
    explained: Array  # by the effects, about the mean
    error: Array  # in the effects, as far as it shows


@kernel
def _to_means(mean: Floats, peak: Floats, table: Floats, width: int, ends: int, stop: int) -> None:
    """Divide sums by their weights, as far as the largest factor's `ends`, and describe them all.

    `mean` gets the largest factor's total, and `peak` the size of the largest mean of any level.
    """
    keep_loops_rolled()
    for line in range(width - LINE, -1, -LINE):  # the weights are overwritten last
        total = largest = splat(0.0)
        for level in range(FIRST_LEVEL, stop):
            own = table + level * width
            if own[0] > 0.0:
                weight, value = own[0], load(own + line) / own[0]
                largest = maximum(absolute(value), largest)
                if level < ends:
                    total += load(own + line)
                    store(own + line, value)
                    own[0] = weight
        store(mean + line, total)
        store(peak + line, largest)


@kernel
def _spread(out: Floats, table: Floats, mean: Floats, unit: Floats, width: int, ends: int) -> None:
    """Write the weighted squares of the largest factor's means, about their own, in some units."""
    keep_loops_rolled()
    for line in range(0, width, LINE):
        total = splat(0.0)
        for level in range(FIRST_LEVEL, ends):
            own = table + level * width
            gap = (load(own + line) - load(mean + line)) * load(unit + line)
            total = multiply_add(gap * own[0], gap, total)
        store(out + line, total)


def project(
    table: Array, size: int, complement: Complement | None, scale: Scale | None = None
) -> Projection:
    """Overwrite a table of sums with the effects.

    For the sums of what earlier effects left, `scale` is of the columns themselves. It sets the
    units, and an error that is small enough in any case.
    """
    width, ends = table.shape[1], complement.first if complement else len(table)
    mean, peak, explained = np.empty((3, width))
    _to_means(mean, peak, table, width, ends, len(table))
    weight = mean[0]
    mean /= weight
    exponent = scale.exponent if scale else np.frexp(peak)[1].astype(np.int64).clip(-1000, 1000)
    unit = np.ldexp(1.0, -exponent)
    unit[0] = unit[size:] = 0.0
    _spread(explained, table, mean, unit, width, ends)
    mean *= unit
    offset, error = weight * mean * mean, np.zeros(width)
    if complement:
        sums, x = table[ends:], zeros(complement.n_levels, width)
        residual = (sums - complement.apply(x, table, USE)) * unit
        floor = (
            _TOLERANCE * explained
            + _SUMS_ERROR * offset
            + _TWO_WORDS * (scale.plain if scale else 0)
        )
        gained, precondition = _solve(complement, x, residual, floor)
        explained += gained
        if complement.is_uneven:
            _solve_light_levels(complement, x, table * unit, floor)
        np.ldexp(x, exponent, out=x)
        residual = (sums - complement.apply(x, table, OVERWRITE)) * unit
        sums[:] = x
        precondition(x, residual)
        error = abs(dot(residual, x))
    return Projection(exponent, offset, explained, error + _SUMS_ERROR * (explained + offset))


def _solve_light_levels(complement: Complement, x: Array, table: Array, floor: Array) -> None:
    """Correct the effects that the weighted norm has not seen, with the heavier ones held fixed."""
    for heaviest in complement.grades[1:]:
        scale = math.sqrt(complement.masses.max()) / math.sqrt(heaviest)
        residual = (table[complement.first :] - complement.apply(x, table, USE)) * scale
        _solve(complement, step := zeros(*x.shape), residual, floor, heaviest)
        x += step / scale


def _solve(
    complement: Complement, x: Array, residual: Array, floor: Array, heaviest: float = math.inf
) -> tuple[Array, Preconditioner]:
    """Add the solution to `x`, and return the squares that it explains, with the preconditioner.

    Each lane stops on its own, at its `floor` or once rounding has the upper hand.
    """
    gained, direction, steepest = np.zeros(x.shape[1]), zeros(*x.shape), zeros(*x.shape)
    for effort in complement.efforts:
        precondition, progress = complement.preconditioner(effort, heaviest), _PROGRESS[effort]
        precondition(direction, residual)
        first = least = error = dot(residual, direction)
        is_active = error > floor + _TOLERANCE * gained
        for step in range(MOST_STEPS):
            if not is_active.any():
                return gained, precondition
            if (
                step >= _TRIAL_STEPS
                and (error[is_active] / first[is_active]).max() > progress**step
            ):
                break
            product = complement.apply(direction)
            curvature = dot(direction, product)
            is_active &= curvature > 0
            length = np.divide(error, curvature, out=np.zeros_like(error), where=is_active)
            gained += length * error
            add_multiple(x, x, length, direction)
            add_multiple(residual, residual, -length, product)
            precondition(steepest, residual)
            before, error = error, dot(residual, steepest)
            least = np.minimum(error, least)
            is_active &= (error > floor + _TOLERANCE * gained) & (error < _DIVERGED * least)
            turn = np.divide(error, before, out=np.zeros_like(error), where=is_active)
            add_multiple(direction, steepest, turn, direction)
    return gained, precondition
