"""From what a file declares to an upright sRGB picture with square pixels."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from napari_sputum.core import picture
from napari_sputum.core.arrays import Array
from napari_sputum.core.focus import Sharpest
from napari_sputum.core.grids import GridMap, Grids, Orientation
from napari_sputum.core.levels import (
    Level,
    PartlyScanned,
    Recoloured,
    SquarePixels,
    Upright,
    sample_of,
)
from napari_sputum.core.picture import Pyramid, is_plausible
from napari_sputum.core.pixels import full_scale, to_bytes
from napari_sputum.io.readers.colours import conversion
from napari_sputum.io.readers.decoding import Decoded
from napari_sputum.io.readers.scene import FocalPlane, Scene

NEARLY_SQUARE = 1.01
"""Scanners calibrate the two axes apart, and their pixels are seldom exactly square."""
MOST_OBLONG = 8.0
"""Beyond this, one of the two sizes is a default and no measurement."""
USUAL_PIXEL_SIZE = 0.25


def is_oblong(stretch: float) -> bool:
    """Whether pixels that are this many times as tall as they are wide get resampled."""
    return NEARLY_SQUARE < max(stretch, 1 / stretch) <= MOST_OBLONG


def assemble(scene: Scene, held_as: tuple[Path, int] | None = None) -> tuple[Pyramid, float | None]:
    """The picture, and the width of its pixels in µm if the file has a calibration.

    With `held_as`, its file and number, a small picture is converted once and not at each read.
    """
    stored, colours = scene.open()
    height, width = scene.orientation.ordered(*scene.pixel_size or (0.0, 0.0))
    size = width if is_plausible(width) else None
    stretch = height / width if width else 1.0
    if not is_oblong(stretch):
        stretch = 1.0

    finest = stored[0].levels[0]
    convert = conversion(colours, stored[0].levels)
    if convert is None and finest.dtype != np.uint8 and (len(stored) > 1 or stretch != 1):
        convert = partial(_as_bytes, scale=full_scale(sample_of(stored[0].levels)[..., :3]))
    has_gaps = any(plane.scanned for plane in stored)
    planes = [_views(plane, convert, has_gaps, scene.orientation, stretch) for plane in stored]

    levels = planes[0]
    if len(planes) > 1:
        finest_width = levels[0].shape[1]
        levels = [
            Sharpest(same, (size or USUAL_PIXEL_SIZE) * finest_width / same[0].shape[1])
            for same in zip(*planes, strict=False)
        ]
    shape, is_converted = levels[0].shape[:2], levels[0] is not finest
    if held_as and is_converted and shape[0] * shape[1] <= picture.FIELD_PIXELS:
        whole = partial(levels[0].__getitem__, slice(None))
        levels = [Decoded(held_as[0], ("assembled", held_as[1]), whole), *levels[1:]]
    grids = _grids(scene, (finest.shape[0], finest.shape[1]), (shape[0], shape[1]))
    return Pyramid(levels, planes if len(planes) > 1 else (), grids, is_converted), size


def _as_bytes(stored: Array, scale: float) -> Array:
    return np.dstack([to_bytes(stored[..., :3], scale), (stored[..., 3:] != 0) * np.uint8(255)])


def _views(
    plane: FocalPlane,
    convert: Callable[[Array], Array] | None,
    has_gaps: bool,
    orientation: Orientation,
    stretch: float,
) -> Sequence[Level]:
    height, width = plane.levels[0].shape[:2]
    written, tile = plane.scanned or (np.ones((1, 1), bool), (height, width))
    views = []
    for level in plane.levels:
        if convert:
            level = Recoloured(level, convert)
        if has_gaps:
            shrunk = tile[0] * level.shape[0] / height, tile[1] * level.shape[1] / width
            level = PartlyScanned(level, written, shrunk)
        if orientation != Orientation():
            level = Upright(level, orientation)
        if stretch != 1:
            level = SquarePixels(level, stretch)
        views.append(level)
    return views


def _grids(scene: Scene, stored_shape: tuple[int, int], shape: tuple[int, int]) -> Grids:
    turning = GridMap.turning(stored_shape, scene.orientation)
    file = GridMap.resizing(shape, turning.shape)
    stored = file.then(turning.inverse)
    qupath, canvas = (
        stored.then(placing) if placing else stored for placing in (scene.in_bounds, scene.on_slide)
    )
    return Grids(file, stored, qupath, file if scene.is_oriented_in_format_1 else canvas)
