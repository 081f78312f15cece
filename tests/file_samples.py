"""Small files, and ways to read them."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastols._inputs.files import FileOptions, Files
from fastols._inputs.readings import Reading


def zipped(content, *others):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("folder/data.csv", *others):
            archive.writestr(name, content)
    return buffer.getvalue()


PACKERS = {
    ".gz": lambda content: gzip.compress(content, 1),
    ".bz2": lambda content: bz2.compress(content, 1),
    ".xz": lambda content: lzma.compress(content, preset=0),
    ".zip": zipped,
}


def save(content, name="data.csv"):
    content = content.encode() if isinstance(content, str) else content
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(PACKERS.get(Path(name).suffix, bytes)(content))
    return name


def save_parquet(name="data.parquet", **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), name)
    return name


def readings(columns, numbers=(), labels=(), levels=()):
    uses = dict.fromkeys(labels, "labels") | dict.fromkeys(numbers, "numbers")
    return {
        name: Reading(name, {uses.get(name, "either")}, dict(levels).get(name, ()))
        for name in columns
    }


def table(path, columns=("y", "x", "town"), *, numbers=(), labels=(), levels=(), **options):
    files = Files(path, columns, FileOptions(**options))
    return pa.Table.from_batches(files.batches(readings(columns, numbers, labels, levels)))


def read(*args, **kwargs):
    return table(*args, **kwargs).to_pydict()


def column(*cells, **kwargs):
    """Read cells as the column x of a file."""
    path = save("y;x\n" + "".join(f"1;{cell}\n" for cell in cells))
    return read(path, ["x"], **kwargs)["x"]


def refusal(function, *args, **kwargs):
    with pytest.raises(ValueError, match=r"\A[^\n]+\Z") as caught:
        function(*args, **kwargs)
    return str(caught.value)
