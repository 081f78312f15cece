"""The kernel decorator, explicit vectors and two-word arithmetic: all that touches Numba."""
