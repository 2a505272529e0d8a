"""An image of any size, from which fields are read."""

import dataclasses
import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.field import Colour, Field, white_point
from napari_sputum.core.framing import Framing
from napari_sputum.core.geometry import Box
from napari_sputum.core.grids import Grids
from napari_sputum.core.levels import Level, Plane, sample_of, thinning
from napari_sputum.core.pixels import check_stain, full_scale, to_bytes

PIXEL_SIZES = (0.05, 2.0)
"""µm. Coarser than this, a nucleus is a few pixels; screen and print resolutions lie far beyond."""
MAX_SLIDE_PIXELS = 50_000_000_000
FIELD_PIXELS = 16_000_000
FIELD_AREA = 1100.0**2
"""An image with more pixels or more µm² than these is a slide, and is analysed in tiles."""

ScaleSource = Literal["user", "file", "layer", "assumed", "estimated"]
GUESSED = {"assumed": "assumed", "estimated": "estimated from the cells"}
"""The sources that are no measurement, as a caution words them."""


def is_plausible(pixel_size: float | None) -> bool:
    return pixel_size is not None and PIXEL_SIZES[0] <= pixel_size <= PIXEL_SIZES[1]


def check_pixel_size(pixel_size: float) -> float:
    if not is_plausible(pixel_size):
        low, high = PIXEL_SIZES
        raise InputError(f"A pixel size of {pixel_size:g} µm is outside {low:g} to {high:g} µm.")
    return pixel_size


class Pyramid:
    """An image's resolutions, finest first, with the statistics that all its fields share."""

    def __init__(
        self,
        levels: Sequence[Level],
        focal_planes: Sequence[Sequence[Level]] = (),
        grids: Grids | None = None,
        is_converted: bool = False,
    ) -> None:
        self.levels = levels
        self.focal_planes = focal_planes
        """The levels of each, if there are several. `levels` then has the sharpest of them."""
        self.is_converted = is_converted
        """Whether the pixels differ from those stored in more than their range."""
        height, width = self.shape = levels[0].shape[0], levels[0].shape[1]
        if not 0 < height * width <= MAX_SLIDE_PIXELS:
            raise InputError(
                f"the image has {width} × {height} pixels; the limit is {MAX_SLIDE_PIXELS:,}"
            )
        self.grids = grids or Grids.plain(self.shape)

    @cached_property
    def _sample(self) -> Array:
        return sample_of(self.levels)

    @cached_property
    def sketch(self) -> bytes:
        """The picture in 16 × 16 grey levels: enough to tell it from another, however saved."""
        green = Image.fromarray(self.as_rgb(self._sample)[..., 1])
        return green.resize((16, 16), Image.Resampling.BOX).tobytes()

    @cached_property
    def digest(self) -> str:
        """Names an image that has no file."""
        small = self.shape[0] * self.shape[1] <= FIELD_PIXELS
        pixels = self.levels[0][:] if small else self._sample
        return hashlib.sha256(repr(self.shape).encode() + pixels.tobytes()).hexdigest()[:20]

    @cached_property
    def _scale(self) -> float:
        return full_scale(self._sample[..., :3])

    @cached_property
    def _framing(self) -> Framing:
        sample, (level, stride) = self._sample, thinning(self.levels)
        step = stride * self.shape[1] / level.shape[1]
        transparent = (sample[..., 3:] == 0).any(axis=2)
        return Framing.of(to_bytes(sample[..., :3], self._scale), step, transparent)

    @cached_property
    def white(self) -> Colour:
        """The colour of bare glass. Raises `InputError` if this is no stained smear."""
        rgb = self._framing.smear_pixels(to_bytes(self._sample[..., :3], self._scale))
        check_stain(rgb)
        return white_point(rgb)

    def read_smear(self, box: Box) -> tuple[Array, Array | None]:
        """8-bit RGB with glass in place of what is not smear; and the smear, unless that is all."""
        stored = self.levels[0][box.slices]
        rgb, smear = self._framing.cleared(self.as_rgb(stored), box, self.white)
        if stored.shape[2] == 4 and not (opaque := stored[..., 3] != 0).all():
            smear = opaque if smear is None else smear & opaque
        return rgb, smear

    def read(self, box: Box, level: int = 0) -> Array:
        """8-bit RGB, with glass in place of transparent pixels."""
        return self.as_rgb(self.levels[level][box.slices])

    def as_rgb(self, stored: Array) -> Array:
        rgb = to_bytes(stored[..., :3], self._scale)
        if stored.shape[2] == 4 and not stored[..., 3].all():
            rgb = np.where(stored[..., 3:] == 0, np.array(self.white, np.uint8), rgb)
        return np.require(rgb, requirements=["C", "W"])


