"""Fitting, export and the report of a PhGP."""
