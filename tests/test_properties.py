"""Promise 1 on generated problems. For a long search, pass ``--hypothesis-profile=thorough``."""

import functools
import types
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from exact import assert_keeps_promise, correct_digits, exact_fit
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from samples import conditioned, substituting_always

import fastols


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    intercept: bool

    @property
    def condition(self):
        """Of the centred, unit-scaled X."""
        weights = (
            np.ones(len(self.y)) if self.weights is None else self.weights / self.weights.max()
        )
        X = self.X - self.X[weights.argmax()]
        X = X / np.maximum(abs(X).max(axis=0), 1e-300)
        X = (X - np.average(X, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
        norms = np.linalg.norm(X, axis=0)
        return np.linalg.cond(X / norms) if norms.all() else np.inf


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.sampled_from([12, 64, 65, 300, 2500, 9000]))
    n_cols = draw(st.integers(1, 6))
    mild = draw(st.booleans())  # half stay within reach of the fast tier
    X = conditioned(rng, n_rows, n_cols, 10 ** draw(st.floats(0, 2.2 if mild else 9)))
    match draw(
        st.sampled_from(["plain", "heavy tails", "sorted", "drift", "outlier", "dummy", "rounded"])
    ):
        case "heavy tails":
            X *= rng.standard_cauchy((n_rows, 1))
        case "sorted":
            X = X[X[:, 0].argsort()]
        case "drift":
            X[:, 0] += np.linspace(0, 10 ** draw(st.integers(0, 8)), n_rows)
        case "outlier":
            X[0] *= 10 ** draw(st.integers(2, 6))
        case "dummy":
            X[:, 0] = 0.1 * (rng.permutation(n_rows) < 2)
        case "rounded" if mild:
            X = X.round(1)
    y = X @ rng.standard_normal(n_cols) + draw(
        st.sampled_from([0, 1e-12, 1e-6, 0.02, 1, 1e4])
    ) * rng.standard_normal(n_rows)

    offset = draw(st.sampled_from([0, 0, 4, 1e3, 1e6, 1e12]))
    decades = draw(st.sampled_from([0, 0, 6, 140]))
    X = (X + offset * rng.uniform(-1, 1, n_cols) ** 3) * 10 ** rng.uniform(
        -decades, decades, n_cols
    )
    y = (y + draw(st.sampled_from([0, 0, offset, 1e3, 1e5, 1e12]))) * 10 ** rng.uniform(
        -decades, decades
    )
    weights = None
    if (spread := draw(st.sampled_from([None, None, 1, 6, 30]))) is not None:
        weights = 10 ** (rng.uniform(0, spread, n_rows) + rng.uniform(-decades, decades)) * (
            rng.random(n_rows) > 0.1
        )
        assume((weights > 0).sum() > n_cols + 1)
    return Problem(X, y, weights, draw(st.booleans()))


def check(problem, solve):
    assume(problem.condition <= 1e9)
    with warnings.catch_warnings(action="ignore", category=fastols.DroppedColumnsWarning):
        fit = solve()
    kept = [j for j in range(problem.X.shape[1]) if f"x{j + 1}" not in fit.dropped]
    is_tiny = abs(problem.X).max(axis=0) < 1e-7  # and so, if it explains little, taken for noise
    if not np.delete(is_tiny, kept).all():  # offsets leave a column little more than its rounding
        assert (
            problem.condition * (abs(problem.X).max(axis=0) / np.ptp(problem.X, axis=0)).max()
            > 1e10
            or problem.weights is not None
        )
    assume(kept)
    exact = exact_fit(problem.X[:, kept], problem.y, problem.weights, problem.intercept)
    assume(exact.unit > 0)
    assert_keeps_promise(fit, exact)


@given(problems())
def test_one_shot_fits(problem):
    check(
        problem,
        lambda: fastols.fit(
            problem.X, problem.y, weights=problem.weights, intercept=problem.intercept
        ),
    )


@given(problems())
def test_fits_with_substitutes_for_weak_columns(problem):
    with substituting_always():
        test_one_shot_fits.hypothesis.inner_test(problem)


@given(problems(), st.lists(st.floats(0, 1), max_size=5), st.booleans())
def test_streamed_and_merged_fits(problem, cuts, merging):
    def add(moments, rows):
        batch = (
            problem.X[rows],
            problem.y[rows],
            None if problem.weights is None else problem.weights[rows],
        )
        return (
            fastols.Moments().update(*batch).merge(moments) if merging else moments.update(*batch)
        )

    batches = np.split(
        np.arange(len(problem.y)), sorted(int(cut**3 * len(problem.y)) for cut in cuts)
    )
    check(
        problem,
        lambda: functools.reduce(add, batches, fastols.Moments()).fit(intercept=problem.intercept),
    )


def one_of(fits, index):
    """Return one of many fits, with what `check` needs of a `Fit`."""
    names = ("params", "bse", "digits", "df_resid", "sigma")
    dropped = [f"x{j + 1}" for j in np.flatnonzero(fits.dropped[index])]
    values = {name: getattr(fits, name)[index] for name in names}
    return types.SimpleNamespace(names=fits.names, dropped=dropped, **values)


def after_others(values):
    """Return rows in reverse, and then as they are."""
    return None if values is None else np.concatenate([values[::-1], values])


def as_a_group(X, y, weights, **options):
    X, y, weights = map(after_others, (X, y, weights))
    keys = np.r_[np.arange(len(y) // 2) % 3, np.full(len(y) // 2, 3)]
    return one_of(fastols.fit_groups(X, y, keys, weights=weights, **options), -1)


def as_a_window(X, y, weights, **options):
    X, y, weights = map(after_others, (X, y, weights))
    return one_of(
        fastols.fit_rolling(X, y, len(y) // 2, min_rows=1, weights=weights, **options), -1
    )


def as_a_series(X, y, **options):
    return one_of(fastols.fit_batch(X, np.c_[y[::-1], y], **options), 1)


def in_a_stack(X, y, **options):
    return one_of(fastols.fit_batch(np.stack([X[::-1], X]), np.stack([y, y]), **options), 1)


def in_a_long_stack(X, y, **options):
    return one_of(fastols.fit_batch(np.stack([X] * 66), np.stack([y] * 66), **options), 65)


def as_a_shared_window(X, y, weights, **options):
    X, y, weights = map(after_others, (X, y, weights))
    Y = np.column_stack([np.roll(y, step) for step in range(-1, 4)])
    fits = fastols.fit_rolling(X, Y, len(y) // 2, min_rows=1, weights=weights, **options)
    return one_of(fits, (-1, 1))


def as_sparse(X, y, **options):
    return fastols.fit(scipy.sparse.csr_array(X), y, **options)


@pytest.mark.parametrize(
    "solve",
    [
        as_a_group,
        as_a_window,
        as_a_shared_window,
        as_a_series,
        in_a_stack,
        in_a_long_stack,
        as_sparse,
    ],
)
@settings(max_examples=settings().max_examples // 3)
@given(problems(), st.booleans())
def test_many_and_sparse_fits(solve, problem, with_zeros):
    if with_zeros:
        problem.X = problem.X * (np.random.default_rng(0).random(problem.X.shape) < 0.6)
    options = {"weights": problem.weights, "intercept": problem.intercept}
    check(problem, lambda: solve(problem.X, problem.y, **options))


@given(
    st.integers(0, 2**32),
    st.sampled_from([30, 300, 3000]),
    st.integers(2, 6),
    st.floats(9, 12),
    st.sampled_from([0, 1e-6, 1]),
)
def test_beyond_the_promise_it_is_no_worse_than_qr(seed, n_rows, n_cols, log_condition, noise):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, n_rows, n_cols, 10**log_condition)
    y = X @ rng.standard_normal(n_cols) + noise * rng.standard_normal(n_rows)
    fit, exact = fastols.fit(X, y), exact_fit(X, y)
    q, r = np.linalg.qr(np.column_stack([np.ones(n_rows), X]))
    delivered = correct_digits(fit.params, exact)
    by_qr = correct_digits(scipy.linalg.solve_triangular(r, q.T @ y), exact)
    assert delivered >= min(by_qr, 18.5 - log_condition)  # beyond that, QR was lucky
    assert fit.digits <= delivered
