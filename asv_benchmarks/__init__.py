"""Tools that measure fastols. Run ``python -m asv_benchmarks --help``."""
