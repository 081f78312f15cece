from fractions import Fraction

import numpy as np
import pytest
from exact import correct_digits, exact_fit
from numpy.exceptions import RankWarning
from numpy.testing import assert_allclose

from fastols import polyfit


def assert_same(ours, theirs):
    for a, b in zip(
        *([r] if isinstance(r, np.ndarray) else r for r in (ours, theirs)), strict=True
    ):
        assert_allclose(a, b, rtol=1e-8, atol=1e-12, strict=True)


@pytest.mark.parametrize("n_rows", [20, 3001])
@pytest.mark.parametrize("deg", [0, 1, 4])
@pytest.mark.parametrize("target_shape", [(), (3,)])
@pytest.mark.parametrize(
    "options", [{}, {"full": True}, {"cov": True}, {"cov": "unscaled"}, {"rcond": 1e-9}]
)
@pytest.mark.parametrize("weighted", [True, False])
def test_agrees_with_the_original_on_ordinary_data(
    rng, n_rows, deg, target_shape, options, weighted
):
    x, y = rng.uniform(-2, 3, n_rows), rng.standard_normal((n_rows, *target_shape))
    options = options | {"w": rng.standard_normal(n_rows) if weighted else None}
    wanted = np.polyfit(x, y, deg, **options)
    assert_same(polyfit(x, y, deg, **options), wanted)


@pytest.mark.parametrize("n_rows", [40, 700])
@pytest.mark.parametrize(("centre", "unit"), [(3, 1), (2010, 1), (3, 1e-50), (3, 1e70)])
def test_powers_and_weights_are_exact(rng, n_rows, centre, unit):
    x = (centre + 9 * rng.random(n_rows)) * unit
    y = rng.standard_normal(n_rows)
    w = rng.random(n_rows)
    powers = [np.array([Fraction(value) ** power for value in x]) for power in range(1, 4)]
    exact = exact_fit(powers, y, [Fraction(value) ** 2 for value in w])
    assert correct_digits(polyfit(x, y, 3, w=w)[::-1], exact) >= 12


@pytest.mark.parametrize(("x", "deg"), [([1, 2, 3], 4), ([1, 1, 2, 2, 5, 5], 3), ([4, 4, 4], 1)])
def test_dependent_powers_warn_and_give_numpys_least_norm(rng, x, deg):
    y = rng.standard_normal(len(x))
    wanted = np.polyfit(x, y, deg, full=True)
    assert_same(polyfit(x, y, deg, full=True), wanted)
    with pytest.warns(RankWarning):
        assert_allclose(polyfit(x, y, deg), wanted[0], rtol=1e-10)


def test_x_that_is_all_zero():
    with pytest.warns(RankWarning):
        assert list(polyfit([0, 0], [1, 3], 2)) == [0, 0, 2]


def test_rcond_cuts_singular_values(rng):
    x, y = rng.random(50), rng.standard_normal(50)
    wanted = np.polyfit(x, y, 5, rcond=0.01, full=True)
    assert wanted[2] < 6
    assert_same(polyfit(x, y, 5, rcond=0.01, full=True), wanted)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (([1, 2], [1, 2], -1), {}, ValueError, "`deg` must be 0 or more"),
        (([], [], 1), {}, TypeError, "`x` must be a 1-D array that is not empty"),
        (([1, 2], [1, 2, 3], 1), {}, TypeError, "`y` has 3 rows"),
        (([1, 2], [1, 2], 1), {"w": [1]}, TypeError, "`w` must have one value"),
        (([1, np.nan, 3], [1, 2, 3], 1), {}, ValueError, r"`x` has NaN .* at row 1\."),
        (
            (np.ma.masked_equal([1, 2, 3], 3), [1, 2, 3], 1),
            {},
            ValueError,
            r"`x` has NaN .* at row 2\.",
        ),
        (([1, 2, 3], [1, 2, 3], 1), {"w": [1, 1, np.inf]}, ValueError, "`w` has inf at row 2"),
        (([1, 2], [1, 2], 1), {"cov": True}, ValueError, "more points than coefficients"),
        (([1e200, 2e200, 3e200], [1, 4, 9], 2), {}, ValueError, "beyond the range of float64"),
    ],
)
def test_bad_arguments(arguments, options, error, message):
    with pytest.raises(error, match=message):
        polyfit(*arguments, **options)
