"""Measurement: from label images to a table of cells, in physical units."""
