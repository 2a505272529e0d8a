"""Timings beside the peers, and robustness: `python -m benchmarks`."""
