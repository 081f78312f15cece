"""Sandwich estimators of the coefficients' covariance, with their small-sample factors."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.inference.jackknife import cluster_summaries, leave_each_out
from .._engine.inference.sandwich import (
    MovingSums,
    blank_undefined,
    gram_of,
    gram_of_windows,
    has_cancelled,
    moving_sums,
    total_scores,
)
from .._engine.inference.scores import OVER_REST, OVER_ROOT, PINNED, PLAIN, Scoring, scoring
from .._engine.inference.shared_products import WIDEST, Sandwich, packed_meats
from .._engine.memory import Array
from .._engine.moments.summary import count_observations
from .._engine.rows.parts import Rows
from .._engine.rows.target_bands import splits_by_targets
from .._engine.segments import piled
from .._engine.solve.regression import Regression
from .._inputs.keys import Keys, crossed
from .._inputs.level_index import Levels, encode_levels
from .._inputs.periods import in_sequence
from .request import Request

# Calls a task on each batch of the fitted rows, with their cluster keys, and merges the results,
# each with those that follow it. It is called again for each pass.
Passes = Callable[[Callable[[Rows, Sequence[Keys]], Any], Callable[[Any, Any], Any]], Any]

# Gives the meat again, of some combinations of the scores or else of the pinned rows' terms.
_Along = Callable[[Array, bool], Sandwich]

_RESIDUALS = {"HC2": OVER_ROOT, "HC3": OVER_REST}

# Rounding leaves about this share of the classical variance where the robust one is zero.
NOTHING = 1e-24


def at_hand(rows: Rows, keys: Sequence[Keys]) -> Passes:
    """Return the passes over rows that are all one batch."""
    return lambda task, merge: task(rows, keys)


class Robust(NamedTuple):
    """A covariance for each target, in the summary's units and in two bases.

    Combinations of correlated terms are accurate in the first, and single terms in the second.
    """

    kind: str
    lags: int | None
    n_clusters: tuple[int, ...]  # or, for DK, the periods
    whitened: Sandwich  # of the coefficients on the rows of ``Regression.whiteners``
    direct: Sandwich  # of the terms' own coefficients
    variances: Array  # its diagonal, with NaN where undefined
    n_pinned: int  # rows of leverage 1 or, for CR3, clusters that some term cannot do without

    def matrices(self) -> Array:
        """Return `direct`, with NaN for each term whose variance is undefined."""
        void = 0.0 * self.variances
        return self.direct.matrices() + void[:, :, None] + void[:, None, :]

    def of_target(self, target: int) -> "Robust":
        one = slice(target, target + 1)
        whitened, direct = (
            Sandwich(each.meat[one], each.bread) for each in (self.whitened, self.direct)
        )
        return self._replace(whitened=whitened, direct=direct, variances=self.variances[one])

    def to_state(self) -> dict[str, Any]:
        state = self._asdict() | {"whitened": self.whitened.matrices(), "direct": self.matrices()}
        del state["variances"]
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Robust":
        whitened, direct = Sandwich(state["whitened"]), Sandwich(state["direct"])
        labels = state["kind"], state["lags"], state["n_clusters"]
        return cls(*labels, whitened, direct, direct.diagonals(), state["n_pinned"])


class Meat(NamedTuple):
    """The products of some scores, with any factor for the number of clusters."""

    gram: Sandwich
    n_clusters: tuple[int, ...] = ()
    n_pinned: int = 0
    lags: int | None = None


def estimate(regression: Regression, request: Request, passes: Passes) -> Robust:
    """Return the covariance, from one more pass over the rows. A few hard cases take two."""
    if request.kind == "HAC":
        request = with_lags(request, count_observations(regression.summary))
    if regression.rank == 0:
        n_terms = regression.summary.n_terms
        undefined = np.full((len(regression.sse), n_terms, n_terms), np.nan)
        empty = Sandwich(undefined[:, :0, :0]), Sandwich(undefined)
        return Robust(request.kind, request.lags, (), *empty, undefined[:, 0], 0)
    both, usual = regression.whiteners(), _RESIDUALS.get(request.kind, PLAIN)
    whitener, centred = both[0], both[1]
    if request.kind == "CR3":
        first, again = _by_leaving_out(scoring(regression, PLAIN, False, centred), request, passes)
        return sandwiched(regression, whitener, request, first, None, again)

    # Scores are whitened only where the terms are too correlated to be summed as they are.
    basis, turn = (None, centred) if regression.factored else (centred, None)

    def along(bread: Array, pinned: bool) -> Sandwich:
        rows = bread if basis is None else bread @ basis
        how = scoring(regression, PINNED if pinned else usual, request.repeats, rows)
        return sum_meat(how, request, passes).gram

    first = sum_meat(scoring(regression, usual, request.repeats, basis), request, passes)
    return sandwiched(regression, whitener, request, first, turn, along)


def sandwiched(
    regression: Regression,
    whitener: Array,
    request: Request,
    first: Meat,
    turn: Array | None,
    along: _Along,
) -> Robust:
    """Return the covariance from the meat of some scores, which `turn` whitens if they are not."""
    nobs = count_observations(regression.summary, request.frequency)
    df = nobs - regression.rank - request.absorbed
    factor = small_sample_factor(request, nobs, df)

    def corrected(gram: Sandwich) -> Sandwich:
        return gram if factor == 1.0 else Sandwich(gram.meat * factor, gram.bread)

    gram = corrected(first.gram)
    if turn is None:
        whitened, bread = gram, whitener.T.copy()
    else:
        whitened, bread = gram.within(turn), whitener.T @ turn
    direct = gram.within(bread)
    variances = direct.diagonals()
    if has_cancelled(variances, np.square(bread.T, order="C"), gram.diagonals(), len(variances)):
        direct = corrected(along(bread, False))
        variances = direct.diagonals()
    if first.n_pinned:
        variances[~(along(bread, True).diagonals() <= 1e-12 * regression.variance)] = np.nan
    blank_undefined(variances, NOTHING / df if df > 0 else np.nan, regression.solution)
    labels = request.kind, first.lags, first.n_clusters
    return Robust(*labels, whitened, direct, variances, first.n_pinned)


def with_lags(request: Request, nobs: float) -> Request:
    """Return a request for HAC errors with its lags settled."""
    if request.lags is None:  # Newey and West's rule of thumb
        return request._replace(lags=min(int(4 * (nobs / 100) ** (2 / 9)), int(nobs) - 1))
    if request.lags >= nobs:
        raise ValueError(f"`lags` must be less than the {nobs:,} rows; got {request.lags:,}.")
    return request


def small_sample_factor(request: Request, nobs: float, df: float) -> float:
    """Return the part of the factor that the residual degrees of freedom decide."""
    if df <= 0 or not request.corrected or request.kind in ("HC0", "HC2", "HC3"):
        return 1.0
    if request.kind == "CR3" and not request.as_fixest:
        return 1.0
    return (nobs - request.is_grouped) / df


def sum_meat(how: Scoring, request: Request, passes: Passes) -> Meat:
    return _MEATS.get(request.kind, _by_row)(how, request, passes)


def _by_row(how: Scoring, request: Request, passes: Passes) -> Meat:
    def sum_batch(rows: Rows, keys: Sequence[Keys]) -> Meat:
        is_plain = how.n_targets == rows.size - rows.n_terms
        if is_plain and rows.n_terms <= WIDEST and splits_by_targets(rows):
            gram, n_pinned = packed_meats(rows, how)
            return Meat(gram, (), int(n_pinned))
        totals = total_scores(rows, how, [], True)
        return Meat(Sandwich(totals.gram), (), int(totals.n_pinned))

    def added(first: Meat, second: Meat) -> Meat:
        gram = Sandwich(first.gram.matrices() + second.gram.matrices())
        return Meat(gram, (), first.n_pinned + second.n_pinned)

    return passes(sum_batch, added)


def _by_time(how: Scoring, request: Request, passes: Passes) -> Meat:
    def windows(length: int) -> Array:
        sums = passes(lambda rows, keys: moving_sums(rows, how, length), MovingSums.followed_by)
        return sums.total()

    lags = request.lags or 0
    return Meat(Sandwich(_over_lags(windows, lags, request.uniform)), lags=lags)


def _over_lags(windows: Callable[[int], Array], lags: int, uniform: bool) -> Array:
    """Scores that are l apart share L + 1 - l windows of L + 1, which is Bartlett's weight."""
    if uniform and lags:
        return windows(lags + 1) - windows(lags)
    return windows(lags + 1) / (lags + 1)


