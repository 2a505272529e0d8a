"""The napari dock. No other part of the package imports napari, magicgui or Qt."""
