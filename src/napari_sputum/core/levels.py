"""One resolution of an image, read lazily as rows × columns × colours, and views of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.geometry import Box
from napari_sputum.core.grids import Orientation
from napari_sputum.core.pixels import colour_axes

BAND_PIXELS = 4_000_000
"""Read at a time, where a whole level is gone through."""
SAMPLE_PIXELS = 60_000


def _as_slice(positions: range) -> slice:
    return slice(positions.start, positions.stop, positions.step)


class Level(ABC):
    """Sliced by rows and columns, like an array."""

    def __init__(self, shape: Sequence[int], dtype: Any = np.uint8) -> None:
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype)
        self.size = math.prod(self.shape)

    @abstractmethod
    def read(self, rows: range, columns: range) -> Array:
        """Both ranges rise, lie inside, and are not empty."""

    def __getitem__(self, key: slice | tuple[slice, slice]) -> Array:
        down, across = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = range(self.shape[0])[down], range(self.shape[1])[across]
        if not rows or not columns:
            return np.zeros((len(rows), len(columns), self.shape[2]), self.dtype)
        return self.read(rows, columns)


class BoxLevel(Level):
    """A level that can give only whole rectangles. It is thinned out a band at a time."""

    @abstractmethod
    def read_box(self, box: Box) -> Array: ...

    def read(self, rows: range, columns: range) -> Array:
        def band(part: range) -> Array:
            box = Box(part[0], columns[0], part[-1] + 1, columns[-1] + 1)
            return self.read_box(box)[:: rows.step, :: columns.step]

        if rows.step == 1:
            return band(rows)
        count = max(1, BAND_PIXELS // (len(columns) * columns.step * rows.step))
        return np.vstack([band(rows[at : at + count]).copy() for at in range(0, len(rows), count)])


class Plane(Level):
    """A picture in an array, lazy or not, that has its axes in any order."""

    def __init__(
        self,
        stored: Any,
        axes: Sequence[int] | None = None,
        position: Mapping[int, int] | None = None,
    ) -> None:
        """`axes` hold rows, columns and any colours. On the others, `position` or 0 is taken."""
        self._stored, self._position = stored, position or {}
        self._axes = axes or colour_axes(tuple(stored.shape))
        super().__init__([*(stored.shape[axis] for axis in self._axes), 1][:3], stored.dtype)

    def read(self, rows: range, columns: range) -> Array:
        parts = _as_slice(rows), _as_slice(columns), slice(None)
        index: dict[int, int | slice] = {**self._position}
        index.update(zip(self._axes, parts, strict=False))
        pixels = self._stored[tuple(index.get(axis, 0) for axis in range(len(self._stored.shape)))]
        return np.atleast_3d(np.asarray(pixels).transpose(np.argsort(np.argsort(self._axes))))


class Recoloured(Level):
    """Each pixel of a level, changed on its own."""

    def __init__(self, level: Level, change: Callable[[Array], Array]) -> None:
        self._level, self._change = level, change
        probe = change(np.zeros((1, 1, level.shape[2]), level.dtype))
        super().__init__((*level.shape[:2], probe.shape[2]), probe.dtype)

    def read(self, rows: range, columns: range) -> Array:
        return self._change(self._level.read(rows, columns))


class PartlyScanned(Level):
    """RGBA, transparent in the tiles that were never written."""

    def __init__(self, level: Level, written: Mask, tile: tuple[float, float]) -> None:
        """`written` has an entry for each tile, and `tile` is their shape in this level."""
        self._level, self._written, self._tile = level, written, tile
        super().__init__((*level.shape[:2], 4), level.dtype)

    def read(self, rows: range, columns: range) -> Array:
        scanned = np.ones((len(rows), len(columns)), bool)
        down, across = (
            # A coarse pixel that is only partly scanned is partly black, so both its edges count.
            [((np.array(positions) + edge) / side).astype(int) for edge in (0.001, 0.999)]
            for positions, side in zip((rows, columns), self._tile, strict=True)
        )
        for row, column in zip(down, across, strict=True):
            scanned &= self._written.take(row, 0, mode="clip").take(column, 1, mode="clip")
        out = np.zeros((*scanned.shape, 4), self.dtype)
        if scanned.any():
            pixels = self._level.read(rows, columns)
            out[..., : pixels.shape[2]] = pixels
            out[..., 3] = scanned & (pixels[..., 3:] != 0).all(axis=2)
        return out


class Upright(Level):
    """A level, mirrored and turned as its file says."""

    def __init__(self, level: Level, orientation: Orientation) -> None:
        self._level, self._orientation = level, orientation
        super().__init__((*orientation.ordered(*level.shape[:2]), level.shape[2]), level.dtype)

    def read(self, rows: range, columns: range) -> Array:
        flips = self._orientation.flips
        down, across = (
            range(length - 1 - part[-1], length - part[0], part.step) if flip else part
            for part, length, flip in zip(
                self._orientation.ordered(rows, columns), self._level.shape, flips, strict=False
            )
        )
        pixels = self._orientation.flipped(self._level.read(down, across))
        return pixels.swapaxes(0, 1) if self._orientation.transposed else pixels


class SquarePixels(BoxLevel):
    """An 8-bit level whose rows are resampled, so that its pixels are as tall as they are wide."""

    def __init__(self, level: Level, stretch: float) -> None:
        self._level = level
        super().__init__((max(1, round(level.shape[0] * stretch)), *level.shape[1:]))

    def read_box(self, box: Box) -> Array:
        step = self._level.shape[0] / self.shape[0]
        reach = math.ceil(3 * max(step, 1)) + 1  # of Lanczos's kernel
        top, bottom = max(0, int(box.top * step) - reach), math.ceil(box.bottom * step) + reach
        image = Image.fromarray(self._level[top:bottom, box.left : box.right])
        part = 0, box.top * step - top, image.width, min(box.bottom * step - top, image.height)
        colours = image.convert("RGB").resize(box.shape[::-1], Image.Resampling.LANCZOS, part)
        if image.mode == "RGBA":
            alpha = image.getchannel("A")
            colours.putalpha(alpha.resize(box.shape[::-1], Image.Resampling.NEAREST, part))
        return np.asarray(colours)


def thinning(levels: Sequence[Level]) -> tuple[Level, int]:
    """The level and the stride that give about `SAMPLE_PIXELS`."""
    level = next((level for level in levels[::-1] if level.size >= 750_000), levels[0])
    return level, max(1, round(math.sqrt(level.shape[0] * level.shape[1] / SAMPLE_PIXELS)))


def sample_of(levels: Sequence[Level]) -> Array:
    """Pixels spread evenly over an image."""
    level, stride = thinning(levels)
    rows = max(1, BAND_PIXELS // (level.shape[1] * stride)) * stride
    starts = range(0, level.shape[0], rows)
    return np.vstack([level[top : top + rows : stride, ::stride].copy() for top in starts])
