"""How numbers, dates and booleans are spelt in the cells of a text file."""

import pyarrow as pa
import pyarrow.compute as pc

# A number in any common notation: 1.5e3, 1,5, 1,234.5, 1 234, 12%, $5, (5.00).
_UNIT = r"(?:[-+−()%\s\pZ\p{Sc}]|[A-Z]{1,2}\$|USD|EUR|GBP|CHF)*"
_WHOLE_PART = r"(?:\d+|\d{1,3}(?:,\d\d)*(?:[,.'’\pZ]\d{3})+)"
NUMERAL = rf"{_UNIT}(?:{_WHOLE_PART}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?{_UNIT}"

ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
ZONE = r"(?:Z|[-+]\d\d(?::?\d\d)?| UTC)"

# A date, a month or a time in any common notation: 31.01.24, 2024/1/31, Jan 31, 2024, 9:30 PM.
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_YEAR, _DAY = r"(?:1[5-9]|2[01])\d\d", r"[0-3]?\d(?:st|nd|rd|th)?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?\s?(?:[ap]m)?\s?[a-z]{0,4}(?:[-+][\d:]+)?"
_DATES = (
    rf"{_YEAR}[-/.年] ?\d\d?[-/.月] ?\d\d?[.日]?",
    rf"\d\d?[-/.] ?\d\d?[-/.] ?(?:{_YEAR}|\d\d)",
    rf"(?:{_DAY}\.?[-/ ]?{_MONTH}|{_MONTH}[-/ ]{_DAY}),?[-/ ]?(?:{_YEAR}|\d\d)",
    rf"{_YEAR}[-/ ]{_MONTH}(?:[-/ ]{_DAY})?",
    rf"{_YEAR}[-/m](?:0?[1-9]|1[0-2])|\d\d?/{_YEAR}|{_MONTH}[-/ ](?:{_YEAR}|\d\d)",
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
ANY_DATE = (
    rf"(?i:(?:{_WEEKDAY})?(?:{'|'.join(_DATES)})(?:,?[t ]\s*{_CLOCK})?|{_CLOCK}|\d{{8}}t\d+z?)"
)


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    return cells.filter(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def as_numbers(cells: pa.Array, dtype: pa.DataType, decimal: str) -> pa.Array | None:
    """Return cells as numbers, or None if any of them is not one."""
    if decimal == ",":
        if pc.match_substring(cells, ".").true_count:
            return None
        cells = pc.replace_substring(cells, ",", ".")
    if pa.types.is_integer(dtype):  # Arrow would take 0x1F, but not +5
        cells = pc.replace_substring_regex(cells, r"^\+(\d)|^0[xX]", r"\1")
    return _cast(cells, dtype)


def as_times(cells: pa.Array, dtype: pa.DataType) -> pa.Array | None:
    """Return ISO dates as timestamps, or None if any cell is not one, or differs in its zone."""
    if (times := _cast(cells, dtype)) is not None:
        return times
    cells = pc.replace_substring_regex(cells, r"(\.\d{6})\d+", r"\1")
    return _cast(pc.replace_substring(cells, " UTC", "Z"), dtype)


def as_booleans(cells: pa.Array) -> pa.Array:
    """Return cells as booleans, and null where they are neither true nor false."""
    return pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true"])).cast(pa.bool_())


def _cast(cells: pa.Array, dtype: pa.DataType) -> pa.Array | None:
    try:
        return cells.cast(dtype)
    except pa.ArrowInvalid:
        return None
