"""Write a file in one step."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a file that replaces the one at `path` in one step, so a crash leaves the old whole."""
    target = Path(path).resolve()  # write through a link, rather than over it
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {os.fspath(path)!r}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {os.fspath(path)!r}: it is a folder or a device.")
    draft = target.with_name(f".fastols-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
        _sync(target.parent)
    finally:
        draft.unlink(missing_ok=True)


def _sync(folder: Path) -> None:
    """Put a folder's list of names on the disk, or a power cut could undo a rename in it."""
    # Windows and some network file systems cannot. The file is in place by now, so an error would
    # tell the caller of a failure that has not happened.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
