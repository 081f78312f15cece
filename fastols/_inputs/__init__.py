"""Turns what users pass into checked, named `Rows`."""
