"""`cov_type` and `cov_kwds`, as the engine's kinds of standard errors."""

from typing import Any

from ..._inputs.clusters import read_ways, split_ways
from ..._inputs.keys import Keys
from ..._results.request import Request, read_request
from .observations import Observations

_REQUIRED = object()

_OPTIONS: dict[str, dict[str, Any]] = {
    "nonrobust": {},
    "fixed scale": {"scale": 1.0},
    **{f"HC{number}": {} for number in range(4)},
    "HAC": {"maxlags": _REQUIRED, "kernel": "bartlett", "use_correction": False},
    "cluster": {"groups": _REQUIRED, "use_correction": True, "df_correction": True},
}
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
    return kind, options


def as_request(kind: str, options: dict[str, Any]) -> Request | None:
    if kind == "fixed scale":
        return None
    request = read_request(kind, "groups" in options, options.get("maxlags"), False)
    if not (request and options):
        return request
    return request._replace(
        corrected=bool(options.get("use_correction", True)),
        uniform=options.get("kernel") == "uniform",
    )


def cluster_keys(model: Observations, groups: Any) -> list[Keys]:
    """Return the keys of the model's rows, which may be given for the dropped rows too."""
    n_rows, used = model._rows.n_rows, model._used
    given = split_ways(groups, "groups")
    if used is not None and given and len(given[0]) == len(used):
        ways = read_ways(groups, "groups", len(used), None)
        ways = [keys._replace(codes=keys.codes[used]) for keys in ways]
    else:
        ways = read_ways(groups, "groups", n_rows, None)
    if any(not keys.complete and keys.codes.min() < 0 for keys in ways):
        raise ValueError("`groups` has a missing value. Leave such rows out of the model.")
    return ways
