"""`fit_formula`: one regression from a formula and any source of named columns."""

import sys
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from .._core.faults import NoRowsError
from .._core.regression import Regression
from .._inputs.formula.dataset import Dataset, no_rows
from .._inputs.problem import counts_repeats, drops_rows
from .._inputs.schema import Schema
from .._inputs.table import Data
from .._kernels.summary import N_MISSING, N_ROWS
from .._results.fit import Fit
from .formula_totals import add_dataset, finished
from .warning import warn_of_dropped


def fit_formula(
    formula: str,
    data: Data,
    *,
    weights: Data = None,
    weight_kind: Literal["precision", "frequency"] = "precision",
    missing: Literal["raise", "drop"] = "drop",
    sep: str | None = None,
    decimal: str = ".",
    encoding: str = "utf-8",
    na: Sequence[str] = (),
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
    sep, decimal, encoding : str, optional
        A text file's separator, decimal mark and encoding. By default the header shows `sep`.
    na : sequence of str
        Further spellings of a missing value in a text file.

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
    >>> result.names[1:], result.coef
    (('shop[T.b]', 'x'), array([10.,  2.]))
    >>> result.predict({"x": [5], "shop": ["a"]})
    array([11.])
    """
    frequency = counts_repeats(weight_kind)
    dataset = Dataset(
        formula,
        data,
        namespace=caller_namespace(),
        weights=weights,
        drop=drops_rows(missing),
        options={"sep": sep, "decimal": decimal, "encoding": encoding, "na": na},
    )
    regression, schema = regress_dataset(dataset)
    result = Fit(regression, schema, frequency)
    if regression.has_dropped:
        warn_of_dropped(result)
    return result


def caller_namespace(depth: int = 0) -> Mapping[str, Any]:
    """Return the variables of the caller's caller, or of `depth` frames further up."""
    frame = sys._getframe(2 + depth)
    return ChainMap(frame.f_locals, frame.f_globals)


def regress_dataset(dataset: Dataset) -> tuple[Regression, Schema]:
    """Return the regression in the final design, which the schema carries, from one pass."""
    if (totals := add_dataset(None, dataset)) is None:
        raise no_rows()
    if (tally := totals.summary.tally)[N_ROWS] == 0:
        raise NoRowsError(
            f"No rows are left to fit: {tally[N_MISSING]:,.0f} have a missing value, and any "
            "others have zero weight."
        )
    summary, schema = finished(totals)
    regression = Regression.without_rows(summary, dataset.formula.intercept, with_sse=True)
    regression.check_range()
    return regression, schema
