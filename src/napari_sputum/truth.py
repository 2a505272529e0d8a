"""Ground truth for one image, whether it came from a data set folder or from a project."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from napari_sputum.arrays import Array, Box
from napari_sputum.picture import Picture

if TYPE_CHECKING:
    from napari_sputum.review.annotations import Annotations

UNKNOWN = -1
MARK_COLUMNS = ["y", "x", "label", "detail", "high_grade"]


class PixelTruth(NamedTuple):
    """Within `box`: 1 where a pixel is cell (or nucleus), 0 where not, `UNKNOWN` elsewhere."""

    box: Box
    cell: Array
    nucleus: Array


@dataclasses.dataclass(frozen=True, eq=False)
class LabelledImage:
    """What people have said about an image."""

    name: str
    source: str
    """The name of the data set or project."""
    group: str
    """Images of one group may come from one patient, and never part between folds."""
    split: str
    single_cell: bool
    open: Callable[[], Picture]
    pixels: Callable[[], list[PixelTruth]]
    marks: pd.DataFrame
    """A row for each labelled cell, with `MARK_COLUMNS`. In a single-cell crop y and x are NaN."""
    complete: bool = True
    """Whether the marks name every abnormal cell, so that an image without one is negative."""
    annotations: "Annotations | None" = None
    """A project's corrections."""
