"""Every edge of a line, tile, panel, run and segment. test_targets.py repeats these."""

import numpy as np
import pytest
from exact import assert_keeps_promise, correct_digits, digits, exact_fit
from numpy.testing import assert_allclose, assert_array_equal
from samples import LAYOUTS, by_lapack, conditioned, ordinary

import fastols
from fastols._engine.driver import regress
from fastols._engine.moments.fast_tier import add_fast
from fastols._engine.moments.strips import strip_adder
from fastols._engine.moments.summary import new_summary
from fastols._engine.penalties.wide_ridge import wide_ridge
from fastols._engine.rows.block import new_block
from fastols._engine.solve import elimination
from fastols._inputs.problem import read
from fastols._jit.target import (
    CACHED_COLUMNS,
    CACHED_ROWS,
    LANES,
    LINE,
    PANEL_ROWS,
    RUN_ROWS,
    STRIP_ROWS,
)


def around(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})


@pytest.fixture(params=["fast", "precise"])
def solve(request):
    """Return a function that gives `params` from one tier, and fails if another was used."""
    precise = request.param == "precise"

    def params(X, y, weights=None):
        regression = regress(read(X, y, weights)[0], True, precise=precise)
        assert regression.factored == (not precise and len(X) > 64)
        return regression.params

    return params


@pytest.mark.parametrize("n_cols", [1, 3])
@pytest.mark.parametrize(
    "n_rows",
    around(LINE, 64, 128, PANEL_ROWS, PANEL_ROWS + LINE, 2 * PANEL_ROWS, RUN_ROWS, 2 * RUN_ROWS),
)
def test_any_number_of_rows(rng, solve, n_rows, n_cols):
    X, y = ordinary(rng, n_rows, n_cols)
    assert correct_digits(solve(X, y), exact_fit(X, y)) >= 13


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_cols", range(1, 15))
def test_every_narrow_width(rng, solve, n_cols, order):
    X, y = ordinary(rng, 301, n_cols)
    assert correct_digits(solve(np.asarray(X, order=order), y), exact_fit(X, y)) >= 13


@pytest.mark.parametrize(
    "n_cols", [*range(15, 41), *around(2 * CACHED_ROWS, CACHED_COLUMNS - 1, 2 * CACHED_COLUMNS)]
)
def test_every_wider_width(rng, solve, n_cols):
    X, y = ordinary(rng, 3 * n_cols + 70, n_cols)
    np.testing.assert_allclose(solve(X, y)[0], by_lapack(X, y), atol=1e-10)


@pytest.mark.parametrize(("n_rows", "n_cols"), [(1300, 403), (1700, 810)])
def test_threads_that_share_one_matrix(rng, n_rows, n_cols):
    X, y = ordinary(rng, n_rows, n_cols, 2)
    np.testing.assert_allclose(fastols.fit(X, y).params, by_lapack(X, y), atol=1e-9)


@pytest.mark.parametrize("n_cols", [1, 2, 3, 6])
@pytest.mark.parametrize("n_targets", [2, 3, 4, 7, 13])
@pytest.mark.parametrize("n_rows", [50, 270])
def test_several_targets_match_one_at_a_time(rng, n_rows, n_cols, n_targets):
    X, Y = ordinary(rng, n_rows, n_cols, n_targets)
    fit = fastols.fit(X, Y)
    for params, sse, y in zip(fit.params, fit.ssr, Y.T, strict=True):
        exact = exact_fit(X, y)
        assert min(correct_digits(params, exact), digits(sse, [exact.sse])) >= 13


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_layouts(rng, solve, layout, dtype):
    X, y = ordinary(rng, 275, 5)
    X, y, weights = (20 * X).astype(dtype), y.astype(dtype), rng.integers(0, 4, 275).astype(dtype)
    params = solve(*map(LAYOUTS[layout], (X, y, weights)))
    assert correct_digits(params, exact_fit(X, y, weights)) >= 13


