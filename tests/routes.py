"""Every way to hand over a problem, and every way to fit it. A new one joins a table here."""

import functools
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import scipy.sparse
from hypothesis import assume
from samples import LAYOUTS

import fastols


@dataclass(repr=False)
class Problem:
    """Values, and the form in which they are handed over. A masked cell is a gap."""

    X: np.ma.MaskedArray
    y: np.ma.MaskedArray  # of shape (n,) or (n, k)
    weights: np.ma.MaskedArray | None
    intercept: bool
    missing: str
    source: str
    layout: str
    pickled: bool
    folder: Path | None = None

    def __repr__(self):
        arrays = (self.X, self.y, self.weights)
        kinds = [None if v is None else (v.shape, v.dtype.name, int(v.mask.sum())) for v in arrays]
        return f"<{kinds} {self.options} {self.source}, {self.layout}, pickled={self.pickled}>"

    def __getitem__(self, rows):
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, X=self.X[rows], y=self.y[rows], weights=weights)

    def handed(self, values, name):
        return None if values is None else SOURCES[self.source](values, name, LAYOUTS[self.layout])

    @property
    def arguments(self):
        return self.handed(self.X, "x"), self.handed(self.y, "y"), self.handed(self.weights, "w")

    @property
    def options(self):
        return {"intercept": self.intercept, "missing": self.missing}

    @property
    def batches(self):
        return [self[rows] for rows in np.array_split(np.arange(len(self.X)), min(len(self.X), 3))]

    @property
    def formula(self):
        targets, features = (" + ".join(columns(*pair)) for pair in [(self.y, "y"), (self.X, "x")])
        return f"{targets} ~ {features}{'' if self.intercept else ' - 1'}"

    @property
    def weights_name(self):
        return None if self.weights is None else "w"

    @property
    def features(self):
        """X for a formula, which would take booleans for categories."""
        return columns(self.X.astype("u1") if self.X.dtype == bool else self.X, "x")

    @property
    def data(self):
        table = self.features | columns(self.y, "y")
        table |= {} if self.weights is None else {"w": self.weights}
        return TABLES[self.source](table, LAYOUTS[self.layout], self.folder)

    def kept(self, result):
        return pickle.loads(pickle.dumps(result)) if self.pickled else result


def columns(values, name):
    if values.ndim == 1:
        return {name: values}
    return {f"{name}{j + 1}": column for j, column in enumerate(values.T)}


def plain(values, lay=np.asarray):
    """Return an array with NaN for each gap, which only floats can hold."""
    if not np.ma.is_masked(values):
        return lay(values.data)
    return lay((values if values.dtype.kind == "f" else values.astype(float)).filled(np.nan))


def _arrow(table, *_):
    arrays = {name: pa.array(v.data, mask=np.ma.getmaskarray(v)) for name, v in table.items()}
    return pa.table({name: pa.chunked_array([v[:3], v[3:]]) for name, v in arrays.items()})


def _dict(table, lay, *_):
    return {name: plain(values, lay) for name, values in table.items()}


def _csv(table, lay, folder):
    # A file's numbers are float64, so a float32 is written in full.
    frame = pd.DataFrame({name: plain(values.astype(float)) for name, values in table.items()})
    frame.to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


def _parquet(table, lay, folder):
    pyarrow.parquet.write_table(_arrow(table), folder / "data.parquet", row_group_size=1000)
    return folder / "data.parquet"


# Each makes one table from a dict of columns, a layout and a folder.
FRAMES = {
    "dict": _dict,
    "pandas": lambda table, lay, *_: pd.DataFrame(_dict(table, lay), copy=False),
    "pandas on Arrow": lambda *given: _arrow(*given).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda *given: pl.from_arrow(_arrow(*given), rechunk=False),
    "Arrow": _arrow,
    "Dask frame": lambda table, *_: dd.from_pandas(pd.DataFrame(_dict(table, np.array)), 2),
}
TABLES = FRAMES | {
    "lazy Polars": lambda *given: FRAMES["Polars"](*given).lazy(),
    "CSV": _csv,
    "Parquet": _parquet,
}


def _from_frame(make, values, name, lay):
    frame = make(columns(values, name), lay)
    return frame[name] if values.ndim == 1 else frame


def _sparse(kind, values, name, lay):
    if name != "x" or values.ndim == 1:
        return plain(values, lay)
    return kind(plain(values))


