"""One CSV or TSV file, split into cells by DuckDB with its guessing off."""

import codecs
import contextlib
import gzip
import io
import itertools
import os
import re
import tempfile
import weakref
import zlib
from collections.abc import Collection, Iterator, Sequence
from typing import TextIO

import pyarrow as pa

from .cells import COMMON_NA
from .engine import Batches, Engine, ScanError, table_function
from .header import find_header, is_skippable, records
from .names import positions
from .options import FileOptions

# The header is sought this far into a file, so that a misspelt column is reported at once.
_HEAD_LINES = 1000
_HEAD_CHARACTERS = 2**20
_SAMPLE_ROWS = 100

# What DuckDB says of sound files that it can read only from a tidy copy.
_UNTIDY = re.compile(
    r"an invalid state"  # mixed line endings
    r"|unterminated quote"  # the same, after a quoted cell
    r"|Original Line: *\s+\nExpected Number"  # a line of spaces
)
_LINE = re.compile(r"Error on Line: (\d+)(?:\nOriginal Line: \s*(.{1,100}))?")


class DelimitedFile:
    """A file's header, and its rows.

    DuckDB reads UTF-8 with one kind of line ending. It gets any other file as a temporary copy in
    that form, which lasts as long as this object.
    """

    def __init__(self, path: str, required: Sequence[str], options: FileOptions) -> None:
        self.path, self._options = path, options
        self._gzipped = path.lower().endswith(".gz")
        head = self._head()
        self.names, self._sep, self._n_header_lines = find_header(path, head, required, options)
        utf8 = codecs.lookup(options.encoding).name in ("utf-8", "utf-8-sig")
        self._needs_copy = not (utf8 and is_skippable(head[: self._n_header_lines], self._sep))
        self._copy: str | None = None

    def sample(self, columns: Sequence[str]) -> list[pa.Array]:
        """Return the columns' first few cells as text, far sooner than a scan could."""
        lines = self._head()[self._n_header_lines :]
        first = itertools.islice(records(lines, self._sep), _SAMPLE_ROWS)
        rows = [cells for cells, _ in first if len(cells) == len(self.names)]
        return [
            pa.array([cells[j] for cells in rows], pa.string())
            for j in positions(self.path, self.names, columns)
        ]

    def scan(
        self,
        engine: Engine,
        columns: Sequence[str],
        floats: Collection[str] = (),
        verbatim: bool = False,
    ) -> Batches:
        """Yield every row as text, or with `floats` parsed for as long as DuckDB can parse them.

        If `verbatim`, every cell is left as text and only an empty one is null.
        """
        n_yielded = 0
        while True:
            n_seen = 0
            query = self._query(columns, floats, verbatim)
            try:
                with contextlib.closing(engine.scan(query)) as batches:
                    for batch in batches:
                        n_seen += len(batch)
                        if n_seen > n_yielded:
                            yield batch[n_yielded - n_seen :]
                            n_yielded = n_seen
                return
            except ScanError as error:
                if _UNTIDY.search(str(error)) and not self._needs_copy:
                    self._needs_copy = True
                elif floats and "Error when converting column" in str(error):
                    floats = ()
                else:
                    raise self._explained(str(error)) from None

    def _query(self, columns: Sequence[str], floats: Collection[str], verbatim: bool) -> str:
        na = [na for na in (*COMMON_NA, *self._options.na) if not {self._sep, '"'} & set(na)]
        rows = table_function(
            "read_csv",
            self._tidy_copy() if self._needs_copy else self.path,
            compression="gzip" if self._gzipped and not self._needs_copy else "none",
            auto_detect=False,
            strict_mode=True,
            parallel=True,  # in sequence, an unclosed quote swallows the rest of the file
            header=False,
            skip=self._n_header_lines,
            delim=self._sep,
            quote='"',
            escape='"',
            comment="",
            nullstr=[""] if verbatim else na,
            decimal_separator=self._options.decimal,
            columns={
                f"c{j}": "DOUBLE" if name in floats and not verbatim else "VARCHAR"
                for j, name in enumerate(self.names)
            },
        )
        picked = ", ".join(f"c{j}" for j in positions(self.path, self.names, columns))
        return f"SELECT {picked} FROM {rows}"

    def _head(self) -> list[str]:
        with self._opened(newline="") as file:
            text = file.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
            text += file.readline(_HEAD_CHARACTERS)  # the rest of the last line
        return list(itertools.islice(io.StringIO(text, newline=""), _HEAD_LINES))

    def _tidy_copy(self) -> str:
        """Return the path of a copy in which the lines up to the header's last are blank."""
        if self._copy is None:
            handle, path = tempfile.mkstemp(prefix="fastols-", suffix=".csv")
            weakref.finalize(self, os.remove, path)
            with open(handle, "w", encoding="utf-8", newline="\n") as copy, self._opened() as file:
                copy.write("\n" * self._n_header_lines)
                rows = itertools.islice(file, self._n_header_lines, None)
                sep = self._sep
                copy.writelines("\n" if row.isspace() and sep not in row else row for row in rows)
            self._copy = path
        return self._copy

    @contextlib.contextmanager
    def _opened(self, newline: str | None = None) -> Iterator[TextIO]:
        opener = gzip.open if self._gzipped else open
        try:
            with opener(self.path, "rt", encoding=self._options.encoding, newline=newline) as file:
                yield file
        except UnicodeError:
            raise self._undecodable() from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.path!r} is not a whole gzip file: {error}.") from None

    def _undecodable(self) -> ValueError:
        return ValueError(
            f"{self.path!r} is not {self._options.encoding} text. If it is a CSV or TSV file, pass "
            "its `encoding=`, such as 'cp1252' or 'utf-16'. If not, save it as one, or as Parquet."
        )

    def _explained(self, account: str) -> ValueError:
        """Return DuckDB's error on one line, with remedies that our users have."""
        if "Invalid unicode" in account:
            return self._undecodable()
        if not (line := _LINE.search(account)):
            return ValueError(f"Cannot read {self.path!r}: {account.splitlines()[0]}")
        where = f"Line {line[1]} of {self.path!r}" + (f", {line[2].strip()!r}," if line[2] else "")
        if "Expected Number of Columns" in account:
            return ValueError(
                f"{where} does not have the header's {len(self.names)} cell(s), separated by "
                f"{self._sep!r}. Mend or remove the line, or pass the right `sep=`."
            )
        return ValueError(
            f"{where} has a quote that does not close at the end of a cell, or is too long. Mend "
            "or remove the line."
        )
