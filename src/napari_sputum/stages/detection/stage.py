"""Detection: which pixels are cell?

Each method is a module with `probability(field, settings, bundle, colours, progress)`, a map
from 0 to `FULL`, and `cut(settings)`, the level above which a pixel is cell.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import Field
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.detection.specks import flip_small_parts
from napari_sputum.stages.settings import DetectionSettings


class Detection(NamedTuple):
    probability: Array
    mask: Array


def method_of(settings: DetectionSettings) -> ModuleType:
    return import_module(f"{__package__}.{settings.method}")


def detect(
    field: Field,
    settings: DetectionSettings,
    bundle: Bundle,
    colours: Colours | None = None,
    progress: Progress = no_progress,
) -> Detection:
    """`colours` take the place of the Bayes method's bundled ones."""
    method = method_of(settings)
    probability = method.probability(field, settings, bundle, colours, progress)
    mask = probability > method.cut(settings)
    flip_small_parts(mask, True, settings.smallest_object / field.pixel_size**2)
    flip_small_parts(mask, False, settings.largest_hole / field.pixel_size**2)
    return Detection(probability, mask)
