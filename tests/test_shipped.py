"""The kernels that a wheel ships, tried on a copy of the package that ships two of them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastols
from fastols._jit import cache, target

SHIP = Path(__file__).parents[1] / ".ci" / "ship_kernels.py"
CALLER, CALLEE = "twofold_subtract_product", "twofold_subtract_multiple"

# It prints where each kernel came from, the callee first. One kernel links to the other.
PROBE = """
    from pathlib import Path
    from types import SimpleNamespace
    from fastols._jit import machine_code, twofold

    def load(code, load=machine_code.MachineCode.load):
        files = Path(fastols.__path__[0]).rglob("shipped/*/*")
        units = [file.parent.name for file in files if code.to_bytes() in file.read_bytes()]
        print(*units or ["cached"], end=" "), load(code)

    def build(*args, build=machine_code.build, **options):
        return print("compiled", end=" ") or build(*args, **options)

    machine_code.MachineCode.load, machine_code.build = load, build
    left, right = rng.integers(1, 2**28, (3, 5)), rng.integers(1, 2**28, (5, 19))
    out, *factors = (
        SimpleNamespace(hi=each.astype(float), lo=np.zeros(each.shape))
        for each in (np.zeros((3, 19)), left, right)
    )
    twofold.subtract_product(out, *factors, 3, 5, 19)
    assert (out.hi.astype(np.int64) + out.lo.astype(np.int64) == -left @ right).all()
"""
WARMUP = """
    import sys
    from fastols._cli import main, warmup_command
    from fastols._jit import twofold
    warmup_command.every_kernel = lambda: [twofold.subtract_multiple, twofold.subtract_product]
    sys.stderr = sys.stdout
    print("exit", main(["warmup"]))
"""

UNIT, GENERIC = target.VECTOR_UNIT, target.GENERIC_CPUS.get(target.VECTOR_UNIT)
SHIPPED, COMPILED = f"{UNIT} {UNIT}", "compiled compiled"

pytestmark = pytest.mark.skipif(
    not (GENERIC and GENERIC.runs_here()), reason="no wheel has kernels for this CPU"
)


def needs(unit):
    cpu = target.GENERIC_CPUS.get(unit)
    return pytest.mark.skipif(not (cpu and cpu.runs_here()), reason=f"this CPU lacks {unit}")


def ship_into(site):
    unwanted = shutil.ignore_patterns("__pycache__", "shipped")
    package = shutil.copytree(fastols.__path__[0], site / "fastols", ignore=unwanted)
    variables = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([sys.executable, SHIP, "--only", CALLER], env=variables, check=True)
    return package


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return ship_into(tmp_path_factory.mktemp("built"))


@pytest.fixture
def package(original, tmp_path):
    return shutil.copytree(original, tmp_path / "site" / "fastols")


@pytest.fixture
def run(python, package, tmp_path):
    places = {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    return lambda script, **variables: python(script, **places | variables)


@pytest.fixture
def nowhere_to_write(package, tmp_path):
    """A file in a folder's place stops even a superuser from writing there."""
    if sys.platform == "win32":
        pytest.skip("Windows reads no variable for its cache folder")
    for blocked in (package / "_jit" / "__pycache__", tmp_path / "home"):
        blocked.touch()
    return dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))


def file_of(package, kernel, unit=UNIT):
    (file,) = package.glob(f"_jit/shipped/{unit}/{kernel}_*")
    return file


def cpu_without(*lacking):
    """Return a script that hides features from Numba, as a lesser CPU or its system would."""
    return f"""
    import llvmlite.binding
    features = llvmlite.binding.get_host_cpu_features()
    features.update((name, False) for name in list(features) if name.startswith({lacking}))
    llvmlite.binding.get_host_cpu_features = lambda: features
    """


def test_shipped_kernels_need_no_compiler_and_no_cache(run, nowhere_to_write):
    assert run(PROBE, **nowhere_to_write) == SHIPPED
    assert run(WARMUP, **nowhere_to_write).splitlines() == [
        "All 2 kernels came with the wheel, so there is nothing to compile.",
        "exit 0",
    ]


def test_shipped_kernels_load_from_a_zip(run, package, tmp_path):
    file_of(package, CALLER).unlink()
    archive = shutil.make_archive(tmp_path / "fastols", "zip", package.parent)
    assert run(PROBE, PYTHONPATH=archive) == "cached compiled"  # the probe cannot see into a zip


def test_two_builds_give_the_same_bytes(original, tmp_path):
    first, second = (
        {file.relative_to(package): file.read_bytes() for file in package.rglob("*.kernel")}
        for package in (original, ship_into(tmp_path))
    )
    assert len(first) == 2 * len(target.GENERIC_CPUS)
    assert first == second


