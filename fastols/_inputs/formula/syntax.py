"""Split a formula into terms and factors, by formulaic's grammar. Nothing is evaluated."""

import ast
import functools
import keyword
import re
from typing import Any, NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver

# A string, or a name between backticks.
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`([^`]*)`""")
_ALIAS = re.compile(r"_quoted\d+_")


class Written(NamedTuple):
    """A factor as the formula gives it, with standard spacing."""

    text: str
    is_name: bool  # rather than an expression

    def syntax(self) -> ast.expr:
        """Parse the text as Python, with ``Q(name)`` for a name between backticks."""
        code = _QUOTED.sub(lambda found: f"Q({found[1]!r})" if found[1] else found[0], self.text)
        try:
            return ast.parse(code, mode="eval").body
        except SyntaxError as error:
            raise ValueError(f"Cannot parse `{self.text}`: {error.msg}.") from None


Side = list[list[Written]]  # the factors of each term; the intercept has none


class _Operators(DefaultOperatorResolver):
    @property
    def operators(self) -> list[Any]:
        operators = super().operators
        for operator in operators:
            if operator.symbol in ("**", "^"):
                operator._to_terms = functools.partial(_power, operator._to_terms)
        return operators


def _power(expand: Any, base: Any, exponent: Any) -> Any:
    """Expand a power of terms in patsy's order, which is by degree."""
    if len(base) == 1:
        raise FormulaicError(
            "a power of one term is just that term. For a square, write `I(x ** 2)`"
        )
    terms = expand(base, exponent)
    return type(terms)(sorted(terms, key=lambda term: len(term.factors)))


@functools.lru_cache(maxsize=256)
def split(text: str, dot: tuple[str, ...]) -> tuple[Side, Side]:
    """Return the terms on each side of the tilde, where "." stands for the columns in `dot`."""
    # formulaic would restyle strings, and garbles some backticked names, so it sees neither.
    aliases: dict[str, str] = {}

    def hidden(found: re.Match[str]) -> str:
        if found[1] and found[1].isidentifier() and not keyword.iskeyword(found[1]):
            return found[1]
        return aliases.setdefault(found[0], f"_quoted{len(aliases)}_")

    plain = _QUOTED.sub(hidden, text)
    available = [aliases.get(f"`{name}`", name) for name in dot]
    context = {"__formulaic_variables_available__": available}
    parser = DefaultFormulaParser(operator_resolver=_Operators(), feature_flags={"twosided"})
    try:
        parsed: Any = parser.get_terms(plain, context=context)
    except (FormulaicError, RecursionError, SyntaxError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise ValueError(f"Cannot parse the formula {text!r}: {reason}.") from None
    if not (hasattr(parsed, "lhs") and parsed.lhs):
        raise ValueError(f'The formula {text!r} has no target. Write it as "y ~ a + b".')
    quoted = {alias: original for original, alias in aliases.items()}
    left, right = ([_factors(term, quoted) for term in side] for side in (parsed.lhs, parsed.rhs))
    if any(len(term) != 1 for term in left):
        raise ValueError(f"Each target in {text!r} must be one column. Put arithmetic in `I(...)`.")
    return left, right


def named_columns(text: str) -> list[str]:
    """Return the factors on the right that are bare names, those that are subtracted included."""
    quoted_or_minus = rf"{_QUOTED.pattern}|-"
    added = re.sub(quoted_or_minus, lambda found: "+" if found[0] == "-" else found[0], text)
    return [name for term in split(added, ())[1] for name, is_name in term if is_name]


def same_formula(first: str, second: str) -> bool:
    """Return whether two texts give the same terms in the same order, "." included."""
    return split(first, (".",)) == split(second, (".",))


def _factors(term: Any, quoted: dict[str, str]) -> list[Written]:
    kinds = {factor.expr: factor.eval_method.value for factor in term.factors}
    if kinds == {"1": "literal"}:
        return []
    if "literal" in kinds.values():
        raise ValueError(f"The term `{term}` holds a constant. Put arithmetic in `I(...)`.")

    def written(code: str, kind: str) -> Written:
        if code in quoted:
            return Written(quoted[code].strip("`"), True)
        text = _ALIAS.sub(lambda found: quoted.get(found[0], found[0]), code)
        return Written(text, kind == "lookup")

    return [written(code, kind) for code, kind in kinds.items()]
