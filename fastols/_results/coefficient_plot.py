"""Coefficients with their intervals: a row for each term, or an event study by level."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.memory import Array
from .._inputs.key_rule import Key, Time
from .._inputs.wording import one_line
from .choice import Patterns, chosen, labelling
from .estimates import Estimates
from .plot import POINTS, check_targets  # which names the extra, if Matplotlib is absent

_MOST_ROWS = 200
_MOST_TICKS = 25
_DODGE = 0.4  # the share of a step over which several series are spread


class _Series(NamedTuple):
    """Points along one axis. Each is the name of a param, or None for a reference."""

    title: str
    names: Sequence[str | None]
    variable: str = ""
    levels: Sequence[Key] = ()


def plot_coef(
    fit: Estimates,
    keep: Patterns,
    drop: Patterns,
    labels: Mapping[str, str] | None,
    alpha: float,
    axes: Any,
) -> Any:
    """Return what `Fit.plot_coef` does."""
    from matplotlib import pyplot

    check_targets(fit)
    names, studies = _choice(fit, keep, drop)
    is_study, label = bool(studies), labelling(labels)
    if not is_study and len(names) > _MOST_ROWS:
        raise ValueError(
            f"A plot takes at most {_MOST_ROWS} terms; got {len(names):,}. Choose some with `keep`."
        )
    limits = fit.conf_int(alpha)
    if axes is None:
        height = 4.0 if is_study else 1.2 + len(names) * (0.2 + 0.1 * len(fit.target_names))
        axes = pyplot.subplots(figsize=(6.5, height), layout="constrained")[1]
    if is_study:
        series, places = studies, _level_axis(axes, studies[0].levels)
        axes.set_xlabel(label(studies[0].variable), parse_math=False)
    else:
        series, places = [_Series("", names)], np.arange(0.0, -len(names), -1)
        axes.set_yticks(places, list(map(label, names)), parse_math=False)
        axes.set_ylim(places[-1] - 0.6, 0.6)
    _draw(axes, fit, limits, series, set(names), places, label, is_study)
    targets = f" for {label(fit.target_names[0])}" if len(fit.target_names) == 1 else ""
    interval = f", with {100 * (1 - alpha):g}% interval" if np.isfinite(limits).any() else ""
    (axes.set_ylabel if is_study else axes.set_xlabel)(
        f"estimate{targets}{interval}", parse_math=False
    )
    (axes.axhline if is_study else axes.axvline)(0, color="0.4", linewidth=0.8, zorder=1)
    axes.spines[["top", "right"]].set_visible(False)
    return axes.figure


def _choice(fit: Estimates, keep: Patterns, drop: Patterns) -> tuple[list[str], list[_Series]]:
    """Return the params to show and, if they are all levels of one ``i(...)``, their series."""
    studies: list[_Series] = []
    groups: dict[str, list[str]] = {}
    if design := fit._schema.design:
        for term, columns in design.term_columns.items():
            groups[design.formula.name_of(term)] = [design.names[j] for j in columns]
        for title, variable, levels, places in design.profiles:
            members = [None if j is None else design.names[j] for j in places]
            studies.append(_Series(title, members, variable, levels))
            for key in {title, variable}:
                groups.setdefault(key, []).extend(filter(None, members))
    usual = {
        name for each in studies if each.variable == studies[0].variable for name in each.names
    }
    usual = usual.intersection(fit.names) or set(fit.names[fit.has_intercept :] or fit.names)
    among = [name for name in fit.names if keep is not None or name in usual]
    if not (names := chosen(among, keep, drop, groups)):
        cause = "`keep` and `drop` leave" if fit.names else "the fit has"
        raise ValueError(f"There are no terms to plot, since {cause} none.")
    studies = [each for each in studies if not set(names).isdisjoint(each.names)]
    covers = set(names) <= {name for each in studies for name in each.names}
    return names, studies if covers and len({each.variable for each in studies}) == 1 else []


def _level_axis(axes: Any, levels: Sequence[Key]) -> Array:
    """Return each level's place along the x axis, which is its own value if it has one."""
    from matplotlib import ticker

    times = [level for level in levels if isinstance(level, Time) and not level.is_duration]
    if len(times) == len(levels):
        instants = np.array([time.nanoseconds // 1000 for time in times], "datetime64[us]")
        axes.xaxis.update_units(instants)
        axes.tick_params("x", labelrotation=30)
        return axes.xaxis.convert_units(instants)
    if all(type(level) in (int, float) for level in levels):
        places = np.array(levels, float)
        axes.xaxis.set_major_locator(
            ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=not (places % 1).any())
        )
        axes.ticklabel_format(axis="x", useOffset=False)
        return places
    places, step = np.arange(float(len(levels))), 1 + len(levels) // _MOST_TICKS
    texts = [one_line(str(level)) for level in levels[::step]]
    slant = {"rotation": 45, "ha": "right"} if sum(map(len, texts)) > 50 else {}
    axes.set_xticks(places[::step], texts, parse_math=False, **slant)
    return places


def _draw(
    axes: Any,
    fit: Estimates,
    limits: Array,
    series: Sequence[_Series],
    shown: set[str],
    places: Array,
    label: Callable[[str], str],
    is_upright: bool,
) -> None:
    """Draw each series for each target. A reference is a ring at 0, and a dropped term a cross."""
    column = {name: j for j, name in enumerate(fit.names) if name in shown}
    params, limits = np.atleast_2d(fit.params), limits.reshape(-1, len(fit.names), 2)
    lines = [(t, each) for t in range(len(params)) for each in series]
    step = np.diff(np.sort(places)).min() if len(places) > 1 else 1.0
    handles: list[Any] = []
    titles, turn = [], 1 if is_upright else -1
    for number, (t, (title, names, *_)) in enumerate(lines):
        at = places + turn * step * _DODGE * (number - (len(lines) - 1) / 2) / len(lines)
        colour = POINTS if len(lines) == 1 else f"C{number}"
        style = {"color": colour, "markersize": 5}
        is_dropped = np.array([name in column and name in fit.dropped for name in names])
        is_fitted = np.array([name in column for name in names]) & ~is_dropped
        own = [column[name] for name in np.array(names, object)[is_fitted]]
        (axes.vlines if is_upright else axes.hlines)(at[is_fitted], *limits[t, own].T, colour)
        handles += axes.plot(*(at[is_fitted], params[t, own])[::turn], "o", **style)
        for marker, where in (("o", at[[name is None for name in names]]), ("x", at[is_dropped])):
            if len(where):
                axes.plot(*(where, 0 * where)[::turn], marker, markerfacecolor="white", **style)
        parts = [fit.target_names[t]] * (len(params) > 1) + [title] * (len(series) > 1)
        titles.append(", ".join(map(label, parts)))
    if len(lines) > 1:
        # Matplotlib would hide a label that starts with an underscore, so the texts come later.
        above = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": min(len(lines), 4)}
        legend = axes.legend(handles, ["-"] * len(lines), fontsize=8, frameon=False, **above)
        for text, title in zip(legend.get_texts(), titles, strict=True):
            text.set(text=title, parse_math=False)
