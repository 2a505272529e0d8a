"""All that a person has done to one image, tied to positions and never to label numbers.

Annotations are immutable, so a background job cannot catch them half changed.
"""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict
from scipy import ndimage

from napari_sputum.core.arrays import Array, LabelImage
from napari_sputum.core.cells import NUCLEUS, Outline, draw
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import ScaleSource, check_pixel_size

PAINTS = {"background": 1, "cytoplasm": 2, "nucleus": 3, "debris": 4}
DRAFT = len(PAINTS)
"""Added to a paint's number where the model put it and no person has accepted it."""
TILE = 256
LARGEST_OUTLINE = 25_000_000


def _readable(outline: Outline) -> Outline:
    if min(outline.box) < 0 or not 0 < outline.box.area <= LARGEST_OUTLINE:
        raise ValueError(f"the box {tuple(outline.box)} is impossible")
    if outline.parts.max() > 2 * DRAFT:
        raise ValueError("it holds unknown labels")
    return outline


def _nucleated(outline: Outline) -> Outline:
    if _readable(outline).parts.max() != NUCLEUS:
        raise ValueError("a cell needs a nucleus")
    return outline


PixelSize = Annotated[float, AfterValidator(check_pixel_size)]
CellOutline = Annotated[Outline, AfterValidator(_nucleated)]
PaintedTile = Annotated[Outline, AfterValidator(_readable)]
Point = tuple[float, float]
Category = Literal["", "insufficient", "benign", "atypical", "suspicious", "malignant"]


