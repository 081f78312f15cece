"""Rows where they lie in memory: how kernels read, number and evaluate them."""
