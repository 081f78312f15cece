"""The text of a formula as tokens, and the standard names of the expressions among them."""

import ast
import keyword
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..wording import one_line

_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`([^`]*)`"""
TOKEN = re.compile(
    rf"[rbfu]?(?:{_QUOTED})|[\d.]{{1,99}}[eE][-+]\d+|[\w.]+|%in%|\*\*|//|<<|>>|[<>=!]=|\S"
)
NAME = re.compile(r"[\w.]+")
COMPARISONS = {"<", ">", "<=", ">=", "==", "!="}
_SPACED = {*COMPARISONS, "+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>"}
_LONGEST_SHOWN = 200
_DEEPEST = 150  # levels of an expression, which is evaluated by recursion


class Written(NamedTuple):
    """A factor as the formula gives it, with standard spacing."""

    text: str
    is_name: bool  # rather than an expression

    def syntax(self) -> ast.expr:
        """Parse the text as Python, with ``Q(name)`` for a name between backticks."""
        code = re.sub(
            _QUOTED, lambda found: f"Q({found[1]!r})" if found[1] else found[0], self.text
        )
        return _parsed(code, tokens_of(self.text))


def tokens_of(text: str) -> list[str]:
    """Split a formula or an expression. A name loses backticks that it does not need."""
    tokens = []
    for found in TOKEN.finditer(text):
        if found[0] in "'\"`":
            raise ValueError(
                f"Cannot parse {shortened(text)!r}: a quote, {found[0]}, is not closed."
            )
        is_plain = (name := found[1]) and name.isidentifier() and not keyword.iskeyword(name)
        tokens.append(name if is_plain else found[0])
    return tokens


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


def as_python_prints(tokens: Sequence[str]) -> str:
    """Return an expression in Python's standard form, but with its quoted parts as written."""
    aliases = {
        token: f"_quoted{j}_" for j, token in enumerate(tokens) if token[-1] in "'\"`" and token[1:]
    }
    code = ast.unparse(_parsed(" ".join(aliases.get(token, token) for token in tokens), tokens))
    quoted = {alias: token for token, alias in aliases.items()}
    return re.sub(r"_quoted\d+_", lambda found: quoted.get(found[0], found[0]), code)


def as_patsy_prints(tokens: Sequence[str]) -> str:
    """Return an expression with patsy's spacing, and otherwise as written."""
    text, previous, wants_space, brackets = "", "(", False, []
    for token in tokens:
        if token in "([{":
            brackets.append(token)
        elif token in ")]}":
            del brackets[-1:]
        is_sign = token in "+-" and not (_is_word(previous) or previous == ")")
        is_star = token in ("*", "**") and previous in "(,"
        is_spaced = token in _SPACED and not (is_sign or is_star)
        is_apart = _is_word(previous) and _is_word(token) and not token.startswith(".")
        text += " " * bool(text and (wants_space or is_spaced or is_apart or token == "~")) + token
        wants_space = is_spaced or token == "," or (token == ":" and brackets[-1:] != ["["])
        previous = token
    return text


def _is_word(token: str) -> bool:
    return token[-1] in "'\"`" or NAME.match(token) is not None


def _parsed(code: str, tokens: Sequence[str]) -> ast.expr:
    reason = f"it is nested over {_DEEPEST} deep. Add it to the data as a column"
    try:
        tree = ast.parse(code, mode="eval").body
        level: list[ast.AST] = [tree]
        for _ in range(_DEEPEST):
            if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
                return tree
    except (SyntaxError, ValueError) as error:
        reason = str(error.args[0]).rstrip(".")
        if word := next(filter(keyword.iskeyword, tokens), None):
            reason += f". If {word} is a column, put it between backticks: `{word}`"
    except (RecursionError, MemoryError):  # how Python's parser says that it is too deep
        pass
    raise ValueError(f"Cannot parse `{one_line(shortened(as_patsy_prints(tokens)))}`: {reason}.")
