"""Rebuilds every bundled model from data set folders: `python -m training --help`."""
