"""From a path, a folder or a glob to the local files that it names."""

import glob
import itertools
import os
import re
from dataclasses import dataclass
from pathlib import PurePath

import pyarrow as pa
import pyarrow.dataset

_FORMATS = {".parquet": "Parquet", ".parq": "Parquet", ".pq": "Parquet", ".dta": "Stata"}
_MARKER = re.compile(r"_[^.]*")  # such as the _SUCCESS that Spark leaves beside its files


@dataclass(frozen=True)
class Listing:
    """One file or more, in the order that they are read. It serves wherever a path does."""

    name: str  # as the user gave it
    paths: tuple[str, ...]
    format: str  # as `format_of` names it
    root: str  # below which a folder such as year=2024 gives its files a column
    is_folder: bool = False
    skipped: tuple[str, ...] = ()  # files that are not read, but whose folders share in the types

    def __fspath__(self) -> str:
        return self.name

    def partition(self, path: str) -> list[str]:
        """Return the folders of one of the files that give it a column."""
        folders = PurePath(os.path.relpath(path, self.root or ".")).parts[:-1]
        return [folder for folder in folders if "=" in folder and self.format == "Parquet"]


def format_of(path: str) -> str:
    return _FORMATS.get(os.path.splitext(path)[1].lower(), "text")


def find_files(path: str | os.PathLike[str]) -> Listing:
    """Return at least one file, sorted by name. A file's or folder's own name wins over a glob."""
    if isinstance(path, Listing):
        return path
    name = os.path.expanduser(path)
    if os.path.isfile(name):
        return Listing(name, (name,), format_of(name), os.path.dirname(name))
    if re.match(r"[A-Za-z][\w+.-]+:/", name):  # a `Path` keeps only one of the slashes
        raise ValueError(f"{name!r} is a URL, but only local files are read. Download it first.")
    if os.path.isdir(name):
        return Listing(name, tuple(_in_folder(name)), "Parquet", name, is_folder=True)
    if os.path.exists(name):
        raise ValueError(f"{name!r} is a pipe or a device. Save what it gives to a file first.")
    return _matching(name)


def _in_folder(folder: str) -> list[str]:
    """Return the files of a Parquet dataset, which leaves out names that start with . or _."""
    if os.path.isdir(os.path.join(folder, "_delta_log")):
        raise ValueError(
            f"{folder!r} is a Delta table, whose files may hold rows that were since deleted. Read "
            "it with a library for those, and pass the frame."
        )
    root = os.path.abspath(folder)
    found = pyarrow.dataset.dataset(root, pa.schema([]), "parquet").files
    paths = [os.path.join(folder, os.path.relpath(path, root)) for path in sorted(found)]
    # Hive gives its files no suffix.
    others = [path for path in paths if os.path.splitext(path)[1] and format_of(path) != "Parquet"]
    if others or not paths:
        pattern = os.path.join(folder, "*.parquet" if len(others) < len(paths) else "*.csv")
        raise ValueError(
            f"{folder!r} is a folder, which must hold Parquet files alone, but it holds "
            f"{repr(others[0]) if others else 'none'}. Name the files with a glob, such as "
            f"{pattern!r}."
        )
    return paths


def _matching(pattern: str) -> Listing:
    formats: dict[str, str] = {}  # by path
    for path in glob.glob(pattern, recursive=True):
        name = PurePath(path).name
        is_dataset = format_of(name) == "Parquet" or "=" in name
        if os.path.isfile(path) and not _MARKER.fullmatch(name):
            formats.setdefault(os.path.normpath(path), format_of(path))
        elif os.path.isdir(path) and is_dataset and "**" not in pattern:
            formats |= dict.fromkeys(map(os.path.normpath, _in_folder(path)), "Parquet")
    if not formats:
        raise FileNotFoundError(f"No file matches {pattern!r}.")
    first = min(formats.values())
    if others := [path for path in formats if formats[path] != first]:
        raise ValueError(
            f"{pattern!r} matches both {first} and other files, such as {min(others)!r}. Narrow it "
            "to one format."
        )
    fixed = itertools.takewhile(lambda part: glob.escape(part) == part, PurePath(pattern).parts)
    return Listing(pattern, tuple(sorted(formats)), first, str(PurePath(*fixed)))
