"""Absorb some factors: find their effects, and sum the rows that those leave.

One pass sums by level, and a second takes the effects from the rows as it reads them. That summary
is off by the square of the error in the effects. Where even so the columns cancel too far, further
rounds correct the effects from sums in two words. See docs/accuracy.md.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled, load, multiply_add, splat, total, where
from ..._jit.target import LINE
from ..._jit.tracing import Floats
from ..driver import extended, regress_summary
from ..memory import Array
from ..moments.accumulate import accumulate
from ..moments.algebra import copied, merged
from ..moments.summary import Summary, rounding_of
from ..moments.tiny import noise_ceiling
from ..rows.block import N_MISSING, N_ROWS
from ..rows.faults import TOO_FAR_APART, NoRowsError, none_left
from ..solve.noise import clear_column
from ..solve.regression import Regression
from .batch_levels import Coded, Findings, find_homes, joined, united
from .level_sums import added, sum_by_level
from .links import Sets, connected_sets, needs_faint_links
from .pairs import find_pairs
from .projection import Scale, project
from .schur import Complement
from .singletons import links_of, peeled

# Calls a task on each batch, and merges the results in order.
LevelPasses = Callable[[Callable[[Coded], Any], Callable[[Any, Any], Any]], Any]

_MARGIN = 1e18  # by which what is left of a column must exceed the error in its effects, squared
_MOST_ROUNDS = 8
_LAST_MOVE = 1e-12  # of the largest effect, where some levels weigh too little for that margin
_LEAST_EXPONENT = -1020  # of a typical value times its weight, below which such products underflow


class Absorbed(NamedTuple):
    """Factors are in the order of their codes."""

    summary: Summary  # of the rows less their effects
    tables: Array  # of those effects, for each word, with NaN for a level that has no rows
    total_squares: tuple[Array, Array, NDArray[np.int64]]  # centred, plain, and their exponent
    n_singletons: int
    n_levels: list[int]  # that have rows
    nested: set[tuple[int, int]]  # each factor and way of clustering that holds its levels whole
    sets: Sets

    def combined(self, weights: Array, ends: int) -> tuple[Array, Array]:
        """Return one level's effects, and all levels' times `weights`.

        The first factor, up to `ends`, holds any large offset, so that level is taken from it.
        """
        shift = self.tables[0, np.isnan(self.tables[0, :ends, 0]).argmin()].copy()
        shift[0], values = 0.0, np.zeros((self.tables.shape[1], weights.shape[1]))
        for word, table in enumerate(self.tables):
            shape = ends if word == 0 else 0, *table.shape, weights.shape[1]
            _combine(values, table, shift, np.ascontiguousarray(weights.T), *shape)
        return shift, values


@kernel
def _combine(
    out: Floats,
    table: Floats,
    shift: Floats,
    weights: Floats,
    ends: int,
    n_codes: int,
    width: int,
    count: int,
) -> None:
    keep_loops_rolled()
    for code in range(n_codes):
        for k in range(count):
            sums = splat(0.0)
            for j in range(0, width, LINE):
                own = load(table + code * width + j) - where(code < ends, load(shift + j), 0.0)
                sums = multiply_add(own, load(weights + k * width + j), sums)
            out[code * count + k] += total(sums)


@np.errstate(all="ignore")  # spare lanes may overflow, and the others are checked
def absorb(passes: LevelPasses, edges: Sequence[int], frequency: bool) -> Absorbed:
    """Absorb the factors, of which the first should have the most levels."""
    found, is_kept, n_singletons = _without_singletons(passes, frequency)
    eps, size = found.eps, len(found.eps)
    assert found.sums is not None
    tables, masses = found.sums, found.sums[0, :, 0].copy()
    n_levels = [int(np.count_nonzero(is_kept[a:b])) for a, b in itertools.pairwise(edges)]
    sets, complement, is_uneven = connected_sets(found.pairs, edges, n_levels), None, False
    if len(edges) > 2:
        usual = masses.sum() / tables[0, :, size].sum()
        is_uneven = needs_faint_links(found.pairs, edges, n_levels, sets, usual)
        complement = Complement(found.pairs, edges, masses, is_uneven)
    first = project(tables[0], size, complement)
    tables[0, np.flatnonzero(~is_kept)] = np.nan
    summary = _zero_means(passes(functools.partial(_sum_demeaned, tables), merged))
    if not np.isfinite(first.error[1:size]).all() or _underflows(summary):
        raise ValueError(TOO_FAR_APART)

    # The columns themselves have not been summed, but this much follows from their two parts.
    exponent = np.maximum(summary.exponent, first.exponent[:size] + summary.exponent[0])
    in_units = functools.partial(_in_units, exponent=exponent)
    centred = in_units(summary.squares.hi, summary.exponent)
    centred += in_units(first.explained, first.exponent)
    columns = _Columns(centred, centred + in_units(first.offset, first.exponent), eps, exponent)
    error = in_units(first.error, first.exponent)
    if is_uneven or not _is_settled(summary, columns, error, may_drop=False):
        summary, tables, columns = _refined(passes, tables, is_kept, complement)
    summary = columns.describe(summary)
    summary.tally[N_MISSING] = found.n_missing
    for j in np.flatnonzero(summary.eps[1:] == 1) + 1:  # the effects leave nothing but rounding
        clear_column(summary, int(j))
        summary.eps[j] = 0.0
    return Absorbed(
        summary,
        tables,
        (columns.centred, columns.plain, columns.exponent.astype(np.int64)),
        n_singletons,
        n_levels,
        set(found.homes),
        sets,
    )


def _without_singletons(
    passes: LevelPasses, frequency: bool
) -> tuple[Findings, NDArray[np.bool_], int]:
    """Return the sums of the rows that stay, which levels those have, and how many rows went."""
    survey = functools.partial(_survey, frequency)
    found = united(passes(functools.partial(survey, None), joined))
    assert found.sums is not None
    counts = found.sums[0, :, len(found.eps)].astype(np.int64)
    if not counts.any():
        raise none_left(found.n_missing)
    if not (counts == 1).any():
        return found, counts > 0, 0
    links = united(passes(_link, joined)).links
    assert links is not None
    is_kept, n_singletons = peeled(counts, links)
    if not is_kept.any():
        raise NoRowsError(
            f"No rows are left to fit: each of the {n_singletons:,} is alone in a level of an "
            "absorbed factor, or is once others that are have gone. Absorb coarser factors."
        )
    rest = united(passes(functools.partial(survey, is_kept), joined))
    rest.n_missing = found.n_missing
    return rest, is_kept, n_singletons


def _survey(frequency: bool, is_kept: NDArray[np.bool_] | None, batch: Coded) -> list[Findings]:
    rows = batch.rows if is_kept is None else batch.kept_rows(is_kept)
    sums, n_missing = sum_by_level(rows, batch.codes, len(batch.places), 1, frequency)
    found = Findings(batch.places, sums, eps=rows.eps, n_missing=n_missing)
    if not (batch.is_whole and (sums[0, :, rows.size] == 1).any()):  # or it would be in vain
        found.homes = find_homes(batch)
        if len(batch.edges) > 2:
            weights = rows.weights() if rows.is_weighted else None
            found.pairs = find_pairs(batch.codes, batch.edges, weights)
    return [found]


def _link(batch: Coded) -> list[Findings]:
    if not batch.is_whole:  # its codes are new, and do not yet show which rows have no weight
        sum_by_level(batch.rows, batch.codes, len(batch.places))
    return [Findings(batch.places, links=links_of(batch.codes, batch.places))]


def _sum_demeaned(tables: Array, batch: Coded) -> Summary:
    rows = batch.demeaned(tables)
    return (
        accumulate(rows, precise=True) if tables[1:].size else extended(None, rows, with_sse=True)
    )


def _zero_means(summary: Summary) -> Summary:
    summary.mean.hi[1:] = summary.mean.lo[1:] = 0.0
    return summary


def _underflows(summary: Summary) -> bool:
    """Return whether the sums by level, which are in the data's own units, have lost digits."""
    roots = np.log2(summary.squares.hi) / 2 + summary.exponent
    typical = roots[0] + roots[summary.squares.hi > 0] - np.log2(summary.tally[N_ROWS])
    return bool((typical < _LEAST_EXPONENT).any())


