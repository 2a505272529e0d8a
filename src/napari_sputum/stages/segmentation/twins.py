"""Two nuclei in one cytoplasm, after each has been given a cell of its own."""

import numpy as np
from scipy.spatial import KDTree

from napari_sputum.core.arrays import Array, Indices, LabelImage, Mask, Points
from napari_sputum.core.field import Field

AREA_RATIO = 0.6
GREY_GAP = 12
"""A second nucleus must resemble the first; a leukocyte is smaller, darker or lobed."""
LARGEST_GAP = 2.5
"""µm between the two nuclei."""
SMALLEST_TWIN = 32.0
"""µm². Most leukocytes' nuclei are smaller."""


def touching_pairs(centres: Points, radius: Array, eligible: Mask, pixel_size: float) -> Indices:
    """Rows (N, 2) of eligible nuclei that are of like size and all but touch."""
    gap = LARGEST_GAP / pixel_size
    rows = np.flatnonzero(eligible)
    farthest = 2 * radius[rows].max(initial=0) + gap
    pairs = rows[KDTree(centres[rows]).query_pairs(farthest, output_type="ndarray")]
    a, b = pairs.T
    touching = np.hypot(*(centres[a] - centres[b]).T) < radius[a] + radius[b] + gap
    alike = 2 * np.abs(np.log(radius[a] / radius[b])) < -np.log(AREA_RATIO)
    return np.asarray(pairs[touching & alike])


def neighbouring_twins(field: Field, cells: LabelImage, nuclei: LabelImage) -> Indices:
    """Labels of like nuclei that touch. Cells that merely touch have too little cytoplasm."""
    y, x = np.nonzero(nuclei)
    owner = nuclei[y, x]
    area = np.bincount(owner, minlength=cells.max() + 1).clip(1)
    row, column, grey = (np.bincount(owner, v, len(area)) / area for v in (y, x, field.grey[y, x]))
    roomy = np.bincount(cells[::2, ::2].ravel(), minlength=len(area)) * 4 > 5 * area
    eligible = roomy & (area * field.pixel_size**2 > SMALLEST_TWIN) & (np.arange(len(area)) > 0)
    centres, radius = np.column_stack([row, column]), np.sqrt(area / np.pi)
    pairs = touching_pairs(centres, radius, eligible, field.pixel_size)
    return np.asarray(pairs[np.ptp(grey[pairs], axis=1) < GREY_GAP])
