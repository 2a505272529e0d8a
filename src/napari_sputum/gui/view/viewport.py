"""Keeps the viewer's image and camera in step with the session, in both directions."""

from collections.abc import Callable, Iterator
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Shapes
from qtpy.QtCore import QObject, QTimer, Signal

from napari_sputum.arrays import Box
from napari_sputum.errors import InputError
from napari_sputum.gui.state.session import Selection, Session
from napari_sputum.gui.state.sources import layer_data, plane_index, source_of
from napari_sputum.gui.view.canvas import CELLS, Canvas
from napari_sputum.gui.view.layers import OwnLayers

Point = tuple[float, float]
LARGEST_WINDOW = 2048
"""Pixels on a side of the region of a slide that is previewed or drawn."""
CLOSE_VIEW = 160.0
"""µm across the canvas, after going to a cell."""


class Viewport(QObject):
    tool_changed = Signal()

    def __init__(self, viewer: napari.Viewer, session: Session) -> None:
        super().__init__(session)
        self.viewer, self._session = viewer, session
        self.layers = OwnLayers(viewer)
        self.canvas = Canvas(session, self.layers)
        self.tool: Callable[[Point, Point], None] | None = None
        """Gets the two ends of each drag on the canvas. Without one, a click selects a cell."""
        self.watchers: set[int] = set()
        """The panels on view. While there are none, the user's layers are left alone."""
        self._adopted: tuple[Any, ...] = ()
        self._going = False
        self._settled = QTimer(self)
        self._settled.setSingleShot(True)
        self._settled.setInterval(200)
        self._settled.timeout.connect(self._follow_camera)
        session.opened.connect(self._show_image)
        session.selected.connect(self._go_to_selection)
        session.opener.failed.connect(self._refused)
        session.refused.connect(self._forget_adopted)
        viewer.layers.selection.events.active.connect(self._layer_selected)
        viewer.layers.events.removing.connect(self._before_removal)
        viewer.layers.events.removed.connect(self._layer_removed)
        viewer.dims.events.current_step.connect(self._plane_changed)
        viewer.scene.camera.events.center.connect(self._camera_moved)
        viewer.scene.camera.events.zoom.connect(self._camera_moved)
        viewer.mouse_drag_callbacks.append(self._pressed)

    def adopt_best_layer(self) -> None:
        """If no image is open, take the selected image layer, or else the topmost."""
        if self._session.picture is None and not self._session.opener.current:
            for layer in [self.viewer.layers.selection.active, *self.viewer.layers[::-1]]:
                if self._is_foreign_image(layer):
                    self.adopt(layer)
                    return

    def _is_foreign_image(self, layer: Any) -> bool:
        return isinstance(layer, Image) and not self.layers.owns(layer)

    def adopt(self, layer: Image, again: bool = False) -> None:
        index = plane_index(layer, self.viewer.dims.point)
        if (
            self._adopted[:1]
            and self._adopted[0] is layer
            and self._adopted[1] == index
            and not again
        ):
            return
        self._adopted = layer, index
        for event in (
            layer.events.data,
            layer.events.scale,
            layer.events.translate,
            layer.events.units,
        ):
            event.connect(self._layer_changed)
        project = self._session.book.project if self._session.book else None
        self._session.open_with(lambda: source_of(layer, index, project))

    def _layer_selected(self, event: Any) -> None:
        if self.watchers and self._is_foreign_image(event.value):
            self.adopt(event.value)

    def _layer_changed(self, event: Any) -> None:
        if event.source is self.layers.image:
            self.adopt(event.source, again=True)

    def _plane_changed(self, event: Any) -> None:
        if self.watchers and self._is_foreign_image(self.layers.image):
            self.adopt(self.layers.image)

    def _before_removal(self, event: Any) -> None:
        """napari 0.10 frees a layer's buffers in whichever OpenGL context is current. In any but
        the canvas's, Mesa crashes at a later draw."""
        self.viewer.window._qt_viewer.canvas.native.makeCurrent()

    def _layer_removed(self, event: Any) -> None:
        if self._adopted and event.value is self._adopted[0]:
            self._adopted = ()
            self._session.opener.cancel()
        if event.value is self.layers.image:
            self.layers.image = None
            self._session.analysis.cancel()
            # Changing layers while napari is still removing some can crash its renderer.
            QTimer.singleShot(0, self._close_if_gone)

    def _close_if_gone(self) -> None:
        if self.layers.image is None:
            self._session.close_image()

    def _forget_adopted(self) -> None:
        self._adopted = ()

    def _refused(self, reason: str) -> None:
        """What could not be opened must not leave the last image's results standing for it."""
        self._session.close_image(reason)

    def _show_image(self, layer: Image | None) -> None:
        picture, previous = self._session.picture, self.layers.image
        self.layers.image = None
        if picture is None:
            self.layers.remove("image")
            return
        if layer is not None:
            self.layers.remove("image")
            self.layers.drop_if_not_in(layer.units[-1])
            self.layers.image = layer
            return
        for stand_in in (previous, *self._adopted[:1]):
            if stand_in is not None and self._is_foreign_image(stand_in):
                stand_in.visible = False
        self._adopted = ()
        data, options = layer_data(picture)
        # napari warns about layers whose units cannot be compared, so follow the user's own.
        in_lengths = any(
            not self.layers.owns(one) and one.units[-1].is_compatible_with("um")
            for one in self.viewer.layers
        )
        unit, step = ("um", picture.pixel_size or 0.25) if in_lengths else ("pixel", 1)
        options |= {"units": (unit, unit), "scale": (step, step)}
        self.layers.drop_if_not_in(unit)
        own = self.layers.get("image")
        if own is not None and not own.multiscale and not picture.is_slide:
            moved = own.data.shape != data.shape or own.scale[0] != step
            own.scale = options["scale"]
            own.data, own.name, own.metadata, own.visible = (
                data,
                options["name"],
                options["metadata"],
                True,
            )
        else:
            self.layers.remove("image")
            ours = [at for at, one in enumerate(self.viewer.layers) if self.layers.owns(one)]
            own, moved = (
                self.layers.add("image", Image(data, **options), min(ours, default=None)),
                True,
            )
        self.layers.image = own
        selection = self._session.selection
        if self._going and selection and selection.image == picture.name:
            self._go_to_selection(True)
        elif moved or self._going:
            self._going = False
            self.viewer.reset_view()

    def _go_to_selection(self, wanted: bool) -> None:
        selection, picture = self._session.selection, self._session.picture
        self._going = wanted
        if (
            wanted
            and selection
            and picture
            and picture.name == selection.image
            and picture.pixel_size
        ):
            camera = self.viewer.scene.camera
            camera.center = self.layers.to_world(selection.y, selection.x)
            width = CLOSE_VIEW / picture.scale * self.layers.pixel_width
            camera.zoom = max(camera.zoom, min(self.viewer.canvas.size) / width)

    def _camera_moved(self, event: Any) -> None:
        if self._session.picture and self._session.picture.is_slide:
            self._settled.start()

    def visible_region(self) -> Box:
        camera, picture = self.viewer.scene.camera, self._session.picture
        assert picture
        half = np.array(self.viewer.canvas.size) / 2 / camera.zoom / self.layers.pixel_width
        centre = np.array(self.layers.to_image(camera.center))
        return Box(
            *(centre - half).astype(int).tolist(), *(centre + half).astype(int).tolist()
        ).clipped(picture.box)

    def _follow_camera(self) -> None:
        picture, window = self._session.picture, self._session.window
        if picture is None or not picture.is_slide or self._drawn_region():
            return
        view = self.visible_region()
        if max(view.shape) > 1.5 * LARGEST_WINDOW or not view.area:
            if window.area and self._session.frame and self._session.frame.mask is None:
                self._session.look_at(Box(0, 0, 0, 0))  # too far out for outlines: the heat map
        elif view.clipped(window).area < 0.9 * self._limited(view).area:
            self._session.look_at(self._limited(view.grown(max(view.shape) // 6)))

    def _limited(self, region: Box) -> Box:
        assert self._session.picture
        middle = Box.of(
            (0, 0), (region.top + region.bottom) // 2, (region.left + region.right) // 2
        )
        return region.clipped(middle.grown(LARGEST_WINDOW // 2)).clipped(self._session.picture.box)

    def _drawn_region(self) -> Box | None:
        """The bounds of the last shape in the user's selected Shapes layer."""
        layer = self.viewer.layers.selection.active
        if not isinstance(layer, Shapes) or self.layers.owns(layer) or not layer.nshapes:
            return None
        corners = np.array([self.layers.to_image(layer.data_to_world(p)) for p in layer.data[-1]])
        return Box(
            *corners.min(axis=0).astype(int).tolist(), *corners.max(axis=0).astype(int).tolist()
        )

    def analyze(self) -> None:
        """The open field; or of a slide, the drawn region or the middle of the view."""
        picture = self._session.picture
        if picture is None:
            self._adopted = ()
            self.adopt_best_layer()
        if self._session.opener.current:
            self._session.live = True
            return
        if picture and picture.is_slide:
            self._session.look_at(self._limited(self._drawn_region() or self.visible_region()))
        self._session.analyze()

    def use_tool(self, tool: Callable[[Point, Point], None] | None) -> None:
        self.tool = tool
        layer = self.layers.get(CELLS) or self.layers.image
        if tool and layer is not None:
            self.viewer.layers.selection.active = layer
        self.viewer.scene.camera.mouse_pan = tool is None
        self.viewer.cursor.style = "cross" if tool else "standard"
        self.tool_changed.emit()

    def _pressed(self, viewer: Any, event: Any) -> Iterator[None]:
        active = self.viewer.layers.selection.active
        if (
            event.button != 1
            or self._session.picture is None
            or (active is not None and active.mode != "pan_zoom")
        ):
            return
        start, pressed_at = self.layers.to_image(event.position), np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        try:
            if self.tool:
                self.tool(start, self.layers.to_image(event.position))
            elif (result := self._session.result) and np.abs(event.pos - pressed_at).max() < 4:
                row = result.row_at(*start)
                self._session.select(
                    None
                    if row is None
                    else Selection(result.picture.name, *result.cells.centres[row])
                )
        except InputError as error:
            self._session.said.emit(str(error))
