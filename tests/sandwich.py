"""Robust covariances and two-stage least squares in rational arithmetic, from their definitions."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from exact import invert, root


def _fractions(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def _inverse(matrix):
    return np.array(invert(matrix.tolist()), object)


def _terms(X, intercept):
    return _fractions(np.column_stack([np.ones(len(X)), X])[:, not intercept :])


def _pull(A, w):
    """Return the pull of each y on each param."""
    return A @ _inverse(A.T * w @ A) * w[:, None]


def _meat(scores, df, cov=None, cluster=(), times=None, lags=0, as_fixest=False):
    """Return the covariance that some scores give, and its small-sample factor."""
    n = len(scores)

    def totals(*ways):
        codes = np.unique(np.column_stack(ways), axis=0, return_inverse=True)[1].ravel()
        return np.array([scores[codes == code].sum(axis=0) for code in range(codes.max() + 1)])

    def over_lags(rows, places):
        meat = rows.T @ rows
        for lag in range(1, lags + 1):
            later, earlier = np.nonzero(places[:, None] - places == lag)
            if len(later):
                cross = rows[later].T @ rows[earlier]
                meat += (1 - Fraction(lag, lags + 1)) * (cross + cross.T)
        return meat

    if cluster:
        ways = [totals(way) for way in cluster] + ([totals(*cluster)] if cluster[1:] else [])
        fewest = min(map(len, ways))
        factors = [Fraction(g, g - 1) for g in (fewest if as_fixest else len(w) for w in ways)]
        meat = sum(
            w.T @ w * f * sign for w, f, sign in zip(ways, factors, (1, 1, -1), strict=False)
        )
        return meat * Fraction(fewest - 1, fewest), Fraction(fewest * (n - 1), (fewest - 1) * df)
    if times is not None:
        places = np.unique(times)
        count = len(places)
        return over_lags(totals(times), places), Fraction(count * (n - 1), (count - 1) * df)
    return over_lags(scores, np.arange(n)), Fraction(n, df) if cov in ("HC1", "HAC") else 1


def exact_errors(X, y, weights=None, intercept=True, **options):
    """Return the standard errors, with precision weights and Stata's factors."""
    A, y, cov = _terms(X, intercept), _fractions(y), options.get("cov")
    w = _fractions(np.ones(len(y)) if weights is None else weights)
    pull = _pull(A, w)
    scores = pull * (y - A @ (y @ pull))[:, None]
    if cov == "CR3":
        (keys,) = options["cluster"]
        others = [keys != key for key in np.unique(keys)]
        moves = np.array([y[kept] @ _pull(A[kept], w[kept]) - y @ pull for kept in others])
        variance = (moves**2).sum(axis=0) * Fraction(len(moves) - 1, len(moves))
    elif cov in ("HC2", "HC3"):
        variance = (scores**2 / (1 - (pull * A).sum(axis=1)[:, None]) ** (int(cov[2]) - 1)).sum(0)
    else:
        meat, factor = _meat(scores, len(y) - A.shape[1], **options)
        variance = meat.diagonal() * factor
    return [root(entry) for entry in variance]


class ExactStages(NamedTuple):
    params: list
    bse: list
    sse: Fraction
    first_fvalues: list
    partial_rsquared: list
    overidentification: Fraction
    wu_hausman: Fraction


def exact_stages(X, d, z, y, weights=None, intercept=True, **options):
    """Return two-stage least squares and its tests, with fixest's factors."""
    X, d, z, y = _terms(X, intercept), *map(_fractions, (d, z, y))
    n, w = len(y), _fractions(np.ones(len(y)) if weights is None else weights)
    model, exogenous = np.hstack([X, d]), np.hstack([X, z])

    def fitted(A, target):
        return A @ (_pull(A, w).T @ target)

    def covariance(A, residuals):
        df, pull = n - A.shape[1], _pull(A, w)
        if not options:
            return pull.T / w @ pull * (residuals * w @ residuals / df)
        meat, factor = _meat(pull * residuals[:, None], df, **options, as_fixest=True)
        return meat * factor

    def fvalue(A, target, count):
        """Test the last `count` terms."""
        gaps = (target @ _pull(A, w))[-count:]
        block = covariance(A, target - fitted(A, target))[-count:, -count:]
        return gaps @ _inverse(block) @ gaps / count

    projected = np.hstack([X, fitted(exogenous, d)])
    params, v = y @ _pull(projected, w), d - fitted(exogenous, d)
    u = y - model @ params
    if options:  # the criterion of two-step GMM at its minimum
        weight = _inverse(_meat(exogenous * (u * w)[:, None], 1, **options, as_fixest=True)[0])
        slopes, moments = exogenous.T * w @ model, exogenous.T * w @ y
        moments -= slopes @ _inverse(slopes.T @ weight @ slopes) @ slopes.T @ weight @ moments
        over = moments @ weight @ moments
    else:
        over = n * (fitted(exogenous, u) * w @ u) / (u * w @ u)
    left = d - fitted(X, d) if X.shape[1] else d
    return ExactStages(
        list(params),
        [root(entry) for entry in covariance(projected, u).diagonal()],
        u * w @ u,
        [fvalue(exogenous, column, z.shape[1]) for column in d.T],
        list(1 - (w @ v**2) / (w @ left**2)),
        over,
        fvalue(np.hstack([model, v]), y, d.shape[1]),
    )
