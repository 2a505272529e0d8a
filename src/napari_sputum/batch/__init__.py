"""Many images, on threads, processes or Dask."""
