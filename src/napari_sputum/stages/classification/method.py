"""What a classification method is."""

import dataclasses
from collections.abc import Callable
from typing import Generic, TypeVar

import pandas as pd

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.stages.declarations import SettingsGroup

Weights = dict[str, Array]
"""All that a method has learned, as named arrays, so that a file needs no pickle."""

Own = TypeVar("Own", bound=SettingsGroup)


@dataclasses.dataclass(frozen=True)
class ClassificationMethod(Generic[Own]):
    settings: type[Own]
    fit: Callable[[pd.DataFrame, Mask, Array, Own], Weights]
    """From measured cells, which of them are malignant, and the importance of each."""
    decide: Callable[[Weights, pd.DataFrame, Own], Array]
    """For each cell, a number that grows with malignancy."""
