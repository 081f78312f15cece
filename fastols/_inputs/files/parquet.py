"""Parquet files, as `pandas.read_parquet` would give them but a batch at a time."""

import contextlib
import os
import re
import uuid
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from typing import Any

import pandas
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq

from ..._engine.threads import each, get_num_threads
from ..dates import ISO_DATE
from ..readings import Reading, sources
from .cells import without_na
from .names import positions
from .options import FileOptions
from .paths import Listing
from .pipeline import Scan, batch_rows, resized

_BUFFER_BYTES = 2**16  # without one, a column's whole row group would be read at once
_SAMPLE_ROWS = 4096
_FEW_CELLS = 100_000  # which are not worth a second thread
# The last four are for damage to what pandas noted in a file.
_DAMAGE = (pa.ArrowException, OSError, AttributeError, KeyError, TypeError, ValueError)


class ParquetFiles:
    def __init__(self, listing: Listing, required: Sequence[str], options: FileOptions) -> None:
        self._files = [_ParquetFile(path) for path in listing.paths]
        self._listing, self._options = listing, options
        if any(
            folder.partition("=")[0] not in file.names  # Polars writes it in the files too
            for file in self._files
            for folder in listing.partition(file.path)
        ):
            _add_partitions(self._files, listing)
        self._require(required)
        # As in pandas, a folder has its first file's columns. An index counts once it is named.
        shown = self._files[: 1 if listing.is_folder else None]
        self.names = [name for file in shown for name in file.names if name not in file.index]
        self.names += required

    def _require(self, columns: Sequence[str]) -> None:
        """Raise for a column that a file lacks, unless another file of the same folder has it."""
        somewhere = {name for file in self._files for name in file.names if self._listing.is_folder}
        for file in self._files:
            positions(file.path, [*file.names, *somewhere.difference(file.names)], columns)

    def scans(self, readings: Mapping[str, Reading]) -> list[Scan]:
        """Return each file's rows, in types that hold the columns of every file."""
        self._require(columns := sources(readings))
        schema = pa.schema([])
        for file in self._files:
            schemas = [schema, file.schema(columns)]
            try:
                schema = pa.unify_schemas(schemas, promote_options="permissive")
            except pa.ArrowException as error:
                raise ValueError(
                    f"{file.path!r} differs from the files before it. {error}. Save the column "
                    "with one type in all."
                ) from None
        categories = {name for file in self._files for name in file.categories}
        coded = categories & {own.name for own in readings.values() if not own.is_numeric}

        def typer(own: Reading) -> Callable[[pa.Array], pa.Array]:
            if own.is_verbatim:
                return lambda values: values
            field, is_ordered = schema.field(own.name), own.name in coded and not own.is_numeric
            # A formula reads dates as a trend, but a dictionary of them as categories.
            may_be_dates = not (own.is_label or own.levels or is_ordered)
            is_text = field.type == pa.string() and not (may_be_dates and self._has_dates(field))
            respelt = self._spelt_as_known(own) if is_ordered and own.levels else None

            def typed(values: pa.Array) -> pa.Array:
                values = respelt.take(values.indices) if respelt else values
                if is_ordered or is_text:
                    return _as_category(values, is_ordered, self._options)
                if pa.types.is_dictionary(values.type):
                    values = values.dictionary_decode()
                if pa.types.is_decimal(values.type) and not own.is_label:
                    values = _as_floats(values)
                return without_na(values, self._options)

            return typed

        typers = {title: (typer(own), own.name) for title, own in readings.items()}

        def scan(file: _ParquetFile) -> Scan:
            with contextlib.closing(file.scan(schema, coded, batch_rows(len(schema)))) as batches:
                for batch, done in batches:
                    arrays = {title: typed(batch[name]) for title, (typed, name) in typers.items()}
                    yield pa.table(arrays), done

        return list(map(scan, self._files))

    def _spelt_as_known(self, own: Reading) -> pa.Array | None:
        """Return a partition's levels as a model spells them. 007 is 7 while all are numbers."""
        if not all(own.name in file.partition for file in self._files):
            return None
        known = {int(level): level for level in sorted(own.levels) if level.isdecimal()}
        found = list(map(str, self._files[0].partition[own.name].dictionary.to_pylist()))
        names = [
            known.get(int(n), n) if n.isdecimal() and n not in own.levels else n for n in found
        ]
        return None if names == found else pa.array(names).dictionary_encode()

    def _has_dates(self, text: pa.Field) -> bool:
        """Return whether a column's first value starts as an ISO date does."""
        for file in self._files:
            with contextlib.closing(file.scan(pa.schema([text]), (), _SAMPLE_ROWS)) as batches:
                for batch, _ in batches:
                    if values := without_na(
                        batch[text.name].dictionary_decode(), self._options
                    ).drop_null():
                        return re.match(ISO_DATE, values[0].as_py()) is not None
        return False


