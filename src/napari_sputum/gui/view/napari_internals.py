"""Every use of a private part of napari. Check these first when napari changes."""

import weakref
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Labels, Shapes

from napari_sputum.core.arrays import Array


def forget_history(layer: Labels) -> None:
    """napari keeps its undo history when data is replaced, and a later undo would corrupt it."""
    layer._reset_history()


def clear_shapes(layer: Shapes) -> None:
    """In the 3D view napari 0.10 would then expect 3D shapes, and fail on the next flat one."""
    layer.data = []
    layer._data_view.ndisplay = 2


def canvas_widget(viewer: napari.Viewer) -> Any:
    """napari has no public way to lay a widget over the canvas."""
    return viewer.window._qt_viewer.canvas.native


def guard_removals(viewer: napari.Viewer) -> None:
    """napari 0.10 frees a layer's buffers in whichever OpenGL context is current. In any but the
    canvas's, Mesa crashes at a later draw."""
    canvas = canvas_widget(viewer)
    viewer.layers.events.removing.connect(lambda _: canvas.makeCurrent())


def save_by_extension(viewer: napari.Viewer) -> None:
    """napari's Save dialog uses the writer in its drop-down list, and fails if that one does not
    know the extension that was typed. Without a writer, napari finds one that does."""
    save = viewer.layers.save

    def save_layers(path: str, *, _writer: Any = None, **options: Any) -> Any:
        known = tuple(_writer.filename_extensions) if _writer else ()
        if known and Path(path).suffix and not str(path).lower().endswith(known):
            _writer = None
        return save(path, _writer=_writer, **options)

    viewer.layers.save = save_layers


def point_on_overlays(viewer: napari.Viewer, canvas_xy: Any) -> Array | None:
    """In the 3D view, where the line of sight meets the plane in which flat layers are drawn.

    It is on the last two axes displayed. The position of a mouse event lies in front of that.
    """
    view = viewer.window._qt_viewer.canvas.view
    ends = (view.transform * view.scene.transform).imap([[*canvas_xy, 0], [*canvas_xy, 1]])
    near, far = ends[:, :3] / ends[:, 3:]
    if np.isclose(near[2], far[2]):  # seen edge on
        return None
    return np.asarray((near + (far - near) * near[2] / (near[2] - far[2]))[1::-1])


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
