"""The coefficients of one regression, and inference on them."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.inference.tails import f_tails
from .._engine.memory import Array
from .._engine.moments.summary import count_observations, mean_decay
from .._engine.rows.block import LOG_WEIGHTS
from .._engine.solve.regression import Regression
from .._engine.threads import cached_property
from .._inputs.schema import Schema
from .covariance import Covariance
from .hypothesis import WaldTest, independent_rows, restrictions, with_ones_unused
from .robust import Robust
from .statistics import PerFit, Statistics, Sums, lazy, term_names

if TYPE_CHECKING:
    from .fixed_effects import Effects
    from .instruments import ChiSquareTest, FirstStage, Instruments


class Extras(NamedTuple):
    """What only some fits have."""

    key_names: tuple[str, ...] = ()  # of the columns that the errors used
    effects: Effects | None = None
    instruments: Instruments | None = None
    first_effects: Effects | None = None  # of the endogenous terms, in their first stages


class Estimates(Statistics):
    """The part of a `Fit` that needs no rows."""

    _regression: Regression
    _schema: Schema
    _frequency: bool  # whether weights count repeats of a row
    _columns: Sequence[int] | None  # of [1, X], if the regression has only those that it kept
    _robust: Robust | None
    _extras = Extras()

    def __init__(
        self,
        regression: Regression,
        schema: Schema,
        frequency: bool = False,
        columns: Sequence[int] | None = None,
        robust: Robust | None = None,
        extras: Extras | None = None,
    ) -> None:
        state = self.__dict__  # past __setattr__
        state["_regression"], state["_schema"] = regression, schema
        state["_frequency"], state["_columns"], state["_robust"] = frequency, columns, robust
        if extras:
            state["_extras"] = extras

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

    @property
    def ridge(self) -> float:
        """The penalty on the squared coefficients."""
        return self._regression.alpha

    @property
    def df_effective(self) -> float:
        """The trace of the hat matrix: `rank`, with any absorbed effects, or less for `ridge`."""
        return self._regression.df_effective + self._n_absorbed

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
        if self._extras.effects:
            return self._in_units(self._by_target(self._extras.effects.plain_squares))
        return self._in_units(self._by_target(self._regression.total_squares(centred=False)))

    @lazy
    def vif(self) -> Array:
        """Each feature's variance inflation factor: 1 / (1 - R²) on the other kept terms."""
        self._require_plain("`vif`", effects_ok=True)
        regression = self._regression
        squares = regression.squares(centred=self.has_intercept)[: regression.summary.n_terms]
        factors = np.where(regression.kept, regression.variance * squares, np.nan)
        return self._widen(factors, np.nan)[1:]

    # Absorbed effects

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The name of each factor whose effects were absorbed."""
        return self._extras.effects.names if self._extras.effects else ()

    @property
    def n_singletons(self) -> int:
        """The number of rows that were left out for being alone in a level of such a factor."""
        return self._extras.effects.n_singletons if self._extras.effects else 0

    @lazy
    def rsquared_within(self) -> PerFit:
        """R² of what the absorbed effects leave of y. Without any, it is NaN."""
        explained = self._explained_by_features() if self.absorbed else np.nan
        return explained / (explained + self._sums.sse)

    @lazy
    def fixed_effects(self) -> dict[str, dict[Any, PerFit]]:
        """For each absorbed factor, the effect of each level.

        The first factor holds the constant. In the others, each connected set's lowest level is 0.
        """
        if not (effects := self._extras.effects):
            return {}
        factors = effects.by_level(self._regression.params[:, 1:])
        is_single = not self._schema.target_shape
        return {
            name: dict(zip(levels, values[:, 0].tolist() if is_single else values, strict=True))
            for name, (levels, values) in zip(effects.names, factors, strict=True)
        }

    # Instruments

    @lazy
    def first_stage(self) -> dict[str, FirstStage] | None:
        """With instruments, each endogenous term's first stage: its `fit`, F and partial R²."""
        if not self._extras.instruments:
            return None
        effects, places = self._extras.first_effects, itertools.count()

        def make_fit(regression: Regression, schema: Schema, robust: Robust | None) -> Estimates:
            extras = Extras(self._extras.key_names, effects and effects.of_target(next(places)))
            return type(self)(regression, schema, self._frequency, None, robust, extras)

        return self._extras.instruments.first_stages(make_fit)

    @property
    def sargan(self) -> ChiSquareTest | None:
        """With instruments, the test that spare ones agree. With robust errors it is Hansen's J."""
        return self._extras.instruments and self._extras.instruments.sargan()

    @property
    def wu_hausman(self) -> WaldTest | None:
        """With instruments, the test that least squares would do, with the fit's own errors."""
        return self._extras.instruments and self._extras.instruments.wu_hausman()

    # Inference

    @property
    def cov_type(self) -> str:
        """The kind of errors: "nonrobust", "HC0" to "HC3", "HAC", "DK", "cluster" or "CR3"."""
        return self._robust.kind if self._robust else "nonrobust"

    @property
    def lags(self) -> int | None:
        """The lags that HAC or DK errors allow for."""
        return self._robust.lags if self._robust else None

    @property
    def n_clusters(self) -> tuple[int, ...]:
        """For each way of clustering, the number of clusters that have a usable row."""
        return self._robust.n_clusters if self._robust else ()

    @property
    def cluster_names(self) -> tuple[str, ...]:
        """The name of each way of clustering."""
        return self._extras.key_names if self.cov_type in ("cluster", "CR3") else ()

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of t and F: `df_resid`, or one less than the fewest clusters."""
        return min(self.n_clusters) - 1 if self.n_clusters else self.df_resid

    @lazy
    def bse(self) -> Array:
        """The standard error of each of `params`."""
        if self.ridge:
            return np.full_like(self.params, np.nan)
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
        squares = regression.sse, self._explained, regression.total_squares(centred=True)
        if effects := self._extras.effects:
            sse, total = self._in_total_units(regression.sse), effects.total_squares
            squares, exponent = (sse, total - sse, total), effects.exponent
        logs = 0.0 if self._frequency else regression.summary.tally[LOG_WEIGHTS]
        logs = np.nan if self._extras.instruments else logs  # two stages have no likelihood
        return Sums._make([*map(self._by_target, (*squares, exponent)), logs])

    @property
    def _explained(self) -> Array:
        regression = self._regression
        if self._extras.instruments:  # whose own figure is that of the second stage
            return regression.total_squares(centred=self.has_intercept) - regression.sse
        return regression.explained

    @property
    def _n_absorbed(self) -> int:
        return self._extras.effects.rank if self._extras.effects else 0

    def _explained_by_features(self) -> PerFit:
        if not self._extras.effects:
            return self._sums.explained
        return self._by_target(self._in_total_units(self._explained))

    def _in_total_units(self, squares: Array) -> Array:
        assert self._extras.effects
        own = self._regression.exponent[self._regression.summary.n_terms :]
        return np.ldexp(squares, 2 * (own - self._extras.effects.exponent))

    def _require_plain(self, what: str, *, effects_ok: bool = False) -> None:
        if self.ridge:
            raise ValueError(
                f"A fit with `ridge` has no {what}, since its coefficients are biased. Fit without "
                "a penalty for that."
            )
        if self.absorbed and not effects_ok:
            raise ValueError(
                f"A fit with absorbed effects has no {what}, which would need the covariance of "
                "the effects. For few levels, write them as terms: `C(firm)`."
            )

    @property
    def _covariance(self) -> Covariance:
        self._require_plain("standard errors, tests or intervals", effects_ok=True)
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
        fvalue, pvalue = map(self._by_target, (fvalues, f_tails(count, df, fvalues)))
        return WaldTest(fvalue, pvalue, count, df, note)

    @lazy
    def _overall(self) -> WaldTest | None:
        """The robust test of all the features together."""
        features = np.flatnonzero(self._kept[1:]) + 1
        if not ((self._robust or self._extras.instruments) and len(features)):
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
