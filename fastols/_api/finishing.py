"""From the summary of all the rows to a `Fit`, for any source of them."""

from collections.abc import Sequence
from typing import NamedTuple

from .._engine.driver import regress_summary
from .._engine.moments.summary import Summary
from .._engine.penalties.ridge import ridge_of_summary
from .._inputs.schema import Schema
from .._results.estimates import Extras
from .._results.instruments import instrumented
from .._results.one_fit import Fit
from .._results.request import Request
from .._results.robust import Passes, estimate
from .absorbing import Absorption


class Settings(NamedTuple):
    """The options of a fit, once checked."""

    frequency: bool = False
    request: Request | None = None
    ridge: float = 0.0


def finish(
    summary: Summary,
    schema: Schema,
    intercept: bool,
    settings: Settings,
    passes: Passes | None,
    key_names: Sequence[str],
    absorption: Absorption | None = None,
) -> Fit:
    """Solve the summary. `passes` read its rows again, with the named keys, if they can be."""
    frequency, request, ridge = settings
    design, extras = schema.design, Extras(tuple(key_names))
    n_terms, targets = summary.n_terms, range(summary.n_terms, summary.size)
    if request and absorption:
        request = absorption.counted_in(request)
    if design and design.formula.instruments:
        counts = design.n_endogenous, design.n_instruments
        stages, robust, instruments = instrumented(
            summary,
            schema,
            *counts,
            intercept=intercept,
            frequency=frequency,
            request=request,
            passes=passes,
            absorbed=absorption.rank if absorption else 0,
        )
        regression, schema = stages.second, Schema.of_design(design.structural)
        extras = extras._replace(instruments=instruments)
        n_terms -= design.n_instruments
        if absorption:
            endogenous = range(n_terms - design.n_endogenous, n_terms)
            others = [j for j in range(summary.n_terms) if j not in endogenous]
            effects = absorption.effects(stages.first.params, others, endogenous)
            extras = extras._replace(first_effects=effects)
    elif ridge:
        regression, robust = ridge_of_summary(summary, intercept, ridge), None
    else:
        regression = regress_summary(summary, intercept, with_sse=True)
        regression.check_range()
        robust = estimate(regression, request, passes) if request and passes else None
    if absorption:
        effects = absorption.effects(regression.params, range(n_terms), targets)
        extras = extras._replace(effects=effects)
    return Fit(regression, schema, frequency, None, robust, extras)
