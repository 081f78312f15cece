"""Every route gives the same fit or the same error. See routes.py for the routes.

For a long search, pass ``--hypothesis-profile=thorough``.
"""

import itertools
import re
import warnings
from dataclasses import replace

import dask
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from routes import ROUTES, Answer, Problem, plain
from samples import LAYOUTS

import fastols

# These lie on both sides of the sizes at which the engine changes its way.
SHAPES = {
    "tiny": [(1, 1), (2, 1), (3, 2), (20, 1), (20, 4)],
    "tall": [(64, 3), (65, 8), (257, 2), (300, 19), (1801, 17), (2100, 1), (9001, 4)],
    "square": [(2, 2), (6, 5), (6, 6), (17, 16)],
    "wide": [(5, 9), (6, 120), (20, 140)],
}
DTYPES = ["f8", "f4"] * 4 + ["i8", "i4", "i2", "u1", "u8", "?"]
FAULTS = {"gap": "NaN|missing", "infinity": "inf", "negative weight": "negative"}

SEEDED = settings(phases=[Phase.generate], suppress_health_check=[HealthCheck.too_slow])


def numbers(rng, shape, dtype):
    """Return values of which some are zero, so that a sparse matrix has something to leave out."""
    values = rng.uniform(0, 100, shape) * (rng.random(shape) < 0.7)
    return np.ma.array(values.astype(dtype), mask=np.zeros(shape, bool))


@st.composite
def problems(draw, route, shapes):
    # Hypothesis favours examples like its earlier ones, and a seed spreads them evenly.
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def any_of(choices):
        return list(choices)[rng.integers(len(choices))]

    n_rows, n_cols = any_of(shapes)
    X = numbers(rng, (n_rows, min(n_cols, route.most_cols)), any_of(DTYPES))
    if route.dependent and any_of([True, False, False, False]):
        X[:, -1] = any_of([X[:, 0], 0, 1])
    target_shape = any_of([(), (), (1,), (2,), (5,)]) if route.several_targets else ()
    y = numbers(rng, (n_rows, *target_shape), any_of([X.dtype, "f8", any_of(DTYPES)]))
    weights = None
    if route.takes_weights and any_of([True, False]):
        weights = numbers(rng, n_rows, any_of([X.dtype, "f8", any_of(DTYPES)]))
    missing = any_of(["raise", "drop"]) if route.drops_gaps else "raise"
    if missing == "drop":
        for values in (X, y) if weights is None else (X, y, weights):
            values.mask.flat[rng.integers(values.size, size=any_of([0, 1, 3]))] = True
    source, layout = (
        any_of(["array"] * 3 * ("array" in route.sources) + route.sources),
        any_of(LAYOUTS),
    )
    if "pandas" in source and layout == "swapped bytes":  # which pandas does not support
        layout = "C"
    intercept, pickled = any_of(route.intercepts), any_of([True, False])
    return Problem(X, y, weights, intercept, missing, source, layout, pickled)


def independent(design):
    """Return the columns that add to the rank of those before them."""
    kept = []
    for j in range(design.shape[1]):
        if len(kept) < len(design) and np.linalg.matrix_rank(design[:, [*kept, j]]) > len(kept):
            kept.append(j)
    return kept


