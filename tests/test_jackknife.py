"""The cluster jackknife, `cov="CR3"`."""

import pickle

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from exact import digits
from formula_samples import SOURCES, assert_same_fit, sales
from numpy.testing import assert_allclose, assert_array_equal
from samples import conditioned, ordinary
from sandwich import exact_errors

import fastols
from fastols import DroppedColumnsWarning, fit, fit_formula


@pytest.mark.parametrize(("n_rows", "n_cols", "count"), [(40, 1, 2), (900, 19, 7), (3000, 9, 400)])
@pytest.mark.parametrize("intercept", [True, False])
def test_agrees_with_statsmodels(rng, n_rows, n_cols, count, intercept):
    (X, y), keys = ordinary(rng, n_rows, n_cols), rng.permutation(n_rows) % count
    ours = fit(X, y, intercept=intercept, cov="CR3", cluster=keys)
    model = sm.OLS(y, sm.add_constant(X) if intercept else X)
    theirs = model.fit(cov_type="cluster-crv3", cov_kwds={"groups": keys}, use_t=True)
    scale = np.outer(ours.bse, ours.bse)
    assert_allclose(ours.cov_params() / scale, theirs.cov_params() / scale, atol=1e-9)
    assert_allclose(ours.pvalues, theirs.pvalues, rtol=1e-6)
    assert (ours.cov_type, ours.n_clusters) == ("CR3", (count,))


@pytest.mark.parametrize(
    ("hardness", "least"),
    [("offset", 12), ("units", 12), ("collinear", 8), ("uneven noise", 7), ("one dominates", 8)],
)
def test_hard_data_against_exact_refits(rng, hardness, least):
    (X, y), keys, weights = ordinary(rng, 60, 2), np.arange(60) // 5, rng.integers(1, 5, 60)
    if hardness == "offset":
        X, y = X + 1.7e12, y + 1e9
    elif hardness == "units":
        X, y = X * [1e-170, 1e-150], y * 1e-200
    elif hardness == "collinear":
        X = conditioned(rng, 60, 2, 1e6)
    elif hardness == "uneven noise":
        X = np.arange(60) % 2
        y = rng.standard_normal(60) * np.where(X, 1, 1e-7)
    else:
        X[:5, 0] *= 1e3
    options = {"weights": weights, "cov": "CR3", "cluster": (keys,)}
    assert digits(fit(X, y, **options).bse, exact_errors(X, y, **options)) >= least


def test_clusters_of_one_row_give_hc3(rng):
    X, y = ordinary(rng, 50_000, 3)
    alone = fit(X, y, cov="CR3", cluster=rng.permutation(50_000))
    assert_allclose(alone.bse, fit(X, y, cov="HC3").bse * (1 - 1 / 50_000) ** 0.5, rtol=1e-11)


def test_a_term_that_needs_one_cluster_has_no_error_and_spoils_no_other(rng):
    (X, y), keys = ordinary(rng, 120, 2), np.arange(120) % 8
    result = fit(np.column_stack([X, keys == 0]), y, cov="CR3", cluster=keys)
    moves = [
        fit(np.column_stack([X, keys == 0] if key else [X])[keys != key], y[keys != key]).params[:3]
        - result.params[:3]
        for key in range(8)
    ]
    assert_allclose(result.bse, [*np.sqrt(np.square(moves).sum(axis=0) * 7 / 8), np.nan])
    assert np.isnan(result.fvalue)
    assert "without one of 1 cluster(s): x3" in result.summary()
    limits = result.predict_interval([[1, 2, 0], [1, 2, 1]], kind="confidence")
    assert np.isnan(limits[:, 0]).tolist() == [False, True]


