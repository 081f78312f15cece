"""`fit_formula`: one regression from a formula and any source of named columns."""

import sys
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from .._inputs.amounts import read_ridge
from .._inputs.clusters import split_ways
from .._inputs.formula.dataset import Dataset
from .._inputs.options import counts_repeats, drops_rows
from .._inputs.table import Data
from .._results.many_fits import Fits
from .._results.one_fit import Fit
from .._results.request import read_request
from .dataset_fit import fit_dataset
from .finishing import Settings
from .formula_many import fit_many
from .slides import Rolling
from .warning import warn_of_dropped


def fit_formula(
    formula: str,
    data: Data,
    *,
    where: str | None = None,
    by: Data = None,
    window: Any = None,
    step: Any = None,
    halflife: Any = None,
    min_rows: int | None = None,
    full_cov: bool = False,
    weights: Data = None,
    weight_kind: Literal["precision", "frequency"] = "precision",
    missing: Literal["raise", "drop"] = "drop",
    cov: str | None = None,
    cluster: Data = None,
    times: Data = None,
    lags: int | None = None,
    ridge: float = 0.0,
    sep: str | None = None,
    decimal: str = ".",
    encoding: str = "utf-8",
    na: Sequence[str] = (),
    keep_default_na: bool = True,
) -> Fit | Fits:
    """Fit a formula such as ``"y ~ x + C(group)"`` by least squares.

    Parameters
    ----------
    formula : str
        Targets, a tilde and terms, with patsy's names for the columns. A name is a column of
        `data`, a known function or else a variable of the caller. After a bar come factors to
        absorb, as in ``y ~ x | firm + year``, or instruments, as in ``y ~ x | d ~ z``. See
        docs/formulas.md.
    data : frame, dict, Polars LazyFrame, Dask frame, iterable of frames, path or glob
        It is read in batches, and only for the columns used.
    where : str, optional
        A condition such as ``"year >= 2000 and age < 65"``. Only the rows that meet it are used.
    by : str or list of str, optional
        Columns of keys or, for a frame in memory, the keys themselves. Each group is fitted alone,
        on the same columns, and the result is `Fits`.
    window, step, halflife, min_rows, full_cov : optional
        As in `fit_rolling`, for a frame in memory, and the result is `Fits`. `times` is then as
        there too, or names a column. `min_rows` alone gives windows that only grow.
    weights : str, optional
        The name of a column of weights. For a frame in memory, it may be the weights themselves.
    weight_kind : {"precision", "frequency"}
        What weights mean, as in `fit`.
    missing : {"drop", "raise"}
        What to do about rows that lack a value in a column used. `Fit.n_missing` counts them.
    cov, lags : optional
        Robust errors, as in `fit`. They read the data a second time.
    cluster : str or list of two, optional
        The name of a column of cluster keys, or of several to cross, as in ``"state^year"``. For a
        frame in memory, it may be the keys themselves, in any form that `fit` takes.
    times : str, optional
        The column of periods, for cov="DK". For a frame in memory, it may be the periods.
    ridge : float
        A penalty, as in `fit`.
    sep, decimal, encoding : str, optional
        A text file's separator, decimal mark and encoding. By default the header shows `sep`.
    na : sequence of str
        Further spellings of a missing value in a text file.
    keep_default_na : bool
        Whether the usual spellings, such as ``NA``, are missing too. An empty cell always is.

    Returns
    -------
    Fit or Fits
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
    rolling = Rolling(window, times, step, halflife, min_rows, full_cov)
    is_timed = times is not None and not rolling.is_given
    request = read_request(cov, bool(ways), lags, frequency, is_timed)
    ridge = read_ridge(ridge, is_robust=request is not None)
    reading: dict[str, Any] = {
        "namespace": caller_namespace(),
        "weights": weights,
        "drop": drops_rows(missing),
        "options": {
            "sep": sep,
            "decimal": decimal,
            "encoding": encoding,
            "na": na,
            "keep_default_na": keep_default_na,
        },
        "where": where,
    }
    if by is not None or rolling.is_given:
        return fit_many(formula, data, by, rolling, weight_kind, ridge, request, reading)
    reading["keys_for"] = "cluster" if times is None else "times"
    ways = ways if times is None else split_ways(times, "times")
    dataset = Dataset(formula, data, keys=ways, with_parts=True, **reading)
    result = fit_dataset(dataset, Settings(frequency, request, ridge), dataset.keys)
    warn_of_dropped(result)
    return result


def caller_namespace() -> Mapping[str, Any]:
    """Return the variables of the caller's caller."""
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)
