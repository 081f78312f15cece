"""CSV and TSV files, whose columns take their kinds from their first cells."""

import contextlib
from collections.abc import Collection, Sequence

import pyarrow as pa

from .cells import Column, Kind, trimmed
from .delimited import DelimitedFile
from .engine import Batches, Engine
from .names import bracketed
from .options import FileOptions


class TextFiles:
    def __init__(self, paths: Sequence[str], required: Sequence[str], options: FileOptions) -> None:
        self.files = [DelimitedFile(path, required, options) for path in paths]
        self._options = options
        self._samples: dict[str, pa.Array] = {}

    def scans(
        self,
        engine: Engine,
        names: Sequence[str],
        numbers: Collection[str],
        labels: Collection[str],
        verbatim: Sequence[str],
    ) -> list[Batches]:
        """Return each file's batches, with one type for a column in all of them."""
        self._sample(engine, names)

        def column(name: str) -> Column:
            is_key = name in labels and name not in numbers
            if name not in self._samples:
                return Column(name, Kind.LABEL if is_key else Kind.NUMBER, self._options)
            if is_key:
                return Column.of_keys(name, self._samples[name], self._options)
            return Column.like(name, self._samples[name], self._options, numeric=name in numbers)

        columns = [column(name) for name in names]
        return [_typed(file, engine, columns, verbatim) for file in self.files]

    def _sample(self, engine: Engine, names: Sequence[str]) -> None:
        """Keep the first cells of each column that are not missing, however late they come."""

        def keep(names: Sequence[str], columns: Sequence[pa.Array]) -> None:
            for name, cells in zip(names, columns, strict=True):
                if present := trimmed(cells, self._options).drop_null():
                    self._samples.setdefault(name, present)

        def lacking() -> list[str]:
            return [name for name in names if name not in self._samples]

        for file in self.files:
            if wanted := lacking():
                keep(wanted, file.sample(wanted))
            if wanted := lacking():
                with contextlib.closing(file.scan(engine, wanted)) as batches:
                    for batch in batches:
                        keep(wanted, batch.columns)
                        if not lacking():
                            return


def _typed(
    file: DelimitedFile, engine: Engine, columns: Sequence[Column], verbatim: Sequence[str]
) -> Batches:
    names = [column.name for column in columns]
    floats = {column.name for column in columns if column.kind is Kind.NUMBER}
    titles = [*names, *map(bracketed, verbatim)]
    batches = file.scan(engine, [*names, *verbatim], floats, bool(verbatim))
    with contextlib.closing(batches):
        for batch in batches:
            arrays = [column.read(batch[j], file.path) for j, column in enumerate(columns)]
            yield pa.record_batch([*arrays, *batch.columns[len(names) :]], titles)
