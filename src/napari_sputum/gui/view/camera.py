"""Where the viewer looks: at the selected cell, and at which region of a slide."""

from typing import Any

import numpy as np
from napari.layers import Shapes
from qtpy.QtCore import QObject, QTimer, Signal

from napari_sputum.core.arrays import Points
from napari_sputum.core.geometry import Box
from napari_sputum.gui.state.session import Session
from napari_sputum.gui.view.layers import OwnLayers
from napari_sputum.gui.view.placement import unit_factors

LARGEST_WINDOW = 2048
"""Pixels on a side of the region of a slide that is previewed or drawn."""
CLOSE_VIEW = 160.0
"""µm across the canvas, after going to a cell."""


def _bounds(points: Any) -> Box:
    corners = np.array(points).astype(int)
    return Box(*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist())


class Camera(QObject):
    settled = Signal()
    """The view of a slide has come to rest."""

    def __init__(self, session: Session, layers: OwnLayers) -> None:
        super().__init__()
        self._session, self._layers, self._viewer = session, layers, layers.viewer
        self._camera = layers.viewer.scene.camera
        self._going = False
        """Whether to go to the selection, once its image is open."""
        self._settled = QTimer(self)
        self._settled.setSingleShot(True)
        self._settled.setInterval(200)
        self._settled.timeout.connect(self._follow)
        self._settled.timeout.connect(self.settled)
        session.selected.connect(self._go_to_selection)
        self._camera.events.center.connect(self._moved)
        self._camera.events.zoom.connect(self._moved)

    def frame_image(self, moved: bool) -> None:
        """Look at an image that has just been opened."""
        selection, picture = self._session.selection, self._session.picture
        if self._going and selection and picture and selection.image == picture.name:
            self._go_to_selection(True)
        elif moved or self._going:
            self._going = False
            self._viewer.reset_view()

    def region(self) -> Box:
        """Of a slide: the one that the user has drawn, or else the middle of the view."""
        return self._limited(self._drawn_region() or self.visible_region())

    def _go_to_selection(self, wanted: bool) -> None:
        selection, picture = self._session.selection, self._session.picture
        self._going = wanted
        if not (wanted and selection and picture and picture.name == selection.image):
            return
        if picture.pixel_size:
            self.go_to(selection.y, selection.x, CLOSE_VIEW / min(self._viewer.canvas.size))

    def go_to(self, y: float, x: float, coarsest: float) -> None:
        """Centre this point, with at most so many µm to a pixel of the screen."""
        dims = self._viewer.dims
        point = [0.0] * (dims.ndim - 2) + [*self._layers.to_world(y, x)]
        self._camera.center = tuple(point[axis] for axis in dims.displayed)
        self._camera.zoom *= max(self.screen_pixel_size / coarsest, 1)
        self._follow()  # this was no drag, so there is nothing to wait for

    @property
    def screen_pixel_size(self) -> float:
        """µm."""
        scale = self._session.require_picture().scale
        return float(scale / self._layers.pixel_width / self._camera.zoom)

    def _moved(self, event: Any) -> None:
        if self._session.picture and self._session.picture.is_slide:
            self._settled.start()

    def _follow(self) -> None:
        picture, live = self._session.picture, self._session.live
        if picture is None or not picture.is_slide or self._drawn_region():
            return
        view = self.visible_region()
        if max(view.shape) > 1.5 * LARGEST_WINDOW or not view.area:
            if live.window.area and live.frame and live.frame.mask is None:
                live.look_at(Box(0, 0, 0, 0))  # too far out for outlines: the heat map
        elif view.clipped(live.window).area < 0.9 * self._limited(view).area:
            live.look_at(self._limited(view.grown(max(view.shape) // 6)))

    def corners(self) -> Points:
        """Those of the view, in turn, as rows and columns of the picture."""
        dims, half = self._viewer.dims, np.array(self._viewer.canvas.size) / 2 / self._camera.zoom
        corners = np.zeros((4, dims.ndim))
        sides = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])
        corners[:, dims.displayed[-2:]] = self._camera.center[-2:] + sides * half
        return np.array([self._layers.to_image(corner) for corner in corners])

    def visible_region(self) -> Box:
        return _bounds(self.corners()).clipped(self._session.require_picture().box)

    def _drawn_region(self) -> Box | None:
        """The bounds of the last shape in the user's selected Shapes layer."""
        layer = self._viewer.layers.selection.active
        if not isinstance(layer, Shapes) or self._layers.owns(layer) or not layer.nshapes:
            return None
        factors = unit_factors(self._viewer, layer)
        in_world = [factors * layer.data_to_world(point) for point in layer.data[-1]]
        return _bounds([self._layers.to_image(point) for point in in_world])

    def _limited(self, region: Box) -> Box:
        assert self._session.picture
        middle = Box.of(
            (0, 0), (region.top + region.bottom) // 2, (region.left + region.right) // 2
        )
        return region.clipped(middle.grown(LARGEST_WINDOW // 2)).clipped(self._session.picture.box)
