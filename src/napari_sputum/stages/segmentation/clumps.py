"""Splitting a mask into cells, for the methods that look at one cell at a time."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import ndimage

from napari_sputum.core.arrays import Array, GreyImage, LabelImage, Mask, Points, RGBImage
from napari_sputum.core.field import GLASS, Field
from napari_sputum.core.geometry import Box
from napari_sputum.core.parallel import in_parallel
from napari_sputum.core.progress import Progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.declarations import setting
from napari_sputum.stages.segmentation.growth import grow_evenly, peaks
from napari_sputum.stages.segmentation.method import (
    NucleusSettings,
    Segmentation,
    SegmentationMethod,
)
from napari_sputum.stages.segmentation.twins import neighbouring_twins

# All in µm.
SPLIT_PIXEL_SIZE = 0.8
NUCLEUS_SCALE, SURROUND_SCALE = 1.8, 6.0
LARGEST_CELL_RADIUS = 36.0

ROUNDNESS = 0.35
THREADS_BELOW = 0.18
"""µm a pixel. In coarser images a cell is so little work that threads only fight for the GIL."""


class ClumpSettings(NucleusSettings):
    """Of the methods that look at one cell at a time."""

    split_clumps: bool = setting(
        True, "Split clumps", "Divide touching cells among their dark centres."
    )
    cell_spacing: float = setting(
        6.0, "Cell spacing", "Dark centres closer than this belong to one cell.", (3, 40), unit="µm"
    )
    centre_contrast: float = setting(
        0.1,
        "Centre contrast",
        "How much darker than its surroundings a centre must be.",
        (0.01, 0.5),
        unit="OD",
    )
    search_radius: float = setting(
        9.0,
        "Search radius",
        "How far from a cell's dark centre its nucleus is sought.",
        (4, 40),
        unit="µm",
    )
    fill_holes: bool = setting(True, "Fill holes", "Fill the holes of each nucleus.")
    find_mitosis: bool = setting(
        True, "Find mitosis", "Keep a second, like nucleus in the same cytoplasm."
    )


Own = TypeVar("Own", bound=ClumpSettings)


class Cell(NamedTuple):
    """One cell, cut out by its bounding box."""

    rgb: RGBImage
    grey: GreyImage
    mask: Mask
    centre: Array
    pixel_size: float

    def pixels(self, area: float) -> float:
        """An area in µm², in pixels."""
        return area / self.pixel_size**2


class Division(NamedTuple):
    """A method's answer for one cell."""

    nuclei: list[Mask]
    """Masks: none, one, or two in mitosis."""
    regions: LabelImage
    errors: Array | None = None


def _is_round(darkness: Array, points: Points) -> Mask:
    """Whether each peak falls away in every direction; a fold of cytoplasm is a ridge."""
    padded, (y, x) = np.pad(darkness, 3, "edge"), points.T + 3
    steps = (3, 0), (0, 3), (2, 2), (2, -2)
    falls = [2 * padded[y, x] - padded[y + v, x + u] - padded[y - v, x - u] for v, u in steps]
    return np.asarray(np.min(falls, axis=0) > ROUNDNESS * np.max(falls, axis=0))


def split_clumps(field: Field, mask: Mask, settings: ClumpSettings) -> tuple[LabelImage, Points]:
    """Instance labels of the cells, and the centre of each."""
    if field.single_cell or not settings.split_clumps:
        labels, count = ndimage.label(mask)
        if not field.single_cell:
            return labels, np.array(ndimage.center_of_mass(mask, labels, range(1, count + 1)))
        middle = (np.array(field.shape) - 1) / 2
        y, x = np.indices(field.shape, sparse=True)
        closeness = np.exp(-8 * np.hypot(y / middle[0] - 1, x / middle[1] - 1) ** 2)
        main = 1 + np.argmax(np.bincount(labels.ravel(), closeness.ravel())[1:])
        return ndimage.binary_fill_holes(labels == main).astype(np.int32), middle[None]
    grid = field.resampled(SPLIT_PIXEL_SIZE)
    # Eosin and orange G pass red light; haematoxylin does not.
    darkness = -np.log10((grid.rgb @ np.array([0.6, 0.4, 0], np.float32) + 10) / (GLASS + 10))
    core, surround = (
        ndimage.gaussian_filter(darkness, scale / SPLIT_PIXEL_SIZE, truncate=3)
        for scale in (NUCLEUS_SCALE, SURROUND_SCALE)
    )
    spacing = round(settings.cell_spacing / SPLIT_PIXEL_SIZE)
    found = peaks(core - surround, spacing, settings.centre_contrast)
    found = found[_is_round(core - surround, found)]
    centres = grid.field_pixels(found)
    inside = mask[tuple(centres.T)]
    rows, columns = grid.nearest_lines()
    covered = mask[np.searchsorted(rows, range(len(core))).clip(0, len(rows) - 1)]
    covered = covered[:, np.searchsorted(columns, range(core.shape[1])).clip(0, len(columns) - 1)]
    room = ndimage.binary_dilation(covered)
    territory = grow_evenly(found[inside], room, LARGEST_CELL_RADIUS / SPLIT_PIXEL_SIZE)
    return territory[rows].take(columns, axis=1) * mask, centres[inside].astype(float)


def cell_by_cell(
    settings: type[Own], divide: Callable[[Cell, Own], Division]
) -> SegmentationMethod[Own]:
    """The method that splits the clumps, and lets `divide` find the nucleus of each cell."""
    return SegmentationMethod(settings, partial(_each_cell, divide))


def _each_cell(
    divide: Callable[[Cell, Own], Division],
    field: Field,
    mask: Mask,
    settings: Own,
    bundle: Bundle,
    progress: Progress,
) -> Segmentation:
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
        inside, centre = labels[box.slices] == label, centres[label - 1] - box[:2]
        whole = Box.of(box.shape)
        near, searched = whole, inside
        if settings.split_clumps and not field.single_cell:
            # In a smear, folds and overlaps further out are often darker than the nucleus.
            radius = settings.search_radius / field.pixel_size
            near = Box.of((1, 1), *centre.astype(int)).grown(int(radius)).clipped(whole)
            rows, columns = np.ogrid[near.slices]
            searched = inside[near.slices] & (
                np.hypot(rows - centre[0], columns - centre[1]) < radius
            )
        if not searched.any():
            return inside, Division([], np.zeros(box.shape, int))
        window = Box.of(near.shape, box.top + near.top, box.left + near.left).slices
        cell = Cell(rgb[window], grey[window], searched, centre - near[:2], field.pixel_size)
        nuclei, regions, errors = divide(cell, settings)

        def placed(part: Array) -> Array:
            out = np.zeros(box.shape, part.dtype)
            out[near.slices] = part
            return out

        return inside, Division([placed(one) for one in nuclei], placed(regions), errors)

    cells, nuclei, regions = (np.zeros(field.shape, np.int32) for _ in range(3))
    twins, curves, count = [], [], 0
    spread = in_parallel if field.pixel_size < THREADS_BELOW else map
    divisions = spread(work, range(len(found)))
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
    if settings.find_mitosis and not field.single_cell:
        twins += neighbouring_twins(field, cells, nuclei).tolist()
    steps = max(map(len, curves), default=0)
    errors = np.sum([np.pad(c, (0, steps - len(c)), "edge") for c in curves], 0) if curves else None
    return Segmentation(cells, nuclei, np.array(twins, int).reshape(-1, 2), regions, errors)
