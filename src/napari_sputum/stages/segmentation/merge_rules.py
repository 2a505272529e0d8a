"""From a cell's regions to its nucleus: the rules of Taher et al. (2015), section 3.2."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage
from skimage.measure import label

from napari_sputum.core.arrays import Array, LabelImage, Mask
from napari_sputum.core.parallel import compiled
from napari_sputum.stages.declarations import setting
from napari_sputum.stages.segmentation.clumps import Cell, ClumpSettings
from napari_sputum.stages.segmentation.twins import AREA_RATIO, GREY_GAP

LARGEST_PATCH_SHARE = 0.25
"""Rule 1 keeps the patches that are at least this share of their mode's largest."""


class MergeSettings(ClumpSettings):
    drop_patches: bool = setting(
        True, "1. Drop tiny patches", "Keep only each mode's largest patches."
    )
    nucleus_choice: Literal["central", "darkest"] = setting(
        "central", "2. Nucleus is the", "Which mode is taken as the nucleus."
    )
    merge_similar: bool = setting(
        True, "3. Merge similar", "Merge neighbours of close grey level into the nucleus."
    )
    merge_tolerance: float = setting(
        30.0,
        "3. Grey tolerance",
        "How much lighter than the nucleus a merged neighbour may be.",
        (0, 128),
        unit="levels",
    )


class Patches(NamedTuple):
    """The connected parts of some regions, and for each number (0 is outside) its statistics."""

    labels: LabelImage
    region: Array
    area: Array
    grey: Array
    distance: Array
    """Mean distance of its pixels from the cell's centre."""


@compiled
def _tally(labels: LabelImage, regions: Array, grey: Array, centre: Array, count: int) -> Array:
    sums = np.zeros((4, count + 1))
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            patch = labels[y, x]
            if patch > 0:
                sums[0, patch] = regions[y, x]
                sums[1, patch] += 1
                sums[2, patch] += grey[y, x]
                sums[3, patch] += np.hypot(y - centre[0], x - centre[1])
    return sums


def _patches(cell: Cell, regions: Array) -> Patches:
    labels, count = label(regions, connectivity=1, return_num=True)
    grey = np.ascontiguousarray(cell.grey)
    sums = _tally(labels.astype(np.int32), regions.astype(np.int32), grey, cell.centre, count)
    return Patches(labels, sums[0].astype(int), sums[1], *(sums[2:] / sums[1].clip(1)))


def nuclei_of_modes(cell: Cell, modes: LabelImage, settings: MergeSettings) -> list[Mask]:
    """All five rules."""
    patches = _patches(cell, modes)
    kept = patches.area > 0
    if settings.drop_patches:
        largest = np.zeros(modes.max() + 1)
        np.maximum.at(largest, patches.region, patches.area)
        kept &= patches.area >= LARGEST_PATCH_SHARE * largest[patches.region]
        kept &= patches.area >= cell.pixels(settings.smallest_nucleus)
    if not kept.any():
        return []
    remoteness = patches.distance if settings.nucleus_choice == "central" else patches.grey
    area = np.bincount(patches.region, patches.area * kept)
    total = np.bincount(patches.region, patches.area * kept * remoteness)
    mode = np.argmin(np.where(area > 0, total / area.clip(1), np.inf))
    core = np.argmin(np.where(kept & (patches.region == mode), remoteness, np.inf))
    similar = patches.region == mode
    if settings.merge_similar:
        similar |= (patches.area > 0) & (
            patches.grey <= patches.grey[core] + settings.merge_tolerance
        )
    parts = _patches(cell, similar[patches.labels])
    return _finish(cell, parts, parts.labels[patches.labels == core][0], settings)


def nuclei_of_mask(cell: Cell, dark: Mask, settings: ClumpSettings) -> list[Mask]:
    """Of a mask's parts, the one that is both large and central; then rules 4 and 5."""
    parts = _patches(cell, dark)
    if len(parts.area) == 1:
        return []
    return _finish(
        cell,
        parts,
        int(np.argmax(parts.area / (parts.distance + 1) ** 3 * np.sqrt(parts.area))),
        settings,
    )


def _finish(cell: Cell, parts: Patches, main: int, settings: ClumpSettings) -> list[Mask]:
    nuclei = [_mask_of(parts, main, settings.fill_holes)]
    if not settings.find_mitosis:
        return nuclei
    ratio = parts.area / parts.area[main]
    alike = (ratio > AREA_RATIO) & (ratio < 1 / AREA_RATIO)
    alike &= np.abs(parts.grey - parts.grey[main]) < GREY_GAP
    alike[main] = False
    for other in np.flatnonzero(alike):
        twin = _mask_of(parts, int(other), settings.fill_holes)
        if not (twin & nuclei[0]).any() and all(_lies_free(cell, n) for n in (twin, nuclei[0])):
            return [*nuclei, twin]
    return nuclei


def _mask_of(parts: Patches, number: int, fill_holes: bool) -> Mask:
    mask: Array = parts.labels == number
    if fill_holes:
        window = ndimage.find_objects(mask.view(np.uint8))[0]
        mask[window] = ndimage.binary_fill_holes(mask[window])
    return mask


def _lies_free(cell: Cell, nucleus: Mask) -> bool:
    """Whether a nucleus is oval and wholly surrounded by this cell's cytoplasm."""
    spread = np.linalg.det(np.cov(np.nonzero(nucleus), bias=True) + np.eye(2) / 12)
    oval = nucleus.sum() > 0.93 * 4 * np.pi * np.sqrt(spread)
    return bool(oval and not (nucleus & ~ndimage.binary_erosion(cell.mask)).any())