ANOTHER = {
    "Numba": "import numba; numba.__version__ = '0.999.0'",
    "Numba's helpers": "import numba; numba._helperlib.c_helpers['new'] = 1",
    "llvmlite": "import numba, llvmlite; llvmlite.__version__ = '0.999.0'",
    "Python": "import numba, importlib.machinery as m; m.EXTENSION_SUFFIXES = ['.cpython-399.so']",
}


@pytest.mark.parametrize("change", ANOTHER.values(), ids=ANOTHER)
def test_another_version_compiles(run, change):
    assert run(f"\n    {change}{PROBE}") == COMPILED


def test_patch_releases_keep_the_shipped_kernels(run):
    script = """
    import sys, llvmlite, numba
    for library in (llvmlite, numba):
        library.__version__ = ".".join([*library.__version__.split(".")[:2], "99"])
    sys.hexversion += 0x100
    """
    assert run(script + PROBE) == SHIPPED


def test_an_edit_compiles(run, package):
    with (package / "_engine" / "memory.py").open("a") as source:
        source.write("# edited\n")
    assert run(PROBE) == COMPILED


@pytest.mark.parametrize(
    ("lacking", "expected"),
    [
        pytest.param(("avx512", "avx10"), "avx2 avx2", marks=needs("avx2")),
        pytest.param(("avx", "fma", "f16c", "vaes", "vpcl"), "sse2 sse2", marks=needs("sse2")),
        pytest.param(("avx512vl",), COMPILED, marks=needs("avx512")),
        pytest.param(("avx512", "avx10", "bmi2"), COMPILED, marks=needs("avx2")),
    ],
    ids=["AVX-512", "AVX", "a part of AVX-512", "a part of AVX2's level"],
)
def test_a_lesser_cpu_gets_only_code_that_it_can_run(run, lacking, expected):
    assert run(cpu_without(*lacking) + PROBE) == expected


@needs("avx2")
def test_wider_tiles_do_not_bring_wider_code(run):
    assert run(cpu_without("avx512", "avx10") + PROBE, FASTOLS_VECTOR_UNIT="avx512") == COMPILED


@pytest.mark.parametrize("limited", ["_HOST_FEATURES", "FEATURES"])
@pytest.mark.parametrize("unit", [unit for unit in target.GENERIC_CPUS if unit != "neon"])
def test_each_feature_must_be_on_the_machine_and_allowed(monkeypatch, unit, limited):
    cpu = target.GENERIC_CPUS[unit]
    for name in ("_HOST_FEATURES", "FEATURES"):
        monkeypatch.setattr(target, name, cpu.features)
    assert cpu.runs_here()
    for feature in cpu.features.split(","):
        lesser = f"{cpu.features},".replace(f"{feature},", f"-{feature[1:]},")
        monkeypatch.setattr(target, limited, lesser)
        assert not cpu.runs_here(), feature


def test_code_for_this_very_cpu_is_never_shipped():
    with pytest.raises(RuntimeError, match="must be compiled for"):
        cache.ship("any")


DAMAGE = {
    "one bit flipped": lambda saved: saved[:-99] + bytes([saved[-99] ^ 1]) + saved[-98:],
    "cut short": lambda saved: saved[: len(saved) // 2],
}


@pytest.mark.parametrize(
    ("kernel", "damage", "first", "then"),
    [
        (CALLEE, "one bit flipped", f"compiled {UNIT}", f"cached {UNIT}"),
        (CALLER, "cut short", f"{UNIT} compiled", f"{UNIT} cached"),
    ],
)
def test_only_a_damaged_kernel_is_compiled(run, package, kernel, damage, first, then):
    file = file_of(package, kernel)
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [run(PROBE), run(PROBE)] == [first, then]


@needs("avx2")
def test_a_file_for_another_vector_unit_is_refused(run, package):
    shutil.copy(file_of(package, CALLEE, "avx512"), file_of(package, CALLEE, "avx2"))
    file_of(package, CALLER, "avx2").write_bytes(b"")
    assert run(PROBE, FASTOLS_VECTOR_UNIT="avx2") == COMPILED


def test_warmup_compiles_what_the_wheel_cannot_give(run, package, nowhere_to_write, tmp_path):
    file_of(package, CALLER).unlink()
    assert run(WARMUP, **nowhere_to_write).endswith("a writable folder with room for them.\nexit 1")
    said = run(WARMUP)
    assert "It was built with Python 3." in said
    assert "Compiling 1 " in said
    assert said.endswith("exit 0")
    assert len(list(tmp_path.glob("cache/*/*.kernel"))) == 1

    # The cache still serves once it cannot be written.
    script = """
    from numba.core import caching
    def refuse(locator):
        raise PermissionError
    caching._CacheLocator.ensure_cache_path = refuse
    """
    assert run(script + PROBE) == f"{UNIT} cached"
