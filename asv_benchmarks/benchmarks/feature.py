"""What is measured for every feature."""

import abc
import tracemalloc

import numpy as np

import fastols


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


class Feature(abc.ABC):
    """One public call, on a small and a large problem."""

    params = [["small", "large"]]
    param_names = ["size"]
    shapes = {"small": (100, 5), "large": (1_000_000, 20)}

    # Having a `setup` makes asv time one call a sample, which is too short for a small problem.
    calls = {"small": 200, "large": 1}
    rounds, repeat, warmup_time = 1, 15, 0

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

    def track_memory(self, size):
        return peak_memory(self.call)

    def track_error(self, size):
        return self.error(self.call())

    track_memory.unit = "bytes"
    track_error.unit = "relative error"
