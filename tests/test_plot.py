import io

import dask.dataframe
import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from samples import ordinary

from fastols import fit, fit_formula


@pytest.fixture(autouse=True)
def _no_window():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def test_one_feature_gives_the_line_and_its_bands(rng):
    X, y = ordinary(rng, 40, 1)
    named, y[3] = {r"price in $\oops$": X[:, 0]}, np.nan
    result = fit(named, y, missing="drop")
    figure = result.plot(named, y)
    figure.savefig(io.BytesIO())  # a name that was read as mathematics would fail here
    points, line, lower, upper = figure.axes[0].lines
    assert_allclose(points.get_xydata(), np.delete(np.column_stack([X, y]), 3, axis=0))
    assert_allclose(line.get_ydata(), result.predict(line.get_xdata()))
    assert_allclose(
        np.transpose([lower.get_ydata(), upper.get_ydata()]),
        result.predict_interval(line.get_xdata()),
    )


def test_many_rows_are_all_counted_and_an_outlier_is_named(rng):
    X, y = ordinary(rng, 200_000, 3, 2)
    X[1234], y[0] = 30, np.nan
    figure = fit(X, y, missing="drop").plot(X, y)
    residuals, quantiles, leverage = figure.axes[3:6]
    assert residuals.images[0].get_array().sum() == 199_999
    assert len(quantiles.lines[0].get_xdata()) <= 800
    assert leverage.texts[0].get_text() == "row 1,234"


def test_a_perfect_fit_and_weights(rng):
    X, weights = rng.integers(0, 9, (20, 2)), np.arange(20) % 3
    figure = fit(X, X.sum(axis=1), weights=weights).plot(X, X.sum(axis=1), weights)
    assert len(figure.axes[0].lines[0].get_xdata()) == 13


@pytest.mark.parametrize(
    ("formula", "ridge", "n_panels"),
    [("y ~ x | a", 0, 2), ("y ~ x + z | a", 1, 2), ("y ~ x | d ~ z", 0, 2), ("y ~ x", 1, 3)],
)
def test_a_fit_without_bands_or_leverage_gets_its_residuals(rng, formula, ridge, n_panels):
    data = dict(zip("yxdz", rng.standard_normal((4, 60)), strict=True), a=np.arange(60) // 3)
    result = fit_formula(formula, data, ridge=ridge)
    panels = result.plot(data).axes
    assert len(panels) == n_panels
    assert_allclose(panels[0].lines[0].get_ydata(), result.residuals(data, data))


def test_a_fit_of_arrays_takes_its_keys(rng):
    (x, y), keys = rng.standard_normal((2, 61)), np.arange(61) // 3
    panels = fit(x, y, absorb=keys).plot(x, y, absorb=keys).axes
    assert len(panels[0].lines[0].get_ydata()) == 60  # the singleton has no residual


def test_a_panel_is_drawn_from_the_levels_that_were_fitted(rng):
    data = dict(zip("yx", rng.standard_normal((2, 60)), strict=True), a=np.arange(60) // 3)
    result = fit_formula("y ~ x | a", data, where="a >= 10")
    assert len(result.plot(data).axes[0].lines[0].get_ydata()) == 30
    with pytest.raises(TypeError, match="rows in memory"):
        result.plot(dask.dataframe.from_dict(data, npartitions=2))
