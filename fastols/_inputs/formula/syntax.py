"""Split a formula into terms and factors, by patsy's grammar and with fixest's further parts.

Nothing is evaluated.
"""

import ast
import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from .tokens import (
    COMPARISONS,
    NAME,
    Written,
    as_patsy_prints,
    as_python_prints,
    shortened,
    tokens_of,
)

_MOST_TERMS = 10_000  # that a product or a power may give
_MOST_STEPS = 1_000_000  # terms handled on the way, in all
_DEEPEST = 30  # brackets

# What ends a factor, unless it is between the factor's own brackets.
_ENDS = {"~", "+", "-", "*", "/", "%in%", ":", "**", "^", "|", ")", ""}

Side = list[tuple[Written, ...]]  # the factors of each term; the intercept has none


class Effect(NamedTuple):
    """An absorbed factor, with a level for each combination of its columns' keys."""

    name: str
    columns: tuple[str, ...]


class Split(NamedTuple):
    left: Side
    right: Side
    endogenous: Side
    instruments: Side
    effects: tuple[Effect, ...]
    names: list[str]  # the bare names on the right, those that are subtracted included
    subtracts_target: bool


class _Sum(NamedTuple):
    terms: Side
    bars_intercept: bool = False


class _GrammarError(Exception):
    pass


@functools.lru_cache(maxsize=256)
def split(text: str, dot: tuple[str, ...], as_patsy: bool = False) -> Split:
    """Return the terms in each part of a formula, where "." stands for the columns in `dot`."""
    parser = _Parser(tokens_of(text), dot, as_patsy)
    try:
        left = [] if parser.next in ("~", "") else parser.sum().terms
        subtracts_target, parser.names = parser.has_subtracted, []
        if not left or not parser.next:
            raise ValueError(f'The formula {text!r} has no target. Write it as "y ~ a + b".')
        parser.expect("~")
        right, bars_intercept = parser.sum() if parser.next else _Sum([])
        effects = parser.effects()
        endogenous, instruments = parser.instruments()
        parser.expect("")
    except _GrammarError as error:
        raise ValueError(f"Cannot parse the formula {shortened(text)!r}: {error}.") from None
    if any(len(term) != 1 for term in left):
        raise ValueError(f"Each target in {text!r} must be one column. Put arithmetic in `I(...)`.")
    if effects or not bars_intercept:
        right = _distinct([(), *right])
    return Split(left, right, endogenous, instruments, effects, parser.names, subtracts_target)


def same_formula(first: str, second: str) -> bool:
    """Return whether two texts give the same terms in the same order, "." included."""
    return split(first, (".",))[:5] == split(second, (".",))[:5]


def _distinct(terms: Iterable[tuple[Written, ...]]) -> Side:
    found: dict[frozenset[Written], tuple[Written, ...]] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return list(found.values())


