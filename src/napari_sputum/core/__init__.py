"""Geometry, images in memory, cells, annotations and errors: what every other part is made of."""
