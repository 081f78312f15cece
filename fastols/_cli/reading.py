"""Files as the commands read them."""

import contextlib
import os
from collections.abc import Iterator

from tqdm import tqdm

from .._inputs.batches import WatchedPath

_PATIENCE = 1.0  # seconds before a bar is worth showing


@contextlib.contextmanager
def watched(path: str) -> Iterator[WatchedPath]:
    """Give a path whose long reads show a progress bar, if stderr is a terminal."""
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    name = ascii(os.path.basename(path))
    with tqdm(
        desc=name, total=1.0, bar_format=layout, delay=_PATIENCE, disable=None, leave=False
    ) as bar:
        yield WatchedPath(path, None if bar.disable else lambda done: bar.update(done - bar.n))
