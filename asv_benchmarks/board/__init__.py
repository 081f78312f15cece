"""Measures fastols beside its peers."""
