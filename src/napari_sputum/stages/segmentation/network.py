"""Nuclei and cytoplasm from the networks' maps."""

import numpy as np
from scipy.spatial import KDTree

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import Field
from napari_sputum.core.parallel import compiled
from napari_sputum.core.progress import Progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.models.networks.crop import crop_maps, strongest_part
from napari_sputum.models.networks.field import (
    LARGEST_REACH,
    PIXEL_SIZE,
    POINTER_SLACK,
    Maps,
    enlarge,
    field_maps,
    source_positions,
)
from napari_sputum.stages.segmentation.growth import grow, grow_evenly, peaks, planted
from napari_sputum.stages.segmentation.method import Segmentation, nothing
from napari_sputum.stages.segmentation.twins import SMALLEST_TWIN, touching_pairs
from napari_sputum.stages.settings import SegmentationSettings

# All in µm.
CLOSEST_CENTRES = 2.5
LARGEST_NUCLEUS_RADIUS = 16.0
LARGEST_CELL_RADIUS = 52.0

OVERREACH = 2.4
"""Cells are not round, so cytoplasm may lie this many predicted radii from its nucleus."""
POINTER_LIMIT = 1.7
SHALLOW_VALLEY = 0.8
TWINS_ROOM = 2.5
"""A cell with two nuclei has this many times their area."""


