"""The coefficients of one regression, and inference on them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.memory import Array
from .._engine.moments.summary import count_observations, mean_decay
from .._engine.rows.block import LOG_WEIGHTS
from .._engine.segments import spread
from .._engine.solve.regression import Regression
from .._engine.threads import cached_property
from .._inputs.schema import Schema
from .covariance import Covariance
from .hypothesis import WaldTest, independent_rows, restrictions, with_ones_unused
from .robust import Robust
from .statistics import PerFit, Statistics, Sums, lazy, term_names

_TAIL_COST = 2500  # of one p-value


def _tails(count: int, df: float, fvalues: Array) -> Array:
    from scipy.special import fdtrc

    tails = np.empty(len(fvalues))
    spread(lambda a, b: fdtrc(count, df, fvalues[a:b], out=tails[a:b]), len(tails), _TAIL_COST)
    return tails


class Estimates(Statistics):
    """The part of a `Fit` that needs no rows."""

    _regression: Regression
    _schema: Schema
    _frequency: bool  # whether weights count repeats of a row
    _columns: Sequence[int] | None  # of [1, X], if the regression has only those that it kept
    _robust: Robust | None

    def __init__(
        self,
        regression: Regression,
        schema: Schema,
        frequency: bool = False,
        columns: Sequence[int] | None = None,
        robust: Robust | None = None,
    ) -> None:
        state = self.__dict__  # past __setattr__
        state["_regression"], state["_schema"] = regression, schema
        state["_frequency"], state["_columns"], state["_robust"] = frequency, columns, robust

    # The model

    @property
    def has_intercept(self) -> bool:
        """Whether the model has an intercept."""
        return self._regression.intercept

    @lazy
    def names(self) -> tuple[str, ...]:
        """The name of each of `params`."""
        return term_names(self._schema, self.has_intercept)

    @property
    def target_names(self) -> tuple[str, ...]:
        """The name of each target."""
        return self._schema.target_names

    @property
    def rank(self) -> int:
        """The number of independent terms, counting the intercept."""
        return self._regression.rank

    @lazy
    def dropped(self) -> tuple[str, ...]:
        """The names of the features that were left out because they depend on earlier ones."""
        named = zip(self._schema.feature_names, self._kept[1:], strict=True)
        return tuple(name for name, is_kept in named if not is_kept)

    @lazy
    def digits(self) -> PerFit:
        """A cautious estimate of the correct digits in the worst coefficient, at most 15."""
        return self._by_target(self._regression.digits())

    @cached_property
    def nobs(self) -> float:
        """The number of rows of positive weight or, for frequencies, the sum of the weights."""
        return count_observations(self._regression.summary, self._frequency)

    @property
    def n_missing(self) -> int:
        """The number of rows that were dropped for a missing value."""
        return self._regression.n_missing

    @lazy
    def uncentered_tss(self) -> PerFit:
        """The weighted sum of squares of y."""
        squares = self._by_target(self._regression.total_squares(centred=False))
        return self._in_units(squares)

    @lazy
    def vif(self) -> Array:
        """Each feature's variance inflation factor: 1 / (1 - R²) on the other kept terms."""
        regression = self._regression
        squares = regression.squares(centred=self.has_intercept)[: regression.summary.n_terms]
        factors = np.where(regression.kept, regression.variance * squares, np.nan)
        return self._widen(factors, np.nan)[1:]

    # Inference

    @property
    def cov_type(self) -> str:
        """The kind of standard errors: "nonrobust", "HC0" to "HC3", "HAC" or "cluster"."""
        return self._robust.kind if self._robust else "nonrobust"

    @property
    def lags(self) -> int | None:
        """The lags that HAC errors allow for."""
        return self._robust.lags if self._robust else None

    @property
    def n_clusters(self) -> tuple[int, ...]:
        """For each way of clustering, the number of clusters that have a usable row."""
        return self._robust.n_clusters if self._robust else ()

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of t and F: `df_resid`, or one less than the fewest clusters."""
        return min(self.n_clusters) - 1 if self.n_clusters else self.df_resid

    @lazy
    def bse(self) -> Array:
        """The standard error of each of `params`."""
        errors = self._widen(self._covariance.errors(), np.nan)
        return self._by_target(errors[:, not self.has_intercept :])

    def cov_params(self) -> Array:
        """Return the covariance matrix of `params`, for the fit's own kind of errors.

        Returns
        -------
        ndarray of shape (m, m), or (k, m, m) for several targets
        """
        with np.errstate(all="ignore"):
            covariance = self._covariance.matrix()
        covariance = self._widen(self._widen(covariance, np.nan).swapaxes(1, 2), np.nan)
        first = not self.has_intercept
        return self._by_target(covariance[:, first:, first:])

    def wald_test(self, hypothesis: Any) -> WaldTest:
        """Test linear restrictions on `params` together, with the fit's own kind of errors.

        Parameters
        ----------
        hypothesis : str, list of str, array-like or tuple
            Equations in `names`, such as ``"a = b, c = 1"``. A name alone is set to 0, and so
            is every level of a category. Or R, or (R, q), for ``R @ params == q``.

        Returns
        -------
        WaldTest
            `fvalue`, `pvalue`, `df_num` and `df_denom`. If the restrictions cannot be tested,
            as with too few clusters, F is NaN, and both `note` and a warning say why.

        Examples
        --------
        >>> import fastols
        >>> line = fastols.fit({"x": [1, 2, 3, 4]}, [3, 5, 8, 9])
        >>> print(line.wald_test("x = 2").pvalue.round(3))
        0.742
        """
        matrix, values = restrictions(hypothesis, self.names)
        if (count := len(independent_rows(matrix))) < len(matrix):
            raise ValueError(
                f"Only {count} of the {len(matrix)} restriction(s) are independent. Leave out the "
                "rest."
            )
        test = self._test(matrix if self.has_intercept else with_ones_unused(matrix), values)
        if test.note:
            warnings.warn(f"F is NaN, because {test.note}.", RuntimeWarning, stacklevel=2)
        return test

    # Plumbing

    @property
    def _coefficients(self) -> Array:
        params = self._by_target(self._widen(self._regression.params, 0.0))
        params.setflags(write=False)
        return params

    @property
    def _kept(self) -> NDArray[np.bool_]:
        return self._widen(self._regression.kept, False)

    @property
    def _decay(self) -> float:
        return mean_decay(self._regression.summary, self._frequency)

    @lazy
    def _sums(self) -> Sums:
        regression = self._regression
        exponent = regression.exponent[regression.summary.n_terms :]
        squares = regression.sse, regression.explained, regression.total_squares(centred=True)
        logs = 0.0 if self._frequency else regression.summary.tally[LOG_WEIGHTS]
        return Sums._make([*map(self._by_target, (*squares, exponent)), logs])

    @property
    def _covariance(self) -> Covariance:
        df = self.df_resid
        scale = self._regression.sse / (df if df > 0 else np.nan)
        return Covariance(self._regression, scale, self._robust)

    def _test(self, contrasts: Array, values: Any) -> WaldTest:
        """Test independent restrictions on the coefficients of ``[1, X]``."""
        gaps = np.einsum("tj,cj->tc", np.atleast_2d(self._coefficients), contrasts) - values
        if contrasts[:, ~self._kept].any():
            fvalues, note = gaps[:, 0] * np.nan, "a restriction involves a dropped feature"
        else:
            used = contrasts if self._columns is None else contrasts[:, [0, *self._columns]]
            with np.errstate(all="ignore"):
                fvalues, note = self._covariance.wald(used, gaps)
        count, df = len(contrasts), self.df_inference
        fvalue, pvalue = map(self._by_target, (fvalues, _tails(count, df, fvalues)))
        return WaldTest(fvalue, pvalue, count, df, note)

    @lazy
    def _overall(self) -> WaldTest | None:
        """The robust test of all the features together."""
        features = np.flatnonzero(self._kept[1:]) + 1
        if not (self._robust and len(features)):
            return None
        return self._test(1.0 * (features[:, None] == np.arange(len(self._kept))), 0.0)

    def _fvalue(self) -> PerFit:
        return self._overall.fvalue if self._overall else super()._fvalue()

    def _by_target(self, values: NDArray[Any]) -> PerFit:
        """Drop the leading axis if y had none."""
        return values if self._schema.target_shape else values[0]

    def _widen(self, values: NDArray[Any], fill: float) -> NDArray[Any]:
        """Spread a last axis of the regression's terms over all of ``[1, X]``."""
        if self._columns is None:
            return values
        wide = np.full((*values.shape[:-1], 1 + self._schema.n_cols), fill, values.dtype)
        wide[..., [0, *self._columns]] = values
        return wide
