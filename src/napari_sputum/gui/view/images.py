"""Keeps the viewer's image and the session's the same, whichever of them changes."""

from typing import Any

from napari.layers import Image
from qtpy.QtCore import QObject, QTimer, Signal

from napari_sputum.core.picture import Picture
from napari_sputum.gui.state.session import Session
from napari_sputum.gui.view.layer_data import layer_data
from napari_sputum.gui.view.layer_sources import Calibration, plane_index, source_of
from napari_sputum.gui.view.layers import IMAGE, OwnLayers
from napari_sputum.gui.view.placement import TRANSFORMS, unit_factors


class Images(QObject):
    shown = Signal(bool)
    """The open image is in a layer of ours. Carries whether it lies elsewhere than the last."""

    def __init__(self, session: Session, layers: OwnLayers) -> None:
        super().__init__()
        self._session, self._layers, self._viewer = session, layers, layers.viewer
        self.watchers: set[int] = set()
        """The panels on view. While there are none, the user's layers are left alone."""
        self._adopted: tuple[Any, ...] = ()
        self._moved = QTimer(self)
        self._moved.setSingleShot(True)
        self._moved.timeout.connect(self._follow_layer)
        session.opened.connect(self._show)
        # What could not be opened must not leave the last image's results standing for it.
        session.opener.failed.connect(session.close_image)
        session.refused.connect(self._refused)
        self._viewer.layers.selection.events.active.connect(self._layer_selected)
        self._viewer.layers.events.removed.connect(self._layer_removed)
        self._viewer.dims.events.current_step.connect(self._plane_changed)

    @property
    def is_busy(self) -> bool:
        return bool(self._moved.isActive())

    def adopt_best_layer(self) -> None:
        """If no image is open, take the selected image layer, or else the topmost."""
        if self._session.picture is None and not self._session.opener.current:
            for layer in [self._viewer.layers.selection.active, *self._viewer.layers[::-1]]:
                if self._is_foreign_image(layer):
                    self.adopt(layer)
                    return

    def _is_foreign_image(self, layer: Any) -> bool:
        return isinstance(layer, Image) and not self._layers.owns(layer)

    def adopt(self, layer: Image, again: bool = False) -> None:
        # While napari adds or removes a layer, the viewer may have fewer axes than that one.
        in_world = (0.0,) * layer.ndim + self._viewer.dims.point
        point = in_world[-layer.ndim :] / unit_factors(self._viewer, layer)
        index, calibration = plane_index(layer, point), Calibration.of(layer)
        if self._adopted == (layer, index, calibration) and not again:
            return
        self._adopted = layer, index, calibration
        layer.events.data.connect(self._data_changed)
        project = self._session.workspace.project
        self._session.open_with(lambda: source_of(layer, index, calibration, project))

    def _layer_selected(self, event: Any) -> None:
        if self.watchers and self._is_foreign_image(event.value):
            self.adopt(event.value)

    def _data_changed(self, event: Any) -> None:
        if event.source is self._layers.image:
            self.adopt(event.source, again=True)

    def _layer_moved(self, event: Any) -> None:
        """Later, since napari may be about to turn our layers too, or to set more transforms."""
        if event.source is self._layers.image:
            self._moved.start(0)

    def _follow_layer(self) -> None:
        layer, picture = self._layers.image, self._session.picture
        if layer is None or picture is None:
            return
        self._align(layer, picture)
        if self._adopted and self._adopted[0] is layer:
            self.adopt(layer)  # which does nothing unless its pixels have another size

    def _align(self, layer: Image, picture: Picture) -> None:
        self._layers.align_with(layer, picture.box.shape)
        for name in TRANSFORMS:
            layer.events[name].connect(self._layer_moved)

    def _plane_changed(self, event: Any) -> None:
        if self.watchers and self._is_foreign_image(self._layers.image):
            self.adopt(self._layers.image)

    def _layer_removed(self, event: Any) -> None:
        if self._adopted and event.value is self._adopted[0]:
            self._adopted = ()
            self._session.opener.cancel()
        if event.value is self._layers.image:
            self._layers.image = None
            self._session.live.runner.cancel()
            # Changing layers while napari is still removing some can crash its renderer.
            QTimer.singleShot(0, self._close_if_gone)

    def _close_if_gone(self) -> None:
        if self._layers.image is None:
            self._session.close_image()

    def _refused(self) -> None:
        """The image that stays open must not be covered by the one that was not."""
        layers, shown = self._viewer.layers, self._layers.image
        if self._adopted and shown is not None:
            refused, place = layers.index(self._adopted[0]), layers.index(shown)
            layers.move_multiple([refused] if refused > place else [], place)
        self.forget_adopted()

    def forget_adopted(self) -> None:
        self._adopted = ()

    def _show(self, layer: Image | None) -> None:
        picture, previous, layers = self._session.picture, self._layers.image, self._layers
        layers.image = None
        if picture is None:
            layers.remove(IMAGE)
        elif layer is not None:
            layers.remove(IMAGE)
            layers.drop_if_not_in(layer.units[-1])
            self._align(layer, picture)
            layers.uncover()
            self._moved.start(0)  # it may have been scaled while it was read
        else:
            for stand_in in (previous, *self._adopted[:1]):
                if stand_in is not None and self._is_foreign_image(stand_in):
                    stand_in.visible = False
            self._adopted = ()
            self._show_in_own_layer(picture)

    def _show_in_own_layer(self, picture: Picture) -> None:
        layers = self._layers
        # napari warns about layers whose units cannot be compared, so follow the user's own.
        in_lengths = any(
            not layers.owns(one) and one.units[-1].is_compatible_with("um")
            for one in self._viewer.layers
        )
        unit, step = ("um", picture.pixel_size or 0.25) if in_lengths else ("pixel", 1)
        layers.drop_if_not_in(unit)
        own, (data, options) = layers.get(IMAGE), layer_data(picture)
        depth = bool(picture.pyramid.focal_planes)
        if own is not None and not (own.multiscale or own.ndim > 2 or picture.is_slide or depth):
            moved = own.data.shape != data.shape or own.scale[0] != step
            own.scale, own.data, own.visible = (step, step), data, True
            own.name, own.metadata = options["name"], options["metadata"]
        else:
            layers.remove(IMAGE)
            ours = [at for at, one in enumerate(self._viewer.layers) if layers.owns(one)]
            scale = (1, step, step) if depth else (step, step)
            own, moved = Image(data, **options, units=[unit] * len(scale), scale=scale), True
            layers.add(IMAGE, own, min(ours, default=None))
            if depth:  # napari would start in the middle
                self._viewer.dims.set_point(self._viewer.dims.ndim - 3, 0)
        self._align(own, picture)
        self.shown.emit(bool(moved))
