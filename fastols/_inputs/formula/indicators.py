"""fixest's ``i(year, treated, ref=2015)``: a dummy for each level, times a second variable."""

import ast
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..key_rule import Key, key_of, places_among
from ..wording import listed
from .blocks import Block
from .columns import Use
from .contrasts import Coding
from .expressions import Column
from .factors import Factor
from .translate import Translator

_ARGUMENTS = ("factor_var", "var", "ref")


class Profile(NamedTuple):
    """The columns of an ``i(...)`` that differ only in the level of its first variable."""

    name: str  # such as "year:treated"
    variable: str
    levels: Sequence[Key]
    columns: list[int | None]  # each level's in the design; a reference has none


def indicator_factors(name: str, call: ast.Call, translator: Translator) -> list[Factor]:
    """Return a factor for each variable of the call, to be multiplied."""
    given = dict(zip(_ARGUMENTS, call.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    first, second = given.pop("factor_var", None), given.pop("var", None)
    ref, ref2 = (
        translator.option(given.pop(key)) if key in given else None for key in ("ref", "ref2")
    )
    if first is None or given or len(call.args) > 3 or (second is None and ref2 is not None):
        raise ValueError(
            f"`{name}` must have the form `i(year, ref=2015)` or `i(year, treated, ref=2015)`. "
            "`ref` may be a list, and a second category may have `ref2`."
        )

    def factor(syntax: ast.expr, use: Use, references: Any, is_second: bool) -> Factor:
        match syntax:
            case ast.Call(ast.Name("C"), [inner], []):
                syntax, use = inner, "labels"
        expression = translator.expression(syntax, use)
        label = expression.name if isinstance(expression, Column) else ast.unparse(syntax)
        return Factor(
            f"{label} in {name}" if is_second else name,
            expression,
            use,
            functools.partial(_dummies, references=_as_list(references)),
            label=label,
            is_second=is_second,
            has_reference=references is not None,
            is_whole=second is not None or references is not None,
        )

    factors = [factor(first, "labels", ref, False)]
    if second is not None:
        factors.append(factor(second, "either" if ref2 is None else "labels", ref2, True))
    return factors


def _as_list(references: Any) -> list[Any]:
    return references if isinstance(references, list) else [references] * (references is not None)


def _dummies(levels: Sequence[Key], full: bool, references: list[Any]) -> Coding:
    """Leave out the references, or the first level unless `full`. A number is never a position."""
    omitted = places_among(list(map(key_of, references)), levels)
    if -1 in omitted:
        raise ValueError(
            f"the reference {references[omitted.index(-1)]!r} is not among its levels, which are "
            f"{listed([*map(str, levels)])}"
        )
    kept = [j for j in range(not full, len(levels)) if j not in omitted]
    return Coding([f"::{levels[j]}" for j in kept], levels, np.eye(len(levels))[:, kept], True)


def as_cells(block: Block, factors: Sequence[Factor], has_intercept: bool) -> Block:
    """Return a block with fixest's columns, if it is an ``i(...)`` of two categories.

    The second runs fastest. Without a reference, the first cell makes way for the intercept.
    """
    codings = list(block.codings.values())
    if not (len(factors) == 2 and factors[1].is_second and codings[1].dummies):
        return block
    order = np.arange(block.width).reshape(len(codings[1].suffixes), len(codings[0].suffixes)).T
    skips = has_intercept and not any(factor.has_reference for factor in factors)
    return Block(block.codings, order.ravel().tolist()[skips:])


def profiles_in(block: Block, name: str, start: int) -> Iterator[Profile]:
    """Yield the profiles of a factor in a block whose columns begin at `start`."""
    coding: Any = block.codings[name]
    at, pieces = list(block.codings).index(name), block.pieces()
    pieces[at] = [coding.label] * len(coding.suffixes)
    places = [
        coding.matrix.argmax(axis=0).tolist() if j == at else own for j, own in enumerate(pieces)
    ]
    found: dict[str, list[int | None]] = {}
    pairs = zip(block.per_column(pieces), block.per_column(places), strict=True)
    for column, (names, picks) in enumerate(pairs, start):
        found.setdefault(":".join(names), [None] * len(coding.levels))[picks[at]] = column
    return (Profile(title, coding.label, coding.levels, own) for title, own in found.items())
