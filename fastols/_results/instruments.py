"""A fit with instruments: its errors, its first stages and its tests."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.inference.scores import joint_scoring
from .._engine.inference.shared_products import Sandwich
from .._engine.inference.two_stages import TwoStages, two_stages
from .._engine.memory import Array
from .._engine.moments.accumulate import accumulate
from .._engine.moments.algebra import merged, selected
from .._engine.moments.summary import Summary, count_observations
from .._engine.rows.parts import Rows
from .._engine.solve.regression import Regression
from .._inputs.keys import Keys
from .._inputs.schema import Schema
from .._inputs.wording import listed, one_line
from .covariance import NO_FREEDOM, chi_squares
from .hypothesis import WaldTest
from .request import Request
from .robust import Meat, Passes, Robust, sandwiched, small_sample_factor, sum_meat, with_lags
from .state import State, from_state, read_schema, to_state


class ChiSquareTest(NamedTuple):
    """A test whose statistic is χ². With several targets, each has its own."""

    statistic: Any
    pvalue: Any
    df: int
    note: str = ""  # why `statistic` is NaN, if it is


class FirstStage(NamedTuple):
    """An endogenous term's regression on the exogenous terms and the instruments."""

    fit: Any
    fvalue: float  # of the excluded instruments together, with the fit's own kind of errors
    pvalue: float
    df_num: int
    df_denom: float
    note: str  # why `fvalue` is NaN, if it is
    partial_rsquared: float  # the share that they explain of what the exogenous terms leave


ChiSquareTest.__module__ = FirstStage.__module__ = "fastols"


class Instruments(NamedTuple):
    """What a fit keeps of its instruments. Each of `first`'s targets is an endogenous term."""

    first: Summary
    schema: Schema  # of `first`
    robust: Robust | None  # of `first`
    whole: Schema  # of ``[1, X, d, z, y]``, with the formula
    intercept: bool
    n_instruments: int
    partial_rsquared: Array  # NaN for a term that was dropped
    overidentification: tuple[Any, int, str]  # χ², its degrees of freedom, and why any is NaN
    endogeneity: tuple[Any, int, float, str]  # the same for F

    def sargan(self) -> ChiSquareTest:
        from scipy.special import chdtrc

        statistic, df, note = self.overidentification
        return ChiSquareTest(statistic, chdtrc(df, statistic), df, note)

    def wu_hausman(self) -> WaldTest:
        from scipy.special import fdtrc

        fvalue, df_num, df_denom, note = self.endogeneity
        return WaldTest(fvalue, fdtrc(df_num, df_denom, fvalue), df_num, df_denom, note)

    def first_stages(
        self, make_fit: Callable[[Regression, Schema, Robust | None], Any]
    ) -> dict[str, FirstStage]:
        """Return each endogenous term's, under its name."""
        assert self.whole.design
        n_terms, stages = self.first.n_terms, {}
        excluded = np.eye(self.n_instruments, n_terms, n_terms - self.n_instruments)
        for j, name in enumerate(self.schema.target_names):
            summary = selected(self.first, range(1, n_terms), [n_terms + j])
            regression = Regression.in_two_words(summary, self.intercept)
            schema = Schema.of_design(self.whole.design.first_stage(name))
            fit = make_fit(regression, schema, self.robust and self.robust.of_target(j))
            test: WaldTest = fit._test(excluded[regression.kept[-len(excluded) :]], 0.0)
            if np.isnan(share := self.partial_rsquared[j]):
                test = test._replace(fvalue=share, pvalue=share, note="the term was dropped")
            stages[name] = FirstStage(fit, *test, share)
        return stages

    def notes(self, stages: Mapping[str, FirstStage], pick: Any) -> Iterator[str]:
        """Yield the lines of the summary of one target."""
        names = self.schema.feature_names[-self.n_instruments :]
        yield f"Instruments for {listed(list(stages), one_line)}: {listed(names, one_line)}."
        for name, stage in stages.items():
            share = f"partial R-squared {stage.partial_rsquared:.3g}"
            yield f"First stage of {one_line(name)}: {_stated('F', stage[1:6], ())}, {share}."
        yield f"Wu-Hausman test of exogeneity: {_stated('F', self.wu_hausman(), pick)}."
        if (test := self.sargan()).df:
            author = "Hansen" if self.robust else "Sargan"
            yield f"{author} test of overidentification: {_stated('chi2', test, pick)}."

    def to_state(self) -> State:
        plain = {name: getattr(self, name) for name in self._fields[4:]}
        robust, whole = self.robust and self.robust.to_state(), to_state(None, self.whole)
        return to_state(self.first, self.schema, robust=robust, whole=whole, **plain)

    @classmethod
    def from_state(cls, state: State) -> "Instruments":
        robust = state["robust"] and Robust.from_state(state["robust"])
        plain = (state[name] for name in cls._fields[4:])
        return cls(*from_state(state), robust, read_schema(state["whole"]), *plain)


