import contextlib
import pickle
import tracemalloc
from unittest import mock

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import sklearn
from exact_net import assert_is_exact
from numpy.testing import assert_allclose, assert_array_equal
from routes import SOURCES
from samples import LAYOUTS, conditioned, ordinary, since_sklearn_1_9, substituting_always
from sklearn import linear_model
from sklearn.datasets import load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import (
    GroupKFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastols
from fastols import ElasticNet, ElasticNetCV, Lasso, LassoCV
from fastols._engine.penalties import working_set

TIGHT = {"tol": 1e-13, "max_iter": 1_000_000}


@contextlib.contextmanager
def by_columns(always_exact=working_set._ALWAYS_EXACT):
    """Send even a narrow X the way of wide ones, with a working set that starts small."""
    with (
        mock.patch.object(working_set, "_is_flat", return_value=True),
        mock.patch.multiple(working_set, _FEWEST_ADDED=2, _ALWAYS_EXACT=always_exact),
    ):
        yield


WAYS = {
    "summary": contextlib.nullcontext,
    "substitutes": substituting_always,
    "columns": by_columns,
}


@pytest.fixture(params=["summary", "columns"])
def way(request):
    with WAYS[request.param]():
        yield


def largest_alpha(X, y):
    return np.abs(X.T @ (y - y.mean())).max() / len(y)


def sparse_problem(rng, n_rows, n_cols, per_row):
    places = np.arange(n_rows).repeat(per_row), rng.integers(n_cols, size=n_rows * per_row)
    X = scipy.sparse.csr_array((rng.standard_normal(n_rows * per_row), places), (n_rows, n_cols))
    coef = rng.standard_normal(n_cols) * (rng.random(n_cols) < 0.1)
    return X, X @ coef + rng.standard_normal(n_rows)


def assert_meets_conditions(model, X, y):
    """A float64 check, for well-scaled problems too large for fractions."""
    coef, l1 = model.coef_, model.alpha * model.l1_ratio
    slope = X.T @ (y - model.predict(X)) / len(y) - (model.alpha - l1) * coef
    excess = np.where(coef, np.abs(slope - l1 * np.sign(coef)), np.abs(slope) - l1)
    assert (excess <= 1e-10 * y.std() * np.sqrt((X * X).mean(axis=0))).all()


@parametrize_with_checks([Lasso(), ElasticNet(), LassoCV(), ElasticNetCV()])
def test_conformance(estimator, check):
    check(estimator)


def hard_problem(rng):
    n_rows, n_cols = rng.choice([5, 30, 400]), rng.integers(2, 10)
    condition = 10 ** rng.uniform(0, 8.5)
    X = conditioned(rng, max(n_rows, n_cols + 1), n_cols, condition)[:n_rows]
    y = X @ rng.standard_normal(n_cols) + rng.choice([0, 1e-6, 1]) * rng.standard_normal(n_rows)
    if rng.random() < 0.5:
        X = X * 10 ** rng.uniform(-6, 6, n_cols)
    intercept = rng.random() < 0.7
    if rng.random() < 0.5:
        offset = 1e9 if intercept else 1e3
        X, y = X + X.std(axis=0) * offset / condition, y + 1e3
    extras = X[:, 0], -X[:, 1], np.full(n_rows, 3.0), np.zeros(n_rows), 2 * X[:, 0]
    X = rng.permutation(np.column_stack([X, *(x for x in extras if rng.random() < 0.3)]), axis=1)
    weights = rng.integers(0, 4, n_rows) + (np.arange(n_rows) < 2) if rng.random() < 0.4 else None
    options = {"fit_intercept": intercept, "positive": rng.random() < 0.2}
    alpha = np.median(np.abs(X.T @ (y - y.mean()))) / n_rows * 10 ** rng.uniform(-9, 0) + 1e-12
    return X, y, weights, ElasticNet(alpha, l1_ratio=rng.choice([1, 1, 0.5, 0]), **options)


@pytest.mark.parametrize("seed", [*range(50), 471, 883, 911, 1357])
def test_hard_problems_get_one_exact_solution_by_every_way(seed):
    X, y, weights, model = hard_problem(np.random.default_rng(seed))
    supports = []
    for way in WAYS.values():
        with way():
            assert_is_exact(model.fit(X, y, weights), X, y, weights)
        supports.append(tuple(model.coef_ != 0))
    assert len(set(supports)) == 1 or model.l1_ratio < 1


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_a_wide_fit_is_exact(rng, l1_ratio, positive):
    X = rng.standard_normal((12, 210)) * 10 ** rng.uniform(-1, 1, 210) + 1e8
    y, weights = rng.standard_normal(12), rng.integers(1, 4, 12)
    model = ElasticNet(0.01, l1_ratio=l1_ratio, positive=positive).fit(X, y, weights)
    assert_is_exact(model, X, y, weights)


@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_extreme_units_only_rescale_the_solution(rng, unit):
    X, y = ordinary(rng, 100, 4)
    assert_allclose(Lasso(0.1 * unit).fit(X * unit, y).coef_ * unit, Lasso(0.1).fit(X, y).coef_)


def test_a_wide_fit_refuses_units_that_it_cannot_square(rng):
    X, y = ordinary(rng, 10, 300)
    for unit in (1e-170, 1e170):
        with pytest.raises(ValueError, match="Rescale them"):
            Lasso(0.1 * unit).fit(X * unit, y)


@pytest.mark.parametrize("start", [None, [0, 0, 5, -5]])
def test_the_first_of_several_copies_takes_the_coefficient(rng, way, start):
    X, y = ordinary(rng, 100, 2)
    model = Lasso(0.01, warm_start=True)
    model.coef_ = start
    model.fit(np.column_stack([X, X[:, 0], -X[:, 1]]), y)
    assert_allclose(model.coef_, [*Lasso(0.01).fit(X, y).coef_, 0, 0], rtol=1e-11)


def test_descent_alone_also_prefers_the_first_copy(rng):
    X, y = ordinary(rng, 100, 2)
    model = Lasso(0.01, warm_start=True)
    model.coef_ = np.r_[0, 0, Lasso(0.01).fit(X, y).coef_ * [1, -1]]
    with by_columns(always_exact=0):
        model.fit(np.column_stack([X, X[:, 0], -X[:, 1]]), y)
    assert_allclose(model.coef_, [*Lasso(0.01).fit(X, y).coef_, 0, 0], rtol=1e-10)


def test_tied_dummies_get_one_solution_from_any_start(rng, way):
    levels = rng.integers(4, size=200)
    X, y = np.eye(4)[levels], 3.0 * levels + rng.standard_normal(200)
    model = Lasso(0.01, warm_start=True)
    for _ in range(5):
        model.coef_ = 5 * rng.standard_normal(4)
        # Either middle level could be the base. Level 2 leaves the weight on earlier columns.
        assert_array_equal(np.sign(model.fit(X, y).coef_), [-1, -1, 0, 1])
        assert_is_exact(model, X, y)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("kind", [Lasso, ElasticNetCV])
def test_every_source_gives_one_fit(rng, way, source, kind):
    X, y = ordinary(rng, 90, 4)
    X, weights = np.column_stack([X, X[:, 0]]).astype(np.float32).astype(float), rng.random(90)
    model = Lasso(0.05) if kind is Lasso else kind(alphas=4, cv=2)
    wanted = model.fit(X, y, weights).coef_
    given = zip([X, y, weights], "xyw", strict=True)
    model.fit(*(SOURCES[source](np.ma.array(v), name, np.asarray) for v, name in given))
    assert_allclose(model.coef_, wanted, rtol=1e-10)


@pytest.mark.parametrize("layout", ["Fortran", "every other cell", "swapped bytes"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_layouts_and_dtypes_give_one_fit(rng, way, layout, dtype):
    X, y = rng.integers(-9, 9, (70, 4)), rng.standard_normal(70)
    model = Lasso(0.05).fit(LAYOUTS[layout](X.astype(dtype)), y)
    assert model.coef_.dtype == ("f4" if dtype == "f4" else "f8")
    assert_allclose(model.coef_, Lasso(0.05).fit(X, y).coef_.astype(model.coef_.dtype), rtol=1e-11)


@pytest.mark.parametrize("shape", [(30_000, 12), (60, 6000)])
def test_bits_do_not_depend_on_threads(rng, shape):
    (X, y), found = ordinary(rng, *shape), []
    for n_threads in (1, 3):
        fastols.set_num_threads(n_threads)
        model = LassoCV(alphas=5, eps=0.05, cv=3).fit(X, y)
        found.append(np.r_[model.coef_, model.intercept_, model.mse_path_.ravel()])
    assert_array_equal(*found)


@pytest.mark.parametrize("l1_ratio", [1, 0.2, 0])
def test_large_sparse_models_meet_their_conditions(rng, l1_ratio):
    X, y = sparse_problem(rng, 1500, 3000, 8)
    model = ElasticNet(0.01 * largest_alpha(X, y), l1_ratio=l1_ratio).fit(X, y)
    assert np.count_nonzero(model.coef_) > 2 * working_set._ALWAYS_EXACT
    assert_meets_conditions(model, X, y)


def test_tol_lets_a_sparse_fit_stop_within_that_gap(rng):
    X, y = sparse_problem(rng, 1500, 3000, 8)
    exact, loose = (Lasso(0.01 * largest_alpha(X, y), tol=tol).fit(X, y) for tol in (None, 1e-3))

    def objective(model):
        return np.mean((y - model.predict(X)) ** 2) / 2 + model.alpha * np.abs(model.coef_).sum()

    assert loose.n_iter_ < exact.n_iter_
    assert 0 < objective(loose) - objective(exact) <= loose.dual_gap_ <= 1e-3 * y.var()


@pytest.mark.parametrize("kind", [Lasso, LassoCV])
def test_a_solve_that_stops_short_warns(rng, way, kind):
    X, y = ordinary(rng, 40, 100)
    model = Lasso(1e-3, max_iter=1) if kind is Lasso else LassoCV(alphas=[1e-3], max_iter=1)
    with pytest.warns(ConvergenceWarning, match="`max_iter` is 1"):
        model.fit(X, y)
    assert model.n_iter_ == 1
    assert model.dual_gap_ > 1e-6


@pytest.mark.parametrize("target_shape", [(), (1,), (3,)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_attributes_are_the_originals(rng, way, target_shape, fit_intercept):
    (X, y), weights = ordinary(rng, 50, 6, *target_shape), rng.random(50)
    ours = ElasticNet(0.3, fit_intercept=fit_intercept).fit(X, y, weights)
    theirs = linear_model.ElasticNet(0.3, fit_intercept=fit_intercept, **TIGHT).fit(X, y, weights)
    for read in (
        lambda m: m.coef_,
        lambda m: m.intercept_,
        lambda m: m.dual_gap_,
        lambda m: m.sparse_coef_.toarray(),
        lambda m: m.predict(X),
    ):
        assert_allclose(read(ours), read(theirs), atol=1e-9, strict=True)
        assert_allclose(read(ours.to_sklearn()), read(theirs), atol=1e-9, strict=True)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)


def test_the_ends_of_the_penalty_are_least_squares_and_ridge(rng, way):
    X, y = ordinary(rng, 30, 3)
    X = np.column_stack([X, X[:, 0]])
    plain = fastols.LinearRegression().fit(X, y).coef_
    assert_array_equal(Lasso(0).fit(X, y).coef_, plain)
    assert_allclose(Lasso(0).partial_fit(X, y).coef_, plain)
    assert_allclose(LassoCV(alphas=[0, 100]).fit(X, y).coef_, plain)
    ridge = fastols.Ridge(0.1 * len(y)).fit(X, y).coef_
    assert_allclose(ElasticNet(0.1, l1_ratio=0).fit(X, y).coef_, ridge, rtol=1e-10)


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_partial_fit_equals_one_fit(rng, way, first, form):
    X, y, weights = conditioned(rng, 300, 5, 1e6), rng.standard_normal(300), rng.uniform(1, 9, 300)
    batch = X[:100].copy(), y[:100].copy(), weights[:100].copy()
    model = getattr(Lasso(1e-7), first)(form(batch[0]), *batch[1:])
    for array in batch:
        array[:] = 1  # as a caller who reuses buffers would
    model = pickle.loads(
        pickle.dumps(model.partial_fit(form(X[100:200]), y[100:200], weights[100:200]))
    )
    assert_is_exact(model.partial_fit(X[200:], y[200:], weights[200:]), X, y, weights)


@pytest.mark.parametrize("model", [Lasso(0.1), LassoCV(alphas=3, eps=0.1)])
@pytest.mark.parametrize("shape", [(5000, 5), (100, 1000)])
def test_a_pickle_holds_the_fit_and_no_rows(rng, model, shape):
    X, y = ordinary(rng, *shape)
    saved = pickle.dumps(model.fit(X, y))
    assert len(saved) < X.nbytes / 20
    assert b"fastols._" not in saved
    assert_array_equal(pickle.loads(saved).predict(X), model.predict(X))


@pytest.mark.parametrize("model", [Lasso(0.1), LassoCV(alphas=3, eps=0.1)])
@pytest.mark.parametrize(("shape", "copies"), [((100_000, 20), 0.25), ((50, 10_000), 4)])
def test_memory_is_neither_a_tall_copy_nor_a_wide_gram_matrix(rng, model, shape, copies):
    X, y = ordinary(rng, *shape)
    fastols.set_num_threads(2)
    model.fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < copies * X.nbytes


def wine():
    X, _ = load_wine(return_X_y=True)
    return (X[:, 1:] - X[:, 1:].mean(axis=0)) / X[:, 1:].std(axis=0), X[:, 0]


@pytest.mark.parametrize("load", [lambda: load_diabetes(return_X_y=True), wine])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (LassoCV, {}),
        (
            LassoCV,
            {"positive": True, "fit_intercept": False, "alphas": 9, "cv": TimeSeriesSplit(3)},
        ),
        (LassoCV, {"alphas": [0.01, 1, 0.1], "cv": ShuffleSplit(3, random_state=0)}),
        (LassoCV, {"alphas": 9, "cv": [(np.r_[0:90, 0:40], np.r_[80:170, 100])]}),
        (ElasticNetCV, {"l1_ratio": [0.2, 1, 0.9], "alphas": 9, "eps": 1e-4}),
        (
            ElasticNetCV,
            {
                "l1_ratio": [0, 0.5],
                "alphas": [0.01, 1],
                "cv": RepeatedKFold(random_state=0, n_repeats=2),
            },
        ),
    ],
)
@since_sklearn_1_9("searches otherwise with weights")
def test_the_search_is_the_originals_at_a_tight_tolerance(rng, way, load, kind, options):
    X, y = load()
    weights = rng.random(len(y)) if options else None
    ours = kind(**options).fit(X, y, weights)
    theirs = getattr(linear_model, kind.__name__)(**options, **TIGHT).fit(X, y, weights)
    for name in ("alpha_", "alphas_", "mse_path_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-8, 1e-9, strict=True)
    assert getattr(ours, "l1_ratio_", None) == getattr(theirs, "l1_ratio_", None)
    assert not hasattr(ours, "partial_fit")


def test_small_units_do_not_change_the_search(rng, way):
    X, y = rng.standard_normal((60, 5)), rng.standard_normal(60)
    y += X[:, 0]
    assert_allclose(LassoCV().fit(X * 1e-9, y * 1e-9).coef_, LassoCV().fit(X, y).coef_, rtol=1e-9)


def test_a_faint_penalty_still_chooses_among_perfect_fits(rng):
    X, y = rng.standard_normal((20, 400)), rng.standard_normal(20)
    model = ElasticNet(1e-13, l1_ratio=0.001).fit(X, y)
    assert_allclose(
        model.coef_, ElasticNet(1e-13, l1_ratio=0.001).partial_fit(X, y).coef_, atol=1e-9
    )


def test_offsets_do_not_change_the_search(rng, way):
    X, y = (np.round(side * 64) / 64 for side in ordinary(rng, 200, 6))
    near, far = (LassoCV(alphas=9).fit(X + offset, y + offset) for offset in (0, 2.0**36))
    assert_allclose(far.mse_path_, near.mse_path_, rtol=1e-10)
    assert_is_exact(far, X + 2.0**36, y + 2.0**36)


def test_both_ways_score_folds_alike_where_columns_are_copies_only_in_training(rng):
    X, y = ordinary(rng, 60, 3)
    X = np.column_stack([X, np.r_[np.zeros(12), X[12:, 0]]])
    with by_columns():
        errors = LassoCV(alphas=20).fit(X, y).mse_path_
    assert_allclose(errors, LassoCV(alphas=20).fit(X, y).mse_path_, rtol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_dense_and_sparse_folds_break_ties_alike(seed):
    rng = np.random.default_rng(seed)
    X, y = 1.0 * (rng.random((40, 60)) < 0.06), rng.standard_normal(40)
    with by_columns():
        errors = LassoCV(alphas=12).fit(scipy.sparse.csr_array(X), y).mse_path_
    assert_allclose(errors, LassoCV(alphas=12).fit(X, y).mse_path_, rtol=1e-9)


def test_an_alpha_of_zero_is_scored_as_least_squares_is(rng, way):
    X, y = ordinary(rng, 20, 30)
    scores = cross_val_score(fastols.LinearRegression(), X, y, scoring="neg_mean_squared_error")
    assert_allclose(LassoCV(alphas=[0, 0.1]).fit(X, y).mse_path_[-1], -scores, rtol=1e-9)


def test_groups_are_routed_to_the_splitter(rng):
    (X, y), groups = ordinary(rng, 60, 3), rng.integers(6, size=60)
    wanted = LassoCV(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y).mse_path_
    with sklearn.config_context(enable_metadata_routing=True):
        model = LassoCV(cv=GroupKFold(3)).fit(da.from_array(X, (25, 3)), y, groups=groups)
    assert_allclose(model.mse_path_, wanted, rtol=1e-11)


@pytest.mark.parametrize("kind", [ElasticNet, LassoCV])
@pytest.mark.parametrize("options", [{"alphas": 7}, {"alphas": [0.1, 1.0], "positive": True}])
@since_sklearn_1_9("takes no number of alphas")
def test_path_is_the_originals(rng, way, kind, options):
    X, y = ordinary(rng, 60, 5)
    theirs = getattr(linear_model, kind.__name__).path(X, y, **options, **TIGHT)
    for ours, wanted in zip(kind.path(X, y, **options), theirs, strict=True):
        assert_allclose(ours, wanted, atol=1e-9, strict=True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Lasso(-1), "`alpha` must be a finite number, 0 or more; got -1"),
        (Lasso(np.nan), "`alpha` must be a finite number"),
        (Lasso([1, 2]), "`alpha` must be a finite number"),
        (Lasso(max_iter=0), "`max_iter` must be a whole number"),
        (Lasso(tol=-1), "`tol` must be a finite number"),
        (Lasso(selection="best"), "`selection` must be"),
        (ElasticNet(l1_ratio=1.5), "`l1_ratio` must be a number from 0 to 1"),
        (ElasticNetCV(l1_ratio=[]), "`l1_ratio` must be a number from 0 to 1"),
        (ElasticNetCV(l1_ratio=[1, 0]), "not supported for l1_ratio=0"),
        (LassoCV(alphas=0), "`alphas` must be a count of 1 or more, or a list"),
        (LassoCV(alphas=[]), "`alphas` must be a count"),
        (LassoCV(alphas=0.1), "`alphas` must be a count"),
        (LassoCV(alphas=[1, -1]), r"alphas\[1\] == -1, must be >= 0"),
        (LassoCV(alphas=[1, np.inf]), r"`alphas\[1\]` must be a finite number"),
        (LassoCV(eps=0), "`eps` must be a finite number above 0"),
        (LassoCV(cv=[([0, 1], [])]), "The test set of split 0 must be a list of one row or more"),
    ],
)
def test_bad_options_are_named(rng, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*ordinary(rng, 20, 2))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
@pytest.mark.parametrize("model", [Lasso(), LassoCV(cv=2)])
def test_bad_values_are_named(rng, way, form, model):
    X, y = ordinary(rng, 20, 2)
    is_third = np.arange(20) == 3
    for arguments, message in [
        ((form(np.where(is_third[:, None], np.nan, X)), y), "`X` has NaN .* at row 3, column 0"),
        ((form(X), np.where(is_third, np.inf, y)), "`y` has inf at row 3"),
        ((form(X), y, 1.0 - 2 * is_third), "`sample_weight` has the negative weight -1 at row 3"),
        ((form(X), y, np.zeros(20)), "`sample_weight` is zero for every"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)


def test_a_path_names_a_start_of_the_wrong_shape(rng):
    with pytest.raises(ValueError, match=r"`coef_init` must have shape \(2,\); got \(3,\)"):
        Lasso.path(*ordinary(rng, 20, 2), coef_init=[1, 2, 3])


def test_a_fold_of_no_weight_is_an_error(rng, way):
    with pytest.raises(ValueError, match="zero for every test row of split 1"):
        LassoCV(cv=4).fit(*ordinary(rng, 20, 2), np.arange(20) // 5 != 1)
