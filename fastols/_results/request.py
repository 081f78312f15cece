"""Which kind of standard errors the options of a fit ask for."""

from typing import Any, NamedTuple

from .._inputs.options import whole_number

_KINDS = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster")
_SPELLINGS = {kind.lower(): kind for kind in _KINDS}


class Request(NamedTuple):
    """Which estimator is wanted."""

    kind: str
    lags: int | None = None
    frequency: bool = False  # whether weights count repeats of a row
    corrected: bool = True  # for clusters and HAC, by the small-sample factor
    uniform: bool = False  # for HAC, whether all lags weigh the same


def read_request(cov: Any, clustered: bool, lags: Any, frequency: bool) -> Request | None:
    """Check the options against each other. Classical errors give None."""
    if cov is not None:
        kind = _SPELLINGS.get(str(cov).lower())
    elif clustered:
        kind = "cluster"
    else:
        kind = "nonrobust" if lags is None else "HAC"
    if kind is None:
        raise ValueError(f"`cov` must be None or one of {', '.join(_KINDS)}; got {cov!r}.")
    if clustered and kind != "cluster":
        raise ValueError(f"`cluster` selects clustered errors, so it cannot go with cov={cov!r}.")
    if kind == "cluster" and not clustered:
        raise ValueError('cov="cluster" needs `cluster`, a key for each row.')
    if lags is not None and kind != "HAC":
        raise ValueError(f'`lags` belongs to cov="HAC", so it cannot go with {kind} errors.')
    if kind == "HAC" and frequency:
        raise ValueError("HAC errors need a time for each row, so weights cannot be frequencies.")
    if kind == "nonrobust":
        return None
    return Request(kind, None if lags is None else whole_number(lags, "lags"), frequency)
