"""pandas, Polars and Arrow input."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exact import assert_keeps_promise, exact_fit
from numpy.testing import assert_allclose, assert_array_equal
from samples import ordinary

import fastols

# Each makes a frame from an Arrow table.
KINDS = {
    "pandas": lambda table: table.to_pandas(),
    "pandas nullable": lambda table: table.to_pandas(
        types_mapper={
            pa.int64(): pd.Int64Dtype(),
            pa.bool_(): pd.BooleanDtype(),
            pa.float64(): pd.Float64Dtype(),
        }.get
    ),
    "pandas Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda table: pl.from_arrow(table, rechunk=False),
    "Arrow": lambda table: table,
    "record batch": lambda table: table.combine_chunks().to_batches()[0],
}


@pytest.fixture(params=KINDS)
def frame(request):
    return lambda **columns: KINDS[request.param](pa.table(columns))


def test_names_flow_to_results_and_predict_aligns_by_them(rng, frame):
    X, y = ordinary(rng, 300, 2)
    data = frame(note=["text"] * 300, b=X[:, 1], sales=y, a=X[:, 0])
    fit = fastols.fit(frame(a=X[:, 0], b=X[:, 1]), frame(sales=y))
    assert (fit.names, fit.target_names) == (("const", "a", "b"), ("sales",))
    assert_array_equal(fit.params[0], fastols.fit(X, y).params)
    assert_array_equal(fit.predict(data), fit.predict(X))
    assert_array_equal(fit.residuals(data, data), fit.residuals(X, y))
    with pytest.raises(ValueError, match=r"lacks \['b'\]"):
        fit.predict(frame(a=X[:, 0], c=X[:, 1]))


def test_series_serve_as_any_argument(rng, frame):
    x, y, w = rng.random((3, 100))
    data = frame(x=x, y=y, w=w)
    assert_array_equal(
        fastols.fit(data["x"], data["y"], weights=data["w"]).bse, fastols.fit(x, y, weights=w).bse
    )
    assert fastols.linregress(data["x"], data["y"]) == fastols.linregress(x, y)
    assert_array_equal(
        fastols.polyfit(data["x"], data["y"], 2, w=data["w"]), fastols.polyfit(x, y, 2, w=w)
    )


@pytest.mark.parametrize("n_rows", [50, 120_000])
def test_mixed_and_nullable_columns(rng, frame, n_rows):
    X = rng.integers(0, [99, 2, 99, 99, 99], (n_rows, 5)) / [4, 1, 1, 4, 1]
    y, gaps = rng.standard_normal(n_rows), np.eye(5, n_rows, 3, dtype=bool)
    data = frame(
        real=pa.array(X[:, 0], mask=gaps[0]),
        flag=pa.array(X[:, 1] > 0, mask=gaps[1]),
        count=pa.array(X[:, 2].astype(int), mask=gaps[2]),
        price=pa.array([Decimal(value) for value in X[:, 3]], pa.decimal128(9, 2), mask=gaps[3]),
        small=pa.array(X[:, 4].astype(np.int8), mask=gaps[4]),
    )
    with pytest.raises(ValueError, match="at row 3, column 'real'"):
        fastols.fit(data, y)
    fit, whole = fastols.fit(data, y, missing="drop"), ~gaps.any(axis=0)
    assert fit.n_missing == 5
    assert_keeps_promise(fit, exact_fit(X[whole], y[whole]))
    assert_array_equal(np.isnan(fit.predict(data)), ~whole)


@pytest.mark.parametrize("kind", ["pandas nullable", "pandas Arrow", "Polars", "Arrow"])
def test_nulls_do_not_round_long_integers(rng, kind):
    stamps, y = 2**60 + rng.integers(0, 10**6, 99), rng.standard_normal(99)
    data = KINDS[kind](pa.table({"stamp": pa.array(stamps, mask=np.arange(99) == 0)}))
    assert_keeps_promise(fastols.fit(data, y, missing="drop"), exact_fit(stamps[1:], y[1:]))


@pytest.mark.parametrize("n_chunks", [3, 40, 900])
def test_columns_chunked_in_different_places(rng, frame, n_chunks):
    X, y = ordinary(rng, 250_000, 3)

    def chunked(values):
        return pa.chunked_array(
            np.split(values.copy(), np.sort([0, *rng.integers(0, len(values), n_chunks)]))
        )

    data = frame(a=chunked(X[:, 0]), b=chunked(X[:, 1]), c=chunked(X[:, 2]))
    fit, wanted = fastols.fit(data, chunked(y)), fastols.fit(X, y)
    assert_allclose([fit.params, fit.bse], [wanted.params, wanted.bse], rtol=1e-12)
    assert_array_equal(fit.predict(data), fit.predict(X))


def test_no_matrix_is_built(rng, frame):
    X, y = ordinary(rng, 3_000_000, 2)
    data = frame(a=X[:, 0], b=X[:, 1], flag=X[:, 0] > X[:, 1], count=(9 * y % 5).astype(int))
    fastols.set_num_threads(1)
    fastols.fit(data, y)
    tracemalloc.start()
    fastols.fit(data, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 4


@pytest.mark.parametrize(
    ("values", "held"),
    [
        (["1", "2"], "text"),
        (pa.array(["x", "y"]).dictionary_encode(), "categories|text|Dictionary"),
        ([datetime.datetime(2020, 1, 1)] * 2, "Datetime"),
    ],
)
def test_a_column_that_is_not_numbers_is_named(frame, values, held):
    with pytest.raises(ValueError, match=rf"`X\['region'\]` must hold numbers.* ({held})"):
        fastols.fit(frame(price=[1, 2], region=values), [1, 2])


@pytest.mark.parametrize("stray", ["n/a", "7"])
def test_a_stray_word_late_in_a_column_of_objects(stray):
    X = pd.DataFrame({"price": np.array([*range(500), stray], object)})
    with pytest.raises(ValueError, match=rf"`X\['price'\]` must hold numbers.*{stray}"):
        fastols.fit(X, np.arange(501))


@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [3, 2, 1, 0], [0, 1, 3]])
def test_a_pandas_view_of_a_matrix(rng, columns):
    X, y = ordinary(rng, 300, 4)
    data = pd.DataFrame(X, copy=False)[columns]
    assert_array_equal(fastols.fit(data, y).params, fastols.fit(X[:, columns], y).params)


@pytest.mark.filterwarnings("ignore:Support for the dataframe interchange")  # in scikit-learn 1.7
def test_wide_frames(rng, frame):
    X, y = ordinary(rng, 6, 90)
    X[:, 1] = X[:, 1] > X[0, 1]
    X[5] = X[4]
    data = frame(**{f"c{j}": column > 0 if j == 1 else column for j, column in enumerate(X.T)})
    assert_allclose(
        fastols.LinearRegression().fit(data, y).coef_, fastols.LinearRegression().fit(X, y).coef_
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: fastols.fit(X, y),
        lambda X, y: fastols.fit(X.to_numpy(), X["a"], weights=y),
        lambda X, y: fastols.fit(X, X["a"]).residuals(X, y.rename("a")),
        lambda X, y: fastols.Moments().update(X, y),
        lambda X, y: fastols.OLS(y, X).fit(),
    ],
)
def test_pandas_indexes_that_disagree_raise(call):
    with pytest.raises(ValueError, match=r"indexes of .* differ"):
        call(pd.DataFrame({"a": [1.0, 2, 4]}), pd.Series([1.0, 2, 3], index=[2, 1, 0]))


@pytest.mark.parametrize(
    ("call", "names"),
    [
        (lambda x, a, b: fastols.fit(x, a, cluster=b), "`y` and `cluster`"),
        (lambda x, a, b: fastols.fit(x, x, weights=a, absorb=b), "`weights` and `absorb`"),
        (lambda x, a, b: fastols.fit_rolling(x, a, 3, times=b), "`y` and `times`"),
        (lambda x, a, b: fastols.fit(x, x, cluster=[a, b]), "`cluster[0]` and `cluster`"),
        (lambda x, a, b: fastols.fit(x, x, absorb=[a, b]), "`absorb[0]` and `absorb`"),
        (lambda x, a, b: fastols.fit(x, x, cluster=a, absorb=b), "`cluster` and `absorb`"),
        (lambda x, a, b: fastols.fit_groups(x, x, [a, b]), "`groups[0]` and `groups`"),
        (lambda x, a, b: fastols.fit_groups(x, a, b), "`y` and `groups`"),
    ],
)
def test_indexes_are_compared_and_named_when_x_has_none(call, names):
    keys = pd.Series([1, 1, 1, 2, 2, 2])
    with pytest.raises(ValueError, match="pandas indexes") as error:
        call(np.arange(6.0), keys, keys[::-1])
    assert names in str(error.value)


def test_drop_ins_pair_rows_by_position_as_their_originals_do():
    series = pd.Series([1.0, 2, 4, 8])
    x, y = series[:-1], series[1:]
    slopes = fastols.linregress(x, y)[0], fastols.polyfit(x, y, 1)[0]
    assert [*slopes, *fastols.LinearRegression().fit(x.to_frame(), y).coef_] == pytest.approx(
        [2] * 3
    )


def test_frames_that_cannot_be_read():
    with pytest.raises(ValueError, match="same name"):
        fastols.fit(pd.DataFrame([[1, 2]], columns=["a", "a"]), [1])
    with pytest.raises(ValueError, match="differ in length"):
        fastols.fit({"a": [1, 2], "b": [1]}, [1, 2])
    with pytest.raises(TypeError, match="lazy frame"):
        fastols.fit(pl.LazyFrame({"a": [1, 2]}), [1, 2])


def test_pandas_columns_that_lie_in_blocks_out_of_order(rng):
    X, y = rng.integers(0, 99, (200, 6)).astype(float), rng.standard_normal(200)
    dtypes = dict(zip("abcdef", [float, int, float, float, np.int8, int], strict=True))
    data = pd.DataFrame(X, columns=list(dtypes)).astype(dtypes).copy()  # a block for each dtype
    for names in ("abcdef", "fedcba", "cad", "bf"):
        columns = ["abcdef".index(name) for name in names]
        fit, wanted = fastols.fit(data[list(names)], y), fastols.fit(X[:, columns], y)
        assert fit.names[1:] == tuple(names)
        assert_array_equal(fit.params, wanted.params)
        assert_array_equal(fit.predict(data), wanted.predict(X[:, columns]))


def test_a_model_has_arrays_of_its_own_for_a_frame(rng):
    y, X = pd.Series(rng.random(9)), pd.DataFrame(rng.random((9, 2)))
    model = fastols.OLS(y, X)
    assert not np.shares_memory(model.exog, X.to_numpy())
    assert not np.shares_memory(model.endog, y.to_numpy())


def test_labels_read_the_same_whatever_the_dtypes(rng):
    X, y = ordinary(rng, 30, 2)
    data = pd.DataFrame(X, columns=pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]))
    fit = fastols.fit(data, y)
    assert fit.names[1:] == ("('a', 1)", "('a', 2)")
    assert_array_equal(fit.predict(data.astype("Float64")), fit.predict(data))


def test_dates_in_a_time_zone_are_refused_by_name():
    dates = pd.Series(pd.date_range("2024-01-01", periods=3, tz="UTC"))
    with pytest.raises(ValueError, match="`X` must hold numbers"):
        fastols.fit(dates, [1, 2, 4])