def segment(
    field: Field, mask: Array, settings: SegmentationSettings, bundle: Bundle, progress: Progress
) -> Segmentation:
    if field.single_cell:
        return _segment_crop(field, mask, settings, bundle)
    maps = field_maps(field, bundle, progress)
    grid = maps.grid
    on_field = [
        ((np.arange(grid.rgb.shape[axis]) + 0.5) * grid.step + grid.offset[axis]).astype(int)
        for axis in (0, 1)
    ]
    detected = mask.take(on_field[0], 0, mode="clip").take(on_field[1], 1, mode="clip")
    centres = peaks(
        maps["centre"], round(CLOSEST_CENTRES / PIXEL_SIZE), settings.centre_threshold * 255
    )
    centres = centres[detected[tuple(centres.T)]]

    pointers = np.stack([maps["down"], maps["across"]]) if "down" in maps.planes else None
    if pointers is not None:
        centres = _one_to_a_nucleus(centres, maps)

    # A faint nucleus is outlined at a share of its own peak, so that a sure centre is never lost.
    at_centre = maps["nucleus"][tuple(centres.T)]
    cuts = np.append(255, settings.nucleus_threshold * np.minimum(at_centre * 1.2, 255))
    near_nucleus = maps["nucleus"] > settings.nucleus_threshold * 40
    toll = maps["border"] // 12
    if pointers is None:
        zones = grow_evenly(centres, near_nucleus, LARGEST_NUCLEUS_RADIUS / PIXEL_SIZE)
    else:
        slack = np.full(len(centres), POINTER_SLACK / PIXEL_SIZE)
        start = planted(centres, near_nucleus.shape)
        zones = grow(start, centres.astype(float), slack, near_nucleus, toll, 1.2, pointers)
    inside = np.flatnonzero(zones)
    inside = inside[maps["nucleus"].ravel()[inside] > cuts[zones.ravel()[inside]]]
    owner = zones.ravel()[inside]
    pixels = np.bincount(owner, minlength=len(cuts))
    kept = pixels * PIXEL_SIZE**2 >= settings.smallest_nucleus
    cuts[~kept] = 256
    seeds = np.zeros_like(zones)
    seeds.ravel()[inside] = owner * kept[owner]

    def mean_over_nuclei(name: str) -> Array:
        sums = np.bincount(owner, maps[name].ravel()[inside], len(cuts))
        return np.asarray((sums / pixels.clip(1))[1:] / 255)

    radius = np.sqrt(pixels[1:] / np.pi)
    if pointers is None:
        epithelial = mean_over_nuclei("epithelial")
        reach = _cell_radius(radius, mean_over_nuclei("reach"), epithelial)
        limit = OVERREACH * settings.cytoplasm_reach
        territory = grow(seeds, centres.astype(float), reach, detected, toll, limit)
        roomy = (epithelial > 0.5) & (reach > 2.2 * radius)
    else:
        limit = POINTER_LIMIT * settings.cytoplasm_reach
        territory = grow(seeds, centres.astype(float), slack, detected, toll, limit, pointers)
        room = np.bincount(territory.ravel(), minlength=len(cuts)) / pixels.clip(1)
        roomy = ((room > TWINS_ROOM) & (pixels * PIXEL_SIZE**2 > SMALLEST_TWIN))[1:]

    rows, columns = source_positions(grid, field.shape)
    nearest = rows.round().astype(np.uint32), columns.round().astype(np.uint32)
    probability = enlarge(maps["nucleus"], rows, columns)
    cells, nuclei = _at_full_size(territory, zones, cuts * 257, probability, mask, *nearest)
    pairs = touching_pairs(centres, radius, kept[1:] & roomy, PIXEL_SIZE)
    unparted = maps["border"][tuple((centres[pairs].sum(axis=1) // 2).T)] < 64
    return Segmentation(cells, nuclei, pairs[unparted] + 1)


def _cell_radius(nucleus_radius: Array, reach: Array, epithelial: Array) -> Array:
    # A likely leukocyte gets only a rim, so that it takes little from the cell that it lies on.
    rim = 0.55 * nucleus_radius + 1.5
    reach = reach * LARGEST_REACH / PIXEL_SIZE
    reach = np.maximum(rim + (reach - rim) * np.minimum(2 * epithelial, 1), rim)
    return np.asarray(np.minimum(reach, LARGEST_CELL_RADIUS / PIXEL_SIZE / OVERREACH))


def _one_to_a_nucleus(centres: Array, maps: Maps) -> Array:
    """Without the lesser of two peaks that no valley parts, as on a large or lobed nucleus."""
    pairs = KDTree(centres).query_pairs(LARGEST_NUCLEUS_RADIUS / PIXEL_SIZE, output_type="ndarray")
    line = np.linspace(centres[pairs[:, 0]], centres[pairs[:, 1]], 13).round().astype(int)
    heights = maps["centre"][line[..., 0], line[..., 1]]
    joined = heights.min(axis=0) > SHALLOW_VALLEY * np.minimum(heights[0], heights[-1])
    lesser = np.where(heights[0] < heights[-1], pairs[:, 0], pairs[:, 1])
    return np.delete(centres, lesser[joined], axis=0)


@compiled
def _at_full_size(
    territory: Array, zones: Array, cuts: Array, probability: Array, mask: Array,
    rows: Array, columns: Array,
) -> tuple[Array, Array]:  # fmt: skip
    cells, nuclei = np.zeros(mask.shape, np.int32), np.zeros(mask.shape, np.int32)
    for y in range(rows.size):
        for x in range(columns.size):
            zone = zones[rows[y], columns[x]]
            if zone and probability[y, x] > cuts[zone]:
                cells[y, x] = nuclei[y, x] = zone
            elif mask[y, x]:
                cells[y, x] = territory[rows[y], columns[x]]
    return cells, nuclei


def _segment_crop(
    field: Field, mask: Array, settings: SegmentationSettings, bundle: Bundle
) -> Segmentation:
    probability = crop_maps(field, bundle)[1]
    peak = probability.max()
    nucleus = strongest_part(probability, settings.nucleus_threshold * min(1.2 * peak, 1))
    area = nucleus.sum() * field.pixel_size**2
    if peak < settings.centre_threshold or area < settings.smallest_nucleus:
        return nothing(field.shape)
    cell = strongest_part(mask + nucleus * float(mask.size))
    return Segmentation(cell.astype(np.int32), nucleus.astype(np.int32), np.zeros((0, 2), int))
