"""The board's rows for many fits in frame pipelines, with steps, and over cubes."""

import functools
import importlib.util
import tempfile
from pathlib import Path

import numpy as np
import polars
import polars_ds
import polars_ols  # noqa: F401  (it adds `least_squares` to Polars' expressions)

import fastols
import fastols.polars
from asv_benchmarks.benchmarks import pipelines, problems
from asv_benchmarks.board import peers
from asv_benchmarks.board.many import intercept_first
from asv_benchmarks.board.workloads import Workload

_Y = polars.col("y")


def _params(fits):
    return fits.params


def _ridge(n_rows, n_cols, n_groups):
    keys = np.arange(n_rows) // (n_rows // n_groups)

    def by_polars_ds(X, y):
        frame, names = peers.polars_frame(X, y, key=keys)
        query = polars_ds.lin_reg(*names, target="y", add_bias=True, l2_reg=1.0).alias("fit")
        return lambda: frame.group_by("key", maintain_order=True).agg(
            query
        ), lambda table: intercept_first(table["fit"])

    return Workload(
        f"fit_groups(ridge=), {n_rows:,} x {n_cols} in {n_groups:,} groups",
        functools.partial(pipelines.small_groups, n_rows, n_cols, n_groups),
        lambda X, y: (lambda: fastols.fit_groups(X, y, keys, ridge=1.0), _params),
        {"polars-ds": by_polars_ds},
    )


def _monthly(n_rows, n_stocks):
    stocks, days = pipelines.daily(n_rows, n_stocks)
    options = {"times": days, "groups": stocks, "step": "1mo"}

    def by_polars(X, y):
        frame, x = peers.polars_frame(X, y, stock=stocks, day=days)[0], polars.col("x0")
        slope = polars.cov(x, _Y) / x.var()
        line = {"const": _Y.mean() - slope * x.mean(), "slope": slope}
        months = {"every": "1mo", "period": "12mo", "offset": "-11mo", "group_by": "stock"}
        return lambda: frame.group_by_dynamic("day", **months).agg(**line), lambda table: table[
            list(line)
        ].to_numpy()

    return Workload(
        f"fit_rolling, monthly betas of {n_stocks:,} stocks from {n_rows:,} rows",
        functools.partial(problems.paired, n_rows, 1),
        lambda X, y: (lambda: fastols.fit_rolling(X, y, "12mo", **options), _params),
        {"Polars cov / var": by_polars},
    )


def _residuals(n_rows, n_cols, n_groups):
    keys = problems.shuffled_keys(n_rows, n_groups)

    def of(expression):
        def prepare(X, y):
            frame, names = peers.polars_frame(X, y, key=keys)
            query = expression(names)
            return lambda: frame.select(query), lambda table: y - table.to_series().to_numpy()

        return prepare

    def by_polars_ds(names):
        fitted = polars_ds.lin_reg(*names, target="y", add_bias=True, return_pred=True)
        return fitted.over("key").struct.field("resid")

    def by_polars_ols(names):
        return _Y.least_squares.ols(*names, add_intercept=True, mode="residuals").over("key")

    return Workload(
        f"Polars residuals, {n_rows:,} x {n_cols} in {n_groups:,} groups",
        functools.partial(problems.regression, n_rows, n_cols),
        of(lambda names: _Y.fastols.residuals(names, by="key")),
        {"polars-ds": of(by_polars_ds), "polars-ols": of(by_polars_ols)},
        predicts=True,
    )


def _parquet(n_rows, n_cols, n_groups):
    keys, folder = problems.shuffled_keys(n_rows, n_groups), tempfile.TemporaryDirectory()

    def saved(X, y):
        (frame, names), path = peers.polars_frame(X, y, key=keys), Path(folder.name, "a.parquet")
        if not path.exists():
            frame.write_parquet(path)
        return path, names

    def ours(X, y):
        path = saved(X, y)[0]
        return lambda: fastols.fit_formula("y ~ .", path, by="key"), _params

    def by_polars_ds(X, y):
        path, names = saved(X, y)
        query = polars_ds.lin_reg(*names, target="y", add_bias=True).alias("fit")
        return polars.scan_parquet(path).group_by("key").agg(
            query
        ).collect, lambda table: intercept_first(table["fit"])

    return Workload(
        f"fit_formula(by=), Parquet, {n_rows:,} x {n_cols} in {n_groups:,} groups",
        functools.partial(problems.regression, n_rows, n_cols),
        ours,
        {"polars-ds": by_polars_ds},
    )


def _cube(n_rows, n_lats, n_lons):
    import xarray

    def cube(X, y):
        return xarray.DataArray(
            pipelines.cube(y, n_lats), {"time": X[:, 0]}, ["time", "lat", "lon"]
        )

    def ours(X, y):
        values, dims = cube(X, y), {"input_core_dims": [["time"]], "output_core_dims": [["term"]]}

        def trend(y):
            return fastols.fit_batch(X, y, axis=-1, missing="drop").params

        return lambda: xarray.apply_ufunc(trend, values, **dims), np.asarray

    def polyfit(X, y):
        values = cube(X, y)
        return lambda: values.polyfit("time", 1), lambda found: found.polyfit_coefficients[::-1].T

    return Workload(
        f"fit_batch(axis=) under xarray, {n_rows} x {n_lats} x {n_lons}",
        functools.partial(problems.series, n_rows, n_lats * n_lons),
        ours,
        {"DataArray.polyfit": polyfit},
    )


def board():
    yield _ridge(1_000_000, 10, 50_000)
    yield _monthly(4_000_000, 1000)
    for shape in [(2_000_000, 5, 10_000), (2_000_000, 1, 100), (10_000, 3, 100)]:
        yield _residuals(*shape)
    yield _parquet(2_000_000, 5, 10_000)
    if importlib.util.find_spec("xarray"):
        yield _cube(480, 180, 360)
