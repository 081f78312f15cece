"""From the cells of a text file to typed columns, by one rule for every row."""

import enum
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from ..dates import ANY_DATE, ISO_DATE, ZONE
from ..key_rule import spelt
from ..keys import NUMERALS
from ..readings import Reading
from .delimited import Cells
from .options import FileOptions
from .spellings import NUMERAL, as_booleans, as_numbers, as_times, matching

# Among these, NA is as likely to be North America or Namibia as a gap. NO is more often a word.
_CODE = r"[A-MO-Z][A-Z]|N[A-NP-Z]|AMER|APAC|EMEA|LATAM"


class Kind(enum.Enum):
    """What every cell of a column must be, in the words of an error message."""

    NUMBER = "a number"
    LARGE_WHOLE = "a 64-bit whole number, as the column's first cells are"
    BOOLEAN = "true or false, as the column's first cell is"
    DATE = "a date like 2024-01-31 or 2024-01-31 09:30:00, with no time zone"
    ZONED_TIME = "a time with its zone, like 2024-01-31 09:30:00+01:00"
    WORD = "text that is no number"


_TYPES = {
    Kind.NUMBER: pa.float64(),
    Kind.LARGE_WHOLE: pa.int64(),
    Kind.DATE: pa.timestamp("us"),
    Kind.ZONED_TIME: pa.timestamp("us", "UTC"),
}


