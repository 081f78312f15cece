"""The results of many fits: a table with a column for each, and how the precise tier fills one."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import clear, keep_loops_rolled, ldexp, maximum, minimum
from ..._jit.tracing import Floats, Integers, record
from ..._jit.twofold import Twofold, Twofolds
from ..._jit.unboxing import Matrix
from ..memory import NO_FLOATS, Array, require
from ..moments.precise_tier import read_rows
from ..moments.summary import MAX_GAIN, Summary, require_gram
from ..rows.block import LOG_WEIGHTS, N_MISSING, N_ROWS, Block, new_block
from ..rows.codes import Codes
from ..rows.parts import Rows
from ..rows.source import Source
from ..segments import READ_COST, spread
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
from ..threads import get_num_threads, share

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


@kernel
def write_results(
    results: Results, first: int, solution: Solution, summary: Summary, status: int, factored: bool
) -> None:
    """Fill a column for each target, from `first` on."""
    keep_loops_rolled()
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
        column, row = results.table + first + j - n_terms, solution.rows[j]
        statistics = results.statistics + first + j - n_terms
        params = solution.params + (j - n_terms) * n_terms
        level = summary.mean[j] + row.hi[0]
        for k in range(n_terms):
            column[k * stride] = params[k] + void
            column[(n_terms + k) * stride] = solution.variance[k] + void
            statistics[(EXPONENTS + k) * stride] = power[k]
            level += summary.mean[k] * row.hi[k]
        statistics[(EXPONENTS + n_terms) * stride] = power[j]
        statistics[SSE * stride] = solution.pivot.hi[j] + void
        statistics[EXPLAINED * stride] = maximum(solution.explained[j], 0.0) + void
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
    while True:
        clear(solution.data, solution.length)
        load_scatter(solution, summary)
        status = solve(solution, summary, results.intercept, False, all_at_once(solution))
        if status & (TINY | FAILED) != TINY or not clear_noise(summary, solution):
            break
    write_results(results, fit, solution, summary, status, False)


@kernel
def predict_each(
    out: Floats,
    results: Results,
    fits: Integers,
    width: int,
    step: int,
    block: Block,
    source: Source,
    start: int,
    stop: int,
) -> None:
    """Predict each row from `width` fits, `step` apart, from the one that `fits` gives for it.

    A negative one gives NaN. The sums are in two words, so that large offsets do not cancel.
    """
    keep_loops_rolled()
    cells, stride = Twofolds(block.panel, block.low_panel), results.stride
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        read_rows(block, source, row, count)
        for i in range(count):
            for place in range(width):
                fit, prediction = fits[row + i] + place * step, math.nan
                if fits[row + i] >= 0:
                    total = Twofold(
                        results.table[fit], results.statistics[CORRECTION * stride + fit]
                    )
                    for k in range(1, results.n_terms):
                        total += cells[k * block.stride + i] * results.table[k * stride + fit]
                    prediction = total.hi
                out[(row + i) * width + place] = prediction


class Options(NamedTuple):
    """What all the fits of one call share."""

    n_terms: int
    intercept: bool
    frequency: bool = False
    min_rows: int = 0
    usual_count: int = 0  # of rows in a fit, which the table then need not store

    def new_table(self, *shape: int) -> Array:
        require_gram(self.n_terms, self.n_terms + 1, 0)
        require(2 * self.n_terms * math.prod(shape), f"The results of {math.prod(shape):,} fits")
        return np.zeros((Results.height(self.n_terms), *shape))

    def results(self, table: Array) -> Results:
        """Return a table, or a view of some of its targets, as the kernels take it."""
        min_rows = max(self.min_rows, self.n_terms - 1 + self.intercept)
        n_terms, intercept, frequency, _, usual_count = self
        assert table.strides[-1] == 8 or table.shape[-1] == 1
        return Results(
            table, table.strides[1] // 8, n_terms, intercept, frequency, min_rows, usual_count
        )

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


def predict(results: Results, rows: Rows, fits: Codes, width: int, step: int) -> Array:
    """Return each row's predictions from `width` fits, `step` apart, from its entry in `fits`."""
    out = np.empty((rows.n_rows, width))

    def write(start: int, stop: int) -> None:
        block = new_block(rows.n_terms, rows.size, max(stop - start, 1), 2, NO_FLOATS)
        for stretch in rows.sources(start, stop):
            predict_each(out, results, fits, width, step, block, *stretch)

    spread(write, rows.n_rows, 5 * READ_COST * rows.size * width)
    return out
