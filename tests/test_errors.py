"""Bad input gets an error that names its cause."""

import numpy as np
import pytest
import scipy.sparse
from samples import ordinary

import fastols

SIZES = [(20, 3), (300, 3), (300_001, 3), (300_001, 1), (10, 200)]


@pytest.mark.parametrize(("n_rows", "n_cols"), SIZES)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "inf"), (-np.inf, "-inf")])
@pytest.mark.parametrize("argument", ["X", "y", "weights"])
@pytest.mark.parametrize("end", ["first", "last"])
def test_a_bad_value_is_located(rng, n_rows, n_cols, value, word, argument, end):
    X, y = ordinary(rng, n_rows, n_cols)
    weights = np.ones(n_rows) if argument == "weights" else None
    row = 0 if end == "first" else n_rows - 1
    {"X": X[:, -1], "y": y, "weights": weights}[argument][row] = value
    column = f", column {n_cols - 1}" if argument == "X" and n_cols > 1 else ""
    with pytest.raises(ValueError, match=rf"`{argument}` has {word}.* at row {row}{column}\."):
        fastols.fit(X, y, weights=weights)


@pytest.mark.parametrize(("n_rows", "n_cols"), SIZES)
@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_negative_weight_is_located(rng, n_rows, n_cols, missing):
    weights = np.ones(n_rows)
    weights[7] = -0.5
    with pytest.raises(ValueError, match=r"`weights` has the negative weight -0\.5 at row 7"):
        fastols.fit(*ordinary(rng, n_rows, n_cols), weights=weights, missing=missing)


@pytest.mark.parametrize("n_rows", [20, 300, 100_000])
def test_a_nan_is_found_among_rows_of_no_weight(rng, n_rows):
    X, y = ordinary(rng, n_rows, 3)
    X[2, 1] = np.nan
    with pytest.raises(ValueError, match="row 2, column 1"):
        fastols.fit(X, y, weights=np.arange(n_rows) >= 0.9 * n_rows)


@pytest.mark.parametrize("n_rows", [20, 300])
def test_infinity_is_not_a_gap(rng, n_rows):
    X, y = ordinary(rng, n_rows, 3)
    X[1, 0], X[5, 2] = np.nan, np.inf
    with pytest.raises(ValueError, match="`X` has inf at row 5, column 2"):
        fastols.fit(X, y, missing="drop")


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (np.ones((5, 2)), np.ones(4), {}, r"`y` has 4 rows .* `X` has 5"),
        (np.ones((5, 2, 2)), np.ones(5), {}, r"`X` must have 1 or 2 dimensions.*\(5, 2, 2\)"),
        (np.ones(5), 1.0, {}, "`y` must have 1 or 2 dimensions"),
        (np.array(1.0), np.array(1.0), {}, "`X` must have 1 or 2 dimensions"),
        (np.ones(5), None, {}, "`y` is None"),
        (np.ones((0, 2)), np.ones(0), {}, "`X` is empty"),
        ([], [], {}, "`X` is empty"),
        (np.ones((5, 0)), np.ones(5), {}, "`X` is empty"),
        (np.ones(5), np.ones((5, 0)), {}, "`y` is empty"),
        ([[1, 2], [3]], [1, 2], {}, "`X` is not a rectangular array"),
        (["a", "b"], [1, 2], {}, "`X` must hold numbers, but it holds text"),
        (np.array([1, "a"], object), [1, 2], {}, "`X` must hold numbers"),
        (np.arange(2).astype("M8[D]"), [1, 2], {}, "`X` must hold numbers, but it holds dates"),
        ([1, 2], [1j, 2], {}, "Complex data not supported: `y`"),
        ([1, 2], [1, 2], {"weights": [1, 2, 3]}, r"`weights` must have one value for each row"),
        (
            np.arange(2),
            np.arange(2),
            {"weights": np.ones((2, 1))},
            r"`weights` .* shape is \(2, 1\)",
        ),
        ([1, 2], [1, 2], {"weights": [0, 0]}, "`weights` is zero for every"),
        (np.arange(99), np.arange(99), {"weights": np.zeros(99)}, "`weights` is zero for every"),
        ([1, np.nan], [np.nan, 2], {"missing": "drop"}, "No rows are left"),
        ([1, 2], [1, 2], {"missing": "omit"}, '`missing` must be "raise" or "drop"'),
        ([1, 2], [1, 2], {"weight_kind": "counts"}, "`weight_kind` must be"),
        ([1e-200, 2e-200], [1e200, 3e200], {}, "beyond the range of float64"),
        ([1e200, 2e200], [1e-200, 3e-200], {}, "beyond the range of float64"),
    ],
)
def test_bad_arguments(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        fastols.fit(X, y, **options)


def test_a_sparse_target_is_refused_by_name():
    with pytest.raises(TypeError, match="`y` is sparse"):
        fastols.fit([1, 2, 3], scipy.sparse.eye(3, format="csr"))


def test_a_fit_checks_what_it_is_given(rng):
    X, y = ordinary(rng, 20, 3)
    fit = fastols.fit(X, y)
    with pytest.raises(ValueError, match=r"`X` has 2 column\(s\) .* the model has 3"):
        fit.predict(X[:, :2])
    with pytest.raises(ValueError, match=r"For a single row, pass `\[row\]`"):
        fit.predict(X[0])
    with pytest.raises(ValueError, match="`y` has 19 rows"):
        fit.residuals(X, y[1:])
    with pytest.raises(ValueError, match="`alpha` must be between 0 and 1"):
        fit.conf_int(95)


@pytest.mark.parametrize("n_rows", [50_000, 300_000])
@pytest.mark.parametrize(
    "fit", [fastols.fit, fastols.LinearRegression().fit, fastols.Moments().update]
)
def test_a_problem_too_large_for_memory_is_refused_before_it_is_read(n_rows, fit):
    X = np.broadcast_to(np.nan, (n_rows * 4, 2_000_000))
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB, but this machine has"):
        fit(X, np.zeros(len(X)))