# Each makes one argument from its values, its name and a layout.
SOURCES = {
    "array": lambda values, name, lay: plain(values, lay),
    "list": lambda values, name, lay: plain(values).tolist(),
    "masked": lambda values, name, lay: np.ma.array(lay(values.data), mask=values.mask),
    "CSR": functools.partial(_sparse, scipy.sparse.csr_array),
    "CSC": functools.partial(_sparse, scipy.sparse.csc_matrix),
    "Dask array": lambda values, name, lay: da.from_array(plain(values, lay), len(values) // 2 + 1),
    **{name: functools.partial(_from_frame, make) for name, make in FRAMES.items()},
}
IN_MEMORY = [name for name in SOURCES if "Dask" not in name]
ARRAYS = ["array", "list", "masked"]


class Answer(NamedTuple):
    coef: np.ndarray
    intercept: np.ndarray | float
    predictions: np.ndarray | None = None  # for the problem's own rows
    bse: np.ndarray | None = None
    nobs: float | None = None


def _of_fit(problem, fit, rows):
    fit = problem.kept(fit)
    return Answer(fit.coef, fit.intercept, np.asarray(fit.predict(rows)), fit.bse, fit.nobs)


def _of_fits(fits, index, predictions):
    coef, intercept, bse, nobs = (
        v[index] for v in (fits.coef, fits.intercept, fits.bse, fits.nobs)
    )
    return Answer(coef, intercept, predictions, bse, nobs)


def by_fit(problem):
    X, y, weights = problem.arguments
    return _of_fit(problem, fastols.fit(X, y, weights=weights, **problem.options), X)


def by_many_targets(problem):
    """Repeat the targets until they are fitted in bands, and take the last of them."""
    y = problem.y.reshape(len(problem.y), -1)
    copies, last = 2100 // y.shape[1], slice(-y.shape[1], None)
    assume(len(y) <= 300)
    X, y, weights = replace(problem, y=np.ma.concatenate([y] * copies, axis=1)).arguments
    fit = problem.kept(fastols.fit(X, y, weights=weights, **problem.options))
    predictions = fit.predict(X)[:, last]
    return Answer(fit.coef[last], fit.intercept[last], predictions, fit.bse[last], fit.nobs)


def by_formula(problem):
    fit = fastols.fit_formula(
        problem.formula, problem.data, weights=problem.weights_name, missing=problem.missing
    )
    return _of_fit(problem, fit, _dict(problem.features, np.array))


def by_updates(problem):
    moments = fastols.Moments(missing=problem.missing)
    for batch in problem.batches:
        moments = problem.kept(moments.update(*batch.arguments))
    return _of_fit(problem, moments.fit(intercept=problem.intercept), problem.arguments[0])


def by_merges(problem):
    parts = [fastols.Moments(missing=problem.missing).update(*b.arguments) for b in problem.batches]
    moments = functools.reduce(fastols.Moments.merge, map(problem.kept, parts[::-1]))
    return _of_fit(problem, moments.fit(intercept=problem.intercept), problem.arguments[0])


def by_formula_updates(problem):
    moments = fastols.Moments(
        formula=problem.formula, weights=problem.weights_name, missing=problem.missing
    )
    for batch in problem.batches:
        moments = problem.kept(moments.update(batch.data))
    return _of_fit(problem, moments.fit(), _dict(problem.features, np.array))


def by_groups(problem):
    """Fit it twice over, as two groups whose rows take turns."""
    n_rows = len(problem.X)
    X, y, weights = problem[np.arange(n_rows).repeat(2)].arguments
    fits = fastols.fit_groups(X, y, np.tile([8, 3], n_rows), weights=weights, **problem.options)
    fits = problem.kept(fits)
    return _of_fits(fits, 1, fits.predict(X)[::2])


def by_rolling(problem, expanding=False):
    """Take the last window, which has let an earlier copy of the rows go unless it expands."""
    n_rows = len(problem.X)
    X, y, weights = problem[np.tile(np.arange(n_rows), 1 if expanding else 2)].arguments
    window = None if expanding else n_rows
    assume(expanding or n_rows >= problem.X.shape[1] + problem.intercept)
    fits = fastols.fit_rolling(X, y, window, min_rows=1, weights=weights, **problem.options)
    fits = problem.kept(fits)
    return _of_fits(fits, -1, fits.predict(X)[-1:])


def by_series(problem):
    y = problem.y.reshape(len(problem.y), -1)
    X, y, weights = replace(problem, y=y).arguments
    fits = problem.kept(fastols.fit_batch(X, y, weights=weights, **problem.options))
    return _of_fits(fits, ..., fits.predict(X))


def by_stack(problem, count=3):
    X, y = (problem.handed(np.ma.stack([values] * count), "") for values in (problem.X, problem.y))
    fits = problem.kept(fastols.fit_batch(X, y, weights=problem.arguments[2], **problem.options))
    return _of_fits(fits, 2, fits.predict(X)[2])


def by_estimator(make, first, later, problem):
    """Call the method `first` on the first batch or, if there is no `later`, on all the rows."""
    model, batches = make(fit_intercept=problem.intercept), problem.batches if later else [problem]
    assume(first != "fit" or problem.weights is None or batches[0].weights.data.any())
    for index, batch in enumerate(batches):
        if index > 1:
            model = problem.kept(model)
        getattr(model, later if index else first)(*batch.arguments)
    model = problem.kept(model)
    return Answer(model.coef_, model.intercept_, np.asarray(model.predict(problem.arguments[0])))


def by_wls(problem):
    X, y, weights = problem.arguments
    model = fastols.WLS(y, X, 1.0 if weights is None else weights, problem.missing)
    results = problem.kept(model.fit())
    return Answer(results.params, 0, np.asarray(results.predict(X)), results.bse, results.nobs)


def by_wls_formula(problem):
    model = fastols.wls(
        problem.formula, problem.data, weights=problem.weights_name, missing=problem.missing
    )
    results = problem.kept(model.fit())
    predictions = results.predict(_dict(problem.features, np.array))
    params = np.r_[[] if problem.intercept else 0, results.params]
    return Answer(params[1:], params[0], np.asarray(predictions), results.bse, results.nobs)


def by_lstsq(problem):
    return Answer(fastols.lstsq(*problem.arguments[:2])[0].T, 0)


def by_linregress(problem):
    x, y, _ = replace(problem, X=problem.X[:, 0]).arguments
    policy = "omit" if problem.missing == "drop" else "raise"
    line = problem.kept(fastols.linregress(x, y, nan_policy=policy))
    return Answer(line.slope, line.intercept)


def by_polyfit(problem):
    roots = None
    if problem.weights is not None:
        roots = np.ma.array(
            np.sqrt(abs(problem.weights.data), dtype=float), mask=problem.weights.mask
        )
    x, y, roots = replace(problem, X=problem.X[:, 0], weights=roots).arguments
    return Answer(*fastols.polyfit(x, y, 1, w=roots))


class Route(NamedTuple):
    """An interface, and the problems that it takes."""

    solve: Callable[[Problem], Answer]
    sources: list[str] = list(SOURCES)
    # Dependent columns are "dropped" or get the solution of "least norm". None takes full rank.
    dependent: str | None = "dropped"
    penalty: float = 0.0
    intercepts: tuple[bool, ...] = (True, False)
    shapes: tuple[str, ...] = ("tiny", "tall", "square", "wide")
    most_cols: int = 999
    several_targets: bool = True
    takes_weights: bool = True
    drops_gaps: bool = True
    many: bool = False  # each target has its own gaps, and a fit of too few rows is NaN
    refuses: tuple[str, ...] = ("gap", "infinity", "negative weight")


def _estimator(make, penalty, first, later=None):
    solve = functools.partial(by_estimator, make, first, later)
    sources = IN_MEMORY if later else list(SOURCES)
    return Route(solve, sources, "least norm", penalty, drops_gaps=False)


_RIDGE = functools.partial(fastols.Ridge, 30.0)
_DENSE = [name for name in IN_MEMORY if name not in ("CSR", "CSC")]
_TALL = ("tiny", "tall", "square")
_LINE = {"dependent": None, "shapes": _TALL, "intercepts": (True,), "most_cols": 1}

ROUTES = {
    "fit": Route(by_fit),
    "fit of many targets": Route(by_many_targets, ["array", "masked"]),
    "fit_formula": Route(by_formula, list(TABLES)),
    "Moments.update": Route(by_updates, IN_MEMORY),
    "Moments.merge": Route(by_merges, IN_MEMORY),
    "Moments of a formula": Route(by_formula_updates, list(TABLES)),
    "fit_groups": Route(by_groups, IN_MEMORY, many=True),
    "fit_rolling": Route(by_rolling, IN_MEMORY, shapes=_TALL, many=True),
    "fit_rolling, expanding": Route(lambda p: by_rolling(p, True), IN_MEMORY, many=True),
    "fit_batch of series": Route(by_series, IN_MEMORY, many=True),
    "fit_batch of a stack": Route(by_stack, ARRAYS, several_targets=False, many=True),
    "fit_batch of a long stack": Route(
        lambda p: by_stack(p, 67), ["array", "masked"], several_targets=False, many=True
    ),
    "LinearRegression": _estimator(fastols.LinearRegression, 0, "fit"),
    "LinearRegression.partial_fit": _estimator(fastols.LinearRegression, 0, *["partial_fit"] * 2),
    "LinearRegression, continued": _estimator(fastols.LinearRegression, 0, "fit", "partial_fit"),
    "Ridge": _estimator(_RIDGE, 30, "fit"),
    "Ridge, continued": _estimator(_RIDGE, 30, "fit", "partial_fit"),
    "WLS": Route(by_wls, _DENSE, "least norm", intercepts=(False,), several_targets=False),
    "wls": Route(by_wls_formula, list(FRAMES)[:-1], None, shapes=_TALL, several_targets=False),
    "lstsq": Route(
        by_lstsq,
        [name for name in _DENSE if name != "dict"],
        "least norm",
        intercepts=(False,),
        takes_weights=False,
        drops_gaps=False,
        refuses=("gap", "infinity"),
    ),
    # As in SciPy, a bad value may give NaN rather than raise.
    "linregress": Route(
        by_linregress, _DENSE, several_targets=False, takes_weights=False, refuses=(), **_LINE
    ),
    # As in NumPy, the sign of a weight has no effect.
    "polyfit": Route(by_polyfit, _DENSE, drops_gaps=False, refuses=("gap", "infinity"), **_LINE),
}
