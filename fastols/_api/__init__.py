"""The native ways to fit."""
