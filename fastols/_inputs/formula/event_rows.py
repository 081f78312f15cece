"""Single events in a formula's design, without a frame. As in `Events`, nothing here raises."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._engine.memory import Array
from ..._engine.rows.parts import Rows
from ..._engine.threads import cached_property
from ..events import NUMBERS, Events, are_plain
from ..schema import Schema
from ..table import Data
from .contrasts import Coding
from .design import Design
from .expressions import Column
from .factors import Factor

# From an event to one factor's columns. It raises a KeyError for any event that it cannot take.
_Encoder = Callable[[dict[str, Any]], Sequence[float]]


class FormulaEvents(Events):
    """It takes dicts, if each factor is a bare column, and their levels are all known."""

    def __init__(self, schema: Schema, design: Design, weights: str | None) -> None:
        super().__init__(schema, True)
        self._design, self._weights, self._blocks = design, weights, _encoders(design)
        self._targets = [[_number(target, design)] for target in design.formula.targets]

    @cached_property
    def _mix(self) -> tuple[Array, Array] | None:
        mix = mix_to_final(self._design)
        return None if mix is None else (mix[:, 1:].copy(), mix[:, 0].copy())

    def features(self, X: Data) -> Array | None:
        """Return the features of an event, in the final design, if there is one target."""
        if self.schema.target_shape or not self._take(_encoded(self._blocks, X)):
            return None
        return self._x if self._mix is None else self._mix[0].dot(self._x) + self._mix[1]

    def rows(self, X: Data, y: Data, weight: Data) -> Rows | None:
        """Return the row of an event, in the running design."""
        if weight is not None or self._weights != self._design.formula.weights:
            return None
        targets = _encoded(self._targets, X)
        if not (targets and self._take(_encoded(self._blocks, X))):
            return None
        for place, value in enumerate(targets, self._n_cols):
            self._cells[place] = value
        return self._rows if self._weights is None else self._with_weight(X.get(self._weights))


def mix_to_final(design: Design) -> Array | None:
    """Return the conversion of a running design to its final one, or None if they are the same."""
    mix = design.conversion(design.final)
    return None if np.array_equal(mix, np.eye(1 + len(design.names))[1:]) else mix


def _encoded(blocks: list[list[_Encoder]], event: Any) -> list[float] | None:
    if type(event) is not dict:
        return None
    values: list[float] = []
    try:
        for block in blocks:
            product = block[0](event)
            for other in block[1:]:
                product = [fast * slow for slow in other(event) for fast in product]
            values += product
    except (KeyError, TypeError):  # the second is for a level that has no hash
        return None
    return values


def _encoders(design: Design) -> list[list[_Encoder]]:
    def encoder(name: str, coding: Coding) -> _Encoder:
        factor = design.formula.factors[name]
        return _number(factor, design) if coding.matrix is None else _level(factor, coding, design)

    blocks = [[encoder(*pair) for pair in block.codings.items()] for block in design.blocks]
    return blocks or [[_refuse]]


def _refuse(event: dict[str, Any]) -> Sequence[float]:
    raise KeyError


def _number(factor: Factor, design: Design) -> _Encoder:
    column = factor.expression
    if not isinstance(column, Column) or design.formula.kinds.get(column.name) != "numbers":
        return _refuse
    name = column.name

    def encode(event: dict[str, Any]) -> Sequence[float]:
        if type(value := event[name]) is float and value - value == 0.0:
            return (value,)
        return (float(value),) if type(value) in NUMBERS and are_plain((value,)) else _refuse(event)

    return encode


def _level(factor: Factor, coding: Coding, design: Design) -> _Encoder:
    column, matrix = factor.expression, np.asarray(coding.matrix)
    # An event would itself change what is known of a category that has only been declared.
    if not (isinstance(column, Column) and getattr(design.shapes[factor.name], "is_text", False)):
        return _refuse
    name, kinds = column.name, (str, bool, int) if factor.use == "labels" else (str, bool)
    places = {(type(key), key): j for j, key in enumerate(coding.levels) if type(key) in kinds}
    return lambda event: matrix[places[type(value := event[name]), value]].tolist()
