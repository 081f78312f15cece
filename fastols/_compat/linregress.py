"""SciPy's `linregress`."""

import math
import warnings
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy.special import stdtr

from .._api.batch import fit_problems, new_stack
from .._engine.driver import regress
from .._engine.many.outcomes import Options
from .._engine.moments.summary import count_observations
from .._engine.rows.faults import BadValueError, NoRowsError, raise_first_fault
from .._engine.rows.parts import Labels
from .._engine.solve.regression import Regression
from .._inputs.arrays import as_numbers, mask_of, stacked_parts
from .._inputs.problem import read
from .._inputs.schema import Schema
from .._inputs.table import Data
from .._results.layouts import Layout
from .._results.many_fits import Fits

_LABELS = Labels(
    X="x", by_index=False, gap_remedy='Pass nan_policy="omit" to leave such pairs out.'
)
_IDENTICAL = "Cannot calculate a linear regression if all x values are identical."
_TAILS = {"two-sided": 0, "less": 1, "greater": -1}


class _Unpacked(NamedTuple):
    slope: float
    intercept: float
    rvalue: float
    pvalue: float
    stderr: float


class LinregressResult(_Unpacked):
    """Unpacks to five values, as SciPy's does. `intercept_stderr` is only an attribute."""

    __module__ = "fastols"

    intercept_stderr: float

    def __new__(cls, *values: Any) -> Self:
        result = tuple.__new__(cls, values[:5])
        result.intercept_stderr = values[5]
        return result

    def __getnewargs__(self) -> tuple[float, ...]:
        return (*self, self.intercept_stderr)

    def _asdict(self) -> dict[str, Any]:
        return {**super()._asdict(), "intercept_stderr": self.intercept_stderr}

    def _replace(self, **changes: float) -> Self:
        return type(self)(*(self._asdict() | changes).values())

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
        return f"LinregressResult({fields})"


def linregress(
    x: Data,
    y: Data,
    alternative: Literal["two-sided", "less", "greater"] = "two-sided",
    *,
    axis: int | tuple[int, ...] | None = 0,
    nan_policy: Literal["propagate", "omit", "raise"] = "propagate",
    keepdims: bool = False,
) -> LinregressResult:
    """Fit a line through points, in place of ``scipy.stats.linregress``.

    Parameters
    ----------
    x, y : array-like
        The points, which broadcast against each other on all but `axis`.
        A pair with a masked cell is left out.
    alternative : {"two-sided", "less", "greater"}
        The hypothesis about the slope that `pvalue` weighs against its being zero.
    axis : int, tuple of ints or None
        Along which each line's points lie. None is every axis.
    nan_policy : {"propagate", "omit", "raise"}
        Whether a NaN makes every result NaN, has its pair left out, or raises.
    keepdims : bool
        Whether the results keep `axis`, with length 1.

    Returns
    -------
    LinregressResult
        `slope`, `intercept`, `rvalue`, `pvalue`, `stderr` and `intercept_stderr`.

    Raises
    ------
    ValueError
        If the shapes disagree, or all x of a line are the same.

    Examples
    --------
    >>> slope, intercept, r, p, stderr = linregress([1, 2, 3, 4], [3, 5, 8, 9])
    >>> print(slope, intercept, round(r, 4))
    2.1 1.0 0.9845
    """
    if alternative not in _TAILS:
        raise ValueError(
            f'`alternative` must be "two-sided", "less" or "greater"; got {alternative!r}.'
        )
    if nan_policy not in ("propagate", "omit", "raise"):
        raise ValueError(
            f'`nan_policy` must be "propagate", "omit" or "raise"; got {nan_policy!r}.'
        )
    if type(x) is list or type(y) is list:  # which `np.ndim` would convert, and then forget
        x, y = (as_numbers(v, name) if type(v) is list else v for v, name in ((x, "x"), (y, "y")))
    tail = _TAILS[alternative]
    if axis == 0 and not keepdims and np.ndim(x) == np.ndim(y) == 1:
        return _one_line(x, y, tail, nan_policy)
    xs, ys, shape, kept_shape = _as_rows_of_points(x, y, axis)
    found: Iterable[Any]
    if len(xs) == 1:
        found = _one_line(xs[0], ys[0], tail, nan_policy)._asdict().values()
    else:
        found = _many_lines(xs, ys, tail, nan_policy)
    shape = kept_shape if keepdims else shape
    return LinregressResult(*(np.reshape(values, shape)[()] for values in found))


