"""A fit as the commands print it."""

import json
import math
import sys
from typing import Any

import numpy as np

from .._results.one_fit import Fit
from .._results.regression_table import notes, term_columns

_COUNTS = ("nobs", "n_missing", "df_model", "df_resid", "cov_type", "n_clusters", "lags", "dropped")
_STATISTICS = ("rsquared", "rsquared_adj", "fvalue", "f_pvalue", "sigma", "llf", "aic", "bic")
_OF_EFFECTS, _OF_RIDGE = ("absorbed", "n_singletons"), ("ridge", "df_effective")


def as_values(fit: Fit, alpha: float) -> Any:
    """Return a dict for JSON, or a list of them for several targets."""
    columns = term_columns(fit, alpha)
    counts = _COUNTS + _OF_EFFECTS * bool(fit.absorbed) + _OF_RIDGE * bool(fit.ridge)
    statistics = _STATISTICS + ("rsquared_within",) * bool(fit.absorbed)

    def of(target: str, pick: Any) -> dict[str, Any]:
        values = {
            "target": target,
            "terms": _terms(fit, columns, pick),
            **{name: getattr(fit, name) for name in counts},
            **{name: _number(getattr(fit, name)[pick]) for name in statistics},
        }
        if fit.first_stage:
            values["first_stage"] = {
                name: _test(own) | {"terms": _terms(own.fit, term_columns(own.fit, alpha))}
                for name, own in fit.first_stage.items()
            }
            values |= {name: _test(getattr(fit, name), pick) for name in ("sargan", "wu_hausman")}
        return values | {"notes": list(notes(fit, pick))}

    if len(fit.target_names) > 1:
        return [of(target, pick) for pick, target in enumerate(fit.target_names)]
    return of(fit.target_names[0], ())


def _terms(fit: Fit, columns: dict[str, Any], pick: Any = ()) -> dict[str, Any]:
    return {
        name: {title: _number(values[pick][j]) for title, values in columns.items()}
        for j, name in enumerate(fit.names)
    }


def _test(test: Any, pick: Any = ()) -> dict[str, float | None]:
    """Return the numbers in a test's record. Some have a value for each target."""
    fields = {name: value for name, value in test._asdict().items() if name not in ("fit", "note")}
    return {name: _number(own[pick] if np.ndim(own) else own) for name, own in fields.items()}


def print_json(values: Any) -> None:
    print(json.dumps(values, indent=2, allow_nan=False))


def print_text(text: str) -> None:
    """Print, with escapes for any name that the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def print_fit(fit: Fit, alpha: float, as_json: bool) -> None:
    if as_json:
        print_json(as_values(fit, alpha))
    else:
        print_text(fit.summary(alpha))


def _number(value: np.float64) -> float | None:
    return float(value) if math.isfinite(value) else None
