import numpy as np
import pytest
from exact import digits, exact_fit
from numpy.testing import assert_allclose

from fastols import lstsq


def assert_like_numpy(a, b, rcond=None, tolerance=1e-10):
    for ours, theirs in zip(lstsq(a, b, rcond), np.linalg.lstsq(a, b, rcond), strict=True):
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize(
    "shape", [(1, 1), (4, 1), (8, 2), (12, 12), (5, 9), (300, 7), (300, 40), (20, 300), (9000, 13)]
)
@pytest.mark.parametrize("target_shape", [(), (1,), (3,)])
def test_agrees_with_the_original_on_ordinary_data(rng, shape, target_shape):
    assert_like_numpy(
        rng.standard_normal(shape) + 1, rng.standard_normal((shape[0], *target_shape))
    )


@pytest.mark.parametrize("shape", [(40, 6), (400, 30), (10, 200)])
def test_low_rank_and_a_cutoff(rng, shape):
    a, b = (
        rng.integers(-5, 6, (shape[0], 4)) @ rng.integers(-5, 6, (4, shape[1])),
        rng.random(shape[0]),
    )
    assert_like_numpy(a, b)
    assert_like_numpy(a + 1e-5 * rng.standard_normal(shape), b, 1e-3)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("f4", 1e-6), ("c16", 1e-10), ("c8", 1e-6), (">f8", 1e-10)]
)
def test_dtypes(rng, dtype, tolerance):
    table = rng.standard_normal((30, 4)) + (
        1j * rng.standard_normal((30, 4)) if "c" in dtype else 0
    )
    assert_like_numpy(table[:, :3].astype(dtype), table[:, 3].astype(dtype), None, tolerance)


@pytest.mark.parametrize(("a", "b"), [((0, 2), (0,)), ((3, 0), (3,)), ((3, 2), (3, 0))])
def test_empty_input(rng, a, b):
    assert_like_numpy(rng.random(a), rng.random(b))


def test_units_do_not_decide_the_rank(rng):
    x = np.linspace(2e14, 3e14, 12)
    solution, sse, rank, singular = lstsq(np.column_stack([x, np.ones(12)]), y := rng.random(12))
    exact = exact_fit(x, y)
    assert digits([*solution[::-1], *sse], [*exact.params, exact.sse]) >= 13
    assert rank == 2
    assert singular.prod() == pytest.approx(12 * x.std(), rel=1e-12)  # the root of the determinant


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([1, 2], [1, 2], "Incompatible"),
        ([[1], [2]], [1], "Incompatible"),
        ([[1], [np.nan]], [1, 2], "`a` has NaN"),
    ],
)
def test_bad_input(a, b, message):
    with pytest.raises(np.linalg.LinAlgError, match=message):
        lstsq(a, b)
