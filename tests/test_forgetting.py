"""Standard errors when old rows decay, judged by how often intervals cover the truth."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastols

N_TRIALS = 4000  # coverage then has a standard error of 0.35%


def coverage(intervals, truth):
    return ((intervals[..., 0] <= truth) & (truth <= intervals[..., 1])).mean(axis=0)


@pytest.mark.parametrize(("halflife", "n_cols"), [(12, 1), (20, 1), (20, 4), (150, 2)])
@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_under_a_half_life_cover_95_percent(rng, halflife, n_cols, weighted):
    n_rows, size = 250, 250 * N_TRIALS
    X, weights = rng.standard_normal((size, n_cols)), rng.uniform(0.3, 3, size) ** weighted
    y = 1 + X.sum(axis=1) + 2 * rng.standard_normal(size) / np.sqrt(weights)
    fits = fastols.fit_rolling(
        X, y, halflife=halflife, groups=np.arange(size) // n_rows, weights=weights
    )
    last = slice(n_rows - 1, None, n_rows)
    assert_allclose(coverage(fits.conf_int()[last], 1), 0.95, atol=0.015)
    assert fits.scale[last].mean() == pytest.approx(4, rel=0.025)


def test_intervals_of_a_decaying_stream_cover_95_percent(rng):
    moments = fastols.Moments()
    x = np.array([-1.5, -0.2, 0.4, 2.0])
    for _ in range(100):  # each target is a trial
        moments.decay(0.87).update(x, 1 + x[:, None] + rng.standard_normal((4, N_TRIALS)))
    fit = moments.fit()
    assert_allclose(coverage(fit.conf_int(), 1), 0.95, atol=0.015)
    new = 1.5 + rng.standard_normal(N_TRIALS)
    assert coverage(fit.predict_interval([0.5])[0], new) == pytest.approx(0.95, abs=0.015)


def decayed(X, y, factor, **options):
    moments = fastols.Moments(weight_kind=options.pop("weight_kind", "precision"))
    for row in range(len(y)):
        moments.decay(factor).update(X[row], y[row], *(w[row] for w in options.values()))
    return moments


def test_the_effective_rows_set_the_degrees_of_freedom(rng, tmp_path):
    X, y, factors = rng.random((50, 2)), rng.random(50), 0.9 ** np.arange(50)
    moments = decayed(X, y, 0.9)
    moments.save(tmp_path / "model")
    for fit in (
        moments.fit(),
        pickle.loads(pickle.dumps(moments.fit())),
        fastols.Moments.load(tmp_path / "model").fit(),
        fastols.Moments().merge(moments).fit(columns=[0, 1]),
    ):
        assert fit.nobs == pytest.approx(factors.sum())
        assert fit.df_resid == pytest.approx(factors.sum() ** 2 / (factors**2).sum() - 3)


@pytest.mark.parametrize("factor", [0.5, 1e-40])
def test_decay_of_all_rows_alike_changes_no_inference(rng, factor):
    X, y = rng.random((50, 2)), rng.random(50)
    plain, faded = fastols.fit(X, y), fastols.Moments().update(X, y).decay(factor).fit()
    for name in ("bse", "df_resid", "sigma", "rsquared_adj", "fvalue", "f_pvalue", "pvalues"):
        assert_allclose(getattr(faded, name), getattr(plain, name), rtol=1e-12)


def test_decaying_frequencies_are_repeated_rows(rng):
    X, y, counts = rng.random((40, 2)), rng.random(40), rng.integers(1, 9, 40)
    repeated = fastols.Moments()
    for row, count in enumerate(counts):
        repeated.decay(0.9).update(X[[row] * count], y[[row] * count])
    options = {"weights": counts, "weight_kind": "frequency"}
    rolled = fastols.fit_rolling(X, y, halflife=np.log(0.5) / np.log(0.9), **options)
    assert_allclose(decayed(X, y, 0.9, **options).fit().bse, repeated.fit().bse, rtol=1e-10)
    assert_allclose(rolled.bse[-1], repeated.fit().bse, rtol=1e-10)


def test_with_no_degrees_of_freedom_left_errors_are_nan(rng):
    X, y = rng.random((50, 3)), rng.random(50)
    stream, rolled = decayed(X, y, 0.5).fit(), fastols.fit_rolling(X, y, halflife=1)
    assert stream.df_resid == rolled.df_resid[-1] == 0
    assert np.isnan([stream.bse, rolled.bse[-1], stream.pvalues]).all()
    assert_allclose(stream.params, rolled.params[-1], rtol=1e-10)


def test_pickles_of_version_1_give_what_they_gave():
    path = Path(__file__).parent / "data" / "decay-and-noise-version-1.pickle"
    saved = pickle.loads(path.read_bytes())
    (moments, errors), (fits, each), (noisy, params) = map(saved.get, ["moments", "fits", "noisy"])
    assert_allclose(moments.fit().bse, errors, rtol=1e-14)
    assert_allclose(fits.bse[8:], each[8:], rtol=1e-14)
    assert_allclose(noisy.params, params, rtol=1e-14)
    assert saved["single"].coef_.dtype == np.float32
