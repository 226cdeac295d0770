"""Manifests, corpora, fitting, evaluation and reports."""
