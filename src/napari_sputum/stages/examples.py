"""Measured cells with the classes that people gave them, and how a model keeps them."""

import dataclasses
import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from napari_sputum.core.archives import below, prefixed
from napari_sputum.core.arrays import Array, Mask, Points
from napari_sputum.core.cells import Cells, Outline
from napari_sputum.core.errors import InputError
from napari_sputum.core.field import GLASS, Field
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.core.vocabulary import MEASURED
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.features.stage import with_embedding

PORTRAIT_SIDE, PORTRAIT_PIXEL = 192, 0.25
"""Pixels, and µm to each: room for any patch network's view, around the nucleus."""
KEPT_COLUMNS = [*MEASURED, "nucleus_count"]


class Examples(NamedTuple):
    """A row for each cell."""

    cells: Cells
    labels: Array
    groups: Array
    """Equal for the cells of one specimen, and of any specimens that share a picture."""
    single_cell: Mask
    images: Array
    """Content hashes."""
    portraits: Array
    """JPEG files, as bytes."""
    source: str
    own_classes: Mapping[str, str] = {}
    """The call that each further class counts as."""

    @property
    def calls(self) -> Array:
        return np.array([self.own_classes.get(label, label) for label in self.labels])

    def take(self, rows: Array) -> "Examples":
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        return self._replace(cells=self.cells.take(rows), **columns)

    def followed_by(self, later: "Examples") -> "Examples":
        """The two share no group. The later ones' name and classes hold."""
        later = later._replace(groups=later.groups + self.groups.max(initial=0) + 1)
        columns: dict[str, Any] = {
            name: np.append(getattr(self, name), getattr(later, name)) for name in _COLUMNS
        }
        classes = {**self.own_classes, **later.own_classes}
        cells = Cells.joined([self.cells, later.cells])
        return later._replace(cells=cells, own_classes=classes, **columns)


_COLUMNS = ("labels", "groups", "single_cell", "images", "portraits")


def portraits_of(picture: Picture, centres: Points) -> list[bytes]:
    """White-balanced, with glass beyond the image."""
    half = PORTRAIT_SIDE * PORTRAIT_PIXEL / picture.scale / 2
    portraits = []
    for centre in centres:
        window = Box.of((1, 1), *centre.astype(int).tolist()).grown(int(half) + 2)
        field, rgb = picture.field(window), np.full((*window.shape, 3), GLASS, np.uint8)
        rgb[field.box.within(window)] = field.balanced
        y, x = centre + 0.5 - window[:2]
        square = x - half, y - half, x + half, y + half
        image = Image.fromarray(rgb).resize((PORTRAIT_SIDE,) * 2, Image.Resampling.BICUBIC, square)
        image.save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0)
        portraits.append(file.getvalue())
    return portraits


def _field_of(portrait: bytes) -> Field:
    image = Image.open(io.BytesIO(portrait), formats=["JPEG"])
    if image.size != (PORTRAIT_SIDE, PORTRAIT_SIDE):
        raise InputError("the picture of one of the model's examples is damaged")
    box = Box.of(image.size)
    return Field(np.array(image.convert("RGB")), PORTRAIT_PIXEL, (GLASS,) * 3, box, box.shape)


@dataclasses.dataclass(frozen=True, eq=False)
class KeptExamples:
    """Examples without anything that a network gave, so that they suit any bundle."""

    table: pd.DataFrame
    labels: Array
    groups: Array
    single_cell: Mask
    images: Array
    portraits: Array
    own_classes: Mapping[str, str]

    @classmethod
    def of(cls, examples: Examples) -> "KeptExamples":
        columns = {name: getattr(examples, name) for name in _COLUMNS}
        return cls(examples.cells.table[KEPT_COLUMNS], own_classes=examples.own_classes, **columns)

    def restored(self, bundle: Bundle | None, rows: Mask | slice = slice(None)) -> Examples:
        """One or more of them; with a bundle, as its patch network sees them."""
        middle = (PORTRAIT_SIDE - 1) / 2
        table = self.table[rows].assign(y=middle, x=middle, unjudged=0).reset_index(drop=True)
        no_outlines = [Outline(Box(0, 0, 0, 0), b"")] * len(table)
        cells = Cells(table, np.zeros((len(table), 0), np.float32), no_outlines)
        if bundle:
            fields = enumerate(map(_field_of, self.portraits[rows]))
            cells = Cells.joined(
                [
                    with_embedding(field, cells.take(np.array([row])), bundle)
                    for row, field in fields
                ]
            )
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        return Examples(cells, source="", own_classes=self.own_classes, **columns)

    def to_archive(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Its part of a model file's header and arrays."""
        about = {"labels": self.labels.tolist(), "images": self.images.tolist()}
        arrays = prefixed("cells", {name: self.table[name].to_numpy() for name in KEPT_COLUMNS})
        return about | {"classes": dict(self.own_classes)}, arrays | {
            "groups": self.groups,
            "single_cell": self.single_cell,
            "portraits": np.frombuffer(b"".join(self.portraits), np.uint8),
            "ends": np.cumsum([len(portrait) for portrait in self.portraits]),
        }

    @classmethod
    def from_archive(cls, about: dict[str, Any], arrays: dict[str, Array]) -> "KeptExamples":
        portraits = [part.tobytes() for part in np.split(arrays["portraits"], arrays["ends"][:-1])]
        kept = cls(
            pd.DataFrame(below("cells", arrays))[KEPT_COLUMNS],
            np.array(about["labels"], str),
            arrays["groups"],
            arrays["single_cell"],
            np.array(about["images"], str),
            np.array(portraits, object),
            about["classes"],
        )
        if any(len(getattr(kept, name)) != len(kept.table) for name in _COLUMNS):
            raise InputError("the arrays of its examples do not fit together")
        return kept
