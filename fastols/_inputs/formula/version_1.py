"""A formula that was saved in format version 1, as a state that means the same today."""

import ast
import contextlib
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas

from ..key_rule import Alias, Key, key_of, key_to_state, spelt, time_in
from .expressions import Transformed
from .parse import Formula
from .syntax import split
from .tokens import NAME, TOKEN

_DURATION = re.compile(r"-?\d+ (?:day|hour|minute|\w*second)s?\b.*|\d+:\d\d:\d\d(?:\.\d+)?")
_RENAMED = re.compile(r"-?\d+\.0+|true|TRUE|false|FALSE")
_LONGEST_NAME = 1000  # that is read as a tuple


def migrated_formula(saved: Mapping[str, Any]) -> dict[str, Any]:
    state = {**saved, "text": _reworded(saved["text"])}
    if "factors" not in saved:  # it has no rows yet
        return state
    factors = {name: _typed_levels(shape) for name, shape in saved["factors"].items()}
    # A column called 1 was taken for the intercept, and so left out of the dot.
    dot = [name for name in saved["dot"] if name != "1" or name in factors or not factors]
    state |= {"as_patsy": False, "padded": False, "weighted_by": saved.get("weights")}
    state |= {"factors": factors, "dot": dot, "in_float64": True, "kinds": {}}
    formula = Formula.from_state(state)
    for name, shape in factors.items():  # listed text such as "4.0" was named as its number
        listed = formula.factors[name].levels or ()
        texts = (level for level in listed if isinstance(level, str))
        if renamed := [spelt(text) for text in texts if _RENAMED.fullmatch(text)]:
            shape["order"] = renamed
    numbers = [name for name, uses in formula.uses.items() if "numbers" in uses]
    numbers += [name for name in formula.uses if type(factors.get(name)) is int]
    knots = {  # which were used in the order given
        node.text: {"knots": unsorted}
        for node in formula.nodes
        if isinstance(node, Transformed)
        and (unsorted := getattr(node.transform, "unsorted_knots", None))
    }
    kinds = dict.fromkeys(numbers if factors else (), "numbers")
    return state | {"kinds": kinds, "learned": knots | formula.learned}


def _reworded(text: str) -> str:
    """Return a formula in formulaic's grammar as one of the same terms in ours."""
    if not isinstance(text, str):
        raise ValueError("its formula is damaged")
    letters, outline, previous = list(text), [], ""
    are_groups: list[bool] = []  # of terms, for each open bracket
    for found in TOKEN.finditer(text):
        token, among_terms = found[0], all(are_groups)
        if token in ("(", "[", "{"):
            is_call = NAME.match(previous) or previous.endswith((")", "]", "`", "'", '"'))
            are_groups.append(token != "{" and not is_call)
        if among_terms and all(are_groups):
            if token in ("[", "]"):  # which grouped terms
                token = letters[found.start()] = "(" if token == "[" else ")"
            outline.append("x" if token[-1] in "`'\"." else token)
        elif among_terms and token == "{":
            outline.append("x")
        if token in (")", "]", "}"):
            del are_groups[-1:]
        previous = token
    text = re.sub(r"(\*\*|\^)\s*\((\d+)\)", r"\1\2", "".join(letters))
    if "(" not in outline or not {"0", "1"}.intersection(outline):
        return text
    # A 0 or a -1 in brackets did not reach the intercept outside them.
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    try:
        parsed: Any = DefaultFormulaParser().get_terms(" ".join(outline))
    except FormulaicError:
        raise ValueError("its formula is damaged") from None
    had_intercept = any(str(term) == "1" for term in parsed.rhs)
    if had_intercept == (() in split(text, ()).right):
        return text
    return f"{text} {'+' if had_intercept else '-'} 1"


def _typed_levels(saved: Any) -> Any:
    """Only the names of levels were kept. Each keeps its name, and gains the keys that had it."""
    if not isinstance(saved, dict):
        return saved
    names = dict.fromkeys(name for names in saved.values() for name in names)
    meanings = {name: _meanings(name) for name in names}
    numbers = [keys[0] for keys in meanings.values() if keys and type(keys[0]) in (int, float)]
    for narrow in (np.float32, np.float16):  # most libraries widened those before naming them
        with np.errstate(over="ignore"), contextlib.suppress(OverflowError):
            if len(numbers) == len(names) and all(float(narrow(x)) == x for x in numbers):
                for keys in meanings.values():
                    keys[:] = dict.fromkeys([*keys, key_of(narrow(keys[0]))])
    counts = Counter(key for keys in meanings.values() for key in keys)

    def level(name: str) -> Key:
        keys = [key for key in meanings[name] if counts[key] == 1]
        if len(keys) == 1 and isinstance(keys[0], int | float) and str(keys[0]) == name:
            return keys[0]
        return Alias.of(name, keys) if keys else name

    lists = {field: [key_to_state(level(name)) for name in saved[field]] for field in saved}
    return {**lists, "text": False}


def _meanings(name: str) -> list[Any]:
    """Return the key, other than text, that Python or a frame's library would print so."""
    key: Any = spelt(name)
    with contextlib.suppress(ArithmeticError, SyntaxError, TypeError, ValueError):
        if time_in(name):
            key = key_of(pandas.Timestamp(name))
        elif _DURATION.fullmatch(name):
            key = key_of(pandas.Timedelta(re.sub(r"(days?), ", r"\1 +", name)))
        elif name.startswith(("(", "{")) and len(name) < _LONGEST_NAME:
            parts = ast.literal_eval(name)
            key = key_of([*parts.values()] if isinstance(parts, dict) else parts)
    return [] if key is None or isinstance(key, str) else [key]
