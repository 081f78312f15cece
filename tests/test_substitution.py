"""Nearly dependent columns keep the promise without a precise pass."""

import pickle
from fractions import Fraction
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from exact import assert_keeps_promise, correct_digits, digits, exact_fit, exact_gram, invert
from samples import substituting_always

import fastols
from fastols._engine import driver

pytestmark = pytest.mark.filterwarnings("ignore::fastols.DroppedColumnsWarning")
N_ROWS = 1500


@pytest.fixture
def passes():
    """Whether each pass that the driver itself made over the rows was a precise one."""
    found = []

    def accumulate(rows, *, precise, real=driver.accumulate, **options):
        found.append(precise)
        return real(rows, precise=precise, **options)

    with substituting_always(), mock.patch.object(driver, "accumulate", accumulate):
        yield found


def design(kind, rng, n_rows=N_ROWS):
    """Return eight features, and those that the rank rule must drop."""
    X, dropped = rng.standard_normal((n_rows, 8)), []
    match kind:
        case "near copy":
            X[:, 5] = X[:, 1] + 1e-8 * X[:, 5]
        case "near copies of one another":
            X[:, 2], X[:, 6] = X[:, 0] + 1e-3 * X[:, 2], X[:, 0] + 1e-3 * X[:, 2] + 1e-7 * X[:, 6]
        case "large offsets":
            X[:, 5] = X[:, 1] + 1e-4 * X[:, 5]
            X += 1e8
        case "dummies":
            X[:, 3:7], dropped = rng.integers(0, 4, (n_rows, 1)) == np.arange(4), [6]
        case "a slight part in a sum":
            X[:, 2], dropped = X[:, 0] + 1e-6 * X[:, 7], [7]
        case "layer norm" | "layer norm in float32":
            X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
            X, dropped = X.astype("f4" if "32" in kind else "f8"), [7]
        case "powers":
            X[:, :4] = rng.uniform(10, 12, (n_rows, 1)) ** np.arange(1, 5)
    return X, dropped


KINDS = [
    "near copy",
    "near copies of one another",
    "large offsets",
    "dummies",
    "a slight part in a sum",
    "layer norm",
    "layer norm in float32",
    "powers",
]


@pytest.mark.parametrize("noise", [0.0, 1e-7, 1.0])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_weak_columns_need_no_precise_pass(kind, weighted, noise, passes):
    rng = np.random.default_rng(1)
    X, dropped = design(kind, rng)
    y = X[:, :7] @ rng.standard_normal(7) + noise * rng.standard_normal(N_ROWS)
    weights = rng.exponential(size=N_ROWS) * (rng.random(N_ROWS) > 0.1) if weighted else None
    fit = fastols.fit(X, y, weights=weights)
    assert passes == [False]
    assert list(fit.dropped) == [f"x{j + 1}" for j in dropped]
    assert_keeps_promise(fit, exact_fit(np.delete(X, dropped, 1), y, weights))
    assert pickle.loads(pickle.dumps(fit)).digits == fit.digits >= 10


@pytest.mark.parametrize("kind", ["near copy", "dummies", "powers"])
def test_fits_through_the_origin(kind, passes):
    rng = np.random.default_rng(2)
    X, _ = design(kind, rng)
    y = 50 + X @ rng.standard_normal(8) + rng.standard_normal(N_ROWS)
    assert_keeps_promise(fastols.fit(X, y, intercept=False), exact_fit(X, y, intercept=False))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["near copy", "near copies of one another", "large offsets"])
def test_noise_that_moves_no_coefficient_is_refined_away(kind, weighted, intercept, passes):
    rng = np.random.default_rng(10)
    X, weights = np.tile(design(kind, rng, 25)[0], (60, 1)), np.tile(rng.random(25), 60)
    y = X @ rng.standard_normal(8) + np.tile(np.outer([1, -1], rng.random(25)).ravel(), 30)
    weights = weights if weighted else None
    fit = fastols.fit(X, y, weights=weights, intercept=intercept)
    assert passes == [False]
    assert_keeps_promise(fit, exact_fit(X, y, weights, intercept))