def _in_units(squares: Array, own: NDArray[Any], *, exponent: Array) -> Array:
    size = len(exponent)
    return np.ldexp(squares[:size], (2 * (own[:size] - exponent)).astype(np.int64))


class _Columns(NamedTuple):
    """The columns with their effects still in them. Squares are in units of ``4**exponent``."""

    centred: Array
    plain: Array
    eps: Array
    exponent: Array

    def describe(self, summary: Summary, error: Array | float = 0.0) -> Summary:
        """Return a summary of what is left of them, with their own rounding for the rank rule."""
        rounding = list(map(rounding_of, self.eps, self.centred, self.plain))
        left = _in_units(summary.squares.hi, summary.exponent, exponent=self.exponent)
        described = copied(summary)
        with np.errstate(all="ignore"):
            eps = np.sqrt(np.maximum(rounding, error) / (4 * left))
            weight = np.ldexp(summary.squares.hi[0], 2 * int(summary.exponent[0]))
            mean_square = np.ldexp(self.plain / weight, 2 * self.exponent.astype(np.int64))
        described.eps[1:] = np.fmin(eps, 1.0)[1:]
        described.was_large[:] = mean_square >= [noise_ceiling(own, 1e300) for own in self.eps]
        return described


def _is_settled(summary: Summary, columns: _Columns, error: Array, *, may_drop: bool) -> bool:
    """Return whether a far larger error in the effects would change no verdict of the rank rule."""

    def solved(error: Array | float) -> Regression:
        return regress_summary(columns.describe(summary, error), False, literally=True)

    loose, strict, n_terms = solved(0.0), solved(_MARGIN * error), summary.n_terms
    has_squares = summary.squares.hi > 0
    expected = loose.kept if may_drop else has_squares[:n_terms]
    allowed = np.maximum(strict.sse, _MARGIN * loose.solution.bound[n_terms:])
    is_exact = (strict.solution.bound[n_terms:] <= allowed) & (strict.summary.eps[n_terms:] < 1)
    is_rounding = (loose.summary.eps[n_terms:] == 1) & (may_drop | ~has_squares[n_terms:])
    return bool((strict.kept == expected)[1:].all() and (is_exact | is_rounding).all())


