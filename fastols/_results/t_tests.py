"""Tests of linear combinations of the coefficients, each alone."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._engine.memory import Array
from .._inputs.wording import listed, one_line
from .frame import build_frame
from .hypothesis import Combinations, combinations, with_ones_unused
from .predictor import Predictor
from .regression_table import term_grid
from .report import Report, Section
from .statistics import limits, per_term, two_sided

_COLUMNS = ("coef", "std_err", "t", "p", "lower", "upper")
_MOST_SHOWN = 30  # rows that a prompt shows


@dataclass(frozen=True, eq=False, repr=False)
class TTest:
    """The estimate and the t test of each of some linear combinations of `params`.

    Results have the leading axes of `params`, and a last axis for the combinations. One equation
    or one vector, if it is not in a list, has no such axis.

    Attributes
    ----------
    names : tuple of str
        Each combination, with the value that it is tested against unless that is 0.
    estimate, std_err, tvalue : float or ndarray
    df : float or ndarray
        The degrees of freedom of each fit.
    """

    __module__ = "fastols"

    names: tuple[str, ...]
    estimate: Any
    std_err: Any
    tvalue: Any
    df: Any
    _index: Mapping[str, Any]  # columns of keys, with an entry for each fit and target
    _is_single: bool

    @classmethod
    def _of(
        cls, tested: Combinations, estimate: Array, errors: Array, df: Any, index: Mapping[str, Any]
    ) -> Self:
        """Take arrays with a last axis for the combinations, and `df` shaped as the others."""
        with np.errstate(all="ignore"):
            arrays = [estimate, errors, (estimate - tested.values) / errors]
        for array in arrays:
            array.setflags(write=False)
        estimate, errors, tvalue = (a[..., 0][()] if tested.is_single else a for a in arrays)
        return cls(tested.names, estimate, errors, tvalue, df, index, tested.is_single)

    @property
    def pvalue(self) -> Any:
        """The two-sided p-value of each `tvalue`."""
        return two_sided(self.tvalue, self._df)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the confidence interval of each `estimate`.

        Parameters
        ----------
        alpha : float
            The chance that an interval misses.

        Returns
        -------
        ndarray
            Shaped as `estimate`, with a last axis for the lower and the upper limit.
        """
        return limits(self.estimate, self.std_err, alpha, self._df)

    def to_frame(self, alpha: float = 0.05, *, backend: str = "pandas") -> Any:
        """Return a row for each combination, with the columns of `Fit.to_frame`.

        Parameters
        ----------
        alpha : float
            The chance that each interval misses.
        backend : {"pandas", "polars", "pyarrow"}

        Returns
        -------
        DataFrame or Table
        """
        columns = zip(_COLUMNS, self._table(alpha).T, strict=True)
        return build_frame(self._keys(), columns, backend)

    def summary(self, alpha: float = 0.05) -> Report:
        """Return the table of the tests.

        Parameters
        ----------
        alpha : float
            The chance that each interval misses.

        Returns
        -------
        str
            Text that a notebook shows as HTML.
        """
        return self._report(alpha, None)

    def __repr__(self) -> str:
        return str(self._report(0.05, _MOST_SHOWN))

    def _repr_html_(self) -> str:
        return self._report(0.05, _MOST_SHOWN).as_html()

    @property
    def _df(self) -> Any:
        return self.df if self._is_single else per_term(self.df)

    def _keys(self) -> dict[str, Any]:
        names, count = np.array(self.names, object), np.size(self.estimate) // len(self.names)
        keys = {name: np.asarray(keys).repeat(len(names)) for name, keys in self._index.items()}
        return keys | {"hypothesis": np.tile(names, count)}

    def _table(self, alpha: float) -> Array:
        columns = map(np.ravel, (self.estimate, self.std_err, self.tvalue, self.pvalue))
        return np.column_stack([*columns, self.conf_int(alpha).reshape(-1, 2)])

    def _report(self, alpha: float, most: int | None) -> Report:
        table, keys = self._table(alpha), (keys[:most] for keys in self._keys().values())
        names = [": ".join(map(str, row)) for row in zip(*keys, strict=True)]
        n_more = len(table) - len(names)
        notes = [f"There are {n_more:,} more rows. Use `to_frame`."] if n_more else []
        return Report.of([Section("", [term_grid(names, table[:most], alpha, "t")], notes)])


def t_test(fit: Predictor, hypothesis: Any) -> TTest:
    """Return what `Fit.t_test` does."""
    tested = combinations(hypothesis, fit.names)
    contrasts = tested.matrix if fit.has_intercept else with_ones_unused(tested.matrix)
    used = contrasts if fit._columns is None else contrasts[:, [0, *fit._columns]]
    with np.errstate(all="ignore"):
        estimate, errors = _estimates(fit, contrasts), fit._covariance.errors_of(used)
    if (is_void := contrasts[:, ~fit._kept].any(axis=1)).any():
        estimate[:, is_void] = errors[:, is_void] = np.nan
        names = listed([tested.names[j] for j in np.flatnonzero(is_void)], one_line)
        message = f"The test is NaN, because it involves a dropped feature: {names}."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    targets = np.array(fit.target_names, object)
    index = {"target": targets} if len(targets) > 1 else {}
    estimate, errors = map(fit._by_target, (estimate, errors))
    return TTest._of(tested, estimate, errors, fit.df_inference, index)


def _estimates(fit: Predictor, contrasts: Array) -> Array:
    """Combine the coefficients of ``[1, X]``, about the means where that cancels less."""
    params, (shift, terms) = np.atleast_2d(fit._coefficients), fit._model
    means, levels = np.split(shift, [contrasts.shape[1]])
    centred, base = contrasts - contrasts[:, :1] * means, np.outer(levels, contrasts[:, 0])
    is_better = abs(terms) @ abs(centred).T + abs(base) < abs(params) @ abs(contrasts).T
    about_means = np.einsum("tj,cj->tc", terms, centred) + base
    return np.where(is_better, about_means, np.einsum("tj,cj->tc", params, contrasts))