def _as_rows_of_points(
    x: Data, y: Data, axis: Any
) -> tuple[Any, Any, tuple[int, ...], tuple[int, ...]]:
    """Return x and y with a row for each line, and the batch's shape without and with `axis`."""
    ndim = max(np.ndim(x), np.ndim(y), 1)
    arrays = [
        np.array(given, copy=None, subok=np.ma.isMaskedArray(given), ndmin=ndim) for given in (x, y)
    ]
    along = normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)
    if any(arrays[0].shape[k] != arrays[1].shape[k] for k in along):
        raise ValueError(
            f"`x` and `y` must have the same length along axis {axis}, but their shapes are "
            f"{np.shape(x)} and {np.shape(y)}."
        )
    whole = np.broadcast_shapes(*(array.shape for array in arrays))
    others = [k for k in range(ndim) if k not in along]
    shape = tuple(whole[k] for k in others)
    n_points = math.prod(whole[k] for k in along)
    kept_shape = tuple(1 if k in along else whole[k] for k in range(ndim))

    def as_rows(array: Any) -> Any:
        points_last = np.broadcast_to(array, whole).transpose(*others, *along)
        return points_last.reshape(math.prod(shape), n_points)

    def with_mask(array: Any) -> Any:
        mask = mask_of(array)
        return as_rows(array) if mask is None else np.ma.array(as_rows(array), mask=as_rows(mask))

    return with_mask(arrays[0]), with_mask(arrays[1]), shape, kept_shape


def _many_lines(xs: Any, ys: Any, tail: int, nan_policy: str) -> Iterable[Any]:
    if xs.size == 0:
        if len(xs):
            _warn_of_too_few()
        return np.full((6, len(xs)), np.nan)
    omit = nan_policy == "omit"
    masked = mask_of(xs) is not None or mask_of(ys) is not None
    visible = None  # which lines have a NaN that no mask hides
    if nan_policy == "raise" or (masked and not omit):
        visible = np.ma.filled(np.isnan(xs), False).any(axis=1)
        visible |= np.ma.filled(np.isnan(ys), False).any(axis=1)
        if nan_policy == "raise" and visible.any():
            raise ValueError(f"Line {visible.argmax()} has NaN. {_LABELS.gap_remedy}")
    shape = (*xs.shape, 1)
    stack = new_stack(stacked_parts(xs[..., None], "x", 1, shape), ys, None, shape, omit or masked)
    options = Options(2, True)
    fits = Fits(fit_problems(stack, options), options, Schema(1, None, (), None), Layout({}))
    if (fits.status == "too few rows").any():
        _warn_of_too_few()
    df = fits.df_resid
    sign = np.where(fits.coef[:, 0] < 0, -1.0, 1.0)
    r, t = sign * np.sqrt(fits.rsquared), sign * np.sqrt(fits.fvalue)
    is_pair = (df == 0) & (fits.rank > 0)
    pvalue = np.where(is_pair, np.isnan(r), _pvalue(t, df, tail))
    errors = np.where(is_pair, 0.0, np.where(np.isnan(r), np.nan, fits.bse.T[::-1]))
    found = np.vstack([fits.params.T[::-1], r, pvalue, errors])
    for line in np.flatnonzero(fits.dropped).tolist():  # which raises, unless its x do differ
        found[:, line] = [*_one_line(xs[line], ys[line], tail, nan_policy)._asdict().values()]
    return found if visible is None else np.where(visible, np.nan, found)


def _one_line(x: Data, y: Data, tail: int, nan_policy: str) -> LinregressResult:
    omit, masked = nan_policy == "omit", mask_of(x) is not None or mask_of(y) is not None
    try:
        if masked and not omit:
            # A mask leaves pairs out, but it does not excuse a NaN in plain sight.
            raise_first_fault(read(np.ma.filled(x, 0), np.ma.filled(y, 0), labels=_LABELS)[0])
        regression = regress(read(x, y, None, omit or masked, _LABELS)[0], True, with_sse=True)
    except NoRowsError:
        regression = None
    except BadValueError:
        if nan_policy == "raise":
            raise
        return LinregressResult(*np.full(6, np.nan))
    if regression and not regression.status:
        return _result(regression, tail)
    if regression is None or count_observations(regression.summary) < 2:
        _warn_of_too_few()
        return LinregressResult(*np.full(6, np.nan))
    if regression.has_dropped:  # as in SciPy, values that differ at all make a line
        regression = regression.with_rounding(0.0)
    if regression.has_dropped:
        raise ValueError(_IDENTICAL)
    return _result(regression, tail)


def _warn_of_too_few() -> None:
    message = "A line needs at least two points, so its results are NaN."
    warnings.warn(message, RuntimeWarning, stacklevel=4)


def _pvalue(t: Any, df: Any, tail: int) -> Any:
    return stdtr(df, tail * t) if tail else 2 * stdtr(df, -abs(t))


def _result(line: Regression, tail: int) -> LinregressResult:
    slope, intercept, r, t, slope_error, intercept_error, df = line.line_statistics()
    if df == 0:
        pvalue = np.float64(math.isnan(r))
        slope_error = intercept_error = np.float64(0)
    else:
        pvalue = _pvalue(t, df, tail)
    return LinregressResult(slope, intercept, r, pvalue, slope_error, intercept_error)
