"""From the cells of a text file to typed columns, by one rule for every row."""

import enum
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from ..key_rule import spelt
from ..keys import NUMERALS
from .options import FileOptions

# The spellings that pandas reads as missing, in two groups: each that DuckDB is told slows it.
COMMON_NA = ("", "NA", "N/A", "#N/A", "NULL", "null")
_RARE_NA = (
    *("n/a", "<NA>", "#NA", "#N/A N/A", "None"),
    *("NaN", "-NaN", "nan", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)

# A number in any common notation: 1.5e3, 1,5, 1,234.5, 1 234, 12%, $5, (5.00).
_UNIT = r"(?:[-+−()%\s\pZ\p{Sc}]|[A-Z]{1,2}\$|USD|EUR|GBP|CHF)*"
_WHOLE_PART = r"(?:\d+|\d{1,3}(?:,\d\d)*(?:[,.'’\pZ]\d{3})+)"
_NUMERAL = rf"^{_UNIT}(?:{_WHOLE_PART}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?{_UNIT}$"


class Kind(enum.Enum):
    """What every cell of a column must be, in the words of an error message."""

    NUMBER = "a number"
    LARGE_WHOLE = "a 64-bit whole number, as the column's first cells are"
    TRUTH = "true or false, as the column's first cell is"
    WORD = "text that is no number"
    LABEL = "any text"
    NUMERAL = "any text, of which plain numbers and booleans are the keys that they spell"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    options: FileOptions
    first: str = ""  # the cell that settled the kind
    numeric: bool = False  # whether true and false become 1 and 0
    spellings: dict[tuple[str, object], str] = field(default_factory=dict)  # by path and number

    @classmethod
    def of_keys(cls, name: str, sample: pa.Array, options: FileOptions) -> "Column":
        """Return the column of levels, groups or clusters that starts with `sample`."""
        cells = _with_points(sample.unique(), options).to_pylist()
        is_text = any(isinstance(spelt(cell), str) for cell in cells)
        return cls(name, Kind.LABEL if is_text else Kind.NUMERAL, options)

    @classmethod
    def like(cls, name: str, sample: pa.Array, options: FileOptions, *, numeric: bool) -> "Column":
        """Return the column that starts with `sample`: trimmed cells, none of them missing."""
        first = sample[:1]
        if _are_large_and_whole(sample):
            kind = Kind.LARGE_WHOLE
        elif _truths(first).null_count == 0:
            kind = Kind.TRUTH
        elif numeric or _numerals(first) or _numbers(first, pa.float64(), ".") is not None:
            kind = Kind.NUMBER
        else:
            kind = Kind.WORD
        return cls(name, kind, options, first[0].as_py(), numeric)

    def read(self, cells: pa.Array, path: str) -> pa.Array:
        """Return cells as the column's type, or raise. Numbers may have been parsed already."""
        match self.kind:
            case Kind.NUMBER:
                return self._read_numbers(cells, pa.float64(), path)
            case Kind.LARGE_WHOLE:
                return self._read_numbers(cells, pa.int64(), path)
            case Kind.TRUTH:
                return self._read_truths(cells, path)
            case Kind.WORD | Kind.LABEL:
                return self._read_text(cells, path)
            case Kind.NUMERAL:
                return self._read_numerals(self._read_text(cells, path), path)

    def _read_numerals(self, text: pa.Array, path: str) -> pa.Array:
        """Keep them as text, since no one Arrow type holds every number exactly."""
        levels = _with_points(text.dictionary, self.options)
        for cell, plain in zip(text.dictionary.to_pylist(), levels.to_pylist(), strict=True):
            if isinstance(number := spelt(plain), str | bool):
                continue
            if (other := self.spellings.setdefault((path, number), cell)) != cell:
                raise ValueError(
                    f"Column {self.name!r} of {path!r} spells one number as both {other!r} and "
                    f"{cell!r}. For one level, spell it one way or write `C({self.name} + 0)`. "
                    "For two, read the file into a frame with that column as text."
                )
        text = pa.DictionaryArray.from_arrays(text.indices, levels)
        return pa.opaque(text.type, NUMERALS, "fastols").wrap_array(text)

    def _read_numbers(self, cells: pa.Array, dtype: pa.DataType, path: str) -> pa.Array:
        decimal, values = self.options.decimal, cells
        if cells.type != dtype:
            cells = trimmed(cells, self.options)
            if (values := _numbers(cells, dtype, decimal)) is None:
                while len(cells) > 1:
                    half = len(cells) // 2
                    sound = _numbers(cells[:half], dtype, decimal) is not None
                    cells = cells[half:] if sound else cells[:half]
                raise self._misfit(cells, path)
        values = without_na(values, self.options)
        return _without(values, pc.is_nan(values))

    def _read_truths(self, cells: pa.Array, path: str) -> pa.Array:
        cells = trimmed(cells, self.options)
        values = _truths(cells)
        if values.null_count > cells.null_count:
            raise self._misfit(cells.filter(values.is_null()).drop_null(), path)
        return values.cast(pa.float64()) if self.numeric else values

    def _read_text(self, cells: pa.Array, path: str) -> pa.Array:
        written = cells.dictionary_encode()
        # DuckDB leaves the quotes on a cell that has more than one space before them.
        unquoted = pc.replace_substring_regex(written.dictionary, r'^\s+"(.*)"\s*$', r"\1")
        levels = trimmed(unquoted, self.options)
        if self.kind is Kind.WORD and (numerals := _numerals(levels)):
            raise ValueError(
                f"Column {self.name!r} of {path!r} holds the number {numerals[0].as_py()!r}, but "
                f"starts with the text {self.first!r}. {self._remedies(self.first)}"
            )
        if levels.equals(written.dictionary):
            return written
        return levels.dictionary_encode().take(written.indices)

    def _misfit(self, cells: pa.Array, path: str) -> ValueError:
        """Return the error for the first of `cells`."""
        cell = cells[0].as_py()
        notation = ""
        if self.kind is Kind.NUMBER and _numerals(cells[:1]):
            notation = (
                f" Numbers need the form -1234{self.options.decimal}5, without thousands "
                "separators, currency or percent signs."
            )
        return ValueError(
            f"Column {self.name!r} of {path!r} holds {cell!r}, which is not {self.kind.value}."
            f"{notation} {self._remedies(cell)}"
        )

    def _remedies(self, cell: str) -> str:
        other_mark = "," if self.options.decimal == "." else "."
        return (
            f"Pass `na={cell!r}` if that marks a missing value, or `decimal={other_mark!r}` for "
            f"numbers like 1{other_mark}5, or wrap the column in `C(...)` if it holds categories."
        )


def trimmed(cells: pa.Array, options: FileOptions) -> pa.Array:
    """Return cells without their padding, and null where they spell a missing value."""
    cells = pc.utf8_trim_whitespace(cells)
    return _without(cells, pc.is_in(cells, pa.array([*COMMON_NA, *_RARE_NA, *options.na])))


def without_na(values: pa.Array, options: FileOptions) -> pa.Array:
    """Return typed values with null for the user's own spellings. -999 also stands for -999.0."""
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if not (is_number or pa.types.is_string(values.type)):
        return values
    for spelling in options.na:
        code = pa.array([spelling])
        if is_number:
            code = _numbers(code, values.type, options.decimal)
        if code is not None:
            values = _without(values, pc.equal(values, code[0]))
    return values


def _without(values: pa.Array, missing: pa.Array) -> pa.Array:
    return pc.if_else(missing, None, values) if missing.true_count else values


def _numbers(cells: pa.Array, dtype: pa.DataType, decimal: str) -> pa.Array | None:
    """Return cells as numbers, or None if any of them is not one."""
    if decimal == ",":
        if pc.match_substring(cells, ".").true_count:
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return cells.cast(dtype)
    except pa.ArrowInvalid:
        return None


def _with_points(cells: pa.Array, options: FileOptions) -> pa.Array:
    if options.decimal == ".":
        return cells
    return pc.replace_substring_regex(cells, r"^(-?\d*),(\d+(?:[eE][-+]?\d+)?)$", r"\1.\2")


def _numerals(cells: pa.Array) -> pa.Array:
    return cells.filter(pc.match_substring_regex(cells, _NUMERAL))


def _truths(cells: pa.Array) -> pa.Array:
    """Return cells as booleans, and null where they are neither true nor false."""
    return pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true"])).cast(pa.bool_())


def _are_large_and_whole(cells: pa.Array) -> bool:
    whole = _numbers(cells, pa.int64(), ".")
    return whole is not None and all(abs(value) > 2**53 for value in whole.to_pylist())
