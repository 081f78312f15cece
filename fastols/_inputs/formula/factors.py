"""A factor: one variable of a term, with what ``C(...)`` says about it."""

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from ..batches import Batch
from ..key_rule import Key, key_of, united
from .columns import Coded, Use, as_series, gaps_in, kind_of, read_as, read_labels
from .contrasts import CONTRASTS, Coding, custom, treatment
from .expressions import Node, evaluating
from .transforms import Learned
from .translate import Translator, dotted

Contrast = Callable[[Sequence[Key], bool], Coding]


@dataclass(frozen=True)
class Factor:
    name: str
    expression: Node
    use: Use
    contrast: Contrast = treatment
    levels: tuple[Key, ...] | None = None  # if the formula lists them
    # The rest is for a variable of `i(...)`.
    label: str = ""  # with which its columns' names start
    is_second: bool = False
    has_reference: bool = False
    is_whole: bool = False  # whatever the other terms span

    @classmethod
    def of(
        cls, name: str, syntax: ast.expr, use: Use, translator: Translator, as_patsy: bool
    ) -> "Factor":
        if not (isinstance(syntax, ast.Call) and dotted(syntax.func) == "C"):
            return cls(name, translator.expression(syntax, use), use)
        if use == "numbers":
            raise ValueError(f"A target must be numbers, but `{name}` is a category.")
        given = dict(zip(("data", "contrast", "levels"), syntax.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in syntax.keywords}
        data, contrast, listed = (given.pop(key, None) for key in ("data", "contrast", "levels"))
        if data is None or given or len(syntax.args) > 3:
            raise ValueError(f"`{name}` must have the form `C(data, contrast, levels=[...])`.")
        return cls(
            name,
            translator.expression(data, "labels"),
            "labels",
            treatment if contrast is None else _contrast(contrast, translator),
            None if listed is None else _levels(name, translator.option(listed), as_patsy),
        )

    def evaluate(
        self, batch: Batch, learned: Mapping[str, Learned], use: Use | None = None
    ) -> NDArray[Any] | Coded:
        """Return a category, or columns of numbers. `use` overrides the factor's own."""
        use = use or self.use
        with evaluating(self.name):
            values = self.expression.result(batch, learned, narrow=use == "labels")
            if isinstance(values, np.ndarray) and use == "labels":
                if np.ma.isMaskedArray(values):
                    values = pandas.arrays.IntegerArray(np.asarray(values), gaps_in(values))
                coded = read_labels(as_series(values), self.name)
                return coded._replace(are_floats=self.expression.gives_floats(batch))
        if isinstance(values, np.ndarray):
            return values
        is_switch = self.is_second and use == "either" and kind_of(values) == "booleans"
        return read_as(values, self.name, "numbers" if is_switch else use)


def _levels(name: str, values: Any, as_patsy: bool) -> tuple[Key, ...]:
    levels = tuple(united(list(map(key_of, values)))) if isinstance(values, list) else ()
    if not levels or None in levels or len(set(levels)) < len(levels):
        raise ValueError(f"`{name}` must list one level or more, and none twice.")
    if as_patsy:
        return tuple(
            given if type(given) is float else key
            for given, key in zip(values, levels, strict=True)
        )
    return levels


def _contrast(syntax: ast.expr, translator: Translator) -> Contrast:
    call = syntax if isinstance(syntax, ast.Call) else ast.Call(syntax, [], [])
    if dotted(call.func) in CONTRASTS:
        function = CONTRASTS[dotted(call.func)]
        arguments, keywords = translator.options(call)
    elif isinstance(syntax, ast.Call | ast.Attribute):
        raise ValueError(
            f"`{ast.unparse(syntax)}` is not a known contrast. Use a matrix or one of "
            f"{', '.join(CONTRASTS)}."
        )
    else:
        function, arguments, keywords = custom, [translator.option(syntax)], {}
    try:
        inspect.signature(function).bind((), False, *arguments, **keywords)
    except TypeError as error:
        raise ValueError(f"Cannot use `{ast.unparse(syntax)}`: {error}.") from None
    return lambda levels, full: function(levels, full, *arguments, **keywords)
