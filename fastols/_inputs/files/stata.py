"""Stata's files. pandas reads the rows, and pyreadstat what the header says of each variable.

pandas is several times as fast, but does not show which labels and which format a variable has.
"""

import collections
import contextlib
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat

from ..key_rule import key_of
from ..readings import Reading, other_reading, sources
from .cells import without, without_na
from .names import positions
from .options import FileOptions
from .paths import Listing
from .pipeline import Scan

_CHUNK_BYTES = 2**24  # of whole rows, which pandas reads with all their variables
_EPOCH = np.datetime64("1960-01-01", "ms")
# The formats of days and of clock times. Other periods, such as years and quarters, stay counts.
_MILLISECONDS = {r"%-?t?d": 86_400_000, r"%-?t[cC]": 1}
_TYPES = {"string": pa.string(), "float": pa.float32()}  # and otherwise float64
_DAMAGE = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, struct.error, KeyError, ValueError)


class StataFiles:
    def __init__(self, listing: Listing, required: Sequence[str], options: FileOptions) -> None:
        self._files = [_StataFile(path, options) for path in listing.paths]
        self.names = [name for file in self._files for name in file.names]
        self._require(required)
        self._found: dict[Any, dict[str, _Levels]] = {}  # which takes a pass over the rows

    def _require(self, columns: Sequence[str]) -> None:
        for file in self._files:
            positions(file.path, file.names, columns)

    def scans(self, readings: Mapping[str, Reading]) -> list[Scan]:
        """Return each file's rows. A labelled variable comes as its codes and its labels too."""
        self._require(names := sources(readings))
        schema = self._schema(names)
        labelled = [
            own for own in readings.values() if any(f.labels(own.name) for f in self._files)
        ]
        named = frozenset(own.name for own in labelled if "labels" in own.uses or own.levels)
        others = frozenset(own.name for own in labelled if not own.is_numeric)
        if (levels := self._found.get((named, others))) is None:
            levels = self._found[named, others] = self._find_levels(named, others)

        def scan(j: int, file: _StataFile) -> Scan:
            with contextlib.closing(file.scan(schema)) as tables:
                for table, done in tables:
                    arrays = {}
                    for title, reading in readings.items():
                        arrays[title] = codes = table[reading.name]
                        if reading.name in levels:
                            labels = levels[reading.name].of(codes, j)
                            arrays[other_reading(title, "numbers")] = codes
                            arrays[other_reading(title, "labels")] = labels
                            if levels[reading.name].suit(reading):
                                arrays[title] = labels
                    yield pa.table(arrays), done

        return [scan(j, file) for j, file in enumerate(self._files)]

    def _schema(self, names: Sequence[str]) -> pa.Schema:
        return pa.schema({name: self._type(name) for name in names})

    def _type(self, name: str) -> pa.DataType:
        types = {file.type_of(name): file.path for file in self._files}
        if len(types) > 1 and not all(map(pa.types.is_floating, types)):
            raise ValueError(
                f"Column {name!r} holds "
                + " and ".join(f"{dtype} in {path!r}" for dtype, path in types.items())
                + ". Save it with one type in all."
            )
        return pa.float64() if len(types) > 1 else next(iter(types))

    def _find_levels(self, named: frozenset[str], others: frozenset[str]) -> dict[str, "_Levels"]:
        """Return the levels of some variables, and of the `others` whose values all have labels."""
        codes: dict[str, list[set[float]]] = {
            name: [set() for _ in self._files] for name in named | others
        }
        for j, file in enumerate(self._files):
            with contextlib.closing(file.scan(self._schema(list(codes)))) as tables:
                while codes and (chunk := next(tables, None)):
                    for name, own in list(codes.items()):
                        own[j].update(chunk[0][name].unique().drop_null().to_pylist())
                        if name not in named and not own[j] <= file.labels(name).keys():
                            del codes[name]
        return {
            name: _Levels(own, [file.labels(name) for file in self._files])
            for name, own in codes.items()
        }


