"""Models that the first release saved keep their names and their meaning."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastols

pytestmark = pytest.mark.filterwarnings("ignore::fastols.DroppedColumnsWarning")

SAMPLE = Path(__file__).with_name("data") / "meanings-version-1.pickle"
KNOTS = "y ~ bs(x, knots=[7, 3], lower_bound=0, upper_bound=12)"
FORMULAS = [
    "y ~ (x + 0)",
    "y ~ (x - 1) + side",
    "y ~ [x + dose]:side",
    "y ~ (x + side) ** (2)",
    "y - dose ~ x",
    KNOTS,
    "y ~ x + C(dose)",
    "y ~ C(dose, Treatment(1.100000023841858))",
    "y ~ C(dose * 3)",
    "y ~ np.where(dose > 0.5, 1, 2 * (dose > 0.2)) + np.where(dose == 0.2, x, 0)",
    "y ~ x + C(wait)",
    "y ~ C(instant)",
    "y ~ I(large % 7)",
    "y ~ C(code, levels=['1.0', '2.0', '3.0', '4.0'])",
]


def rows():
    waits = [datetime.timedelta(hours=hours) for hours in (240, 1.5, -30)]
    return pl.DataFrame(
        {
            "y": np.arange(12.0) ** 3 % 17,
            "x": np.arange(12.0),
            "side": ["a", "b"] * 6,
            "dose": np.float32([0.2, 0.5, 1.1] * 4),
            "wait": waits * 4,
            "instant": np.array([1, 2, 10**18] * 4, "M8[ns]"),
            "large": 2**60 + 1001 * np.arange(12),
            "code": ["1.0", "2.0", "3.0"] * 4,
        }
    )


def saved(formula):
    """Return a Moments, a Fit and results from `rows`, and the names and predictions they gave."""
    return pickle.loads(pickle.loads(SAMPLE.read_bytes())[formula])


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_saved_formula_predicts_as_it_did_and_goes_on(formula, tmp_path):
    moments, fit, results, names, predictions = saved(formula)
    moments.update(rows()).save(tmp_path / "model.npz")
    again = fastols.Moments.load(tmp_path / "model.npz").update(rows()).fit()
    assert (fit.names, again.names, again.nobs) == (names, names, 36)
    for model in (fit, results, again, pickle.loads(pickle.dumps(fit))):
        assert_allclose(model.predict(rows()), predictions, atol=1e-9)


@pytest.mark.parametrize("formula", ["y ~ x + C(dose)", "y ~ x + C(wait)"])
def test_saved_levels_merge_with_the_keys_that_they_named(formula):
    old, _, _, names, predictions = saved(formula)
    new = fastols.Moments(formula=formula).update(rows())
    for both in (old.merge(new), new.merge(old)):
        assert both.fit().names == names
        assert_allclose(both.fit().predict(rows()), predictions)


@pytest.mark.parametrize("formula", ["y ~ (x + 0)", KNOTS])
def test_a_saved_formula_does_not_merge_with_another_meaning_of_its_text(formula):
    with pytest.raises(ValueError, match="Cannot merge"):
        saved(formula)[0].merge(fastols.Moments(formula=formula).update(rows()))


def test_a_saved_column_of_numbers_takes_no_dates():
    with pytest.raises(ValueError, match="`x` holds dates"):
        saved("y ~ (x + 0)")[1].predict({"x": [datetime.date(2024, 1, 1)]})
