"""Offline analysis of recordings and studies, as DataFrames."""