def by_lapack(problem, route, target):
    """Return the answer for one target. Only a problem that LAPACK can judge is kept."""
    n_rows, n_cols = problem.X.shape
    X, Y = plain(problem.X).astype(float), plain(problem.y).astype(float).reshape(n_rows, -1)
    weights = np.ones(n_rows) if problem.weights is None else plain(problem.weights).astype(float)
    gaps = np.isnan(np.c_[X, Y[:, target] if route.many else Y]).any(axis=1)
    used = ~gaps & (weights > 0)
    assume(used.any())
    X, y, weights = X[used], Y[used, target], weights[used]
    roots, first = np.sqrt(weights), int(not problem.intercept)
    design = np.c_[np.ones(len(X)), X][:, first:] * roots[:, None]
    kept, df = independent(design), len(X) - np.linalg.matrix_rank(design)
    assume(route.dependent or len(kept) == design.shape[1])
    assume(not kept or np.linalg.cond(design[:, kept]) < 1e4)
    if route.many and len(X) < design.shape[1]:
        return Answer(np.full(n_cols, np.nan), np.nan)

    params, bse = np.zeros(1 + n_cols), np.full(design.shape[1], np.nan)
    if route.dependent == "least norm":
        mean_x, mean_y = (np.average(v, 0, weights) * problem.intercept for v in (X, y))
        left, singular, right = np.linalg.svd((X - mean_x) * roots[:, None], full_matrices=False)
        gains = singular / np.where(singular > 1e-9, singular**2 + route.penalty, np.inf)
        inverse = right.T * gains @ left.T
        params[1:] = inverse @ ((y - mean_y) * roots)
        params[0] = mean_y - mean_x @ params[1:]
        kept = slice(1 - first, None)
    else:
        inverse = np.linalg.pinv(design[:, kept])
        params[first:][kept] = inverse @ (y * roots)
    residuals = y * roots - design @ params[first:]
    if df:
        bse[kept] = np.sqrt(residuals @ residuals / df * (inverse**2).sum(axis=1))
    return Answer(params[1:], params[0], None, bse, len(X))


def solve(route, problem, folder):
    with (
        warnings.catch_warnings(action="ignore", category=fastols.DroppedColumnsWarning),
        dask.config.set(scheduler="synchronous"),
    ):
        return route.solve(replace(problem, folder=folder))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("agreement")


