"""`Fit`: the coefficients of one regression, and its statistics."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._engine.driver import regress_summary
from .._engine.moments.summary import Summary
from .._engine.solve.regression import Regression
from .._inputs.table import Data
from .._inputs.wording import listed, one_line
from .estimates import Extras
from .predictor import Predictor
from .regression_table import describe, to_frame
from .report import Report
from .robust import Robust
from .state import State, from_state, to_state

if TYPE_CHECKING:  # a first fit does not wait for these to load
    from .anova import Anova
    from .choice import Patterns
    from .reported import Reported
    from .t_tests import TTest


def _hook(name: str) -> property:
    """Return one of maketables' hooks, which describe one target."""

    def of_column(fit: Fit) -> Any:
        if len(columns := fit.to_list()) > 1:
            raise AttributeError("This fit has several targets. `to_list()` gives each its hooks.")
        return getattr(columns[0], f"__maketables_{name}__")

    return property(of_column)


class Fit(Predictor):
    """A fitted linear model. It is immutable and picklable, and it holds no rows.

    With k targets (a 2-D `y`), every coefficient and statistic that depends on the target has
    a leading axis of length k. `params`, `bse` and the like follow `names`: the intercept, if
    there is one, and then the features. A dropped feature has coefficient 0 and NaN statistics.

    Examples
    --------
    >>> import fastols
    >>> line = fastols.fit([1, 2, 3, 4], [3, 5, 8, 9])
    >>> line.params
    array([1. , 2.1])
    >>> line.predict([5, 6])
    array([11.5, 13.6])
    """

    __module__ = "fastols"

    __maketables_coef_table__ = _hook("coef_table")
    __maketables_depvar__ = _hook("depvar")
    __maketables_fixef_string__ = _hook("fixef_string")
    __maketables_stat__ = _hook("stat")
    __maketables_stat_labels__ = _hook("stat_labels")
    __maketables_default_stat_keys__ = _hook("default_stat_keys")

    def __getstate__(self) -> State:
        regression, parts = self._regression, self._extras._asdict() | {"robust": self._robust}
        key_names = parts.pop("key_names")
        parts["ridge"] = regression if self.ridge else None
        return to_state(
            regression.summary,
            self._schema,
            intercept=regression.intercept,
            two_words=not regression.factored,
            sse=regression.sse,
            digits=regression.known_digits,
            frequency=self._frequency,
            used=self._columns,
            positions=self._schema.positions,
            key_names=key_names,
            **{name: part.to_state() for name, part in parts.items() if part},
        )

    def __setstate__(self, state: State) -> None:
        summary, schema = from_state(state, len(state["arrays"]["eps"]) - len(state["sse"]))
        schema = schema._replace(positions=state["positions"])
        robust = Robust.from_state(state["robust"]) if "robust" in state else None
        parts = _solved_again(summary, state), schema, state["frequency"], state["used"], robust
        Fit.__init__(self, *parts, _extras_in(state))

    def __repr__(self) -> str:
        targets, n_cols = listed(self.target_names, one_line), self._schema.n_cols
        return f"<Fit of {targets} on {n_cols} feature(s), {self.nobs:,.10g} rows>"

    def t_test(self, hypothesis: Any) -> TTest:
        """Estimate and test linear combinations of `params`, with the fit's own kind of errors.

        Parameters
        ----------
        hypothesis : str, list of str, array-like or tuple
            As in `wald_test`, but each restriction is tested alone.

        Returns
        -------
        TTest
            With `estimate`, `std_err`, `tvalue`, `pvalue`, `conf_int` and `to_frame`.

        Examples
        --------
        >>> import fastols
        >>> test = fastols.fit({"x": [1, 2, 3, 4]}, [3, 5, 8, 9]).t_test("const + 5 * x = 10")
        >>> print(test.estimate.round(3), test.pvalue.round(3))
        11.5 0.174
        """
        from .t_tests import t_test

        return t_test(self, hypothesis)

    def anova(self, type: int | str = 2) -> Anova:
        """Test each term of a formula, or else each feature, with the fit's own kind of errors.

        Parameters
        ----------
        type : {1, 2, 3}
            What a term is tested after: 1, the terms before it, in R's order; 2, all that do not
            contain it; 3, all the others.

        Returns
        -------
        Anova
            With `terms`, `df`, `sum_sq`, `fvalue`, `pvalue` and `to_frame`.

        Examples
        --------
        >>> import fastols
        >>> table = fastols.fit({"x": [1, 2, 3, 4]}, [3, 5, 8, 9]).anova()
        >>> table.sum_sq, table.fvalue
        (array([22.05]), array([63.]))
        """
        from .anova import anova

        return anova(self, type)

    def to_list(self) -> list[Reported]:
        """Return a column of a table for each target. maketables' `ETable` calls this.

        Returns
        -------
        list
        """
        from .reported import reported

        return reported(self)

    def plot_coef(
        self,
        keep: Patterns = None,
        drop: Patterns = None,
        *,
        labels: Mapping[str, str] | None = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Draw coefficients with their intervals. This needs the extra `plot`.

        Parameters
        ----------
        keep, drop, labels
            As in `compare`. The default is a formula's first ``i(...)`` or else every feature.
        alpha : float
            The chance that an interval misses.
        ax : matplotlib.axes.Axes, optional
            Where to draw, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            With a row for each term or, for the levels of one ``i(...)``, an event study.
        """
        from .coefficient_plot import plot_coef

        return plot_coef(self, keep, drop, labels, alpha, ax)

    def summary(self, alpha: float = 0.05) -> Report:
        """Return the regression table.

        Parameters
        ----------
        alpha : float
            The chance that each confidence interval misses.

        Returns
        -------
        str
            Text that a notebook shows as HTML.
        """
        return describe(self, alpha)

    def to_frame(self, alpha: float = 0.05, *, backend: str = "pandas") -> Any:
        """Return a row for each of `params`, with its error, test and confidence interval.

        Parameters
        ----------
        alpha : float
            The chance that each interval misses.
        backend : {"pandas", "polars", "pyarrow"}
            pandas has the terms as its index, and the others as their first column.

        Returns
        -------
        DataFrame or Table
        """
        return to_frame(self, alpha, backend)

    def plot(
        self,
        X: Data,
        y: Data = None,
        weights: Data = None,
        *,
        absorb: Data = None,
        alpha: float = 0.05,
    ) -> Any:
        """Draw the fit on some rows. This needs the extra `plot`.

        Parameters
        ----------
        X, y, weights : array-like or frame
            As for `fit`. A fit of a formula takes one frame, and no `y`.
        absorb : array-like, optional
            As for `predict`.
        alpha : float
            The chance that a band misses.

        Returns
        -------
        matplotlib.figure.Figure
            For one feature, the line with its bands. For more, panels of residuals, normal
            quantiles and leverage. Absorbed effects and instruments leave out the last.
        """
        from .plot import plot

        y = X if y is None and self._schema.design else y
        return plot(self, X, y, weights, alpha, absorb=absorb)


def _solved_again(summary: Summary, state: State) -> Regression:
    if "ridge" in state:
        from .._engine.penalties.ridge import RidgeRegression

        return RidgeRegression.from_state(summary, state["intercept"], state["ridge"])
    if state["two_words"]:
        regression = Regression.in_two_words(summary, state["intercept"])
    else:
        regression = regress_summary(summary, state["intercept"], literally=True)
    regression.sse[:] = state["sse"]  # which may have come from the residuals
    regression.known_digits = state.get("digits")
    return regression


def _extras_in(state: State) -> Extras:
    from .fixed_effects import Effects
    from .instruments import Instruments

    kinds: Any = {"effects": Effects, "first_effects": Effects, "instruments": Instruments}
    parts = {name: kind.from_state(state[name]) for name, kind in kinds.items() if name in state}
    return Extras(state.get("key_names", ()), **parts)
