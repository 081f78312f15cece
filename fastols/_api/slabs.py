"""A batch with any number of axes, as slabs that each have only one axis of problems."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.many.outcomes import Options, each_alone
from .._engine.memory import Array
from .._inputs.arrays import mask_of
from .._inputs.options import plain_number
from .._inputs.table import Data
from .._results.layouts import is_stacked, rows_last

_COPIED_CELLS = 1 << 19  # at once, from slabs that are each too small to repay a call

Place = tuple[int | slice, ...]


class Slabs:
    """The most axes that one stride can cover are taken together, and the others in turn."""

    def __init__(self, X: Data, y: Data, weights: Data, axis: Any) -> None:
        y = np.asanyarray(y)
        if type(plain_number(axis)) is not int or not -y.ndim <= axis < y.ndim:
            raise ValueError(f"`axis` must be an axis of `y`, of shape {y.shape}; got {axis!r}.")
        if y.size == 0:
            raise ValueError(f"The batch is empty: `y` has shape {y.shape}.")
        self.axis, self._is_stack = int(axis) % y.ndim, is_stacked(X)
        self._y = np.moveaxis(y, self.axis, -1)
        *shape, n_rows = self._y.shape
        self.shape, self._X, self._weights = tuple(shape), X, weights
        varying = [self._y]
        if self._is_stack:
            self._X = rows_last(X, "X", self.shape, self.axis, n_rows, 1)
            varying.append(self._X)
        elif (count := _count_rows(X)) != n_rows:
            raise ValueError(
                f"Axis {axis} of `y` has {n_rows} rows, but `X` has {count}. If each series "
                "has its own features, give `X` the axes of `y` and then one for those."
            )
        if np.ndim(weights) > 1:
            self._weights = rows_last(weights, "weights", self.shape, self.axis, n_rows)
            varying.append(self._weights)
        masks = [mask for array in varying if (mask := mask_of(array)) is not None]
        together = _longest_run(self.shape, varying + masks)
        choices: list[Sequence[Any]] = [
            [slice(None)] if a in together else range(n) for a, n in enumerate(shape)
        ]
        per_problem = sum(array[(0,) * len(shape)].size for array in varying)
        n_cells = per_problem * math.prod(shape[a] for a in together)
        apart = max(set(range(len(shape))) - set(together), key=shape.__getitem__, default=None)
        if apart is not None and (count := _COPIED_CELLS // n_cells) > 2:
            choices[apart] = [slice(at, at + count) for at in range(0, shape[apart], count)]
            together.insert(0, apart)
        self._order = [sorted(together).index(a) for a in together]
        self._places: list[Place] = list(itertools.product(*choices))

    def one(self, place: Place) -> tuple[Data, Data, Data]:
        """Return the X, y and weights of one problem, as a plain batch has them."""
        return self._at(place, [])

    def table(self, options: Options, fit: Callable[[Data, Data, Data], Array]) -> Array:
        """Return the table of all the problems, from the one that `fit` gives for each slab."""
        if len(self._places) == 1 and self._order == sorted(self._order):
            return fit(*self._at(self._places[0], self._order))
        table = options.new_table(math.prod(self.shape))
        cells = table.reshape(-1, *self.shape)

        def fill(place: Place) -> None:
            own = fit(*self._at(place, self._order))
            out = cells[:, *place].transpose(0, *(a + 1 for a in self._order))
            used = np.flatnonzero(own.any(axis=1))  # rows of zeros take no memory
            out[used] = own[used].reshape(-1, *out.shape[1:])

        each_alone(fill, self._places)
        return table

    def _at(self, place: Place, order: list[int]) -> tuple[Data, Data, Data]:
        def flat(array: NDArray[Any]) -> NDArray[Any]:
            slab, count = array[place], len(order)
            if self._is_stack:
                inner = range(count, slab.ndim)
                return slab.transpose(*order, *inner).reshape(-1, *slab.shape[count:])
            return slab.transpose(count, *order).reshape(slab.shape[-1], -1)

        weights = flat(self._weights) if np.ndim(self._weights) > 1 else self._weights
        return flat(self._X) if self._is_stack else self._X, flat(self._y), weights


def _count_rows(X: Data) -> int:
    return sum(np.shape(next(iter(X.values())) if isinstance(X, dict) else X)[:1])


def _longest_run(shape: tuple[int, ...], arrays: Sequence[NDArray[Any]]) -> list[int]:
    """Return the axes, outermost first, with the most cells that every array has evenly spaced."""
    runs: list[list[int]] = []
    axes = sorted(range(len(shape)), key=lambda axis: -abs(arrays[0].strides[axis]))
    for axis in (axis for axis in axes if shape[axis] > 1):
        if runs and all(a.strides[runs[-1][-1]] == a.strides[axis] * shape[axis] for a in arrays):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return max(runs, key=lambda run: math.prod(shape[axis] for axis in run), default=[])
