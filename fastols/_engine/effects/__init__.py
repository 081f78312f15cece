"""Absorbed effects: the part of each column that some factors' dummies explain, level by level."""
