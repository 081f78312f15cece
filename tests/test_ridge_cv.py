"""`RidgeCV` beside its original, and beside exact arithmetic."""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.linear_model as original
from exact import digits
from exact_ridge import exact_errors, exact_ridge
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import since_sklearn_1_9
from scipy import sparse
from sklearn import datasets
from sklearn import model_selection as splitters
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_folds import SOURCES

import fastols
from fastols import Ridge, RidgeCV

ALPHAS = np.array([30.0, 0.01, 3.0, 1000.0, 0.3, 3.0, 100.0])
FITTED = "alpha_", "best_score_", "coef_", "intercept_", "cv_results_", "n_features_in_"


def noisy(rng, n_rows, n_cols, *target_shape):
    X = rng.standard_normal((n_rows, n_cols)) + 1
    y = X @ rng.standard_normal((n_cols, *target_shape)) / n_cols**0.5
    return X, y + rng.standard_normal(y.shape) * rng.uniform(0.1, 3, target_shape)


def assert_alike(ours, theirs, tolerance=1e-8):
    ours = pickle.loads(pickle.dumps(ours))
    for name in FITTED:
        assert hasattr(ours, name) == hasattr(theirs, name), name
        found, wanted = getattr(ours, name, 0), getattr(theirs, name, 0)
        assert_allclose(found, wanted, tolerance, tolerance, err_msg=name, strict=True)


def assert_agrees(X, y, weights=None, **options):
    ours, theirs = (kind(ALPHAS, **options) for kind in (RidgeCV, original.RidgeCV))
    assert_alike(ours.fit(X, y, weights), theirs.fit(X, y, weights))


@parametrize_with_checks([RidgeCV(), RidgeCV(cv=3)])
def test_conformance(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(40, 4), (700, 70), (25, 24), (12, 150), (300, 280)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("target_shape", "options"),
    [
        ((), {}),
        ((1,), {"alpha_per_target": True}),
        ((3,), {"alpha_per_target": True}),
        ((3,), {"scoring": "neg_mean_absolute_error"}),
        ((2,), {"scoring": "r2", "alpha_per_target": True}),
    ],
)
def test_leaving_one_out_agrees_with_the_original(rng, shape, fit_intercept, target_shape, options):
    (X, y), weights = noisy(rng, *shape, *target_shape), rng.uniform(0.5, 2, shape[0])
    assert_agrees(X, y, weights, fit_intercept=fit_intercept, store_cv_results=True, **options)


def penalising_size(estimator, X, y, sample_weight):
    assert isinstance(X, pd.DataFrame)
    return estimator.score(X, y, sample_weight) - 0.1 * np.abs(estimator.coef_).sum()


@pytest.mark.parametrize("shape", [(150, 4), (15, 150)])
@pytest.mark.parametrize(
    "options",
    [
        {"cv": 3},
        {"cv": 3, "fit_intercept": False, "scoring": "explained_variance"},
        {"cv": splitters.TimeSeriesSplit(2), "scoring": "neg_root_mean_squared_error"},
        {"cv": splitters.ShuffleSplit(2, random_state=0), "scoring": "neg_mean_squared_error"},
        {"cv": 2, "scoring": "neg_median_absolute_error"},
        {"cv": 2, "scoring": penalising_size},
    ],
)
def test_folds_agree_with_the_original(rng, shape, options):
    X, y = noisy(rng, *shape, 2)
    assert_agrees(pd.DataFrame(X).add_prefix("x"), y, rng.uniform(0.5, 2, len(X)), **options)


@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize("load", [datasets.load_diabetes, datasets.load_digits, datasets.load_wine])
def test_the_same_alpha_as_the_original_on_public_data(load, cv):
    assert_agrees(*load(return_X_y=True), cv=cv)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_every_source_gives_the_same_search(rng, source, cv, scoring):
    (X, y), weights = noisy(rng, 300, 4), rng.integers(0, 3, 300)
    X[:, 3], weights[250] = np.arange(300) == 250, 1  # which pins a row
    model = RidgeCV([1e-7, 1, 10], cv=cv, scoring=scoring, store_cv_results=cv is None)
    found = sklearn.clone(model).fit(SOURCES[source](X), y, weights)
    assert_alike(found, model.fit(X, y, weights), 1e-10)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("shape", [(3000, 130), (40, 900)])
def test_a_very_sparse_x_gives_the_dense_search(rng, shape, cv):
    X = sparse.random_array(shape, density=0.02, rng=rng)
    y, weights = X @ rng.standard_normal((shape[1], 2)), rng.uniform(1, 2, shape[0])
    model = RidgeCV([1e-7, 0.1, 10], cv=cv, store_cv_results=cv is None)
    found = sklearn.clone(model).fit(X, y := y + rng.standard_normal(y.shape), weights)
    assert_alike(found, model.fit(X.toarray(), y, weights), 1e-9)


