"""The rows of a path or glob, as one stream of batches with one schema."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Sequence

import pyarrow as pa

from .engine import Engine
from .names import positions
from .options import FileOptions
from .parquet import ParquetFiles
from .paths import PARQUET_SUFFIXES, find_files
from .text import TextFiles


class Files:
    """Local Parquet, CSV or TSV files whose headers all hold the `required` columns.

    `columns` has every name once, in the order met. Columns without a name are left out.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        required: Sequence[str],
        options: FileOptions = FileOptions(),  # noqa: B008
    ) -> None:
        paths = find_files(path)
        parquet = [path for path in paths if path.lower().endswith(PARQUET_SUFFIXES)]
        if 0 < len(parquet) < len(paths):
            raise ValueError(
                f"{os.fspath(path)!r} matches both Parquet and other files, such as "
                f"{min(set(paths) - set(parquet))!r}. Narrow it to one format."
            )
        self._format: ParquetFiles | TextFiles
        if parquet:
            self._format = ParquetFiles(paths, required, options)
        else:
            self._format = TextFiles(paths, required, options)
        self._sizes = [os.path.getsize(path) for path in paths]
        names = (name for file in self._format.files for name in file.names if name)
        self.columns: tuple[str, ...] = tuple(dict.fromkeys(names))

    def batches(
        self,
        columns: Sequence[str],
        *,
        numbers: Collection[str] = (),
        labels: Collection[str] = (),
        verbatim: Sequence[str] = (),
        progress: Callable[[float], object] | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Yield all rows of one or more columns, in order. Closing the iterator frees the file.

        In text files, `numbers` arrive as float64 (int64 if float64 would round them) and other
        `labels` as dictionary-encoded text. Any other column is numbers, booleans or such text,
        as its first cell is. A cell that disagrees raises. Missing cells are null. Each of
        `verbatim` follows, as it is written and with its name in brackets.

        `progress` gets the fraction done after each batch, and 1 at the end.
        """
        for file in self._format.files:
            positions(file.path, file.names, [*columns, *verbatim])
        report = progress or (lambda fraction: None)
        total, passed, done = sum(self._sizes), 0, 0.0
        with contextlib.closing(Engine()) as engine:
            scans = self._format.scans(engine, columns, numbers, labels, verbatim)
            for scan, size in zip(scans, self._sizes, strict=True):
                with contextlib.closing(scan):
                    for batch in scan:
                        yield batch
                        done = max(done, (passed + size * engine.fraction_done()) / total)
                        report(done)
                passed += size
        report(1.0)
