"""The results of many fits: a table with a column for each, and how the precise tier fills one."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import clear, keep_loops_rolled, ldexp, maximum
from ..._jit.target import FITS
from ..._jit.tracing import Floats, record, traced
from ..._jit.unboxing import Matrix
from ..memory import Array, require
from ..moments.algebra import penalise
from ..moments.summary import MAX_GAIN, Summary, require_gram
from ..rows.block import LOG_WEIGHTS, N_MISSING, N_ROWS
from ..solve.digits import correct_digits
from ..solve.elimination import (
    DROPPED,
    FAILED,
    OUT_OF_RANGE,
    TINY,
    all_at_once,
    load_scatter,
    solve,
)
from ..solve.noise import clear_noise
from ..solve.solution import Solution
from ..threads import each, get_num_threads, one_thread, share

_T = TypeVar("_T")

# The rows that follow those of the params and of the inverse Gram matrix's diagonal. Past the
# first two they are mostly zero, and are then never written, so that they take no memory.
(
    SSE,
    EXPLAINED,
    COUNT,  # less `Results.usual_count`
    GAPS,
    LOGS,  # of the weights, summed
    CENTRED,  # SST, if there is no intercept
    CORRECTION,  # to the intercept, which makes up for the rounding of all the params
    STATUS,
    DIGITS,  # if they are not just the ten that the fast tier's test proves
    DECAY,  # Σλ² / Σλ, if rows decay by factors λ
    EXPONENTS,  # from here on, of each column's unit
) = range(11)

# The values of STATUS, from the least remarkable. The last awaits the precise tier.
OK, TOO_FEW, DEPENDENT, SPOILED, UNSETTLED = range(5)

_NO_PENALTIES = np.zeros(FITS)


@traced
def entry(i: Any, j: Any) -> Any:
    """Return the place of cell (i, j) in a packed lower triangle with its diagonal."""
    return (i * (i + 1) >> 1) + j


@record
class Results:
    """A table that starts as zeros, and the options of its fits."""

    cells: Matrix  # whose columns are adjacent
    target_step: int  # from a fit's column to that of the next target
    n_terms: int
    intercept: bool
    frequency: bool  # whether the count is of the weights
    min_rows: int
    usual_count: int
    keeps_factor: bool
    penalties: Floats  # with a vector's worth past that of the last fit
    penalty_step: int  # 0 if all fits have the same

    @staticmethod
    def height(n_terms: int) -> int:
        return 3 * n_terms + EXPONENTS + 1

    @property
    def table(self) -> Any:
        return self.cells.data

    @property
    def stride(self) -> Any:
        return self.cells.row_step

    @property
    def statistics(self) -> Any:
        return self.table + 2 * self.n_terms * self.stride

    @property
    def factor(self) -> Any:
        """Further rows, if they are kept, with an `entry` for each pair of terms.

        The inverse Gram matrix is L' D L. They hold D, and the unit triangle L below it.
        """
        return self.table + self.height(self.n_terms) * self.stride


@subroutine
def _write_factor(results: Results, fit: int, solution: Solution) -> None:
    keep_loops_rolled()
    for j in range(results.n_terms):
        cells, pivot = results.factor + entry(j, 0) * results.stride + fit, solution.pivot.hi[j]
        for k in range(j):
            cells[k * results.stride] = solution.rows[j].hi[k]
        cells[j * results.stride] = 1.0 / pivot if pivot > 0.0 else 0.0


@kernel
def write_results(
    results: Results, first: int, solution: Solution, summary: Summary, status: int, factored: bool
) -> None:
    """Fill a column for each target, from `first` on. The summary bears any penalty."""
    keep_loops_rolled()
    penalty = results.penalties[first * results.penalty_step]
    n_terms, stride, power = summary.n_terms, results.stride, summary.exponent
    verdict, weight = DEPENDENT if status & DROPPED else OK, summary.squares.hi[0]
    if summary.tally[N_ROWS] < results.min_rows:
        verdict = TOO_FEW
    finite = 0.0
    for j in range(summary.size):
        finite += 0.0 * summary.squares.hi[j]
    if finite != 0.0 or (verdict != TOO_FEW and status & (FAILED | OUT_OF_RANGE)):
        verdict = SPOILED
    void = 0.0 if verdict in (OK, DEPENDENT) else math.nan
    count = ldexp(weight, 2.0 * power[0]) if results.frequency else summary.tally[N_ROWS]

    for j in range(n_terms, summary.size):
        fit = first + (j - n_terms) * results.target_step
        row, sse = solution.rows[j], solution.pivot[j]
        column, statistics = results.table + fit, results.statistics + fit
        for k in range(1, n_terms if penalty > 0.0 else 0):
            sse -= row[k] * ldexp(penalty, -2.0 * power[k]) * row[k]
        explained = solution.explained[j] + (solution.pivot[j] - sse).hi
        if results.keeps_factor:
            _write_factor(results, fit, solution)
        params = solution.params + (j - n_terms) * n_terms
        level = summary.mean[j] + row.hi[0]
        for k in range(n_terms):
            column[k * stride] = params[k] + void
            column[(n_terms + k) * stride] = solution.variance[k] + void
            statistics[(EXPONENTS + k) * stride] = power[k]
            level += summary.mean[k] * row.hi[k]
        statistics[(EXPONENTS + n_terms) * stride] = power[j]
        statistics[SSE * stride] = maximum(sse.hi, 0.0) + void
        statistics[EXPLAINED * stride] = maximum(explained, 0.0) + void
        statistics[COUNT * stride] = count - results.usual_count
        statistics[GAPS * stride] = summary.tally[N_MISSING]
        statistics[LOGS * stride] = summary.tally[LOG_WEIGHTS]
        statistics[CENTRED * stride] = maximum(summary.squares.hi[j], 0.0) + void
        statistics[CORRECTION * stride] = ldexp(
            level.hi - solution.mean_residual[j], power[j] - power[0]
        )
        statistics[STATUS * stride] = verdict
        digits = correct_digits(solution, summary, j, factored, MAX_GAIN)
        statistics[DIGITS * stride] = maximum(digits, 1e-9)


@subroutine
def settle(results: Results, fit: int, solution: Solution, summary: Summary) -> None:
    """Solve a summary in two words, and fill a column. Both arguments may be overwritten."""
    keep_loops_rolled()
    if results.penalties[0] > 0.0:
        penalise(summary, results.penalties[fit * results.penalty_step])
    while True:
        clear(solution.data, solution.length)
        load_scatter(solution, summary)
        status = solve(solution, summary, results.intercept, False, all_at_once(solution))
        if status & (TINY | FAILED) != TINY or not clear_noise(summary, solution):
            break
    write_results(results, fit, solution, summary, status, False)


class Options(NamedTuple):
    """What all the fits of one call share."""

    n_terms: int
    intercept: bool
    frequency: bool = False
    min_rows: int = 0
    usual_count: int = 0  # of rows in a fit, which the table then need not store
    ridge: float = 0.0
    keeps_factor: bool = False  # of each inverse Gram matrix, as well as its diagonal

    @property
    def fewest_rows(self) -> int:
        """How many usable rows a fit needs."""
        return max(self.min_rows, 1 if self.ridge else self.n_terms - 1 + self.intercept)

    def new_table(self, *shape: int) -> Array:
        require_gram(self.n_terms, self.n_terms + 1, 0)
        n_fits, n_more = math.prod(shape), entry(self.n_terms, 0) * self.keeps_factor
        require((2 * self.n_terms + n_more) * n_fits, f"The results of {n_fits:,} fits")
        return np.zeros((Results.height(self.n_terms) + n_more, *shape))

    def results(self, table: Array, growth: Array | None = None) -> Results:
        """Return a table, or a view of some of its targets, as the kernels take it.

        If each fit's weights have been multiplied by some `growth`, so is its penalty.
        """
        n_terms, intercept, frequency, _, usual_count, ridge, keeps_factor = self
        penalties, step = _NO_PENALTIES + ridge if ridge else _NO_PENALTIES, 0
        if ridge and growth is not None:
            penalties, step = np.append(ridge * growth, penalties), 1
        assert table.strides[-1] == 8 or table.shape[-1] == 1
        settings = n_terms, intercept, frequency, self.fewest_rows, usual_count, keeps_factor
        return Results(table, table.strides[1] // 8, *settings, penalties, step)

    def write_empty(self, column: Array) -> None:
        """Make a column of the table that of a fit with no rows."""
        statistics = column[2 * self.n_terms :]
        column[: 2 * self.n_terms] = statistics[[SSE, EXPLAINED, CENTRED]] = np.nan
        statistics[COUNT], statistics[STATUS] = -self.usual_count, TOO_FEW

    def complete(self, table: Array, shared: Array) -> None:
        """Copy what several targets share into each of their fits that has none of its own."""
        n_terms = self.n_terms
        lacks = (table[2 * n_terms - 1] == 0) & (self.status(table) <= TOO_FEW)
        statistics = (2 * n_terms + which for which in (COUNT, LOGS, STATUS))
        for row in (*statistics, *range(n_terms, 2 * n_terms)):  # the row that tells goes last
            if shared[row].any():
                np.copyto(table[row], shared[row], where=lacks)

    def status(self, table: Array) -> Array:
        return table[2 * self.n_terms + STATUS]


def share_apart(run: Callable[[Iterator[_T]], None], tasks: list[_T]) -> None:
    """Share out the filling of a table. Neighbours would wait for the same new pages to clear."""
    n_threads = get_num_threads()
    reach = -(-len(tasks) // n_threads)
    share(run, [task for first in range(reach) for task in tasks[first::reach]], n_threads)


def each_alone(work: Callable[[_T], None], tasks: Sequence[_T]) -> None:
    """Give each task one thread if they are many, and otherwise all the threads in turn."""

    def work_alone(task: _T) -> None:
        with one_thread():
            work(task)

    if len(tasks) >= 2 * get_num_threads():
        each(work_alone, tasks)
    else:
        for task in tasks:
            work(task)
