"""The ``fastols`` command. Each subcommand's module has a `run`, and is imported only if used."""

import errno
import importlib
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .arguments import build_parser

_MISTAKE, _INTERRUPTED, _BROKEN_PIPE = 2, 130, 141

# How the library's messages name an option, such as `na='?'`, `sep=` or missing="drop".
_OPTION = re.compile(
    r"(?<![^ (])`?(sep|decimal|encoding|na|missing|cov|unseen|window|halflife)"
    r"=('[^']*'|\"[^\"]*\"|[\d.]*(?=`))`?"
)
_SWITCHES = {"`again=True`": "--again", "`keep_default_na=False`": "--no-default-na"}
_BARE_OPTIONS = {"cov", "cluster", "lags", "times", "ridge", "window", "halflife"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    options = vars(build_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say(
                f"warning: {_with_flags(str(message), options)}"
            )
            code = importlib.import_module(f".{command}_command", __name__).run(**options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except ModuleNotFoundError as error:
        _say(f'error: this needs {error.name}: pip install "fastols[data]"')
        return _MISTAKE
    except (ImportError, MemoryError, OSError, TypeError, ValueError) as error:
        if _is_closed_pipe(error):  # as from `| head`
            discard_output()
            return _BROKEN_PIPE
        _say(f"error: {_with_flags(str(error), options)}")
        return _MISTAKE
    return int(code or 0)


def discard_output() -> None:
    """Give up on stdout, which Python would otherwise try to flush again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _is_closed_pipe(error: Exception) -> bool:
    if os.name == "nt" and isinstance(error, OSError) and not error.filename:
        return error.errno in (errno.EINVAL, errno.EPIPE)
    return isinstance(error, BrokenPipeError)


def _with_flags(message: str, options: dict[str, Any]) -> str:
    """Return a message with each of the library's options spelt as the command's flag."""
    # Messages name a term as they do an option, and a column may well be called `cluster`.
    terms = re.findall(r"\w+", options.get("formula") or options.get("named_formula") or "")
    bare = {f"`{name}`": f"--{name}" for name in _BARE_OPTIONS & options.keys() - {*terms}}
    for option, flag in (_SWITCHES | bare).items():
        message = message.replace(option, flag)
    return _OPTION.sub(lambda found: f"--{found[1]} {found[2]}".strip(), message)


def _say(message: str) -> None:
    print("fastols:", *message.splitlines(), file=sys.stderr)
