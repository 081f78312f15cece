"""The rows of a path, a folder or a glob, as one stream of batches with one schema."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from ..readings import Reading
from .options import FileOptions
from .parquet import ParquetFiles
from .paths import find_files
from .pipeline import batch_rows, resized
from .text import TextFiles


class Files:
    """Local Parquet, Stata, CSV or TSV files that hold the `required` columns.

    `columns` has every name once, in the order met. Columns without a name are left out.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        required: Sequence[str],
        options: FileOptions = FileOptions(),  # noqa: B008
    ) -> None:
        listing = find_files(path)
        self._format = _reader_of(listing.format)(listing, required, options)
        self._sizes = [os.path.getsize(path) for path in listing.paths]
        self.columns: tuple[str, ...] = tuple(dict.fromkeys(filter(None, self._format.names)))

    def batches(
        self, readings: Mapping[str, Reading], progress: Callable[[float], object] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield all rows, with a column under each title. Closing the iterator frees the file.

        In text files, numbers arrive as float64 (int64 if float64 would round them) and labels as
        dictionary-encoded text. Any other column is numbers, booleans or such text, as its first
        cell is. ISO dates that are not labels are timestamps. A cell that disagrees raises.

        `progress` gets the fraction done after each batch, and 1 at the end.
        """
        scans = self._format.scans(readings)
        report = progress or (lambda fraction: None)
        total, done = sum(self._sizes), 0.0

        def tables() -> Iterator[pa.Table]:
            nonlocal done
            passed = 0
            for scan, size in zip(scans, self._sizes, strict=True):
                for table, fraction in scan:
                    done = (passed + size * fraction) / total
                    yield table
                passed += size

        try:
            for table in resized(tables(), batch_rows(len(readings))):
                yield from table.combine_chunks().to_batches()
                report(done)
        finally:
            for scan in scans:
                scan.close()
        report(1.0)


def _reader_of(format: str) -> Any:
    if format != "Stata":
        return ParquetFiles if format == "Parquet" else TextFiles
    try:
        from .stata import StataFiles
    except ModuleNotFoundError as error:
        raise ImportError(f'Stata files need {error.name}: pip install "fastols[data]"') from error
    return StataFiles
