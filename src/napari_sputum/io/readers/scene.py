"""What a file declares about one of its pictures."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.grids import GridMap, Orientation
from napari_sputum.core.levels import Level
from napari_sputum.core.picture import PIXEL_SIZES, is_plausible

ColourSpace = Literal["rgb", "channels", "palette", "cmyk", "ycbcr", "cielab", "icclab", "itulab"]
"""`channels` are grey pictures, which may or may not be red, green and blue."""

MICROMETRES = {
    "nm": 1e-3, "nanometer": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "\\u00b5m": 1.0,
    "micron": 1.0, "micrometer": 1.0, "mm": 1e3, "millimeter": 1e3, "cm": 1e4,
    "centimeter": 1e4, "m": 1e6, "meter": 1e6, "in": 25400.0, "inch": 25400.0,
    "å": 1e-4, "angstrom": 1e-4, "pm": 1e-6, "picometer": 1e-6,
}  # fmt: skip
RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
"""By the value of TIFF's and EXIF's ResolutionUnit."""

SIDE_PICTURE = re.compile(
    r"(.*([-#:] |[\[_]))?(slide )?(label|macro|thumbnail|overview|preview)([ _]?image)?\]?",
    re.IGNORECASE,
)
COARSEST_OVERVIEW = 50.0
"""µm to a pixel. Beyond this lie print resolutions, which say nothing about a picture."""


def _micrometres(unit: str) -> float:
    singular = unit.strip().lower().replace("metre", "meter").replace("inches", "inch")
    return MICROMETRES.get(singular.removesuffix("s"), 1e-12)


class PixelSize(NamedTuple):
    """In µm; if the unit is not known, so small that only the ratio counts."""

    height: float
    width: float

    @classmethod
    def stated(
        cls, height: float | None, width: float | None, unit: str, height_unit: str | None = None
    ) -> "PixelSize | None":
        """A missing side is as long as the other."""
        given = (height, height_unit or unit), (width, unit)
        sides = [side * _micrometres(name) for side, name in given if side and side > 0]
        return cls(sides[0], sides[-1]) if sides else None

    @classmethod
    def of_resolution(
        cls, across: float, down: float, unit: str, down_unit: str | None = None
    ) -> "PixelSize | None":
        """From pixels to a unit."""
        return cls.stated(down and 1 / down, across and 1 / across, unit, down_unit)


def best_size(*sizes: PixelSize | None) -> PixelSize | None:
    """Of the sizes that a file states in several places, the first that is a calibration."""
    stated = [size for size in sizes if size]
    return next((size for size in stated if is_plausible(size.width)), next(iter(stated), None))


class Channel(NamedTuple):
    name: str = ""
    colour: tuple[int, ...] | None = None
    """Red, green and blue, to 255."""


@dataclasses.dataclass(frozen=True, eq=False)
class Colours:
    """What the samples of a pixel mean."""

    space: ColourSpace = "rgb"
    alpha: Literal["straight", "associated"] | None = None
    """What the sample after the colours is. Any other sample is passed over."""
    channels: Sequence[Channel] = ()
    profile: bytes | None = None
    palette: Array | None = None
    """(N, 3), of 8 bits."""
    luma: Sequence[float] = (0.299, 0.587, 0.114)
    reference: Sequence[float] = (0, 255, 128, 255, 128, 255)
    """The codes of black and white, for each of Y, Cb and Cr."""


class ScannedArea(NamedTuple):
    written: Mask
    """For each tile of the finest level."""
    tile: tuple[int, int]


class FocalPlane(NamedTuple):
    levels: Sequence[Level]
    """The stored samples, finest first."""
    scanned: ScannedArea | None = None


class Pixels(NamedTuple):
    planes: Sequence[FocalPlane]
    colours: Colours


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    """Describing a scene reads only headers."""

    open: Callable[[], Pixels]
    """Raises `InputError` if they are of a kind that cannot be read."""
    name: str = ""
    pixel_size: PixelSize | None = None
    orientation: Orientation = dataclasses.field(default_factory=Orientation)
    in_bounds: GridMap | None = None
    """From the stored pixels to the bounds of all that was scanned, if these hold more."""
    on_slide: GridMap | None = None
    """From the stored pixels to OpenSlide's whole canvas, if that is larger."""
    is_oriented_in_format_1: bool = False


def without_side_pictures(scenes: Sequence[Scene]) -> Sequence[Scene]:
    """Labels, thumbnails and pictures of the whole slide go, unless there is nothing else."""
    widths = [scene.pixel_size.width if scene.pixel_size else 0.0 for scene in scenes]
    has_scan = any(map(is_plausible, widths))
    return [
        scene
        for scene, width in zip(scenes, widths, strict=True)
        if not SIDE_PICTURE.fullmatch(scene.name.strip())
        and not (has_scan and PIXEL_SIZES[1] < width <= COARSEST_OVERVIEW)
    ] or scenes
