"""`fit_formula`: one regression from a formula and any source of named columns."""

import sys
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from .._engine.driver import regress_summary
from .._engine.rows.block import N_MISSING, N_ROWS
from .._engine.rows.faults import NoRowsError
from .._inputs.clusters import split_ways
from .._inputs.formula.dataset import Dataset, no_rows
from .._inputs.formula.values import Values
from .._inputs.options import counts_repeats, drops_rows
from .._inputs.table import Data
from .._results.one_fit import Fit
from .._results.request import Request, read_request
from .._results.robust import estimate
from .formula_totals import add_dataset, design_of, finished, with_baselines_dropped
from .totals import Totals
from .warning import warn_of_dropped


def fit_formula(
    formula: str,
    data: Data,
    *,
    weights: Data = None,
    weight_kind: Literal["precision", "frequency"] = "precision",
    missing: Literal["raise", "drop"] = "drop",
    cov: str | None = None,
    cluster: Data = None,
    lags: int | None = None,
    sep: str | None = None,
    decimal: str = ".",
    encoding: str = "utf-8",
    na: Sequence[str] = (),
    keep_default_na: bool = True,
) -> Fit:
    """Fit a formula such as ``"y ~ x + C(group)"`` by least squares.

    Parameters
    ----------
    formula : str
        Targets, a tilde and terms, with patsy's names for the columns. A name is a column of
        `data`, a known function or else a variable of the caller. See docs/formulas.md.
    data : frame, dict, Polars LazyFrame, Dask frame, iterable of frames, path or glob
        It is read in batches, and only for the columns used.
    weights : str, optional
        The name of a column of weights. For a frame in memory, it may be the weights themselves.
    weight_kind : {"precision", "frequency"}
        What weights mean, as in `fit`.
    missing : {"drop", "raise"}
        What to do about rows that lack a value in a column used. `Fit.n_missing` counts them.
    cov, lags : optional
        Robust errors, as in `fit`. They read the data a second time.
    cluster : str or list of two, optional
        The name of a column of cluster keys. For a frame in memory, it may be the keys themselves,
        in any form that `fit` takes.
    sep, decimal, encoding : str, optional
        A text file's separator, decimal mark and encoding. By default the header shows `sep`.
    na : sequence of str
        Further spellings of a missing value in a text file.
    keep_default_na : bool
        Whether the usual spellings, such as ``NA``, are missing too. An empty cell always is.

    Returns
    -------
    Fit
        Its `predict` takes frames with the formula's columns.

    Raises
    ------
    ValueError
        For a formula that does not suit the data or cannot be computed in batches, a bad value,
        or categories that make more than 2,000 columns.

    Warns
    -----
    DroppedColumnsWarning
        If a column depends on earlier ones. It gets coefficient 0.

    Examples
    --------
    >>> data = {"y": [3, 5, 17, 19], "x": [1, 2, 3, 4], "shop": ["a", "a", "b", "b"]}
    >>> result = fit_formula("y ~ x + shop", data)
    >>> result.names, result.params
    (('Intercept', 'shop[T.b]', 'x'), array([ 1., 10.,  2.]))
    >>> result.predict({"x": [5], "shop": ["a"]})
    array([11.])
    """
    frequency, ways = counts_repeats(weight_kind), split_ways(cluster)
    request = read_request(cov, bool(ways), lags, frequency)
    dataset = Dataset(
        formula,
        data,
        namespace=caller_namespace(),
        weights=weights,
        keys=ways,
        drop=drops_rows(missing),
        options={
            "sep": sep,
            "decimal": decimal,
            "encoding": encoding,
            "na": na,
            "keep_default_na": keep_default_na,
        },
    )
    result = fit_dataset(dataset, frequency, request, dataset.keys)
    warn_of_dropped(result)
    return result


def caller_namespace() -> Mapping[str, Any]:
    """Return the variables of the caller's caller."""
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)


def fit_dataset(
    dataset: Dataset, frequency: bool, request: Request | None, cluster: Sequence[str]
) -> Fit:
    if request:
        dataset.require_repeatable("A fit with robust errors")
    return finish_fit(add_dataset(None, dataset), frequency, request, cluster, dataset.fold)


def finish_fit(
    totals: Totals | None,
    frequency: bool,
    request: Request | None,
    cluster: Sequence[str],
    fold: Callable[..., Any],
) -> Fit:
    """Solve the totals in the final design. For robust errors, `fold` reads their rows again."""
    if totals is None:
        raise no_rows()
    if (tally := totals.summary.tally)[N_ROWS] == 0:
        raise NoRowsError(
            f"No rows are left to fit: {tally[N_MISSING]:,.0f} have a missing value, and any "
            "others have zero weight."
        )
    summary, schema = finished(totals)
    design = design_of(schema)
    summary = with_baselines_dropped(summary, design)
    regression = regress_summary(summary, design.formula.intercept, with_sse=True)
    regression.check_range()

    def passes(task: Callable[..., Any], merge: Callable[[Any, Any], Any]) -> Any:
        def add(total: Any, values: Values) -> Any:
            part = task(design.rows(values), values.keys(cluster))
            return part if total is None else merge(total, part)

        return fold(add, merge)

    robust = request and estimate(regression, request, passes)
    return Fit(regression, schema, frequency, robust=robust)
