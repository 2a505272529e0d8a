"""Writing results: one module to a format."""
