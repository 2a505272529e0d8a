"""What a click or a drag on the canvas does."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_sputum.core.errors import InputError
from napari_sputum.gui.state.session import Selection, Session
from napari_sputum.gui.view.layers import OwnLayers
from napari_sputum.gui.view.napari_internals import point_on_overlays
from napari_sputum.gui.view.placement import Point
from napari_sputum.gui.view.results import CELLS


class Pointer(QObject):
    tool_changed = Signal()

    def __init__(self, session: Session, layers: OwnLayers) -> None:
        super().__init__()
        self._session, self._layers, self._viewer = session, layers, layers.viewer
        self.tool: Callable[[Point, Point], None] | None = None
        """Gets the two ends of each drag on the canvas. Without one, a click selects a cell."""
        self._viewer.mouse_drag_callbacks.append(self._pressed)

    def use_tool(self, tool: Callable[[Point, Point], None] | None) -> None:
        self.tool = tool
        layer = self._layers.get(CELLS) or self._layers.image
        if tool and layer is not None:
            self._viewer.layers.selection.active = layer
        self._viewer.scene.camera.mouse_pan = tool is None
        self._viewer.cursor.style = "cross" if tool else "standard"
        self.tool_changed.emit()

    def _under(self, event: Any) -> Point | None:
        """The point of the image at which the pointer is."""
        dims, position = self._viewer.dims, np.array(event.position, float)
        if dims.ndisplay == 3:
            if (point := point_on_overlays(self._viewer, event.pos)) is None:
                return None
            position[list(dims.displayed[-2:])] = point
        return self._layers.to_image(position)

    def _pressed(self, viewer: Any, event: Any) -> Iterator[None]:
        active = self._viewer.layers.selection.active
        if (
            event.button != 1
            or self._session.picture is None
            or (active is not None and active.mode != "pan_zoom")
        ):
            return
        start, pressed_at = self._under(event), np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        if start is None or (end := self._under(event)) is None:
            return
        try:
            if self.tool:
                self.tool(start, end)
            elif (result := self._session.result) and np.abs(event.pos - pressed_at).max() < 4:
                row = result.row_at(*start)
                self._session.select(
                    None
                    if row is None
                    else Selection(result.picture.name, *result.cells.centres[row])
                )
        except InputError as error:
            self._session.message.emit(str(error))
