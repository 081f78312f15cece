"""Which kind of standard errors the options of a fit ask for."""

from typing import Any, NamedTuple

from .._inputs.options import whole_number

_KINDS = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC", "DK", "cluster", "CR3")
_SPELLINGS = {kind.lower(): kind for kind in _KINDS}


class Request(NamedTuple):
    """Which estimator is wanted."""

    kind: str
    lags: int | None = None
    frequency: bool = False  # whether weights count repeats of a row
    corrected: bool = True  # for clusters, HAC and DK, by the small-sample factor
    uniform: bool = False  # for HAC and DK, whether all lags weigh the same
    recentred: bool = False  # for CR3, on the mean of the replicates rather than on the estimate
    absorbed: int = 0  # further parameters, which the small-sample factors add to the rank
    as_fixest: bool = False  # whether the factors for two ways and for CR3 are pyfixest's

    @property
    def is_grouped(self) -> bool:
        """Whether scores are summed by the keys of the rows."""
        return self.kind in ("cluster", "CR3", "DK")

    @property
    def repeats(self) -> bool:
        """Whether a weight counts rows that are each scored alone."""
        return self.frequency and not self.is_grouped

    def with_effects(self, absorbed: int, nested: bool = True) -> "Request":
        """Return the request for demeaned rows, whose factors may all be `nested` in clusters."""
        self._refuse(("HC2", "HC3"), "absorbed effects")
        if not nested:  # leaving a cluster out would change the effects of the others
            self._refuse(("CR3",), "effects whose levels span several clusters")
        return self._replace(absorbed=absorbed, as_fixest=True)

    def with_instruments(self) -> "Request":
        """Return the request for two-stage least squares."""
        self._refuse(("HC2", "HC3", "CR3"), "instruments")
        return self._replace(as_fixest=True)

    def _refuse(self, kinds: tuple[str, ...], model: str) -> None:
        if self.kind in kinds:
            remedy = "`cluster` without `cov`" if self.is_grouped else 'cov="HC1"'
            raise ValueError(f"{self.kind} errors are not available with {model}. Use {remedy}.")


def read_request(
    cov: Any, clustered: bool, lags: Any, frequency: bool, timed: bool = False
) -> Request | None:
    """Check the options against each other. Classical errors give None."""
    if cov is not None:
        kind = _SPELLINGS.get(str(cov).lower())
    elif clustered or timed:
        kind = "cluster" if clustered else "DK"
    else:
        kind = "nonrobust" if lags is None else "HAC"
    if kind is None:
        raise ValueError(f"`cov` must be None or one of {', '.join(_KINDS)}; got {cov!r}.")
    takes_clusters = kind in ("cluster", "CR3")
    if clustered and not takes_clusters:
        raise ValueError(f"`cluster` selects clustered errors, so it cannot go with cov={cov!r}.")
    if takes_clusters and not clustered:
        raise ValueError(f'cov="{kind}" needs `cluster`, a key for each row.')
    if timed and kind != "DK":
        raise ValueError(f'`times` belongs to cov="DK", so it cannot go with {kind} errors.')
    if kind == "DK" and not timed:
        raise ValueError('cov="DK" needs `times`, the period of each row.')
    if lags is not None and kind not in ("HAC", "DK"):
        raise ValueError(
            f'`lags` belongs to cov="HAC" or "DK", so it cannot go with {kind} errors.'
        )
    if kind == "HAC" and frequency:
        raise ValueError("HAC errors need a time for each row, so weights cannot be frequencies.")
    if kind == "nonrobust":
        return None
    return Request(kind, None if lags is None else whole_number(lags, "lags"), frequency)
