"""Text that was probably not meant as a category. ``C(...)`` says that it was."""

import re
import unicodedata
from collections.abc import Sequence

from ..dates import ANY_DATE, ISO_DATE, ZONE
from ..key_rule import Key
from .levels import is_numeral

_LONGEST = 60  # characters of a number or a date
_SAMPLE = 2000  # levels

_SIGN = r"[-+−()%‰°<>~≤≥$¢£¤¥₠-₿ ]"
_CURRENCY = r"[A-Z]{1,2}\$|USD|EUR|GBP|CHF|JPY"
# Any word may be a unit after a space, but only these without one: 3rd, 4WD and 2b are labels.
_UNITS = (
    r"[kcmnµμ]?[gmlLs]|[kKMGT]i?[bB]|[kMG]?(?:Hz|Wh?|Pa|V|J)|[kKM]|bn|lbs?|oz|ft|in|mi|mph|kph|min"
    r"|h|hrs?|yrs?|sec|days?|years?|kcal|px|pt|ppm|bps?|mmHg|°[CF]"
)
_QUANTITY = (
    rf"(?:{_SIGN}|{_CURRENCY})*(?:\d+(?:[,.'’ \u00a0\u202f]\d+)*|\.\d+)(?:[eE][-+]?\d+)?"
    rf"(?:\s[^\W\d]+\.?|{_UNITS}|{_CURRENCY}|\s°[CF])?[23²³]??(?:/\w+)?{_SIGN}*"
)
# How a number, a quantity or a date can start, which spares most labels the patterns above.
_SUSPECT = re.compile(r"\W*(?:\d|[A-Z]{1,2}\$|[^\W\d]{3}.{0,20}\d)")


def slip_in(name: str, levels: Sequence[Key]) -> str:
    """Return an error message if the levels are mostly numbers or dates, and else nothing."""
    texts = [str(level) for level in levels[:_SAMPLE]]
    if 2 * sum(map(bool, map(_SUSPECT.match, texts))) <= len(texts):
        return ""
    otherwise = f"or write `C({name})` if it is a category."
    words = [text for text in texts if len(text) > _LONGEST or not is_numeral(text)]
    short = [text.strip() for text in words if len(text) <= _LONGEST]
    dates = [text for text in short if re.fullmatch(ANY_DATE, text)]
    if 2 * len(dates) > len(texts):
        odd = (text for text in texts if not re.fullmatch(f"{ISO_DATE}{ZONE}?", text))
        return (
            f"`{name}` is mostly dates or times, but not all like 2024-01-31 or 2024-01-31 "
            f"09:30:00: it holds {next(odd, texts[0])[:_LONGEST]!r}. Convert it to dates for a "
            f"trend, {otherwise}"
        )
    quantities = [text for text in short if re.fullmatch(_QUANTITY, text)]
    n_numbers = len(texts) - len(words) + len(quantities)
    if quantities and n_numbers > max(1, len(texts) / 2):
        return (
            f"`{name}` holds numbers with units or separators, such as {quantities[0]!r}. Convert "
            f"it to plain numbers, {otherwise}"
        )
    if 0 < 2 * len(words) < len(texts):
        return (
            f"`{name}` is mostly numbers, but it also holds {words[0][:_LONGEST]!r}. Convert it to "
            f"numbers, with that value as missing, {otherwise}"
        )
    return ""


def twins_in(levels: Sequence[Key]) -> set[tuple[str, str]]:
    """Return the pairs of levels that are one label when they are `_folded`."""
    first: dict[str, str] = {}
    texts = (level for level in levels if isinstance(level, str))
    pairs = ((first.setdefault(_folded(text), text), text) for text in texts)
    return {(min(a, b), max(a, b)) for a, b in pairs if a != b}


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".")


def refuse_slips(name: str, before: Sequence[Key], after: Sequence[Key], is_text: bool) -> None:
    """Raise for a slip that new levels bring. A saved model may have one already."""
    if twins := twins_in(after) - twins_in(before):
        first, second = min(twins)
        raise ValueError(
            f"`{name}` holds both {first!r} and {second!r}, which look like one label. "
            f"Spell them alike, or write `C({name})` if they are two levels."
        )
    if is_text and (message := slip_in(name, after)) and not slip_in(name, before):
        raise ValueError(message)
