"""One CSV or TSV file, cut into blocks of whole rows that Arrow parses with its guessing off."""

import codecs
import contextlib
import io
import itertools
import os
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from .archives import unpacked
from .header import SAMPLE_ROWS, find_header, records
from .misfits import Lines
from .names import positions
from .options import FileOptions
from .pipeline import mapped
from .quotes import line_start, whole_rows, without_spare_spaces

# The header is sought this far into a file, so that a misspelt column is reported at once.
_HEAD_LINES = 1000
_HEAD_BYTES = 2**20
# Blocks are large enough to outweigh a fixed cost for each of their columns.
_BLOCK_BYTES, _BYTES_A_COLUMN, _MOST_BLOCK_BYTES = 2**20, 2**16, 2**24
_LONGEST_ROW = 2**21  # bytes

_TEXT = pa.dictionary(pa.int32(), pa.string())


class Block(NamedTuple):
    """Whole rows of a file, in UTF-8."""

    rows: bytes
    number: int  # of the blocks before it
    done: float  # the fraction of the file up to its end


class DelimitedFile:
    """A file's header, and its rows."""

    def __init__(self, path: str, required: Sequence[str], options: FileOptions) -> None:
        self.path, self._options = path, options
        head = self._head()
        lines = list(itertools.islice(io.StringIO(head.removeprefix("\ufeff"), ""), _HEAD_LINES))
        self._header = find_header(path, lines, required, options)
        self.names = self._header.names
        below = lines[self._header.n_lines :]
        self.first_lines = "".join(below[:SAMPLE_ROWS]).encode()
        above = "".join(lines[: self._header.n_lines])
        self._start = len(above.encode()) + len(codecs.BOM_UTF8) * head.startswith("\ufeff")

    def sample(self, columns: Sequence[str]) -> list[pa.Array]:
        """Return the columns' first few cells as text, far sooner than a scan could."""
        with self._opened() as (read, _):
            read(self._start)
            text = read(_HEAD_BYTES).decode(errors="replace")
        first = itertools.islice(records(io.StringIO(text, ""), self._header.sep), SAMPLE_ROWS)
        rows = [cells for cells, _ in first if len(cells) == len(self.names)]
        return [
            pa.array([cells[j] for cells in rows], pa.string())
            for j in positions(self.path, self.names, columns)
        ]

    def scan(
        self, columns: Sequence[str], floats: Collection[str] = ()
    ) -> Generator[tuple[dict[str, "Cells"], Block], None, None]:
        """Yield each block with its cells as text, or with `floats` parsed if they all can be."""
        places = dict(zip(columns, positions(self.path, self.names, columns), strict=True))
        surplus = range(len(self.names) - self._header.n_surplus, len(self.names))
        as_text = dict.fromkeys([*places.values(), *surplus], _TEXT)
        as_floats = as_text | {places[name]: pa.float64() for name in floats}

        def split(block: Block) -> tuple[dict[str, Cells], Block]:
            table, block = self._first_reading(block, as_floats, as_text)
            if any(cell.strip() for j in surplus for cell in table[j].dictionary.to_pylist()):
                raise self._explained(block, "a row has more cells than the header")
            return {name: Cells(table[j], self, block, j) for name, j in places.items()}, block

        with contextlib.closing(self._blocks()) as blocks:
            yield from mapped(split, blocks)

    def has_rows(self) -> bool:
        with contextlib.closing(self._blocks()) as blocks:
            return any(self.last_row(block) for block in blocks)

    def lines(self, block: Block) -> Lines:
        """Return a block's lines for an error message. To number them, the file is read again."""
        n_before = self._header.n_lines
        with contextlib.closing(self._blocks()) as blocks:
            for rows, *_ in itertools.islice(blocks, block.number):
                n_before += rows.count(b"\n") + rows.count(b"\r") - rows.count(b"\r\n")
        return Lines(self.path, self._header, block.rows, n_before)

    def last_row(self, block: Block) -> list[str]:
        """Return the cells of a block's last line that is not blank."""
        sep = self._header.sep
        rows = block.rows.rstrip(f"\r\n {sep}".encode())
        line = rows[line_start(rows, len(rows)) :].decode(errors="replace")
        return next(records([line], sep), ([], 0))[0]

    def _first_reading(
        self, block: Block, *choices: Mapping[int, pa.DataType]
    ) -> tuple[dict[int, pa.Array], Block]:
        """Parse a block in the first types that suit it, if need be without its spare spaces."""
        for tidies in (False, True):
            rows = without_spare_spaces(block.rows, self._header.sep) if tidies else block.rows
            for types in choices:
                try:
                    return self.parsed(rows, types), block._replace(rows=rows)
                except pa.ArrowInvalid as error:
                    account = str(error)
        raise self._explained(block, account)

    def parsed(
        self, rows: bytes, types: Mapping[int, pa.DataType], **nulls: object
    ) -> dict[int, pa.Array]:
        names = list(map(str, range(len(self.names))))
        table = pyarrow.csv.read_csv(
            pa.BufferReader(rows),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(rows) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._header.sep,
                newlines_in_values=True,
                ignore_empty_lines=len(names) > 1,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={names[j]: dtype for j, dtype in types.items()},
                include_columns=[names[j] for j in types],
                decimal_point=self._options.decimal,
                **(nulls or {"null_values": self._options.gaps}),
            ),
        )
        return {
            j: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            for j, column in zip(types, table.columns, strict=True)
        }

    def _blocks(self) -> Generator[Block, None, None]:
        size, number, rest = os.path.getsize(self.path), 0, b""
        n_bytes = min(max(_BLOCK_BYTES, _BYTES_A_COLUMN * len(self.names)), _MOST_BLOCK_BYTES)
        with self._opened() as (read, tell):
            read(self._start)
            while data := rest + (more := read(n_bytes)):
                if self._header.sep == " ":
                    data = data.replace(b"\t", b" ")
                rows, rest = whole_rows(data, self._header.sep, is_last=not more)
                if rows:
                    yield Block(rows, number, tell() / size)
                    number += 1
                elif not more or len(rest) > _LONGEST_ROW:
                    raise self.lines(Block(rest, number, 1)).broken_quote()

    def _head(self) -> str:
        with self._opened() as (read, _):
            data = read(_HEAD_BYTES)
            if len(data) == _HEAD_BYTES:  # and so the last line may be cut short
                data = data[: line_start(data, len(data))]
                if not data:
                    raise ValueError(
                        f"The first line of {self.path!r} is over {_HEAD_BYTES:,} bytes long. If "
                        "that is its header, save it as Parquet."
                    )
            return data.decode()

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[Callable[[int], bytes], Callable[[], int]]]:
        """Give a function that reads so many bytes of the text as UTF-8, and the file's `tell`."""
        encoding = self._options.encoding
        try:
            with unpacked(self.path) as (contents, tell):
                if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
                    contents = pa.transcoding_input_stream(
                        pa.PythonFile(contents, "r"), encoding, "utf-8"
                    )
                yield contents.read, tell
        except UnicodeError:
            raise self._undecodable() from None

    def _undecodable(self) -> ValueError:
        return ValueError(
            f"{self.path!r} is not {self._options.encoding} text. If it is a CSV or TSV file, pass "
            "its `encoding=`, such as 'cp1252' or 'utf-16'. If not, save it as one, or as Parquet."
        )

    def _explained(self, block: Block, account: str) -> ValueError:
        """Return the error for a block that Arrow gives this account of."""
        if "invalid UTF8" in account:
            return self._undecodable()
        lines = self.lines(block)
        vague = ValueError(
            f"Cannot read {self.path!r}: {account[:200]!r}. Mend or remove that row."
        )
        return lines.second_table() or lines.wrong_width() or vague


class Cells(NamedTuple):
    """One column of a block."""

    values: pa.Array  # floats, or a dictionary of text as it is written
    file: DelimitedFile
    block: Block
    position: int

    @property
    def path(self) -> str:
        return self.file.path

    def may_quote(self, text: str) -> bool:
        """Return whether `text` stands in quotes anywhere in this block, or as the file starts."""
        quoted = '"{}"'.format(text.replace('"', '""')).encode()
        # A search for text that ends in a quote is slow among many quotes, so it comes last.
        steps = (b'"', quoted[:-1], quoted)
        places = (self.file.first_lines, self.block.rows)
        return any(all(step in rows for step in steps) for rows in places)

    def without_bare(self, spellings: Sequence[str]) -> pa.Array:
        """Return the text with null for any of `spellings` that is not in quotes."""
        nulls = {"strings_can_be_null": True, "quoted_strings_can_be_null": False}
        types = {self.position: _TEXT}
        return self.file.parsed(self.block.rows, types, null_values=spellings, **nulls)[
            self.position
        ]