in_strips = pytest.mark.skipif(LANES < 4, reason="registers so narrow use the panel")


def summed(add, rows):
    shape = rows.n_terms, rows.size
    summary, block = new_summary(*shape), new_block(*shape, rows.n_rows)
    add(summary, new_summary(*shape), block, rows.source, 0, rows.n_rows)
    return summary


def assert_strips_match_the_panel(X, y, weights=None):
    rows = read(X, y, weights)[0]
    by_strips, by_panels = summed(strip_adder(rows), rows), summed(add_fast, rows)
    assert_allclose(by_strips.data, by_panels.data, rtol=1e-13, atol=1e-13, equal_nan=False)
    assert_array_equal(by_strips.eps, by_panels.eps)


@in_strips
@pytest.mark.parametrize("n_targets", [1, 2, 3, 11])
@pytest.mark.parametrize("n_cols", [*range(3, 42), 57, 99, 244])
def test_strips_of_every_width(rng, n_cols, n_targets):
    assert_strips_match_the_panel(*ordinary(rng, 2**15 // n_cols + 1025, n_cols, n_targets))


@in_strips
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "n_rows", around(16 * PANEL_ROWS, 16 * PANEL_ROWS + STRIP_ROWS, 17 * PANEL_ROWS, RUN_ROWS)
)
def test_strips_of_any_number_of_rows(rng, n_rows, weighted):
    X, y = ordinary(rng, n_rows, 9)
    assert_strips_match_the_panel(X, y, rng.integers(0, 4, n_rows) if weighted else None)


@in_strips
@pytest.mark.parametrize("layout", ["C", "every other row", "unaligned"])
@pytest.mark.parametrize(("x_type", "y_type"), [("f8", "f8"), ("f4", "f8"), ("f8", "f4")])
@pytest.mark.parametrize("n_cols", [8, 11])
def test_strips_keep_the_digits(rng, n_cols, layout, x_type, y_type):
    X, y = ordinary(rng, 3301, n_cols)
    X, y = LAYOUTS[layout]((X + 1000).astype(x_type)), LAYOUTS[layout](y.astype(y_type))
    assert_strips_match_the_panel(X, y)
    assert_keeps_promise(fastols.fit(X, y), exact_fit(X, y))


@in_strips
@pytest.mark.parametrize("column", [0, 7, 8, 9])
@pytest.mark.parametrize(
    ("rest", "one", "is_sound"),
    [(0.1, 0.1, True), (0.0, -0.0, True), (0.0, 1e-170, False), (0.0, 1e170, False)],
)
def test_strips_tell_a_constant_from_a_column_out_of_range(rng, column, rest, one, is_sound):
    table = rng.standard_normal((3001, 10))
    table[:, column], table[2001, column] = rest, one
    rows = read(table[:, :9], table[:, 9])[0]
    squares = summed(strip_adder(rows), rows).squares.hi
    assert squares[1 + column] == 0.0 if is_sound else np.isnan(squares[1 + column])


@in_strips
def test_strips_see_a_gap_among_leading_rows_of_no_weight(rng):
    X, y = ordinary(rng, 3000, 9)
    weights = np.r_[np.zeros(600), rng.random(2400)]
    X[:600] += 1e9
    assert_strips_match_the_panel(X, y, weights)
    X[5, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        fastols.fit(X, y, weights=weights)


def test_ill_conditioned_weighted_rows(rng):
    X = conditioned(rng, 600, 5, 1e9) + 3
    y = rng.standard_normal(600)
    weights = rng.lognormal(size=600)
    assert_keeps_promise(fastols.fit(X, y, weights=weights), exact_fit(X, y, weights))


@pytest.mark.parametrize("n_rows", around(2 * LINE, PANEL_ROWS))
@pytest.mark.parametrize("target_shape", [(), (3,)])
def test_predictions_and_residuals(rng, n_rows, target_shape):
    X, y = ordinary(rng, n_rows, 5, *target_shape)
    fit = fastols.fit(X, y)
    np.testing.assert_allclose(fit.predict(X), X @ fit.coef.T + fit.intercept, atol=1e-13)
    np.testing.assert_allclose(fit.residuals(X, y), y - fit.predict(X), atol=1e-13)


@pytest.mark.parametrize("n_cols", [1, 9])
def test_lanes_and_running_sums(rng, n_cols):
    X, y = ordinary(rng, 700, n_cols)
    series = np.outer(y[:70], np.arange(1, 38))
    assert_allclose(fastols.fit_batch(X[:70], series).params, by_lapack(X[:70], series), atol=1e-9)
    for window in (37, 300):
        wanted = [
            by_lapack(X[end - window : end], y[end - window : end]) for end in range(window, 701)
        ]
        assert_allclose(fastols.fit_rolling(X, y, window).params[window - 1 :], wanted, atol=1e-10)


@pytest.mark.parametrize("n_cols", [2, 13])
def test_rotations_and_predictions_by_rows(rng, n_cols):
    X, y = ordinary(rng, 301, n_cols)
    result, A = fastols.fit(X, y), np.column_stack([np.ones(301), X])
    assert_allclose(result.predict(X), A @ result.params)
    assert_allclose(result.leverage(X), np.square(np.linalg.qr(A)[0]).sum(axis=1))
    assert_allclose(fastols.lstsq(A, y)[3], np.linalg.svdvals(A))


@pytest.mark.parametrize("n_rows", around(LINE, 2048, 2048 + LINE))
@pytest.mark.parametrize("n_cols", [1, 8, 9, 17])
def test_predictions_by_columns_are_those_of_the_panel(rng, n_rows, n_cols):
    fit, X = fastols.fit(*ordinary(rng, 40, n_cols)), rng.standard_normal((n_rows, n_cols))
    X[-1, -1] = np.nan
    in_a_panel = fit.predict(LAYOUTS["every other cell"](X))
    assert_array_equal(fit.predict(np.asfortranarray(X)), in_a_panel)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_cols", [174, 175, 176, 450])
def test_a_two_word_solve_in_stages_has_the_bits_of_one_in_a_piece(
    rng, monkeypatch, n_cols, intercept
):
    X, y = ordinary(rng, 500, n_cols, 3)
    X[:, 14:17], X[:, -1] = X[:, :3] + X[:, 1:4], 0.0

    def solution():
        return regress(read(X, y)[0], intercept, precise=True).solution.data

    staged = solution()
    monkeypatch.setattr(elimination, "_STAGED", 1000)
    assert_array_equal(staged, solution())


@pytest.mark.parametrize("n_rows", [*around(16, 192), 700])
@pytest.mark.parametrize("n_targets", [48, 49, 53])
def test_tiles_of_many_targets_at_every_edge(rng, n_rows, n_targets):
    X, y = ordinary(rng, 700, 450, n_targets)
    X = X.astype(np.float32)
    result, model = fastols.fit(X, y), fastols.LinearRegression().fit(X, y)
    X, y = X[:n_rows], y[:n_rows]
    wanted = X @ result.coef.T + result.intercept
    assert_allclose(result.residuals(X, y), y - wanted, atol=1e-10)
    assert_allclose(model.predict(X), wanted, atol=3e-6 * np.abs(wanted).max())


@pytest.mark.parametrize("n_rows", [2, *around(LINE, CACHED_COLUMNS)])
@pytest.mark.parametrize("n_cols", around(512))
def test_wide_ridge_at_every_edge(rng, n_rows, n_cols):
    X, y = ordinary(rng, n_rows, n_cols, 5)
    (found,) = wide_ridge(read(X, y)[0], False, [2.0])
    assert_allclose(
        found[:, 1:].T, X.T @ np.linalg.solve(X @ X.T + 2 * np.eye(n_rows), y), atol=1e-10
    )
