"""Every kind of slot in the journal. docs/formats.md lists them.

A new kind is a line here and a method of `ProjectEditor` that applies its changes. Saving, merging,
undo and conflicts then follow. A version that does not know a kind passes over it.
"""

from typing import Annotated, Any, NamedTuple

from pydantic import StringConstraints

from napari_sputum.core.annotations import (
    Category,
    CellOutline,
    PaintedTile,
    PixelSize,
    Point,
    Stored,
    Verdict,
)
from napari_sputum.core.cells import Outline
from napari_sputum.core.picture import Picture, ScaleSource
from napari_sputum.core.vocabulary import CountsAs
from napari_sputum.project.journal import Kind

Colour = Annotated[str, StringConstraints(pattern="^#[0-9A-Fa-f]{6}$")]


class Place(Stored):
    """Where an image was last seen."""

    path: str
    digest: str
    folder: str
    """The id of its folder, which is also that of the folder's specimen."""
    slide: str = ""
    """The id of its own specimen, if it is a scanned slide."""
    is_first: bool = False
    """Whether the folder was new when the image was found in it."""


class Scale(NamedTuple):
    size: PixelSize
    source: ScaleSource


class Appearance(NamedTuple):
    """What is left of an image when it is saved again."""

    height: int
    width: int
    pixels: str
    """Their hash, which survives saving without loss."""
    sketch: str
    """`Pyramid.sketch`, in hexadecimal."""

    @classmethod
    def of(cls, picture: Picture) -> "Appearance":
        return cls(*picture.box.shape, picture.pyramid.digest, picture.pyramid.sketch.hex())


class Tuning(Stored):
    bundle: str
    """The one that the settings suit."""
    settings: dict[str, Any]
    single_cell: bool = False


class ModelFile(Stored):
    bundle: str
    file: str = ""
    """Below the store. Empty if nothing was taught."""


# Keyed by nothing.
NAME: Kind[str] = Kind("name", str)
SUBFOLDERS: Kind[bool] = Kind("subfolders", bool)
TUNING: Kind[Tuning] = Kind("settings", Tuning, "Settings")
MODEL: Kind[ModelFile] = Kind("model", ModelFile, "Model")
EARLIER_MODEL: Kind[ModelFile] = Kind("earlier_model", ModelFile)
# Keyed by the name under which a class began, which is also what verdicts store.
CLASS: Kind[CountsAs] = Kind("class", CountsAs, "Class")
CLASS_NAME: Kind[str] = Kind("class_name", str, "Name")
CLASS_COLOUR: Kind[str] = Kind("class_colour", Colour, "Colour")
MERGED_INTO: Kind[str] = Kind("merged_into", str, "Merging")
# Keyed by a reader's id, or the source that was taken over.
READER: Kind[str] = Kind("reader", str)
TAKEN_OVER: Kind[bool] = Kind("taken_over", bool)
# Keyed by the id of an image, a folder or a specimen.
PLACE: Kind[Place] = Kind("place", Place)
APPEARANCE: Kind[Appearance] = Kind("appearance", Appearance)
FORMAT_1_HASH: Kind[str] = Kind("format_1_hash", str)
FORGOTTEN: Kind[bool] = Kind("forgotten", bool)
FOLDER: Kind[str] = Kind("folder", str)
SAME_AS: Kind[str] = Kind("same_as", str)
SPECIMEN: Kind[str] = Kind("specimen", str, "Specimen")
SPECIMEN_NAME: Kind[str] = Kind("specimen_name", str, "Name")
CATEGORY: Kind[Category] = Kind("category", Category, "Category")
NOTE: Kind[str] = Kind("note", str, "Note")
SHARED_SCALE: Kind[Scale] = Kind("shared_pixel_size", Scale, "Pixel size")
# An image's annotations, keyed by position.
OWN_SCALE: Kind[Scale] = Kind("pixel_size", Scale, "Pixel size")
VERDICT: Kind[Verdict] = Kind("verdict", Verdict, "Verdict")
DRAWN: Kind[Outline] = Kind("drawn", CellOutline, "Outline")
ALL_DRAWN: Kind[bool] = Kind("all_drawn", bool)
REMOVED: Kind[Point] = Kind("removed", Point)
TWINS: Kind[tuple[Point, Point]] = Kind("twins", tuple[Point, Point])
PAINTING: Kind[Outline] = Kind("painting", PaintedTile, "Painting")
EXTENT: Kind[Outline] = Kind("extent", PaintedTile)

OF_A_CLASS: tuple[Kind[Any], ...] = CLASS, CLASS_NAME, CLASS_COLOUR, MERGED_INTO
OF_A_SPECIMEN: tuple[Kind[Any], ...] = SPECIMEN_NAME, CATEGORY, NOTE
KINDS: dict[str, Kind[Any]] = {
    kind.name: kind for kind in list(globals().values()) if isinstance(kind, Kind)
}
