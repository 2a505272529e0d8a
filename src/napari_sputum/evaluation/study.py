"""Labelled images and the settings under test."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_sputum.analysis.examples import Judged, examples_of
from napari_sputum.analysis.pipeline import Stages, finish, measure_picture, stages_for
from napari_sputum.analysis.result import Result
from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import Cells
from napari_sputum.core.errors import NeedsLabels
from napari_sputum.core.picture import Picture
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.core.truth import LabelledImage, PixelTruth
from napari_sputum.core.vocabulary import BENIGN, MALIGNANT
from napari_sputum.evaluation.matching import REACH, pair_up
from napari_sputum.models.scale import require_scale
from napari_sputum.stages.examples import Examples
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings


class Sample(NamedTuple):
    """A painted window, ready to run."""

    image: LabelledImage
    stages: Stages
    truth: PixelTruth

    def cut(self, pixels: Array) -> Array:
        """The part of a stage's output that the truth covers."""
        return pixels[self.truth.box.within(self.stages.field.box)]


def partners(image: LabelledImage, centres: Array, pixel_size: float) -> Array:
    """For each of an image's marks, the row of the centre that it marks, or -1."""
    if image.single_cell:
        return np.full(len(image.marks), len(centres) - 1)
    return pair_up(image.marks[["y", "x"]].to_numpy(float), centres, REACH / pixel_size)


def group_of(image: LabelledImage) -> str:
    return f"{image.source}/{image.group}"


@dataclasses.dataclass(eq=False)
class Study:
    images: list[LabelledImage]
    settings: Settings
    model: Model
    progress: Progress = no_progress
    recall: Callable[[Picture], Cells | None] = lambda picture: None
    """Gives an image's cells if they have been measured with these settings before."""
    _cells: dict[LabelledImage, Cells] = dataclasses.field(default_factory=dict, init=False)
    _hashes: dict[LabelledImage, str] = dataclasses.field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not self.images:
            raise NeedsLabels("There are no labelled images yet: paint, or give some verdicts.")

    def each(self) -> Iterator[tuple[LabelledImage, Picture]]:
        for done, image in enumerate(self.images):
            self.progress(done / len(self.images))
            picture = image.open()
            require_scale(picture, self.model.bundle)
            self._hashes[image] = picture.digest
            yield image, picture

    def cells_of(self, image: LabelledImage, picture: Picture) -> Cells:
        """As the model finds them, without anybody's corrections."""
        if image not in self._cells:
            cells = self.recall(picture)
            if cells is None:
                cells = measure_picture(picture, self.settings, self.model, image.single_cell)
            self._cells[image] = cells
        return self._cells[image]

    def samples(self) -> Iterator[Sample]:
        """Every window with pixel truth. Raises `NeedsLabels` if there is none."""
        found = False
        for image, picture in self.each():
            for truth in image.pixels():
                found = True
                yield Sample(image, stages_for(picture, truth.box, image.single_cell), truth)
        if not found:
            raise NeedsLabels("This needs painted ground truth or masks, and there are none.")

    @cached_property
    def examples(self) -> Examples:
        """The marked cells that were found, measured after any corrections."""
        marks = [image.marks for image in self._marked]
        source = " and ".join(dict.fromkeys(image.source for image in self.images))
        if marks:
            classes = dict(pd.concat(marks)[["given", "label"]].to_numpy())
            if len((examples := examples_of(self._judged(), source, classes)).labels):
                return examples
        raise NeedsLabels("This needs cells with verdicts or class labels, and there are none.")

    def _judged(self) -> Iterator[Judged]:
        for result, image in zip(self.results(), self._marked, strict=True):
            rows = partners(image, result.cells.centres, result.picture.scale)
            cells, labels = result.cells.take(rows[rows >= 0]), image.marks["given"][rows >= 0]
            yield Judged(
                result.picture, cells, labels.to_numpy(), group_of(image), image.single_cell
            )

    @property
    def _marked(self) -> list[LabelledImage]:
        return [image for image in self.images if len(image.marks)]

    def results(self) -> Iterator[Result]:
        """Of the images that have marks, with any corrections."""
        for image, picture in self.each():
            if len(image.marks):
                cells, notes = self.cells_of(image, picture), image.annotations
                yield finish(picture, cells, self.settings, self.model, notes, image.single_cell)

    def two_classes(self) -> tuple[pd.DataFrame, Array, Array]:
        """Features, malignancy and group of the benign and malignant examples."""
        cells, labels, groups = self.examples.cells, self.examples.calls, self.examples.groups
        known = np.isin(labels, [BENIGN, MALIGNANT])
        counts = [int(np.sum(labels == label)) for label in (BENIGN, MALIGNANT)]
        if min(counts) < 10:
            raise NeedsLabels(
                f"This needs 10 benign and 10 malignant cells; "
                f"there are {counts[0]} and {counts[1]}."
            )
        return cells.table[known].reset_index(drop=True), labels[known] == MALIGNANT, groups[known]

    def hash_of(self, image: LabelledImage) -> str:
        """Of an image that has been read."""
        return self._hashes[image]

    @property
    def hashes(self) -> frozenset[str]:
        """Of the images read so far."""
        return frozenset(self._hashes.values())

    @property
    def trained_on(self) -> int:
        """How many of the images some part of the model was trained or tuned on."""
        if len(self._hashes) < len(self.images):
            list(self.each())
        return sum(map(self.model.has_seen, self._hashes.values()))