@dataclass(frozen=True)
class Column:
    """One reading of a column. Where numbers are needed, true and false become 1 and 0."""

    reading: Reading
    options: FileOptions
    kind: Kind = Kind.WORD  # of its first cell, even if it is a label
    first: str = ""
    has_numeral_keys: bool = False  # whether its labels are the numbers or booleans that they spell
    checked: dict[str, dict[str, None]] = field(default_factory=dict)  # levels so far, by path
    spellings: dict[str, dict[object, str]] = field(default_factory=dict)  # by path and number

    def starting(self, sample: pa.Array) -> "Column":
        """Return the column that starts with `sample`: trimmed cells, none of them missing."""
        first, may_be_dates = sample[:1], self.reading.is_numeric or not self.reading.levels
        if _are_large_and_whole(sample):
            kind = Kind.LARGE_WHOLE
        elif first and as_booleans(first).null_count == 0:
            kind = Kind.BOOLEAN
        elif matching(first, ISO_DATE) and may_be_dates:
            kind = Kind.DATE
        elif matching(first, ISO_DATE + ZONE) and may_be_dates:
            kind = Kind.ZONED_TIME
        elif self.reading.is_numeric or (first and _is_number(first)):
            kind = Kind.NUMBER
        else:
            kind = Kind.WORD
        keys = (
            _with_points(sample.unique(), self.options).to_pylist() if self.reading.is_label else []
        )
        return replace(
            self,
            kind=kind,
            first=first[0].as_py() if first else "",
            has_numeral_keys=bool(keys) and not any(isinstance(spelt(key), str) for key in keys),
        )

    def read(self, cells: Cells) -> pa.Array:
        """Return cells as the column's type, or raise. Numbers may have been parsed already."""
        if self.has_numeral_keys:
            return self._read_numerals(self._read_text(cells), cells.path)
        if self.reading.is_label or self.kind is Kind.WORD:
            return self._read_text(cells)
        values = cells.values
        if pa.types.is_dictionary(values.type):
            written = trimmed(values.dictionary, self.options)
            values = self._converted(written, cells.path).take(values.indices)
        return without_na(values, self.options)

    def _converted(self, cells: pa.Array, path: str) -> pa.Array:
        if self.kind is Kind.BOOLEAN:
            values = as_booleans(cells)
            if values.null_count > cells.null_count:
                raise self._misfit(cells.filter(values.is_null()).drop_null(), path)
            return values.cast(pa.float64()) if self.reading.is_numeric else values
        dtype = _TYPES[self.kind]

        def convert(cells: pa.Array) -> pa.Array | None:
            if pa.types.is_timestamp(dtype):
                return as_times(cells, dtype)
            return as_numbers(cells, dtype, self.options.decimal)

        if (values := convert(cells)) is None:
            raise self._misfit(_first_failing(cells, convert), path)
        return values

    def _read_text(self, cells: Cells) -> pa.Array:
        values = cells.values
        levels = trimmed(values.dictionary, self.options)
        if not self.reading.is_label and (new := self._unchecked(levels.drop_null(), cells.path)):
            self._require_words(new, cells.path)
        if levels.null_count and (
            self.kind is Kind.WORD or {*self.reading.levels} & {*self.options.usual_na}
        ):
            values, levels = self._with_levels_spelt_like_gaps(cells, levels)
        if levels.equals(values.dictionary):
            return values
        return levels.dictionary_encode().take(values.indices)

    def _read_numerals(self, text: pa.Array, path: str) -> pa.Array:
        """Keep them as text, since no one Arrow type holds every number exactly."""
        new = self._unchecked(text.dictionary, path)
        if path not in self.spellings and len(matching(new, "0|-?[1-9][0-9]*")) == len(new):
            new = new[:0]  # plain integers have one spelling each, so they can wait
        elif path not in self.spellings:
            new, self.spellings[path] = pa.array(list(self.checked[path])), {}
        for cell, plain in zip(_listed(new), _listed(_with_points(new, self.options)), strict=True):
            if isinstance(number := spelt(plain), str | bool):
                continue
            if (other := self.spellings[path].setdefault(number, cell)) != cell:
                raise self._error(
                    path,
                    f"spells one number as both {other!r} and {cell!r}. For one level, spell it "
                    f"one way or write `C({self.reading.name} + 0)`. For two, read the file into "
                    "a frame with that column as text.",
                )
        text = pa.DictionaryArray.from_arrays(
            text.indices, _with_points(text.dictionary, self.options)
        )
        return pa.opaque(text.type, NUMERALS, "fastols").wrap_array(text)

    def _unchecked(self, levels: pa.Array, path: str) -> pa.Array:
        """Return the levels that no earlier block of a file had."""
        checked = self.checked.setdefault(path, {})
        new = list(itertools.filterfalse(checked.__contains__, _listed(levels)))
        checked |= dict.fromkeys(new)
        return pa.array(new, pa.string())

    def _require_words(self, levels: pa.Array, path: str) -> None:
        if not self.reading.levels and (dates := matching(levels, ANY_DATE)):
            raise self._misfit(dates, path)
        if numerals := matching(levels, NUMERAL):
            raise self._among_words(f"the number {_shown(numerals[0].as_py())}", path)

    def _with_levels_spelt_like_gaps(
        self, cells: Cells, levels: pa.Array
    ) -> tuple[pa.Array, pa.Array]:
        """Return the cells, and their dictionary's `levels` with null for the true gaps alone."""
        # A writer that quotes even plain text, as R does, leaves only gaps bare.
        quotes_text = self.first.replace(" ", "").isalnum() and cells.may_quote(self.first)
        usual = set(self.options.usual_na) - ({"None"} if self.kind is Kind.WORD else set())
        usual.difference_update(() if quotes_text else self.reading.levels)
        values = cells.values
        gaps = values.dictionary.filter(levels.is_null()).to_pylist()
        gaps = [cell for cell in gaps if cell.strip() in usual]
        if any(map(cells.may_quote, gaps)):
            values, gaps = cells.without_bare(gaps), []
        elif "NA" in map(str.strip, gaps) and not quotes_text:
            self._refuse_codes(levels.drop_null(), cells.path)
        spellings = pa.array(["", *self.options.na, *map(str.strip, gaps)])
        levels = pc.utf8_trim_whitespace(values.dictionary)
        return values, without(levels, pc.is_in(levels, spellings))

    def _refuse_codes(self, levels: pa.Array, path: str) -> None:
        levels = levels or pa.array([self.first])
        codes = matching(levels, _CODE)
        if 2 * len(codes) >= len(levels):
            raise self._error(
                path,
                f"holds NA among codes such as {codes[0].as_py()!r}. Pass `keep_default_na=False` "
                "if it is one of them, or `na='NA'` if it marks a missing value.",
            )

    def _error(self, path: str, complaint: str) -> ValueError:
        return ValueError(f"Column {self.reading.name!r} of {path!r} {complaint}")

    def _among_words(self, found: str, path: str) -> ValueError:
        first = f"starts with the text {_shown(self.first)}"
        return self._error(path, f"holds {found}, but {first}. {self._remedies(self.first)}")

    def _misfit(self, cells: pa.Array, path: str) -> ValueError:
        """Return the error for the first of `cells`."""
        cell = cells[0].as_py()
        if self.kind is Kind.WORD and matching(cells[:1], f"{ISO_DATE}{ZONE}?"):
            return self._among_words(f"{_shown(cell)}, a date", path)
        if self.kind in (Kind.WORD, Kind.NUMBER) and matching(cells[:1], ANY_DATE):
            fault = (
                "looks like a date or a time. For a trend, write the column like 2024-01-31 or "
                "2024-01-31 09:30:00. For a level each, wrap it in `C(...)`."
            )
        elif self.kind is Kind.NUMBER and matching(cells[:1], NUMERAL):
            fault = (
                f"is not a number. Numbers need the form -1234{self.options.decimal}5, without "
                f"thousands separators, currency or percent signs. {self._remedies(cell)}"
            )
        else:
            fault = f"is not {self.kind.value}. {self._remedies(cell)}"
        return self._error(path, f"holds {_shown(cell)}, which {fault}")

    def _remedies(self, cell: str) -> str:
        mark = "," if self.options.decimal == "." else "."
        is_of_numbers = self.kind in (Kind.NUMBER, Kind.WORD)
        decimal = f"or `decimal={mark!r}` for numbers like 1{mark}5, " if is_of_numbers else ""
        return (
            f"Pass `na={_shown(cell)}` if that marks a missing value, {decimal}or wrap the column "
            "in `C(...)` if it holds categories."
        )


