"""Knowing what cannot be judged, and how large the pixels are, by the survey network."""

from typing import NamedTuple

import numpy as np

from napari_sputum.arrays import Array, Box
from napari_sputum.bundles import Bundle
from napari_sputum.field import Field
from napari_sputum.picture import Picture


class Areas(NamedTuple):
    examined_mm2: float = 0.0
    """All that was looked at, with bare glass and what could not be judged."""
    unjudged_mm2: float = 0.0
    foreign_mm2: float = 0.0
    """The part of the unjudged area that is not Pap cytology."""


def unjudged_reasons(field: Field, centres: Array, bundle: Bundle) -> Array:
    """For each of these field positions, one of `catalogue.UNJUDGED`, or ''."""
    return np.full(len(centres), "")


def areas(field: Field, core: Box, bundle: Bundle) -> Areas:
    """Of the part of a field that lies in `core`, which is in the whole image's pixels."""
    return Areas(core.clipped(field.box).area * field.pixel_size**2 / 1e6)


def estimate_pixel_size(picture: Picture, bundle: Bundle) -> float | None:
    """µm, from the cells and whatever size the picture states. None if there are too few."""
    return None
