"""Where a picture's pixels lie in napari's world, by the transforms of the layer that shows it."""

from typing import Any, NamedTuple, Self

import napari
import numpy as np
from napari.layers import Image, Layer

from napari_sputum.core.arrays import Array
from napari_sputum.core.grids import GridMap

Point = tuple[float, float]
TRANSFORMS = "scale", "translate", "rotate", "shear", "affine", "units"
"""The events of a layer that move it."""


def plane_axes(layer: Image) -> slice:
    """The axes of rows and columns."""
    has_colours_last = not layer.rgb and layer.ndim > 2 and layer.data.shape[-1] in (3, 4)
    first = layer.ndim - (3 if has_colours_last else 2)
    return slice(first, first + 2)


def plane_matrix(layer: Image) -> Array:
    """3 × 3, from a layer's (row, column, 1) to the world, in the layer's units."""
    axes, points = plane_axes(layer), np.zeros((3, layer.ndim))
    points[:2, axes] = np.eye(2)
    down, across, origin = (np.array(layer.data_to_world(point))[axes] for point in points)
    return np.vstack([np.column_stack([down - origin, across - origin, origin]), [0, 0, 1]])


def pixel_sides(linear: Array) -> Point:
    """The height and width that a matrix gives a pixel, apart from its rotation and shear."""
    height, width = np.abs(np.diag(np.linalg.qr(linear[:2, :2], mode="r")))
    return float(height), float(width)


def unit_factors(viewer: napari.Viewer, layer: Layer) -> Array:
    """From each axis of a layer to the units of camera and pointer, which all layers share."""
    shared = viewer.layers.extent.units
    if shared is None or len(shared) < layer.ndim:  # napari then draws without units
        return np.ones(layer.ndim)
    pairs = zip(layer.units, shared[-layer.ndim :], strict=True)
    return np.array([(1.0 * own).m_as(unit) if own != unit else 1.0 for own, unit in pairs])


class Placement(NamedTuple):
    matrix: Array
    """3 × 3, from the picture's (row, column, 1) to the world, in `units`."""
    units: tuple[Any, ...]

    @classmethod
    def of(cls, layer: Image, picture_shape: tuple[int, int]) -> Self:
        """The shapes differ if the layer's pixels are oblong, since a picture's are square."""
        axes = plane_axes(layer)
        grid = GridMap.resizing(picture_shape, layer.data.shape[axes])
        to_layer = grid.matrix.copy()
        to_layer[:2, 2] = grid.centres(np.zeros(2))
        return cls(plane_matrix(layer) @ to_layer, tuple(layer.units[axes]))

    def of_overlay(self, corner: Point, step: float) -> dict[str, Any]:
        """The transforms of a layer whose pixels are `step` of the picture's, from `corner` on.

        The size goes into `scale`, since napari sizes points by that alone.
        """
        sides = np.array(pixel_sides(self.matrix))
        rest = self.matrix @ np.diag([*1 / sides, 1])
        translate = sides * (np.array(corner) + (step - 1) / 2)
        if np.allclose(rest[:2, :2], np.eye(2)):
            translate, rest = translate + rest[:2, 2], np.eye(3)
        return {
            "scale": sides * step,
            "translate": translate,
            "rotate": np.eye(2),
            "shear": np.zeros(1),
            "affine": rest,
            "units": self.units,
        }
