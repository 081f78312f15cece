"""From a path or a glob to the local files that it names."""

import glob
import os
import re

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")


def find_files(path: str | os.PathLike[str]) -> list[str]:
    """Return at least one file, sorted by name. A file's own name wins over a glob."""
    pattern = os.path.expanduser(path)
    if os.path.isfile(pattern):
        return [pattern]
    if re.match(r"[A-Za-z][\w+.-]+:/", pattern):  # a `Path` keeps only one of the slashes
        raise ValueError(f"{pattern!r} is a URL, but only local files are read. Download it first.")
    if os.path.isdir(pattern):
        raise ValueError(
            f"{pattern!r} is a folder. Name the files in it with a glob, such as "
            f"{os.path.join(pattern, '*.csv')!r}."
        )
    if os.path.exists(pattern):
        raise ValueError(f"{pattern!r} is a pipe or a device. Save what it gives to a file first.")
    if files := sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True))):
        return files
    raise FileNotFoundError(f"No file matches {pattern!r}.")