@pytest.mark.parametrize(
    ("name", "shape"),
    [(name, shape) for name in ROUTES for shape in SHAPES if shape in ROUTES[name].shapes],
)
@settings(SEEDED, max_examples=settings().max_examples // 4)
@given(data=st.data())
def test_every_route_gives_the_same_fit(folder, name, shape, data):
    route = ROUTES[name]
    problem = data.draw(problems(route, SHAPES[shape]))
    n_targets = problem.y[0].size if problem.y.ndim == 2 else 1
    wanted = [by_lapack(problem, route, target) for target in range(n_targets)]

    got = solve(route, problem, folder)

    # Some drop-ins round their results to float32, as their originals do.
    precision = 1e-5 if np.asarray(got.coef).dtype == np.float32 else 1e-9
    coef = np.reshape(np.asarray(got.coef, float), (n_targets, -1))
    intercept = np.broadcast_to(got.intercept, n_targets)
    size = 100 * (1 + np.abs(np.nan_to_num([one.coef for one in wanted])).max())
    close = {"rtol": precision, "atol": precision * size}
    assert_allclose(coef, [one.coef for one in wanted], precision, precision * size / 100)
    for target, one in enumerate(wanted):
        if one.nobs is None:
            continue
        assert_allclose(intercept[target], one.intercept, **close)
        if got.bse is not None:
            assert_allclose(np.reshape(got.bse, (n_targets, -1))[target], one.bse, 1e-7, 1e-9)
            assert np.broadcast_to(got.nobs, n_targets)[target] == one.nobs
    if got.predictions is not None:
        predictions = got.predictions.reshape(-1, n_targets)
        X = plain(problem.X).astype(float)[-len(predictions) :]
        assert_allclose(predictions, X @ coef.T + intercept, **close)


@pytest.mark.parametrize("name", [name for name, route in ROUTES.items() if route.refuses])
@settings(SEEDED, max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_every_route_refuses_the_same_values(folder, name, data):
    route = ROUTES[name]
    shapes = [size for shape in route.shapes for size in SHAPES[shape]]
    problem = data.draw(problems(route._replace(drops_gaps=False), shapes))
    fault = data.draw(st.sampled_from(route.refuses))
    arguments = ["X", "y"] * (fault != "negative weight") + ["weights"] * route.takes_weights
    argument = data.draw(st.sampled_from(arguments))
    if problem.weights is None and argument == "weights":
        problem.weights = np.ma.array(np.ones(len(problem.X)), mask=False)
    elif problem.weights is not None:
        problem.weights[problem.weights == 0] = 1
    values = getattr(problem, argument)
    if fault != "gap" and values.dtype.kind != "f":
        setattr(problem, argument, values := values.astype(float))
    cell = np.unravel_index(data.draw(st.integers(0, values.size - 1)), values.shape)
    values[cell] = {"gap": np.ma.masked, "infinity": -np.inf, "negative weight": -2}[fault]
    if fault != "gap" and route.drops_gaps and data.draw(st.booleans()):
        problem.missing = "drop"

    with pytest.raises(ValueError, match=FAULTS[fault]) as raised:
        solve(route, problem, folder)

    assert re.search(r"\b(row|line) \d", str(raised.value), re.IGNORECASE)


def _with_coef(X, y, coef):
    model = fastols.LinearRegression().fit(X, y)
    model.coef_ = coef
    return model.predict(X)


# Each takes X, y and a function that gives any other array its dtype and layout.
KEYS, TIMES, PAIRS = np.arange(90) % 7, np.arange(90) // 2, np.arange(180).reshape(90, 2) % 11
CONTRASTS = np.array([[1, 0, 2], [0, 3, 1]])
OTHER_ARGUMENTS = {
    "cluster": lambda X, y, to: fastols.fit(X, y, cluster=to(PAIRS)).bse,
    "robust": lambda X, y, to: fastols.fit(to(X), to(y), weights=to(KEYS), cov="HC3").bse,
    "HAC": lambda X, y, to: fastols.fit(to(X), to(PAIRS), cov="HAC", lags=3).bse,
    "intervals": lambda X, y, to: fastols.fit(X, y).predict_interval(to(X), weights=to(KEYS + 1)),
    "leverage": lambda X, y, to: fastols.fit(X, y).leverage(to(X), to(KEYS)),
    "residuals": lambda X, y, to: fastols.fit(X, PAIRS).residuals(to(X), to(PAIRS)),
    "wald_test": lambda X, y, to: fastols.fit(X, y, intercept=False).wald_test(to(CONTRASTS))[:2],
    "groups": lambda X, y, to: fastols.fit_groups(X, y, to(KEYS)).predict(to(X), to(KEYS)),
    "times": lambda X, y, to: fastols.fit_rolling(X, y, 9, times=to(TIMES)).predict(X, lag=1),
    "half-life": lambda X, y, to: (
        fastols.fit_rolling(X, y, times=to(TIMES), halflife=9, groups=to(KEYS)).params
    ),
    "series": lambda X, y, to: fastols.fit_batch(X, PAIRS, weights=to(PAIRS)).params,
    "lines": lambda X, y, to: fastols.linregress(to(X).T, to(X[::-1]).T, axis=1),
    "powers": lambda X, y, to: fastols.polyfit(to(TIMES), to(PAIRS), 3, w=to(KEYS), cov=True)[1],
    "penalties": lambda X, y, to: fastols.Ridge(to(KEYS[1:3])).fit(X, PAIRS).predict(X),
    "positive": lambda X, y, to: fastols.Ridge(positive=True).fit(X, PAIRS, to(KEYS)).predict(X),
    "coef_": lambda X, y, to: _with_coef(X, PAIRS, to(CONTRASTS)),
    "t_test": lambda X, y, to: fastols.OLS(y, X).fit(cov_type="HC1").t_test(to(CONTRASTS)).sd,
    "get_prediction": lambda X, y, to: fastols.OLS(y, X).fit().get_prediction(to(X)).se_obs,
}


@pytest.mark.parametrize("name", OTHER_ARGUMENTS)
def test_no_other_argument_depends_on_its_dtype_or_layout(rng, name):
    X, y, call = rng.integers(0, 99, (90, 3)), rng.integers(0, 99, 90), OTHER_ARGUMENTS[name]
    wanted = call(X, y, lambda values: values)
    for dtype, lay in itertools.product(
        ["f8", "f4", "f2", "i8", "i4", "u8", "u1"], LAYOUTS.values()
    ):
        got = call(X, y, lambda values, dtype=dtype, lay=lay: lay(values.astype(dtype)))
        assert_allclose(got, wanted, rtol=1e-8, err_msg=dtype)
