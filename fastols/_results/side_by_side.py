"""`compare`: models side by side, as journals print them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from .._inputs.options import whole_number
from .._inputs.wording import listed, one_line
from .choice import Patterns, chosen, labelling
from .comparison import Cell, Comparison, Row
from .reported import STATISTICS, USUAL, Reported
from .statistics import critical_value

_BELOW = {
    "se": "Standard errors in parentheses.",
    "t": "t statistics in parentheses.",
    "p": "p-values in parentheses.",
    "ci": "95% confidence intervals in brackets.",
    None: "",
}
_MOST_PLACES = 8  # which small numbers are given, before they take an exponent


def compare(
    *fits: Any,
    names: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    keep: Patterns = None,
    drop: Patterns = None,
    digits: int = 3,
    below: Literal["se", "t", "p", "ci"] | None = "se",
    stars: Sequence[float] | None = (0.1, 0.05, 0.01),
    statistics: Sequence[str] = USUAL,
) -> Comparison:
    """Set models side by side, with a column for each target of each fit.

    Parameters
    ----------
    *fits : Fit or RegressionResults
        Or one list of them, or one dict of them by name.
    names : sequence of str, optional
        A heading for each fit. The default is (1), (2) and so on.
    labels : dict, optional
        Text to show in place of the names of terms, targets, absorbed effects and clusters. Terms
        of different models that have one label share a row.
    keep, drop : str or sequence of str, optional
        The terms to show, in this order, and to leave out. Each is a name, the name of a category
        for all its levels, or a pattern in which * stands for any text.
    digits : int
        Decimal places. A number whose standard error would read as zero gets more.
    below : {"se", "t", "p", "ci", None}
        What stands under each estimate.
    stars : sequence of float or None
        Up to three p-values. An estimate gets a star for each that it is under.
    statistics : sequence of str
        Attributes of `Fit` for the last rows. Those that no model has are left out.

    Returns
    -------
    Comparison
        With `to_text`, `to_html`, `to_markdown`, `to_latex` and `to_frame`.

    Examples
    --------
    >>> import fastols
    >>> x, z, y = [1, 2, 3, 4, 5, 6], [0, 1, 0, 0, 1, 1], [3, 6, 7, 9, 13, 14]
    >>> compare(fastols.fit({"x": x}, y), fastols.fit({"x": x, "z": z}, y), drop="const")
    ----------------------------------------------
                              (1)           (2)
    Dependent variable          y             y
    ----------------------------------------------
    x                       2.229***      2.050***
                           (0.186)       (0.126)
    z                                     1.250*
                                         (0.430)
    ----------------------------------------------
    Standard errors     classical     classical
    Observations                6             6
    R²                      0.973         0.993
    ----------------------------------------------
    Standard errors in parentheses. * p < 0.1, ** p < 0.05, *** p < 0.01.
    """
    headings, models = _models(fits, names)
    digits, levels = whole_number(digits, "digits"), sorted(stars or (), reverse=True)
    statistics = [statistics] if isinstance(statistics, str) else statistics
    if digits > 17:
        raise ValueError(f"`digits` must be at most 17; got {digits}.")
    if below not in _BELOW:
        raise ValueError(f"`below` must be one of {list(_BELOW)}; got {below!r}.")
    if len(levels) > 3 or not all(0 < level < 1 for level in levels):
        raise ValueError(f"`stars` must be up to three p-values between 0 and 1; got {stars!r}.")
    if unknown := [name for name in statistics if name not in STATISTICS]:
        raise ValueError(f"`statistics` takes {', '.join(STATISTICS)}; got {unknown[0]!r}.")

    label, models = labelling(labels), _with_one_intercept(models)
    every = list(dict.fromkeys(name for model in models for name in model.names))
    shown = {name: label(name) for name in chosen(every, keep, drop)}
    by_label = [_estimates(model, shown, digits, below, levels) for model in models]
    terms = [
        [
            Cell("" if line else text),
            *(cells[text][line] if text in cells else Cell() for cells in by_label),
        ]
        for text in dict.fromkeys(shown.values())
        for line in range(2 if below and any(model.kind for model in models) else 1)
    ]
    effects = [
        _row(f"{label(name)} effects", ["yes" if name in m.absorbed else "no" for m in models])
        for name in dict.fromkeys(name for model in models for name in model.absorbed)
    ]
    kinds = [model.errors_described(label) for model in models]
    last = [_row("Standard errors", kinds)] if any(kinds) else []
    last += (row for name in statistics for row in _statistic(name, models, digits))
    head = [_row("", headings), _row("Dependent variable", [label(m.target) for m in models])]
    legend = ", ".join(f"{'*' * count} p < {level:g}" for count, level in enumerate(levels, 1))
    note = f"{_BELOW[below]} {legend and legend + '.'}".strip() if any(kinds) else ""
    return Comparison([block for block in (head, terms, effects, last) if block], note)


def _models(fits: Any, names: Any) -> tuple[list[str], list[Reported]]:
    """Return a heading and a model for each column."""
    if len(fits) == 1 and isinstance(fits[0], Mapping):
        fits, names = list(fits[0].values()), list(fits[0]) if names is None else names
    elif len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = fits[0]
    if not fits:
        raise ValueError("`compare` needs at least one fit.")
    for fit in fits:
        if not (type(fit).__module__ == "fastols" and hasattr(fit, "to_list")):
            raise TypeError(
                "`compare` takes a `Fit`, or what fastols' `OLS.fit` returns; got "
                f"{type(fit).__name__}."
            )
    parts = [fit.to_list() for fit in fits]
    models = [model for part in parts for model in part]
    if names is None:
        return [f"({number})" for number in range(1, len(models) + 1)], models
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != len(fits):
        raise ValueError(
            f"`names` needs one name for each of {len(fits)} fit(s); got {len(names)}."
        )
    headings = [
        one_line(f"{name} ({number})" if len(part) > 1 else str(name))
        for name, part in zip(names, parts, strict=True)
        for number in range(1, len(part) + 1)
    ]
    return headings, models


def _with_one_intercept(models: list[Reported]) -> list[Reported]:
    """Rename `const` beside a formula's `Intercept`, so that they share a row."""
    if not any("Intercept" in model.names for model in models):
        return models
    return [
        model
        if "Intercept" in model.names
        else replace(model, names=["Intercept" if n == "const" else n for n in model.names])
        for model in models
    ]


