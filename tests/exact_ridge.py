"""Ridge regression in rational arithmetic."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from exact import exact_gram, invert, root

fractions = np.vectorize(Fraction, otypes=[object])


@dataclass
class ExactRidge:
    coef: np.ndarray
    intercept: Fraction
    df: Fraction  # the trace of the hat matrix
    sse: Fraction
    total: Fraction  # centred, if there is an intercept
    tolerances: list  # for each coefficient, the error that leaves it no digit

    def errors(self, X, y):
        return fractions(y.astype(float)) - fractions(X.astype(float)) @ self.coef - self.intercept

    def residuals(self, X, y):
        return self.errors(X, y).astype(float)


def exact_ridge(X, y, alpha, weights=None, intercept=True):
    """Solve with the columns' Gram matrix or, if that is smaller, with the rows'."""
    (n_rows, n_cols), alpha = X.shape, Fraction(alpha)
    weights = np.ones(n_rows) if weights is None else np.asarray(weights, float)
    gram = np.array(exact_gram([np.ones(n_rows), *X.T, y], weights), object)
    weight, means = gram[0, 0], gram[0, 1:] / gram[0, 0]
    sds = [root(square / weight) for square in gram.diagonal()[1:] - weight * means**2]
    centre = means * int(intercept)
    scatter = gram[1:, 1:] - weight * np.outer(centre, centre)
    if n_cols <= n_rows:
        inverse = np.array(invert(scatter[:-1, :-1] + alpha * np.eye(n_cols, dtype=int)))
        coef = inverse @ scatter[-1, :-1]
    else:
        A, w = fractions(X.astype(float)) - centre[:-1], fractions(weights)
        inverse = np.array(invert(w[:, None] * (A @ A.T) + alpha * np.eye(n_rows, dtype=int)))
        coef = inverse @ (w * (fractions(y.astype(float)) - centre[-1])) @ A
    df = int(intercept) + len(inverse) - alpha * inverse.trace()
    sse = scatter[-1, -1] - coef @ scatter[-1, :-1] - alpha * (coef @ coef)
    unit = max(sds[-1], *(abs(coef) * sds[:-1]))
    tolerances = [unit / sd if sd else unit for sd in sds[:-1]]
    return ExactRidge(coef, centre[-1] - coef @ centre[:-1], df, sse, scatter[-1, -1], tolerances)


def exact_errors(X, y, alpha, weights, intercept, rows):
    """Return some rows' errors under the fit of all the others."""
    others = (np.arange(len(y)) != row for row in rows)
    fits = (exact_ridge(X[kept], y[kept], alpha, weights[kept], intercept) for kept in others)
    return [fit.errors(X[[row]], y[[row]])[0] for row, fit in zip(rows, fits, strict=True)]
