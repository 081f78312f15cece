"""Follows fastols from commit to commit."""
