"""The dye rules of Taher et al. (2012), section 2, as docs/methods.md reads them."""

from typing import Literal

import numpy as np

from napari_sputum.core.arrays import Array, ProbabilityMap
from napari_sputum.core.field import Field
from napari_sputum.core.parallel import compiled
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.declarations import SettingsGroup, setting
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.detection.method import FULL, DetectionMethod


class ThresholdSettings(SettingsGroup):
    dye: Literal["blue", "red", "both"] = setting(
        "both", "Dye", "Which dye's rule to apply.", main=True
    )
    theta: int = setting(
        -25,
        "Θ",
        "Green must be below blue (or red) plus Θ. A lower Θ gives smaller cells.",
        (-60, 20),
        main=True,
    )
    debris_rule: bool = setting(
        True, "Debris rule", "The red-dye rule takes only pixels with green ≤ blue ≤ red."
    )
    nucleus_rule: bool = setting(
        True, "Nucleus rule", "Also take pixels with 2 × green + nucleus Θ < red + blue."
    )
    nucleus_theta: int = setting(20, "Nucleus Θ", "The nucleus rule's own threshold.", (-50, 150))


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
    settings: ThresholdSettings,
    bundle: Bundle,
    colours: Colours | None = None,
    progress: Progress = no_progress,
) -> ProbabilityMap:
    """By how far green lies below the dye's channel. A score, not a true probability."""
    never = 1000
    return _margins(
        field.balanced.ravel(),
        settings.dye != "red",
        settings.dye != "blue",
        settings.debris_rule,
        settings.nucleus_theta if settings.nucleus_rule else never,
    ).reshape(field.shape)


def cut(settings: ThresholdSettings) -> int:
    return (256 - settings.theta) * 128


METHOD = DetectionMethod(ThresholdSettings, probability, cut)
