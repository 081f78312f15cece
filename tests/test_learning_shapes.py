"""Wide ridge, one-hot ridge and predictions of many targets: the quick ways, and their limits."""

import decimal
import itertools
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from exact import assert_keeps_promise, exact_fit
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import LAYOUTS
from sklearn.base import clone

import fastols
from fastols import LinearRegression, Ridge, fit
from fastols._engine.moments import accumulate, sparse_sums
from fastols._engine.penalties import estimate, refinement


def ridge_error(model, X, y, weights):
    """Return a model's error as the promise measures it, against a solution with 120 digits."""
    with decimal.localcontext(prec=120):
        X, y, w = (
            np.vectorize(Decimal, [object])(v[weights > 0].tolist()) for v in (X, y, weights)
        )
        x_mean, y_mean = w @ X / w.sum(), w @ y / w.sum()
        A, b = X - x_mean * model.fit_intercept, y - y_mean * model.fit_intercept
        alpha, is_wide = Decimal(model.alpha), len(X) < X.shape[1]
        if is_wide:
            system = np.column_stack([A @ A.T + np.diag(alpha / w), b])
        else:
            system = np.column_stack([A.T * w @ A + np.diag([alpha] * len(A.T)), A.T * w @ b])
        for j in range(len(system)):
            lead = system[j] / system[j, j]
            system -= np.outer(system[:, j], lead)
            system[j] = lead
        coef = system[:, -1] @ A if is_wide else system[:, -1]
        intercept = float((y_mean - x_mean @ coef) * model.fit_intercept)
        sd, y_sd = (np.sqrt(np.float64(w @ v**2 / w.sum())) for v in (X - x_mean, y - y_mean))
    coef, offsets = coef.astype(float), np.abs(x_mean.astype(float))[sd > 0] / sd[sd > 0]
    unit, params = max(y_sd, (np.abs(coef) * sd).max()), model._learned.solved().params[0]
    level = abs(params[0] - intercept) / max(abs(intercept), unit * (1 + offsets.sum()))
    return max(level, (np.abs(params[1:] - coef) * sd).max() / unit)


def awkward(rng, n_rows, n_cols):
    """Return X, y and weights, with some of the troubles that real data have."""
    X = rng.standard_normal((n_rows, n_cols))
    troubles = rng.random(9) < 0.3
    if troubles[0]:
        X = X[:, :3] @ rng.standard_normal((3, n_cols)) + X * 10.0 ** rng.integers(-9, 0)
    if troubles[1]:
        X[1] = X[0] + X[1] * rng.choice([0, 1e-8, 1e-4])
    if troubles[2]:
        X[:, :6] = X[:, :2] @ rng.standard_normal((2, 6)) * 10.0 ** rng.integers(1, 7)
    if troubles[3]:
        X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    if troubles[4]:
        X += 10.0 ** rng.integers(0, 9) * rng.random(n_cols)
    y = X[:, :9].sum(axis=1) + rng.standard_normal(n_rows) * troubles[5] + 1e7 * troubles[6]
    weights = 10.0 ** (rng.uniform(-1, 1, n_rows) * rng.integers(0, 7) * troubles[7])
    weights[2] *= not troubles[8]
    return X.astype(rng.choice(["f4", "f8"])), y, weights


def any_ridge(rng):
    return Ridge(10.0 ** rng.integers(-12, 6), fit_intercept=rng.random() < 0.7)


