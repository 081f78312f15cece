"""``fastols fit``."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow

from .._api.dataset_fit import fit_dataset
from .._api.finishing import Settings
from .._api.formula_groups import fit_by
from .._api.warning import warn_of_dropped
from .._inputs.amounts import read_ridge
from .._inputs.clusters import split_ways
from .._inputs.formula.dataset import Dataset
from .._inputs.formula.values import Values
from .._inputs.wording import one_line
from .._results.one_fit import Fit
from .._results.request import read_request
from .output import as_values, print_fit, print_json, print_text
from .reading import watched

_PLOTTED_CELLS = 10_000_000
_GROUPED_CELLS = 8_000_000  # in a batch, which shares out the cost of visiting each group


def run(
    data: str,
    formula: str,
    weights: str | None,
    weight_kind: str | None,
    missing: str | None,
    cov: str | None,
    lags: int | None,
    times: str | None,
    ridge: float,
    cluster: list[str],
    by: list[str],
    alpha: float,
    as_json: bool,
    plot: str | None,
    plot_coef: str | None,
    where: str | None,
    **options: Any,
) -> None:
    frequency = weight_kind == "frequency"
    request = read_request(cov, bool(cluster), lags, frequency, times is not None)
    settings = Settings(frequency, request, read_ridge(ridge, is_robust=request is not None))
    keys = cluster if times is None else [times]
    split_ways(cluster[:3], "--cluster")
    for flag, file in {"--plot": plot, "--plot-coef": plot_coef}.items():
        if file is not None:
            _check_plot(flag, file, by)
    with watched(data) as path:
        dataset = Dataset(
            formula,
            path._replace(least_cells=_GROUPED_CELLS) if by else path,
            namespace={},
            weights=weights,
            keys=list(dict.fromkeys(by + keys)),
            keys_for="cluster" if cluster and not by else "by",
            drop=missing != "raise",
            options=options,
            where=where,
            with_parts=not by,
        )
        if by:
            fits, n_keyless = fit_by(dataset, by, keys, settings)
        else:
            fit = fit_dataset(dataset, settings, keys)
            if plot is not None:
                _draw(fit, dataset, weights, alpha, plot)
    if by:
        _print_groups(fits, by, n_keyless, alpha, as_json)
        return
    if plot_coef is not None:
        from .._results.plot import save

        save(fit.plot_coef(alpha=alpha), plot_coef)
    warn_of_dropped(fit)
    print_fit(fit, alpha, as_json)


def _print_groups(
    fits: dict[tuple[str, ...], Fit | ValueError],
    by: Sequence[str],
    n_keyless: int,
    alpha: float,
    as_json: bool,
) -> None:
    groups = []
    for key, fit in fits.items():
        named = dict(zip(by, key, strict=True))
        if as_json and isinstance(fit, Fit):
            groups.append({"key": named, "fit": as_values(fit, alpha)})
        elif as_json:
            groups.append({"key": named, "error": str(fit)})
        else:
            title = ", ".join(one_line(f"{name} = {level}") for name, level in named.items())
            print_text(f"== {title}\n{fit.summary(alpha) if isinstance(fit, Fit) else fit}\n")
    if as_json:
        print_json({"groups": groups, "n_missing_keys": n_keyless})
    elif n_keyless:
        print(f"Left out {n_keyless:,} row(s) with no group.")


def _check_plot(flag: str, path: str, by: Sequence[str]) -> None:
    """Refuse a plot that cannot be made, before the data is read."""
    from .._results.plot import without_windows

    without_windows()
    if by:
        raise ValueError(f"{flag} draws one fit, so it cannot go with --by.")
    if not path.lower().endswith((".png", ".svg", ".pdf")):
        raise ValueError(f"{flag} needs a name that ends in .png, .svg or .pdf; got {path!r}.")
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise FileNotFoundError(f"Cannot save to {path!r}: its folder does not exist.")


def _draw(fit: Fit, dataset: Dataset, weights: str | None, alpha: float, path: str) -> None:
    """Read the data again, and draw as many evenly spaced rows as memory allows."""
    from .._results.plot import plot, save

    n_cells = (fit._regression.n_rows + fit.n_missing + fit.n_singletons) * (
        len(dataset.formula.uses) + 3
    )
    step = -(-n_cells // _PLOTTED_CELLS)

    def keep(tables: list[Any] | None, values: Values) -> list[Any]:
        # A row that was dropped, if only for its key, goes blank but keeps its number.
        rows = np.arange(-(values.batch.start or 0) % step, values.batch.n_rows, step)
        table = values.batch.to_arrow().take(pyarrow.array(rows, mask=~values.kept[rows]))
        return [*(tables or []), table]

    frame = pyarrow.concat_tables(dataset.fold(keep, list.__add__))
    if step > 1:
        print(f"fastols: the plot shows one row in {step:,}.", file=sys.stderr)
    save(plot(fit, frame, frame, None if weights is None else frame[weights], alpha, step), path)
