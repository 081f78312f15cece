"""The p-values of many statistics, against SciPy's."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version
from scipy.special import fdtrc

from fastols import fit
from fastols._engine.inference.tails import f_tails


@pytest.mark.parametrize("count", [1, 2, 3, 30, 5000])
@pytest.mark.parametrize("df", [1, 2, 7.3, 55, 600, 5000, 5001])
def test_tails_keep_eleven_digits_from_one_end_to_the_other(rng, count, df):
    # Nearer to 0, SciPy rounds the tail to 1.
    fvalues = np.r_[
        np.geomspace(1e-6, 1e30, 1001), rng.f(count, df, 1000) * rng.uniform(1, 9, 1000)
    ]
    fvalues = np.r_[fvalues, np.linspace(0.3, 4, 1000)]
    rtol = 1e-11 if Version(scipy.__version__) >= Version("1.17") else 1e-9  # for its own error
    assert_allclose(f_tails(count, df, fvalues), fdtrc(count, df, fvalues), rtol, atol=1e-200)


def test_tails_at_the_limits_are_exact():
    fvalues = np.tile([0.0, np.inf, np.nan, -1.0], (600, 1))
    assert_array_equal(f_tails(1, 20, fvalues), fdtrc(1, 20, fvalues))


def test_many_targets_have_the_p_values_that_few_have(rng):
    X = rng.standard_normal((80, 3))
    Y = X[:, :1] * np.geomspace(0.01, 30, 2500) + rng.standard_normal((80, 2500))
    many, few = fit(X, Y), fit(X, Y[:, ::100])
    assert_allclose(many.pvalues[::100], few.pvalues, rtol=1e-8)
    assert_allclose(many.f_pvalue[::100], few.f_pvalue, rtol=1e-8)
    assert_allclose(many.wald_test("x1 = x2").pvalue[::100], few.wald_test("x1 = x2").pvalue, 1e-8)
