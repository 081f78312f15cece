"""CSV and TSV files, whose columns take their kinds from their first cells."""

import contextlib
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from .cells import Column, Kind, trimmed
from .delimited import DelimitedFile
from .names import bracketed, positions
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

    def scans(
        self,
        names: Sequence[str],
        numbers: Collection[str],
        labels: Collection[str],
        levels: Mapping[str, Collection[str]],
        verbatim: Sequence[str],
    ) -> list[Scan]:
        """Return each file's rows, with one type for a column in all of them."""
        for file in self._files:
            positions(file.path, file.names, [*names, *verbatim])
        self._sample(names)

        def column(name: str) -> Column:
            numeric = name in numbers
            is_label = name in labels and not numeric
            unread = Column(name, self._options, numeric, is_label, levels.get(name, ()))
            return unread.starting(self._samples[name])

        columns = list(map(column, names))
        return [_typed(file, columns, verbatim) for file in self._files]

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


def _typed(file: DelimitedFile, columns: Sequence[Column], verbatim: Sequence[str]) -> Scan:
    names = [column.name for column in columns]
    floats = {c.name for c in columns if c.kind is Kind.NUMBER and not c.is_label} - {*verbatim}
    totals, block = TotalRow([name for name in names if name in floats]), None
    with contextlib.closing(file.scan(list(dict.fromkeys([*names, *verbatim])), floats)) as blocks:
        for cells, block in blocks:
            try:
                arrays = {column.name: column.read(cells[column.name]) for column in columns}
            except ValueError as error:
                raise file.lines(block).second_table() or error from None
            for name in verbatim:
                written = cells[name].values.dictionary_decode()
                arrays[bracketed(name)] = pc.if_else(pc.equal(written, ""), None, written)
            totals.add(table := pa.table(arrays))
            yield table, block.done
    if block and totals.is_last(file.last_row(block)):
        raise file.lines(block).total_row()
