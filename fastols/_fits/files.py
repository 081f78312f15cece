"""The file that `Moments.save` writes: a NumPy .npz archive. See docs/file-format.md."""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np

from .._results.state import State, check_version

_T = TypeVar("_T")
_FORMAT = "fastols.Moments"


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
    finally:
        draft.unlink(missing_ok=True)


def write(state: State, path: str | os.PathLike[str]) -> None:
    header = {"format": _FORMAT, **state}
    arrays = header.pop("arrays")
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read(path: str | os.PathLike[str], build: Callable[[State], _T]) -> _T:
    """Return what `build` makes of the state in a file. Nothing in the file is ever run."""
    refusal = f"Cannot load {os.fspath(path)!r}"
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                if header["format"] != _FORMAT:
                    raise KeyError(_FORMAT)
                state = {**header, "arrays": {name: archive[name] for name in archive}}
        except Exception as error:  # each layer of the archive has its own kinds
            raise ValueError(
                f"{refusal}: it is cut short or damaged, or `Moments.save` did not write it."
            ) from error
    try:
        check_version(state.get("version"))
        return build(state)
    except ValueError as error:
        raise ValueError(f"{refusal}: {str(error).rstrip('.')}.") from None
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"{refusal}: a part of it is missing or damaged ({error}).") from None
