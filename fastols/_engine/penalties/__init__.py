"""Coefficients that a penalty or a constraint picks: ridge, least norm and positive."""
