"""Types and utilities that every package shares. Empty, so a subscriber loads no NumPy."""
