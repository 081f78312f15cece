"""Sandwich estimators of the coefficients' covariance, with Stata's small-sample factors."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.inference.sandwich import (
    MovingSums,
    blank_undefined,
    gram_of,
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
from .._engine.solve.regression import Regression
from .._inputs.keys import Keys, concatenated, crossed, encode_column
from .request import Request

# Calls a task on each batch of the fitted rows, with their cluster keys, and merges the results,
# each with those that follow it. It is called again for each pass.
Passes = Callable[[Callable[[Rows, Sequence[Keys]], Any], Callable[[Any, Any], Any]], Any]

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
    n_clusters: tuple[int, ...]
    whitened: Sandwich  # of the coefficients on the rows of ``Regression.whiteners``
    direct: Sandwich  # of the terms' own coefficients
    variances: Array  # its diagonal, with NaN where undefined
    n_pinned: int  # rows of leverage 1

    def matrices(self) -> Array:
        """Return `direct`, with NaN for each term whose variance is undefined."""
        void = 0.0 * self.variances
        return self.direct.matrices() + void[:, :, None] + void[:, None, :]

    def to_state(self) -> dict[str, Any]:
        state = self._asdict() | {"whitened": self.whitened.matrices(), "direct": self.matrices()}
        del state["variances"]
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Robust":
        whitened, direct = Sandwich(state["whitened"]), Sandwich(state["direct"])
        labels = state["kind"], state["lags"], state["n_clusters"]
        return cls(*labels, whitened, direct, direct.diagonals(), state["n_pinned"])


class _Meat(NamedTuple):
    gram: Sandwich
    n_clusters: tuple[int, ...] = ()
    n_pinned: int = 0


def estimate(regression: Regression, request: Request, passes: Passes) -> Robust:
    """Return the covariance, from one more pass over the rows. A few hard cases take two."""
    nobs = count_observations(regression.summary, request.frequency)
    df = nobs - regression.rank - request.absorbed
    if request.kind == "HAC":
        request = request._replace(lags=_lags(request, nobs))
    if regression.rank == 0:
        n_terms = regression.summary.n_terms
        undefined = np.full((len(regression.sse), n_terms, n_terms), np.nan)
        empty = Sandwich(undefined[:, :0, :0]), Sandwich(undefined)
        return Robust(request.kind, request.lags, (), *empty, undefined[:, 0], 0)
    repeated = request.frequency and request.kind != "cluster"

    def meat(basis: Array | None, residuals: int = _RESIDUALS.get(request.kind, PLAIN)) -> _Meat:
        how = scoring(regression, residuals, repeated, basis)
        found = _MEATS.get(request.kind, _by_row)(how, request, passes)
        if (factor := _factor(request, nobs, df)) == 1.0:
            return found
        return _Meat(Sandwich(found.gram.meat * factor, found.gram.bread), *found[1:])

    # Scores are whitened only where the terms are too correlated to be summed as they are.
    both = regression.whiteners()
    whitener, centred = both[0], both[1]
    if regression.factored:
        first, bread = meat(None), whitener.T @ centred
        whitened = first.gram.within(centred)
    else:
        first, bread = meat(centred), whitener.T.copy()
        whitened = first.gram
    direct = first.gram.within(bread)
    variances = direct.diagonals()
    if has_cancelled(variances, bread, first.gram.diagonals(), len(variances)):
        direct = meat(whitener.T @ centred).gram
        variances = direct.diagonals()
    if first.n_pinned:
        reach = meat(whitener.T @ centred, PINNED).gram.diagonals()
        variances[~(reach <= 1e-12 * regression.variance)] = np.nan
    least = NOTHING / df if df > 0 else np.nan
    blank_undefined(variances, least, regression.solution)
    return Robust(
        request.kind, request.lags, first.n_clusters, whitened, direct, variances, first.n_pinned
    )


def _lags(request: Request, nobs: float) -> int:
    if request.lags is None:  # Newey and West's rule of thumb
        return min(int(4 * (nobs / 100) ** (2 / 9)), int(nobs) - 1)
    if request.lags >= nobs:
        raise ValueError(f"`lags` must be less than the {nobs:,} rows; got {request.lags:,}.")
    return request.lags


def _factor(request: Request, nobs: float, df: float) -> float:
    if df <= 0 or not request.corrected or request.kind in ("HC0", "HC2", "HC3"):
        return 1.0
    return (nobs - (request.kind == "cluster")) / df


def _by_row(how: Scoring, request: Request, passes: Passes) -> _Meat:
    def sum_batch(rows: Rows, keys: Sequence[Keys]) -> _Meat:
        if rows.n_terms <= WIDEST and splits_by_targets(rows):
            gram, n_pinned = packed_meats(rows, how)
            return _Meat(gram, (), int(n_pinned))
        totals = total_scores(rows, how, [], True)
        return _Meat(Sandwich(totals.gram), (), int(totals.n_pinned))

    def added(first: _Meat, second: _Meat) -> _Meat:
        gram = Sandwich(first.gram.matrices() + second.gram.matrices())
        return _Meat(gram, (), first.n_pinned + second.n_pinned)

    return passes(sum_batch, added)


def _by_time(how: Scoring, request: Request, passes: Passes) -> _Meat:
    """Rows that are l apart share L + 1 - l windows of L + 1 rows, which is Bartlett's weight."""

    def windows(length: int) -> Array:
        sums = passes(lambda rows, keys: moving_sums(rows, how, length), MovingSums.followed_by)
        return sums.total()

    lags = request.lags or 0
    if request.uniform and lags:
        return _Meat(Sandwich(windows(lags + 1) - windows(lags)))
    return _Meat(Sandwich(windows(lags + 1) / (lags + 1)))


