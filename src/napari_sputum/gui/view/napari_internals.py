"""Every use of a private part of napari. Check these first when napari changes."""

import weakref
from typing import Any

import napari
import numpy as np
from napari.layers import Labels

from napari_sputum.core.arrays import Array


def forget_history(layer: Labels) -> None:
    """napari keeps its undo history when data is replaced, and a later undo would corrupt it."""
    layer._reset_history()


def guard_removals(viewer: napari.Viewer) -> None:
    """napari 0.10 frees a layer's buffers in whichever OpenGL context is current. In any but the
    canvas's, Mesa crashes at a later draw."""
    canvas = viewer.window._qt_viewer.canvas.native
    viewer.layers.events.removing.connect(lambda _: canvas.makeCurrent())


def outline_quickly(layer: Labels) -> None:
    """Show contours. napari's grey morphology would block the window for 100 ms on a slide."""
    owner = weakref.proxy(layer)

    def contours(labels: Array, data_slice: tuple[slice, ...]) -> Any:
        if owner.contour != 1 or labels.ndim != 2:
            return Labels._calculate_contour(owner, labels, data_slice)
        edge = np.zeros(labels.shape, bool)
        for values, marks in ((labels, edge), (labels.T, edge.T)):
            differs = values[1:] != values[:-1]
            marks[1:] |= differs
            marks[:-1] |= differs
        return (labels * edge)[data_slice]

    layer._calculate_contour, layer.contour = contours, 1
