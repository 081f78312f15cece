"""Robust covariances and two-stage least squares in rational arithmetic, from their definitions."""

from fractions import Fraction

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


class ExactStages:
    """Two-stage least squares and its tests, with fixest's factors. The tests are slow, so lazy."""

    def __init__(self, X, d, z, y, weights, intercept=True, **options):
        self.X, self.d, z, self.y, self.w = (
            _terms(X, intercept),
            *map(_fractions, (d, z, y, weights)),
        )
        self.model, self.exogenous = np.hstack([self.X, self.d]), np.hstack([self.X, z])
        self.options, self.v = options, self._residuals(self.exogenous, self.d)
        projected = np.hstack([self.X, self.d - self.v])
        self.params = self._params(projected, self.y)
        self.u = self.y - self.model @ self.params
        self.sse = self.u * self.w @ self.u
        self.bse = [root(entry) for entry in self._covariance(projected, self.u).diagonal()]

    def first_fvalues(self):
        return [self._fvalue(self.exogenous, column) for column in self.d.T]

    def partial_rsquared(self):
        return list(1 - (self.w @ self.v**2) / (self.w @ self._residuals(self.X, self.d) ** 2))

    def wu_hausman(self):
        return self._fvalue(np.hstack([self.model, self.v]), self.y, self.d.shape[1])

    def overidentification(self):
        """Return Sargan's n R², or else the criterion of two-step GMM at its minimum."""
        Z, u, w = self.exogenous, self.u, self.w
        if not self.options:
            return len(u) * (1 - w @ self._residuals(Z, u) ** 2 / self.sse)
        weight = _inverse(_meat(Z * (u * w)[:, None], 1, **self.options, as_fixest=True)[0])
        slopes, moments = Z.T * w @ self.model, Z.T * w @ self.y
        moments -= slopes @ (_inverse(slopes.T @ weight @ slopes) @ (slopes.T @ weight @ moments))
        return moments @ weight @ moments

    def _params(self, A, target):
        return _inverse(A.T * self.w @ A) @ (A.T * self.w @ target)

    def _residuals(self, A, target):
        return target - A @ self._params(A, target)

    def _covariance(self, A, residuals):
        df, bread = len(A) - A.shape[1], _inverse(A.T * self.w @ A)
        if not self.options:
            return bread * (residuals * self.w @ residuals / df)
        meat, factor = _meat(A * (residuals * self.w)[:, None], df, **self.options, as_fixest=True)
        return bread @ meat @ bread * factor

    def _fvalue(self, A, target, count=None):
        """Test the last `count` terms, or all after X."""
        count = count or A.shape[1] - self.X.shape[1]
        gaps = self._params(A, target)[-count:]
        block = self._covariance(A, self._residuals(A, target))[-count:, -count:]
        return gaps @ _inverse(block) @ gaps / count
