"""The disk cache of kernels, tried on a copy of the package."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastols

# One small kernel keeps these tests quick. It calls into the SIMD layer, in another file.
PROBE = """
    from fastols._engine.memory import address
    from numba.core import event
    with event.install_recorder("numba:compile") as compiles:
        offset = address(array := np.zeros(3)) - array.ctypes.data
    print(offset, "compiled" if compiles.buffer else "loaded")
"""


@pytest.fixture
def package(tmp_path):
    return Path(
        shutil.copytree(
            fastols.__path__[0],
            tmp_path / "site" / "fastols",
            ignore=shutil.ignore_patterns("__pycache__", "shipped"),
        )
    )


@pytest.fixture
def run(python, package):
    return lambda script, **variables: python(
        script, **{"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": ""} | variables
    )


home_can_move = pytest.mark.skipif(sys.platform == "win32", reason="Windows reads no variable")


def homes(folder):
    return dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(folder))


def move_every_address(package):
    simd = package / "_jit" / "simd.py"
    line = "Value(builder().ptrtoint(pointer.llvm, INTEGER))"
    simd.write_text(simd.read_text(encoding="utf-8").replace(line, f"{line} + 5"), encoding="utf-8")


def test_an_edit_in_another_file_never_runs_stale_code(run, package):
    assert [run(PROBE), run(PROBE)] == ["0 compiled", "0 loaded"]
    move_every_address(package)
    assert run(PROBE) == "5 compiled"


@pytest.mark.parametrize("damage", ["cut short", "one bit flipped"])
def test_a_damaged_cache_is_rebuilt(run, package, damage):
    run(PROBE)
    (file,) = package.rglob("*.kernel")
    saved = bytearray(file.read_bytes())
    saved[len(saved) // 3] ^= 1
    file.write_bytes(saved[:40] if damage == "cut short" else saved)
    assert [run(PROBE), run(PROBE)] == ["0 compiled", "0 loaded"]


@home_can_move
def test_an_upgraded_zip_never_runs_stale_code(run, package, tmp_path):
    def run_zipped():
        archive = shutil.make_archive(tmp_path / "fastols", "zip", package.parent)
        return run(PROBE, PYTHONPATH=archive, **homes(tmp_path / "home"))

    assert [run_zipped(), run_zipped()] == ["0 compiled", "0 loaded"]
    move_every_address(package)
    assert run_zipped() == "5 compiled"


@home_can_move
def test_no_writable_folder(run, package, tmp_path):
    # A file in a folder's place stops even a superuser from writing there.
    for blocked in (package / "_jit" / "__pycache__", tmp_path / "home"):
        blocked.touch()
    script = """
        from fastols._cli import main
        print(fastols.fit([1, 2, 3], [3, 5, 7]).params, main(["warmup"]))
    """
    assert run(script, **homes(tmp_path / "home")).endswith("[1. 2.] 1")
    assert not list(tmp_path.rglob("*.kernel"))


def test_several_processes_start_on_an_empty_cache_at_once(run):
    script = """
        x = np.arange(100).astype("{}")
        print(fastols.fit(x, x % 7).ssr)
    """
    scripts = [script.format(dtype) for dtype in ("f8", "f4", "f8", "i4")]
    with ThreadPoolExecutor(4) as pool:
        racing = set(pool.map(run, scripts))
    assert racing == set(map(run, scripts))
    assert len(racing) == 1