class _Parser:
    """Recursive descent, with a method for each precedence from the lowest."""

    def __init__(self, tokens: list[str], dot: tuple[str, ...], as_patsy: bool) -> None:
        self._tokens, self._at = [*tokens, ""], 0
        self._dot: tuple[str, ...] | None = dot
        self._print = as_patsy_prints if as_patsy else as_python_prints
        self._n_steps = self._depth = 0
        self.names: list[str] = []
        self.has_subtracted = False

    @property
    def next(self) -> str:
        return self._tokens[self._at]

    def _take(self, *tokens: str) -> str:
        token = self.next if self.next in tokens else ""
        self._at += bool(token)
        return token

    def expect(self, token: str) -> None:
        if self.next != token:
            raise _GrammarError(
                f"{self.next!r} is out of place" if self.next else "it ends too soon"
            )
        self._take(token)

    def effects(self) -> tuple[Effect, ...]:
        """Read ``| a + b^c``, if that comes next."""
        if self.next != "|" or self._part_has_tilde():
            return ()
        self._take("|")
        if self._take("0"):
            return ()
        found: dict[frozenset[str], Effect] = {}
        while not found or self._take("+"):
            columns = {self._absorbed_column(): None}
            while self._take("^"):
                columns[self._absorbed_column()] = None
            found.setdefault(frozenset(columns), Effect("^".join(columns), tuple(columns)))
        if self.next in (":", "*"):
            raise _GrammarError("absorbed effects are crossed with ^, as in `year^state`")
        return tuple(found.values())

    def _absorbed_column(self) -> str:
        start, self._at = self._at, self._ends_of_pieces()[-1]
        inner = self._tokens[start : self._at]
        if inner[:2] == ["C", "("] and inner[-1] == ")":
            inner = inner[2:-1]
        match inner:
            case ["Q", "(", quoted, ")"] if quoted[0] in "'\"":
                return str(ast.literal_eval(Written(quoted, False).syntax()))
            case [name] if name[0] == "`" or (NAME.fullmatch(name) and name.strip(".0123456789")):
                return name.strip("`")
            case [name, "[", *_]:
                raise _GrammarError(
                    f"varying slopes cannot be absorbed. Absorb {name}, and put a term such as "
                    f"`C({name}):x` before the bar"
                )
        raise _GrammarError(
            f"an absorbed effect must be a column, which `{as_patsy_prints(inner)}` is not. Add it "
            "to the data"
        )

    def instruments(self) -> tuple[Side, Side]:
        """Read ``| d ~ z``, if that comes next."""
        if self.next != "|":
            return [], []
        if self._part_has_tilde():
            endogenous, instruments = self._side_after("|"), self._side_after("~")
            if self.next != "|":
                return endogenous, instruments
        raise _GrammarError('its parts must come as in "y ~ x | firm + year | d ~ z"')

    def _side_after(self, separator: str) -> Side:
        self.expect(separator)
        self._dot = None
        side = self.sum()
        if side.bars_intercept or () in side.terms or not side.terms:
            raise _GrammarError(
                "`| d ~ z` needs a term on each side, and leaves the intercept to the first part"
            )
        return side.terms

    def _part_has_tilde(self) -> bool:
        """Return whether the part after this bar has a tilde outside its brackets."""
        depth = 0
        for token in self._tokens[self._at + 1 : -1]:
            depth += (token in "([{") - (token in ")]}")
            if not depth and token in ("|", "~"):
                return token == "~"
        return False

    def sum(self) -> _Sum:
        terms: dict[frozenset[Written], tuple[Written, ...]] = {}
        bars_intercept, is_first = False, True
        while is_first or self.next in ("+", "-"):
            subtracts = list(iter(lambda: self._take("+", "-"), "")).count("-") % 2 == 1
            other = self._product()
            if other.bars_intercept and not other.terms:  # 0, which is -1
                other, subtracts = _Sum([()]), not subtracts
            self.has_subtracted |= subtracts
            for term in other.terms:
                if subtracts:
                    terms.pop(frozenset(term), None)
                else:
                    terms.setdefault(frozenset(term), term)
            if () in other.terms:
                bars_intercept = subtracts
            elif is_first:
                bars_intercept = other.bars_intercept
            is_first = False
        return _Sum(list(terms.values()), bars_intercept)

    def _product(self) -> _Sum:
        left = self._interaction()
        while symbol := self._take("*", "/", "%in%"):
            outer, inner = left, self._interaction()
            self._n_steps += len(outer.terms)
            if symbol == "*":
                left = _Sum(_distinct(outer.terms + inner.terms + self._crossed(outer, inner)))
                continue
            outer, inner = (inner, outer) if symbol == "%in%" else (outer, inner)
            whole = outer._replace(terms=[tuple(dict.fromkeys(itertools.chain(*outer.terms)))])
            left = _Sum(_distinct(outer.terms + self._crossed(whole, inner)))
        return left

    def _interaction(self) -> _Sum:
        left = self._power()
        while self._take(":"):
            left = _Sum(self._crossed(left, self._power()))
        return left

    def _power(self) -> _Sum:
        start, base = self._at, self._atom()
        if not self._take("**", "^"):
            return base
        if len(base.terms) == 1 and "." not in self._tokens[start : self._at]:
            raise _GrammarError(
                "a power of one term is just that term. For a square, write `I(x ** 2)`"
            )
        if not (self.next.isdecimal() and len(self.next) < 100 and int(self.next)):
            raise _GrammarError("a power must be a whole number, 1 or more")
        terms = base.terms
        for _ in range(int(self._take(self.next)) - 1):
            if terms == (terms := self._crossed(_Sum(terms), base)):
                break
        return _Sum(sorted(terms, key=len))  # patsy's order

    def _crossed(self, left: _Sum, right: _Sum) -> Side:
        if any(side.bars_intercept and not side.terms for side in (left, right)):
            raise _GrammarError("0 cannot be part of a product")
        terms: dict[frozenset[Written], tuple[Written, ...]] = {}
        for first, second in itertools.product(left.terms, right.terms):
            if (factors := frozenset(first + second)) not in terms:
                terms[factors] = tuple(dict.fromkeys(first + second))
            self._n_steps += 1 + len(factors) // 16
            if len(terms) > _MOST_TERMS or self._n_steps > _MOST_STEPS:
                raise _GrammarError(
                    f"its products are too large to expand. Each may give {_MOST_TERMS:,} terms, "
                    "so use a lower power or fewer columns"
                )
        return list(terms.values())

    def _atom(self) -> _Sum:
        start = self._at
        ends = self._ends_of_pieces()
        tokens = self._tokens[start : ends[-1]]
        if len(ends) == 1 and tokens[0] == "(":
            return self._group()
        self._at = ends[-1]
        if len(ends) == 1 and tokens[0] == "{":
            tokens = tokens[1:-1]
        elif len(tokens) == 1:
            return self._single(tokens[0])
        is_alone = not self._depth or (self._tokens[start - 1], self.next) == ("(", ")")
        if not is_alone and COMPARISONS.intersection(self._tokens[end - 1] for end in ends):
            raise _GrammarError("a comparison among terms is ambiguous. Put it in `I(...)`")
        return _Sum([(Written(self._print(tokens), False),)])

    def _ends_of_pieces(self) -> list[int]:
        """Return where each token or bracket ends, up to the next operator of the formula."""
        ends, depth = [], 0
        for at in range(self._at, len(self._tokens)):
            token = self._tokens[at]
            if not token or (not depth and token in _ENDS):
                break
            depth += (token in "([{") - (token in ")]}")
            if not depth:
                ends.append(at + 1)
        if depth:
            raise _GrammarError("its brackets do not match")
        if not ends:
            self.expect("a term")
        return ends

    def _group(self) -> _Sum:
        self._take("(")
        self._depth += 1
        if self._depth > _DEEPEST:
            raise _GrammarError(f"its brackets are nested over {_DEEPEST} deep")
        inner = self.sum()
        self.expect(")")
        self._depth -= 1
        return inner

    def _single(self, token: str) -> _Sum:
        if token in ("0", "1"):
            return _Sum([()] * int(token), token == "0")
        if token == ".":
            if self._dot is None:
                raise _GrammarError("endogenous terms and instruments must be named, without `.`")
            return _Sum([(Written(name, True),) for name in self._dot])
        if token.replace(".", "").isdecimal():
            raise _GrammarError(f"a term holds a constant, {token}. Put arithmetic in `I(...)`")
        if not (NAME.fullmatch(token) or (token[1:] and token[0] in "`'\"")):
            raise _GrammarError(f"{token!r} is out of place")
        self.names.append(token.strip("`"))
        return _Sum([(Written(self.names[-1], True),)])