@dataclasses.dataclass(frozen=True, eq=False)
class Picture:
    """A named image and its scale."""

    name: str
    pyramid: Pyramid
    pixel_size: float | None = None
    scale_source: ScaleSource = "user"
    path: Path | None = None
    """What `open_picture` opens it by: its file, with `#2` after it for the second scene."""
    file_hash: str = ""
    image_id: str = ""
    """In the project that it was opened from."""

    @classmethod
    def from_array(cls, pixels: Any, pixel_size: float | None, name: str = "image") -> "Picture":
        """Wrap an array, lazy or not, or a list of them from fine to coarse."""
        with reading(name, "image"):
            levels = pixels if isinstance(pixels, list) else [pixels]
            return cls(name, Pyramid([Plane(level) for level in levels])).scaled(pixel_size)

    def scaled(self, pixel_size: float | None, source: ScaleSource = "user") -> "Picture":
        """The same image with this pixel size, if one is given."""
        if pixel_size is None:
            return self
        size = check_pixel_size(pixel_size)
        return dataclasses.replace(self, pixel_size=size, scale_source=source)

    @property
    def digest(self) -> str:
        """Names the content that was opened, whatever has become of the file since."""
        return self.file_hash or self.pyramid.digest

    @property
    def box(self) -> Box:
        return Box.of(self.pyramid.shape)

    @property
    def grids(self) -> Grids:
        return self.pyramid.grids

    @property
    def scale(self) -> float:
        """The pixel size, which must be known by now."""
        if self.pixel_size is None:
            raise InputError(
                f"{self.name} does not say how large its pixels are. "
                "Give the size in µm with --pixel-size (in Python, pixel_size=)."
            )
        return self.pixel_size

    @property
    def is_slide(self) -> bool:
        area = self.box.area
        return area > FIELD_PIXELS or area * (self.pixel_size or 0) ** 2 > FIELD_AREA

    def read(self, box: Box | None = None) -> Array:
        with reading(self.name, "image"):
            return self.pyramid.read(box or self.box)

    def check(self) -> Colour:
        """The white point. Raises `InputError` unless this is a picture of a stained smear."""
        with reading(self.name, "image"):
            return self.pyramid.white

    def field(self, box: Box | None = None, single_cell: bool = False) -> Field:
        box = box.clipped(self.box) if box else self.box
        with reading(self.name, "image"):
            rgb, smear = self.pyramid.read_smear(box)
        return Field(rgb, self.scale, self.check(), box, self.box.shape, single_cell, smear)

    def check_whole_cell(self, single_cell: bool) -> None:
        if single_cell and self.is_slide:
            raise InputError(f"{self.name} is a slide, not a crop around a single cell.")

    def level_for(self, pixel_size: float) -> tuple[int, float]:
        """The coarsest level that is at least this fine, and its pixels' size in full-size ones."""
        shrinks = [self.box.right / plane.shape[1] for plane in self.pyramid.levels]
        fine = [i for i, shrink in enumerate(shrinks) if shrink * self.scale <= pixel_size]
        return max(fine, default=0), shrinks[max(fine, default=0)]

    def _coarse(self, box: Box) -> tuple[Level, Box]:
        """A region in the level where a nucleus is still a few pixels wide."""
        index, shrink = self.level_for(2.1)
        return self.pyramid.levels[index], Box(*(int(edge / shrink) for edge in box))

    def is_bare_glass(self, box: Box) -> bool:
        """Whether a region is one flat tone."""
        level, coarse = self._coarse(box)
        with reading(self.name, "image"):
            rgb = self.pyramid.as_rgb(level[coarse.grown(1).clipped(Box.of(level.shape)).slices])
            return bool(rgb[..., 1].min() > 0.82 * self.pyramid.white[1] or rgb.max() < 8)

    def scanned_area(self, box: Box) -> float:
        """How many pixels of a region are not transparent."""
        level, coarse = self._coarse(box)
        if level.shape[2] < 4:
            return box.area
        with reading(self.name, "image"):
            alpha = level[coarse.slices][..., 3]
        return box.area * np.count_nonzero(alpha) / max(alpha.size, 1)

    def overview(self, longest_side: int) -> Array:
        """The whole image, thinned out to no more than about twice this size."""
        levels = self.pyramid.levels
        index = max(
            (i for i, plane in enumerate(levels) if max(plane.shape[:2]) >= longest_side), default=0
        )
        box = Box.of(levels[index].shape)
        stride = max(1, max(box.shape) // longest_side)
        out = np.empty((*(-(-side // stride) for side in box.shape), 3), np.uint8)
        for tile in box.tiles(max(1, 2048 // stride) * stride):
            part = self.pyramid.read(tile, index)[::stride, ::stride]
            out[Box.of(part.shape, tile.top // stride, tile.left // stride).slices] = part
        return out
