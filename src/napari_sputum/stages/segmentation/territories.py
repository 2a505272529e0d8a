"""Dividing a field network's pixels among its nuclei, by whichever maps that network gives."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.spatial import KDTree

from napari_sputum.core.arrays import Array, Indices, LabelImage, Mask, Points
from napari_sputum.models.networks.field import LARGEST_REACH, PIXEL_SIZE, POINTER_SLACK, Maps
from napari_sputum.stages.segmentation.growth import grow, grow_evenly, planted
from napari_sputum.stages.segmentation.twins import SMALLEST_TWIN

# All in µm.
LARGEST_NUCLEUS_RADIUS = 16.0
LARGEST_CELL_RADIUS = 52.0

OVERREACH = 2.4
"""Cells are not round, so cytoplasm may lie this many predicted radii from its nucleus."""
POINTER_LIMIT = 1.7
SHALLOW_VALLEY = 0.8
TWINS_ROOM = 2.5
"""A cell with two nuclei has this many times their area."""


class Nuclei(NamedTuple):
    """On the network's grid. Label n belongs to the centre in row n − 1."""

    seeds: LabelImage
    """Those that are large enough to keep."""
    pixels: Indices
    """The flat positions of the pixels of all, kept or not."""
    owners: Indices
    """The label at each of those."""
    area: Array
    """In pixels, for each centre."""

    @property
    def radius(self) -> Array:
        return np.asarray(np.sqrt(self.area / np.pi))

    def mean_of(self, plane: Array) -> Array:
        """Over each nucleus, from 0 to 1."""
        sums = np.bincount(self.owners, plane.ravel()[self.pixels], len(self.area) + 1)
        return np.asarray(sums[1:] / self.area.clip(1) / 255)


class Divider(Protocol):
    centres: Points

    def zones(self, near_nucleus: Mask) -> LabelImage:
        """Where each centre's nucleus may lie."""

    def cells(self, nuclei: Nuclei, detected: Mask, reach: float) -> tuple[LabelImage, Mask]:
        """Each nucleus's cell, and whether that has room for a second nucleus."""


def divider_for(maps: Maps, peaks: Points) -> Divider:
    return ByPointers(maps, peaks) if "down" in maps.planes else ByReach(maps, peaks)


def _border_toll(maps: Maps) -> Array:
    return maps["border"] // 12


class ByPointers:
    """Each pixel goes to the nucleus that it points at, as with the lung network."""

    def __init__(self, maps: Maps, peaks: Points) -> None:
        self.centres = _one_to_a_nucleus(peaks, maps)
        self._pointers = np.stack([maps["down"], maps["across"]])
        self._toll = _border_toll(maps)

    def _grow(self, seeds: LabelImage, within: Mask, limit: float) -> LabelImage:
        centres = self.centres.astype(float)
        slack = np.full(len(centres), POINTER_SLACK / PIXEL_SIZE)
        return grow(seeds, centres, slack, within, self._toll, limit, self._pointers)

    def zones(self, near_nucleus: Mask) -> LabelImage:
        return self._grow(planted(self.centres, near_nucleus.shape), near_nucleus, 1.2)

    def cells(self, nuclei: Nuclei, detected: Mask, reach: float) -> tuple[LabelImage, Mask]:
        cells = self._grow(nuclei.seeds, detected, POINTER_LIMIT * reach)
        room = np.bincount(cells.ravel(), minlength=len(self.centres) + 1)[1:] / nuclei.area.clip(1)
        return cells, (room > TWINS_ROOM) & (nuclei.area * PIXEL_SIZE**2 > SMALLEST_TWIN)


class ByReach:
    """Each nucleus says how far its cell reaches, as with the cervical network."""

    def __init__(self, maps: Maps, peaks: Points) -> None:
        self.centres, self._maps = peaks, maps

    def zones(self, near_nucleus: Mask) -> LabelImage:
        return grow_evenly(self.centres, near_nucleus, LARGEST_NUCLEUS_RADIUS / PIXEL_SIZE)

    def cells(self, nuclei: Nuclei, detected: Mask, reach: float) -> tuple[LabelImage, Mask]:
        epithelial = nuclei.mean_of(self._maps["epithelial"])
        radius = _cell_radius(nuclei.radius, nuclei.mean_of(self._maps["reach"]), epithelial)
        centres, toll = self.centres.astype(float), _border_toll(self._maps)
        cells = grow(nuclei.seeds, centres, radius, detected, toll, OVERREACH * reach)
        return cells, (epithelial > 0.5) & (radius > 2.2 * nuclei.radius)


def _cell_radius(nucleus_radius: Array, reach: Array, epithelial: Array) -> Array:
    # A likely leukocyte gets only a rim, so that it takes little from the cell that it lies on.
    rim = 0.55 * nucleus_radius + 1.5
    reach = reach * LARGEST_REACH / PIXEL_SIZE
    reach = np.maximum(rim + (reach - rim) * np.minimum(2 * epithelial, 1), rim)
    return np.asarray(np.minimum(reach, LARGEST_CELL_RADIUS / PIXEL_SIZE / OVERREACH))


def _one_to_a_nucleus(centres: Points, maps: Maps) -> Points:
    """Without the lesser of two peaks that no valley parts, as on a large or lobed nucleus."""
    pairs = KDTree(centres).query_pairs(LARGEST_NUCLEUS_RADIUS / PIXEL_SIZE, output_type="ndarray")
    line = np.linspace(centres[pairs[:, 0]], centres[pairs[:, 1]], 13).round().astype(int)
    heights = maps["centre"][line[..., 0], line[..., 1]]
    joined = heights.min(axis=0) > SHALLOW_VALLEY * np.minimum(heights[0], heights[-1])
    lesser = np.where(heights[0] < heights[-1], pairs[:, 0], pairs[:, 1])
    return np.delete(centres, lesser[joined], axis=0)
