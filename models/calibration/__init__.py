"""Adapt a trained model's linear weights to one person. docs/calibration.md has the method."""