def _stated(letter: str, test: Sequence[Any], pick: Any) -> str:
    statistic, pvalue, *dfs, note = test
    if np.isnan(statistic[pick]):
        return f"{letter} is NaN, because {note}"
    counts = ", ".join(f"{df:.12g}" for df in dfs)
    return f"{letter}({counts}) = {statistic[pick]:.4g}, p = {pvalue[pick]:.3g}"


def instrumented(
    summary: Summary,
    schema: Schema,
    n_endogenous: int,
    n_instruments: int,
    *,
    intercept: bool,
    frequency: bool,
    request: Request | None,
    passes: Passes | None,
    absorbed: int = 0,
) -> tuple[TwoStages, Robust | None, Instruments]:
    """Fit two stages to a summary of ``[1, X, d, z, y]``, whose columns `schema` names.

    The errors are the second stage's. `passes` is None only if the rows cannot be read again.
    `absorbed` is the rank of any effects.
    """
    request = request and request.with_instruments()
    names, n_model = schema.feature_names, schema.n_cols - n_instruments
    exogenous, endogenous = names[: n_model - n_endogenous], names[n_model - n_endogenous : n_model]
    precisely = passes and functools.partial(passes, _sum_precisely, merged)
    stages = two_stages(summary, n_endogenous, n_instruments, intercept, precisely)
    _check_identified(stages, endogenous, names[n_model:])
    stages.first.check_range()
    stages.second.check_range()

    nobs = count_observations(summary, frequency)
    robust = first_robust = None
    meats: Sequence[Meat | None] = None, None
    if request:
        assert passes
        request = with_lags(request, nobs) if request.kind == "HAC" else request
        robust, first_robust, meats = _with_robust_errors(stages, request, passes)
    with np.errstate(all="ignore"):
        explained = np.square(stages.d_on_z).sum(axis=1)
        shares = np.where(stages.identified, explained / (explained + stages.first.sse), np.nan)
        given = stages, nobs, absorbed, request
        over, inner = _overidentification(*given, meats[0]), _endogeneity(*given, meats[1])
    pick = slice(None) if schema.target_shape else 0
    features = (*exogenous, *names[n_model:])
    kept = Instruments(
        stages.first.summary,
        Schema(len(features), features, (n_endogenous,), endogenous),
        first_robust,
        schema,
        intercept,
        n_instruments,
        shares,
        (over[0][pick], *over[1:]),
        (inner[0][pick], *inner[1:]),
    )
    return stages, robust, kept


def _sum_precisely(rows: Rows, keys: Sequence[Keys]) -> Summary:
    return accumulate(rows, precise=True)


def _check_identified(stages: TwoStages, endogenous: Sequence[str], given: Sequence[str]) -> None:
    needed = int(np.count_nonzero(stages.identified | stages.unidentified))
    if stages.n_instruments < max(needed, 1):
        spent = np.compress(~stages.first.kept[-len(given) :], given).tolist()
        cause = f" without {listed(spent, one_line)}, which the rest explain" if spent else ""
        raise ValueError(
            f"Too few instruments: {stages.n_instruments}{cause}, for {len(endogenous)} endogenous "
            "column(s). Give each at least one."
        )
    if stages.unidentified.any():
        lacking = listed(np.compress(stages.unidentified, endogenous).tolist(), one_line)
        raise ValueError(
            f"The instruments explain nothing of {lacking} that the other terms do not, so the "
            "model is not identified. Add an instrument that does."
        )


