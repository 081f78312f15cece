"""The regression with explicit dummies, by sparse elimination in 200-digit decimals."""

import collections
import decimal
import heapq
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from exact import invert, root


class ExactEffects(NamedTuple):
    coef: list
    tolerances: list  # for each, the error that leaves it no digit
    rank: int  # of the dummies
    sse: Fraction
    bread: list
    scores: np.ndarray  # of each row
    residuals: np.ndarray

    def clustered(self, keys):
        """Return the errors with no small-sample factor."""
        totals = collections.defaultdict(int)
        for key, row in zip(keys, self.scores, strict=True):
            totals[key] += row
        moves = np.array(list(totals.values())) @ np.array(self.bread).astype(float)
        return np.sqrt(np.square(moves).sum(axis=0))


def _decimals(values):
    return np.array([Decimal(value) for value in np.asarray(values).tolist()], object)


def _effects(gram, sums):
    """Solve sparse normal equations, with 0 for each dependent level, and count the others."""
    scale, steps = {level: row[level] for level, row in gram.items()}, []
    heap = sorted((len(row), level) for level, row in gram.items())
    while heap:
        degree, level = heapq.heappop(heap)
        if level not in gram or degree != len(gram[level]):
            continue
        row = gram.pop(level)
        pivot = row.pop(level)
        is_kept = pivot > scale[level] * Decimal("1e-150")
        for other, entry in row.items():
            del gram[other][level]
            if is_kept:
                sums[other] = sums[other] - sums[level] * (entry / pivot)
                for third, own in row.items():
                    gram[other][third] -= entry / pivot * own
            heapq.heappush(heap, (len(gram[other]), other))
        steps += [(level, pivot, row)] * is_kept
    effects = collections.defaultdict(int)
    for level, pivot, row in reversed(steps):
        effects[level] = (sums[level] - sum(own * effects[k] for k, own in row.items())) / pivot
    return effects, len(steps)


def exact_effects(X, y, factors, weights=None):
    """Return the fit of one target on a list of independent columns, with every row kept."""
    with decimal.localcontext(prec=200):
        w = _decimals(np.ones(len(y)) if weights is None else weights)
        table = np.stack([_decimals(column) for column in [*X, y]], axis=1)
        levels = [list(enumerate(row)) for row in zip(*map(list, factors), strict=True)]
        gram = collections.defaultdict(lambda: collections.defaultdict(int))
        sums = collections.defaultdict(int)
        for own, weight, row in zip(levels, w, table, strict=True):
            for level in own:
                sums[level] = sums[level] + weight * row
                for other in own:
                    gram[level][other] += weight
        effects, rank = _effects(dict(gram), sums)
        table -= np.array([sum(effects[level] for level in own) + 0 * table[0] for own in levels])
        scatter = np.vectorize(Fraction)((table.T * w) @ table)
        bread = invert(scatter[:-1, :-1].tolist())
        coef = list(np.array(bread) @ scatter[:-1, -1])
        slopes = np.array([Decimal(b.numerator) / b.denominator for b in coef])
        residuals = table[:, -1] - table[:, :-1] @ slopes
        scores = (table[:, :-1].T * (w * residuals)).T.astype(float)
    norms = [root(square) for square in scatter.diagonal()]
    unit = max(norms[-1], *(abs(b) * norm for b, norm in zip(coef, norms, strict=False)))
    sse = scatter[-1, -1] - np.dot(coef, scatter[:-1, -1])
    tolerances = [unit / norm for norm in norms[:-1]]
    return ExactEffects(coef, tolerances, rank, sse, bread, scores, residuals.astype(float))


def without_singletons(factors):
    """Return which rows are left once those that are alone in a level have gone, repeatedly."""
    kept = np.ones(len(factors[0]), bool)
    while True:
        before = kept.sum()
        for keys in factors:
            _, codes = np.unique(keys, return_inverse=True)
            kept &= np.bincount(codes, kept)[codes] > 1
        if kept.sum() == before:
            return kept
