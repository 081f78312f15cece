"""Fits over rolling, expanding and fading windows."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._kernels.results import CENTRED, COUNT, EXPLAINED, LOGS, SSE
from ..._kernels.summary import LOG_WEIGHTS, N_MISSING, N_ROWS, Summary
from ..._kernels.target import FITS
from ..._kernels.windows import SUMMARIES, Windows, Work, accumulate_fading, fit_windows
from ..buffers import NO_GRAM, Array, new_block
from ..codes import Codes
from ..evaluate import Model, apply
from ..rows import Part, Rows
from ..segments import ALONE, segments
from ..threads import get_num_threads, share
from .table import Options, new_lanes, new_precise, solve_cost

_ERA = 32  # half-lives, within which weights grow instead of fading


class Frames(NamedTuple):
    """Which rows each window holds: the last `length`, or else those from its entry in `starts`."""

    length: int
    starts: Codes | None = None
    times: NDArray[Any] | None = None  # of rows that fade
    halflife: float = math.inf


def fit_rolling(table: Array, options: Options, rows: Rows, frames: Frames) -> None:
    """Fill a column for each row."""
    rows = rows.in_memory()
    if frames.times is not None:
        _fit_fading(table[:, : rows.n_rows], options, rows, frames, frames.times)
    else:
        weights = _usable_weights(rows) if rows.drop or rows.is_weighted else None
        _fit(table, options, rows, frames, weights, None)


def _fit(
    table: Array,
    options: Options,
    rows: Rows,
    frames: Frames,
    weights: Array | None,
    ages: Codes | None,
) -> None:
    n_rows, size, starts = rows.n_rows, rows.size, frames.starts
    tallies = NO_GRAM if weights is None else _running_tallies(weights)
    windows = Windows(
        frames.length, _or_nothing(starts), tallies, ages is not None, _or_nothing(ages)
    )
    ((source, _, _),), results = rows.sources(0, n_rows), options.results(table)
    longest = (
        min(frames.length, n_rows)
        if starts is None
        else int((np.arange(n_rows) - starts).max()) + 1
    )

    # A segment's first window is summed afresh, so it should be short beside the segment.
    cost = solve_cost(size) + 10 * size * size
    spans = (
        segments(n_rows, cost, min(2 * longest, n_rows // 8 + 1))
        if n_rows * cost > ALONE
        else [(0, n_rows)]
    )
    if ages is not None and starts is not None:
        spans = list(
            itertools.pairwise(sorted({n_rows, *(int(starts[start]) for start, _ in spans)}))
        )

    def run(mine: Iterator[tuple[int, int]]) -> None:
        lanes = new_lanes(rows, longest)
        old, new = (new_block(rows.n_terms, size, lanes.capacity, 1, NO_GRAM) for _ in range(2))
        n_summaries = (
            SUMMARIES + lanes.capacity + 2 + (0 if ages is not None else longest // lanes.capacity)
        )
        summaries = np.zeros(n_summaries * Summary.floats_needed(rows.n_terms, size))
        places, backwards = np.empty(lanes.capacity, np.int64), np.zeros(lanes.capacity + 2 * FITS)
        work = Work(
            old,
            new,
            places,
            backwards,
            new_lanes(rows, 1),
            new_precise(rows, lanes.capacity),
            summaries,
        )
        for span in mine:
            fit_windows(results, lanes, work, source, windows, *span)

    # Threads work far apart, or each would wait for the other to clear the same new pages.
    n_threads = get_num_threads()
    reach = -(-len(spans) // n_threads)
    share(run, [span for first in range(reach) for span in spans[first::reach]], n_threads)


def _fit_fading(
    table: Array, options: Options, rows: Rows, frames: Frames, times: NDArray[Any]
) -> None:
    """Let later rows weigh more, which gives the same fits, and then rescale the statistics."""
    elapsed = times - times[frames.starts]
    era = _ERA * frames.halflife
    # Whole numbers stay whole if they can, since float64 would round years in nanoseconds.
    eras, since = np.divmod(elapsed, int(era) if era % 1 == 0 and era < 2**62 else era)
    growth, weights = np.exp2(since / frames.halflife), _usable_weights(rows)
    columns = [part for part in rows.parts if part.column]
    grown = Rows(
        [*columns, Part(rows.weights() * growth, 0)], rows.n_rows, rows.n_terms - 1, 1, rows.drop
    )
    _fit(table, options, grown, frames, weights, np.minimum(eras * _ERA, 2.0**62).astype(np.int64))

    statistics, n_terms = table[2 * rows.n_terms :], rows.n_terms
    table[n_terms : 2 * n_terms] *= growth
    statistics[[SSE, EXPLAINED, CENTRED]] /= growth
    factors = np.exp2(-np.abs(np.diff(elapsed, prepend=0)) / frames.halflife)
    factors[frames.starts == np.arange(rows.n_rows)] = 0.0
    used = weights > 0
    statistics[COUNT] = np.where(used, weights if options.frequency else 1.0, 0.0)
    statistics[LOGS] = np.log(np.where(used, weights, 1.0))
    for row in (COUNT, LOGS):
        accumulate_fading(statistics[row], factors, rows.n_rows)


def _usable_weights(rows: Rows) -> Array:
    """Return the weights, with NaN for each row that holds a value that is not finite."""
    columns = Rows([part for part in rows.parts if part.column], rows.n_rows, rows.n_terms - 1, 1)
    nothing = Model(np.zeros(rows.size), np.zeros((1, rows.n_terms)))
    return np.where(np.isfinite(apply(nothing, columns)[:, 0]), rows.weights(), np.nan)


def _running_tallies(weights: Array) -> Array:
    tallies, used = np.zeros((len(weights) + 1, LOG_WEIGHTS + 1)), weights > 0
    np.cumsum(used, out=tallies[1:, N_ROWS])
    np.cumsum(np.isnan(weights), out=tallies[1:, N_MISSING])
    np.cumsum(np.log(weights, out=np.zeros(len(weights)), where=used), out=tallies[1:, LOG_WEIGHTS])
    return tallies


def _or_nothing(values: Codes | None) -> Codes | Array:
    return NO_GRAM if values is None else values
