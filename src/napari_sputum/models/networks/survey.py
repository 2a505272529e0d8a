"""The survey network: the scale and focus of each block of a field, and if it is cytology."""

from typing import NamedTuple

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import Field, Resampled
from napari_sputum.models.bundle import Bundle

PIXEL_SIZE = 1.0
"""µm. No camera that we accept is much coarser, so its own resolution does not pass for blur."""
BLOCK = 16
SMALLEST_SIDE = 96
ANSWERS = ("octaves", "sureness", "blur", "foreign")


class Survey(NamedTuple):
    """A value for each block of `BLOCK` × `BLOCK` pixels of `grid`."""

    grid: Resampled
    octaves: Array
    """log₂ of the true pixel size over the stated one."""
    sureness: Array
    """−ln of the error to expect in `octaves`."""
    blur: Array
    """σ in µm, beyond that of an ordinary picture."""
    foreign: Array
    """The log-odds that this is not Pap cytology."""


def survey(field: Field, bundle: Bundle) -> Survey:
    def predict() -> Survey:
        grid = field.resampled(PIXEL_SIZE, BLOCK)
        rows, columns = (-(-side // BLOCK) for side in grid.rgb.shape[:2])
        padding = [(0, max(-side % BLOCK, SMALLEST_SIDE - side)) for side in grid.rgb.shape[:2]]
        rgb = np.pad(grid.rgb, [*padding, (0, 0)], "symmetric")
        return Survey(grid, *bundle.run("survey", rgb[None])[0][0, :, :rows, :columns])

    return field.remember(("survey network", bundle), predict)
