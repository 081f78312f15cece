"""One regression of all the rows of a `Dataset`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._engine.rows.block import N_MISSING, N_ROWS
from .._engine.rows.faults import BadValueError, NoRowsError, none_left
from .._inputs.batches import InMemory
from .._inputs.formula.dataset import Dataset, no_rows
from .._inputs.formula.design import Design
from .._inputs.formula.values import Values
from .._inputs.keys import Keys, crossed
from .._inputs.schema import Schema
from .._results.one_fit import Fit
from .._results.robust import Passes, at_hand
from .absorbing import Absorption, Census, census_of, joined_census
from .finishing import Settings, finish
from .formula_totals import add_dataset, design_of, finished, with_baselines_dropped
from .totals import Totals

_Fold = Callable[..., Any]


def fit_dataset(dataset: Dataset, settings: Settings, keys: Sequence[str]) -> Fit:
    """Fit all the rows. `keys` names the columns that robust errors need."""
    request = settings.request
    if dataset.formula.instruments:
        if settings.ridge:
            raise ValueError("`ridge` cannot go with instruments. Leave out one or the other.")
        if request:
            request.with_instruments()  # which refuses some kinds
    if dataset.formula.effects:
        return _absorbing(dataset, settings, keys)
    if request:
        dataset.require_repeatable("A fit with robust errors")
    fold = dataset.fold if dataset.batches.repeatable else None
    return finish_fit(add_dataset(None, dataset), settings, keys, fold)


def finish_fit(
    totals: Totals | None, settings: Settings, keys: Sequence[str], fold: _Fold | None
) -> Fit:
    """Solve the totals in the final design. For robust errors, `fold` reads their rows again."""
    if totals is None:
        raise no_rows()
    if (tally := totals.summary.tally)[N_ROWS] == 0:
        raise none_left(tally[N_MISSING])
    summary, schema = finished(totals)
    design = design_of(schema)
    summary = summary if settings.ridge else with_baselines_dropped(summary, design)
    passes = functools.partial(_passes, fold, design, keys) if fold else None
    return finish(summary, schema, design.formula.intercept, settings, passes, keys)


def _absorbing(dataset: Dataset, settings: Settings, keys: Sequence[str]) -> Fit:
    passes: Passes
    if isinstance(dataset.batches, InMemory):  # whose keys are then encoded only once
        values = dataset.values()
        design, census = _final(Design(values.formula, {}).grown(values)), None
        passes = at_hand(design.rows(values), _keys_in(values, keys))
    else:
        dataset.require_repeatable("A fit with absorbed effects")
        found = dataset.fold(functools.partial(_survey, keys), _both_surveyed)
        running, census = found or (None, None)
        design = _final(running)
        passes = functools.partial(_passes, dataset.fold, design, keys)
    names = [effect.name for effect in design.formula.effects]
    absorption = Absorption(passes, census, names, settings.frequency, settings.request)
    summary = absorption.summary
    summary = summary if settings.ridge else with_baselines_dropped(summary, design)
    schema = Schema.of_design(design)
    return finish(summary, schema, False, settings, absorption.passes, keys, absorption)


def _final(running: Design | None) -> Design:
    if running is None:
        raise NoRowsError("No rows are left to fit: `data` has none without a missing value.")
    return running.final


_Survey = tuple[Design | None, Census]


def _survey(keys: Sequence[str], found: _Survey | None, values: Values) -> _Survey:
    """Add a batch to the running design, and to the levels of the keys."""
    running, census = found or (None, None)
    running = (running or Design(values.formula, {})).grown(values) or running
    own = census_of(_keys_in(values, keys))
    return running, joined_census(census, own) if census else own


def _both_surveyed(first: _Survey, second: _Survey) -> _Survey:
    ours, theirs = first[0], second[0]
    running = ours.merged(theirs) if ours and theirs else ours or theirs
    return running, joined_census(first[1], second[1])


def _keys_in(values: Values, keys: Sequence[str]) -> list[Keys]:
    return [*values.keys(keys), *map(crossed, values.effects())]


def _passes(
    fold: _Fold, design: Design, keys: Sequence[str], task: Any, merge: Callable[[Any, Any], Any]
) -> Any:
    return fold(functools.partial(_add, design, keys, task, merge), merge)


def _add(
    design: Design, keys: Sequence[str], task: Any, merge: Any, total: Any, values: Values
) -> Any:
    try:
        part = task(design.rows(values), _keys_in(values, keys))
    except BadValueError as error:
        raise ValueError(values.batch.locate(str(error))) from None
    return part if total is None else merge(total, part)
