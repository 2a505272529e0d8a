"""Running a bundle's networks: over a field, over one cell's crop, and over a patch."""
