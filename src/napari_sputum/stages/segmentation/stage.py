"""Segmentation: its methods, its settings and its entry point."""

from typing import Any

import numpy as np

from napari_sputum.core.arrays import Mask
from napari_sputum.core.field import Field
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.declarations import MethodChoice, setting, settings_of
from napari_sputum.stages.segmentation import (
    active_contour,
    fuzzy_c_means,
    hopfield,
    mean_shift,
    network,
)
from napari_sputum.stages.segmentation.method import Segmentation, SegmentationMethod, nothing

SMALLEST_IMAGE = 5.0
"""µm. An image narrower than this cannot show a nucleus."""
FAINTEST_NUCLEUS = 8
"""An image whose grey levels all lie this close together is blank."""


METHODS: dict[str, SegmentationMethod[Any]] = {
    "network": network.METHOD,
    "mean_shift": mean_shift.METHOD,
    "hopfield": hopfield.METHOD,
    "fuzzy_c_means": fuzzy_c_means.METHOD,
    "active_contour": active_contour.METHOD,
}


class SegmentationSettings(*settings_of(METHODS), MethodChoice):  # type: ignore[misc]
    """Splits clumps into cells, and cells into nucleus and cytoplasm."""

    methods = METHODS
    method: str = setting(
        "network", "Method", "How nuclei are outlined.", main=True, options=tuple(METHODS)
    )


def segment(
    field: Field,
    mask: Mask,
    settings: SegmentationSettings,
    bundle: Bundle,
    progress: Progress = no_progress,
) -> Segmentation:
    """Divide the detected pixels into cells, and each cell into nucleus and cytoplasm.

    Parameters
    ----------
    field
        The pixels, with their size and white point.
    mask
        The pixels that are cell, from any detection method.
    settings
        The method and its own settings. Lengths are in µm.
    bundle
        Supplies the networks.
    progress
        Told the finished share of the work.

    Returns
    -------
    Segmentation
        Label images of the field's shape. They are empty if the field is blank, or narrower than
        `SMALLEST_IMAGE`.

    Raises
    ------
    InputError
        If the bundle lacks a network that the method needs.

    Examples
    --------
    >>> found = segment(field, mask, SegmentationSettings(method="hopfield"), Bundle.default())
    >>> is_cytoplasm = (found.cells > 0) & (found.nuclei == 0)
    """
    too_small = min(field.shape) * field.pixel_size < SMALLEST_IMAGE or min(field.shape) < 8
    if too_small or np.ptp(field.grey) < FAINTEST_NUCLEUS or not mask.any():
        return nothing(field.shape)
    return METHODS[settings.method].segment(field, mask, settings, bundle, progress)