class _ParquetFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self.partition: dict[str, pa.DictionaryArray] = {}  # of one row each
        with self._opened() as source:
            schema = pq.ParquetFile(source).schema_arrow
            saved = schema.pandas_metadata or {}
            self.index = [name for name in saved.get("index_columns", ()) if isinstance(name, str)]
            dtypes = {
                column["field_name"]: column["numpy_type"]
                for column in saved.get("columns", ())
                if "field_name" in column
            }
            self._labelled = {
                name: pandas.api.types.pandas_dtype(dtype)
                for name, dtype in dtypes.items()
                if str(dtype).startswith(("period[", "interval["))
            }
        # pandas stores an index that has no name under one like this.
        self.names = [re.sub(r"^__index_level_\d+__$", "", name) for name in schema.names]
        self._types = dict(zip(self.names, schema.types, strict=True))
        self.categories = [field.name for field in schema if pa.types.is_dictionary(field.type)]

    def add_partition(self, name: str, level: pa.DictionaryArray) -> None:
        if name not in self.names:
            self.partition[name], self._types[name] = level, level.type
            self.names.append(name)
            self.categories.append(name)

    def schema(self, columns: Sequence[str]) -> pa.Schema:
        """Return the types of the columns' values in this file."""
        return pa.schema({name: self._value_type(name) for name in columns})

    def _value_type(self, name: str) -> pa.DataType:
        dtype = self._types.get(name, pa.null())
        if pa.types.is_dictionary(dtype):
            dtype = dtype.value_type
        if name in self._labelled or dtype in (pa.large_string(), pa.string_view(), pa.uuid()):
            return pa.string()
        return dtype.storage_type if isinstance(dtype, pa.BaseExtensionType) else dtype

    def scan(
        self, schema: pa.Schema, coded: Collection[str], n_rows: int
    ) -> Generator[tuple[dict[str, pa.Array], float], None, None]:
        """Yield every row in the types of `schema`, of which text and `coded` are dictionaries."""
        inside = self._types.keys() - self.partition
        stored = [name for name in schema.names if name in inside]
        text = [name for name in stored if self._types[name] in (pa.string(), pa.large_string())]
        with self._opened() as source:
            footer = pq.read_metadata(source)

            def decoded(names: Sequence[str]) -> Iterator[pa.Table]:
                file = pq.ParquetFile(
                    source,
                    metadata=footer,
                    read_dictionary=text,
                    buffer_size=_BUFFER_BYTES,
                    pre_buffer=False,
                    page_checksum_verification=True,
                )
                batches = file.iter_batches(n_rows, columns=names, use_threads=False)
                return resized((pa.table(batch.select(names)) for batch in batches), n_rows)

            # Threads share out the columns, since a file may be one row group of any size.
            is_small = footer.num_rows * len(stored) < _FEW_CELLS
            n_shares = min(len(stored), 1 if is_small else 4 * get_num_threads())
            shares = [decoded(stored[k::n_shares]) for k in range(n_shares)]
            for start in range(0, footer.num_rows, n_rows):
                length, columns = min(n_rows, footer.num_rows - start), _next_columns(shares)
                for name, level in self.partition.items():
                    columns[name] = level.take(pa.repeat(0, length))
                for field in schema:
                    values = columns[field.name] if field.name in columns else pa.nulls(length)
                    columns[field.name] = self._cast(values, field, field.name in coded)
                yield columns, (start + length) / footer.num_rows

    def _cast(self, values: pa.Array, shared: pa.Field, is_coded: bool) -> pa.Array:
        if dtype := self._labelled.get(shared.name):
            values = _named(dtype.__from_arrow__(values), str)
        elif values.type == pa.uuid():
            values = _named(values.storage.to_pandas(), lambda key: str(uuid.UUID(bytes=key)))
        elif isinstance(values.type, pa.BaseExtensionType):
            values = values.storage
        try:
            if not (is_coded or pa.types.is_string(shared.type)):
                return values if values.type == shared.type else values.cast(shared.type)
            if not pa.types.is_dictionary(values.type):
                values = values.cast(shared.type).dictionary_encode()
            return pa.DictionaryArray.from_arrays(
                values.indices.cast(pa.int32()), values.dictionary.cast(shared.type)
            )
        except pa.ArrowException as error:
            raise _MisfitError(
                f"Column {shared.name!r} of {self.path!r} holds {values.type}, which does not fit "
                f"the {shared.type} of the files together: {error}. Save it with one type in all."
            ) from None

    @contextlib.contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        with pa.OSFile(self.path) as source:
            try:
                yield source
            except _MisfitError as error:
                raise ValueError(*error.args) from None
            except _DAMAGE as error:
                cause = str(error).partition("\n")[0][:200]
                raise ValueError(f"Cannot read {self.path!r} as Parquet: {cause!r}.") from None


