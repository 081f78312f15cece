"""Pictures of a fit. Past a few thousand rows, a cloud of points is drawn as its density."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from .._engine.memory import Array
from .._inputs.arrays import is_dask
from .._inputs.problem import read
from .._inputs.wording import one_line
from .estimates import Estimates
from .predictor import Predictor

try:
    from matplotlib import colors, pyplot, ticker
except ImportError as error:
    raise ImportError('Plots need Matplotlib: pip install "fastols[plot]"') from error

POINTS, _LINE = "#2166ac", "#d6604d"
_DENSITY = colors.LinearSegmentedColormap.from_list("density", ["#92c5de", POINTS, "#021630"])
_MOST_POINTS = 3000
_BINS = (200, 150)
_CHUNK = 1 << 16  # rows, whose temporary arrays stay in cache
_MOST_TARGETS = 8
_NAMED_ROWS = 3


def plot(
    fit: Predictor, X: Any, y: Any, weights: Any, alpha: float, step: int = 1, absorb: Any = None
) -> Any:
    """Return a figure with a row of panels for each target, for rows taken `step` apart."""
    names = fit.target_names
    is_line = fit._schema.n_cols == 1 and not (fit.absorbed or fit.ridge)  # which have no bands
    has_leverage = not (is_line or fit.absorbed or fit._extras.instruments)
    check_targets(fit)
    if fit._schema.design and is_dask(X):
        raise TypeError("A plot needs its rows in memory. Pass `frame.sample(frac=...).compute()`.")
    keys: Any = {"absorb": absorb, "unseen": "nan" if fit.absorbed else "raise"}
    residuals = np.asarray(fit.residuals(X, y, **keys)).reshape(-1, len(names))
    fitted = np.asarray(fit.predict(X, **keys)).reshape(residuals.shape)
    weights = fit._precision(X, weights, required=not is_line)
    features = read(X, weights=weights, model=fit._schema)[0]
    precision = None if weights is None else features.weights()
    shown: Any = np.isfinite(residuals).all(axis=1) & (True if precision is None else precision > 0)
    if not shown.any():
        raise ValueError("There are no rows to plot: each has a missing value or zero weight.")
    rows: Any = slice(None) if shown.all() else shown
    leverage: Any = 0.0
    if is_line:
        x = features.copy()[rows, 1]
    elif has_leverage:
        leverage = np.asarray(fit.leverage(X, None if fit._frequency else weights))[rows]

    n_panels = 1 if is_line else 2 + has_leverage
    size = (6.5, 4.4 * len(names)) if is_line else (12.5 * n_panels / 3, 3.9 * len(names))
    figure, grid = pyplot.subplots(
        len(names), n_panels, figsize=size, squeeze=False, layout="constrained"
    )
    for target, (name, panels) in enumerate(zip(map(one_line, names), grid, strict=True)):
        errors, means = residuals[rows, target], fitted[rows, target]
        if is_line:
            _line(panels[0], fit, target, x, means + errors, alpha)
            continue
        with np.errstate(all="ignore"):
            if precision is not None and not fit._frequency:
                errors = errors * np.sqrt(precision[rows])
            standard = errors / (np.ravel(fit.sigma)[target] * np.sqrt(1 - leverage))
        standard[~np.isfinite(standard)] = 0.0  # the fit passes through such rows
        _cloud(panels[0], means, errors)
        panels[0].axhline(0, color=_LINE)
        kind = "residual" if precision is None or fit._frequency else "weighted residual"
        _label(panels[0], f"Residuals of {name}", f"fitted {name}", kind)
        _quantiles(panels[1], standard)
        if has_leverage:
            _influence(panels[2], leverage, standard, shown, step)
    return figure


def check_targets(fit: Estimates) -> None:
    if (count := len(fit.target_names)) > _MOST_TARGETS:
        raise ValueError(f"A plot takes at most {_MOST_TARGETS} targets; this fit has {count}.")


def without_windows() -> None:
    pyplot.switch_backend("agg")


def save(figure: Any, path: str) -> None:
    figure.savefig(path, dpi=130)
    pyplot.close(figure)


def _line(axes: Any, fit: Predictor, target: int, x: Array, y: Array, alpha: float) -> None:
    _cloud(axes, x, y)
    grid = np.linspace(x.min(), x.max(), 200)
    level = f"{100 * (1 - alpha):g}%"
    mean, new = (
        fit.predict_interval(grid, alpha, kind=kind).reshape(len(grid), -1, 2)[:, target].T
        for kind in ("confidence", "prediction")
    )
    line = fit.predict(grid).reshape(len(grid), -1)[:, target]
    axes.plot(grid, line, color=_LINE, label="fitted line")
    axes.fill_between(
        grid, *mean, color=_LINE, alpha=0.3, linewidth=0, label=f"{level} for the mean"
    )
    axes.plot(grid, new[0], "--", color=_LINE, linewidth=0.9, label=f"{level} for a new row")
    axes.plot(grid, new[1], "--", color=_LINE, linewidth=0.9)
    axes.legend(loc="upper left" if line[-1] >= line[0] else "upper right", fontsize=8)
    feature, name = one_line(fit.names[-1]), one_line(fit.target_names[target])
    title = f"{name} on {feature}: R² = {np.ravel(fit.rsquared)[target]:.3f}, {len(x):,} rows"
    _label(axes, title, feature, name)


def _quantiles(axes: Any, standard: Array) -> None:
    """Draw a normal Q-Q plot. Ranks are thinned evenly along the axis, which keeps the tails."""
    count = len(standard)
    ranks = np.arange(count)
    if count > _MOST_POINTS:
        reach = ndtri(1 - 0.5 / count)
        ranks = np.unique((ndtr(np.linspace(-reach, reach, 800)) * count).astype(int))
    expected = ndtri((ranks + 0.5) / count)
    _points(axes, expected, np.sort(standard)[ranks])
    axes.plot(expected[[0, -1]], expected[[0, -1]], color=_LINE)
    _label(axes, "Normal Q-Q", "normal quantile", "standardised residual")


def _influence(
    axes: Any, leverage: Array, standard: Array, shown: NDArray[np.bool_], step: int
) -> None:
    """Draw residuals against leverage, and number the rows of largest Cook's distance."""
    _cloud(axes, leverage, standard)
    axes.axhline(0, color=_LINE)
    distance = standard * standard * leverage / np.maximum(1 - leverage, 1e-12)
    for _ in range(min(_NAMED_ROWS, len(distance))):
        place = int(distance.argmax())
        distance[place] = -1.0
        point = leverage[place], standard[place]
        row = place if len(shown) == len(distance) else np.flatnonzero(shown)[place]
        axes.plot(*point, "o", color=_LINE, markerfacecolor="none")
        text = f"row {row * step:,}"
        axes.annotate(text, point, (-6, -2), textcoords="offset points", fontsize=7, ha="right")
    _label(axes, "Leverage", "leverage", "standardised residual")


