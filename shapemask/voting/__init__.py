"""Shape-mask voting."""
