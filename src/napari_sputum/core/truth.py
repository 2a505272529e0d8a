"""Ground truth for one image, whether it came from a data set folder or from a project."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_sputum.core.annotations import Annotations
from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.core.vocabulary import BENIGN, DEBRIS, MALIGNANT

UNKNOWN = -1


def with_calls(marks: pd.DataFrame, own_classes: Mapping[str, str]) -> pd.DataFrame:
    """Marks whose `label` is a call, with the name that the person used in `given`."""
    calls = {BENIGN: BENIGN, MALIGNANT: MALIGNANT, DEBRIS: DEBRIS, **own_classes}
    if unknown := sorted(set(marks["label"]) - set(calls)):
        names = " or ".join(f"'{name}'" for name in unknown)
        raise InputError(
            f"Nothing says whether the class {names} counts as benign, malignant or debris. "
            "Add it with New class in the dock, or under 'classes' in dataset.json."
        )
    return marks.assign(label=marks["label"].map(calls), given=marks["label"])


class PixelTruth(NamedTuple):
    """Within `box`: 1 where a pixel is cell (or nucleus), 0 where not, `UNKNOWN` elsewhere."""

    box: Box
    cell: Array
    nucleus: Array


def pixel_truth(annotations: Annotations, windows: list[Box]) -> list[PixelTruth]:
    """For those of the windows in which anything is `checked`."""
    cell, nucleus = np.array([[UNKNOWN, 0, 1, 1, 0], [UNKNOWN, 0, 0, 1, UNKNOWN]], np.int8)
    boxes = [outline.box for outline in (*annotations.painting, *annotations.drawn)]
    touched = [w for w in windows if any(box.clipped(w).area for box in boxes)]
    paints = ((window, annotations.checked(window)) for window in touched)
    return [PixelTruth(w, cell[paint], nucleus[paint]) for w, paint in paints if paint.any()]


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
    """From `with_calls`: a row for each labelled cell, with `high_grade`, `y` and `x`.

    A data set's also have `kind`, its own name for the cell's class or type.
    """
    complete: bool = True
    """Whether the marks name every abnormal cell, so that an image without one is negative."""
    annotations: Annotations | None = None
    """A project's corrections."""
    kind: str = ""
    """Of a field as a whole: its slide's `positive` or `negative`, or its cells' class."""
