"""Cross-validation, metrics, reference models and report pages."""