class _Clustered(NamedTuple):
    """The keys of some clusters, and for each the sum of its root weights and of its scores."""

    levels: tuple[NDArray[Any], ...]
    totals: Array


def _sum_clusters(how: Scoring, rows: Rows, keys: Sequence[Keys]) -> list[list[_Clustered]]:
    """Return a list of one part for each way."""
    ways = [*keys, crossed(keys)] if len(keys) == 2 else keys
    totals = total_scores(rows, how, [(way.codes, way.n_levels) for way in ways], False).clusters
    ends = itertools.accumulate(way.n_levels for way in ways)
    return [
        [_Clustered(way.levels, totals[end - way.n_levels : end])]
        for way, end in zip(ways, ends, strict=True)
    ]


def _joined(
    first: list[list[_Clustered]], second: list[list[_Clustered]]
) -> list[list[_Clustered]]:
    """Unite each way's parts whenever they have doubled, which keeps the whole cost linear."""
    ways = []
    for ours, theirs in zip(first, second, strict=True):
        parts = ours + theirs
        has_doubled = sum(len(part.totals) for part in parts) >= 2 * len(parts[0].totals)
        ways.append([_united(parts)] if has_doubled else parts)
    return ways


def _united(parts: Sequence[_Clustered]) -> _Clustered:
    if len(parts) == 1:
        return parts[0]
    columns = zip(*(part.levels for part in parts), strict=True)
    keys = crossed([encode_column(concatenated(column), "cluster") for column in columns])
    totals = np.zeros((keys.n_levels, parts[0].totals.shape[1]))
    start = 0
    for part in parts:
        stop = start + len(part.totals)
        totals[keys.codes[start:stop]] += part.totals
        start = stop
    return _Clustered(keys.levels, totals)


def _by_cluster(how: Scoring, request: Request, passes: Passes) -> _Meat:
    """Two ways add up, less the clusters that they have in common."""
    held = passes(functools.partial(_sum_clusters, how), _joined)
    ways = [_united(parts).totals for parts in held]
    counts = [int(np.count_nonzero(totals[:, 0])) for totals in ways]
    if min(counts) < 2:
        raise ValueError("Clustered errors need at least 2 clusters, but `cluster` has 1.")
    terms = []
    for totals, own, sign in zip(ways, counts, (1, 1, -1), strict=False):
        count = min(counts) if request.by_fewest else own
        gram = gram_of(totals[:, 1:].reshape(len(totals), len(how.terms), -1))
        terms.append(gram * (sign * count / (count - request.corrected)))
    return _Meat(Sandwich(functools.reduce(operator.add, terms)), tuple(counts[:2]))


_MEATS = {"HAC": _by_time, "cluster": _by_cluster}
