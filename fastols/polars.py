"""Regression as Polars expressions. Importing this adds ``.fastols`` to every expression.

>>> import polars as pl
>>> import fastols.polars
>>> sales = pl.DataFrame({"y": [0, 3, 0, 5, 6], "x": [0, 1, 2, 0, None], "shop": list("aaabb")})
>>> sales.select(pl.col("y").fastols.residuals("x", by="shop"))["y"].to_list()
[-1.0, 2.0, -1.0, None, None]
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from ._api.groups import fits_by_group
from ._api.many import read_options
from ._api.rolling import rolling_fits
from ._api.slides import Rolling
from ._api.warning import warn_of_dropped
from ._engine.driver import regress
from ._engine.many.outcomes import Options
from ._engine.penalties.ridge import ridge_of_rows
from ._engine.rows.faults import NoRowsError
from ._engine.rows.parts import Rows
from ._inputs.amounts import read_ridge
from ._inputs.keys import crossed, read_keys
from ._inputs.options import whole_number
from ._inputs.problem import read
from ._inputs.schema import Schema
from ._results.layouts import Grouped
from ._results.one_fit import Fit

__all__ = ["Regressions"]

Columns: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr]

_LONG_CHUNK = 1 << 16  # rows


@pl.api.register_expr_namespace("fastols")
class Regressions:
    """Fits of an expression on some features, as in ``pl.col("y").fastols.residuals("x")``.

    Rows with a null or NaN are left out of the fits, and what is then undefined is null. Under
    ``over`` or ``group_by`` each group is fitted in turn, so `by` is much faster.
    """

    def __init__(self, target: pl.Expr) -> None:
        self._target = target

    def predict(self, *features: Columns, lag: int = 0, **options: Any) -> pl.Expr:
        """Return each row's prediction from its own fit. The row need not have a target.

        Parameters
        ----------
        *features : str, expression, selector or list of those
        lag : int
            For windows, use the fit from so many rows or times earlier, as in `Fits.predict`.
        **options
            `by`, columns of keys, fits each group alone. `window`, `times`, `halflife` and
            `min_rows` are as in `fit_rolling`, and `weights`, `intercept` and `ridge` as in `fit`.
            `by`, `times` and `weights` are names or expressions.

        Returns
        -------
        polars.Expr
            Of type Float64, and named as the target is.
        """
        return _expression(self._target, "predict", features, lag, **options)

    def residuals(self, *features: Columns, lag: int = 0, **options: Any) -> pl.Expr:
        """Return the target less its prediction, unweighted.

        Parameters
        ----------
        *features, lag, **options
            As for `predict`.

        Returns
        -------
        polars.Expr
            Of type Float64, and named as the target is.
        """
        return _expression(self._target, "residuals", features, lag, **options)

    def coef(self, *features: Columns, **options: Any) -> pl.Expr:
        """Return the params of each row's fit. With no groups or windows it is an aggregation.

        Parameters
        ----------
        *features, **options
            As for `predict`. Each feature needs a name of its own.

        Returns
        -------
        polars.Expr
            A struct, with the field "const" for any intercept and then one for each feature.
        """
        return _expression(self._target, "coef", features, 0, **options)


class _Task(NamedTuple):
    """What to compute from the columns: the target, then so many of each role."""

    kind: str
    counts: tuple[int, ...]  # of features, keys, times and weights
    rolling: Rolling | None
    intercept: bool
    ridge: float
    lag: int

    @property
    def is_scalar(self) -> bool:
        return self.kind == "coef" and not (self.counts[1] or self.rolling)


def _expression(
    target: pl.Expr,
    kind: str,
    features: Sequence[Columns],
    lag: int,
    /,
    *,
    by: Columns | None = None,
    window: Any = None,
    times: str | pl.Expr | None = None,
    halflife: Any = None,
    min_rows: int | None = None,
    weights: str | pl.Expr | None = None,
    intercept: bool = True,
    ridge: float = 0.0,
    **unknown: Any,
) -> pl.Expr:
    if unknown:
        raise TypeError(
            f"`fastols.{kind}` has no option `{next(iter(unknown))}`. It takes `by`, `window`, "
            "`times`, `halflife`, `min_rows`, `weights`, `intercept` and `ridge`."
        )
    roles = [[e for some in features for e in _listed(some)], *map(_listed, (by, times, weights))]
    rolling = Rolling(window, times, None, halflife, min_rows)
    if not roles[0]:
        raise ValueError(f'`{kind}` needs at least one feature, as in `{kind}("x")`.')
    if not rolling.is_given and (lag or times is not None):
        raise ValueError("`lag` and `times` belong to rolling fits, so they need a `window`.")
    windows = rolling._replace(times=None) if rolling.is_given else None
    settings = bool(intercept), read_ridge(ridge), whole_number(lag, "lag")
    task = _Task(kind, tuple(map(len, roles)), windows, *settings)
    dtype: Any = pl.Float64
    if kind == "coef":
        terms = [pl.lit(1.0).alias("const")] * task.intercept + roles[0]
        dtype = pl.dtype_of(pl.struct(term.cast(pl.Float64) for term in terms))
    # A struct keeps the names of its columns, and makes one input of all that a selector picks.
    inputs = [target, *(pl.struct(column) for role in roles for column in role)]
    function = functools.partial(_compute, task)
    return pl.map_batches(inputs, function, dtype, returns_scalar=task.is_scalar)


def _listed(columns: Columns | None) -> list[pl.Expr]:
    if columns is None:
        return []
    if isinstance(columns, str | pl.Expr):
        columns = [columns]
    if not isinstance(columns, list | tuple):
        raise TypeError(f"Columns must be names or expressions; got {type(columns).__name__}.")
    return [column if isinstance(column, pl.Expr) else pl.col(column) for column in columns]


def _compute(task: _Task, inputs: Sequence[pl.Series]) -> pl.Series:
    target, rest = inputs[0], iter(inputs[1:])
    features, by, times, weights = (
        _columns(itertools.islice(rest, count), len(target)) for count in task.counts
    )
    X, y = {name: _numbers(column) for name, column in features.items()}, _numbers(target)
    rows, schema = read(X, y, _numbers(_only(weights, "weights")) if weights else None, True)
    options = read_options(schema, task.intercept, "precision", task.ridge, False)
    keys = crossed(read_keys(by, "by", rows.n_rows, None)) if by and rows.n_rows else None
    fits: Any
    if rows.n_rows == 0 or (keys and not keys.n_levels):
        fits = None
    elif task.rolling:
        rolling = task.rolling._replace(times=_only(times, "times") if times else None)
        fits = rolling_fits(rows, schema, options, keys, rolling)
    elif keys:
        fits = fits_by_group(rows, schema, options, keys, Grouped({}, keys.codes))
    else:
        fits = _one_fit(rows, schema, options)

    names = ["const"] * task.intercept + list(X)
    if fits is None:
        nulls = pl.Series(dtype=pl.Float64).clear(1 if task.is_scalar else rows.n_rows)
        if task.kind != "coef":
            return nulls
        return pl.DataFrame(dict.fromkeys(names, nulls)).to_struct()
    if task.kind != "coef":
        lag = {"lag": task.lag} if task.lag else {}  # which a single fit does not take
        values = fits.predict(X, **lag) if task.kind == "predict" else fits.residuals(X, y, **lag)
        return pl.Series(values=values, nan_to_null=True)
    columns = dict(zip(names, np.atleast_2d(fits.params).T, strict=True))
    params = pl.DataFrame(columns, nan_to_null=True)
    if keys and not task.rolling:
        params = params.vstack(params.clear(1))[keys.codes]  # -1 picks the row of nulls
    return params.to_struct()


def _columns(structs: Iterable[pl.Series], n_rows: int) -> dict[str, pl.Series]:
    """Return the fields of some structs. Repeated names get primes, and literals fill the rows."""
    columns: dict[str, pl.Series] = {}
    for column in (column for struct in structs for column in struct.struct.unnest()):
        name = column.name
        while name in columns:
            name += "'"
        columns[name] = column.new_from_index(0, n_rows) if len(column) == 1 else column
    return columns


def _only(columns: dict[str, pl.Series], name: str) -> pl.Series:
    if len(columns) > 1:
        raise ValueError(f"`{name}` must be one column; got {list(columns)}.")
    return next(iter(columns.values()))


def _numbers(column: pl.Series) -> Any:
    """Convert once what the reader would convert or join twice: for the fit, and for the rows."""
    dtype, has_nulls = column.dtype, column.has_nulls()
    is_exact = dtype.is_float() or (dtype in (pl.Int32, pl.Int64) and not has_nulls)
    is_scrappy = len(column) < _LONG_CHUNK * column.n_chunks()
    return column.to_numpy() if is_exact and (has_nulls or is_scrappy) else column


def _one_fit(rows: Rows, schema: Schema, options: Options) -> Fit | None:
    """Fit all the rows, unless they are too few for one of many fits."""
    if rows.n_rows < options.fewest_rows:
        return None
    try:
        if options.ridge:
            return Fit(ridge_of_rows(rows, options.intercept, options.ridge), schema)
        fit = Fit(regress(rows, options.intercept), schema)
    except NoRowsError:
        return None
    if fit.nobs < options.fewest_rows:
        return None
    warn_of_dropped(fit)
    return fit
