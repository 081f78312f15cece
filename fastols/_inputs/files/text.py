"""CSV and TSV files, whose columns take their kinds from their first cells."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ..readings import Reading, sources
from .cells import Column, Kind, trimmed
from .delimited import DelimitedFile
from .names import positions
from .options import FileOptions
from .paths import Listing
from .pipeline import Scan
from .total_row import TotalRow


class TextFiles:
    def __init__(self, listing: Listing, required: Sequence[str], options: FileOptions) -> None:
        self._files = [DelimitedFile(path, required, options) for path in listing.paths]
        self.names = [name for file in self._files for name in file.names]
        self._options = options
        self._samples: dict[str, pa.Array] = {}

    def scans(self, readings: Mapping[str, Reading]) -> list[Scan]:
        """Return each file's rows, with one type for a column in all of them."""
        for file in self._files:
            positions(file.path, file.names, sources(readings))
        typed = {title: own for title, own in readings.items() if not own.is_verbatim}
        self._sample(sources(typed))
        columns = {
            title: Column(own, self._options).starting(self._samples[own.name])
            for title, own in typed.items()
        }
        return [_typed(file, readings, columns) for file in self._files]

    def _sample(self, names: Sequence[str]) -> None:
        """Keep the first cells of each column that are not missing, however late they come."""

        def keep(name: str, cells: pa.Array) -> None:
            if present := trimmed(cells, self._options).drop_null():
                self._samples.setdefault(name, present)

        def lacking() -> list[str]:
            return [name for name in names if name not in self._samples]

        for file in self._files:
            if wanted := lacking():
                for name, cells in zip(wanted, file.sample(wanted), strict=True):
                    keep(name, cells)
            if wanted := lacking():
                with contextlib.closing(file.scan(wanted)) as blocks:
                    for columns, _ in blocks:
                        for name in lacking():
                            keep(name, columns[name].values.dictionary)
                        if not lacking():
                            return
        self._samples |= dict.fromkeys(lacking(), pa.array([], pa.string()))


def _typed(
    file: DelimitedFile, readings: Mapping[str, Reading], columns: Mapping[str, Column]
) -> Scan:
    numbers = [
        title
        for title, own in columns.items()
        if own.kind is Kind.NUMBER and not own.reading.is_label
    ]
    names, totals, block = sources(readings), TotalRow(numbers), None
    as_text = {readings[title].name for title in readings.keys() - numbers}
    with contextlib.closing(file.scan(names, set(names) - as_text)) as blocks:
        for cells, block in blocks:
            try:
                arrays = {
                    title: own.read(cells[own.reading.name]) for title, own in columns.items()
                }
            except ValueError as error:
                raise file.lines(block).second_table() or error from None
            for title in itertools.filterfalse(columns.__contains__, readings):
                written = cells[readings[title].name].values.dictionary_decode()
                arrays[title] = pc.if_else(pc.equal(written, ""), None, written)
            totals.add(table := pa.table(arrays))
            yield table, block.done
    if block and totals.is_last(file.last_row(block)):
        raise file.lines(block).total_row()
