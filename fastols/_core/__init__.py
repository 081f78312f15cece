"""Schedules the kernels: segments, threads, the choice of tier, and solving."""
