"""Segmentation: which cell does each detected pixel belong to, and is it nucleus?

Each method is a module with `segment(field, mask, settings, bundle, progress)`. Those that look
at one cell at a time leave the splitting of clumps to `clumps.each_cell`.
"""

from importlib import import_module

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import Field
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.segmentation.method import Segmentation, nothing
from napari_sputum.stages.settings import SegmentationSettings

SMALLEST_IMAGE = 5.0
"""µm. An image narrower than this cannot show a nucleus."""
FAINTEST_NUCLEUS = 8
"""An image whose grey levels all lie this close together is blank."""


def segment(
    field: Field,
    mask: Array,
    settings: SegmentationSettings,
    bundle: Bundle,
    progress: Progress = no_progress,
) -> Segmentation:
    too_small = min(field.shape) * field.pixel_size < SMALLEST_IMAGE or min(field.shape) < 8
    if too_small or np.ptp(field.grey) < FAINTEST_NUCLEUS or not mask.any():
        return nothing(field.shape)
    method = import_module(f"{__package__}.{settings.method}")
    result: Segmentation = method.segment(field, mask, settings, bundle, progress)
    return result
