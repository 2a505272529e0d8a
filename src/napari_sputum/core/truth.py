"""Ground truth for one image, whether it came from a data set folder or from a project."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from skimage.measure import label

from napari_sputum.core.annotations import Annotations
from napari_sputum.core.arrays import Array, LabelImage, Mask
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
            "Add it under Classes in the dock, or under 'classes' in dataset.json."
        )
    return marks.assign(label=marks["label"].map(calls), given=marks["label"])


class PixelTruth(NamedTuple):
    """Within `box`: 1 where a pixel is cell (or nucleus), 0 where not, `UNKNOWN` elsewhere."""

    box: Box
    cell: Array
    nucleus: Array
    instances: LabelImage | None = None
    """A number for each cell that can be told from its neighbours, if the labels say."""

    def nuclei(self) -> LabelImage:
        """Instance labels. Touching nuclei are apart if they lie in different cells."""
        owners = 1 if self.instances is None else self.instances + 1
        return np.asarray(label((self.nucleus == 1) * owners, connectivity=1), np.int32)

    def known(self) -> Mask:
        """Where `instances` and `nuclei` hold: on true cells and on background."""
        is_numbered = self.instances is not None and self.instances > 0
        return np.asarray(((self.cell == 0) & (self.nucleus == 0)) | is_numbered)

    def with_instances(self, numbers: LabelImage) -> "PixelTruth":
        """From `Annotations.cell_numbers`. A cell needs a nucleus.

        Paint without a number, as from a mask, is a cell where it lies around exactly one.
        """
        inside, highest = self.cell == 1, int(numbers.max())
        loose = label(inside & (numbers == 0), connectivity=1)
        cells = np.where(loose, loose + highest, numbers * inside)
        nuclei = self._replace(instances=cells).nuclei()
        owners = np.zeros(nuclei.max() + 1, int)
        owners[nuclei] = cells
        counts = np.bincount(owners[1:], minlength=cells.max() + 1)
        is_cell = np.where(np.arange(len(counts)) > highest, counts == 1, counts > 0)
        return self._replace(instances=(np.cumsum(is_cell) * is_cell).astype(np.int32)[cells])


def pixel_truth(annotations: Annotations, windows: list[Box]) -> list[PixelTruth]:
    """For those of the windows in which anything is `checked`."""
    cell, nucleus = np.array([[UNKNOWN, 0, 1, 1, 0], [UNKNOWN, 0, 0, 1, UNKNOWN]], np.int8)
    boxes = [tile.box for tile in annotations.painting]
    touched = [w for w in windows if any(box.clipped(w).area for box in boxes)]
    paints = ((window, annotations.checked(window)) for window in touched)
    return [PixelTruth(w, cell[paint], nucleus[paint]) for w, paint in paints if paint.any()]


def cell_truth(annotations: Annotations, windows: list[Box]) -> list[PixelTruth]:
    """`pixel_truth`, with its `instances`."""
    truths = pixel_truth(annotations, windows)
    return [truth.with_instances(annotations.cell_numbers(truth.box)) for truth in truths]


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
