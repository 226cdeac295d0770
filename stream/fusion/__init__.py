"""What depends on several signals at once: the heart's source, vetoes and contact."""
