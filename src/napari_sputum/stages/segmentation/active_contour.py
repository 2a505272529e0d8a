"""Otsu's threshold refined by an active contour, as Taher et al. (2015) propose in section 7.

The contour is Chan and Vese's, moved by threshold dynamics. It compares the nucleus with the ring
of cytoplasm around it, not with the whole cell, so uneven cytoplasm does not mislead it.
"""

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from napari_sputum.core.arrays import GreyImage, Mask
from napari_sputum.core.geometry import Box
from napari_sputum.stages.declarations import setting
from napari_sputum.stages.segmentation.clumps import (
    Cell,
    ClumpSettings,
    Division,
    cell_by_cell,
)
from napari_sputum.stages.segmentation.merge_rules import nuclei_of_mask

ROOM = 4.0
"""µm that the contour may move beyond Otsu's outline."""
LARGEST_NUCLEUS = 350.0
"""µm². While more than this is dark, the dark class holds cytoplasm, and is divided again."""


class ContourSettings(ClumpSettings):
    contour_steps: int = setting(
        20,
        "Contour steps",
        "Steps of the active contour; 0 leaves Otsu's outline.",
        (0, 60),
        main=True,
    )
    contour_smoothing: float = setting(
        1.2, "Contour smoothing", "The stiffness of the contour.", (0.1, 3), unit="µm", main=True
    )


def _divide(cell: Cell, settings: ContourSettings) -> Division:
    dark = cell.mask
    for _ in range(4):
        dark = dark & (cell.grey <= threshold_otsu(cell.grey[dark]))
        if dark.sum() < cell.pixels(LARGEST_NUCLEUS):
            break
    regions = cell.mask * (2 - dark)
    moved = np.zeros_like(dark)
    for nucleus in nuclei_of_mask(cell, dark, settings):
        rows, columns = ndimage.find_objects(nucleus.view(np.uint8))[0]
        box = Box(rows.start, columns.start, rows.stop, columns.stop)
        window = box.grown(round(ROOM / cell.pixel_size)).clipped(Box.of(dark.shape)).slices
        sigma = settings.contour_smoothing / cell.pixel_size
        moved[window] |= evolve(
            cell.grey[window], cell.mask[window], nucleus[window], sigma, settings.contour_steps
        )
    return Division(nuclei_of_mask(cell, moved, settings), regions)


def evolve(grey: GreyImage, allowed: Mask, inside: Mask, sigma: float, steps: int) -> Mask:
    """Move an outline toward the edge of a dark object; `sigma`, in pixels, is its stiffness."""
    for _ in range(steps):
        spread = ndimage.gaussian_filter(inside.astype(np.float32), sigma, truncate=2.5)
        ring = allowed & ~inside & (spread > 0)
        if not ring.any() or not inside.any():
            break
        dark, light = grey[inside].mean(), grey[ring].mean()
        pull = (((dark + light) / 2 - grey) / max(light - dark, 1)).clip(-0.45, 0.45)
        moved = allowed & (spread + pull > 0.5)
        if (moved == inside).all():
            break
        inside = moved
    return inside


METHOD = cell_by_cell(ContourSettings, _divide)
