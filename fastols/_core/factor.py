"""Solve a summary: in float64 where that keeps ten digits, and otherwise in two words."""

import functools
from collections.abc import Callable

import numpy as np

from .._kernels.cholesky import (
    PIVOT_FLOOR,
    Work,
    allowed_gain,
    eliminate,
    load_work,
    targets_clear,
    unload_work,
)
from .._kernels.solution import Solution
from .._kernels.solve import FAILED, Stage, all_at_once, catch_up, load_scatter, solve
from .._kernels.summary import Summary
from .._kernels.target import CACHED_ROWS, TILE_HEIGHT
from .buffers import NO_GRAM, new_solution, new_work, touch
from .threads import each, get_num_threads

_BLOCK = 4 * CACHED_ROWS  # columns that threads finish between meetings
_THREADED = 400  # columns
_STAGE = 16  # columns of a two-word factor, whose leads stay in the second-level cache
_STAGED = 160  # terms


def solve_fast(summary: Summary, intercept: bool, gain: float = 0.0) -> tuple[Solution, int]:
    """Return the solution from a float64 factor, and its status: FAILED unless that is safe.

    It is safe when the scatter stays positive definite after its reach, over the allowed gain, is
    taken off the diagonal. The inverse usually proves this without a second factorisation.
    A caller that will refine the solution may allow a `gain` of its own.
    """
    n_terms, size = summary.n_terms, summary.size
    solution, work = new_solution(n_terms, size), new_work(n_terms, size)
    touch(work.data)
    load_work(work, summary, 0.0, 0.0)
    if not _factorise(work, size + n_terms - 2):
        return solution, FAILED
    gain = gain or allowed_gain(summary, intercept)
    if not unload_work(solution, work, summary) <= gain:
        load_work(work, summary, 1 / gain, 1 / gain)
        if not _factorise(work, n_terms - 1):
            return solution, FAILED
    return solution, solve(solution, summary, intercept, True, all_at_once(solution))


def is_safe(summary: Summary, *, with_targets: bool, intercept: bool = False) -> bool:
    """Return whether the fast tier's rounding leaves ten digits in every fit from `summary`.

    That stays true when rows are added precisely, when safe summaries are merged or decay, and
    for any subset of the columns. Testing the targets as well covers SSE, and
    `intercept` waives the fits without one.
    """
    work = new_work(summary.n_terms, summary.size)
    load_work(work, summary, 1 / allowed_gain(summary, intercept), PIVOT_FLOOR)
    height = work.identity if with_targets else work.n_cols
    return _factorise(work, height) and targets_clear(work, summary, height)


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
        _in_bands(functools.partial(catch_up, solution, stage), stage.last, size)
    return solution, status | solve(
        solution, summary, intercept, False, Stage(NO_GRAM, n_terms, size)
    )


def _factorise(work: Work, height: int) -> bool:
    """Eliminate every column from the first `height` rows, unless a pivot is not positive."""
    n_cols = work.n_cols
    if n_cols < _THREADED:
        return eliminate(work, 0, n_cols, 0, height)
    return all(
        _finish_block(work, left, min(left + _BLOCK, n_cols), height)
        for left in range(0, n_cols, _BLOCK)
    )


def _finish_block(work: Work, left: int, right: int, height: int) -> bool:
    if not eliminate(work, left, right, left, right):
        return False
    bottom = min(height, work.identity + right)
    _in_bands(functools.partial(eliminate, work, left, right), right, bottom)
    return True


def _in_bands(finish: Callable[[int, int], object], top: int, bottom: int) -> None:
    """Share out rows `top` to `bottom` among the threads, in whole tiles."""
    step = TILE_HEIGHT * max((bottom - top) // (8 * TILE_HEIGHT * get_num_threads()), 16)
    each(lambda start: finish(start, min(start + step, bottom)), range(top, bottom, step))
