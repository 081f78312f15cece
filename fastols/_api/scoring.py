"""The R² of a fit on the rows of a summary, whose columns may be in another order or coding."""

from typing import Any

import numpy as np

from .._engine.moments.algebra import selected
from .._engine.moments.linear_maps import transformed
from .._engine.penalties.residuals import residuals_on
from .._engine.rows.evaluate import Model
from .._inputs.key_rule import places_among
from .._inputs.schema import Schema
from .._inputs.table import check_names
from .._results.one_fit import Fit
from .totals import Totals


def r_squared(fit: Any, running: Totals, final: Totals) -> Any:
    """Score a fit on some totals, which for a formula are given in both of its designs."""
    if isinstance(fit, Fit) and fit.absorbed:
        raise ValueError("A fit with absorbed effects cannot be scored from sums. Use `residuals`.")
    model, theirs = (fit._model, fit._schema) if isinstance(fit, Fit) else _of_estimator(fit)
    summary, ours = final
    if theirs.design and ours.design:
        summary, ours = _in_design_of(theirs, running)
    features = _places(theirs.features, ours.features, theirs.positions, theirs.n_cols, ours.n_cols)
    names = theirs.targets if ours.n_targets > 1 or theirs.design else None
    targets = _places(names, ours.targets, None, theirs.n_targets, ours.n_targets, "target")
    summary = selected(summary, features + 1, targets + summary.n_terms)
    found, n_terms = residuals_on(summary, model), summary.n_terms
    total, units = summary.squares.hi[n_terms:], summary.exponent[n_terms:].astype(np.int64)
    with np.errstate(over="ignore"):
        shares = found.explained / np.where(total > 0, total, np.nan)
        scores = np.minimum(np.ldexp(shares, 2 * (found.exponent - units)), 1.0)
    return scores if theirs.target_shape else float(scores[0])


def _of_estimator(estimator: Any) -> tuple[Model, Schema]:
    if not (hasattr(estimator, "coef_") and hasattr(estimator, "intercept_")):
        raise TypeError(
            "`fit` must be a Fit, or a fitted estimator with `coef_` and `intercept_`; got "
            f"{type(estimator).__name__}."
        )
    coef = np.asarray(estimator.coef_, float)
    terms = np.insert(np.atleast_2d(coef), 0, np.ravel(estimator.intercept_), axis=1)
    names = tuple(map(str, getattr(estimator, "feature_names_in_", ()))) or None
    return Model(np.zeros(sum(terms.shape)), terms), Schema(
        coef.shape[-1], names, coef.shape[:-1], None
    )


def _places(
    wanted: tuple[str, ...] | None,
    held: tuple[str, ...] | None,
    positions: tuple[int, ...] | None,
    n_wanted: int,
    n_held: int,
    kind: str = "feature",
) -> Any:
    """Return where a fit's columns are among ours: by name if both have names."""
    if wanted and held:
        check_names("Moments", held, wanted, spare_ok=True)
        places = {name: j for j, name in enumerate(held)}
        return np.array([places[name] for name in wanted])
    if max(positions) >= n_held if positions else n_wanted != n_held:
        raise ValueError(
            f"`fit` has {n_wanted} {kind}(s), which without names cannot be found among the "
            f"{n_held} of this summary."
        )
    return np.array(positions or range(n_held), int)


def _in_design_of(fit: Schema, running: Totals) -> Totals:
    """Return a formula's totals in a fit's design, whose levels and baselines may differ."""
    ours, theirs = running.schema.design, fit.design
    assert ours
    assert theirs
    try:
        mix = ours.conversion(theirs)
    except LookupError:
        raise ValueError(
            f"`fit` has the formula {theirs.formula.text!r}, which has terms that this summary's "
            f"{ours.formula.text!r} lacks."
        ) from None
    for block in theirs.blocks:
        for name, coding in block.codings.items():
            seen = getattr(ours.shapes[name], "seen", ())
            if -1 in (found := places_among(seen, coding.levels)):
                raise ValueError(
                    f"`{name}` has had the value {str(seen[found.index(-1)])!r} here, which is not "
                    "one of the fit's levels."
                )
    schema = running.schema._replace(n_cols=len(theirs.names), features=theirs.names)
    return Totals(transformed(running.summary, mix), schema)
