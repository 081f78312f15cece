"""The analysis of variance: a test of each term, from the summary alone."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.driver import regress_summary
from .._engine.memory import Array
from .._engine.moments.algebra import selected
from .._engine.moments.summary import RESOLUTION
from .._engine.solve.projections import projections
from .._engine.solve.regression import Regression
from .._inputs.wording import listed, one_line
from .estimates import Estimates
from .frame import build_frame
from .report import Grid, Report, Section

_NUMERALS = {"1": "I", "2": "II", "3": "III"}
_COLUMNS = {"df": ",.12g", "sum_sq": ".6g", "mean_sq": ".6g", "F": ".6g", "p": ".3g"}


@dataclass(frozen=True, eq=False, repr=False)
class Anova:
    """An F test of each term of a model. Several targets give a leading axis, except to `df`.

    Attributes
    ----------
    terms : tuple of str
    df : ndarray of int
        The rank that each term adds. If that is 0, its test is NaN.
    sum_sq, fvalue, pvalue : ndarray
    df_resid, ssr : float
        As in `Fit`.
    """

    __module__ = "fastols"

    terms: tuple[str, ...]
    df: NDArray[np.intp]
    sum_sq: Array
    fvalue: Array
    pvalue: Array
    df_resid: float
    ssr: Any
    _titles: dict[str, str]  # by target
    _notes: tuple[str, ...]

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """Return a row for each term, and one for the residuals.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}
            pandas has the terms as its index, and the others as their first column.

        Returns
        -------
        DataFrame or Table
            With the columns `df`, `sum_sq`, `mean_sq`, `F` and `p`.
        """
        names, targets = (np.array(list(keys), object) for keys in (self._rows, self._titles))
        index = {"target": targets.repeat(len(names))} if len(targets) > 1 else {}
        columns = zip(_COLUMNS, self._table().reshape(-1, len(_COLUMNS)).T, strict=True)
        return build_frame(index | {"term": np.tile(names, len(targets))}, columns, backend)

    def summary(self) -> Report:
        """Return the table.

        Returns
        -------
        str
            Text that a notebook shows as HTML.
        """
        sections = []
        for title, table in zip(self._titles.values(), self._table(), strict=True):
            rows = [["", "df", "sum sq", "mean sq", "F", "P(>F)"]]
            for name, values in zip(self._rows, table.tolist(), strict=True):
                cells = map(format, values, _COLUMNS.values())
                rows.append([one_line(name), *("" if cell == "nan" else cell for cell in cells)])
            sections.append(Section(title, [Grid(rows, headed=True)], self._notes))
        return Report.of(sections)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def _rows(self) -> tuple[str, ...]:
        return *self.terms, "Residual"

    def _table(self) -> Array:
        table = np.full((len(self._titles), len(self._rows), len(_COLUMNS)), np.nan)
        df, squares, means, fvalues, pvalues = np.moveaxis(table, -1, 0)
        df[:, :-1], df[:, -1] = self.df, self.df_resid
        squares[:, :-1], squares[:, -1] = self.sum_sq, self.ssr
        np.divide(squares, df, out=means, where=df > 0)
        fvalues[:, :-1], pvalues[:, :-1] = self.fvalue, self.pvalue
        return table


class _Term(NamedTuple):
    name: str
    factors: frozenset[str]
    columns: Sequence[int]  # of [1, X]


class _Test(NamedTuple):
    df: int
    squares: Array  # for each target, in the summary's units
    fvalues: Array
    note: str = ""  # why F is NaN, if errors are the cause


def anova(fit: Estimates, kind: Any) -> Anova:
    """Return what `Fit.anova` does."""
    from scipy.special import fdtrc

    numeral = _NUMERALS.get(str(kind), str(kind))
    if numeral not in _NUMERALS.values():
        raise ValueError(f"`type` must be 1, 2 or 3; got {kind!r}.")
    fit._require_plain("analysis of variance", effects_ok=True)
    if fit._columns is not None:
        raise ValueError("`anova` needs a fit with fewer features than rows. Fit fewer of them.")
    terms = _terms_of(fit)
    if numeral == "III" and fit.has_intercept:
        terms.insert(0, _Term(fit.names[0], frozenset(), [0]))
    if not terms:
        raise ValueError("`anova` needs a model with at least one feature.")
    with np.errstate(all="ignore"):
        if numeral == "I":
            tests = list(_in_turn(fit, [], [term.columns for term in terms], []))
        else:
            tests = list(_each_last(fit, terms, numeral == "II"))
        df, squares, fvalues = (np.array(column).T for column in list(zip(*tests, strict=True))[:3])
        exponent = fit._regression.exponent[fit._regression.summary.n_terms :, None]
        squares = np.ldexp(squares, 2 * exponent)
    names, notes = tuple(term.name for term in terms), []
    if fit._extras.instruments:  # whose sums of squares do not add up
        squares[:] = np.nan
    if fit._robust:
        notes.append(f"F is Wald's, with {fit.cov_type} errors and {fit.df_inference:,.12g} df.")
    if reason := next((test.note for test in tests if test.note), ""):
        void = [name for name, test in zip(names, tests, strict=True) if test.note]
        cause = f"For {one_line(void[0])}, that is because {reason}"
        notes.append(f"F is NaN for {listed(void, one_line)}. {cause}.")
        warnings.warn(notes[-1], RuntimeWarning, stacklevel=3)
    title = f"Type {numeral} analysis of variance of "
    titles = {target: title + one_line(target) for target in fit.target_names}
    squares, fvalues = map(fit._by_target, (squares, fvalues))
    pvalues = fdtrc(df, fit.df_inference, fvalues)
    return Anova(names, df, squares, fvalues, pvalues, fit.df_resid, fit.ssr, titles, tuple(notes))


def _terms_of(fit: Estimates) -> list[_Term]:
    """Return the terms as R orders them: by their number of factors, and then as written."""
    place = {name: j for j, name in enumerate(fit._schema.feature_names, 1)}
    if (design := fit._schema.design) is None:
        return [_Term(name, frozenset([name]), [j]) for name, j in place.items()]
    terms, owned = [], design.term_columns
    for term in sorted(filter(owned.__contains__, design.formula.terms), key=len):
        names = [design.names[j] for j in owned[term]]
        # `Moments.fit` may have taken only some of the columns.
        if columns := [place[name] for name in names if name in place]:
            terms.append(_Term(design.formula.name_of(term), frozenset(term), columns))
    return terms


def _each_last(fit: Estimates, terms: Sequence[_Term], is_marginal: bool) -> Iterator[_Test]:
    """Test each term after all the others or, if `is_marginal`, all that do not contain it."""
    regression = fit._regression
    is_needed = regression.kept & ~_is_replaceable(regression)
    squares = np.ldexp(regression.params, -regression.param_exponent) ** 2 / regression.variance
    fvalues = np.atleast_2d(fit.tvalues) ** 2
    crossed = [term for term in terms if is_marginal and len(term.factors) > 1]
    for term in terms:
        higher = [j for other in crossed if term.factors < other.factors for j in other.columns]
        if higher or len(term.columns) > 1:
            rest = sorted(set(range(1, len(is_needed))).difference(term.columns, higher))
            yield from _in_turn(fit, rest, [term.columns], higher)
        elif is_needed[j := term.columns[0]]:  # which its t tests, with no new solve
            own = fvalues[:, j - len(is_needed)]
            note = "its error is undefined" if fit._robust and np.isnan(own).any() else ""
            yield _Test(1, squares[:, j], own, note)
        else:
            yield _Test(0, np.zeros(len(squares)), np.full(len(squares), np.nan))


def _is_replaceable(regression: Regression) -> NDArray[np.bool_]:
    """Return the terms without which the rank rule would keep a feature that it has dropped."""
    solution, found = regression.solution, np.zeros(regression.summary.n_terms, bool)
    floor = np.maximum(solution.bound, RESOLUTION * regression.squares(centred=True))
    for j in np.flatnonzero(~regression.kept[1:]) + 1:
        found[:j] |= solution.rows[j].hi[:j] ** 2 > floor[j] * regression.variance[:j]
    return found


def _in_turn(
    fit: Estimates, before: list[int], groups: Sequence[Sequence[int]], after: list[int]
) -> Iterator[_Test]:
    """Test groups of columns in turn, by solving the summary with its features in that order.

    Robust tests take the coefficients of the columns `after` to be zero, as R's car does.
    """
    regression, covariance = fit._regression, fit._covariance
    summary, order = regression.summary, np.array([*before, *itertools.chain(*groups), *after])
    if not np.array_equal(order, np.arange(1, summary.n_terms)):
        moved = selected(summary, order, range(summary.n_terms, summary.size))
        regression = regress_summary(moved, regression.intercept, with_sse=True, literally=True)
    start, n_targets = 1 + len(before), summary.size - summary.n_terms
    factor = projections(regression, start, with_features=bool(fit._robust))
    places = np.flatnonzero(regression.kept[start:])
    *tested, later = np.split(places, np.searchsorted(places, np.cumsum([*map(len, groups)])))
    for own in tested:
        squares = np.square(factor[-n_targets:, own]).sum(axis=1)
        if not (fit._robust and len(own)):
            yield _Test(len(own), squares, squares / len(own) / covariance.scale)
            continue
        # Rows of the Cholesky factor are the restrictions, and their values are the effects.
        both, units = factor[:, [*own, *later]], fit._regression.exponent
        units = units - units[-1]
        contrasts = np.zeros((both.shape[1], summary.n_terms))
        contrasts[:, order[len(before) :]] = both[:-n_targets].T
        contrasts = np.ldexp(contrasts, units[: summary.n_terms])
        gaps = np.ldexp(both[-n_targets:], units[-n_targets:, None])
        if len(later):
            gaps = _given_zeros(gaps, covariance.of(contrasts), len(own))
        fvalues, note = covariance.wald(contrasts, gaps)
        yield _Test(len(own), squares, fvalues * len(contrasts) / len(own), note)


def _given_zeros(estimates: Array, covariance: Array, count: int) -> Array:
    """Return what estimates become once all but the first `count` are known to be zero."""
    columns = np.nan_to_num(covariance[:, :, count:])
    pulls = np.linalg.pinv(columns[:, count:], hermitian=True) @ estimates[:, count:, None]
    adjusted = estimates - (columns @ pulls)[:, :, 0]
    adjusted[:, count:] = 0.0
    return adjusted
