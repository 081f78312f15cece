"""Absorbed effects, on panels of workers, years and firms."""

import numpy as np

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.benchmarks.feature import Feature, public

YEARS = 10
EFFECTS = {
    "worker": "worker",
    "worker + year": "worker + year",
    "well mixed": "worker + year + firm",
    "few movers": "worker + year + firm",
    "ring": "worker + year + firm",
}


def _firms(rng, kind, n_workers, n_firms):
    """Return each worker's firm in each year."""
    shape = n_workers, YEARS
    if kind == "ring":  # one in ten moves next door each year
        steps = rng.choice([-1, 0, 1], shape, p=[0.05, 0.9, 0.05]).cumsum(axis=1)
        return (rng.integers(n_firms, size=(n_workers, 1)) + steps) % n_firms
    firms = rng.integers(n_firms, size=shape)
    if kind == "few movers":  # one in a hundred moves anywhere each year
        spells = (rng.random(shape) < 0.01).cumsum(axis=1)
        return np.take_along_axis(firms, np.minimum(spells, YEARS - 1), axis=1)
    return firms


def panel(kind, n_rows, n_cols):
    """Return a problem whose X is a dict of columns, with 200 rows for each firm.

    Each worker has a twin with the same history and features and the opposite noise, and the
    values are short binary fractions, so the exact coefficients are known.
    """
    rng, n_twins = np.random.default_rng(0), n_rows // (2 * YEARS)
    n_firms = max(n_rows // 200, 3)

    def draw(*shape):
        return np.round(rng.standard_normal(shape) * 2**16) / 2**16

    firm = _firms(rng, kind, n_twins, n_firms)
    effects = draw(n_twins, 1) + ("year" in EFFECTS[kind]) * draw(YEARS)
    effects = effects + ("firm" in EFFECTS[kind]) * draw(n_firms)[firm]
    X, coef = draw(n_cols, n_twins, YEARS) + effects / 2, np.arange(1.0, n_cols + 1) / 4
    means, noise = np.tensordot(coef, X, 1) + effects, draw(n_twins, YEARS)
    order = rng.permutation(2 * n_twins)

    def rows(values, twins=None):
        return np.vstack([values, values if twins is None else twins])[order].ravel()

    columns = {f"x{j + 1}": rows(values) for j, values in enumerate(X)}
    columns |= {"y": rows(means + noise, means - noise), "firm": rows(firm)}
    columns["worker"], columns["year"] = np.divmod(np.arange(2 * n_twins * YEARS), YEARS)
    formula = f"y ~ {' + '.join(list(columns)[:n_cols])} | {EFFECTS[kind]}"
    return problems.Problem(columns, formula, None, coef)


class OneFactor(Feature):
    shapes = {"small": (2_000, 3), "large": (1_000_000, 5)}
    calls, kind = {"small": 3, "large": 1}, "worker"

    def prepare(self, *shape):
        import pandas

        if not hasattr(public("Fit"), "fixed_effects"):
            raise NotImplementedError
        self.problem = panel(self.kind, *shape)
        return self.fitter(pandas.DataFrame(self.problem.X), self.problem.y)

    def fitter(self, frame, formula):
        return lambda: fastols.fit_formula(formula, frame, cluster="worker")


class TwoFactors(OneFactor):
    kind = "worker + year"


class ThreeFactors(OneFactor):
    kind = "well mixed"


class FewMovers(OneFactor):
    kind = "few movers"


class FirmsInARing(OneFactor):
    kind = "ring"


class FactorsInBatches(FewMovers):
    def fitter(self, frame, formula):
        step = len(frame) // 4
        return super().fitter([frame[i : i + step] for i in range(0, len(frame), step)], formula)


class FactorsOnArrays(FewMovers):
    def fitter(self, frame, formula):
        X, y = frame.filter(like="x").to_numpy(), frame.y.to_numpy()
        keys = frame.worker.to_numpy(), frame.firm.to_numpy(), frame.year.to_numpy()
        return lambda: fastols.fit(X, y, absorb=keys)
