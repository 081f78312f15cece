"""Every estimator becomes a fitted original, which needs no fastols."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from samples import ordinary
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import fastols

MODELS = {
    "LinearRegression": {"fit_intercept": False},
    "Ridge": {"alpha": 3.0},
    "RidgeCV": {"alphas": [0.1, 30.0], "store_cv_results": True},
    "Lasso": {"alpha": 0.1},
    "LassoCV": {"alphas": 5},
    "ElasticNet": {"alpha": 0.1, "positive": True},
    "ElasticNetCV": {"alphas": 5, "l1_ratio": [0.5, 0.9]},
}


def fitted_names(model):
    return {name for name in vars(model) if name.endswith("_") and not name.startswith("_")}


@pytest.mark.parametrize("name", MODELS)
def test_the_original_has_the_fit_and_can_be_fitted_again(rng, name):
    X, y = ordinary(rng, 60, 3)
    X = pd.DataFrame(X, columns=["a", "b", "c"])
    ours = getattr(fastols, name)(**MODELS[name]).fit(X, y)
    saved = pickle.dumps(ours.to_sklearn())
    theirs = pickle.loads(saved)
    assert type(theirs) is getattr(sklearn.linear_model, name)
    assert b"fastols" not in saved
    assert theirs.get_params().items() >= MODELS[name].items()
    assert_allclose(theirs.predict(X), ours.predict(X), rtol=1e-12)
    again = clone(theirs).fit(X, y)
    assert fitted_names(theirs) == fitted_names(again)
    assert_allclose(again.coef_, theirs.coef_, atol=1e-2)  # its own default tolerance is loose


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_onnx_gives_the_same_predictions(rng, name, dtype):
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)  # it can lag scikit-learn
    runtime = pytest.importorskip("onnxruntime")
    X, y = (side.astype(dtype) for side in ordinary(rng, 60, 3))
    ours = getattr(fastols, name)(**MODELS[name]).fit(X, y)
    graph = skl2onnx.to_onnx(ours.to_sklearn(), X[:1]).SerializeToString()
    (found,) = runtime.InferenceSession(graph, providers=["CPUExecutionProvider"]).run(
        None, {"X": X}
    )
    assert_allclose(found.ravel(), ours.predict(X), atol=100 * np.finfo(dtype).eps * abs(y).max())


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso"])
def test_a_stream_is_solved_and_the_copy_is_its_own(rng, name):
    X, y = ordinary(rng, 60, 3, 2)
    ours = getattr(fastols, name)(**MODELS[name])
    with pytest.raises(NotFittedError):
        ours.to_sklearn()
    theirs = ours.partial_fit(X, y).to_sklearn()
    assert_allclose(theirs.predict(X), before := ours.predict(X), rtol=1e-12)
    theirs.coef_[:] = 0
    assert_array_equal(ours.predict(X), before)


def test_a_subclass_with_spent_splits_and_edited_coefficients(rng):
    class Mine(fastols.RidgeCV):
        pass

    X, y = ordinary(rng, 60, 3)
    ours = Mine(cv=KFold(3).split(X)).fit(X, y)
    ours.coef_ = np.zeros(3)
    theirs = ours.to_sklearn()
    assert type(theirs) is sklearn.linear_model.RidgeCV
    assert_array_equal(theirs.predict(X), ours.intercept_)