class _MisfitError(Exception):
    """A message that is not to be reported as damage."""


def _next_columns(shares: Sequence[Iterator[pa.Table]]) -> dict[str, pa.Array]:
    columns: dict[str, pa.Array] = {}

    def decode(share: Iterator[pa.Table]) -> None:
        if (table := next(share, None)) is None:
            raise OSError("it has fewer rows than its footer says")
        batch = table.combine_chunks().to_batches()[0]
        columns.update(zip(batch.column_names, batch.columns, strict=True))

    each(decode, shares)
    return columns


def _add_partitions(files: Sequence[_ParquetFile], listing: Listing) -> None:
    """Give the files the columns that folders such as year=2024 stand for."""
    root, paths = listing.root, sorted([*listing.paths, *listing.skipped])
    try:
        dataset = pyarrow.dataset.dataset(
            list(map(os.path.abspath, paths)),
            format="parquet",
            partitioning=pyarrow.dataset.HivePartitioning.discover(infer_dictionary=True),
            partition_base_dir=os.path.abspath(root),
        )
    except pa.ArrowException as error:
        raise ValueError(f"Cannot read the folders in {root!r} as columns: {error}.") from None
    partitioning = dataset.partitioning
    fragments = dict(zip(paths, dataset.get_fragments(), strict=True))
    for file in files:
        keys = pyarrow.dataset.get_partition_keys(fragments[file.path].partition_expression)
        for name, levels in zip(partitioning.schema.names, partitioning.dictionaries, strict=True):
            code = pc.index_in(pa.array([keys.get(name)], levels.type), levels)
            file.add_partition(name, pa.DictionaryArray.from_arrays(code, levels))


def _named(values: Any, name: Callable[[Any], str]) -> pa.Array:
    codes, distinct = values.factorize()
    names = pa.array(list(map(name, distinct)), pa.string())
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), names)


def _as_floats(decimals: pa.Array) -> pa.Array:
    """Return decimals as floats. Unlike Arrow's cast, a division makes 0.30 exactly 0.3."""
    digits, scale = decimals.type.precision, decimals.type.scale
    wide = pa.decimal128 if digits <= 38 else pa.decimal256
    whole = decimals.cast(wide(digits, scale)).view(wide(digits))
    return pc.divide(whole.cast(pa.float64()), 10.0**scale)


def _as_category(values: pa.Array, is_ordered: bool, options: FileOptions) -> pa.Array:
    """Return a dictionary without the levels that the user calls missing."""
    codes, levels = values.indices, without_na(values.dictionary, options)
    if levels.null_count:
        kept = levels.dictionary_encode()
        codes, levels = kept.indices.take(codes), kept.dictionary
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=is_ordered, safe=False)
