"""Write measured tables and charts into the docs."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).resolve().parents[2] / "docs"
WIN, LOSS = "#2166ac", "#b2182b"


def table_line(cells):
    return f"| {' | '.join(cells)} |"


def table_head(titles):
    return f"{table_line(titles)}\n{table_line(['---', *['---:'] * (len(titles) - 1)])}"


def replace_section(page, marker, text):
    """Replace what stands between two HTML comments that name `marker`."""
    path, pattern = DOCS / page, rf"(<!-- {marker} -->\n).*?(<!-- /{marker} -->)"
    updated, count = re.subn(
        pattern,
        lambda found: f"{found[1]}{text}\n{found[2]}",
        path.read_text("utf-8"),
        flags=re.DOTALL,
    )
    if count != 1:
        raise SystemExit(f"{path} has no section marked {marker!r}.")
    path.write_text(updated, "utf-8")


def draw_board(ratios, title):
    """Draw a row of dots for each job's ratios, with their median."""
    figure, axes = plt.subplots(figsize=(8.5, 0.36 * len(ratios) + 1), layout="constrained")
    for row, own in enumerate(ratios.values()):
        heights = row + 0.09 * (np.argsort(own).argsort() % 5 - 2)
        colours = [WIN if ratio >= 1 else LOSS for ratio in own]
        axes.scatter(own, heights, s=14, c=colours, alpha=0.75, linewidths=0)
    labels = [f"{job} (median {np.median(own):.3g}×)" for job, own in ratios.items()]
    axes.set_yticks(range(len(ratios)), labels)
    axes.set(xscale="log", ylim=(len(ratios) - 0.5, -0.5))
    _finish(figure, axes, axes.xaxis, title, "speed.png")


def draw_sweep(widths, ratios, title):
    figure, axes = plt.subplots(figsize=(8, 3.2), layout="constrained")
    axes.bar(widths, ratios, color=[WIN if ratio >= 1 else LOSS for ratio in ratios])
    axes.set_xlabel("columns")
    _finish(figure, axes, axes.yaxis, title, "widths.png")


def _finish(figure, axes, ratio_axis, title, name):
    (axes.axvline if ratio_axis is axes.xaxis else axes.axhline)(1, color="black", linewidth=0.8)
    ratio_axis.set_label_text("times as fast as the fastest peer")
    ratio_axis.set_major_formatter("{x:g}×")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(title, fontsize=10)
    figure.savefig(DOCS / name, dpi=110)