def trimmed(cells: pa.Array, options: FileOptions) -> pa.Array:
    """Return cells without their padding, and null where they spell a missing value."""
    cells = pc.utf8_trim_whitespace(cells)
    return without(cells, pc.is_in(cells, pa.array(options.gaps)))


def without_na(values: pa.Array, options: FileOptions) -> pa.Array:
    """Return typed values with null for the user's own spellings. -999 also stands for -999.0."""
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if not (is_number or pa.types.is_string(values.type)):
        return values
    for spelling in options.na:
        code = pa.array([spelling])
        if is_number:
            code = as_numbers(code, values.type, options.decimal)
        if code is not None:
            values = without(values, pc.equal(values, code[0]))
    return values


def without(values: pa.Array, missing: pa.Array) -> pa.Array:
    return pc.if_else(missing, None, values) if missing.true_count else values


def _with_points(cells: pa.Array, options: FileOptions) -> pa.Array:
    if options.decimal == ".":
        return cells
    return pc.replace_substring_regex(cells, r"^(-?\d*),(\d+(?:[eE][-+]?\d+)?)$", r"\1.\2")


def _first_failing(cells: pa.Array, convert: Callable[[pa.Array], pa.Array | None]) -> pa.Array:
    while len(cells) > 1:
        half = len(cells) // 2
        cells = cells[:half] if convert(cells[:half]) is None else cells[half:]
    return cells


def _listed(cells: pa.Array) -> list[str]:
    return cells.to_numpy(zero_copy_only=False).tolist()  # far sooner than `to_pylist`


def _shown(cell: str) -> str:
    return repr(cell[:100])


def _is_number(cell: pa.Array) -> bool:
    return bool(matching(cell, NUMERAL)) or as_numbers(cell, pa.float64(), ".") is not None


def _are_large_and_whole(cells: pa.Array) -> bool:
    whole = as_numbers(cells[:1], pa.int64(), ".") and as_numbers(cells, pa.int64(), ".")
    return bool(whole and all(abs(value) > 2**53 for value in whole.to_pylist()))