def _row(label: str, texts: Sequence[str]) -> Row:
    return [Cell(text) for text in (label, *texts)]


def _estimates(
    model: Reported, shown: Mapping[str, str], digits: int, below: Any, levels: Sequence[float]
) -> dict[str, tuple[Cell, Cell]]:
    """Return, by label, each term's estimate and what stands under it."""
    cells: dict[str, tuple[Cell, Cell]] = {}
    critical = critical_value(0.05, model.df)
    columns = (column.tolist() for column in model.columns().values())
    for name, coef, error, t, p in zip(model.names, *columns, strict=True):
        if name not in shown:
            continue
        if shown[name] in cells:
            same = listed([other for other in model.names if shown.get(other) == shown[name]])
            raise ValueError(f"One model's terms need different labels, but {same} have the same.")
        number = _style(digits, error if error > 0 else coef)
        if not below or math.isnan(error):
            under = ""
        elif below == "ci":
            under = f"[{number(coef - critical * error)}, {number(coef + critical * error)}]"
        elif below == "se":
            under = f"({number(error)})"
        else:
            under = f"({_style(digits)(t if below == 't' else p)})"
        stars = "*" * sum(p < level for level in levels)
        estimate = Cell("dropped") if math.isnan(coef) else Cell(number(coef), stars, True)
        cells[shown[name]] = estimate, Cell(under, is_number=bool(under))
    return cells


def _style(digits: int, least: float = 0.0) -> Callable[[float], str]:
    """Return a format with so many places, or with enough to show two digits of `least`."""
    places = digits
    if 0 < abs(least) <= 10.0**-digits / 2:
        places = 1 - math.floor(math.log10(abs(least)))
    is_tiny = places > max(digits, _MOST_PLACES)

    def number(value: float) -> str:
        if abs(value) >= 1e12 or (is_tiny and 0 < abs(value) < 10.0**-digits):
            return f"{value:.{digits}e}"
        return f"{value:z,.{digits if is_tiny else places}f}"

    return number


def _statistic(name: str, models: Sequence[Reported], digits: int) -> Iterator[Row]:
    """Yield a row if any model has the statistic. An R² about zero has a row of its own."""

    def cell(value: Any) -> Cell:
        values = value if isinstance(value, tuple) else () if value is None else (value,)
        number = "{:g}".format if name == "ridge" else _style(digits)
        text = "; ".join(f"{each:,}" if isinstance(each, int) else number(each) for each in values)
        return Cell(text, is_number=bool(text))

    label = STATISTICS[name][0]
    labels = [
        f"{label} (uncentred)"
        if name in ("rsquared", "rsquared_adj") and not (model.fit.has_intercept or model.absorbed)
        else label
        for model in models
    ]
    for text in sorted(set(labels)):
        pairs = zip(models, labels, strict=True)
        cells = [cell(model.statistic(name) if own == text else None) for model, own in pairs]
        if any(each.text for each in cells):
            yield [Cell(text), *cells]
