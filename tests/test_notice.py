"""The line that a terminal gets during a long compilation."""

import io
import itertools
import sys
from types import SimpleNamespace

import pytest

from fastols._jit import cache, notice
from fastols._jit.decorator import kernel


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def compile_kernels(monkeypatch):
    """Return a function that compiles some kernels, each of which seems to take 0.6 s."""
    clock = itertools.count(0, 0.6)
    monkeypatch.setattr(notice, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    monkeypatch.setattr(notice, "_spent", 0.0)
    monkeypatch.setattr(notice, "_is_due", True)
    monkeypatch.setattr(cache, "save", lambda name, code: None)

    def run(count, stderr):
        monkeypatch.setattr(sys, "stderr", stderr)
        for _ in range(count):

            def double(x: int) -> int:
                return 2 * x

            assert kernel(double, str(next(variants)))(21) == 42
        return stderr

    return run


variants = itertools.count()


def test_a_terminal_is_told_once_and_only_of_a_long_compilation(compile_kernels):
    assert compile_kernels(2, Terminal()).getvalue() == ""
    (line,) = compile_kernels(3, Terminal()).getvalue().splitlines()
    assert line.startswith("fastols: compiling kernels")
    assert line.endswith("Later runs will reuse them.")


def test_it_says_when_nothing_can_be_kept(compile_kernels, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: None)
    assert "set NUMBA_CACHE_DIR" in compile_kernels(3, Terminal()).getvalue()


def test_a_pipe_or_a_file_is_told_nothing(compile_kernels, capsys):
    assert compile_kernels(4, io.StringIO()).getvalue() == ""
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("is_missing", [False, True])
def test_a_closed_or_missing_stderr_is_no_error(compile_kernels, capsys, is_missing):
    (closed := Terminal()).close()
    compile_kernels(3, None if is_missing else closed)
    assert capsys.readouterr().out == ""
