"""The kernel tests again, compiled for other CPUs and with other CPUs' tile shapes."""

import platform
from pathlib import Path

import pytest

from fastols._jit.target import FEATURES

X86 = platform.machine().lower() in ("x86_64", "amd64")

TARGETS = [
    pytest.param({"NUMBA_CPU_NAME": "generic"}, "sse2" if X86 else "neon", id="generic CPU"),
    pytest.param(
        {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"},
        "avx2",
        id="AVX2",
        marks=pytest.mark.skipif("+avx2" not in FEATURES, reason="this CPU cannot run AVX2"),
    ),
    pytest.param({"FASTOLS_VECTOR_UNIT": "avx512"}, "avx512", id="AVX-512 tiles"),
    pytest.param({"FASTOLS_VECTOR_UNIT": "neon"}, "neon", id="NEON tiles"),
]


@pytest.mark.parametrize(("variables", "unit"), TARGETS)
def test_kernel_tests_pass(python, tmp_path, variables, unit):
    tests = str(Path(__file__).with_name("test_kernels.py"))
    script = f"""
        import pytest
        from fastols._jit.target import VECTOR_UNIT
        assert VECTOR_UNIT == {unit!r}
        raise SystemExit(pytest.main(["-qx", "-p", "no:cacheprovider", {tests!r}]))
    """
    assert " passed" in python(script, NUMBA_CACHE_DIR=str(tmp_path), **variables)
