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


def as_values(fit: Fit, alpha: float) -> Any:
    """Return a dict for JSON, or a list of them for several targets."""
    columns = term_columns(fit, alpha)

    def of(target: str, pick: Any) -> dict[str, Any]:
        terms = {
            name: {title: _number(values[pick][j]) for title, values in columns.items()}
            for j, name in enumerate(fit.names)
        }
        return {
            "target": target,
            "terms": terms,
            **{name: getattr(fit, name) for name in _COUNTS},
            **{name: _number(getattr(fit, name)[pick]) for name in _STATISTICS},
            "notes": list(notes(fit, pick)),
        }

    if len(fit.target_names) > 1:
        return [of(target, pick) for pick, target in enumerate(fit.target_names)]
    return of(fit.target_names[0], ())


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
