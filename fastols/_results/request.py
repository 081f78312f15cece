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
    absorbed: int = 0  # further parameters, which the small-sample factors add to the rank
    by_fewest: bool = False  # for two ways, whether each term takes the factor of the smaller G

    def with_effects(self, absorbed: int) -> "Request":
        """Return the request for demeaned rows, with fixest's factors."""
        self._refuse(("HC2", "HC3"), "absorbed effects")
        return self._replace(absorbed=absorbed, by_fewest=True)

    def _refuse(self, kinds: tuple[str, ...], model: str) -> None:
        if self.kind in kinds:
            raise ValueError(
                f'{self.kind} errors are not available with {model}. Use cov="HC1", or `cluster` '
                "alone."
            )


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