def test_dummies_for_the_clusters_leave_the_slopes_their_errors(rng):
    (X, y), keys = ordinary(rng, 120, 2), np.arange(120) % 8
    result = fit(np.column_stack([X, keys[:, None] == np.arange(1, 8)]), y, cov="CR3", cluster=keys)
    within = [
        (v.reshape(15, 8, -1) - v.reshape(15, 8, -1).mean(0)).reshape(v.shape) for v in (X, y)
    ]
    wanted = fit(*within, intercept=False, cov="CR3", cluster=keys).bse
    assert_allclose(result.bse, [np.nan, *wanted, *[np.nan] * 7])


def test_frequencies_gaps_and_dependent_columns(rng):
    (X, y), keys, counts = ordinary(rng, 90, 2), np.arange(90) // 9, rng.integers(0, 4, 90)
    y[:9] = np.nan
    options = {"cov": "CR3", "missing": "drop"}
    with pytest.warns(DroppedColumnsWarning):
        once = fit(
            X[:, [0, 0, 1]], y, weights=counts, weight_kind="frequency", cluster=keys, **options
        )
    repeated = fit(X.repeat(counts, 0), y.repeat(counts), cluster=keys.repeat(counts), **options)
    assert_allclose(once.bse, np.insert(repeated.bse, 2, np.nan))
    assert once.n_clusters == (9,)


def test_several_targets_on_any_threads_and_in_partitions(rng):
    (X, y), keys = ordinary(rng, 150_000, 3, 3), rng.integers(0, 9000, 150_000)
    together = pickle.loads(pickle.dumps(fit(X, y, cov="CR3", cluster=keys)))
    assert_allclose(together.bse[2], fit(X, y[:, 2], cov="CR3", cluster=keys).bse)
    lazy_X, lazy_y, lazy_keys = (da.from_array(values, 40_000) for values in (X, y, keys))
    assert_allclose(fit(lazy_X, lazy_y, cov="CR3", cluster=lazy_keys).bse, together.bse)
    for n_threads in (1, 5):
        fastols.set_num_threads(n_threads)
        assert_array_equal(fit(X, y, cov="CR3", cluster=keys).bse, together.bse)


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_errors(tmp_path, source):
    options = {"weights": "w", "cov": "CR3", "cluster": "month"}
    got = fit_formula("y ~ x + shop", SOURCES[source](sales(), tmp_path), **options)
    assert_same_fit(got, fit_formula("y ~ x + shop", sales(), **options))


def test_intervals_cover_with_few_and_uneven_clusters(rng):
    keys, misses = np.arange(12).repeat(2 + np.arange(12) ** 2 // 3), np.zeros(2)
    for _ in range(500):
        x, y = rng.standard_normal((2, 12))[:, keys] + rng.standard_normal((2, len(keys)))
        misses += [fit(x, y, cov=cov, cluster=keys).pvalues[1] < 0.05 for cov in ("CR3", None)]
    assert 10 <= misses[0] <= 45 < misses[1]  # of 25 expected, and the usual errors miss more


@pytest.mark.parametrize(
    ("cluster", "message"),
    [(None, "needs `cluster`"), ([1] * 6, "at least 2"), (np.eye(6)[:, :2], "one way")],
)
def test_bad_clusters(rng, cluster, message):
    with pytest.raises(ValueError, match=message):
        fit(rng.random(6), rng.random(6), cov="CR3", cluster=cluster)


def test_with_effects_that_are_nested_in_the_clusters(rng):
    (X, y), unit = ordinary(rng, 120, 2), np.arange(120) % 24
    absorbed = fit(X, y, absorb=unit, cov="CR3", cluster=unit % 6)
    others = [unit % 6 != key for key in range(6)]
    moves = [fit(X[rows], y[rows], absorb=unit[rows]).coef - absorbed.coef for rows in others]
    assert_allclose(absorbed.bse**2, np.square(moves).sum(axis=0) * 6 / 5 * 119 / 117)
    with pytest.raises(ValueError, match="levels span several clusters"):
        fit(X, y, absorb=unit, cov="CR3", cluster=np.arange(120) // 20)
