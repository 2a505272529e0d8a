"""The pipeline, a person's corrections, and the results."""
