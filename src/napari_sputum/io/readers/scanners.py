"""Scanners' own formats, through OpenSlide."""

from pathlib import Path
from typing import Any

import numpy as np
import openslide

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.grids import GridMap
from napari_sputum.core.levels import BoxLevel
from napari_sputum.io.readers.scene import Colours, FocalPlane, Pixels, PixelSize, Scene

PLANE_COUNTS = "hamamatsu.NoLayers", "ventana.Z-layers", "zeiss.Information.Image.SizeZ"


def describe(path: Path, planes: int) -> Scene:
    """Cropped to the bounds of what was scanned, as QuPath shows it.

    `planes` is the number of focal planes, as far as the caller can tell.
    """
    slide = openslide.OpenSlide(path)
    stated = slide.properties
    if (planes := max(planes, *(int(stated.get(name, 1)) for name in PLANE_COUNTS))) > 1:
        raise InputError(
            f"it has {planes} focal planes, of which only one can be read in this format; "
            "convert it to OME-TIFF or OME-Zarr"
        )
    width, height = slide.dimensions
    defaults = {"y": 0, "x": 0, "height": height, "width": width}
    top, left, *shape = (int(stated.get(f"openslide.bounds-{k}", v)) for k, v in defaults.items())
    bounds = Box.of(tuple(shape), top, left)
    levels = [_ScannerLevel(slide, level, bounds) for level in range(slide.level_count)]
    profile = slide.color_profile.tobytes() if slide.color_profile else None
    down, across = (float(stated.get(f"openslide.mpp-{axis}", 0)) for axis in "yx")
    return Scene(
        lambda: Pixels([FocalPlane(levels)], Colours("rgb", "straight", profile=profile)),
        pixel_size=PixelSize.stated(down, across, "um"),
        on_slide=GridMap.shifting(bounds.shape, (top, left), (height, width)),
    )


class _ScannerLevel(BoxLevel):
    def __init__(self, slide: Any, level: int, bounds: Box) -> None:
        self._slide, self._level, self._bounds = slide, level, bounds
        self._shrink = slide.level_downsamples[level]
        super().__init__([*(max(1, round(side / self._shrink)) for side in bounds.shape), 4])

    def read_box(self, box: Box) -> Array:
        corner = (
            self._bounds.left + round(box.left * self._shrink),
            self._bounds.top + round(box.top * self._shrink),
        )
        return np.asarray(self._slide.read_region(corner, self._level, box.shape[::-1]))
