"""SciPy's `linregress`."""

import math
import warnings
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy.special import stdtr

from .._core.faults import BadValueError, NoRowsError, raise_first_fault
from .._core.readout import count_observations
from .._core.regression import Regression, regress
from .._core.rows import Labels
from .._inputs.arrays import mask_of
from .._inputs.problem import join
from .._inputs.shortcut import regress_small
from .._inputs.table import Data, Table

_LABELS = Labels(X="x", gap_remedy='Pass nan_policy="omit" to leave such pairs out.')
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

    def __new__(cls, *values: float) -> Self:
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
    nan_policy: Literal["propagate", "omit", "raise"] = "propagate",
) -> LinregressResult:
    """Fit a line through points, in place of ``scipy.stats.linregress``.

    Parameters
    ----------
    x, y : array-like of shape (n,)
        The points. A pair with a masked cell is left out.
    alternative : {"two-sided", "less", "greater"}
        The hypothesis about the slope that `pvalue` weighs against its being zero.
    nan_policy : {"propagate", "omit", "raise"}
        Whether a NaN makes every result NaN, has its pair left out, or raises.

    Returns
    -------
    LinregressResult
        `slope`, `intercept`, `rvalue`, `pvalue`, `stderr` and `intercept_stderr`.

    Raises
    ------
    ValueError
        If the shapes disagree, or all x are the same.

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
    small = regress_small(x, y, None, True)
    if small and not small[0].needs_residuals and x.ndim == y.ndim == 1:
        return _result(small[0], _TAILS[alternative])

    xs, ys = Table(x, "x", 1), Table(y, "y", 2)
    if xs.ndim != 1 or ys.ndim != 1:
        raise ValueError(
            f"`x` and `y` must be 1-D, but their shapes are {xs.shape} and {ys.shape}."
        )
    omit, masked = nan_policy == "omit", mask_of(x) is not None or mask_of(y) is not None
    rows = join(xs, ys, None, omit or masked, _LABELS)
    try:
        if (
            masked and not omit
        ):  # a mask leaves pairs out, but it does not excuse a NaN in plain sight
            raise_first_fault(
                join(
                    Table(np.ma.filled(x, 0), "x", 1),
                    Table(np.ma.filled(y, 0), "y", 2),
                    labels=_LABELS,
                )
            )
        regression = regress(rows, True) if rows.n_rows else None
    except NoRowsError:
        regression = None
    except BadValueError:
        if nan_policy == "raise":
            raise
        return LinregressResult(*np.full(6, np.nan))
    if regression is None or count_observations(regression.summary) < 2:
        from scipy.stats._axis_nan_policy import SmallSampleWarning

        warnings.warn(
            "A line needs at least two points, so every result is NaN.",
            SmallSampleWarning,
            stacklevel=2,
        )
        return LinregressResult(*np.full(6, np.nan))
    if regression.has_dropped:
        raise ValueError("Cannot calculate a linear regression if all x values are identical.")
    regression.refine_sse(rows)
    return _result(regression, _TAILS[alternative])


def _result(line: Regression, tail: int) -> LinregressResult:
    slope, intercept, r, t, slope_error, intercept_error, df = line.line_statistics()
    if df == 0:
        pvalue = np.float64(math.isnan(r))
        slope_error = np.float64(0)
        intercept_error = np.float64(0)
    else:
        pvalue = stdtr(df, tail * t) if tail else 2 * stdtr(df, -abs(t))
    return LinregressResult(slope, intercept, r, pvalue, slope_error, intercept_error)
