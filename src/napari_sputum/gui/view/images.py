"""Keeps the viewer's image and the session's the same, whichever of them changes."""

from typing import Any

from napari.layers import Image
from qtpy.QtCore import QObject, QTimer, Signal

from napari_sputum.core.picture import Picture
from napari_sputum.gui.state.session import Session
from napari_sputum.gui.view.layer_data import layer_data
from napari_sputum.gui.view.layer_sources import plane_index, source_of
from napari_sputum.gui.view.layers import OwnLayers


class Images(QObject):
    shown = Signal(bool)
    """The open image is in a layer of ours. Carries whether it lies elsewhere than the last."""

    def __init__(self, session: Session, layers: OwnLayers) -> None:
        super().__init__()
        self._session, self._layers, self._viewer = session, layers, layers.viewer
        self.watchers: set[int] = set()
        """The panels on view. While there are none, the user's layers are left alone."""
        self._adopted: tuple[Any, ...] = ()
        session.opened.connect(self._show)
        # What could not be opened must not leave the last image's results standing for it.
        session.opener.failed.connect(session.close_image)
        session.refused.connect(self.forget_adopted)
        self._viewer.layers.selection.events.active.connect(self._layer_selected)
        self._viewer.layers.events.removed.connect(self._layer_removed)
        self._viewer.dims.events.current_step.connect(self._plane_changed)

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
        index = plane_index(layer, self._viewer.dims.point)
        if self._adopted == (layer, index) and not again:
            return
        self._adopted = layer, index
        for name in ("data", "scale", "translate", "units"):
            layer.events[name].connect(self._layer_changed)
        project = self._session.workspace.project
        self._session.open_with(lambda: source_of(layer, index, project))

    def _layer_selected(self, event: Any) -> None:
        if self.watchers and self._is_foreign_image(event.value):
            self.adopt(event.value)

    def _layer_changed(self, event: Any) -> None:
        if event.source is self._layers.image:
            self.adopt(event.source, again=True)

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

    def forget_adopted(self) -> None:
        self._adopted = ()

    def _show(self, layer: Image | None) -> None:
        picture, previous, layers = self._session.picture, self._layers.image, self._layers
        layers.image = None
        if picture is None:
            layers.remove("image")
        elif layer is not None:
            layers.remove("image")
            layers.drop_if_not_in(layer.units[-1])
            layers.image = layer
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
        own, (data, options) = layers.get("image"), layer_data(picture)
        depth = bool(picture.pyramid.focal_planes)
        if own is not None and not (own.multiscale or own.ndim > 2 or picture.is_slide or depth):
            moved = own.data.shape != data.shape or own.scale[0] != step
            own.scale, own.data, own.visible = (step, step), data, True
            own.name, own.metadata = options["name"], options["metadata"]
        else:
            layers.remove("image")
            ours = [at for at, one in enumerate(self._viewer.layers) if layers.owns(one)]
            scale = (1, step, step) if depth else (step, step)
            own, moved = Image(data, **options, units=[unit] * len(scale), scale=scale), True
            layers.add("image", own, min(ours, default=None))
            if depth:  # napari would start in the middle
                self._viewer.dims.set_point(self._viewer.dims.ndim - 3, 0)
        layers.image = own
        self.shown.emit(bool(moved))
