"""The table of results, and the working memory of the kernels that fill it."""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.lanes import Lanes
from ..._kernels.results import (
    CENTRED,
    COUNT,
    EXPLAINED,
    SSE,
    STATUS,
    TOO_FEW,
    Results,
    predict_each,
)
from ..._kernels.spans import Precise
from ..._kernels.sweep import UNROLLED, solver
from ..._kernels.target import FITS, PANEL_ROWS
from ..buffers import NO_GRAM, Array, aligned_zeros, new_block, new_solution, new_summary
from ..codes import Codes
from ..memory import require, require_gram
from ..rows import Rows
from ..segments import READ_COST, spread

_MANY_COLUMNS = 24  # past which a panel's worth of lanes would not stay in cache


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
        """Return a table, or one target's view of it, as the kernels take it."""
        min_rows = max(self.min_rows, self.n_terms - 1 + self.intercept)
        n_terms, intercept, frequency, _, usual_count = self
        assert table.strides[-1] == 8 or table.shape[-1] == 1
        return Results(table, n_terms, intercept, frequency, min_rows, usual_count)

    def write_empty(self, column: Array) -> None:
        """Make a column of the table that of a fit with no rows."""
        statistics = column[2 * self.n_terms :]
        column[: 2 * self.n_terms] = statistics[[SSE, EXPLAINED, CENTRED]] = np.nan
        statistics[COUNT], statistics[STATUS] = -self.usual_count, TOO_FEW

    def status(self, table: Array) -> Array:
        return table[2 * self.n_terms + STATUS]


def new_lanes(rows: Rows, most: int) -> Lanes:
    """Return room for up to `most` fits of the rows' columns."""
    capacity = min(-(-most // FITS) * FITS, PANEL_ROWS if rows.size <= _MANY_COLUMNS else 32)
    return Lanes(
        aligned_zeros(Lanes.floats_needed(rows.size, capacity)),
        rows.eps,
        rows.size,
        capacity,
        solver(rows.size if rows.size <= UNROLLED else 0).address,
    )


def new_precise(rows: Rows, n_rows: int) -> Precise:
    shape = rows.n_terms, rows.size
    return Precise(
        new_block(*shape, n_rows, 2), new_summary(*shape), new_summary(*shape), new_solution(*shape)
    )


def solve_cost(size: int) -> int:
    """Return the cost of solving one fit in a lane."""
    return 200 + size * size * (size + 10)


def predict(results: Results, rows: Rows, fits: Codes, width: int, step: int) -> Array:
    """Return each row's predictions from `width` fits, `step` apart, from its entry in `fits`."""
    out = np.empty((rows.n_rows, width))

    def write(start: int, stop: int) -> None:
        block = new_block(rows.n_terms, rows.size, max(stop - start, 1), 2, NO_GRAM)
        for stretch in rows.sources(start, stop):
            predict_each(out, results, fits, width, step, block, *stretch)

    spread(write, rows.n_rows, 5 * READ_COST * rows.size * width)
    return out
