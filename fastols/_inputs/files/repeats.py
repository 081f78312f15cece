"""Files known by their contents, so that a model can take each of them once."""

import hashlib
import itertools
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from .archives import unpacked
from .delimited import DelimitedFile
from .options import FileOptions
from .paths import Listing, find_files

_CHUNK_BYTES = 2**20

Fingerprint = tuple[int, str]  # the size of a file's contents, and their SHA-256


class NewFiles(NamedTuple):
    listing: Listing
    fingerprints: dict[str, Fingerprint]  # by path, as are
    stamps: dict[str, tuple[int, int]]  # their sizes and times from before they were hashed

    def require_unchanged(self) -> None:
        for path in self.listing.paths:
            if _stamp(path) != self.stamps[path]:
                raise ValueError(
                    f"{path!r} changed while it was read. Add it once it has been written in full."
                )

    def with_rows(self, required: Sequence[str], options: FileOptions) -> list[Fingerprint]:
        """Return the fingerprints, but none of a header alone: any later file starts with that."""
        return [
            fingerprint
            for path, fingerprint in self.fingerprints.items()
            if self.listing.format != "text" or DelimitedFile(path, required, options).has_rows()
        ]


def sift(
    source: str | os.PathLike[str], known: Collection[Fingerprint]
) -> tuple[NewFiles | None, dict[str, Fingerprint]]:
    """Return the files that are new, if there are any, and those that are `known`, by path."""
    listing, seen = find_files(source), set(known)
    stamps = {path: _stamp(path) for path in listing.paths}
    sizes = sorted({size for size, _ in seen}) if listing.format == "text" else []
    new, repeated = {}, {}
    for path in listing.paths:
        *starts, whole = _fingerprints(path, _partition(listing, path), sizes)
        if whole in seen:
            repeated[path] = whole
        elif seen.intersection(starts):
            raise ValueError(
                f"{path!r} starts with the whole of a file that was already added, whose rows "
                "would count twice. Put the new rows in a file of their own, or pass `again=True`."
            )
        else:
            new[path] = whole
    listing = replace(listing, paths=tuple(new), skipped=tuple(repeated))
    return NewFiles(listing, new, stamps) if new else None, repeated


def _partition(listing: Listing, path: str) -> str:
    """Return a file's folders such as year=2024, the same by whatever path it was named."""
    parts = PurePath(os.path.abspath(path)).parts[:-1]
    folders = reversed(parts if listing.format == "Parquet" else ())
    return "/".join(itertools.takewhile(lambda folder: "=" in folder, folders))


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _fingerprints(path: str, partition: str, sizes: list[int]) -> list[Fingerprint]:
    """Return the fingerprint of a file's start for each of `sizes`, and then that of the whole."""
    # Files in two partitions hold different rows, even if their bytes are the same.
    digest, size, found = hashlib.sha256(os.fsencode(partition)), 0, []
    with unpacked(path) as (contents, _):
        for stop in [*sizes, 2**63]:
            while size < stop and (chunk := contents.read(min(stop - size, _CHUNK_BYTES))):
                digest.update(chunk)
                size += len(chunk)
            found.append((size, digest.hexdigest()))
            if size < stop:
                break
    return found
