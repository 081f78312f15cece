import doctest
import pickle

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import fastols.polars
from fastols import fit, fit_groups, fit_rolling

y = pl.col("y").fastols


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    table = pl.DataFrame({name: rng.standard_normal(400) for name in ("y", "x1", "x2")})
    row = pl.int_range(400)
    table = table.with_columns(
        pl.when(row % 13 > 0).then("y"),
        pl.when(row % 17 > 0).then("x1").otherwise(np.nan),
        w=rng.uniform(0.5, 2, 400),
        g=pl.when(row == 5).then(pl.lit("alone")).otherwise(rng.choice(["a", "b", "c"], 400)),
        day=pl.date(2020, 1, 1) + pl.duration(days=row),
    )
    return pl.concat([table[:150], table[150:]], rechunk=False)


def assert_column(frame, expression, wanted):
    found = frame.select(expression).to_series()
    table = found.struct.unnest() if found.dtype == pl.Struct else found.to_frame()
    assert not table.select(pl.any_horizontal(pl.all().is_nan().any())).item()
    assert_allclose(table.to_numpy().reshape(np.shape(wanted)), wanted, 1e-9)


def test_the_example():
    assert doctest.testmod(fastols.polars) == (0, 4)


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"ridge": 3.0}], ids=str)
def test_expressions_are_the_fits_of_the_functions(frame, options):
    frame = frame.with_columns(pl.when(pl.int_range(400) != 9).then("g"))
    X, target = frame["x1", "x2"], frame["y"]
    ours, theirs = (
        {"weights": "w", **options},
        {"weights": frame["w"], "missing": "drop", **options},
    )
    single = fit(X, target, **theirs)
    assert_column(frame, y.coef("x1", "x2", **ours), single.params)
    assert_column(frame, y.residuals("x1", "x2", **ours), single.residuals(X, target))
    groups = fit_groups(X, target, frame["g"], **theirs)
    assert_column(frame, y.predict(["x1", "x2"], by="g", **ours), groups.predict(X))
    params = dict(zip(groups.keys, groups.params, strict=True)) | {None: single.params * np.nan}
    assert_column(frame, y.coef("x1", "x2", by="g", **ours), [params[g] for g in frame["g"]])
    windows = fit_rolling(X, target, "2mo", times=frame["day"], groups=frame["g"], **theirs)
    ours |= {"by": "g", "window": "2mo", "times": "day"}
    assert_column(frame, y.coef("x1", "x2", **ours), windows.params)
    assert_column(
        frame, y.residuals("x1", "x2", lag=1, **ours), windows.residuals(X, target, lag=1)
    )


@pytest.mark.parametrize("kind", ["predict", "residuals", "coef"])
@pytest.mark.parametrize("options", [{}, {"window": 20, "min_rows": 9}, {"halflife": 9}], ids=str)
def test_over_gives_what_by_does(frame, kind, options):
    method = getattr(y, kind)
    wanted = frame.select(method("x1", "x2", by="g", **options))
    assert_frame_equal(frame.select(method("x1", "x2", **options).over("g")), wanted, rel_tol=1e-9)


def test_coef_is_an_aggregation(frame):
    table = frame.group_by("g").agg(y.coef("x1")).sort("g").unnest("y")
    wanted = fit_groups(frame["x1"], frame["y"], frame["g"], missing="drop").to_frame(
        "params", backend="polars"
    )
    assert_frame_equal(table, wanted)


FOLLOWERS = {
    "filter": lambda query: query.filter(pl.col("x2") > 0),
    "key filter": lambda query: query.filter(pl.col("g") == "b"),
    "head": lambda query: query.head(7),
    "slice": lambda query: query.slice(200, 9),
    "tail": lambda query: query.tail(3).select("out"),
    "top": lambda query: query.sort("w").head(5),
}


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("follow", FOLLOWERS)
def test_what_follows_in_a_lazy_query_does_not_change_the_fit(frame, follow, engine, tmp_path):
    frame.write_parquet(tmp_path / "rows.parquet", row_group_size=32)
    for expression in (
        y.residuals("x1", by="g"),
        y.coef("x1"),
        y.predict("x2", window=9, min_rows=3),
    ):
        query = pl.scan_parquet(tmp_path / "rows.parquet").with_columns(out=expression)
        wanted = FOLLOWERS[follow](frame.with_columns(out=expression))
        assert FOLLOWERS[follow](query).collect_schema() == wanted.schema
        assert_frame_equal(FOLLOWERS[follow](query).collect(engine=engine), wanted, rel_tol=1e-9)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_expressions_on_the_same_columns_stay_apart(frame, engine):
    named = {
        "a": y.predict("x1", by="g"),
        "b": y.residuals("x1", by="g"),
        "c": y.residuals("x1", by="g", ridge=9),
        "d": y.residuals("x1").over("g"),
    }
    query = frame.lazy().with_columns(**named).filter(pl.col("x2") > 0, pl.col("b") < 1)
    wanted = frame.with_columns(
        frame.select(**{name: one}).to_series() for name, one in named.items()
    )
    wanted = wanted.filter(pl.col("x2") > 0, pl.col("b") < 1)
    assert_frame_equal(query.collect(engine=engine), wanted, rel_tol=1e-9)


def test_features_may_be_any_expressions(frame):
    x, both = pl.col("x2"), frame.select("x2", square=pl.col("x2") ** 2)
    wanted = fit(both, frame["y"], missing="drop").predict(both)
    assert_column(frame, y.predict(x, x**2), wanted)
    assert_column(frame, y.predict(pl.lit(1), x, x**2, intercept=False), wanted)
    picked = pickle.loads(pickle.dumps(y.coef(cs.starts_with("x"), by=[pl.col("w") > 1, x > 0])))
    assert frame.select(picked).unnest("y").columns == ["const", "x1", "x2"]


def test_several_targets_are_fitted_in_turn(frame):
    found = frame.select(pl.col("y", "x1").fastols.residuals("x2", by="g"))
    assert_frame_equal(
        found, frame.select(pl.col(n).fastols.residuals("x2", by="g") for n in ("y", "x1"))
    )


@pytest.mark.parametrize("options", [{}, {"by": "g"}, {"by": "g", "window": 5}], ids=str)
def test_no_usable_rows_give_nulls(frame, options):
    nothing = pl.lit(None, pl.Float64)
    for rows in (
        frame[:0],
        frame[:1],
        frame.with_columns(x1=nothing),
        frame.with_columns(y=nothing, g=nothing),
    ):
        found = rows.with_columns(a=y.predict("x1", **options), b=y.coef("x1", **options))
        assert found["a"].null_count() == found["b"].struct.field("x1").null_count() == len(rows)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: y.residuals(), "at least one feature"),
        (lambda: y.residuals("x1", lag=1), "need a `window`"),
        (lambda: y.residuals("x1", ridge=-1), "`ridge` must be"),
        (lambda: y.residuals("x1", by=np.ones(400)), "names or expressions"),
        (lambda: y.residuals("x1", windw=3), "`fastols.residuals` has no option `windw`"),
        (lambda: y.coef("x1", window=3, lag=1), "`fastols.coef` has no option `lag`"),
        (lambda: y.residuals("g"), "must hold numbers, but it holds text"),
        (lambda: y.residuals(pl.col("x2") / 0, by="g"), "inf"),
        (lambda: y.residuals("x1", window="9d"), "needs `times`"),
    ],
)
def test_bad_expressions(frame, build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        frame.select(build())
