"""`Fit`: the coefficients of one regression, and its statistics."""

from collections.abc import Mapping
from typing import Any

from .._engine.driver import regress_summary
from .._engine.moments.summary import Summary
from .._engine.penalties.ridge import RidgeRegression
from .._engine.solve.regression import Regression
from .._inputs.table import Data
from .._inputs.wording import listed, one_line
from . import anova, t_tests
from .choice import Patterns
from .estimates import Extras
from .fixed_effects import Effects
from .instruments import Instruments
from .predictor import Predictor
from .regression_table import describe, to_frame
from .report import Report
from .reported import Reported, reported
from .robust import Robust
from .state import State, from_state, to_state

_PARTS: dict[str, Any] = {
    "robust": Robust,
    "effects": Effects,
    "first_effects": Effects,
    "instruments": Instruments,
}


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

    def __getstate__(self) -> State:
        regression, parts = self._regression, self._extras._asdict() | {"robust": self._robust}
        key_names = parts.pop("key_names")
        parts["ridge"] = regression if isinstance(regression, RidgeRegression) else None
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
        used = state["used"]
        regression: Regression | None = None
        if "ridge" in state:
            n_terms = len(state["arrays"]["eps"]) - len(state["sse"])
            summary, schema = from_state(state, n_terms)
            regression = RidgeRegression.from_state(summary, state["intercept"], state["ridge"])
        else:
            summary, schema = from_state(state, None if used is None else 1 + len(used))
        regression = regression or _solved_again(summary, state)
        schema = schema._replace(positions=state["positions"])
        parts = {
            name: kind.from_state(state[name]) for name, kind in _PARTS.items() if name in state
        }
        robust, extras = parts.pop("robust", None), Extras(state.get("key_names", ()), **parts)
        Fit.__init__(self, regression, schema, state["frequency"], used, robust, extras)

    def __repr__(self) -> str:
        targets, n_cols = listed(self.target_names, one_line), self._schema.n_cols
        return f"<Fit of {targets} on {n_cols} feature(s), {self.nobs:,.10g} rows>"

    def t_test(self, hypothesis: Any) -> t_tests.TTest:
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
        return t_tests.t_test(self, hypothesis)

    def anova(self, type: int | str = 2) -> anova.Anova:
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
        return anova.anova(self, type)

    def to_list(self) -> list[Reported]:
        """Return a column of a table for each target. maketables' `ETable` calls this.

        Returns
        -------
        list
        """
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

    def plot(self, X: Data, y: Data = None, weights: Data = None, *, alpha: float = 0.05) -> Any:
        """Draw the fit on some rows. This needs the extra `plot`.

        Parameters
        ----------
        X, y, weights : array-like or frame
            As for `fit`. A fit of a formula takes one frame, and no `y`.
        alpha : float
            The chance that a band misses.

        Returns
        -------
        matplotlib.figure.Figure
            For one feature, the line with its bands. For more, panels of residuals, normal
            quantiles and leverage.
        """
        from .plot import plot

        return plot(self, X, X if y is None and self._schema.design else y, weights, alpha)


def _solved_again(summary: Summary, state: State) -> Regression:
    if state["two_words"]:
        regression = Regression.in_two_words(summary, state["intercept"])
    else:
        regression = regress_summary(summary, state["intercept"], literally=True)
    regression.sse[:] = state["sse"]  # which may have come from the residuals
    regression.known_digits = state.get("digits")
    return regression
