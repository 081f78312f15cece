"""What is measured for every feature."""

import abc
import inspect
import tracemalloc

import numpy as np

import fastols
from asv_benchmarks.benchmarks import reference, versions


def public(name):
    """Return one of fastols' names, or skip the benchmark at a commit that lacks it."""
    if not hasattr(fastols, name):
        raise NotImplementedError(name)
    return getattr(fastols, name)


def estimated(model):
    return np.r_[model.intercept_, model.coef_]


def peak_memory(call):
    """Return the most bytes that `call` adds. Kernels allocate none, so Python sees them all."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


class Size(str):
    """The word "small" or "large", which asv's pages show as the shape that it stands for."""

    def __new__(cls, name, label):
        size = super().__new__(cls, name)
        size.label = label
        return size

    def __repr__(self):
        return repr(self.label)


def _label(feature, size):
    """Name a shape's numbers as `prepare` does, unless they are just rows and columns."""
    shape, calls = feature.shapes[size], feature.calls[size]
    label = " x ".join(f"{number:,}" for number in shape)
    for base in reversed(feature.__mro__):
        names = inspect.getfullargspec(base.prepare).args[1:] if "prepare" in vars(base) else []
        if len(names) == len(shape) and names != ["n_rows", "n_cols"]:
            label = ", ".join(map(_quantity, names, shape))
    return label if calls == 1 else f"{label}, {calls} calls"


def _quantity(name, number):
    if not name.startswith("n_"):
        return f"{name} {number:,}"
    words = name[2:].replace("_", " ")
    return f"{number:,} {words.removesuffix('s') if number == 1 else words}"


class Feature(abc.ABC):
    """One public call, on a small and a large problem."""

    param_names = ["shape"]
    version = property(versions.version_of)
    shapes = {"small": (100, 5), "large": (1_000_000, 20)}

    # Having a `setup` makes asv time one call a sample, which is too short for a small problem.
    calls = {"small": 200, "large": 1}
    rounds, repeat, warmup_time = 1, 15, 0

    def __init_subclass__(cls):
        cls.params = [[Size(size, _label(cls, size)) for size in cls.shapes]]

    @abc.abstractmethod
    def prepare(self, *shape):
        """Set `self.problem`, and return the call to measure."""

    def read(self, result):
        """Return the intercept and the coefficients from what the call gave."""
        return result.params

    def error(self, result):
        return self.problem.error(self.read(result))

    def setup(self, size):
        if getattr(self, "size", None) != size:
            self.size, self.call = size, self.prepare(*self.shapes[size])
            self.call()  # compile now; startup.py times first calls

    def time_calls(self, size):
        for _ in range(self.calls[size]):
            self.call()

    def in_turn(self, size):
        """Return the time of `time_calls`, and its ratio to the reference for this shape."""

        def work():
            if reference.is_cached(self.shapes[size]):
                self.call()  # the probes have emptied the caches, and let the threads fall asleep
            return reference.seconds_of(self.time_calls, size)

        X = getattr(getattr(self, "problem", None), "X", None)
        return reference.in_turn(work, reference.blend_for(size, self.shapes[size], X))

    def track_ratio(self, size):
        return self.in_turn(size)[1]

    def track_memory(self, size):
        # Over all the calls, since a second thread may miss one that is short.
        return peak_memory(lambda: self.time_calls(size))

    def track_error(self, size):
        return self.error(self.call())

    track_ratio.unit = "times the reference"
    track_memory.unit = "bytes"
    track_error.unit = "relative error"