def _with_robust_errors(
    stages: TwoStages, request: Request, passes: Passes
) -> tuple[Robust, Robust, list[Meat]]:
    """Return the errors of both stages, and the meats of both tests, from one pass."""
    summary, n_endogenous = stages.summary, len(stages.reduced)
    targets = np.arange(summary.n_terms, summary.size)
    endogenous = np.arange(-n_endogenous, 0) + stages.second.summary.n_terms
    residuals = np.concatenate([stages.structural, stages.controlled(), stages.reduced])
    columns, k = np.concatenate([targets, targets, endogenous]), len(targets)

    def meats(basis: Array) -> list[Meat]:
        how = joint_scoring(summary, residuals, columns, request.repeats, basis)
        whole = sum_meat(how, request, passes)
        return [
            whole._replace(gram=Sandwich(part)) for part in np.split(whole.gram.meat, [k, 2 * k])
        ]

    found = meats(stages.basis)

    def errors(regression: Regression, which: int, turn: Array) -> Robust:
        def along(bread: Array, pinned: bool) -> Sandwich:
            return meats(bread @ stages.basis)[which].gram

        return sandwiched(regression, regression.whiteners()[0], request, found[which], turn, along)

    second = errors(stages.second, 0, stages.rotations[0])
    first = errors(stages.first, 2, np.eye(stages.first.rank, len(stages.basis)))
    return second, first, found[:2]


def _overidentification(
    stages: TwoStages, nobs: float, absorbed: int, request: Request | None, meat: Meat | None
) -> tuple[Array, int, str]:
    """Test whether u has a part in the instruments' spare directions."""
    spare, sse = stages.rotations[1], stages.second.sse
    gaps, note = stages.coordinates(spare), ""
    if not len(spare):
        return np.nan * sse, 0, "there are no more instruments than endogenous terms"
    if nobs <= stages.first.rank + absorbed:
        return np.nan * sse, len(spare), NO_FREEDOM
    if request and meat:  # Hansen's J takes no small-sample factor, except for absorbed effects
        statistic, note = chi_squares(meat, request.kind, spare, gaps)
        count = min(meat.n_clusters, default=0)
        statistic *= (count / (count - 1) if count else 1) * (1 - request.absorbed / nobs)
    else:
        statistic = (nobs - absorbed) * np.square(gaps).sum(axis=1) / sse
    statistic, note = _unless_perfect(statistic, sse, note)
    return statistic, len(spare), note


def _endogeneity(
    stages: TwoStages, nobs: float, absorbed: int, request: Request | None, meat: Meat | None
) -> tuple[Array, int, float, str]:
    """Test whether v belongs in the regression of y on ``[1, X, d, v]``."""
    (_, spare, added), sse = stages.rotations, stages.second.sse
    gaps, note, free = stages.coordinates(added), "", nobs - stages.second.rank - len(added)
    df = max(free - absorbed, 0)
    if not (df and len(added)):
        note = "the instruments leave nothing of the endogenous terms" if df else NO_FREEDOM
        return np.nan * sse, len(added), df, note
    if request and meat:
        statistic, note = chi_squares(meat, request.kind, added, gaps)
        statistic /= small_sample_factor(request, nobs, free - request.absorbed)
        df = min(meat.n_clusters, default=df + 1) - 1
    else:
        left = stages.unexplained + np.square(stages.coordinates(spare)).sum(axis=1)
        statistic = np.square(gaps).sum(axis=1) / (left / df)
    fvalue, note = _unless_perfect(statistic / len(added), sse, note)
    return fvalue, len(added), df, note


def _unless_perfect(statistic: Array, sse: Array, note: str) -> tuple[Array, str]:
    if sse.all():
        return statistic, note
    return np.where(sse > 0, statistic, np.nan), "the fit is perfect"
