"""What a segmentation method is, and what it gives."""

import dataclasses
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from napari_sputum.core.arrays import Array, Indices, LabelImage, Mask
from napari_sputum.core.field import Field
from napari_sputum.core.progress import Progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.declarations import SettingsGroup, setting


class Segmentation(NamedTuple):
    cells: LabelImage
    """Instance labels, one for each nucleus; a cell includes its nucleus. Numbers may skip."""
    nuclei: LabelImage
    twins: Indices
    """Pairs (N, 2) of labels whose nuclei lie in one cytoplasm; (n, n) if one label holds both."""
    regions: LabelImage | None = None
    """A method's raw regions or clusters, before they were merged."""
    errors: Array | None = None
    """An iterative method's error at each step, summed over the cells."""


def nothing(shape: tuple[int, int]) -> Segmentation:
    return Segmentation(np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.zeros((0, 2), int))


class NucleusSettings(SettingsGroup):
    """What every method reads."""

    smallest_nucleus: float = setting(
        7.0, "Smallest nucleus", "Smaller nuclei are dropped.", (0.5, 60), unit="µm²"
    )


Own = TypeVar("Own", bound=NucleusSettings)


@dataclasses.dataclass(frozen=True)
class SegmentationMethod(Generic[Own]):
    settings: type[Own]
    segment: Callable[[Field, Mask, Own, Bundle, Progress], Segmentation]
