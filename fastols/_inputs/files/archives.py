"""The bytes of a text file, which its name may say are compressed."""

import bz2
import contextlib
import gzip
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from ..wording import listed


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    # Finder adds hidden files of its own.
    names = [name for name in archive.namelist() if os.path.basename(name)[:1] not in ("", ".")]
    if len(names) != 1:
        raise ValueError(
            f"{file.name!r} must hold one file, but holds {listed(names) or 'none'}. Unpack it."
        )
    return archive.open(names[0])


UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}
# A zip file that needs a password or an unknown method gives a RuntimeError.
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


@contextlib.contextmanager
def unpacked(path: str) -> Iterator[tuple[IO[bytes], Callable[[], int]]]:
    """Give the contents, and a function for how many bytes of the file they have used so far."""
    stem, suffix = os.path.splitext(path.lower())
    if ".tar" in (suffix, os.path.splitext(stem)[1]) or suffix == ".tgz":
        raise ValueError(f"{path!r} is a tar archive. Unpack it.")
    if suffix in UNPACKERS and stem.endswith(".dta"):
        raise ValueError(f"{path!r} is a compressed Stata file. Unpack it.")
    with open(path, "rb") as file:
        if suffix not in UNPACKERS:
            yield file, file.tell
            return
        try:
            with UNPACKERS[suffix](file) as contents:
                yield contents, file.tell
        except _DAMAGE as error:
            raise ValueError(
                f"Cannot unpack {path!r}: {str(error).rstrip('.')}. If it is damaged or cut short, "
                "fetch it again."
            ) from None
