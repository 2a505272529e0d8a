"""What a detection method is."""

import dataclasses
from collections.abc import Callable
from typing import Generic, TypeVar

from napari_sputum.core.arrays import ProbabilityMap
from napari_sputum.core.field import Field
from napari_sputum.core.progress import Progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.declarations import SettingsGroup
from napari_sputum.stages.detection.colours import Colours

FULL = 65535
"""The level of a pixel that is surely cell."""

Own = TypeVar("Own", bound=SettingsGroup)


@dataclasses.dataclass(frozen=True)
class DetectionMethod(Generic[Own]):
    settings: type[Own]
    probability: Callable[[Field, Own, Bundle, Colours | None, Progress], ProbabilityMap]
    cut: Callable[[Own], int]
    """The level above which a pixel is cell."""