@pytest.mark.parametrize("n_targets", [2, 5])
def test_several_targets(n_targets, passes):
    rng = np.random.default_rng(3)
    X, _ = design("dummies", rng)
    Y = X @ rng.standard_normal((8, n_targets)) + rng.standard_normal((N_ROWS, n_targets))
    fit = fastols.fit(X, Y)
    assert not any(passes)
    for params, y in zip(fit.params, Y.T, strict=True):
        assert digits(np.delete(params, 7), exact_fit(np.delete(X, 6, 1), y).params) >= 11


def test_gaps_drop_their_rows_and_infinities_raise(passes):
    rng = np.random.default_rng(4)
    X, _ = design("near copy", rng)
    y = X.sum(axis=1) + rng.standard_normal(N_ROWS)
    X[3, 1] = X[700, 5] = y[-1] = np.nan
    kept = np.delete(np.arange(N_ROWS), [3, 700, -1])
    chunked = pa.concat_tables(pa.table(list(part.T), list("abcdefgh")) for part in np.split(X, 2))
    for features in X, chunked:
        assert_keeps_promise(fastols.fit(features, y, missing="drop"), exact_fit(X[kept], y[kept]))
    assert not any(passes)


@pytest.mark.parametrize("column", [1, 5])
def test_an_infinity_that_the_sample_missed_is_no_gap(column):
    rng = np.random.default_rng(5)
    X, _ = design("near copy", rng, 600_000)
    X[-2, column] = np.inf
    with pytest.raises(ValueError, match=r"599,?998"):
        fastols.fit(X, X[:, 0], missing="drop")


def test_a_level_that_the_sample_missed(passes):
    rng = np.random.default_rng(6)
    X, _ = design("dummies", rng, 600_000)
    X[:, 5] += X[:, 6]
    X[:, 6] = 0.0
    X[-1, 3:7] = 0, 0, 0, 1
    y = X.sum(axis=1) + rng.standard_normal(len(X))
    fit = fastols.fit(X, y)
    assert not any(passes)
    assert list(fit.dropped) == ["x7"]
    assert digits(fit.params[:7], fastols.Moments().update(X, y).fit().params[:7]) >= 10


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 2**22), ("i8", 2**60)])
def test_whole_numbers_stay_exact(dtype, offset, passes):
    rng = np.random.default_rng(7)
    X = rng.integers(0, 10_000, (N_ROWS, 8))
    X[:, 5] = X[:, 1] + (rng.random(N_ROWS) < 0.05)
    X, y = (X + offset).astype(dtype), rng.standard_normal(N_ROWS)
    assert_keeps_promise(fastols.fit(X, y), exact_fit(X, y))


@pytest.mark.parametrize("alpha", [1e-9, 1e-5, 1e-2, 1.0])
def test_ridge_on_dependent_columns(alpha, passes):
    rng = np.random.default_rng(8)
    X, _ = design("layer norm", rng)
    y = X @ rng.standard_normal(8) + rng.standard_normal(N_ROWS)
    gram = exact_gram([np.ones(N_ROWS, int), *X.T, y], np.ones(N_ROWS, int))
    for j in range(1, 9):
        gram[j][j] += Fraction(alpha)
    inverse = invert([row[:9] for row in gram[:9]])
    exact = [sum(a * b for a, b in zip(row, gram[9], strict=False)) for row in inverse][1:]
    coef = fastols.Ridge(alpha=alpha).fit(X, y).coef_
    assert not any(passes)
    assert digits(coef, exact, [max(map(abs, exact))] * 8) >= 10


def test_bits_do_not_depend_on_threads():
    rng = np.random.default_rng(9)
    X, _ = design("near copy", rng, 600_000)
    y, found = X.sum(axis=1) + rng.standard_normal(len(X)), set()
    try:
        for count in 1, 3:
            fastols.set_num_threads(count)
            found.add(fastols.fit(X, y).params.tobytes())
    finally:
        fastols.set_num_threads(None)
    assert len(found) == 1


@pytest.mark.parametrize("gap", [1e-10, 1e-11, 3e-12])
def test_digits_allow_for_the_solve_beyond_the_promised_conditioning(gap, passes):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((N_ROWS, 8))
        X[:, 5] = X[:, 1] + gap * X[:, 5]
        y = X @ rng.standard_normal(8) + 1e-9 * rng.standard_normal(N_ROWS)
        fit = fastols.fit(X, y)
        assert fit.digits <= correct_digits(fit.params, exact_fit(X, y))
    assert not all(passes)
