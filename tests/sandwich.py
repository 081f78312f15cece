"""Robust covariances in rational arithmetic, straight from their definitions."""

from fractions import Fraction

import numpy as np
from exact import exact_fit, root


def _fractions(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def exact_errors(X, y, weights=None, intercept=True, cov=None, cluster=(), lags=0):
    """Return the standard errors, with precision weights and Stata's factors."""
    exact, n = exact_fit(X, y, weights, intercept), len(y)
    A = _fractions(np.column_stack([np.ones(n), X])[:, not intercept :])
    w = _fractions(np.ones(n) if weights is None else weights)
    pull = A @ np.array(exact.inverse, object) * w[:, None]  # of each y on each param
    scores = pull * (_fractions(y) - A @ np.array(exact.params, object))[:, None]
    rest, correction = 1 - (pull * A).sum(axis=1)[:, None], Fraction(n, exact.df)

    def clustered(*ways):
        codes = np.unique(np.column_stack(ways), axis=0, return_inverse=True)[1].ravel()
        count = int(codes.max()) + 1
        squares = sum(scores[codes == code].sum(axis=0) ** 2 for code in range(count))
        return squares * Fraction(count, count - 1) * Fraction(n - 1, exact.df)

    if cluster:
        variance = sum(map(clustered, cluster)) - (clustered(*cluster) if cluster[1:] else 0)
    else:
        variance = (scores**2 / rest ** {"HC2": 1, "HC3": 2}.get(cov, 0)).sum(axis=0)
        for lag in range(1, lags + 1):
            variance += 2 * (1 - Fraction(lag, lags + 1)) * (scores[lag:] * scores[:-lag]).sum(0)
        variance *= correction if cov in ("HC1", "HAC") else 1
    return [root(entry) for entry in variance]