def _points(axes: Any, x: Array, y: Array) -> None:
    size = 4.5 if len(x) < 300 else 2.5
    axes.plot(x, y, "o", color=POINTS, markersize=size, markeredgewidth=0, alpha=0.65)


def _cloud(axes: Any, x: Array, y: Array) -> None:
    if len(x) <= _MOST_POINTS:
        _points(axes, x, y)
        return
    width, height = _span(x), _span(y)
    counts = np.zeros(_BINS[0] * _BINS[1], np.intp)
    for start in range(0, len(x), _CHUNK):
        across = _bins(x[start : start + _CHUNK], *width, _BINS[0])
        up = _bins(y[start : start + _CHUNK], *height, _BINS[1])
        counts += np.bincount(up * _BINS[0] + across, minlength=len(counts))
    image = axes.imshow(
        counts.reshape(_BINS[::-1]),
        _DENSITY,
        colors.LogNorm(1, max(int(counts.max()), 10)),
        aspect="auto",
        extent=width + height,
        interpolation="nearest",
        origin="lower",
    )
    axes.use_sticky_edges = False
    axes.margins(0.03)
    bar = axes.figure.colorbar(image, ax=axes, pad=0.01, aspect=35)
    bar.set_label("rows", fontsize=8)
    bar.ax.tick_params(labelsize=7)


def _span(values: Array) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    spare = 0.0 if high > low else abs(low) / 20 or 1.0
    return low - spare, high + spare


def _bins(values: Array, low: float, high: float, count: int) -> NDArray[np.intp]:
    return np.minimum(((values - low) * (count / (high - low))).astype(np.intp), count - 1)


def _label(axes: Any, title: str, across: str, up: str) -> None:
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(up, parse_math=False)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6))
    axes.ticklabel_format(scilimits=(-3, 6))
    axes.spines[["top", "right"]].set_visible(False)
