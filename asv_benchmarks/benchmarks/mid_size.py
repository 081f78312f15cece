"""Fits so short that handing work to another thread barely pays."""

from asv_benchmarks.benchmarks import fitting


class FitMidSizeNarrow(fitting.Fit):
    shapes = {"small": (10_000, 5), "large": (100_000, 5)}
    calls = {"small": 100, "large": 20}


class FitMidSize(fitting.Fit):
    shapes = {"small": (10_000, 15), "large": (100_000, 15)}
    calls = {"small": 50, "large": 10}


class FitMidSizeWide(fitting.Fit):
    shapes = {"small": (3000, 27), "large": (3000, 130)}
    calls = {"small": 50, "large": 10}
