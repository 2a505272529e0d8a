"""Shows the state on napari's canvas, and listens to the canvas."""
