"""One argument, such as X or y, as columns of numbers."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._core.rows import Part, Role
from .arrays import READABLE, as_numbers, mask_of


class Table:
    """The parts that supply the columns from `first` on, with their shape and names."""

    __slots__ = ("n_rows", "names", "ndim", "parts", "width")

    names: tuple[Hashable, ...] | None

    def __init__(self, value: Any, name: str, first: int) -> None:
        array, mask, self.names = value, None, None
        if type(value) is not np.ndarray or value.dtype not in READABLE:
            if value is None:
                raise ValueError(
                    f"`{name}` is None: {name} should be a 1d array or a 2d array of numbers."
                )
            array, mask = as_numbers(value, name), mask_of(value)
            if hasattr(value, "columns"):
                self.names = tuple(value.columns)
        shape = array.shape
        self.ndim = len(shape)
        if not 1 <= self.ndim <= 2:
            raise ValueError(f"`{name}` must have 1 or 2 dimensions, but its shape is {shape}.")
        self.n_rows, self.width = shape[0], shape[1] if self.ndim == 2 else 1
        self.parts = [Part(array, first, self.width)]
        if mask is not None:
            self.parts.append(Part(mask, first, self.width, Role.MASK))

    @property
    def masked(self) -> bool:
        return self.parts[-1].role is Role.MASK

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n_rows, self.width)[: self.ndim]
