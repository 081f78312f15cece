"""Vector widths and block sizes for the CPU that Numba compiles for."""

import os
import sys
from typing import NamedTuple

import llvmlite.binding
from numba.core import codegen, config

# Doubles in a register, and the number of registers.
_VECTOR_UNITS = {"avx512": (8, 32), "avx2": (4, 16), "neon": (2, 32), "sse2": (2, 16)}

_IS_ARM = llvmlite.binding.get_process_triple().startswith(("aarch64", "arm64"))

# LLVM leaves out a feature whose registers the operating system does not save.
_HOST_FEATURES: str = codegen.get_host_cpu_features()
FEATURES: str = _HOST_FEATURES if config.CPU_FEATURES is None else config.CPU_FEATURES


class GenericCpu(NamedTuple):
    """A CPU that a wheel's kernels are compiled for, with every feature that its name implies."""

    name: str
    features: str

    def runs_here(self) -> bool:
        """Tell whether this machine has every feature, and Numba's settings allow it."""
        needed = set(filter(None, self.features.split(",")))
        return needed <= set(_HOST_FEATURES.split(",")) & set(FEATURES.split(","))


# The levels of the x86-64 psABI. Every 64-bit Arm CPU has NEON, and no Arm Mac predates the M1.
_V2 = "+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3"
_V3 = f"{_V2},+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
_V4 = f"{_V3},+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl"
GENERIC_CPUS = (
    {"neon": GenericCpu("apple-m1" if sys.platform == "darwin" else "generic", "")}
    if _IS_ARM
    else {
        "sse2": GenericCpu("x86-64-v2", _V2),
        "avx2": GenericCpu("x86-64-v3", _V3),
        "avx512": GenericCpu("x86-64-v4", _V4),
    }
)


def _vector_unit() -> str:
    if _IS_ARM:
        return "neon"
    features = FEATURES.split(",")
    return "avx512" if "+avx512f" in features else "avx2" if "+avx" in features else "sse2"


# Every geometry is correct on every CPU, so the variable lets one machine test them all.
VECTOR_UNIT = os.environ.get("FASTOLS_VECTOR_UNIT") or _vector_unit()
LANES, _REGISTERS = _VECTOR_UNITS[VECTOR_UNIT]

# Doubles in a cache line. Passes over a column move a line at a time, and columns are
# padded to whole lines.
LINE = 8

# A tile keeps one accumulator for each pair of columns, one register for each of its
# rows and one more: 16 of 16 registers, or 31 of 32.
TILE_HEIGHT = 3 if _REGISTERS == 16 else 6
TILE_WIDTH = 4

# The precise tile needs two registers for each accumulator and for each operand.
PRECISE_HEIGHT = 2
PRECISE_WIDTH = 2 if _REGISTERS == 16 else 4

# Columns of a rotated panel that are formed at once, a line each: eight accumulators or more.
ROTATED_COLUMNS = max(LANES, 4)

# Small fits that are solved at once, one a lane. Four registers hide latency and loop overhead.
FITS = 4 * LANES

# Rows packed at once. More rows spread the cost of summing a tile's lanes; fewer keep
# the panel in cache. No lane adds more than 128 products, which bounds the rounding.
PANEL_ROWS = 256

# Panels added up in float64 before their sum moves to the two-word totals.
RUN_PANELS = 32
RUN_ROWS = RUN_PANELS * PANEL_ROWS

# Rows that are shifted into strips at once, and so the products that a lane of their tiles adds.
STRIP_ROWS = 64

# Such a tile has a register's width of accumulators for each strip, one register for each strip
# and one more: 16 of 16 registers, or 28 of 32.
TILE_STRIPS = 3

# Products a precise lane takes before its low word is set aside.
FLUSH_PRODUCTS = 64

# Panel columns that stay in a 32 kB first-level cache while a tile's width of others pass.
RESIDENT_COLUMNS = 6

# Panel columns that stay in a 512 kB second-level cache while the others stream past.
CACHED_COLUMNS = 96

# The same for rows of the Cholesky factor, which are up to a few thousand long.
CACHED_ROWS = 24