class _Clustered(NamedTuple):
    """The keys of some clusters, and for each the sum of its root weights and of its scores."""

    levels: Levels
    totals: Array


_Parts = list[list[_Clustered]]  # for each way, those of some batches


def _sum_clusters(how: Scoring, rows: Rows, keys: Sequence[Keys]) -> _Parts:
    ways = [*keys, crossed(keys)] if len(keys) == 2 else keys
    totals = total_scores(rows, how, [(way.codes, way.n_levels) for way in ways], False).clusters
    ends = itertools.accumulate(way.n_levels for way in ways)
    return [
        [_Clustered(way.levels, totals[end - way.n_levels : end])]
        for way, end in zip(ways, ends, strict=True)
    ]


def _joined(first: _Parts, second: _Parts) -> _Parts:
    both = zip(first, second, strict=True)
    return [piled(ours + theirs, lambda part: len(part.totals), _united) for ours, theirs in both]


def _united(parts: Sequence[_Clustered]) -> _Clustered:
    if len(parts) == 1:
        return parts[0]
    keys = encode_levels([part.levels for part in parts], "cluster")
    totals = np.zeros((keys.n_levels, parts[0].totals.shape[1]))
    start = 0
    for part in parts:
        stop = start + len(part.totals)
        totals[keys.codes[start:stop]] += part.totals
        start = stop
    return _Clustered(keys.levels, totals)


