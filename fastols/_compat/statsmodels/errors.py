"""`cov_type` and `cov_kwds`, as the engine's kinds of standard errors."""

from typing import Any

from ..._engine.inference.shared_products import Sandwich
from ..._engine.solve.regression import Regression
from ..._inputs.clusters import read_ways, split_ways
from ..._inputs.keys import Keys
from ..._inputs.table import check_indexes, pandas_index
from ..._results.request import read_request
from ..._results.robust import Robust, at_hand, estimate
from .observations import Observations

_REQUIRED = object()

_OPTIONS: dict[str, dict[str, Any]] = {
    "nonrobust": {},
    "fixed scale": {"scale": 1.0},
    **{f"HC{number}": {} for number in range(4)},
    "HAC": {"maxlags": _REQUIRED, "kernel": "bartlett", "use_correction": False},
    **{
        kind: {"groups": _REQUIRED, "use_correction": True, "df_correction": True}
        for kind in ("cluster", "cluster-crv3", "cluster-jk")
    },
    "hac-groupsum": {
        "time": _REQUIRED,
        "maxlags": _REQUIRED,
        "kernel": "bartlett",
        "use_correction": "cluster",
        "df_correction": True,
    },
}
_ENGINE_KINDS = {"cluster-crv3": "CR3", "cluster-jk": "CR3", "hac-groupsum": "DK"}
KEY_OPTIONS = ("groups", "time")  # which have an entry for each row
_SPELLINGS = {kind.lower(): kind for kind in _OPTIONS}


def read_options(cov_type: str, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the kind's own spelling and all its options. An unknown option raises."""
    kind = _SPELLINGS.get(str(cov_type).lower().replace("_", " "))
    if kind is None:
        raise ValueError(f"cov_type={cov_type!r} is not supported. Use one of {list(_OPTIONS)}.")
    options = _OPTIONS[kind] | given
    if unknown := [name for name in given if name not in _OPTIONS[kind]]:
        raise ValueError(
            f"cov_type={kind!r} does not support the option {unknown[0]!r}. It takes "
            f"{['use_t', *_OPTIONS[kind]]}."
        )
    if lacking := [name for name, value in options.items() if value is _REQUIRED]:
        raise ValueError(f"cov_type={kind!r} needs the option {lacking[0]!r}.")
    if options.get("kernel", "bartlett") not in ("bartlett", "uniform"):
        raise ValueError(f'`kernel` must be "bartlett" or "uniform"; got {options["kernel"]!r}.')
    correction = options.get("use_correction")
    if kind == "hac-groupsum" and correction not in ("cluster", "c", "hac", False):
        raise ValueError(f'`use_correction` must be "cluster", "hac" or False; got {correction!r}.')
    return kind, options


def robust_errors(
    model: Observations, regression: Regression, kind: str, options: dict[str, Any]
) -> Robust | None:
    """Return the covariance that `read_options` describes, or None for a classical one."""
    if kind in ("nonrobust", "fixed scale"):
        return None
    own, lags = _ENGINE_KINDS.get(kind, kind), options.get("maxlags")
    request = read_request(own, "groups" in options, lags, False, timed="time" in options)
    assert request is not None
    correction = options.get("use_correction", True)
    request = request._replace(
        corrected=bool(correction) and (own, correction) != ("DK", "hac"),
        uniform=options.get("kernel") == "uniform",
        recentred=kind == "cluster-jk",
    )
    keys = [
        way for name in KEY_OPTIONS if name in options for way in _keys(model, options[name], name)
    ]
    robust = estimate(regression, request, at_hand(model._rows, keys))
    if own == "CR3" and not correction:
        return _times(robust, robust.n_clusters[0] / (robust.n_clusters[0] - 1))
    if (own, correction) == ("DK", "hac"):
        return _times(robust, model.nobs / max(model.nobs - regression.rank, 1))
    return robust


def _times(robust: Robust, factor: float) -> Robust:
    whitened, direct = (
        Sandwich(each.matrices() * factor) for each in (robust.whitened, robust.direct)
    )
    return robust._replace(whitened=whitened, direct=direct, variances=robust.variances * factor)


def _keys(model: Observations, groups: Any, name: str) -> list[Keys]:
    """Return the keys of the model's rows, which may be given for the dropped rows too."""
    given, used = split_ways(groups, name), model._used
    has_dropped = used is not None and given and len(given[0]) == len(used)
    picked: Any = used if has_dropped else slice(None)
    ways = read_ways(groups, name, len(picked) if has_dropped else model._rows.n_rows, None)
    ways = [keys._replace(codes=keys.codes[picked]) for keys in ways]
    for index in map(pandas_index, given):
        check_indexes({"exog": model._row_labels, name: None if index is None else index[picked]})
    if any(not keys.complete and keys.codes.min() < 0 for keys in ways):
        raise ValueError(f"`{name}` has a missing value. Leave such rows out of the model.")
    return ways