class Stored(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Verdict(Stored):
    """A person's class for the nucleus at (y, x)."""

    y: float
    x: float
    label: str
    outline: CellOutline
    """The cell as the person saw it. It stands in if other settings lose the cell."""
    reader: str = ""
    """The id of who gave it. A project fills this in, and `order` too."""
    order: int = 0
    """Higher than that of every verdict which its reader could see."""


class Annotations(Stored):
    pixel_size: PixelSize | None = None
    scale_source: ScaleSource = "user"
    drawn: tuple[CellOutline, ...] = ()
    """Cells that a person added or reshaped. They are corrections, not ground truth."""
    all_drawn: bool = False
    """Whether those are all the image's cells, so that no rerun adds one of the model's."""
    removed: tuple[Point, ...] = ()
    """Nuclei of the model's that a person deleted or replaced."""
    twins: tuple[tuple[Point, Point], ...] = ()
    """Pairs of nuclei that a person put in one cell."""
    verdicts: tuple[Verdict, ...] = ()
    painting: tuple[PaintedTile, ...] = ()
    """Tiles of `PAINTS`; 0 is unpainted, which means unknown."""
    extents: tuple[PaintedTile, ...] = ()
    """A mask for each painted cell, which tells it from those that it touches."""
    colours: tuple[tuple[str, str], ...] = ()
    """The name and colour of each class of the user's own. A project fills this in."""

    @property
    def has_labels(self) -> bool:
        return bool(self.drawn or self.removed or self.twins or self.verdicts or self.painting)

    def same_cells(self, other: "Annotations") -> bool:
        """Whether the two differ only in ways that leave every outline as it is."""
        mine, theirs = (
            (one.drawn, one.all_drawn, one.removed, one.twins, one.pixel_size)
            for one in (self, other)
        )
        return mine == theirs

    def painted(self, window: Box) -> Array:
        out = np.zeros(window.shape, np.uint8)
        for tile in self.painting:
            if (shared := tile.box.clipped(window)).area:
                out[shared.within(window)] = tile.parts[shared.within(tile.box)]
        return out

    def repainted(self, paint: Array, window: Box) -> Self:
        """With the painting inside this window replaced."""
        tiles = {tile.box: tile for tile in self.painting}
        for part in window.tiles(TILE):
            box = Box.of((TILE, TILE), part.top // TILE * TILE, part.left // TILE * TILE)
            pixels = tiles[box].parts.copy() if box in tiles else np.zeros(box.shape, np.uint8)
            if not np.array_equal(pixels[part.within(box)], paint[part.within(window)]):
                pixels[part.within(box)] = paint[part.within(window)]
                tiles[box] = Outline.tight(pixels, box)
                if not pixels.any():
                    del tiles[box]
        return self.replace(painting=tuple(tiles.values()))

    def checked(self, window: Box) -> Array:
        """`PAINTS` where a person painted or accepted them. Drafts count as unpainted."""
        paint = self.painted(window)
        paint[paint > DRAFT] = 0
        return paint

    def cell_numbers(self, window: Box) -> LabelImage:
        """For each pixel, the position of its cell in `extents` plus 1, or 0.

        Extents overlap only if two readers painted at once. If by over half, they are one cell.
        """
        numbers = np.zeros(window.shape, np.int32)
        for number, extent in enumerate(self.extents, 1):
            if (shared := extent.box.clipped(window)).area:
                mask, under = extent.over(shared) > 0, numbers[shared.within(window)]
                earlier = commonest(under[mask])
                is_same = earlier and 2 * np.sum(under[mask] == earlier) > min(
                    np.count_nonzero(one.parts) for one in (extent, self.extents[earlier - 1])
                )
                under[mask] = earlier if is_same else number
        return numbers

    def renumbered(self, numbers: LabelImage, window: Box) -> Self:
        """With `cell_numbers` replaced inside this window. Higher numbers make new cells."""
        places, extents = ndimage.find_objects(numbers, max(numbers.max(), len(self.extents))), []
        for number, place in enumerate(places, 1):
            old = self.extents[number - 1] if number <= len(self.extents) else None
            boxes = [old.box] if old else []
            if place:
                top, left = window.top + place[0].start, window.left + place[1].start
                boxes.append(Box.of(numbers[place].shape, top, left))
            elif not (old and old.box.clipped(window).area):
                extents += [old] if old else []
                continue
            box = boxes[0].joined(boxes[-1])
            mask, shared = (
                old.over(box) if old else np.zeros(box.shape, np.uint8),
                box.clipped(window),
            )
            mask[shared.within(box)] = numbers[shared.within(window)] == number
            extents += [Outline.of(mask, box)] if mask.any() else []
        return self.replace(extents=tuple(extents))

    def with_extents(self, cells: Sequence[Outline]) -> Self:
        """Each of these becomes a painted cell of its own, at the cost of any that lay there."""
        extents, places, boxes = list(self.extents), _boxes(self.extents), _boxes(cells)
        blocks = boxes[:, :2] // 1024  # on a slide, one window for all would not fit in memory
        for block in np.unique(blocks, axis=0):
            rows = np.flatnonzero((blocks == block).all(axis=1))
            window = Box(*boxes[rows, :2].min(axis=0).tolist(), *boxes[rows, 2:].max(0).tolist())
            touched = window.touched_by(places)
            near = self.replace(extents=tuple(extents[row] for row in touched.tolist()))
            new = draw([cells[row] for row in rows.tolist()], np.arange(len(rows)) + 1, window)[0]
            numbers = np.where(new, new + len(touched), near.cell_numbers(window))
            redone = near.renumbered(numbers, window).extents
            places[touched] = 0  # an empty box marks one that has been replaced
            extents, places = [*extents, *redone], np.vstack([places, _boxes(redone)])
        return self.replace(extents=tuple(itertools.compress(extents, places[:, 2])))


def _boxes(outlines: Sequence[Outline]) -> Array:
    return np.array([outline.box for outline in outlines], int).reshape(-1, 4)


def commonest(numbers: Array) -> int:
    """Of those that are not 0; or 0 if there are none."""
    return int(np.bincount(numbers[numbers > 0], minlength=1).argmax())


class Specimen(Stored):
    category: Category = ""
    note: str = ""
