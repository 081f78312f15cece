"""Formulas: from text and named columns to `Rows`.

A `Formula` holds terms, whose factors are expressions. A `Dataset` joins one to its data and
gives the factors' `Values`, a batch at a time. A `Design` lays those out as columns.
"""
