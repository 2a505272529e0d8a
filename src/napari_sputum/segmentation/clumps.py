"""Splitting a mask into cells, for the methods that look at one cell at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_sputum.arrays import Array, Box, Progress, in_parallel
from napari_sputum.field import GLASS, Field
from napari_sputum.networks.field import source_positions
from napari_sputum.segmentation import Segmentation
from napari_sputum.segmentation.growth import grow_evenly, peaks
from napari_sputum.settings import SegmentationSettings

# All in µm.
SPLIT_PIXEL_SIZE = 0.8
NUCLEUS_SCALE, SURROUND_SCALE = 1.8, 6.0
LARGEST_CELL_RADIUS = 36.0


class Cell(NamedTuple):
    """One cell, cut out by its bounding box."""

    rgb: Array
    grey: Array
    mask: Array
    centre: Array
    pixel_size: float

    def pixels(self, area: float) -> float:
        """An area in µm², in pixels."""
        return area / self.pixel_size**2


class Division(NamedTuple):
    """A method's answer for one cell."""

    nuclei: list[Array]
    """Masks: none, one, or two in mitosis."""
    regions: Array
    errors: Array | None = None


def split_clumps(field: Field, mask: Array, settings: SegmentationSettings) -> tuple[Array, Array]:
    """Instance labels of the cells, and the centre of each."""
    if field.single_cell or not settings.split_clumps:
        labels, count = ndimage.label(mask)
        if not field.single_cell:
            return labels, np.array(ndimage.center_of_mass(mask, labels, range(1, count + 1)))
        middle = (np.array(field.shape) - 1) / 2
        rows, columns = np.indices(field.shape, sparse=True)
        closeness = np.exp(-8 * np.hypot(rows / middle[0] - 1, columns / middle[1] - 1) ** 2)
        main = 1 + np.argmax(np.bincount(labels.ravel(), closeness.ravel())[1:])
        return ndimage.binary_fill_holes(labels == main).astype(np.int32), middle[None]
    grid = field.resampled(SPLIT_PIXEL_SIZE)
    # Eosin and orange G pass red light; haematoxylin does not.
    darkness = -np.log10((grid.rgb @ np.float32([0.6, 0.4, 0]) + 10) / (GLASS + 10))
    core, surround = (
        ndimage.gaussian_filter(darkness, scale / SPLIT_PIXEL_SIZE, truncate=3)
        for scale in (NUCLEUS_SCALE, SURROUND_SCALE)
    )
    spacing = round(settings.cell_spacing / SPLIT_PIXEL_SIZE)
    found = peaks(core - surround, spacing, settings.centre_contrast)
    centres = (
        ((found + 0.5) * grid.step + grid.offset).astype(int).clip(0, np.array(mask.shape) - 1)
    )
    inside = mask[tuple(centres.T)]
    rows, columns = (at.round().astype(int) for at in source_positions(grid, field.shape))
    covered = mask[np.searchsorted(rows, range(len(core))).clip(0, len(rows) - 1)]
    covered = covered[:, np.searchsorted(columns, range(core.shape[1])).clip(0, len(columns) - 1)]
    room = ndimage.binary_dilation(covered)
    territory = grow_evenly(found[inside], room, LARGEST_CELL_RADIUS / SPLIT_PIXEL_SIZE)
    return territory[rows].take(columns, axis=1) * mask, centres[inside].astype(float)


def each_cell(
    field: Field,
    mask: Array,
    settings: SegmentationSettings,
    progress: Progress,
    divide: Callable[[Cell, SegmentationSettings], Division],
) -> Segmentation:
    """Split the clumps, and let `divide` find the nucleus of each cell."""
    labels, centres = split_clumps(field, mask, settings)
    smallest = settings.smallest_nucleus / field.pixel_size**2
    rgb, grey = field.balanced, field.grey
    found = [
        (label, Box(at[0].start, at[1].start, at[0].stop, at[1].stop))
        for label, at in enumerate(ndimage.find_objects(labels), 1)
        if at
    ]

    def work(index: int) -> tuple[Array, Division]:
        progress(index / len(found))
        label, box = found[index]
        inside = labels[box.slices] == label
        centre = centres[label - 1] - box[:2]
        cell = Cell(rgb[box.slices], grey[box.slices], inside, centre, field.pixel_size)
        return inside, divide(cell, settings)

    cells, nuclei, regions = (np.zeros(field.shape, np.int32) for _ in range(3))
    twins, curves, count = [], [], 0
    divisions = in_parallel(work, range(len(found)))
    for (_, box), (inside, division) in zip(found, divisions, strict=True):
        regions[box.slices][inside] = division.regions[inside]
        curves += [] if division.errors is None else [division.errors]
        parts = [part & inside for part in division.nuclei if (part & inside).sum() >= smallest]
        if not parts:
            continue
        count += 1
        cells[box.slices][inside] = nuclei[box.slices][parts[0]] = count
        if len(parts) == 2 and field.single_cell:
            nuclei[box.slices][parts[1]] = count
            twins.append((count, count))
        elif len(parts) == 2:
            count += 1
            first, second = (ndimage.distance_transform_edt(~part) for part in parts)
            cells[box.slices][inside & (second < first)] = count
            nuclei[box.slices][parts[1] & ~parts[0]] = count
            twins.append((count - 1, count))
    steps = max(map(len, curves), default=0)
    errors = np.sum([np.pad(c, (0, steps - len(c)), "edge") for c in curves], 0) if curves else None
    return Segmentation(cells, nuclei, np.array(twins, int).reshape(-1, 2), regions, errors)
