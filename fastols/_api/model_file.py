"""The file that `Moments.save` writes: a NumPy .npz archive. See docs/file-format.md."""

import json
import os
from collections.abc import Callable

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
        restore(state)
    except ValueError as error:
        raise ValueError(f"{refusal}: {str(error).rstrip('.')}.") from None
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"{refusal}: a part of it is missing or damaged ({error}).") from None
