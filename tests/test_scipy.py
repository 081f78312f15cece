import pickle

import numpy as np
import pytest
import scipy.stats
from exact import digits, exact_fit
from numpy.testing import assert_allclose

from fastols import linregress


def six(result):
    return [*result, result.intercept_stderr]


@pytest.mark.parametrize("n_rows", [3, 100, 300_000])
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("sign", [1, -1])
def test_agrees_with_the_original_on_ordinary_data(rng, n_rows, alternative, sign):
    x = rng.standard_normal(n_rows) + 3
    y = sign * x * 3 / np.sqrt(n_rows) + rng.standard_normal(n_rows)
    assert_allclose(
        six(linregress(x, y, alternative)),
        six(scipy.stats.linregress(x, y, alternative)),
        rtol=1e-9,
    )


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        ([1, 2, 3], [4, 4, 4], {}),
        ([1, 2, 3, 4], [3, np.nan, 7, 8], {}),
        ([1, 2, 3, 4], [3, np.nan, 7, 8], {"nan_policy": "omit"}),
        (np.ma.masked_equal([1, 2, 3, 4], 2), [3, 100, 7, 8], {}),
    ],
)
def test_edge_cases_follow_the_original(x, y, options):
    assert_allclose(
        six(linregress(x, y, **options)), six(scipy.stats.linregress(x, y, **options)), rtol=1e-12
    )


@pytest.mark.parametrize("n_rows", [30, 3000])
def test_a_tight_fit_keeps_its_standard_error(rng, n_rows):
    x = rng.standard_normal(n_rows)
    y = 2 * x + 1e-10 * rng.standard_normal(n_rows)
    assert digits(linregress(x, y).stderr, exact_fit(x, y).bse[1:]) >= 6


def test_two_points_give_what_scipy_did_until_1_17():
    assert six(linregress([0, 2], [1, 5])) == [2, 1, 1, 0, 0, 0]
    assert_allclose(six(linregress([0, 2], [1, 1])), [0, 1, np.nan, 1, 0, 0])


def test_too_few_points_warn():
    for points in ([], [1.0]):
        with pytest.warns(RuntimeWarning, match="at least two points"):
            assert np.isnan(six(linregress(points, points))).all()


def test_a_mask_does_not_excuse_a_visible_nan():
    assert np.isnan(linregress(np.ma.masked_equal([1, 2, 3, 4, 5], 2), [3, 1, np.nan, 8, 9]).slope)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([2, 2, 2], [1, 2, 3], {}, "all x values are identical"),
        ([1, 2, 3], [1, np.nan, 3], {"nan_policy": "raise"}, "`y` has NaN .* at row 1"),
        ([1, 2, 3], [1, 2], {}, "`y` has 2 rows"),
        (np.ones((3, 1)), np.ones(3), {}, "same length along axis 0"),
        ([[1, 2], [1, 3]], [[1, 2], [3, 4]], {}, "all x values are identical"),
        (np.eye(2), [[1, 2], [3, np.nan]], {"nan_policy": "raise"}, "Line 1 has NaN"),
        ([1, 2], [1, 2], {"alternative": "more"}, "`alternative` must be"),
        ([1, 2], [1, 2], {"nan_policy": "drop"}, "`nan_policy` must be"),
    ],
)
def test_bad_arguments(x, y, options, message):
    with pytest.raises(ValueError, match=message):
        linregress(x, y, **options)


def test_the_result_pickles():
    result = linregress([1, 2, 3, 4], [3, 5, 8, 9])
    assert pickle.loads(pickle.dumps(result))._asdict() == result._asdict()
    assert six(result._replace(slope=7)) == [7, *six(result)[1:]]


@pytest.mark.parametrize(
    ("x_shape", "y_shape", "axis"),
    [
        ((9, 1), (9, 40), 0),
        ((9,), (40, 9), -1),
        ((2, 9, 3), (2, 9, 3), 1),
        ((4, 1, 5), (4, 3, 5), (0, 2)),
        ((4, 5), (4, 5), None),
        ((9,), (9,), 0),
        ((0, 9), (0, 9), 1),
    ],
)
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
def test_a_batch_agrees_with_the_original(rng, x_shape, y_shape, axis, keepdims, nan_policy):
    x, y = rng.standard_normal(x_shape), rng.standard_normal(y_shape)
    y.flat[3:4] = np.nan
    options = {"axis": axis, "keepdims": keepdims, "nan_policy": nan_policy, "alternative": "less"}
    assert_allclose(
        six(linregress(x, y, **options)), six(scipy.stats.linregress(x, y, **options)), strict=True
    )


def test_each_line_of_a_batch_has_its_own_edge_case():
    nan, x = np.nan, np.arange(4.0)
    y = np.ma.masked_equal(
        [[4, 4, 4, 4], [1, 0, 5, 0], [0, 0, 1, 0], [1, nan, 2, 3], [1, 2, np.inf, 4], [3, 5, 8, 9]],
        0,
    )
    with pytest.warns(RuntimeWarning, match="at least two points"):
        assert_allclose(
            np.transpose(six(linregress(x, y, axis=1))),
            [six(linregress(x, line)) for line in y],
            atol=1e-15,
        )


def test_float32_values_that_barely_differ_still_make_a_line():
    x, y = np.arange(10_000_001, 10_000_008, dtype=np.float32), np.arange(7)
    assert [linregress(x, y).slope, *linregress(x, [y, 2 * y], axis=1).slope] == [1, 1, 2]
