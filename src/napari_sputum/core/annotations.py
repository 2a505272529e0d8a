"""All that a person has done to one image, tied to positions and never to label numbers.

Annotations are immutable, so a background job cannot catch them half changed.
"""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict

from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import NUCLEUS, Outline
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
    """Cells that a person outlined."""
    all_drawn: bool = False
    """Whether those are all the image's cells, so that no rerun adds one of the model's."""
    removed: tuple[tuple[float, float], ...] = ()
    """Nuclei of the model's that a person deleted or replaced."""
    verdicts: tuple[Verdict, ...] = ()
    painting: tuple[PaintedTile, ...] = ()
    """Tiles of `PAINTS`; 0 is unpainted, which means unknown."""

    @property
    def has_labels(self) -> bool:
        return bool(self.drawn or self.removed or self.verdicts or self.painting)

    def same_cells(self, other: "Annotations") -> bool:
        """Whether the two differ only in ways that leave every outline as it is."""
        mine, theirs = (
            (one.drawn, one.all_drawn, one.removed, one.pixel_size) for one in (self, other)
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
        """`PAINTS` where a person painted or drew a cell. Drafts count as unpainted."""
        paint = self.painted(window)
        paint[paint > DRAFT] = 0
        for outline in self.drawn:
            if (shared := outline.box.clipped(window)).area:
                parts, under = outline.over(shared), paint[shared.within(window)]
                np.copyto(under, parts + PAINTS["background"], where=(parts > 0) & (under == 0))
        return paint


class Specimen(Stored):
    category: Category = ""
    note: str = ""
