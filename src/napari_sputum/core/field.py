"""The pixels that the stages work on: a whole image, or one window of a slide."""

import dataclasses
import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from PIL import Image

from napari_sputum.core.arrays import Array, GreyImage, Indices, Mask, Points, RGBImage
from napari_sputum.core.geometry import Box
from napari_sputum.core.parallel import compiled

GLASS = 245
"""The level of bare glass after white balance; it leaves room for brighter pixels."""

Colour = tuple[float, float, float]
Value = TypeVar("Value")


def white_point(rgb: RGBImage) -> Colour:
    """The colour of bare glass: the median of the brightest twentieth of the pixels."""
    stride = max(1, round(math.sqrt(rgb.shape[0] * rgb.shape[1] / 60_000)))
    pixels = rgb[::stride, ::stride].reshape(-1, 3)
    brightness = pixels.sum(axis=1, dtype=np.int32)
    red, green, blue = np.median(pixels[brightness >= np.quantile(brightness, 0.95)], axis=0)
    return max(float(red), 1.0), max(float(green), 1.0), max(float(blue), 1.0)


def balance_table(white: Colour) -> Array:
    """For each channel, the level that each of the 256 levels has after white balance."""
    levels = np.arange(256) * GLASS / np.array(white)[:, None]
    return np.asarray(np.minimum(levels.round(), 255).astype(np.uint8))


class Resampled(NamedTuple):
    """A white-balanced copy of a field at another pixel size."""

    rgb: RGBImage
    step: float
    """Field pixels to one pixel of the copy."""
    offset: tuple[float, float]
    """Where the copy's corner lies in the field, in field pixels."""
    field_shape: tuple[int, int]

    def locate(self, points: Points) -> Points:
        """Field (row, column) positions as positions in the copy."""
        return np.asarray((points + 0.5 - np.array(self.offset)) / self.step - 0.5)

    def nearest(self, points: Points) -> Points:
        """The copy's pixels that lie nearest to these field positions."""
        return self.locate(points).round().astype(int).clip(0, np.array(self.rgb.shape[:2]) - 1)

    def field_pixels(self, points: Points) -> Points:
        """The field's pixels under the middles of these pixels of the copy."""
        pixels = ((points + 0.5) * self.step + self.offset).astype(int)
        return np.asarray(pixels.clip(0, np.array(self.field_shape) - 1))

    def sampled(self, image: Array) -> Array:
        """An image of the field's shape, at the `field_pixels` of the whole copy."""
        height, width = self.rgb.shape[:2]
        pixels = self.field_pixels(np.arange(max(height, width))[:, None])
        return image.take(pixels[:height, 0], 0).take(pixels[:width, 1], 1)

    def line_positions(self) -> tuple[Array, Array]:
        """Where each row and each column of the field lies in the copy."""
        height, width = self.field_shape
        positions = self.locate(np.arange(max(height, width))[:, None])
        positions = positions.clip(0, np.array(self.rgb.shape[:2]) - 1)
        return positions[:height, 0].astype(np.float32), positions[:width, 1].astype(np.float32)

    def nearest_lines(self) -> tuple[Indices, Indices]:
        """The copy's row and column that lie nearest to each of the field's."""
        rows, columns = self.line_positions()
        return rows.round().astype(np.uint32), columns.round().astype(np.uint32)


@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    """8-bit RGB pixels with their scale, and their place in the whole image."""

    rgb: RGBImage
    pixel_size: float
    """µm to a pixel."""
    white: Colour
    """The white point of the whole image."""
    box: Box
    image_shape: tuple[int, int]
    single_cell: bool = False
    smear: Mask | None = None
    """Which pixels are smear, unless all are. The others hold bare glass."""
    _memo: dict[Hashable, Any] = dataclasses.field(default_factory=dict, init=False, repr=False)

    @classmethod
    def whole(cls, rgb: RGBImage, pixel_size: float, single_cell: bool = False) -> "Field":
        box = Box.of(rgb.shape)
        rgb = np.ascontiguousarray(rgb)
        return cls(rgb, pixel_size, white_point(rgb), box, box.shape, single_cell)

    @property
    def shape(self) -> tuple[int, int]:
        return self.box.shape

    @cached_property
    def balanced(self) -> RGBImage:
        return _look_up(self.rgb, balance_table(self.white))

    @cached_property
    def grey(self) -> GreyImage:
        """Luma of the white-balanced pixels."""
        return _luma(self.balanced)

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Keep, for as long as the field lives, something that only its pixels decide."""
        if key not in self._memo:
            self._memo[key] = compute()
        return cast(Value, self._memo[key])

    def resampled(self, pixel_size: float, align: int = 1) -> Resampled:
        """A copy on a grid fixed to the whole image, so that tiles see what an untiled run sees.

        The copy starts at a multiple of `align` of its own pixels.
        """

        def resample() -> Resampled:
            step = pixel_size / self.pixel_size
            corner = np.array(self.box[:2])
            start = np.ceil(corner / (step * align)) * step * align - corner
            start = np.clip(start, 0, np.array(self.shape) - 1)
            size = np.maximum((self.shape - start) // step, 1).astype(int)
            end = np.minimum(start + size * step, self.shape)
            image = Image.fromarray(self.balanced)
            copy = image.resize(
                (size[1], size[0]), Image.Resampling.BILINEAR, (start[1], start[0], end[1], end[0])
            )
            return Resampled(np.array(copy), step, (start[0], start[1]), self.shape)

        return self.remember((pixel_size, align), resample)


@compiled
def _look_up(rgb: RGBImage, table: Array) -> RGBImage:
    out = np.empty(rgb.shape, np.uint8)
    source, target = rgb.reshape(-1), out.reshape(-1)
    for pixel in range(source.size // 3):
        for channel in range(3):
            target[3 * pixel + channel] = table[channel, source[3 * pixel + channel]]
    return out


@compiled
def _luma(rgb: RGBImage) -> GreyImage:
    out = np.empty(rgb.shape[:2], np.uint8)
    source, target = rgb.reshape(-1), out.reshape(-1)
    for pixel in range(target.size):
        red, green, blue = source[3 * pixel], source[3 * pixel + 1], source[3 * pixel + 2]
        target[pixel] = (77 * red + 150 * green + 29 * blue + 128) >> 8
    return out
