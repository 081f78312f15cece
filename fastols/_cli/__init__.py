"""The ``fastols`` command."""

import argparse
import importlib
from collections.abc import Sequence

from .. import __version__

_COMMANDS = {
    "demo": "fit a real data set, then time a large fit beside scikit-learn",
    "warmup": "compile every kernel into the disk cache, as for a container image",
}
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    parser = argparse.ArgumentParser(prog="fastols", description="Fast and accurate least squares.")
    parser.add_argument("--version", action="version", version=f"fastols {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in _COMMANDS.items():
        commands.add_parser(name, help=purpose, description=purpose)
    command = parser.parse_args(arguments).command
    try:
        return int(importlib.import_module(f".{command}", __name__).run())
    except KeyboardInterrupt:
        return _INTERRUPTED