def _refined(
    passes: LevelPasses, tables: Array, is_kept: NDArray[np.bool_], complement: Complement | None
) -> tuple[Summary, Array, _Columns]:
    whole = passes(functools.partial(_sum_kept, is_kept), merged)
    size, width, centred = whole.size, tables.shape[2], whole.squares.hi
    plain = centred + centred[0] * whole.mean.hi**2
    columns = _Columns(centred, plain, whole.eps, whole.exponent)
    exponent = np.pad(whole.exponent - whole.exponent[0], (0, width - size)).clip(-1000, 1000)
    squares = np.pad(np.ldexp(plain, 2 * int(whole.exponent[0])), (0, width - size))
    scale = Scale(exponent.astype(np.int64), squares)
    tables = np.concatenate([tables, np.zeros_like(tables)])
    for _ in range(_MOST_ROUNDS):
        step = united(passes(functools.partial(_sum_again, tables), joined)).sums
        assert step is not None
        step[1] = 0.0
        error = project(step[0], size, complement, scale).error
        tables = added(tables, step)
        if complement and complement.is_uneven and _is_moving(step[0], tables[0], whole):
            continue
        summary = _zero_means(passes(functools.partial(_sum_demeaned, tables), merged))
        error = _in_units(error, exponent, exponent=whole.exponent)
        if _is_settled(summary, columns, error, may_drop=True):
            return summary, tables, columns
    raise ValueError(
        "The absorbed effects did not converge, because their levels are too weakly connected or "
        "the weights too uneven. Fit the connected parts apart, or absorb fewer factors."
    )


def _is_moving(step: Array, table: Array, whole: Summary) -> bool:
    """Return whether a step still changes any level's effect, however little the level weighs."""
    spreads = np.sqrt(whole.squares.hi / whole.squares.hi[0])
    spreads = np.ldexp(spreads, (whole.exponent - whole.exponent[0]).astype(np.int64))
    moves, sizes = (np.fmax.reduce(abs(own[:, : whole.size])) for own in (step, table))
    return bool((moves > _LAST_MOVE * np.maximum(sizes, spreads))[1:].any())


def _sum_kept(is_kept: NDArray[np.bool_], batch: Coded) -> Summary:
    return accumulate(batch.kept_rows(is_kept), precise=True)


def _sum_again(tables: Array, batch: Coded) -> list[Findings]:
    sums, _ = sum_by_level(batch.demeaned(tables), batch.codes, len(batch.places), 2)
    return [Findings(batch.places, sums)]
