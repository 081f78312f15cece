import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from many import assert_like_fit
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from fastols import fit_batch

SHAPE = (7, 9, 6, 8)
LAYOUTS = {
    "C": lambda cube: cube,
    "F": np.asfortranarray,
    "turned": lambda cube: cube.transpose(2, 0, 3, 1).copy().transpose(1, 3, 0, 2),
    "cropped": lambda cube: np.pad(cube, 1)[1:-1, 1:-1, 1:-1, 1:-1],
    "reversed": lambda cube: cube[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "masked": lambda cube: np.ma.array(np.nan_to_num(cube), mask=np.asfortranarray(np.isnan(cube))),
}


@pytest.mark.parametrize(("layout", "axis"), list(itertools.product(LAYOUTS, [0, 1, -1])))
def test_any_axis_of_any_layout_gives_the_fits_of_a_plain_batch(layout, axis):
    rng, n_rows = np.random.default_rng(1), SHAPE[axis]
    X, cube, weights = rng.random((n_rows, 2)), rng.random(SHAPE), rng.random(SHAPE)
    cube[rng.random(SHAPE) < 0.1] = np.nan

    def flat(array):
        return np.moveaxis(array, axis, 0).reshape(n_rows, -1)

    options, y = {"missing": "drop", "full_cov": True}, LAYOUTS[layout](cube)
    fits = pickle.loads(pickle.dumps(fit_batch(X, y, axis=axis, weights=weights, **options)))
    plain, others = (
        fit_batch(X, flat(cube), weights=flat(weights), **options),
        np.delete(SHAPE, axis),
    )
    for name in ("coef", "intercept", "bse", "rsquared", "n_missing", "pvalues"):
        wanted = getattr(plain, name)
        assert_allclose(getattr(fits, name), wanted.reshape(*others, *wanted.shape[1:]), 1e-8)
    assert_allclose(fits.t_test("x1 = x2").tvalue.ravel(), plain.t_test("x1 = x2").tvalue, 1e-8)
    assert_allclose(flat(fits.predict(X)), plain.predict(X))
    assert_allclose(fits.residuals(X, y), cube - fits.predict(X), atol=1e-12)
    assert_allclose(fits.to_frame(["params"]), plain.params, 1e-8)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_each_cell_may_have_its_own_features(axis):
    rng = np.random.default_rng(2)
    X, y = rng.random((7, 8, 9, 2)), rng.random((7, 8, 9))
    fits, cell = fit_batch(X, y, axis=axis), (*(3, 5)[:axis], slice(None), *(3, 5)[axis:])
    assert_like_fit(fits, (3, 5), X[cell], y[cell])
    assert_allclose(
        fits.residuals(X, y)[cell], y[cell] - X[cell] @ fits.coef[3, 5] - fits.intercept[3, 5]
    )
    assert fits.keys.dtype.names == tuple(f"axis{j}" for j in range(3) if j != axis)


def test_few_axes():
    t, y = np.arange(5), np.random.default_rng(3).random((2, 5))
    assert_array_equal(fit_batch(t, y, axis=1).params, fit_batch(t, y.T).params)
    assert_like_fit(fit_batch(t, y[0], axis=0), (), t, y[0])
    assert_like_fit(fit_batch({"t": t}, y[:1, None], axis=2), (0, 0), t, y[0])
    assert fit_batch(t, pd.DataFrame(y.T, columns=["a", "b"]), axis=0).keys.tolist() == ["a", "b"]


@pytest.mark.parametrize(("axis", "n_places"), [(0, 100), (1, 100), (1, 300), (2, 100)])
def test_a_cube_is_not_copied(axis, n_places):
    shape = [30, n_places]
    shape.insert(axis, 700)
    cube, t = np.random.default_rng(4).random(shape), np.arange(700.0)
    series = np.moveaxis(cube, axis, 0)[:, 29, 7]
    assert_like_fit(fit_batch(t, cube, axis=axis), (29, 7), t, series)
    tracemalloc.start()
    with threadpool_limits(1):  # each thread has a panel
        fit_batch(t, cube, axis=axis)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cube.nbytes / 2


def test_a_gap_is_named_by_its_place():
    cube = np.random.default_rng(5).random((3, 4, 5))
    cube[2, 1, 3] = np.nan
    with pytest.raises(ValueError, match=r"In series \(2, 3\), `y` .* row 1"):
        fit_batch(np.arange(4), cube, axis=1)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones(4), {}, "`axis` must say which axis has the rows"),
        (np.ones((3, 4, 5, 1)), {}, "`axis` must say which axis has the rows"),
        (np.ones(4), {"axis": 3}, "`axis` must be an axis of `y`"),
        (np.ones(4), {"axis": 1.0}, "`axis` must be an axis of `y`"),
        (np.ones(4), {"axis": 0}, "Axis 0 of `y` has 3 rows, but `X` has 4"),
        (np.ones((3, 4, 5)), {"axis": 1}, r"`X` needs shape \(3, 4, 5, p\)"),
        (np.ones(4), {"axis": 1, "weights": np.ones((3, 4))}, r"`weights` needs shape \(3, 4, 5\)"),
    ],
)
def test_shapes_that_do_not_go_together(X, options, message):
    with pytest.raises(ValueError, match=message):
        fit_batch(X, np.ones((3, 4, 5)), **options)