@settings(max_examples=settings().max_examples // 2)
@given(st.integers(0, 2**32))
@example(99)  # two float32 rows differ in the last bit of a few small values
def test_wide_ridge_keeps_ten_digits(seed):
    rng = np.random.default_rng(seed)
    problem = awkward(rng, rng.integers(4, 16), rng.integers(130, 300))
    (X, _, weights), model = problem, any_ridge(rng).fit(*problem)
    centred = X - np.average(X, 0, weights) * model.fit_intercept
    assume((weights @ centred**2).max() < 1e16 * model.alpha)  # or the promise may not hold
    assert ridge_error(model, *problem) < 1e-10


@settings(max_examples=settings().max_examples // 2)
@given(st.integers(0, 2**32))
def test_ridge_refined_against_exact_sums_keeps_ten_digits(seed):
    rng = np.random.default_rng(seed)
    X, y, weights = awkward(rng, 60, 10)
    X = np.c_[rng.integers(0, 4, (60, 1)) == np.arange(5), X * (rng.random(X.shape) < 0.9)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(accumulate, "sparse_row_cost", lambda rows: 0)
        patch.setattr(refinement, "_FEWEST_TERMS", 0)
        patch.setattr(refinement, "_TERMS_A_SIDE", 1)
        patch.setattr(refinement, "_TERMS_A_STEP", 1)
        patch.setattr(refinement, "_FEWEST_STEPS", rng.choice([0, 99]))
        model = any_ridge(rng).fit(scipy.sparse.csr_array(X), y, weights)
    assert ridge_error(model, X, y, weights) < 1e-10


@pytest.mark.parametrize("alpha", [1e-12, 1.0])
@pytest.mark.parametrize("shape", [(7, 131), (530, 1100)])
def test_ordinary_wide_ridge_stays_in_float64_on_any_threads(rng, monkeypatch, shape, alpha):
    monkeypatch.delattr(estimate, "with_slack")
    X, y = 1e3 + rng.standard_normal(shape), rng.standard_normal((shape[0], 7))
    weights = rng.integers(0, 5, shape[0])
    model = Ridge(alpha).fit(X, y, weights)
    residuals = (y - model.predict(X)) * weights[:, None]
    assert_allclose(residuals.T @ (X - 1e3), alpha * model.coef_, atol=1e-7)
    fastols.set_num_threads(5)
    for form in (X, np.asfortranarray(X), pd.DataFrame(dict(enumerate(X.T)), copy=False)):
        assert_array_equal(Ridge(alpha).fit(form, y, weights).coef_, model.coef_)


def test_very_wide_ridge_makes_no_copy(rng):
    X, y = rng.standard_normal((100, 50_000), np.float32), rng.standard_normal(100)
    assert peak_memory(lambda: Ridge().fit(X, y)) < X.nbytes / 3


def peak_memory(call):
    fastols.set_num_threads(2)
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def one_hot(rng, n_rows, *n_levels):
    codes = [(count * rng.random(n_rows) ** 3).astype(int) for count in n_levels]
    parts = [
        scipy.sparse.eye_array(n, format="csr")[c] for n, c in zip(n_levels, codes, strict=True)
    ]
    X = scipy.sparse.hstack(parts, "csr")
    return X, X @ rng.standard_normal((X.shape[1], 2)) + rng.standard_normal((n_rows, 2))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("model", "n_levels"), [(Ridge([0.01, 3]), 400), (Ridge(), 1700), (LinearRegression(), 400)]
)
def test_one_hot_fits_need_no_two_word_factor(rng, monkeypatch, model, n_levels, fit_intercept):
    X, y = one_hot(rng, 20_000, n_levels, 90, 2)
    model = clone(model).set_params(fit_intercept=fit_intercept)
    with monkeypatch.context() as patch:
        patch.setattr(estimate, "refined", lambda *_: None)
        wanted = model.fit(X, y).predict(X[:99]), model.coef_
    monkeypatch.delattr(estimate, "regress_summary")
    assert_allclose(model.fit(X, y).predict(X[:99]), wanted[0], atol=1e-11)
    found = model.coef_
    assert_allclose(found, wanted[1], atol=1e-11)
    fastols.set_num_threads(5)
    assert_array_equal(model.fit(X, y).coef_, found)
    model.fit(X[:9000], y[:9000]).partial_fit(X[9000:], y[9000:])
    assert_allclose(model.coef_, wanted[1], atol=1e-11)


@given(st.integers(0, 2**32))
def test_refined_least_norm_is_that_of_the_two_word_factor(seed):
    rng = np.random.default_rng(seed)
    X, y = one_hot(rng, 900, 90, 20, 2)
    X, weights = X.toarray(), 10.0 ** (rng.uniform(-1, 1, 900) * rng.choice([0, 1, 5]))
    extra = [
        X[:, 3] * 7 - X[:, 100] + rng.choice([0, 1e-12, 1e-7, 1e-3]) * rng.standard_normal(900),
        rng.standard_normal(900) * 10.0 ** rng.integers(-18, 6),
        rng.standard_normal(900) + 10.0 ** rng.integers(0, 9),
        np.full(900, rng.choice([0, 1, 0.1])),
    ]
    X = np.column_stack(
        [X[:, rng.random(112) < 0.995], *itertools.compress(extra, rng.random(4) < 0.4)]
    )
    X = scipy.sparse.csr_array(X.astype(rng.choice(["f4", "f8"])))
    models = [LinearRegression(fit_intercept=seed % 3 > 0) for _ in range(2)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(accumulate, "sparse_row_cost", lambda rows: 0)
        patch.setattr(refinement, "_FEWEST_TERMS", 0)
        found = models[0].fit(X, y, weights)._learned.solved()
        patch.setattr(estimate, "refined", lambda *_: None)
        wanted = models[1].fit(X, y, weights)._learned.solved()
    assert found.rank == wanted.rank
    sd = np.sqrt(np.cov(X.toarray().T, aweights=weights).diagonal())
    unit = max(y.std(), np.abs(wanted.params[:, 1:] * sd).max())
    assert_allclose(found.params[:, 1:] * sd, wanted.params[:, 1:] * sd, rtol=0, atol=1e-10 * unit)


@pytest.mark.parametrize("largest", [1, 10**5, 10**9])
@pytest.mark.parametrize("unit", [1, 2.0**-20, 0.1])
def test_sparse_whole_numbers_are_summed_exactly(rng, monkeypatch, largest, unit):
    monkeypatch.setattr(accumulate, "sparse_row_cost", lambda rows: 0)
    monkeypatch.setattr(sparse_sums, "RUN_ROWS", 100)
    monkeypatch.setattr(sparse_sums, "sparse_row_cost", lambda rows: 1000)
    X = rng.integers(-largest, largest + 1, (400, 4)) * (
        rng.random((400, 4)) < [0.3, 0.3, 0.3, 1.0]
    )
    X = X.astype(float)
    X[:, 1], X[:90, 2] = X[:, 0] + (np.arange(400) == 5), X[:90, 2] / 3
    y, weights = rng.standard_normal(400), unit * rng.integers(1, 9, 400)
    result = fit(scipy.sparse.csr_array(X), y, weights=weights)
    assert_keeps_promise(result, exact_fit(X, y, weights))


@pytest.mark.parametrize("form", [*LAYOUTS.values(), lambda X: dict(enumerate(X.T))])
@pytest.mark.parametrize(("dtype", "offset"), [("f8", 1e12), ("f4", 1e4), ("i8", 2**60), ("u1", 0)])
def test_many_targets_are_predicted_as_each_alone(rng, form, dtype, offset):
    X, y = (offset + rng.integers(0, 99, (900, 40))).astype(dtype), rng.random((900, 700))
    result, alone = fit(X, y), fit(X, y[:, -1])
    assert_allclose(result.predict(form(X))[:, -1], alone.predict(X), atol=1e-12)
    assert_allclose(result.residuals(form(X), y)[:, -1], alone.residuals(X, y[:, -1]), atol=1e-12)


@pytest.mark.parametrize(("offset", "apart"), [(0, 1), (1e4, 1), (0, 1e-4)])
def test_float32_predictions_of_many_targets_do_not_cancel(rng, offset, apart):
    Z = rng.standard_normal((3000, 50))
    y = Z @ rng.standard_normal((50, 400))
    Z[:, 1] = Z[:, 0] + apart * Z[:, 1]
    X = (Z + offset).astype(np.float32)
    found, wanted = LinearRegression().fit(X, y).predict(X), fit(X, y).predict(X)
    assert found.dtype == np.float32
    assert_allclose(found, wanted, atol=5e-6 * y.std())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("row", "value"), [(0, np.nan), (2999, np.nan), (1501, np.inf)])
def test_a_bad_value_among_many_targets_spoils_only_its_row(rng, dtype, row, value):
    X, y = rng.random((3000, 50)).astype(dtype), rng.random((3000, 400))
    X[:, 7] = 0
    model, result = Ridge().fit(X, y), fit(X[:, 8:], y)
    X[row, 7] = value
    with pytest.raises(ValueError, match=f"at row {row}, column 7"):
        model.predict(X)
    X[row, 9] = value
    assert_array_equal(np.flatnonzero(~np.isfinite(result.predict(X[:, 8:])).all(axis=1)), [row])


def test_predicting_many_targets_needs_little_besides_the_result(rng):
    X = rng.random((200_000, 40), np.float32)
    model = Ridge().fit(X[:99], rng.random((99, 64)))
    assert peak_memory(lambda: model.predict(X)) < 200_000 * 64 * 4 + 5e6


@pytest.mark.filterwarnings("error")
def test_wide_ridge_names_a_bad_value_and_takes_any_units(rng):
    X, y = rng.standard_normal((20, 30_000)), rng.standard_normal(20)
    wanted = Ridge().fit(X, y).coef_
    assert_allclose(Ridge(1e300).fit(X * 1e150, y).coef_ * 1e150, wanted, atol=1e-14)
    X[3, [5, 29_000]] = np.inf, -np.inf
    with pytest.raises(ValueError, match="inf at row 3, column 5"):
        Ridge().fit(X, y)
