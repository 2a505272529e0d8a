"""The plugin's own layers: held by identity, updated in place, made again if deleted."""

from collections.abc import Callable
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap

from napari_sputum.core.arrays import Array
from napari_sputum.gui.view.layer_data import OURS
from napari_sputum.gui.view.napari_internals import forget_history, guard_removals
from napari_sputum.gui.view.placement import Placement, Point, pixel_sides, plane_axes, unit_factors

IMAGE = "image"
"""The role of the layer that shows an image which no layer of the user's does."""


def label_colours(*colours: str) -> CyclicLabelColormap:
    """For labels 1, 2, ... napari's direct colour map would compile at every launch."""
    return CyclicLabelColormap(colors=["transparent", *colours])


class OwnLayers:
    def __init__(self, viewer: napari.Viewer) -> None:
        self.viewer = viewer
        self.image: Image | None = None
        """The layer of the open image, ours or not. Every other layer is aligned with it."""
        self._placement = Placement(np.eye(3), ("pixel", "pixel"))
        self._layers: dict[str, Layer] = {}
        self._grids: dict[str, tuple[Point, float]] = {}
        """The corner and step of each overlay."""
        self._concealers: dict[str, Callable[[str], bool]] = {}
        self._concealed: set[str] = set()
        guard_removals(viewer)

    def get(self, role: str) -> Any:
        layer = self._layers.get(role)
        return layer if layer is not None and layer in self.viewer.layers else None

    def owns(self, layer: Layer) -> bool:
        return any(layer is own for own in self._layers.values())

    def remove(self, *roles: str) -> None:
        for role in roles:
            layer = self.get(role)
            self._layers.pop(role, None)
            if layer is not None:
                self.viewer.layers.remove(layer)

    def drop_if_not_in(self, unit: Any) -> None:
        """Remove the layers in other units; changing them one by one would make napari warn."""
        self.remove(
            *(
                role
                for role, layer in self._layers.items()
                if not layer.units[-1].is_compatible_with(unit)
            )
        )

    def add(self, role: str, layer: Layer, index: int | None = None) -> Any:
        """Add a layer without taking the selection from the one that the user works on."""
        self._layers[role] = layer
        layer.metadata.setdefault(OURS, {})
        active = self.viewer.layers.selection.active
        self.viewer.layers.insert(len(self.viewer.layers) if index is None else index, layer)
        self.set_visible(role, layer.visible)
        if active is not None and self._is_in_use(active):
            self.viewer.layers.selection.active = active
        return layer

    def _is_in_use(self, layer: Layer) -> bool:
        return layer is not self.get(IMAGE) if self.owns(layer) else layer.mode != "pan_zoom"

    def show(
        self, role: str, kind: type[Layer], data: Any, corner: Point = (0, 0), step: float = 1,
        **style: Any,
    ) -> Any:  # fmt: skip
        """Put data in a layer. `corner` and `step` place its pixels among the image's."""
        self._grids[role] = corner, step
        layer = self.get(role)
        if layer is None:
            transforms = self._placement.of_overlay(corner, step)
            return self.add(role, kind(data, name=role, **transforms, **style))
        self._place(role, layer)
        if data is not None and layer.data is not data:
            editable = layer.editable
            layer.data = data
            layer.editable = editable
            if isinstance(layer, Labels):
                forget_history(layer)
        return layer

    def align_with(self, image: Image, picture_shape: tuple[int, int]) -> None:
        """Call when another image is open, or its layer has moved."""
        self.image, self._placement = image, Placement.of(image, picture_shape)
        for role in self._grids:
            if (layer := self.get(role)) is not None:
                self._place(role, layer)

    def _place(self, role: str, layer: Layer) -> None:
        for name, value in self._placement.of_overlay(*self._grids[role]).items():
            now = getattr(layer, name)
            if not np.array_equal(now.affine_matrix if name == "affine" else now, value):
                setattr(layer, name, value)

    def uncover(self) -> None:
        """Move the user's images under the overlays. napari puts each new one on top."""
        layers = self.viewer.layers
        overlays = [layers.index(one) for one in map(self.get, self._grids) if one is not None]
        lowest = min(overlays, default=len(layers))
        covering = [
            index
            for index, layer in enumerate(layers)
            if index > lowest and isinstance(layer, Image) and not self.owns(layer)
        ]
        layers.move_multiple(covering, lowest)

    def is_visible(self, role: str) -> bool:
        """Or would be, were it not concealed."""
        return (layer := self.get(role)) is not None and (layer.visible or role in self._concealed)

    def set_visible(self, role: str, visible: bool) -> None:
        self._concealed.discard(role)
        if visible and any(conceals(role) for conceals in self._concealers.values()):
            self._concealed.add(role)
            visible = False
        if (layer := self.get(role)) is not None and layer.visible != visible:
            layer.visible = visible

    def conceal(self, reason: str, roles: Callable[[str], bool] | None) -> None:
        """Hide the layers of some roles, until this is called with the same reason and None."""
        if roles:
            self._concealers[reason] = roles
        elif not self._concealers.pop(reason, None):
            return
        for role in self._layers:
            self.set_visible(role, self.is_visible(role))

    def _to_world(self) -> Array:
        """In the units of camera and pointer."""
        if self.image is None:
            return self._placement.matrix
        factors = unit_factors(self.viewer, self.image)[plane_axes(self.image)]
        return np.asarray(np.diag([*factors, 1]) @ self._placement.matrix)

    def to_world(self, y: float, x: float) -> Point:
        """On the world's last two axes."""
        row, column, _ = self._to_world() @ (y, x, 1)
        return float(row), float(column)

    def to_image(self, position: Any) -> Point:
        row, column, _ = np.linalg.solve(self._to_world(), (*position[-2:], 1))
        return float(row), float(column)

    @property
    def pixel_width(self) -> float:
        """Of one pixel of the image, in the world."""
        return pixel_sides(self._to_world())[1]
