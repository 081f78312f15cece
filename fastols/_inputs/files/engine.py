"""DuckDB, held to streaming local files in order."""

import glob
import os
from collections.abc import Generator
from typing import Any

import duckdb
import pyarrow as pa

from ..._engine.threads import get_num_threads

_BATCH_ROWS = 250_000
_BATCH_CELLS = 4_000_000  # 32 MB of numbers
_MOST_THREADS = 16  # each holds its own piece of the file

Batches = Generator[pa.RecordBatch, None, None]


class ScanError(Exception):
    """DuckDB's own account of why it stopped."""


class Engine:
    """A private connection, which runs one scan at a time."""

    def __init__(self) -> None:
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "enable_external_file_cache": False,  # it would grow with the file
                "preserve_insertion_order": True,
                "read_ahead_depth": 2,  # the default takes its budget from the machine's memory
                "temp_directory": "",
                "threads": 1,
            }
        )
        self._connection.execute("SET enable_progress_bar_print = false")
        self._connection.execute("SET enable_progress_bar = true")  # feeds `query_progress`

    def scan(self, query: str, most_threads: int = _MOST_THREADS) -> Batches:
        """Yield the rows of a query, or raise `ScanError`."""
        n_threads = min(get_num_threads(), most_threads, _MOST_THREADS)
        try:
            self._connection.execute(f"SET threads = {n_threads}")
            rows = self._connection.sql(query)
            n_rows = min(_BATCH_ROWS, _BATCH_CELLS // len(rows.columns))
            with rows.to_arrow_reader(n_rows) as reader:
                yield from reader
        except (duckdb.Error, OSError) as error:  # Arrow passes DuckDB's errors on as OSError
            raise ScanError(str(error)) from None
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # DuckDB caught a Ctrl-C
                raise KeyboardInterrupt from None
            raise

    def fraction_done(self) -> float:
        """Return roughly how much of the current scan is done, from 0 to 1."""
        return min(max(self._connection.query_progress() / 100, 0.0), 1.0)

    def close(self) -> None:
        self._connection.close()


def table_function(name: str, path: str, **options: Any) -> str:
    """Return SQL that calls a reader on exactly one file, whatever characters its path has."""
    settings = (f"{key} = {_literal(value)}" for key, value in options.items())
    file = _literal(glob.escape(os.path.realpath(path)))
    return f"{name}({', '.join([file, 'hive_partitioning = false', *settings])})"


def _literal(value: Any) -> str:
    # Bound parameters would make DuckDB hold the whole result in memory.
    match value:
        case str():
            return "'" + value.replace("'", "''") + "'"
        case list():
            return f"[{', '.join(map(_literal, value))}]"
        case dict():
            return "{" + ", ".join(f"{key}: {_literal(item)}" for key, item in value.items()) + "}"
        case _:
            return str(value)
