"""The board's rows for many fits in one call."""

import functools

import duckdb
import numpy as np
import polars
import polars_ds
import polars_ols  # noqa: F401  (it adds `least_squares` to Polars' expressions)

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.board import peers
from asv_benchmarks.board.workloads import Workload


def _ours(function, *arguments, pick=slice(None)):
    return lambda X, y: (lambda: function(X, y, *arguments).params, lambda params: params[pick])


def intercept_first(column):
    """Return a Polars column of lists or structs, with the intercept last, as rows of params."""
    rows = column.struct.unnest().to_numpy() if column.dtype == polars.Struct else column.to_list()
    return np.roll(np.reshape(rows, (len(column), -1)), 1, axis=1)


def _by_polars(keys, aggregate):
    def prepare(X, y):
        frame, names = peers.polars_frame(X, y, key=keys)
        query = aggregate(names).alias("fit")
        return lambda: frame.group_by("key").agg(query), lambda table: intercept_first(table["fit"])

    return prepare


def _by_duckdb(keys):
    def prepare(X, y):
        connection = duckdb.connect()
        connection.from_arrow(peers.polars_frame(X, y, key=keys)[0].to_arrow()).create("points")
        query = "SELECT regr_intercept(y, x0), regr_slope(y, x0), key FROM points GROUP BY key"
        return lambda: connection.sql(query).fetchnumpy(), lambda found: np.column_stack(
            [*found.values()][:2]
        )

    return prepare


def _groups(n_rows, n_cols, n_groups):
    keys = problems.shuffled_keys(n_rows, n_groups)
    rivals = {
        "polars-ds": _by_polars(
            keys, lambda names: polars_ds.lin_reg(*names, target="y", add_bias=True)
        ),
        "polars-ols": _by_polars(
            keys,
            lambda names: polars.col("y").least_squares.ols(
                *names, add_intercept=True, mode="coefficients"
            ),
        ),
    }
    return Workload(
        f"fit_groups, {n_rows:,} x {n_cols} in {n_groups:,} groups",
        functools.partial(problems.regression, n_rows, n_cols),
        _ours(fastols.fit_groups, keys),
        {"DuckDB": _by_duckdb(keys)} if n_cols == 1 else rivals,
    )


def _rolling(n_rows, n_cols, window):
    exact = slice(window - 1, None, 202)  # some of the windows that hold whole pairs

    def by_polars(expression, read):
        def prepare(X, y):
            frame, names = peers.polars_frame(X, y)
            query = expression(names)
            return lambda: frame.select(query), lambda table: read(table.to_series()[exact], X, y)

        return prepare

    def with_intercepts(slopes, X, y):
        """Polars gives only slopes, so the means are added outside the timing."""
        x_mean, y_mean = (polars.Series(a).rolling_mean(window)[exact] for a in (X[:, 0], y))
        return np.column_stack([y_mean - slopes * x_mean, slopes])

    rivals = {
        "polars-ds": by_polars(
            lambda names: polars_ds.rolling_lin_reg(
                *names, target="y", window_size=window, add_bias=True
            ),
            lambda column, *_: intercept_first(column.struct.field("coeffs")),
        ),
        "polars-ols": by_polars(
            lambda names: polars.col("y").least_squares.rolling_ols(
                *names, window_size=window, add_intercept=True, mode="coefficients"
            ),
            lambda column, *_: intercept_first(column),
        ),
    }
    ratio = polars.rolling_cov("x0", "y", window_size=window) / polars.col("x0").rolling_var(window)
    if n_cols == 1:
        rivals = {"Polars cov / var": by_polars(lambda names: ratio, with_intercepts)}
    return Workload(
        f"fit_rolling, {n_rows:,} x {n_cols}, window {window:,}",
        functools.partial(problems.paired, n_rows, n_cols),
        _ours(fastols.fit_rolling, window, pick=exact),
        rivals,
    )


def _stacked(n_rows, solve):
    def prepare(X, y):
        stack, targets = X.reshape(-1, n_rows, X.shape[1]), y.reshape(-1, n_rows)
        return lambda: solve(stack, targets), lambda params: params

    return prepare


def _normal_equations(X, y):
    A = np.concatenate([np.ones((*y.shape, 1)), X], axis=2)
    return np.linalg.solve(A.mT @ A, A.mT @ y[..., None])[..., 0]


def stack(n_problems, n_rows, n_cols):
    return Workload(
        f"fit_batch, {n_problems:,} problems of {n_rows} x {n_cols}",
        functools.partial(problems.paired, n_problems * n_rows, n_cols),
        _stacked(n_rows, lambda X, y: fastols.fit_batch(X, y).params),
        {"NumPy, batched": _stacked(n_rows, _normal_equations)},
    )


def board():
    for shape in [(5, 10_000), (1, 10_000), (5, 10), (20, 1000)]:
        yield _groups(2_000_000, *shape)
    yield _groups(8_000_000, 1, 1_000_000)
    for shape in [(5, 250), (1, 250), (5, 20), (5, 100_000)]:
        yield _rolling(1_000_000, *shape)
    yield _rolling(200_000, 20, 250)
    yield stack(100_000, 50, 5)
    yield Workload(
        "fit_batch, 200,000 series of 100 points",
        functools.partial(problems.series, 100, 200_000),
        _ours(fastols.fit_batch),
        {"NumPy polyfit": lambda X, y: (lambda: np.polyfit(X[:, 0], y, 1), lambda c: c[::-1].T)},
    )