class _Levels:
    """The levels of a labelled variable, in the order of their codes, from those of each file."""

    def __init__(self, codes: Sequence[set[float]], labels: Sequence[Mapping[Any, str]]) -> None:
        self._is_complete = all(
            own <= known.keys() for own, known in zip(codes, labels, strict=True)
        )
        self._files = list(map(_named, codes, labels))
        pairs = sorted(pair for names in self._files for pair in names.items())
        self._places = {name: j for j, name in enumerate(dict.fromkeys(name for _, name in pairs))}
        self._names = pa.array(list(self._places), pa.string())

    def suit(self, reading: Reading) -> bool:
        """Return whether a column is a category. An age whose 90 is "90 or more" is not."""
        return reading.is_label or (
            not reading.is_numeric and (self._is_complete or bool(reading.levels))
        )

    def of(self, codes: pa.ChunkedArray, file: int) -> pa.Array:
        names = self._files[file]
        places = pa.array([self._places[name] for name in names.values()], pa.int32())
        found = pc.index_in(codes, pa.array(list(names), codes.type)).combine_chunks()
        return pa.DictionaryArray.from_arrays(places.take(found), self._names, ordered=True)


def _named(codes: set[float], labels: Mapping[Any, str]) -> dict[float, str]:
    """Return a name for each code. Codes that share a label stay apart, as they do in Stata."""
    names = {code: labels.get(code) or str(key_of(code)) for code in codes | labels.keys()}
    counts = collections.Counter(names.values())
    return {
        code: names[code] if counts[names[code]] == 1 else f"{names[code]} ({key_of(code)})"
        for code in codes
    }


class _StataFile:
    def __init__(self, path: str, options: FileOptions) -> None:
        self.path, self._options = path, options
        with self._reading():
            _, header = pyreadstat.read_dta(path, metadataonly=True, output_format="dict")
        self._header: Any = header
        self.names: list[str] = header.column_names

    def labels(self, name: str) -> dict[Any, str]:
        """Return the labels of a variable's values, but not those of missing ones such as .a."""
        labels = self._header.variable_value_labels.get(name, {})
        are_numbers = pa.types.is_floating(self.type_of(name))
        return {
            code: text for code, text in labels.items() if are_numbers and not isinstance(code, str)
        }

    def type_of(self, name: str) -> pa.DataType:
        stored = _TYPES.get(self._header.readstat_variable_types[name], pa.float64())
        return pa.timestamp("ms") if self._tick(name) else stored

    def _tick(self, name: str) -> int:
        shown = self._header.original_variable_types.get(name) or ""
        return next((tick for form, tick in _MILLISECONDS.items() if re.match(form, shown)), 0)

    def scan(self, schema: pa.Schema) -> Scan:
        n_rows, width = self._header.number_rows, sum(self._header.variable_storage_width.values())
        step = max(_CHUNK_BYTES // max(width, 8 * len(self.names)), 1)
        options = {"convert_dates": False, "convert_categoricals": False, "iterator": True}
        with self._reading(), pandas.read_stata(self.path, columns=schema.names, **options) as file:
            for start in range(0, n_rows, step):
                frame = file.read(step)
                file.value_labels()  # until which pandas reads all long strings for each chunk
                arrays = [self._typed(frame[field.name], field) for field in schema]
                yield pa.table(arrays, schema), (start + len(frame)) / n_rows

    def _typed(self, column: pandas.Series, field: pa.Field) -> pa.Array:
        if tick := self._tick(field.name):
            column = _EPOCH + (column.to_numpy(np.float64) * tick).round().astype("m8[ms]")
        values = without_na(pa.array(column, from_pandas=True).cast(field.type), self._options)
        if pa.types.is_string(field.type):
            gaps = [""]
        else:
            gaps = [
                code for code, text in self.labels(field.name).items() if text in self._options.na
            ]
        return without(values, pc.is_in(values, pa.array(gaps, field.type))) if gaps else values

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            cause = str(error).partition("\n")[0][:200]
            raise ValueError(
                f"Cannot read {self.path!r} as a Stata file: {cause!r}. If it is damaged or cut "
                "short, fetch it again. If Stata opens it, save it with `saveold`."
            ) from None
