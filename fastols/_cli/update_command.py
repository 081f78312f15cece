"""``fastols update``."""

import os
import re
import sys
import warnings
from typing import Any

import filelock

from .._api.moments import Moments
from .._inputs.clock import Length, read_length
from .._inputs.formula.levels import NUMERAL
from .._inputs.formula.syntax import same_formula
from . import discard_output
from .output import print_fit
from .reading import watched


def run(
    model: str,
    data: str,
    formula: str | None,
    named_formula: str | None,
    weights: str | None,
    weight_kind: Any,
    missing: Any,
    alpha: float,
    as_json: bool,
    window: str | None,
    halflife: str | None,
    times: str | None,
    ridge: float | None,
    **options: Any,
) -> None:
    if formula and named_formula:
        raise ValueError("Give the formula once.")
    formula = formula or named_formula
    settings: dict[str, Any] = {"weights": weights, "weight_kind": weight_kind, "missing": missing}
    settings |= {"window": _length(window, "window"), "halflife": _length(halflife, "halflife")}
    settings |= {"times": times, "ridge": ridge}
    with _lock_for(model):
        if os.path.exists(model):
            moments = load_model(model)
            _check_same(moments, model, formula, settings)
        elif formula is None:
            raise ValueError(
                f'{model!r} does not exist. To create it, add a formula such as "y ~ x".'
            )
        else:
            given = {name: value for name, value in settings.items() if value}
            moments = Moments(formula=formula, **given)
        with watched(data) as path:
            moments.update(path, **options)
        fit = moments.fit() if moments.nobs else None
        moments.save(model)

    # Nothing may fail from here on, since the rows are in, and a job must not be told otherwise.
    if fit is None:
        warnings.warn("The model is saved, but it has no usable rows yet.", stacklevel=1)
        return
    try:
        print_fit(fit, alpha, as_json)
        sys.stdout.flush()
    except OSError as error:
        discard_output()
        warnings.warn(f"The model is saved, but its table is not shown: {error}.", stacklevel=1)


def _length(text: str | None, name: str) -> Length | None:
    """Return the number that some text spells, or else the length of time."""
    if text is None:
        return None
    is_number = re.fullmatch(NUMERAL, text)
    return read_length(int(text) if text.isdecimal() else float(text) if is_number else text, name)


def _lock_for(model: str) -> filelock.BaseFileLock:
    """Return what makes updates of one model take turns."""
    folder, name = os.path.split(os.path.realpath(model))
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"Cannot save to {model!r}: its folder does not exist.")
    return filelock.FileLock(os.path.join(folder, f".{name}.lock"))


def load_model(path: str) -> Moments:
    moments = Moments.load(path)
    if moments.formula is None:
        raise ValueError(
            f"{path!r} was built from arrays, so it has no formula to read a file with."
        )
    return moments


def _check_same(moments: Moments, path: str, formula: str | None, given: dict[str, Any]) -> None:
    """Raise if an option is repeated with a value other than the one that the model has."""
    if formula is not None and not same_formula(formula, str(moments.formula)):
        raise ValueError(f"{path!r} has the formula {moments.formula!r}, not {formula!r}.")
    state = moments.__getstate__()
    settings = state | state["formula"]
    for name, value in given.items():
        saved = settings.get(name)
        if value not in (None, saved):
            flag = "--" + name.replace("_", "-")
            made = f"with {flag} {saved}, not {value}" if saved else f"without {flag}"
            raise ValueError(f"{path!r} was made {made}. Leave that out, or start another model.")
