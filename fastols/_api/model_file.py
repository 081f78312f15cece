"""The file that `Moments.save` writes: a NumPy .npz archive. See docs/file-format.md."""

import json
import os
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from .._results.state import State, check_version
from .atomic import replacing

_FORMAT = "fastols.Moments"


def write_state(state: State, path: str | os.PathLike[str]) -> None:
    header = {"format": _FORMAT, **state}
    arrays = header.pop("arrays")
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read_state(path: str | os.PathLike[str], restore: Callable[[State], None]) -> None:
    """Hand the state in a file to `restore`. Nothing in the file is ever run."""
    refusal = f"Cannot load {os.fspath(path)!r}"
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                _check_unpacked(archive.zip, os.fstat(file.fileno()).st_size)
                header = json.loads(archive["header"].tobytes())
                if header["format"] != _FORMAT:
                    raise KeyError(_FORMAT)
                arrays = {name: archive[name] for name in archive if name != "header"}
                state = {**header, "arrays": arrays}
        except Exception as error:  # each layer of the archive has its own kinds
            raise ValueError(
                f"{refusal}: it is cut short or damaged, or `Moments.save` did not write it."
            ) from error
    try:
        check_version(state.get("version"))
        restore(state)
    except ValueError as error:
        raise ValueError(f"{refusal}: {str(error).rstrip('.')}.") from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise ValueError(f"{refusal}: a part of it is missing or damaged ({error}).") from None


def _check_unpacked(archive: Any, size: int) -> None:
    """Raise unless the arrays lie side by side as they are, and so are no larger than the file."""
    members = archive.infolist()
    is_compressed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
    if is_compressed or sum(member.compress_size for member in members) > size:
        raise zipfile.BadZipFile("its arrays are compressed, or they overlap")
