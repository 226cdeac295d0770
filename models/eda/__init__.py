"""EDA decomposition, motion artefact correction and features."""
