"""What a label file holds, and what the user must say about it."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import shapely

from napari_sputum.core.annotations import DRAFT, PAINTS
from napari_sputum.core.cells import Outline
from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture

SKIP, NUCLEI, WHOLE_CELLS = "leave out", "nuclei", "whole cells"
PAINT_NUMBERS = {
    SKIP: 0,
    **PAINTS,
    **{f"draft {name}": number + DRAFT for name, number in PAINTS.items()},
    # As checked cytoplasm, it would say that the nucleus inside is none.
    WHOLE_CELLS: PAINTS["cytoplasm"] + DRAFT,
}
"""What each meaning paints."""

WIDEST_NUCLEUS, WIDEST_CELL = 35.0, 110.0
"""µm. Anything with a larger area than such a disc is a region."""
USUAL_PIXEL_SIZE = 0.25


def pixel_size_of(picture: Picture) -> float:
    """Good enough to tell a nucleus from a region, even before the user has given the size."""
    return picture.pixel_size or USUAL_PIXEL_SIZE


def disc_area(width_um: float, picture: Picture) -> float:
    """In pixels."""
    return math.pi * (width_um / 2 / pixel_size_of(picture)) ** 2


class Mark(NamedTuple):
    """A person's class for whichever cell lies at a point, or in an area, of the picture."""

    place: shapely.Geometry
    label: str


@dataclasses.dataclass
class Imported:
    """In the picture's own pixels."""

    cells: list[Outline] = dataclasses.field(default_factory=list)
    verdicts: list[str] = dataclasses.field(default_factory=list)
    """For each cell, a person's class or ''."""
    strokes: list[Outline] = dataclasses.field(default_factory=list)
    """Painting, in `PAINT_NUMBERS`. Later strokes cover earlier ones."""
    marks: list[Mark] = dataclasses.field(default_factory=list)
    whole_image: bool = False
    """Whether these are all the image's cells, and the rest is background."""
    without_nucleus: int = 0
    """How many of the strokes are whole cells whose nucleus the file does not give."""
    skipped: Counter[str] = dataclasses.field(default_factory=Counter)
    """Counts, by words that follow the number."""


class Question(NamedTuple):
    """What one value of a mask, or one class of outlines, stands for."""

    subject: str
    amount: str
    options: Sequence[str]
    suggested: str | None


class Labels(NamedTuple):
    """A label file that has been read."""

    questions: list[Question]
    interpret: Callable[[Mapping[str, str]], Imported]

    def imported(self, answers: Mapping[str, str] | None = None) -> Imported:
        """`answers` are meanings by subject. Where one is left out, the suggestion holds."""
        suggested = {one.subject: one.suggested for one in self.questions if one.suggested}
        meanings = {**suggested, **(answers or {})}
        if unsaid := [one.subject for one in self.questions if one.subject not in meanings]:
            raise InputError(f"Say what is meant by {' and '.join(unsaid)}.")
        return self.interpret(meanings)
