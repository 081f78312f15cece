"""When two levels, groups or clusters are the same, and what each is called.

A key is a number, text, a time or a tuple of those. Numbers are equal by value, and text only to
the same text. Any other key also matches text that spells it, so frames and text files agree.
"""

import datetime
import decimal
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .times import DAY, as_times, in_ticks

# A leading zero or plus makes text, as in a postcode or a telephone number.
_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]{0,299})|-?(?=\.[0-9]))(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True, order=True, slots=True)
class Time:
    """An instant, counted from 1970 in UTC, or a duration."""

    is_duration: bool
    nanoseconds: int
    zoned: str = field(default="", compare=False)  # as written in its own zone, if it has one

    def __str__(self) -> str:
        days, rest = divmod(self.nanoseconds, DAY)
        clock = str(np.datetime64(rest, "ns"))[11:].removesuffix("000").removesuffix(".000000")
        if self.is_duration:
            return f"{days} days {'+' * (days < 0)}{clock}"
        return self.zoned or f"{np.datetime64(days, 'D')} {clock}".removesuffix(" 00:00:00")


class Alias(str):
    """A level that an earlier format saved by name alone, and the keys that it stands for."""

    keys: tuple[Any, ...]

    @classmethod
    def of(cls, name: str, keys: Iterable[Any]) -> "Alias":
        alias = cls(name)
        alias.keys = tuple(keys)
        return alias


Key: TypeAlias = bool | int | float | str | Time | tuple[Any, ...]  # `str` gives its name


def key_of(value: Any) -> Any:
    """Return the key that a value stands for, or None for a gap."""
    match value:
        case str():
            return unicodedata.normalize("NFC", str.__str__(value))
        case np.datetime64() | np.timedelta64():
            return None if np.isnat(value) else keys_of(np.array([value]))[0]
        case np.floating():
            return key_of(float(str(value)))  # the shortest decimal in its own precision
        case np.generic():
            return key_of(value.item())
        case int() | Time():
            return value
        case float():
            return int(value) if value.is_integer() else value if value == value else None
        case tuple() | list():
            parts = tuple(map(key_of, value))
            return None if None in parts else parts
        case decimal.Decimal() if value.is_finite() and value == int(value):
            return int(value)
        case decimal.Decimal():
            is_kept = not value.is_finite() or decimal.Decimal(str(float(value))) == value
            return key_of(float(value)) if is_kept else f"{value:f}".rstrip("0")
        case datetime.date() | datetime.timedelta() if value == value:
            time = key_of(value.asm8 if hasattr(value, "asm8") else as_times(np.array([value]))[0])
            has_zone = getattr(value, "tzinfo", None)
            return Time(False, time.nanoseconds, str(value)) if has_zone else time
    return None if type(value).__name__ in ("NoneType", "NAType", "NaTType") else str(value)


def keys_of(values: NDArray[Any]) -> list[Any]:
    """Return `key_of` each value. Only an array of objects or floats may have gaps."""
    if (kind := values.dtype.kind) in "mM":
        ticks, tick = in_ticks(values)
        return [Time(kind == "m", count * tick) for count in ticks.tolist()]
    items = list(values) if kind == "f" and values.itemsize != 8 else values.tolist()
    return items if kind in "biu" or is_plain_text(items) else list(map(key_of, items))


def is_plain_text(values: list[Any]) -> bool:
    """Return whether all the values are text, and keys as they stand."""
    return set(map(type, values)) <= {str} and unicodedata.is_normalized("NFC", " ".join(values))


def spelt(text: str) -> Key:
    """Return the plain number or the boolean that text spells, or else the text."""
    if not (found := _NUMBER.fullmatch(text)):
        return _BOOLEANS.get(text.lower(), text)
    whole, fraction, exponent = found.groups("")
    if not (exponent or fraction.strip(".0")):
        return int(whole.rstrip("-") or 0)
    return key_of(number) if np.isfinite(number := float(text)) else text


def united(keys: Sequence[Key], n_distinct: int | None = None) -> list[Key]:
    """Return the keys, with any text that spells one of the others replaced by that.

    Two such texts for one key are an error, if both are among the first `n_distinct`.
    """
    if Alias in (kinds := set(map(type, keys))):
        aliases = {key: own for own in keys if isinstance(own, Alias) for key in (own, *own.keys)}
        keys = [aliases.get(key, key) for key in keys]
    if len(kinds) < 2 or str not in kinds:
        return list(keys)
    others = {key: key for key in keys if not isinstance(key, str)}
    known = {str(key): key for key in others} | others
    meant = {
        key: known.get(key, known.get(spelt(key), known.get(time_in(key), key)))
        for key in keys
        if isinstance(key, str)
    }
    spellings: dict[Key, str] = {}
    for key in keys[:n_distinct]:
        if isinstance(key, str) and (other := spellings.setdefault(meant[key], key)) != key:
            raise ValueError(
                f"The key {meant[key]} could be either of the texts {other!r} and {key!r}. Give "
                "its column one type throughout: numbers to join them, or text to keep them apart."
            )
    return [meant[key] if isinstance(key, str) else key for key in keys]


def places_among(keys: Sequence[Key], levels: Sequence[Key]) -> list[int]:
    """Return which of some distinct levels each key is, or -1."""
    both = united([*levels, *keys], len(levels))
    place = dict(zip(both, range(len(levels)), strict=False))
    return [place.get(key, -1) for key in both[len(levels) :]]


def key_to_state(key: Key) -> Any:
    """Return a key as a JSON value."""
    if isinstance(key, Alias):
        return {"name": str(key), "keys": list(map(key_to_state, key.keys))}
    if isinstance(key, Time):
        return {"duration": key.is_duration, "nanoseconds": key.nanoseconds, "zoned": key.zoned}
    return list(map(key_to_state, key)) if isinstance(key, tuple) else key


def key_from_state(saved: Any) -> Key:
    match saved:
        case {"duration": bool(is_duration), "nanoseconds": int(count), "zoned": str(zoned)}:
            return Time(is_duration, count, zoned)
        case {"name": str(name), "keys": list(keys)}:
            return Alias.of(name, map(key_from_state, keys))
        case list():
            return tuple(map(key_from_state, saved))
        case int() | float() | str():
            return saved
    raise ValueError("the levels of its formula are damaged")


def time_in(text: str) -> Any:
    """Return the time that ISO text spells, or else None."""
    try:
        return key_of(datetime.datetime.fromisoformat(text)) if text[4:5] == "-" else None
    except (ValueError, OverflowError):
        return None
