"""A reader for each family of image formats says what a file declares; `assembly` acts on it."""
