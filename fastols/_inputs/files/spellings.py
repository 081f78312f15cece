"""How numbers, dates and booleans are spelt in the cells of a text file."""

import pyarrow as pa
import pyarrow.compute as pc

# A number in any common notation: 1.5e3, 1,5, 1,234.5, 1 234, 12%, $5, (5.00).
_UNIT = r"(?:[-+−()%\s\pZ\p{Sc}]|[A-Z]{1,2}\$|USD|EUR|GBP|CHF)*"
_WHOLE_PART = r"(?:\d+|\d{1,3}(?:,\d\d)*(?:[,.'’\pZ]\d{3})+)"
NUMERAL = rf"{_UNIT}(?:{_WHOLE_PART}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?{_UNIT}"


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
