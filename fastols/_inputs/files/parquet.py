"""Parquet files, whose columns keep their own types."""

import contextlib
import re
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from .cells import without_na
from .engine import Batches, Engine, ScanError, table_function
from .names import bracketed, positions
from .options import FileOptions

_CELLS_IN_FLIGHT = 32_000_000  # each thread decodes a whole row group: 256 MB of numbers in all


class ParquetFiles:
    def __init__(self, paths: Sequence[str], required: Sequence[str], options: FileOptions) -> None:
        self.files = [_ParquetFile(path, required) for path in paths]
        self._options = options

    def scans(
        self,
        engine: Engine,
        names: Sequence[str],
        numbers: Collection[str],
        labels: Collection[str],
        verbatim: Sequence[str],
    ) -> list[Batches]:
        """Return each file's batches, in types that hold the columns of every file."""
        columns = list(dict.fromkeys([*names, *verbatim]))
        schema = self.files[0].schema(columns)
        for file in self.files[1:]:
            schemas = [schema, file.schema(columns)]
            try:
                schema = pa.unify_schemas(schemas, promote_options="permissive")
            except pa.ArrowException as error:
                raise ValueError(
                    f"{file.path!r} differs from the files before it. {error}. Save the column "
                    "with one type in all."
                ) from None
        return [self._chosen(file.scan(engine, schema), names, verbatim) for file in self.files]

    def _chosen(self, batches: Batches, names: Sequence[str], verbatim: Sequence[str]) -> Batches:
        with contextlib.closing(batches):
            for batch in batches:
                arrays = [without_na(batch[name], self._options) for name in names]
                yield pa.record_batch(
                    [*arrays, *(batch[name] for name in verbatim)],
                    [*names, *map(bracketed, verbatim)],
                )


class _ParquetFile:
    def __init__(self, path: str, required: Sequence[str]) -> None:
        self.path = path
        with open(path, "rb") as file:
            try:
                footer = pq.ParquetFile(file)
            except (pa.ArrowException, OSError) as error:
                raise self._unreadable(error) from None
        schema, metadata = footer.schema_arrow, footer.metadata
        # pandas stores an index that has no name under one like this.
        self.names = [re.sub(r"^__index_level_\d+__$", "", name) for name in schema.names]
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        self._group_rows = max([1, *(group.num_rows for group in groups)])
        self._types = [_plain(dtype) for dtype in schema.types]
        positions(path, self.names, required)

    def schema(self, columns: Sequence[str]) -> pa.Schema:
        """Return the columns' types in this file."""
        found = positions(self.path, self.names, columns)
        return pa.schema([(self.names[j], self._types[j]) for j in found])

    def scan(self, engine: Engine, schema: pa.Schema) -> Batches:
        """Yield every row with the columns and types of `schema`, or raise if that would round."""
        picked = ", ".join(
            f"#{j + 1}::DOUBLE" if self._types[j] == pa.float64() else f"#{j + 1}"
            for j in positions(self.path, self.names, schema.names)
        )
        query = f"SELECT {picked} FROM {table_function('read_parquet', self.path)}"
        own = self.schema(schema.names)
        most_threads = max(2, _CELLS_IN_FLIGHT // (self._group_rows * len(schema)))
        try:
            with contextlib.closing(engine.scan(query, most_threads)) as batches:
                for batch in batches:
                    arrays = list(map(self._cast, batch.columns, own, schema))
                    yield pa.record_batch(arrays, schema=schema)
        except ScanError as error:
            raise self._unreadable(error) from None

    def _cast(self, values: pa.Array, own: pa.Field, shared: pa.Field) -> pa.Array:
        try:
            return values.cast(own.type).cast(shared.type)  # DuckDB gives a duration no unit
        except pa.ArrowException as error:
            raise ValueError(
                f"Column {own.name!r} of {self.path!r} holds {own.type}, which does not fit the "
                f"{shared.type} of the files together: {error}. Save it with one type in all."
            ) from None

    def _unreadable(self, error: Exception) -> ValueError:
        return ValueError(f"Cannot read {self.path!r} as Parquet: {str(error).splitlines()[0]}")


def _plain(dtype: pa.DataType) -> pa.DataType:
    """Return the type in which a stored column is handed on."""
    if isinstance(dtype, pa.DictionaryType):
        return _plain(dtype.value_type)
    if isinstance(dtype, pa.BaseExtensionType) and pa.types.is_primitive(dtype.storage_type):
        return dtype.storage_type
    if dtype in (pa.large_string(), pa.string_view(), pa.uuid()):
        return pa.string()
    return pa.float64() if pa.types.is_decimal(dtype) else dtype
