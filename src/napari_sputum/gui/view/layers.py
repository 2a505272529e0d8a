"""The plugin's own layers: held by identity, updated in place, made again if deleted."""

from typing import Any

import napari
import numpy as np
from napari.layers import Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap

from napari_sputum.core.arrays import Array
from napari_sputum.gui.view.layer_data import OURS
from napari_sputum.gui.view.napari_internals import forget_history, guard_removals


def label_colours(*colours: str) -> CyclicLabelColormap:
    """For labels 1, 2, ... napari's direct colour map would compile at every launch."""
    return CyclicLabelColormap(colors=["transparent", *colours])


class OwnLayers:
    def __init__(self, viewer: napari.Viewer) -> None:
        self.viewer = viewer
        self.image: Layer | None = None
        """The layer of the open image, ours or not. Every other layer is aligned with it."""
        self._layers: dict[str, Layer] = {}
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
        if active is not None and self.owns(active) and active is not self.get("image"):
            self.viewer.layers.selection.active = active
        return layer

    def show(
        self, role: str, kind: type[Layer], data: Any, corner: tuple[float, float] = (0, 0),
        step: float = 1, **style: Any,
    ) -> Any:  # fmt: skip
        """Put data in a layer. `corner` and `step` place its pixels among the image's."""
        placement = self._placement(corner, step)
        layer = self.get(role)
        if layer is None:
            return self.add(role, kind(data, name=role, **placement, **style))
        for name, value in placement.items():
            now = getattr(layer, name)
            if not np.array_equal(now.affine_matrix if name == "affine" else now, value):
                setattr(layer, name, value)
        if data is not None and layer.data is not data:
            editable = layer.editable
            layer.data = data
            layer.editable = editable
            if isinstance(layer, Labels):
                forget_history(layer)
        return layer

    def _to_world(self) -> Array:
        """The 3 × 3 matrix from the image's (row, column) to the world's last two axes."""
        if self.image is None:
            return np.eye(3)
        first = self.image.ndim - 2 - (not self.image.rgb and self.image.data.shape[-1] in (3, 4))
        points = np.zeros((3, self.image.ndim))
        points[:2, first : first + 2] = np.eye(2)
        down, across, origin = (
            np.array(self.image.data_to_world(p))[first : first + 2] for p in points
        )
        return np.vstack([np.column_stack([down - origin, across - origin, origin]), [0, 0, 1]])

    def _placement(self, corner: tuple[float, float], step: float) -> dict[str, Any]:
        matrix = self._to_world()
        shift = np.array(corner) + (step - 1) / 2
        units = {} if self.image is None else {"units": tuple(self.image.units[-2:])}
        if matrix[0, 1] or matrix[1, 0]:  # rotated or sheared
            return {"scale": (step, step), "translate": shift, "affine": matrix, **units}
        scale = np.diag(matrix)[:2]
        return {
            "scale": scale * step,
            "translate": matrix[:2, 2] + scale * shift,
            "affine": np.eye(3),
            **units,
        }

    def to_world(self, y: float, x: float) -> tuple[float, float]:
        row, column, _ = self._to_world() @ (y, x, 1)
        return float(row), float(column)

    def to_image(self, position: Any) -> tuple[float, float]:
        row, column, _ = np.linalg.solve(self._to_world(), (*position[-2:], 1))
        return float(row), float(column)

    @property
    def pixel_width(self) -> float:
        """Of one pixel of the image, in the world."""
        return float(np.hypot(*self._to_world()[:2, 1]))
