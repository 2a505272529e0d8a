"""Bundles, and the running of their networks."""
