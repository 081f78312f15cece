"""The compiled core, and the only package that imports Numba.

``values``, ``tracing`` and ``simd`` give kernels explicit vectors, and ``jit`` compiles and caches
them. Rows then flow through ``read``, ``panel`` and ``gram`` (driven by ``fast``, ``precise`` or
``sums``) into a ``summary``, which ``cholesky`` and ``solve`` turn into coefficients. Kernels never
allocate or raise.
"""