def hard(rng, kind, n_rows, n_cols):
    X, y = noisy(rng, n_rows, n_cols)
    if kind == "offsets":
        X, y = X + 1e9, y + 1e4
    elif kind == "units":
        X = (X + 1e3) * 10.0 ** rng.integers(-8, 9, n_cols)
    elif kind == "dependent":
        X = np.rint(8 * X)
        X[:, 1], X[1] = X[:, 0] - X[:, 2], X[0]
    elif kind == "pinned":
        X[:, :2] = np.eye(n_rows, 2)
        X[2, 2] = 1e7
    return X, y


@pytest.mark.parametrize("shape", [(90, 4), (7, 5), (5, 12)])
@pytest.mark.parametrize("kind", ["offsets", "units", "dependent", "pinned"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("lightest", [0, 0.01])
def test_each_rows_error_keeps_ten_digits(rng, shape, kind, intercept, lightest):
    (X, y), weights = hard(rng, kind, *shape), rng.uniform(0.5, 2, shape[0])
    weights[3], alphas = lightest, [1e-9, 1e-3, 1.0, 1e8]
    options = {"fit_intercept": intercept, "scoring": "r2", "store_cv_results": True}
    model = RidgeCV(alphas, **options).fit(X, y, weights)
    for alpha, predictions in zip(alphas, model.cv_results_.T, strict=True):
        errors = exact_errors(X, y, alpha, weights, intercept, range(5))
        wanted = [Fraction(value) - error for value, error in zip(y, errors, strict=False)]
        assert digits(predictions[:5], wanted, [max(abs(e), 1) for e in errors]) >= 10, alpha
    exact = exact_ridge(X, y, model.alpha_, weights, intercept)
    assert digits(model.coef_, exact.coef, exact.tolerances) >= 10


@pytest.mark.parametrize("shape", [(900, 60), (900, 140), (140, 600)])
@pytest.mark.parametrize("kind", ["plain", "offsets", "units", "dependent"])
def test_many_alphas_at_once_give_the_errors_of_each_alone(rng, shape, kind):
    (X, y), alphas = hard(rng, kind, *shape), np.logspace(-4, 12, 25)
    together = RidgeCV(alphas, store_cv_results=True).fit(X, y).cv_results_
    for alpha, squares in zip(alphas[::4], together.T[::4], strict=True):
        alone = RidgeCV([alpha], store_cv_results=True).fit(X, y).cv_results_[:, 0]
        assert_allclose(squares**0.5, alone**0.5, 0, 1e-10 * alone.mean() ** 0.5)


@pytest.mark.parametrize("kind", ["offsets", "units", "dependent", "pinned"])
@pytest.mark.parametrize("alpha", [1e-9, 5.0])
def test_a_folds_score_keeps_ten_digits(rng, kind, alpha):
    X, y = hard(rng, kind, 300, 4)
    errors = (
        exact_ridge(X[train], y[train], alpha).errors(X[test], y[test])
        for train, test in splitters.KFold(3).split(X)
    )
    model = RidgeCV([alpha], cv=3, scoring="neg_mean_squared_error").fit(X, y)
    assert digits(model.best_score_, [-sum((e**2).sum() for e in errors) / 300]) >= 10


@pytest.mark.parametrize("shape", [(90, 4), (6, 70)])
@pytest.mark.parametrize("cv", [None, 2])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-100, 1e-200), (1e100, 1e200)])
def test_extreme_units_choose_the_same_alpha(rng, shape, cv, x_unit, y_unit):
    X, y = noisy(rng, *shape)
    plain = RidgeCV(ALPHAS, cv=cv).fit(X, y)
    scaled = RidgeCV(ALPHAS * x_unit**2, cv=cv).fit(X * x_unit, y * y_unit)
    assert scaled.alpha_ == plain.alpha_ * x_unit**2
    assert_allclose(scaled.coef_ * x_unit / y_unit, plain.coef_, 1e-9)


@pytest.mark.parametrize(
    ("shape", "cv"), [((40_000, 30), None), ((40_000, 80), 4), ((90, 9000), None)]
)
def test_the_bits_do_not_depend_on_the_threads(rng, shape, cv):
    (X, y), found = noisy(rng, *shape), []
    for n_threads in 1, 3:
        fastols.set_num_threads(n_threads)
        model = RidgeCV(ALPHAS, cv=cv).fit(X, y)
        found.append([model.best_score_, *model.coef_])
    assert_array_equal(*found)
    assert_allclose(model.coef_, Ridge(model.alpha_).fit(X, y).coef_, atol=1e-12)