def _count(totals: Array, request: Request) -> int:
    """Return the number of clusters, or of periods, that have a usable row."""
    if (count := int(np.count_nonzero(totals[:, 0]))) > 1:
        return count
    if request.kind == "DK":
        raise ValueError("Driscoll-Kraay errors need at least 2 periods, but `times` has 1.")
    raise ValueError("Clustered errors need at least 2 clusters, but `cluster` has 1.")


def _scores(totals: Array, how: Scoring) -> Array:
    return totals[:, 1:].reshape(len(totals), how.n_targets, -1)


def _by_cluster(how: Scoring, request: Request, passes: Passes) -> Meat:
    """Two ways add up, less the clusters that they have in common."""
    held = passes(functools.partial(_sum_clusters, how), _joined)
    ways = [_united(parts).totals for parts in held]
    terms, counts = [], [_count(totals, request) for totals in ways]
    for totals, own, sign in zip(ways, counts, (1, 1, -1), strict=False):
        count = min(counts) if request.as_fixest else own
        terms.append(gram_of(_scores(totals, how)) * (sign * count / (count - request.corrected)))
    return Meat(Sandwich(functools.reduce(operator.add, terms)), tuple(counts[:2]))


def _by_period(how: Scoring, request: Request, passes: Passes) -> Meat:
    """Driscoll and Kraay's is Newey and West's, of each period's total."""
    held = passes(functools.partial(_sum_clusters, how), _joined)
    if len(held) > 1:
        raise ValueError("`times` must have one column of keys, but it has more.")
    (times,), totals = _united(held[0])
    count, (order, places) = _count(totals, request), in_sequence(times)
    lags = int(count**0.25) if request.lags is None else request.lags
    if lags > places[-1]:
        raise ValueError(f"`lags` must be less than the {places[-1] + 1:,} periods; got {lags:,}.")
    windows = functools.partial(gram_of_windows, _scores(totals[order], how), places)
    gram = _over_lags(windows, lags, request.uniform) * (count / (count - request.corrected))
    return Meat(Sandwich(gram), (count,), lags=lags)


def _summarise_clusters(how: Scoring, rows: Rows, keys: Sequence[Keys]) -> _Parts:
    if len(keys) > 1:
        raise ValueError('cov="CR3" takes one way of clustering. For two, leave `cov` out.')
    (way,) = keys
    return [[_Clustered(way.levels, cluster_summaries(rows, how, way.codes, way.n_levels))]]


def _by_leaving_out(how: Scoring, request: Request, passes: Passes) -> tuple[Meat, _Along]:
    """Return the jackknife's meat, which is of the moves of the whitened coefficients."""
    (parts,) = passes(functools.partial(_summarise_clusters, how), _joined)
    totals = _united(parts).totals
    count, (moves, lost, n_pinned) = _count(totals, request), leave_each_out(totals, how)
    if request.recentred:
        moves = moves[totals[:, 0] > 0] - moves.sum(axis=0) / count
    factor = count / (count - 1) if request.as_fixest else (count - 1) / count

    def along(bread: Array, pinned: bool) -> Sandwich:
        if pinned:
            return Sandwich(gram_of((lost @ bread.T)[:, None]).repeat(how.n_targets, axis=0))
        return Sandwich(gram_of(np.einsum("gtk,jk->gtj", moves, bread, order="C")) * factor)

    return Meat(Sandwich(gram_of(moves) * factor), (count,), n_pinned), along


_MEATS = {"HAC": _by_time, "cluster": _by_cluster, "DK": _by_period}
