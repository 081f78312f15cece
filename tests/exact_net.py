"""The elastic net in rational arithmetic."""

from fractions import Fraction

import numpy as np
from exact import digits, exact_gram, invert, root


class ExactNet:
    """The problem of a fitted estimator, with `gram` for the mean products of ``[X, y]``."""

    def __init__(self, model, X, y, weights=None):
        weights = np.ones(len(y), int) if weights is None else weights
        gram = exact_gram([np.ones(len(y), int), *X.T, y], weights)
        self.means = [entry / gram[0][0] * model.fit_intercept for entry in gram[0][1:]]
        self.gram = [
            [entry / gram[0][0] - a * b for entry, b in zip(row[1:], self.means, strict=True)]
            for row, a in zip(gram[1:], self.means, strict=True)
        ]
        self.sds = [root(row[j]) for j, row in enumerate(self.gram)]
        alpha = Fraction(getattr(model, "alpha_", None) or model.alpha)
        ratio = Fraction(getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1)))
        self.model, self.l1, self.l2 = model, alpha * ratio, alpha * (1 - ratio)

    def size(self, coef):
        return max(self.sds[-1], *(abs(b) * sd for b, sd in zip(coef, self.sds, strict=False)))

    def violation(self, coef):
        """Return the worst optimality condition, over its column's sd and the solution's size."""
        worst, used = 0, [(k, Fraction(b)) for k, b in enumerate(coef) if b]
        for j, (b, row) in enumerate(zip(map(Fraction, coef), self.gram, strict=False)):
            slope = row[-1] - sum(row[k] * c for k, c in used) - self.l2 * b
            pull = slope if self.model.positive else abs(slope)
            excess = abs(slope - self.l1 * (1 if b > 0 else -1)) if b else pull - self.l1
            worst = max(worst, excess / (self.sds[j] or 1))
        return worst / (self.size(list(map(Fraction, coef))) or 1)

    def solution(self):
        """Return the coefficients that are optimal if the model has the right signs."""
        used, signs = np.flatnonzero(self.model.coef_), np.sign(self.model.coef_).astype(int)
        inverse = invert([[self.gram[i][j] + self.l2 * int(i == j) for j in used] for i in used])
        sides = [self.gram[j][-1] - self.l1 * int(signs[j]) for j in used]
        coef = [Fraction(0)] * len(signs)
        for j, row in zip(used, inverse, strict=True):
            coef[j] = sum(a * b for a, b in zip(row, sides, strict=True))
        return coef


def assert_is_exact(model, X, y, weights=None):
    """Check ten digits of the conditions, and of each parameter against the exact solution."""
    problem = ExactNet(model, X, y, weights)
    assert problem.violation(model.coef_.tolist()) <= 1e-10
    assert not model.positive or model.coef_.min() >= 0
    coef = problem.solution()
    assert problem.violation(coef) <= 1e-20, "the signs are not those of a solution"
    size, sds, means = problem.size(coef), problem.sds, problem.means
    level = means[-1] - sum(b * mean for b, mean in zip(coef, means, strict=False))
    offsets = 1 + sum(abs(mean) / sd for mean, sd in zip(means[:-1], sds, strict=False) if sd)
    scales = [max(abs(level), size * offsets), *(size / (sd or 1) for sd in sds[:-1])]
    assert digits([model.intercept_, *model.coef_], [level, *coef], scales) >= 10