@since_sklearn_1_9("gives float64")
def test_float32_gives_float32(rng):
    X, y = (side.astype(np.float32) for side in noisy(rng, 80, 5))
    models = (kind(ALPHAS, store_cv_results=True) for kind in (RidgeCV, original.RidgeCV))
    assert_alike(*(model.fit(X, y) for model in models), 1e-5)


@since_sklearn_1_9("scores otherwise with weights")
def test_groups_and_weights_are_routed(rng):
    (X, y), weights, groups = noisy(rng, 60, 3), rng.uniform(1, 9, 60), np.arange(60) // 7
    by_groups = RidgeCV(ALPHAS, cv=splitters.GroupKFold(3))
    without_routing = sklearn.clone(by_groups).fit(X, y, weights, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        for request in None, True, False:
            scoring = make_scorer(mean_absolute_error, greater_is_better=False)
            scoring = None if request is None else scoring.set_score_request(sample_weight=request)
            theirs = original.RidgeCV(**by_groups.set_params(scoring=scoring).get_params(False))
            theirs.fit(X, y, weights, groups=groups)
            assert_alike(by_groups.fit(X, y, weights, groups=groups), theirs)
            if request is None:
                assert_alike(without_routing, theirs)


@pytest.mark.parametrize("options", [{"cv": 20}, {"scoring": lambda *_: np.nan}])
def test_undefined_scores_are_reported(rng, options):
    with pytest.warns(UserWarning, match="score of every alpha is NaN"):
        assert np.isnan(RidgeCV(**options).fit(*noisy(rng, 20, 2)).best_score_)


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV"])
def test_groups_that_the_folds_ignore_are_reported(rng, name):
    with pytest.warns(UserWarning, match="groups parameter is ignored by KFold"):
        getattr(fastols, name)(cv=5).fit(*noisy(rng, 20, 2), groups=np.arange(20) % 5)


def test_a_scorer_that_takes_no_weights_says_so(rng):
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        RidgeCV(scoring="neg_max_error").fit(*noisy(rng, 20, 2), np.arange(20))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": []}, "`alphas` is empty"),
        ({"alphas": [1, 0]}, r"alphas\[1\] == 0, must be > 0"),
        ({"alphas": [1, -1], "cv": 2}, r"alphas\[1\] == -1, must be >= 0"),
        ({"alphas": [1, np.nan]}, r"`alphas\[1\]` must be a finite number"),
        ({"alphas": np.inf}, "`alphas` must be a finite number"),
        ({"cv": 2, "store_cv_results": True}, "incompatible"),
        ({"gcv_mode": "qr"}, "`gcv_mode` must be"),
        ({"scoring": ["r2"]}, "`scoring` must be a name"),
    ],
)
def test_bad_options_are_refused_and_leave_the_model_alone(rng, options, message):
    model = RidgeCV().fit(*(data := noisy(rng, 20, 2)))
    before = model.coef_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(*data)
    assert model.coef_ is before


@pytest.mark.parametrize("shape", [(90, 4), (6, 170)])
@pytest.mark.parametrize("cv", [None, 2])
def test_bad_values_are_named(rng, shape, cv):
    X, y = noisy(rng, *shape)
    with pytest.raises(ValueError, match="`sample_weight` is zero for every"):
        RidgeCV(cv=cv).fit(X, y, 0)
    X[5, 2] = np.inf
    with pytest.raises(ValueError, match="`X` has inf at row 5, column 2"):
        RidgeCV(cv=cv).fit(X, y)


@pytest.mark.parametrize("cv", [None, 5, splitters.KFold(5, shuffle=True, random_state=0)])
def test_a_tall_x_is_neither_copied_nor_changed(rng, cv):
    X, y = noisy(rng, 100_000, 60)
    X.flags.writeable = y.flags.writeable = False
    fastols.set_num_threads(2)
    (model := RidgeCV(ALPHAS, cv=cv)).fit(X, y)  # which loads the kernels
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 5


@given(st.integers(0, 2**32), st.integers(3, 40), st.integers(1, 45), st.booleans())
@settings(max_examples=40)
def test_leaving_one_out_is_a_fold_for_each_row(seed, n_rows, n_cols, intercept):
    rng = np.random.default_rng(seed)
    X, y = noisy(rng, n_rows, n_cols)
    X = np.where(rng.random(n_cols) < 0.3, X > 2, X) * 10.0 ** rng.integers(-3, 4, n_cols)
    options = {"fit_intercept": intercept, "scoring": "neg_mean_squared_error"}
    model = RidgeCV(10.0 ** rng.uniform(-6, 4, 8), **options).fit(X, y)
    by_folds = sklearn.clone(model).set_params(cv=n_rows).fit(X, y)
    assert_allclose(by_folds.best_score_, model.best_score_, 1e-9)
