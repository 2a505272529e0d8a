"""The dye rules of Taher et al. (2012), section 2, as docs/methods.md reads them."""

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import Field
from napari_sputum.core.parallel import compiled
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.detection.method import FULL
from napari_sputum.stages.settings import DetectionSettings


@compiled
def _margins(
    rgb: Array, blue_dye: bool, red_dye: bool, debris_rule: bool, nucleus_theta: int
) -> Array:
    out = np.empty(rgb.size // 3, np.uint16)
    for i in range(out.size):
        red, green, blue = np.int32(rgb[3 * i]), np.int32(rgb[3 * i + 1]), np.int32(rgb[3 * i + 2])
        counts_as_red = red_dye & ((not debris_rule) | ((green <= blue) & (blue <= red)))
        margin = max(blue - green if blue_dye else -255, red - green if counts_as_red else -255)
        out[i] = FULL if 2 * green + nucleus_theta < red + blue else (margin + 256) * 128
    return out


def probability(
    field: Field,
    settings: DetectionSettings,
    bundle: Bundle,
    colours: Colours | None = None,
    progress: Progress = no_progress,
) -> Array:
    """By how far green lies below the dye's channel. A score, not a true probability."""
    never = 1000
    return _margins(
        field.balanced.ravel(),
        settings.dye != "red",
        settings.dye != "blue",
        settings.debris_rule,
        settings.nucleus_theta if settings.nucleus_rule else never,
    ).reshape(field.shape)


def cut(settings: DetectionSettings) -> int:
    return (256 - settings.theta) * 128
