import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
from exact import correct_digits, exact_fit
from numpy.testing import assert_allclose, assert_array_equal
from samples import conditioned, ordinary
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from fastols import LinearRegression, Ridge


@parametrize_with_checks([LinearRegression(), LinearRegression(positive=True), Ridge()])
def test_conformance(estimator, check):
    check(estimator)


def test_feature_names_conform():
    check_dataframe_column_names_consistency("LinearRegression", LinearRegression())


@pytest.mark.parametrize("n_rows", [30, 3000, 100_000])
@pytest.mark.parametrize("target_shape", [(), (1,), (3,)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_agrees_with_the_original_on_ordinary_data(rng, n_rows, target_shape, fit_intercept):
    (X, y), weights = ordinary(rng, n_rows, 4, *target_shape), rng.random(n_rows)
    ours, theirs = (
        kind(fit_intercept=fit_intercept).fit(X, y, weights)
        for kind in (LinearRegression, sklearn.linear_model.LinearRegression)
    )
    for read in (
        lambda m: m.coef_,
        lambda m: m.intercept_,
        lambda m: m.predict(X),
        lambda m: m.score(X, y, weights),
    ):
        assert_allclose(read(ours), read(theirs), atol=1e-11, strict=True)
    assert (ours.rank_, ours.n_features_in_) == (theirs.rank_, theirs.n_features_in_)


def test_predict_follows_coefficients_set_by_hand():
    model = LinearRegression()
    with pytest.raises(NotFittedError):
        model.predict([[1, 2]])
    model.coef_, model.intercept_ = np.array([2.0, 3.0]), 1.0
    assert model.predict([[1, 2]]) == 9
    model.fit([[0, 0], [1, 0], [0, 1]], [0, 1, 1]).coef_[0] = 5
    assert model.predict([[1, 2]]) == 7


def test_errors_name_scikit_learns_arguments(rng):
    X, y = ordinary(rng, 20, 2)
    with pytest.raises(ValueError, match="`sample_weight` has the negative weight -1 at row 0"):
        LinearRegression().fit(X, y, -np.ones(20))
    with pytest.raises(ValueError, match="`X` has inf at row 0, column 1"):
        LinearRegression().fit(X, y).predict([[1, np.inf]])
    with pytest.raises(ValueError, match="`fit_intercept` must be True or False"):
        LinearRegression(fit_intercept="no").fit(X, y)


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("cut", [1, 40, 300])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_partial_fit_equals_one_fit(rng, first, cut, fit_intercept):
    X, y, weights = conditioned(rng, 700, 4, 1e7), rng.standard_normal(700), rng.uniform(1, 2, 700)
    X[:300] = rng.standard_normal((300, 4)) * 1e-7  # it starts well-conditioned
    model = getattr(LinearRegression(fit_intercept=fit_intercept), first)(
        X[:cut], y[:cut], weights[:cut]
    )
    for rows in np.array_split(np.arange(cut, 700), 3):
        model.predict(X[:1])
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[rows], y[rows], weights[rows])
    params = np.r_[model.intercept_, model.coef_][not fit_intercept :]
    assert correct_digits(params, exact_fit(X, y, weights, fit_intercept)) >= 10


def test_partial_fit_after_a_wide_fit(rng):
    X, y = ordinary(rng, 200, 100)
    model = LinearRegression().fit(X[:5], y[:5])
    assert_allclose(
        model.partial_fit(X[5:], y[5:]).coef_, LinearRegression().fit(X, y).coef_, atol=1e-11
    )
    X = rng.standard_normal((3, 5000))
    with pytest.raises(ValueError, match="`partial_fit` cannot continue this `fit`"):
        model.fit(X, y[:3]).partial_fit(X, y[:3])


def test_fit_forgets_earlier_batches_and_copies_do_not_share_them(rng):
    X, y = ordinary(rng, 50, 2)
    model = LinearRegression().partial_fit(X, -y).fit(X, y)
    copy.copy(model).partial_fit(X, -y)
    assert_allclose(model.partial_fit(X, y).coef_, LinearRegression().fit(X, y).coef_, rtol=1e-14)


def test_partial_fit_solves_only_when_read(rng, monkeypatch):
    from fastols._engine.penalties import estimate

    solves, solve = [], estimate.minimum_norm
    monkeypatch.setattr(
        estimate, "minimum_norm", lambda regression: solves.append(1) or solve(regression)
    )
    (X, y), model = ordinary(rng, 50, 2), LinearRegression()
    for _ in range(5):
        model.partial_fit(X, y)
    assert not solves
    model.predict(X), model.coef_, model.intercept_
    assert len(solves) == 1


@pytest.mark.parametrize("fault", ["NaN", "width", "names", "targets"])
def test_a_bad_batch_changes_nothing(rng, fault):
    X, y = ordinary(rng, 50, 2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = LinearRegression().fit(frame, y)
    before = pickle.dumps(model)
    batch = {
        "NaN": (frame * np.nan, y),
        "width": (frame[["a"]], y),
        "names": (frame[["b", "a"]], y),
        "targets": (frame, X),
    }[fault]
    with pytest.raises(ValueError, match=r"NaN|feature names should match|`y` has 2 column"):
        model.partial_fit(*batch)
    assert pickle.dumps(model) == before
    assert b"fastols._" not in before


def test_partial_fit_from_several_threads_loses_no_rows():
    model, x = LinearRegression(), np.array([[0.0], [1.0]])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda level: model.partial_fit(x, np.full(2, level)), range(2001)))
    assert_array_equal([model.intercept_, round(model.coef_[0], 20)], [1000, 0])


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_inside_meta_estimators(rng, name):
    (X, y), weights = ordinary(rng, 120, 5), rng.uniform(0, 2, 120)
    y[:9] += 50

    def outcomes(kind):
        yield RFE(kind(), n_features_to_select=2).fit(X, y).ranking_
        yield (
            sklearn.linear_model.RANSACRegressor(kind(), min_samples=9, random_state=0)
            .fit(X, y)
            .predict(X)
        )
        with sklearn.config_context(enable_metadata_routing=True):
            model = kind().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
            scorer = make_scorer(r2_score).set_score_request(sample_weight=True)
            pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
            search = GridSearchCV(
                pipeline,
                {f"{name.lower()}__fit_intercept": [True, False]},
                scoring=scorer,
                n_jobs=2,
            )
            yield search.fit(X, y, sample_weight=weights).cv_results_["mean_test_score"]

    ours = list(outcomes({"LinearRegression": LinearRegression, "Ridge": Ridge}[name]))
    for mine, theirs in zip(ours, list(outcomes(getattr(sklearn.linear_model, name))), strict=True):
        assert_allclose(mine, theirs)


def test_ransac_needs_no_options(rng):
    X, y = ordinary(rng, 60, 2)
    ours, theirs = (
        sklearn.linear_model.RANSACRegressor(model, random_state=0).fit(X, y)
        for model in (LinearRegression(), None)
    )
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("n_rows", [40, 4000])
def test_dependent_columns_stay_dependent_after_standardising(rng, n_rows):
    a, b = rng.normal([[1000], [2000]], 5, (2, n_rows))
    X, y = (
        StandardScaler().fit_transform(np.column_stack([a, b, a + b])),
        rng.standard_normal(n_rows),
    )
    assert_allclose(LinearRegression().fit(X, y).coef_, np.linalg.lstsq(X, y - y.mean(), 1e-6)[0])
