"""The summaries of training and test sets are those of their rows, for any splitter and source."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from exact import correct_digits, exact_fit
from numpy.testing import assert_allclose, assert_array_equal
from samples import conditioned
from scipy import sparse
from sklearn import model_selection as splitters

import fastols
from fastols._compat.sklearn.splits import Folds, Sample
from fastols._engine.driver import regress_summary
from fastols._engine.moments.linear_maps import plain_gram
from fastols._engine.penalties.residuals import centred_on, residuals_on

N = 300
BOOTSTRAP = np.random.default_rng(1).integers(0, N, (3, 2, N))
SPLITTERS = {
    "int": 7,
    "shuffled": splitters.KFold(4, shuffle=True, random_state=0),
    "repeated": splitters.RepeatedKFold(n_splits=5, n_repeats=3, random_state=0),
    "groups": splitters.GroupKFold(3),
    "time": splitters.TimeSeriesSplit(4, gap=5, max_train_size=100),
    "random": splitters.ShuffleSplit(6, train_size=0.5, test_size=0.2, random_state=0),
    "one out": splitters.LeaveOneOut(),
    "repeats": list(BOOTSTRAP),
    "masks": [(np.arange(N) % 3 > 0, [-1, 4]), (slice(50), range(40, 90))],
}
SOURCES = {
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "pandas": pd.DataFrame,
    "chunks": lambda X: pl.concat([pl.DataFrame(X[:99]), pl.DataFrame(X[99:])], rechunk=False),
    "sparse": sparse.csc_array,
    "dask": lambda X: da.from_array(X, chunks=(len(X) // 3 + 1, 2)),
    "dask frame": lambda X: dd.from_pandas(pd.DataFrame(X), npartitions=3),
}


def assert_folds_hold_their_rows(X, y, weights, cv, source=np.asarray):
    params = {"groups": np.arange(len(y)) % 11} if cv is SPLITTERS["groups"] else {}
    folds = Folds(Sample(source(X), y, weights), cv, params, True)
    assert_allclose(plain_gram(folds.whole), (X.T * weights) @ X, rtol=1e-12)
    for fold, split in zip(folds, splitters.check_cv(cv).split(X, y, **params), strict=True):
        train, test = (np.arange(len(y))[index] for index in split)
        assert_array_equal(fold.train_index, np.sort(train))
        assert_array_equal(fold.test_index, test)
        assert_allclose(plain_gram(fold.train), (X[train].T * weights[train]) @ X[train], 1e-12)
        params = regress_summary(summary := fold.train, True).params
        found = residuals_on(fold.test, centred_on(summary, params, True))
        errors = y[test] - X[test] @ params[0, 1:] - params[0, 0]
        assert_allclose(np.ldexp(found.sse, 2 * found.exponent), weights[test] @ errors**2, 1e-9)


def problem(rng, n_rows):
    return rng.uniform(1, 2, (n_rows, 4)), rng.standard_normal(n_rows), rng.uniform(1, 2, n_rows)


@pytest.mark.parametrize("cv", SPLITTERS)
def test_any_splitter(rng, cv):
    assert_folds_hold_their_rows(*problem(rng, N), SPLITTERS[cv])


@pytest.mark.parametrize("cv", ["int", "shuffled"])
@pytest.mark.parametrize("source", SOURCES)
def test_any_source(rng, source, cv):
    assert_folds_hold_their_rows(*problem(rng, N), SPLITTERS[cv], SOURCES[source])


def test_long_scattered_folds_have_the_same_bits_on_any_threads(rng):
    X, y, weights = problem(rng, 400_000)
    assert_folds_hold_their_rows(X, y, weights, SPLITTERS["shuffled"])
    found = []
    for n_threads in 1, 3:
        fastols.set_num_threads(n_threads)
        found.append(Folds(Sample(X, y, weights), SPLITTERS["shuffled"], {}, True).whole.data)
    assert_array_equal(*found)


def test_a_training_set_keeps_ten_digits_though_only_it_is_ill_conditioned(rng):
    X = np.vstack([conditioned(rng, 200, 4, 1e7), rng.standard_normal((200, 4))]) + 100
    y = rng.standard_normal(400)
    last = list(Folds(Sample(X, y, None), 2, {}, True))[-1]
    params = regress_summary(last.train, True).params[0]
    assert correct_digits(params, exact_fit(X[:200], y[:200])) >= 10


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([([], [1])], "training set of split 0 must be a list of one row or more"),
        ([([0], [1]), ([0], [])], "test set of split 1 must be a list of one row or more"),
        ([([0], [N])], "test set of split 0 is no index of 300 rows"),
        ([([0.5], [1])], "training set of split 0 is no index"),
        ([], "`cv` gave no splits"),
        ([([0, 1], [7, 8])], "zero for every training row of split 0"),
        ([([7, 8], [0, 1])], "zero for every test row of split 0"),
        (N + 1, "greater than the number of samples"),
    ],
)
def test_empty_and_unsound_splits_are_refused(rng, cv, message):
    X, y, weights = problem(rng, N)
    weights[:2] = 0
    with pytest.raises(ValueError, match=message):
        [(fold.train, fold.test) for fold in Folds(Sample(X, y, weights), cv, {}, True)]


@pytest.mark.parametrize("source", ["columns", "sparse"])
def test_a_bad_value_is_named_by_its_row_in_the_whole(rng, source):
    X, y, weights = problem(rng, N)
    X[250, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN.* row 250"):
        _ = Folds(Sample(SOURCES[source](X), y, weights), 3, {}, True).whole
