"""Least squares in rational arithmetic, and the measures of error that the docs promise."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np


def _whole(column):
    """Return Python integers and the denominator that together are exactly `column`."""
    ratios = [value.as_integer_ratio() for value in np.asarray(column).tolist()]
    denominator = max(d for _, d in ratios)  # all are powers of two
    return np.array([n * (denominator // d) for n, d in ratios], dtype=object), denominator


def exact_gram(columns, weights):
    whole, (w, w_unit) = [_whole(column) for column in columns], _whole(weights)
    gram = [[None] * len(whole) for _ in whole]
    for i, (a, a_unit) in enumerate(whole):
        weighted = a * w
        for j, (b, b_unit) in enumerate(whole[: i + 1]):
            gram[i][j] = gram[j][i] = Fraction(weighted.dot(b), a_unit * b_unit * w_unit)
    return gram


def invert(matrix):
    size = len(matrix)
    rows = [[*row, *(Fraction(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    for j in range(size):
        rows[j] = [entry / rows[j][j] for entry in rows[j]]
        for i in range(size):
            if i != j and rows[i][j]:
                rows[i] = [a - rows[i][j] * b for a, b in zip(rows[i], rows[j], strict=True)]
    return [row[size:] for row in rows]


def root(value):
    """Return the square root of a fraction of any magnitude, to 30 digits."""
    value = Fraction(value)
    return Fraction(
        math.isqrt(value.numerator * value.denominator << 200), value.denominator << 100
    )


@dataclass
class ExactFit:
    """Lists follow the order of `Fit.params`."""

    params: list
    inverse: list
    sse: Fraction
    sst: Fraction
    weight: Fraction
    df: int
    tolerances: list  # for each parameter, the error that leaves it no digit
    unit: Fraction  # S in docs/accuracy.md

    @property
    def bse(self):
        return [root(self.sse / self.df * self.inverse[j][j]) for j in range(len(self.params))]


def exact_fit(X, y, weights=None, intercept=True):
    """Return the exact fit of one target. X is a matrix or a list of columns, of full rank."""
    features = X if isinstance(X, list) else list(np.reshape(X, (len(y), -1)).T)
    weights = np.ones(len(y), int) if weights is None else np.asarray(weights)
    gram = exact_gram([np.ones(len(y), int), *features, y], weights)
    terms, weight = range(not intercept, len(gram) - 1), gram[0][0]
    inverse = invert([[gram[i][j] for j in terms] for i in terms])
    params = [sum(a * gram[-1][j] for a, j in zip(row, terms, strict=True)) for row in inverse]
    sse = gram[-1][-1] - sum(b * gram[-1][j] for b, j in zip(params, terms, strict=True))

    means = [entry / weight for entry in gram[0]]
    sds = [root(gram[j][j] / weight - means[j] ** 2) for j in range(len(gram))]
    unit = max(sds[-1], *(abs(b) * sds[j] for b, j in zip(params, terms, strict=True)))
    offsets = 1 + sum(abs(means[j]) / sds[j] for j in terms if sds[j])
    # A constant column plays the part of the intercept.
    tolerances = [
        unit / sds[j] if sds[j] else max(abs(b), unit * offsets / abs(means[j]))
        for b, j in zip(params, terms, strict=True)
    ]
    df = int((weights > 0).sum()) - len(params)
    return ExactFit(params, inverse, sse, sds[-1] ** 2 * weight, weight, df, tolerances, unit)


def digits(got, wanted, tolerances=None):
    """Return the fewest correct digits, relative to each wanted value unless told otherwise."""
    got, wanted = np.ravel(got).tolist(), [Fraction(value) for value in wanted]
    if not all(map(math.isfinite, got)):
        return 0.0
    errors = (
        abs(Fraction(a) - b) / (abs(scale) or 1)
        for a, b, scale in zip(got, wanted, tolerances or wanted, strict=True)
    )
    return -math.log10(min(max(max(errors), Fraction(1, 10**17)), 1)) + 0.0


def correct_digits(params, exact):
    """Return the digits in the worst of `params`, as promise 1 measures them."""
    return digits(params, exact.params, exact.tolerances)


def assert_keeps_promise(fit, exact):
    """Check the coefficients, `digits` and standard errors of one target's fit, on kept columns."""
    kept = [name not in fit.dropped for name in fit.names]
    delivered, bse = correct_digits(fit.params[kept], exact), fit.bse[kept]
    assert delivered >= 10, f"only {delivered:.1f} digits"
    assert fit.digits <= delivered, f"claims {fit.digits:.1f} digits but has {delivered:.1f}"
    assert fit.df_resid == exact.df
    if exact.df > 0 and digits(bse, exact.bse) < 10:
        # A near-perfect fit: the errors must reflect a residual sd within 1e-11 S of exact.
        sigma, rms = Fraction(float(fit.sigma)), root(exact.df / exact.weight)
        assert abs(sigma - root(exact.sse / exact.df)) * rms <= exact.unit / 10**11
        assert digits(bse, [sigma * root(row[j]) for j, row in enumerate(exact.inverse)]) >= 10
